"""The book of policies: a database under a set of rules."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import NamedTuple

from sqlalchemy import Connection, select

from engine.anniversary.dated_tables.values import TablesAsLoaded
from engine.anniversary.history.unfinished import clear_if_not_owed
from engine.anniversary.policy import PolicyRow, PolicyState
from engine.anniversary.rules.rulebook import RuleBook
from engine.anniversary.tables import book_state, policies
from engine.calendars.todays import CalendarDate, calendar_date, posting_date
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
    upgraded_at: datetime | None
    table_load: int
    rules_are_live: bool
    reopened_through: date | None = None

    def has_closed(self, day: date) -> bool:
        return self.closed_through is not None and day <= self.closed_through

    def posting_date(self, row: PolicyRow, day: date) -> date:
        """Where a policy's event of that day posts: in an open month, and not before the policy entered the ledger."""
        return posting_date(max(day, row.entered_on), self.closed_through)


@dataclass(frozen=True)
class Book:
    db: Database
    rules: RuleBook
    files_changed: tuple[str, ...] = ()
    """For rules in force that were rebuilt, the files that are no longer as they had them."""
    _tables: dict[tuple[str, int], TablesAsLoaded] = field(default_factory=dict, init=False, compare=False)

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

    def tables(self, state: BookState) -> TablesAsLoaded:
        """The dated tables as they stood in that state. After a restore a load's number may be used again."""
        if (found := self._tables.get(key := (state.key_tag, state.table_load))) is None:
            self._tables.clear()
            found = self._tables[key] = TablesAsLoaded(self.db, state.table_load)
        return found

    def today(self, now: datetime, jurisdiction: str) -> CalendarDate:
        place = self.config.jurisdictions.get(jurisdiction)
        return calendar_date(now, place.zone if place else self.config.business.zone)

    def latest_today(self, now: datetime) -> CalendarDate:
        """Returns today's date in the zone that is furthest ahead."""
        return max(calendar_date(now, zone) for zone in self.config.zones)


def read_state(connection: Connection) -> BookState:
    query = select(*(KEY_TAG if name == "key_tag" else book_state.c[name] for name in BookState._fields))
    return BookState._make(connection.execute(query).one())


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


def read_versions(
    connection: Connection, ids: Collection[str], *, lock: bool, skip_locked: bool = False
) -> dict[str, int]:
    """Reads the versions of up to a batch of policies. `skip_locked` leaves out those that others have locked."""
    query = select(policies.c.policy_id, policies.c.version).where(bulk.among(connection, policies.c.policy_id, ids))
    query = query.with_for_update(key_share=True, skip_locked=skip_locked) if lock else query
    return {policy_id: version for policy_id, version in connection.execute(query).all()}


def unknown_policy(policy_id: str) -> Refusal:
    return Refusal(
        "unknown_policy",
        f"There is no policy {quoted(policy_id)}. Ids are text, so leading zeros and case count.",
        policy_id=policy_id,
    )


def write_policies(book: Book, connection: Connection, rows: Sequence[PolicyRow]) -> list[PolicyRow]:
    """Stores up to a batch of changed policies with their dates, and clears what they are no longer owed."""
    stored = [book.rules.with_dates(row)._replace(version=row.version + 1) for row in rows]
    bulk.update(connection, policies, PolicyRow._fields, stored)
    clear_if_not_owed(connection, {row.policy_id: row.state for row in stored})
    return stored


def write_policy_states(connection: Connection, policy_states: list[tuple[str, int, PolicyState]]) -> None:
    """Stores new policy states, given each policy's id, the version that was read, and its new state."""
    rows = [(policy_id, version + 1, *policy_state) for policy_id, version, policy_state in policy_states]
    bulk.update(connection, policies, ("policy_id", "version", *PolicyState._fields), rows)


def touch_policies(connection: Connection, ids: Collection[str]) -> None:
    """Raises the versions of up to a batch of policies, so that their chains in flight start again."""
    if ids:
        theirs = bulk.among(connection, policies.c.policy_id, ids)
        connection.execute(policies.update().where(theirs).values(version=policies.c.version + 1))
