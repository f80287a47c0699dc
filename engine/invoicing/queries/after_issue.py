"""What `vade status` says of invoices that are issued."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from sqlalchemy import Connection, func, select, text

from engine.command import Remedy
from engine.invoicing.commands.invoices import CheckInvoice, VoidInvoice
from engine.invoicing.commands.months import ReconcileMonth
from engine.invoicing.context import JOB
from engine.invoicing.documents.faults import DAYS_TO_ISSUE
from engine.invoicing.months.reconciling import last_results
from engine.invoicing.tables import AWAITING_AUTHORITY, BUYER_REJECTED, InvoiceState, invoices
from engine.scheduler.attention import Attention, Severity
from engine.store.bulk import Query
from engine.text import counted

_NAMED = 10
_AUTHORITY_SILENT_AFTER = timedelta(days=3)
_LATE_ONES_SHOWN_FOR = timedelta(days=7)


def after_issue(connection: Connection, now: datetime) -> Iterator[Attention]:
    yield from _with_the_authority(connection, now)
    yield from _rejected_by_buyers(connection)
    yield from _issued_late(connection, now)
    for month in last_results(connection).values():
        if month.differences:
            first, count = month.differences[0], len(month.differences)
            summary = (
                f"{month.month} has {counted(count, 'difference')} from the integrator. {first.number}: {first.problem}"
            )
            remedy = Remedy("{} lists them; take them up with the integrator", ReconcileMonth(month=month.month))
            yield Attention(
                f"{JOB}:{month.month}:differs",
                Severity.FAILED,
                JOB,
                "differs",
                summary,
                remedy,
                subject=month.month,
                count=count,
            )


def _with_the_authority(connection: Connection, now: datetime) -> Iterator[Attention]:
    is_silent = ~invoices.c.confirmed & (invoices.c.issued_at < now - _AUTHORITY_SILENT_AFTER)
    query = select(*invoices.c["request_id", "number", "gib_status"])
    query = query.where(text(AWAITING_AUTHORITY), invoices.c.error.is_not(None) | is_silent)
    for name, number, gib_status in connection.execute(query.order_by(invoices.c.number).limit(3)):
        summary = f"{number} ({name}) has no final status from the tax authority: {gib_status or 'not asked yet'}"
        remedy = Remedy("{}; if it stays so, ask the integrator", CheckInvoice(name=name))
        yield Attention(f"{JOB}:{name}:authority", Severity.LATE, JOB, "authority", summary, remedy, subject=name)


def _rejected_by_buyers(connection: Connection) -> Iterator[Attention]:
    query: Query = select(*invoices.c["request_id", "number", "error"], func.count().over()).where(text(BUYER_REJECTED))
    for place, (name, number, error, count) in enumerate(
        connection.execute(query.order_by(invoices.c.id).limit(_NAMED)), 1
    ):
        more = f" ({count - place:,} more were rejected too)" if place == _NAMED < count else ""
        ways = VoidInvoice(name=name), VoidInvoice(name=name, reissue=True)
        remedy = Remedy("{}; to bill the sale again, {} with any correction", *ways)
        summary = f"{number} ({name}) does not stand: {error}{more}"
        yield Attention(
            f"{JOB}:{name}:buyer_rejected", Severity.HELD, JOB, "buyer_rejected", summary, remedy, subject=name
        )


def _issued_late(connection: Connection, now: datetime) -> Iterator[Attention]:
    query: Query = select(*invoices.c["request_id", "number", "days_late"], func.count().over().label("count")).where(
        invoices.c.days_late.is_not(None),
        invoices.c.issued_at > now - _LATE_ONES_SHOWN_FOR,
        invoices.c.state == InvoiceState.ACCEPTED.value,
    )
    for name, number, days_late, count in connection.execute(query.order_by(invoices.c.issued_at.desc()).limit(1)):
        others = f", as were {count - 1:,} more this week" if count > 1 else ""
        summary = f"{number} ({name}) was issued late, {days_late + DAYS_TO_ISSUE} days after its delivery{others}"
        remedy = "tell your accountant; vade export invoices marks each as late"
        yield Attention(f"{JOB}:late", Severity.NOTICE, JOB, "issued_late", summary, remedy, subject=name, count=count)
