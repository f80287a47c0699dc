"""What a restore keeps a month's figures and files from being sure of."""

from collections.abc import Iterator
from datetime import date

from sqlalchemy import Connection, func, select

from engine.invoicing.context import InvoicingContext
from engine.invoicing.series.catch_up import series_behind
from engine.invoicing.series.handovers import BEFORE_A_RESTORE, HandoverKind
from engine.invoicing.tables import InvoiceState, invoice_documents, invoice_handovers, invoices


def after_a_restore(context: InvoicingContext, connection: Connection, month_end: date) -> Iterator[str]:
    """A number whose date is not known counts for every month of its year."""
    if behind := series_behind(context, connection):
        yield f"Not final: {', '.join(behind)} must first catch up with the integrator."
    undated = invoices.c.state == InvoiceState.ACCEPTED.value, invoices.c.issue_date.is_(None)
    of_the_year = func.substr(invoices.c.number, 4, 4) == str(month_end.year)
    unknown = connection.execute(select(func.count()).where(*undated, of_the_year)).scalar_one()
    passed, first = invoice_handovers.c, month_end.replace(day=1)
    in_month = passed.issue_date.is_(None) | passed.issue_date.between(first, month_end)
    unlisted = (passed.kind == HandoverKind.UNLISTED.value) & (passed.reason == BEFORE_A_RESTORE)
    lost = (passed.kind == HandoverKind.RECOVERED.value) | unlisted, passed.year == month_end.year, in_month
    if unknown := unknown + (connection.scalar(select(func.sum(passed.last - passed.first + 1)).where(*lost)) or 0):
        yield f"Not final: a restore has left {unknown:,} issued with no request or date here."
    dated = invoices.c.state == InvoiceState.ACCEPTED.value, invoices.c.issue_date.between(first, month_end)
    has_document = select(invoice_documents.c.uuid).where(invoice_documents.c.uuid == invoices.c.uuid).exists()
    if unseen := connection.scalar(select(func.count()).where(*dated, ~has_document)):
        yield f"Not final: a restore has left {unseen:,} with no document here, which may differ or be cancelled."
