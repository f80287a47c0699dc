"""Taking a number, at the last moment and under the series' lock. The lock ends with this one short transaction."""

import time
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, bindparam, func, select, text

from engine.invoicing.desk import Desk, Invoice
from engine.invoicing.numbers import LAST_SEQUENCE, Number, uuid_for
from engine.invoicing.outcomes import stop_series
from engine.invoicing.tables import (
    QUEUED,
    RESERVED,
    State,
    invoice_counters,
    invoice_handovers,
    invoice_series,
    invoices,
)
from engine.scheduler.brake import Work, brakes
from engine.store.database import NOW
from engine.store.locks import limit_idling

# A clock that is further behind the series' last invoice than this is not trusted to date the next.
_CLOCK_SLACK = timedelta(days=1)


@dataclass(frozen=True, slots=True)
class Claim:
    invoice: Invoice
    ask_first: bool
    lock_microseconds: tuple[int, int] | None = None
    """Waited and held, if this claim took the number."""


def claim_lasts(desk: Desk) -> timedelta:
    """A dead engine's claims are void at once. This is for one that is frozen: three calls, and some to spare."""
    return timedelta(seconds=3 * desk.settings.timeout_seconds + 10)


def reserve(desk: Desk, series: str, engine_id: str) -> Claim | None:
    """The series' oldest queued invoice, numbered; or None if there is none, or its window is full."""
    with desk.db.writing() as connection:
        limit_idling(connection)
        asked = time.perf_counter_ns()
        stopped = connection.execute(_LOCK, {"name": series}).scalar()
        locked = time.perf_counter_ns()
        # Only now read the clock: read before the lock, it could date number 2 before number 1.
        found = None if stopped else connection.execute(_NEXT, {"name": series}).first()
        if found is None or found.in_flight >= desk.settings.max_in_flight or found.doubtful:
            return None
        issued_at: datetime = max(found.now, found.last_issued_at or found.now)
        number = _next_number(desk, connection, series, desk.day_of(issued_at).year, found.year, found.last)
        if issued_at - found.now > _CLOCK_SLACK or number.sequence > LAST_SEQUENCE:
            clock = f"the database's clock is more than a day behind its last invoice, of {desk.day_of(issued_at)}"
            stop_series(connection, series, "its numbers are used up" if number.sequence > LAST_SEQUENCE else clock)
            return None
        seal = {
            "invoice": found.id,
            "number": str(number),
            "uuid": uuid_for(desk.settings.seller.tax_id, found.request_id, found.corrections),
            "issued_at": issued_at,
            "issue_date": desk.day_of(issued_at),
            "claimed_by": engine_id,
            "next_try_at": found.now + claim_lasts(desk),
        }
        invoice = connection.execute(_SEAL, seal).one()
        connection.execute(
            _COUNT, {"name": series, "of": number.year, "last": number.sequence, "last_issued_at": issued_at}
        )
    return Claim(invoice, False, ((locked - asked) // 1000, (time.perf_counter_ns() - locked) // 1000))


def hand_over(connection: Connection, through: Number, reason: str) -> None:
    """Numbers up to this one were another system's. Call it under the series' lock."""
    last = last_sequence(connection, through.series, through.year)
    if through.sequence > last:
        connection.execute(
            invoice_handovers.insert().values((through.series, through.year, last + 1, through.sequence, reason))
        )
        connection.execute(_COUNT, {"name": through.series, "of": through.year, "last": through.sequence})


def last_sequence(connection: Connection, series: str, year: int) -> int:
    """Opens the year's counter if it is new."""
    same = invoice_counters.c.series == series, invoice_counters.c.year == year
    last: int | None = connection.scalar(select(invoice_counters.c.last).where(*same))
    if last is None:
        connection.execute(invoice_counters.insert().values(series=series, year=year, last=0))
    return last or 0


def _next_number(
    desk: Desk, connection: Connection, series: str, year: int, latest_year: int | None, last: int
) -> Number:
    if year != latest_year:
        last = last_sequence(connection, series, year)
    former = desk.settings.series[series].continue_after
    if former and (theirs := Number.parse(former)).year == year and theirs.sequence > last:
        hand_over(connection, theirs, "continue_after in the config")
        last = theirs.sequence
    return Number(series, year, last + 1)


NOT_PAUSED = ~select(brakes).where(brakes.c.job == Work.INVOICING.value).exists()
_NAME = bindparam("name", type_=invoice_series.c.series.type)
_LOCK = select(invoice_series.c.stopped).where(invoice_series.c.series == _NAME).with_for_update(key_share=True)
_RESERVED = select(func.count()).select_from(invoices).where(text(RESERVED), invoices.c.series == _NAME).correlate(None)
_LATEST = (
    select(invoice_counters)
    .where(invoice_counters.c.series == _NAME, invoice_counters.c.last_issued_at.is_not(None))
    .order_by(invoice_counters.c.year.desc())
    .limit(1)
)
# All that the decision needs, in one round trip. An invoice that an operator is cancelling is passed over.
_NEXT = (
    select(
        *invoices.c["id", "request_id", "corrections"],
        NOW.label("now"),
        _RESERVED.scalar_subquery().label("in_flight"),
        _RESERVED.where(invoices.c.duplicates > 0).scalar_subquery().label("doubtful"),
        *(
            _LATEST.with_only_columns(column).scalar_subquery().label(column.name)
            for column in invoice_counters.c["year", "last", "last_issued_at"]
        ),
    )
    .where(text(QUEUED), invoices.c.series == _NAME, NOT_PAUSED)
    .order_by(invoices.c.id)
    .limit(1)
    .with_for_update(skip_locked=True)
)
_NEEDED_TO_SEND = (
    "id", "request_id", "request", "series", "kind", "alias", "number", "uuid", "issued_at", "corrections", "attempt",
    "next_try_at", "failures", "duplicates", "error", "announced",
)  # fmt: skip
_SEAL = (
    invoices.update()
    .where(invoices.c.id == bindparam("invoice"))
    .values(state=State.RESERVED.value, attempt=invoices.c.attempt + 1)
    .returning(*invoices.c[_NEEDED_TO_SEND])
)
_COUNT = invoice_counters.update().where(invoice_counters.c.series == _NAME, invoice_counters.c.year == bindparam("of"))
