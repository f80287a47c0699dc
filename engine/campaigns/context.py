"""The context that campaign work runs in: a database, and the settings of the relay."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from sqlalchemy import Connection, select

from engine.audience import Audience
from engine.campaigns.records import Campaign, campaign_from
from engine.campaigns.tables import campaigns
from engine.config import Config
from engine.errors import Refusal
from engine.store.database import Database
from engine.store.locks import enter_gate
from engine.text import quoted

JOB = "campaigns"


class MailContext:
    def __init__(self, db: Database, config: Config, audience: Audience) -> None:
        if config.mail is None:
            raise Refusal("bad_config", f"{config.path.name} has no [mail] section, so campaigns are off. Add one.")
        self.db, self.config, self.settings = db, config, config.mail
        self.audience = audience
        self.late_after = timedelta(minutes=config.mail.late_after_minutes)

    @property
    def unsubscribing_fault(self) -> str | None:
        """Why a reader's wish to leave would not reach Vade, if it would not."""
        if self.settings.unsubscribe_url:
            return None if self.config.http else "mail.unsubscribe_url is set, but there is no [http] to answer it"
        if self.settings.collects_feedback:
            return None
        return "[mail] has none of unsubscribe_url, feedback_imap and feedback_maildir"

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
