"""Taking a number, at the last moment and under the series' lock. The lock ends with this one short transaction."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Row, bindparam, func, select, text

from engine.invoicing.context import JOB, Invoice, InvoicingContext, stored_invoice
from engine.invoicing.issuing import backdating
from engine.invoicing.issuing.refusals import all_refused_since, has_room
from engine.invoicing.numbers import LAST_SEQUENCE, Number, uuid_for
from engine.invoicing.outcomes import stop_series
from engine.invoicing.series.handovers import configured_last, counter_of, hand_over_configured, last_sequence
from engine.invoicing.series.ownership import Owner, owned_by
from engine.invoicing.tables import (
    DATED_AND_QUEUED,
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
from engine.store.bulk import BY_INDEX_ORDER
from engine.store.clock import HELD, NOW, clock_state
from engine.store.locks import limit_idling

_Found = Row[*tuple[Any, ...]]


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


def reserve(
    context: InvoicingContext, series: str, engine_id: str, first: Callable[[Connection], None] | None = None
) -> Claim | None:
    """Numbers and claims a series' next queued invoice: any that asks for a date, or else the oldest.

    It returns None if there is none, or if the series may not take a number now. `first` is a write that shares
    the commit, and is made before the series is locked.
    """
    with context.db.writing() as connection:
        if first:
            first(connection)
        limit_idling(connection, also=BY_INDEX_ORDER)
        asked = time.perf_counter_ns()
        state = connection.execute(_LOCK, {"name": series}).first()
        locked = time.perf_counter_ns()
        if state is None or state.stopped or state.catch_up_from:
            return None
        if (owner := Owner._make(state[: len(Owner._fields)])).differs_from(context):
            return None
        # Only now read the clock: read before the lock, it could date number 2 before number 1.
        found = connection.execute(_NEXT, {"name": series}).first()
        if found is None or found.doubtful or not has_room(context, found.in_flight, found.refused_since, found.now):
            return None
        context.db.clock.check(found.now, held=found.held)
        if has_gone_back(found.latest, found.now):
            return None
        issued_at: datetime = max(found.now, found.last_issued_at or found.now)
        chosen = _first_by_date(context, connection, series, found) if found.any_dated else found
        if chosen is None or _goes_back_to_be_checked(context, connection, series, chosen):
            return None
        last, last_issued_at, year = (
            found.last,
            found.last_issued_at,
            (chosen.wanted_date or context.day_of(issued_at)).year,
        )
        if year != found.year:
            last = last_sequence(connection, series, year)
            dated = select(invoice_counters.c.last_issued_at).where(*counter_of(series, year))
            last_issued_at = connection.scalar(dated)
        if is_ahead(context, last_issued_at, found.now):
            if state.stand_in:
                theirs = invoices.update().where(text(QUEUED), invoices.c.series == series)
                connection.execute(theirs.values(series=state.stand_in))
            return None
        issued_at = max(found.now, last_issued_at or found.now)
        local = context.local_time(issued_at, chosen.wanted_date)
        # Once a series is in use, only an operator gives up numbers of its year.
        if last_issued_at and (formers := configured_last(context.settings.series[series], year)) > last:
            jump = Number(series, year, formers)
            stop_series(connection, series, f"it is in use, and the config's continue_after is now {jump}")
            return None
        number = _next_number(context, connection, series, year, last)
        if number.sequence > LAST_SEQUENCE:
            stop_series(connection, series, "its numbers are used up")
            return None
        if changes := _series_changes(context, owner, state.stand_in):
            connection.execute(invoice_series.update().where(invoice_series.c.series == series).values(changes))
        seal = {
            "invoice": chosen.id,
            "number": str(number),
            "uuid": uuid_for(context.settings.seller.tax_id, chosen.request_id, chosen.corrections),
            "issued_at": issued_at,
            "issue_date": local.date(),
            "days_late": backdating.days_late(chosen.delivered_on, local.date()),
            "claimed_by": engine_id,
            "next_try_at": found.now + claim_lasts(context),
        }
        sealed = connection.execute(_SEAL, seal).one()
        connection.execute(
            _COUNT,
            {"name": series, "of": number.year, "last": number.sequence, "last_issued_at": local.astimezone(UTC)},
        )
    times = (locked - asked) // 1000, (time.perf_counter_ns() - locked) // 1000
    return Claim(invoice=stored_invoice(sealed), claimed_at=found.now, ask_first=False, lock_microseconds=times)


def _first_by_date(context: InvoicingContext, connection: Connection, series: str, oldest: _Found) -> _Found | None:
    """The invoice to number while some ask for a date. It is None if the series must look again first."""
    today = context.day_of(oldest.now)
    if is_ahead(context, oldest.last_issued_at, oldest.now):
        return oldest
    if backdating.reject_those_too_early(context, connection, series, oldest.last_issued_at, today):
        return None
    dated = backdating.dated_queue(series, *_CHOSEN).limit(1).with_for_update(skip_locked=True)
    chosen = connection.execute(dated).first() or oldest
    day, last_day = chosen.wanted_date or today, oldest.last_issued_at and context.day_of(oldest.last_issued_at)
    return None if day > today or backdating.one_is_being_routed(connection, last_day, day) else chosen


def _goes_back_to_be_checked(context: InvoicingContext, connection: Connection, series: str, chosen: _Found) -> bool:
    """Invoices that were routed before the official rules were switched on are routed again."""
    if chosen.checked or not context.settings.official_rules:
        return False
    unchecked = invoices.update().where(text(QUEUED), invoices.c.series == series, ~invoices.c.checked)
    connection.execute(unchecked.values(series=None, attempt=invoices.c.attempt + 1))
    return True


def _series_changes(context: InvoicingContext, owner: Owner, stand_in: str | None) -> dict[str, object]:
    """A series that takes a number is this config's from then on, and needs no stand-in any more."""
    ours = owned_by(context)
    is_recorded = owner.integrator and (owner.is_live or not ours["is_live"])
    return ({} if is_recorded else ours) | ({"stand_in": None} if stand_in else {})


def _next_number(context: InvoicingContext, connection: Connection, series: str, year: int, last: int) -> Number:
    settings = context.settings.series[series]
    if (formers := configured_last(settings, year)) > last:
        hand_over_configured(connection, series, settings, year)
    return Number(series, year, max(last, formers) + 1)


NOT_PAUSED = ~select(brakes).where(brakes.c.job == JOB).exists()
_NAME = bindparam("name", type_=invoice_series.c.series.type)
_LOCK = (
    select(*invoice_series.c[*Owner._fields, "stopped", "catch_up_from", "stand_in"])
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
_CHOSEN = tuple(invoices.c["id", "request_id", "corrections", "wanted_date", "delivered_on", "checked"])
# All that the decision needs, in one round trip. An invoice that an operator is cancelling is passed over.
_NEXT = (
    oldest_queued(
        _NAME,
        *_CHOSEN,
        select(invoices.c.id).where(text(DATED_AND_QUEUED)).correlate(None).exists().label("any_dated"),
        all_refused_since(_NAME).label("refused_since"),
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
