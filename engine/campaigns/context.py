"""The context that campaign work runs in: a database, and the settings of the relay."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from sqlalchemy import Connection, select

from engine.campaigns.records import Campaign, campaign_from
from engine.campaigns.tables import campaigns
from engine.config import Config
from engine.errors import Refusal
from engine.store.database import Database
from engine.store.locks import enter_gate
from engine.text import quoted

JOB = "campaigns"


class MailContext:
    def __init__(self, db: Database, config: Config) -> None:
        if config.mail is None:
            raise Refusal("bad_config", f"{config.path.name} has no [mail] section, so campaigns are off. Add one.")
        self.db, self.config, self.settings = db, config, config.mail
        self.late_after = timedelta(minutes=config.mail.late_after_minutes)

    @contextmanager
    def changing(self, name: str, *, wake: bool = True, dated: bool = True) -> Iterator[Connection]:
        """Opens a transaction in which to change a campaign and its mailings.

        Only one change is made at a time, whether an operator or an engine makes it.
        """
        with self.db.writing(wake=wake, dated=dated) as connection:
            enter_campaign(connection, name)
            yield connection


def enter_campaign(connection: Connection, name: str) -> None:
    """Keeps every other change to that campaign waiting until this transaction ends."""
    enter_gate(connection, f"campaign {name}", alone=True)


def read_campaign(connection: Connection, name: str) -> Campaign:
    if found := connection.execute(select(campaigns).where(campaigns.c.name == name)).first():
        return campaign_from(found)
    raise Refusal(
        "unknown_campaign", f"There is no campaign {quoted(name)}. `vade campaign list` shows them.", campaign=name
    )
