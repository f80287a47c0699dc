"""What the Runs screen shows: a month of effective dates, and one date policy by policy."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Subquery,
    and_,
    case,
    func,
    literal,
    null,
    or_,
    select,
    text,
    union,
    union_all,
)

from engine.anniversary import owed
from engine.anniversary.arrears import next_arrears_event
from engine.anniversary.book import Book
from engine.anniversary.event import EventKind, EventState
from engine.anniversary.history.packing import unpack_results
from engine.anniversary.history.records import IS_ANNIVERSARY, IS_OF_A_RUN, EventRow
from engine.anniversary.policy import PolicyRow
from engine.anniversary.rules.rulebook import STEPS_BETWEEN_ANNIVERSARIES
from engine.anniversary.runs.tally import FailureCause
from engine.anniversary.tables import NOT_ANNIVERSARY, NOT_DONE, OUTSTANDING, events, policies
from engine.config.anniversary import BUILT_IN_STEPS
from engine.store.bulk import Query, among
from engine.store.clock import now
from engine.store.paging import AnyRow, Listing, QueryListing, Seek, by_name, page, split_filter

_CAUSES_SHOWN = 50
_NAMES = {EventKind.NOTICE: "notice", EventKind.LAPSE: "lapse", EventKind.PAID_UP: "paid-up"}
# A policy that was reversed and run again is shown once, as it now stands.
_CURRENT = or_(events.c.state != EventState.REVERSED.value, events.c.outstanding)
# So is one with a notice on its anniversary: by the anniversary.
_others = events.alias("others")
_HAS_ANNIVERSARY = select(func.count()).where(
    _others.c.policy_id == events.c.policy_id,
    _others.c.effective_date == events.c.effective_date,
    _others.c.kind == EventKind.ANNIVERSARY.value,
    or_(_others.c.state != EventState.REVERSED.value, _others.c.outstanding),
)
_STANDS_FOR_ITS_POLICY = or_(IS_ANNIVERSARY, and_(IS_OF_A_RUN, _HAS_ANNIVERSARY.scalar_subquery() == 0))


class Mark(StrEnum):
    DONE = "done"
    NOTHING_TO_DO = "nothing to do"
    NOT_COMMITTED = "worked out, and not committed"
    FAILED = "failed"
    NOT_REACHED = "not reached"
    ABSENT = "not in its chain"


@dataclass(frozen=True, slots=True)
class DaySummary:
    """The counts of the policies that have an event on one date.

    `pending` is those whose next event of its kind this is, and that no run has reached.
    """

    effective_date: date
    done: int = 0
    failed: int = 0
    waiting: int = 0
    held: int = 0
    reversed: int = 0
    pending: int = 0

    @property
    def left(self) -> int:
        return self.failed + self.waiting + self.held + self.reversed + self.pending

    @property
    def due(self) -> int:
        return self.done + self.left


class StepTotal(NamedTuple):
    step: str
    passed: int
    stopped: int


@dataclass(frozen=True, slots=True)
class DayDetail:
    day: DaySummary
    today: date
    causes: list[FailureCause]
    steps: list[StepTotal]
    furthest: str | None
    """The last policy that a run has come to."""


@dataclass(frozen=True, slots=True)
class GridFilter:
    text: str = ""
    unfinished_only: bool = False
    cause: FailureCause | None = None


@dataclass(frozen=True, slots=True)
class GridRow:
    policy_id: str
    product: str
    kind: str
    state: EventState
    marks: dict[str, Mark]
    note: str


class _Shown(NamedTuple):
    """What the grid needs of an event."""

    policy_id: str
    product: str
    kind: str
    state: str
    step: str | None
    error: str | None
    policy_status: str | None
    arrears: str | None
    results: str


def step_names(book: Book, product: str | None = None) -> list[str]:
    """Lists the steps of one product's chain, or of every product's chains merged in order."""
    names = [] if product else list(BUILT_IN_STEPS)
    for name, settings in book.config.products.items():
        place = 0
        for step in (step.rpartition(":")[2] for step in settings.steps if product in (None, name)):
            if step not in names:
                names.insert(place, step)
            place = names.index(step) + 1
    return names


def days(book: Book, first: date, last: date) -> dict[date, DaySummary]:
    with book.db.reading() as connection:
        return _days(book, connection, first, last)


def day_view(book: Book, day: date) -> DayDetail:
    groups = events.c["state", "obstacle", "step", "error"]
    causes: Query = select(*groups, func.count()).where(text(OUTSTANDING), events.c.effective_date == day)
    causes = causes.group_by(*groups).order_by(func.count().desc(), *groups).limit(_CAUSES_SHOWN)
    with book.db.reading() as connection:
        return DayDetail(
            _days(book, connection, day, day).get(day, DaySummary(day)),
            book.latest_today(now(connection)),
            [
                FailureCause(
                    effective_date=day, state=state, obstacle=obstacle, step=step, error=error or "", policies=n
                )
                for state, obstacle, step, error, n in connection.execute(causes)
            ],
            _step_totals(book, connection, day),
            connection.scalar(select(func.max(events.c.policy_id)).where(events.c.effective_date == day)),
        )


def _step_totals(book: Book, connection: Connection, day: date) -> list[StepTotal]:
    """How many of a date's events have got past each step of their chains, and how many it has stopped."""
    groups, passed, stopped = events.c["product", "kind", "state", "step"], Counter[str](), Counter[str]()
    query: Query = select(*groups, func.count()).where(events.c.effective_date == day, IS_OF_A_RUN).group_by(*groups)
    for product, kind, state, step, count in connection.execute(query):
        chain = [name for name, mark in _unreached(book, product, kind, Mark.DONE).items() if mark is Mark.DONE]
        if state == EventState.DONE:
            passed.update(dict.fromkeys(chain, count))
        elif state != EventState.REVERSED and step in chain:
            passed.update(dict.fromkeys(chain[: chain.index(step)], count))
            stopped[step] += count
    return [StepTotal(name, passed[name], stopped[name]) for name in step_names(book) if passed[name] or stopped[name]]


