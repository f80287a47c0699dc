"""Cancelling an issued e-Arşiv invoice at the integrator. It keeps its number."""

from engine import audit
from engine.errors import Refusal
from engine.guarded import Guarded
from engine.invoicing import outcomes
from engine.invoicing.context import IntegratorDown, IntegratorRefuses, Invoice, InvoicingContext, read_invoice
from engine.invoicing.integrator import Kind, Verdict
from engine.invoicing.issuing import authority
from engine.invoicing.tables import InvoiceState


def annul(context: InvoicingContext, invoice: Invoice, actor: audit.Actor) -> None:
    """The integrator goes first. If Vade then dies, a repeat or the daily reconciliation finds it cancelled there."""
    actor.require(Guarded.ANNUL)
    invoice.require_present_integrator()
    try:
        cancel_there(context, invoice.seal.uuid)
    except IntegratorRefuses as refusal:
        message = f"{invoice.number} is not cancelled. {refusal}"
        raise Refusal("not_cancelled", message, request_id=invoice.request_id) from None
    with context.db.writing() as connection:
        now_stored = read_invoice(connection, invoice.request_id, lock=True)
        if now_stored.state is InvoiceState.ACCEPTED:  # unless a poll has seen it first
            outcomes.settle(context, connection, now_stored, InvoiceState.ANNULLED, actor.reason)
        audit.record(connection, actor, "invoice cancel", invoice.request_id, number=invoice.number, annulled=True)


def cancel_there(context: InvoicingContext, uuid: str) -> None:
    """Returns only if the document is cancelled. After a refusal or a lost reply, its status tells."""
    if footprint := context.db.footprint:
        footprint.outside.append(f"the integrator cancels the document {uuid}")
        if footprint.is_rehearsal:
            return
    try:
        context.ask_if_offered("cancel", Kind.EARSIV, uuid)
    except IntegratorDown:
        if authority.standing_of(context, Kind.EARSIV, uuid).verdict is not Verdict.CANCELLED:
            raise
