"""What a restore keeps a month's figures and files from being sure of."""

from collections.abc import Iterator

from sqlalchemy import Connection, func, select

from engine.invoicing.context import InvoicingContext
from engine.invoicing.series.catch_up import series_behind
from engine.invoicing.series.handovers import HandoverKind, all_ranges
from engine.invoicing.tables import InvoiceState, invoices


def after_a_restore(context: InvoicingContext, connection: Connection, year: int) -> Iterator[str]:
    if behind := series_behind(context, connection):
        yield f"Not final: {', '.join(behind)} must first catch up with the integrator."
    undated = invoices.c.state == InvoiceState.ACCEPTED.value, invoices.c.issue_date.is_(None)
    lost = (each for each in all_ranges(connection) if (each.kind, each.year) == (HandoverKind.RECOVERED, year))
    unknown = connection.execute(select(func.count()).where(*undated)).scalar_one()
    if unknown := unknown + sum(each.last - each.first + 1 for each in lost):
        yield f"Not final: a restore has left {unknown:,} issued with no request or date here."