def _days(book: Book, connection: Connection, first: date, last: date) -> dict[date, DaySummary]:
    counts: dict[date, Counter[str]] = defaultdict(Counter)
    day, within = events.c.effective_date, events.c.effective_date.between(first, last)
    # All rows, less the few that are not done anniversaries: each count then needs an index alone.
    for each, count in connection.execute(select(day, func.count()).where(within).group_by(day)):
        counts[each][EventState.DONE] = count
    for few in ((text(NOT_DONE), IS_ANNIVERSARY), (text(NOT_ANNIVERSARY),)):
        is_shown = case((and_(_CURRENT, _STANDS_FOR_ITS_POLICY), 1), else_=0)
        others = select(day, events.c.state, func.count(), func.sum(is_shown)).where(within, *few)
        for each, state, count, shown in connection.execute(others.group_by(day, events.c.state)):
            counts[each][EventState.DONE] -= count
            counts[each][state] += shown
    for place in book.config.jurisdictions:
        for each, count in owed.untried(connection, place, first, last, book.today(now(connection), place)).items():
            counts[each][EventState.PENDING] += count
    return {
        each: DaySummary(each, **{str(state): count for state, count in states.items()})
        for each, states in counts.items()
        if states.total()
    }


@dataclass(frozen=True, slots=True)
class Grid(Listing[GridRow]):
    """A row for each policy that has an event on a date, whether or not a run has reached it."""

    book: Book
    day: date
    wanted: GridFilter

    def page(self, seek: Seek) -> list[GridRow]:
        with self.book.db.reading() as connection:
            found = self._rows(connection, lambda query, policy_id: page(connection, query, policy_id, seek))
        rows = [found[policy_id] for policy_id in sorted(found)]
        return rows[-seek.limit :] if seek.backwards else rows[: seek.limit]

    def count(self) -> int:
        with self.book.db.reading() as connection:
            reached = select(events.c.policy_id).where(*_conditions(self.day, self.wanted)).distinct()
            ids = union(reached, *(each.with_only_columns(policies.c.policy_id) for each in self._pending(connection)))
            return connection.scalar(select(func.count()).select_from(ids.subquery())) or 0

    def ordered_by(self, name: str) -> Callable[[Seek], list[GridRow]] | None:
        """Sorts by `policy`, `product` or `state`, or by `step NAME`, which puts those that it stopped first."""
        if name == "policy":
            return self.page

        def ordered(seek: Seek) -> list[GridRow]:
            with self.book.db.reading() as connection:
                ranked = self._ranked(connection, name)
            listing = QueryListing(
                self.book.db,
                select(ranked.c.policy_id),
                ranked.c.policy_id,
                self._in_order,
                orders={name: ranked.c.rank},
            )
            return listing.page_in_order(name, seek)

        return ordered

    def _ranked(self, connection: Connection, name: str) -> Subquery:
        """Each policy once, with the text that it is sorted by. Its event, if it has one, outranks what is pending."""
        by_step = case((events.c.step == name.removeprefix("step "), ""), else_=events.c.state)
        of_event = events.c[name] if name in ("product", "state") else by_step
        of_pending = policies.c.product if name == "product" else literal(EventState.PENDING.value)
        reached = select(events.c.policy_id, of_event.label("reached"), null().label("pending"))
        pending = (
            each.with_only_columns(policies.c.policy_id, null(), of_pending) for each in self._pending(connection)
        )
        both = union_all(reached.where(*_conditions(self.day, self.wanted)), *pending).subquery()
        rank = func.coalesce(func.min(both.c.reached), func.min(both.c.pending))
        return select(both.c.policy_id, rank.label("rank")).group_by(both.c.policy_id).subquery()

    def _in_order(self, connection: Connection, listed: list[AnyRow]) -> list[GridRow]:
        ids = [row.policy_id for row in listed]
        found = self._rows(
            connection, lambda query, policy_id: connection.execute(query.where(among(connection, policy_id, ids)))
        )
        return [found[policy_id] for policy_id in ids if policy_id in found]

    def _rows(
        self, connection: Connection, read: Callable[[Query, ColumnElement[str]], Iterable[AnyRow]]
    ) -> dict[str, GridRow]:
        """By policy, the rows that `read` picks. It is given each query, with the column of its policies' ids."""
        book, reached = self.book, select(*events.c[_Shown._fields]).where(*_conditions(self.day, self.wanted))
        rows = [grid_row(book, _Shown._make(row)) for row in read(reached, events.c.policy_id)]
        for pending in self._pending(connection):
            rows += [_pending(book, PolicyRow._make(row), self.day) for row in read(pending, policies.c.policy_id)]
        return {row.policy_id: row for row in reversed(rows)}

    def _pending(self, connection: Connection) -> Iterator[Query]:
        words, named = split_filter(self.wanted.text, _of_pending(self.day))
        named += [policies.c.policy_id.icontains(words, autoescape=True)] if words else []
        for place in () if self.wanted.cause or self.wanted.unfinished_only else self.book.config.jurisdictions:
            for dated, conditions in owed.untried_by(self.book.today(now(connection), place)):
                yield select(policies).where(dated == self.day, policies.c.jurisdiction == place, *conditions, *named)


