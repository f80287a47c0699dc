"""Invoices that ask for a date of their own. They go first, oldest first, since a series' dates never go back."""

from datetime import date, datetime, timedelta

from sqlalchemy import ColumnElement, Connection, func, select, text

from engine.invoicing import outcomes
from engine.invoicing.context import InvoicingContext, stored_invoice
from engine.invoicing.documents.faults import DAYS_TO_ISSUE
from engine.invoicing.numbers import Number
from engine.invoicing.tables import DATED_AND_QUEUED, InvoiceState, invoice_counters, invoices
from engine.store.bulk import Query

_REJECTED_AT_ONCE = 100


def dated_queue(series: ColumnElement[str] | str | None, *columns: object) -> Query:
    """Selects the queued invoices of a series that ask for a date, in order. With None, those that have no series."""
    query: Query = select(*columns)  # type: ignore[call-overload]
    query = query.where(text(DATED_AND_QUEUED), invoices.c.series == series)
    return query.order_by(invoices.c.series, invoices.c.wanted_date, invoices.c.id)


def reject_those_too_early(
    context: InvoicingContext, connection: Connection, series: str, last_issued_at: datetime | None, today: date
) -> bool:
    """Rejects, with no number, some invoices whose date the series can no longer give. Says if there were any."""
    counters = select(func.max(invoice_counters.c.year)).where(
        invoice_counters.c.series == series, invoice_counters.c.last > 0, ~invoice_counters.c.set_aside
    )
    former = context.settings.series[series].continue_after
    year = max(connection.scalar(counters) or 1, Number.parse(former).year if former else 1)
    limits = {
        date(year, 1, 1): f"{series} has numbers of {year} already",
        today - timedelta(days=DAYS_TO_ISSUE): f"that is more than {DAYS_TO_ISSUE} days ago",
    }
    if last_issued_at:
        last_day = context.day_of(last_issued_at)
        limits[last_day] = f"the last invoice of {series} is dated {last_day}"
    earliest = max(limits)
    query = dated_queue(series, invoices).where(invoices.c.wanted_date < earliest).limit(_REJECTED_AT_ONCE)
    too_early = list(map(stored_invoice, connection.execute(query.with_for_update(skip_locked=True))))
    for invoice in too_early:
        why = f"issue_date: it asks for {invoice.wanted_date}, and {limits[earliest]}"
        outcomes.settle(context, connection, invoice, InvoiceState.REJECTED, why, series=None)
    return bool(too_early)


def one_is_being_routed(connection: Connection, last_day: date | None, day: date) -> bool:
    """Whether an invoice that has no series yet asks for a date which a number dated `day` would rule out."""
    between = invoices.c.wanted_date >= (last_day or date.min), invoices.c.wanted_date < day
    return connection.scalar(dated_queue(None, invoices.c.id).where(*between).limit(1)) is not None


def days_late(delivered_on: date | None, issue_date: date) -> int | None:
    """By how many days an invoice has missed the limit after its delivery, if it has."""
    late = (issue_date - delivered_on).days - DAYS_TO_ISSUE if delivered_on else 0
    return late if late > 0 else None
