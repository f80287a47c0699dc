"""What the Runs screen shows: a month of effective dates, and one date policy by policy."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, case, func, or_, select, text

from engine import jsontext
from engine.anniversary import owed
from engine.anniversary.arrears import next_arrears_event
from engine.anniversary.book import Book
from engine.anniversary.event import EventKind, EventState
from engine.anniversary.history.records import IS_ANNIVERSARY, IS_OF_A_RUN, EventRow
from engine.anniversary.policy import PolicyRow
from engine.anniversary.rules.rulebook import STEPS_BETWEEN_ANNIVERSARIES
from engine.anniversary.runs.queries.live import LiveRun, live_runs
from engine.anniversary.runs.tally import FailureCause
from engine.anniversary.tables import NOT_ANNIVERSARY, NOT_DONE, OUTSTANDING, events, policies
from engine.config.anniversary import BUILT_IN_STEPS
from engine.store.bulk import Query
from engine.store.clock import now
from engine.store.paging import Seek, page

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


@dataclass(frozen=True, slots=True)
class DayDetail:
    day: DaySummary
    today: date
    causes: list[FailureCause]
    running: LiveRun | None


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
            next((run for run in live_runs(book.db, connection) if run.effective_date == day), None),
        )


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


def grid(book: Book, day: date, wanted: GridFilter, seek: Seek) -> list[GridRow]:
    query = select(*events.c[_Shown._fields]).where(*_conditions(day, wanted))
    with book.db.reading() as connection:
        rows = [grid_row(book, _Shown._make(row)) for row in page(connection, query, events.c.policy_id, seek)]
        for place in () if wanted.cause or wanted.unfinished_only else book.config.jurisdictions:
            for dated, conditions in owed.untried_by(book.today(now(connection), place)):
                pending = select(policies).where(dated == day, policies.c.jurisdiction == place, *conditions)
                if wanted.text:
                    pending = pending.where(policies.c.policy_id.icontains(wanted.text, autoescape=True))
                rows += [
                    _pending(book, PolicyRow._make(row), day)
                    for row in page(connection, pending, policies.c.policy_id, seek)
                ]
    rows = list({row.policy_id: row for row in reversed(rows)}.values())
    rows.sort(key=lambda row: row.policy_id)
    return rows[-seek.limit :] if seek.backwards else rows[: seek.limit]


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
    if wanted.text:
        searched = events.c["policy_id", "product", "kind", "error"]
        conditions.append(or_(*(column.icontains(wanted.text, autoescape=True) for column in searched)))
    return conditions


def grid_row(book: Book, row: _Shown | EventRow) -> GridRow:
    results, chain = jsontext.loads(row.results), step_names(book, row.product)
    marks = _unreached(book, row.product, row.kind, Mark.ABSENT if row.state == EventState.DONE else Mark.NOT_REACHED)
    for step, result in results.items():
        idle = step == "bonus" and not (result and float(result["amount"]))
        marks[step] = Mark.NOTHING_TO_DO if idle else Mark.DONE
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
