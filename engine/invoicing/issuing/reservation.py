"""Taking a number, at the last moment and under the series' lock. The lock ends with this one short transaction."""

import time
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, bindparam, func, select, text

from engine.invoicing.context import JOB, Invoice, InvoicingContext, stored_invoice
from engine.invoicing.numbers import LAST_SEQUENCE, Number, uuid_for
from engine.invoicing.outcomes import stop_series
from engine.invoicing.series.handovers import counter_of, hand_over_configured, last_sequence
from engine.invoicing.tables import (
    QUEUED,
    RESERVED,
    InvoiceState,
    invoice_counters,
    invoice_series,
    invoices,
    oldest_queued,
)
from engine.scheduler.clock_watch import has_gone_back
from engine.scheduler.pauses import brakes
from engine.store.bulk import plan_by_index_order
from engine.store.clock import HELD, NOW, clock_state
from engine.store.locks import limit_idling


@dataclass(frozen=True, slots=True)
class Claim:
    invoice: Invoice
    claimed_at: datetime
    ask_first: bool
    lock_microseconds: tuple[int, int] | None = None
    """How long the series' lock was waited for and held, if this claim took the number."""


def claim_lasts(context: InvoicingContext) -> timedelta:
    """Returns how long a claim lasts if its engine is frozen: three calls, and some to spare.

    A dead engine's claims are void at once.
    """
    return timedelta(seconds=3 * context.settings.timeout_seconds + 10)


def is_ahead(context: InvoicingContext, last_issued_at: datetime | None, instant: datetime) -> bool:
    """Whether a series' last invoice has a later date than one that is issued now would have."""
    return (
        last_issued_at is not None
        and has_gone_back(last_issued_at, instant)
        and context.day_of(last_issued_at) > context.day_of(instant)
    )


def reserve(context: InvoicingContext, series: str, engine_id: str) -> Claim | None:
    """Numbers and claims a series' oldest queued invoice.

    It returns None if there is none, or if the series may not take a number now.
    """
    with context.db.writing() as connection:
        limit_idling(connection)
        plan_by_index_order(connection)
        asked = time.perf_counter_ns()
        state = connection.execute(_LOCK, {"name": series}).first()
        locked = time.perf_counter_ns()
        if state is None or state.stopped or state.catch_up_from:
            return None
        # Only now read the clock: read before the lock, it could date number 2 before number 1.
        found = connection.execute(_NEXT, {"name": series}).first()
        if found is None or found.in_flight >= context.settings.max_in_flight or found.doubtful:
            return None
        context.db.clock.check(found.now, held=found.held)
        if has_gone_back(found.latest, found.now):
            return None
        last, last_issued_at = found.last, found.last_issued_at
        year = context.day_of(max(found.now, last_issued_at or found.now)).year
        if year != found.year:
            last = last_sequence(connection, series, year)
            dated = select(invoice_counters.c.last_issued_at).where(*counter_of(series, year))
            last_issued_at = connection.scalar(dated)
        if is_ahead(context, last_issued_at, found.now):
            if state.stand_in:
                theirs = invoices.update().where(text(QUEUED), invoices.c.series == series)
                connection.execute(theirs.values(series=state.stand_in))
            return None
        issued_at: datetime = max(found.now, last_issued_at or found.now)
        number = _next_number(context, connection, series, year, last)
        if number.sequence > LAST_SEQUENCE:
            stop_series(connection, series, "its numbers are used up")
            return None
        if state.stand_in:  # the clock has caught up
            connection.execute(invoice_series.update().where(invoice_series.c.series == series).values(stand_in=None))
        seal = {
            "invoice": found.id,
            "number": str(number),
            "uuid": uuid_for(context.settings.seller.tax_id, found.request_id, found.corrections),
            "issued_at": issued_at,
            "issue_date": context.day_of(issued_at),
            "claimed_by": engine_id,
            "next_try_at": found.now + claim_lasts(context),
        }
        sealed = connection.execute(_SEAL, seal).one()
        connection.execute(
            _COUNT, {"name": series, "of": number.year, "last": number.sequence, "last_issued_at": issued_at}
        )
    times = (locked - asked) // 1000, (time.perf_counter_ns() - locked) // 1000
    return Claim(invoice=stored_invoice(sealed), claimed_at=found.now, ask_first=False, lock_microseconds=times)


def _next_number(context: InvoicingContext, connection: Connection, series: str, year: int, last: int) -> Number:
    settings = context.settings.series[series]
    if settings.continue_after and Number.parse(settings.continue_after) > Number(series, year, last):
        last = max(last, hand_over_configured(connection, settings, year))
    return Number(series, year, last + 1)


NOT_PAUSED = ~select(brakes).where(brakes.c.job == JOB).exists()
_NAME = bindparam("name", type_=invoice_series.c.series.type)
_LOCK = (
    select(*invoice_series.c["stopped", "catch_up_from", "stand_in"])
    .where(invoice_series.c.series == _NAME)
    .with_for_update(key_share=True)
)
_RESERVED = select(func.count()).select_from(invoices).where(text(RESERVED), invoices.c.series == _NAME).correlate(None)
_LATEST = (
    select(invoice_counters)
    .where(invoice_counters.c.series == _NAME, invoice_counters.c.last_issued_at.is_not(None))
    .where(~invoice_counters.c.set_aside)
    .order_by(invoice_counters.c.year.desc())
    .limit(1)
)
# All that the decision needs, in one round trip. An invoice that an operator is cancelling is passed over.
_NEXT = (
    oldest_queued(
        _NAME,
        *invoices.c["id", "request_id", "corrections"],
        NOW.label("now"),
        HELD.label("held"),
        select(clock_state.c.latest).scalar_subquery().label("latest"),
        _RESERVED.scalar_subquery().label("in_flight"),
        _RESERVED.where(invoices.c.duplicates > 0).scalar_subquery().label("doubtful"),
        *(
            _LATEST.with_only_columns(column).scalar_subquery().label(column.name)
            for column in invoice_counters.c["year", "last", "last_issued_at"]
        ),
    )
    .where(NOT_PAUSED)
    .with_for_update(skip_locked=True)
)
_SEAL = (
    invoices.update()
    .where(invoices.c.id == bindparam("invoice"))
    .values(state=InvoiceState.RESERVED.value, attempt=invoices.c.attempt + 1)
    .returning(invoices)
)
_COUNT = (
    invoice_counters.update()
    .where(invoice_counters.c.series == _NAME, invoice_counters.c.year == bindparam("of"))
    .values(set_aside=False)
)
