"""The book of policies: a database under a set of rules."""

from bisect import bisect_right
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple

from sqlalchemy import Connection, select

from engine.anniversary.policy import PolicyRow, PolicyState
from engine.anniversary.rules.rulebook import RuleBook
from engine.anniversary.tables import book_state, feeds, policies
from engine.calendars.todays import CalendarDate, calendar_date
from engine.config import Config
from engine.errors import Refusal
from engine.messaging.restores import KEY_TAG
from engine.store import bulk
from engine.store.database import Database
from engine.store.locks import enter_gate
from engine.text import quoted

JOB = "anniversary"


class BookState(NamedTuple):
    version: int
    rules: str | None
    closed_through: date | None
    key_tag: str


@dataclass(frozen=True)
class Book:
    db: Database
    rules: RuleBook

    @property
    def config(self) -> Config:
        return self.rules.config

    @contextmanager
    def changing(self, *, alone: bool = True) -> Iterator[Connection]:
        """Opens a write transaction on the book.

        Chunks of a run commit side by side; any other change waits for them and goes alone.
        """
        with self.db.writing() as connection:
            enter_gate(connection, "book", alone=alone)
            yield connection

    def today(self, now: datetime, jurisdiction: str) -> CalendarDate:
        place = self.config.jurisdictions.get(jurisdiction)
        return calendar_date(now, place.zone if place else self.config.business.zone)

    def latest_today(self, now: datetime) -> CalendarDate:
        """Returns today's date in the zone that is furthest ahead."""
        return max(calendar_date(now, zone) for zone in self.config.zones)


def read_state(connection: Connection) -> BookState:
    query = select(book_state.c.version, book_state.c.rules, book_state.c.closed_through, KEY_TAG)
    return BookState(*connection.execute(query).one())


def read_policies(connection: Connection, ids: Collection[str], *, lock: bool = False) -> dict[str, PolicyRow]:
    found: dict[str, PolicyRow] = {}
    for batch in bulk.batches(ids):
        query = select(policies).where(bulk.among(connection, policies.c.policy_id, batch))
        rows = connection.execute(query.with_for_update(key_share=True) if lock else query).all()
        found |= {row[0]: PolicyRow._make(row) for row in rows}
    return found


def read_policy(connection: Connection, policy_id: str, *, lock: bool = False) -> PolicyRow:
    row = read_policies(connection, [policy_id], lock=lock).get(policy_id)
    if row is None:
        raise unknown_policy(policy_id)
    return row


def unknown_policy(policy_id: str) -> Refusal:
    return Refusal(
        "unknown_policy",
        f"There is no policy {quoted(policy_id)}. Ids are text, so leading zeros and case count.",
        policy_id=policy_id,
    )


def write_policies(connection: Connection, rows: list[PolicyRow]) -> None:
    bulk.update(connection, policies, PolicyRow._fields, [row._replace(version=row.version + 1) for row in rows])


def write_policy_states(connection: Connection, policy_states: list[tuple[str, int, PolicyState]]) -> None:
    """Stores new policy states, given each policy's id, the version that was read, and its new state."""
    rows = [(policy_id, version + 1, *policy_state) for policy_id, version, policy_state in policy_states]
    bulk.update(connection, policies, ("policy_id", "version", *PolicyState._fields), rows)


class PaymentEvidence:
    """Through which day each policy's payments are known."""

    def __init__(self, connection: Connection) -> None:
        # A feed that a later one outreaches is deleted, so the first after a given version reaches furthest.
        self._feeds = connection.execute(select(feeds).order_by(feeds.c.book_version)).all()
        self._versions = [feed.book_version for feed in self._feeds]

    def through(self, row: PolicyRow) -> date:
        later = bisect_right(self._versions, row.paid_known_at_version)
        if later == len(self._feeds):
            return row.paid_known_through
        fed: date = self._feeds[later].through
        return max(row.paid_known_through, fed)
