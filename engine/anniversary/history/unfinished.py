"""Events that are failed, waiting, held or reversed, and what becomes of them when their policy moves on."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import date
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select, text

from engine.anniversary.event import EventKind, EventState, Obstacle
from engine.anniversary.policy import PolicyState
from engine.anniversary.tables import NOT_DONE, events
from engine.store import bulk

THE_SAME_EVENT = [column == bindparam(f"its_{column.name}") for column in events.primary_key]
"""Finds one event, given the parameters of `key_of`."""


class Unfinished(NamedTuple):
    """A stored event that is not done. It has no postings that count."""

    policy_id: str
    effective_date: date
    kind: str
    revision: int
    contract: int
    number: int
    state: str
    outstanding: bool

    def is_attempt_at(self, kind: str, day: date, contract: int, number: int) -> bool:
        """Whether that event takes its place. A notice, a lapse and a conversion on one date are alternatives."""
        if EventKind.ANNIVERSARY in (kind, self.kind):
            return (self.kind, self.contract, self.number) == (kind, contract, number)
        return self.effective_date == day

    def is_owed_in(self, state: PolicyState) -> bool:
        """Whether a policy in that state may still come to it."""
        if state.next_date is None:
            return False
        if self.kind == EventKind.ANNIVERSARY:
            return True
        if self.state == EventState.REVERSED:  # it may come after a notice that was reversed with it
            return (state.arrears_date or date.max) <= self.effective_date
        return state.arrears_date == self.effective_date


def key_of(policy_id: str, effective_date: date, kind: str, revision: int) -> dict[str, object]:
    return {
        "its_policy_id": policy_id,
        "its_effective_date": effective_date,
        "its_kind": kind,
        "its_revision": revision,
    }


def read_unfinished(connection: Connection, ids: Collection[str]) -> dict[str, list[Unfinished]]:
    """Reads the unfinished events of up to a batch of policies."""
    found = defaultdict(list)
    query = select(*events.c[Unfinished._fields]).where(bulk.among(connection, events.c.policy_id, ids), text(NOT_DONE))
    for row in connection.execute(query).all():
        found[row.policy_id].append(Unfinished._make(row))
    return found


def clear(connection: Connection, unfinished: Iterable[Unfinished]) -> None:
    """Takes events off the operator's list. A reversed one stays in the history, and any other is deleted."""
    deleted, kept = list[dict[str, object]](), list[dict[str, object]]()
    for each in unfinished:
        if each.outstanding:
            key = key_of(each.policy_id, each.effective_date, each.kind, each.revision)
            (kept if each.state == EventState.REVERSED else deleted).append(key)
    if deleted:
        connection.execute(events.delete().where(*THE_SAME_EVENT), deleted)
    if kept:
        connection.execute(events.update().where(*THE_SAME_EVENT).values(outstanding=False), kept)


def clear_if_not_owed(connection: Connection, states: Mapping[str, PolicyState]) -> None:
    """Clears what up to a batch of policies are no longer owed, given their new states by id."""
    found = read_unfinished(connection, states) if states else {}
    clear(connection, (each for key, theirs in found.items() for each in theirs if not each.is_owed_in(states[key])))


def clear_all(connection: Connection, ids: Collection[str]) -> None:
    """Clears the unfinished events of policies whose dates have changed."""
    for batch in bulk.batches(ids):
        clear(connection, (each for theirs in read_unfinished(connection, batch).values() for each in theirs))


def release(connection: Connection, ids: Collection[str], obstacle: Obstacle) -> None:
    """Hands the events that this obstacle held back to the engine, which tries them again."""
    again = {"state": EventState.WAITING.value, "obstacle": Obstacle.MENDED.value, "seen": -1}
    for batch in bulk.batches(ids):
        theirs = bulk.among(connection, events.c.policy_id, batch), text(NOT_DONE), events.c.obstacle == obstacle.value
        connection.execute(
            events.update().where(*theirs).values(**again, error="its hold is lifted; it has yet to run")
        )
