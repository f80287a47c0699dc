"""A refusal whose code Vade does not know to be the document's own.

It counts as an outage, and burns no numbers. It is the document's after all once others of its series get through.
"""

from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Connection, ScalarSelect, case, func, select, text

from engine.invoicing.context import Invoice, InvoicingContext
from engine.invoicing.tables import RESERVED, InvoiceState, invoice_attempts, invoices, oldest_queued
from engine.store.paging import starts_with

_TRIES_BEFORE_REJECTING = 3
_LATEST_LOOKED_AT = 200
_MORE_AT_MOST = 3
# With one invoice at a time, no other could get through unless it is let past.
_TRY_ANOTHER_AFTER_ONE, _TRY_ANOTHER_AFTER_SEVERAL = timedelta(seconds=15), timedelta(minutes=5)


def all_refused_since(series: ColumnElement[str]) -> ScalarSelect[datetime]:
    """Since when every invoice that a series has in flight is being refused. It is null if any is not."""
    since = case((func.count() == func.count(invoices.c.refused_at), func.max(invoices.c.refused_at)))
    return select(since).where(text(RESERVED), invoices.c.series == series).correlate_except(invoices).scalar_subquery()


def has_room(context: InvoicingContext, in_flight: int, refused_since: datetime | None, now: datetime) -> bool:
    """Whether a series may take another number. Once all of its invoices have long been refused, it takes one more."""
    most = context.settings.max_in_flight
    patience = _TRY_ANOTHER_AFTER_ONE if most == 1 else _TRY_ANOTHER_AFTER_SEVERAL
    return in_flight < most or (
        in_flight < most + _MORE_AT_MOST and refused_since is not None and now - refused_since > patience
    )


def others_get_through(connection: Connection, invoice: Invoice, tried_at: datetime) -> bool:
    """Whether an invoice that was refused again at `tried_at` is shown to be the odd one.

    That takes another which was sent after its first refusal. One that was merely in flight beside it may have
    slipped in as an outage began, so that counts only when this one is all that its series has left.
    """
    if not (invoice.refused_at and invoice.sent_at) or invoice.failures + 1 < _TRIES_BEFORE_REJECTING:
        return False
    series, attempts = invoice.seal.series, invoice_attempts.c
    accepted = select(func.max(attempts.at)).where(
        attempts.request_id == invoices.c.request_id, attempts.outcome == InvoiceState.ACCEPTED.value
    )
    latest = select(invoices.c.sent_at, accepted.scalar_subquery()).where(
        starts_with(invoices.c.number, series), invoices.c.state == InvoiceState.ACCEPTED.value
    )
    found = connection.execute(latest.order_by(invoices.c.number.desc()).limit(_LATEST_LOOKED_AT))
    others = [(sent, answered) for sent, answered in found if sent and answered and answered <= tried_at]
    if any(sent > invoice.refused_at for sent, _ in others):
        return True
    in_flight = select(invoices.c.id).where(text(RESERVED), invoices.c.series == series, invoices.c.id != invoice.id)
    nothing_else = not any(map(connection.scalar, (oldest_queued(series, invoices.c.id), in_flight.limit(1))))
    return nothing_else and any(answered > invoice.sent_at for _, answered in others)
