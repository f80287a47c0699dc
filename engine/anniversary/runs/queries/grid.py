"""What the Runs screen shows: a month of effective dates, and one date policy by policy."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, func, or_, select, text

from engine import jsontext
from engine.anniversary import owed
from engine.anniversary.book import Book
from engine.anniversary.runs.outcome import AnniversaryRow
from engine.anniversary.runs.queries.live import LiveRun, live_runs
from engine.anniversary.runs.tally import FailureCause
from engine.anniversary.tables import NOT_DONE, OUTSTANDING, AnniversaryState, anniversaries, policies
from engine.config.anniversary import BUILT_IN_STEPS
from engine.store.bulk import Query
from engine.store.clock import now
from engine.store.paging import Seek, page

_CAUSES_SHOWN = 50
# A policy that was reversed and run again is shown once, as it now stands.
_CURRENT = or_(anniversaries.c.state != AnniversaryState.REVERSED.value, anniversaries.c.outstanding)


class Mark(StrEnum):
    DONE = "done"
    NOTHING_TO_DO = "nothing to do"
    FAILED = "failed"
    NOT_REACHED = "not reached"
    ABSENT = "not in its chain"


@dataclass(frozen=True, slots=True)
class DaySummary:
    """The counts of one date's anniversaries.

    `pending` is the policies whose next anniversary this is, and that no run has reached.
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
    state: AnniversaryState
    marks: dict[str, Mark]
    note: str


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
    groups = anniversaries.c["state", "obstacle", "step", "error"]
    causes: Query = select(*groups, func.count()).where(text(OUTSTANDING), anniversaries.c.effective_date == day)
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
    day, within = anniversaries.c.effective_date, anniversaries.c.effective_date.between(first, last)
    # All rows less those not done: each count then needs an index alone.
    for each, count in connection.execute(select(day, func.count()).where(within).group_by(day)):
        counts[each][AnniversaryState.DONE] = count
    groups = day, anniversaries.c.state, anniversaries.c.outstanding
    others = select(*groups, func.count()).where(within, text(NOT_DONE)).group_by(*groups)
    for each, state, outstanding, count in connection.execute(others):
        counts[each][AnniversaryState.DONE] -= count
        counts[each][state] += count if outstanding else 0
    for place in book.config.jurisdictions:
        for each, count in owed.untried(connection, place, first, last).items():
            counts[each][AnniversaryState.PENDING] += count
    return {
        each: DaySummary(each, **{str(state): count for state, count in states.items()})
        for each, states in counts.items()
    }


def grid(book: Book, day: date, wanted: GridFilter, seek: Seek) -> list[GridRow]:
    columns = anniversaries.c["policy_id", "product", "state", "step", "error", "policy_status", "arrears", "results"]
    query = select(*columns).where(*_conditions(day, wanted))
    with book.db.reading() as connection:
        rows = [grid_row(book, row) for row in page(connection, query, anniversaries.c.policy_id, seek)]
        for place in () if wanted.cause or wanted.unfinished_only else book.config.jurisdictions:
            pending = select(policies.c.policy_id, policies.c.product).where(
                policies.c.next_date == day, policies.c.jurisdiction == place, owed.UNTRIED
            )
            pending = (
                pending.where(policies.c.policy_id.icontains(wanted.text, autoescape=True)) if wanted.text else pending
            )
            rows += [
                GridRow(
                    policy_id=policy_id,
                    product=product,
                    state=AnniversaryState.PENDING,
                    marks=dict.fromkeys(step_names(book, product), Mark.NOT_REACHED),
                    note="",
                )
                for policy_id, product in page(connection, pending, policies.c.policy_id, seek)
            ]
    rows.sort(key=lambda row: row.policy_id)
    return rows[-seek.limit :] if seek.backwards else rows[: seek.limit]


def policies_with(book: Book, cause: FailureCause) -> list[str]:
    query = select(anniversaries.c.policy_id).where(*_conditions(cause.effective_date, GridFilter(cause=cause)))
    with book.db.reading() as connection:
        return sorted(connection.scalars(query))


def _conditions(day: date, wanted: GridFilter) -> Sequence[Any]:
    conditions: list[Any] = [anniversaries.c.effective_date == day]
    conditions.append(text(OUTSTANDING) if wanted.unfinished_only or wanted.cause else _CURRENT)
    if cause := wanted.cause:
        error: ColumnElement[str] = func.coalesce(anniversaries.c.error, "")
        conditions += [anniversaries.c.state == cause.state, anniversaries.c.step == cause.step, error == cause.error]
    if wanted.text:
        searched = anniversaries.c["policy_id", "product", "error"]
        conditions.append(or_(*(column.icontains(wanted.text, autoescape=True) for column in searched)))
    return conditions


def grid_row(book: Book, row: Row[*tuple[Any, ...]] | AnniversaryRow) -> GridRow:
    results, chain = jsontext.loads(row.results), step_names(book, row.product)
    marks = dict.fromkeys(chain, Mark.ABSENT if row.state == AnniversaryState.DONE else Mark.NOT_REACHED)
    for step, result in results.items():
        idle = step == "bonus" and not (result and float(result["amount"]))
        marks[step] = Mark.NOTHING_TO_DO if idle else Mark.DONE
    note = row.error or ""
    if row.step in chain:
        marks[row.step] = Mark.FAILED
        note = f"at {row.step}, step {chain.index(row.step) + 1} of {len(chain)}: {note}"
    elif row.state == AnniversaryState.DONE and (row.arrears or row.policy_status in ("matured", "expired")):
        note = str(row.policy_status).replace("_", "-")
    return GridRow(
        policy_id=row.policy_id, product=row.product, state=AnniversaryState(row.state), marks=marks, note=note
    )