def _of_pending(day: date) -> dict[str, ColumnElement[Any]]:
    """What a filter's names stand for in a policy that no run has reached."""
    kind = case((policies.c.next_date == day, EventKind.ANNIVERSARY.value), else_="")
    state = literal(EventState.PENDING.value)
    return {"product": policies.c.product, "state": state, "status": state, "kind": kind, "step": literal("")}


def _pending(book: Book, row: PolicyRow, day: date) -> GridRow:
    event = None if row.next_date == day else next_arrears_event(book.rules.terms(row.product, row.jurisdiction), row)
    kind = event.kind if event else EventKind.ANNIVERSARY
    return GridRow(
        policy_id=row.policy_id,
        product=row.product,
        kind=kind,
        state=EventState.PENDING,
        marks=_unreached(book, row.product, kind, Mark.NOT_REACHED),
        note=f"{_NAMES[kind]} owed" if event else "",
    )


def _unreached(book: Book, product: str, kind: str, mark: Mark) -> dict[str, Mark]:
    """Marks each step of an event's chain, and those of the product's that its kind does not have."""
    in_chain = STEPS_BETWEEN_ANNIVERSARIES.get(EventKind(kind))
    return {name: mark if in_chain is None or name in in_chain else Mark.ABSENT for name in step_names(book, product)}


def policies_with(book: Book, cause: FailureCause) -> list[str]:
    query = select(events.c.policy_id).where(*_conditions(cause.effective_date, GridFilter(cause=cause)))
    with book.db.reading() as connection:
        return sorted(set(connection.scalars(query)))


def _conditions(day: date, wanted: GridFilter) -> Sequence[Any]:
    conditions: list[Any] = [events.c.effective_date == day]
    conditions.append(text(OUTSTANDING) if wanted.unfinished_only or wanted.cause else _CURRENT)
    conditions += [] if wanted.cause else [_STANDS_FOR_ITS_POLICY]
    if cause := wanted.cause:
        error: ColumnElement[str] = func.coalesce(events.c.error, "")
        conditions += [events.c.state == cause.state, events.c.step == cause.step, error == cause.error]
    words, named = split_filter(
        wanted.text, by_name(*events.c["product", "state", "kind", "step"]) | {"status": events.c.state}
    )
    if words:
        searched = events.c["policy_id", "product", "kind", "error"]
        conditions.append(or_(*(column.icontains(words, autoescape=True) for column in searched)))
    return [*conditions, *named]


def grid_row(book: Book, row: _Shown | EventRow) -> GridRow:
    results, chain = unpack_results(row.results), step_names(book, row.product)
    marks = _unreached(book, row.product, row.kind, Mark.ABSENT if row.state == EventState.DONE else Mark.NOT_REACHED)
    for step, result in results.items():
        idle = step == "bonus" and not (result and float(result["amount"]))
        stands = row.state in (EventState.DONE, EventState.FAILED)  # a failure's marks show how far it came
        marks[step] = Mark.NOTHING_TO_DO if idle else Mark.DONE if stands else Mark.NOT_COMMITTED
    note = row.error or ""
    if row.step in chain:
        marks[row.step] = Mark.FAILED
        note = f"at {row.step}, step {chain.index(row.step) + 1} of {len(chain)}: {note}"
    elif row.kind != EventKind.ANNIVERSARY:
        note = ": ".join(filter(None, (_NAMES[EventKind(row.kind)], note)))
    elif row.state == EventState.DONE and (row.arrears or row.policy_status in ("matured", "expired")):
        note = str(row.policy_status).replace("_", "-")
    return GridRow(
        policy_id=row.policy_id, product=row.product, kind=row.kind, state=EventState(row.state), marks=marks, note=note
    )
