"""An event as it is stored."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import date, timedelta
from itertools import dropwhile
from typing import Any, NamedTuple, Protocol

from sqlalchemy import Connection, select

from engine.anniversary.event import RUN_KINDS, EventKind, EventState, key_prefix
from engine.anniversary.history import packing
from engine.anniversary.tables import events
from engine.store import bulk
from engine.store.bulk import Query

# Of the events before one anniversary, a reinstatement comes first and the anniversary last, whatever their dates.
_PHASES = {EventKind.CORRECTED: 0, EventKind.REINSTATED: 0, EventKind.ANNIVERSARY: 2}
_ON_ONE_DAY = {kind: place for place, kind in enumerate(EventKind)}


class EventRow(NamedTuple):
    """A row of `events`."""

    policy_id: str
    effective_date: date
    kind: str
    revision: int
    contract: int
    number: int
    """An anniversary's number. For any other event, that of the anniversary which follows it."""
    product: str
    jurisdiction: str
    currency: str
    rules: str
    """The fingerprint of the rules. It is empty for a termination or reinstatement by Vade 0.1.0."""
    seen: int
    """The policy's version plus the book's, so it differs once either has changed."""
    inputs: str
    results: str
    """Like `inputs`, it is in the form that `packing` describes."""
    state: str
    outstanding: bool
    """True while someone has yet to act: it is failed, waiting, held, or reversed and owed again."""
    # `Outcome.stopped` resets every field that has a default.
    obstacle: str | None = None
    step: str | None = None
    error: str | None = None
    policy_status: str | None = None
    arrears: str | None = None
    """What an unpaid premium brought about: `notice`, `lapsed` or `paid_up`."""
    reserve: int | None = None
    bonus_added: int | None = None
    bonus_cost: int | None = None
    released: int | None = None
    benefit: int | None = None
    withheld: int | None = None
    messages: int = 0
    """How many it put in the outbox."""
    posting_date: date | None = None
    state_before: str | None = None
    """The PolicyState that it started from, and that reversing it restores. None if it changed no state."""
    state_after: str | None = None
    """Once it is reversed, the PolicyState that it had left."""
    reversed_on: date | None = None
    """The posting date of its reversal."""

    def as_done(self, **outputs: Any) -> "EventRow":
        """The same event with its outputs. `_replace` would take three times as long, for every anniversary."""
        start: Any = (*self[:_STATE_AT], _DONE, False)
        return EventRow(*start, **outputs)

    def read_inputs(self) -> dict[str, Any]:
        identity = {name: getattr(self, name) for name in packing.IDENTITY}
        return packing.unpack_inputs(self.inputs, identity)

    @property
    def key_prefix(self) -> str:
        if not self.rules:
            return key_prefix(self.policy_id, self.effective_date, revision=0)
        return key_prefix(self.policy_id, self.effective_date, self.revision, self.kind)

    @property
    def order(self) -> tuple[int, int, int, date, int]:
        """Sorts a policy's events into the order in which each rests on the one before."""
        kind = EventKind(self.kind)
        return self.contract, self.number, _PHASES.get(kind, 1), self.effective_date, _ON_ONE_DAY[kind]

    @property
    def is_reversible(self) -> bool:
        return self.kind in RUN_KINDS or self.kind == EventKind.TERMINATED

    @property
    def stopped_premiums(self) -> bool:
        """Whether it lapsed its policy or made it paid-up."""
        return self.kind in (EventKind.LAPSE, EventKind.PAID_UP) or self.arrears not in (None, EventKind.NOTICE)


_STATE_AT, _DONE = EventRow._fields.index("state"), EventState.DONE.value


class FlagRow(NamedTuple):
    policy_id: str
    effective_date: date
    kind: str
    revision: int
    flag: str


def select_events(*, with_steps: bool = False) -> Query:
    """Selects the fields of an EventRow. Its inputs and results are large, so they are left out unless asked for."""
    left_out = () if with_steps else ("inputs", "results")
    return select(*(events.c.kind.label(name) if name in left_out else events.c[name] for name in EventRow._fields))


def read_events(connection: Connection, ids: Collection[str], *conditions: Any) -> defaultdict[str, list[EventRow]]:
    """Reads the events of up to a batch of policies, each policy's in order, without their inputs and results."""
    found = defaultdict(list)
    query = select_events().where(bulk.among(connection, events.c.policy_id, ids), *conditions)
    for event in sorted(map(EventRow._make, connection.execute(query).all()), key=lambda each: each.order):
        found[event.policy_id].append(event)
    return found


class _OfAnEvent(Protocol):
    @property
    def policy_id(self) -> str: ...
    @property
    def effective_date(self) -> date: ...


def ids_by_date(of: Iterable[_OfAnEvent]) -> dict[date, set[str]]:
    """The policies that have one of these events on each date, which is how entries and messages are found."""
    ids = defaultdict(set)
    for each in of:
        ids[each.effective_date].add(each.policy_id)
    return ids


IS_DONE = events.c.state == EventState.DONE.value
IS_ANNIVERSARY = events.c.kind == EventKind.ANNIVERSARY.value
IS_OF_A_RUN = events.c.kind.in_([kind.value for kind in RUN_KINDS])


def read_done_from(connection: Connection, ids: Collection[str], day: date) -> dict[str, list[EventRow]]:
    """Reads what runs have done for up to a batch of policies from `day` on, with whatever rests on that.

    A new calendar can date an anniversary a little before a notice that was done ahead of it.
    """
    found = read_events(connection, ids, IS_DONE, IS_OF_A_RUN, events.c.effective_date >= day - timedelta(days=62))
    theirs = {key: list(dropwhile(lambda each: each.effective_date < day, done)) for key, done in found.items()}
    return {key: done for key, done in theirs.items() if done}
