"""What an operator can do about an invoice. A number never leaves its invoice."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from operator import methodcaller
from typing import Any

from sqlalchemy import func, select

from engine import audit, jsontext
from engine.errors import Refusal
from engine.invoicing import annulment, outcomes
from engine.invoicing.commands.invoices import (
    CancelInvoice,
    CheckInvoice,
    RejectInvoice,
    ResendInvoice,
    Resent,
    VoidInvoice,
)
from engine.invoicing.context import IntegratorRefuses, Invoice, InvoicingContext, read_invoice, sent_uuids
from engine.invoicing.corrections import Correction, checked_content, corrected_request
from engine.invoicing.documents.faults import DAYS_TO_ISSUE
from engine.invoicing.documents.reading import DocumentSummary, read_summary
from engine.invoicing.documents.request import from_stored
from engine.invoicing.documents.sale import sale_of
from engine.invoicing.incoming import intake
from engine.invoicing.integrator import Kind, Verdict
from engine.invoicing.issuing import authority
from engine.invoicing.issuing.backdating import days_late
from engine.invoicing.issuing.routing import alias_of, route_for
from engine.invoicing.numbers import uuid_for
from engine.invoicing.series import adoption, ownership
from engine.invoicing.series.catch_up import issued_meanwhile, series_behind
from engine.invoicing.series.series_control import void_missing
from engine.invoicing.tables import InvoiceState, invoice_documents, invoices
from engine.store.clock import now
from engine.store.paging import starts_with

_CHANGED = "The invoice changed while the integrator was being asked. Look at it again with `vade invoice show`."
_NOT_LIVE = Verdict.FAILED, Verdict.CANCELLED, Verdict.REJECTED_BY_BUYER


@dataclass(frozen=True, slots=True)
class _Held:
    """A version of an invoice that the integrator has, and that stands."""

    uuid: str
    number: str
    request: str
    document: DocumentSummary


def cancel(context: InvoicingContext, name: str, actor: audit.Actor) -> str | None:
    """Withdraws an invoice that has no number, or annuls an issued one and returns its number."""
    invoice = _read(context, name)
    if invoice.number and not CancelInvoice(name=name).why_not(invoice):
        _require_ours(context)
        annulment.annul(context, invoice, actor)
        return invoice.number
    _refuse_if_issued_before_a_restore(context, invoice)
    with context.db.writing() as connection:
        invoice = read_invoice(connection, name, lock=True)
        if invoice.number or CancelInvoice(name=name).why_not(invoice):
            raise _wrong_state(invoice, _why_it_stays(invoice))
        outcomes.settle(context, connection, invoice, InvoiceState.CANCELLED, actor.reason)
        audit.record(connection, actor, "invoice cancel", invoice.request_id)
    return None


def reject(context: InvoicingContext, name: str, actor: audit.Actor) -> None:
    """Takes an operator's word that a refusal of unknown cause is this invoice's own."""
    invoice = _read(context, name)
    if RejectInvoice(name=name).why_not(invoice) or not invoice.refused_at:
        raise _wrong_state(invoice, "is not being refused by the integrator, so there is nothing to decide.")
    if held := _held(context, invoice):
        raise _issued_after_all(invoice, held)
    with context.db.writing(wake=True) as connection:
        is_being_sent = read_invoice(connection, invoice.request_id, lock=True).claimed_by
        why = f"{invoice.error}, and an operator took that as its own fault"
        if is_being_sent or not outcomes.settle(
            context, connection, invoice, InvoiceState.REJECTED, why, refused_at=None, duplicates=0
        ):
            raise Refusal(
                "changed_meanwhile", "An engine is sending it just now. Try again.", request_id=invoice.request_id
            )
        audit.record(
            connection, actor, "invoice reject", invoice.request_id, number=invoice.number, error=invoice.error
        )


def check(context: InvoicingContext, name: str, actor: audit.Actor) -> str:
    """Asks the integrator about an invoice now, records what follows from the answer, and says what it was."""
    invoice = _read(context, name)
    if CheckInvoice(name=name).why_not(invoice):
        raise _wrong_state(invoice, f"is {invoice.state} and has no number, so there is nothing to ask about.")
    _require_ours(context)
    invoice.require_present_integrator()
    if invoice.state != InvoiceState.ACCEPTED:
        held = _held(context, invoice)
        if held is None:
            return "The integrator has no valid document for it."
        if held.number != invoice.number:
            give_up = VoidInvoice(name=invoice.seal.number)
            return f"The integrator has this request as {held.number}. Do not reissue it: use `{give_up}`."
        with context.db.writing(wake=True) as connection:
            request = from_stored(held.request or invoice.request)
            as_held: dict[str, Any] = intake.content_of(request, sale_of(request)) | adoption.as_issued(held.document)
            as_held.update(uuid=held.uuid, profile=held.document.profile, next_try_at=now(connection), confirmed=False)
            if not outcomes.settle(
                context, connection, invoice, InvoiceState.ACCEPTED, "found by an operator's check", **as_held
            ):
                raise Refusal("changed_meanwhile", _CHANGED, request_id=invoice.request_id)
            audit.record(connection, actor, "invoice check", invoice.request_id, was=invoice.state, uuid=held.uuid)
        invoice = _read(context, name)
    standing = authority.standing_of(context, invoice.seal.kind, invoice.seal.uuid)
    authority.record_standings(context, [(invoice, standing)])
    return f"The integrator has it. At the tax authority it is {standing.verdict}: {standing.text}"


def resend(context: InvoicingContext, name: str | None, actor: audit.Actor, correction: Correction) -> Resent:
    """Has an invoice sent again, under the same number and date and a new UUID. With no name, every rejected one."""
    plans, result = [], Resent([], {})
    for each in [name] if name else rejected(context):
        try:
            plans.append(_plan_resend(context, _read(context, each), correction))
            result.resent.append(each)
        except Refusal as refusal:
            if name or refusal.code not in ("bad_correction", "no_route"):
                raise
            result.left[each] = refusal.message
    with context.db.writing(wake=True) as connection:
        for invoice, values in plans:
            due = {"next_try_at": now(connection)} if invoice.number else {}
            ours = {"invoice": invoice.id, "ours": invoice.attempt}
            if not connection.execute(outcomes.STILL_OURS, ours | values | due).rowcount:
                raise Refusal("changed_meanwhile", _CHANGED, request_id=invoice.request_id)
            before, after = jsontext.loads(invoice.request), jsontext.loads(values["request"])
            changed = sorted(part for part in before | after if before.get(part) != after.get(part))
            outcomes.note(connection, invoice.request_id, "corrected" if changed else "resent", actor.reason)
            detail = {"number": invoice.number, "earlier_uuid": invoice.uuid, "corrected": changed}
            audit.record(connection, actor, "invoice resend", invoice.request_id, **detail)
    return result


def rejected(context: InvoicingContext) -> list[str]:
    with context.db.reading() as connection:
        query = (
            select(invoices.c.request_id).where(invoices.c.state == InvoiceState.REJECTED.value).order_by(invoices.c.id)
        )
        return list(connection.scalars(query))


def void(
    context: InvoicingContext, name: str, actor: audit.Actor, correction: Correction, *, reissue: bool = False
) -> str | None:
    """Voids a number that was rejected, is in conflict, was lost in a restore, or has failed at a former integrator.

    With `reissue`, the sale is queued again as a new request with any correction, and its id is returned.
    """
    if not reissue and void_missing(context, name, actor):
        return None
    invoice = _read(context, name)
    if VoidInvoice(name=name).why_not(invoice):
        way_out = (
            "wait for its answer"
            if invoice.state == InvoiceState.RESERVED
            else "cancel it"
            if not invoice.number
            else "leave it"
        )
        raise _wrong_state(
            invoice, f"is {invoice.state}. Only a rejected or conflicting number can be voided; {way_out}."
        )
    if (held := _held(context, invoice)) and (reissue or held.number == invoice.number):
        raise _issued_after_all(invoice, held)
    if not reissue:
        _refuse_if_reissued_before_a_restore(context, invoice)
    again, content = None, _plan_reissue(context, invoice, correction) if reissue else None
    if content and invoice.kind is Kind.EARSIV and not invoice.former_integrator:
        _cancel_failed_versions(context, invoice)
    why = f"{actor.reason} ({invoice.error})" if invoice.state is InvoiceState.BUYER_REJECTED else actor.reason
    with context.db.writing(wake=reissue) as connection:
        if not outcomes.settle(context, connection, invoice, InvoiceState.VOID, why):
            raise Refusal("changed_meanwhile", _CHANGED, request_id=invoice.request_id)
        if content:
            again = intake.queue_reissue(context, connection, content)
        audit.record(
            connection,
            actor,
            "invoice void",
            invoice.request_id,
            number=invoice.number,
            reissued_as=again,
            corrected=correction != {},
        )
    return again


def _read(context: InvoicingContext, name: str) -> Invoice:
    with context.db.reading() as connection:
        return read_invoice(connection, name)


def _require_ours(context: InvoicingContext) -> None:
    """Another integrator would say that it has never seen the invoice."""
    with context.db.reading() as connection:
        ownership.require_ours(context, connection)


def _why_it_stays(invoice: Invoice) -> str:
    if invoice.state is InvoiceState.ACCEPTED and invoice.kind is Kind.EFATURA:
        return (
            f"has the number {invoice.number} and is an e-Fatura, which no integrator can cancel. "
            "Its buyer may reject it or issue a return, or you both may use the tax authority's portal."
        )
    if invoice.state in (InvoiceState.RESERVED, InvoiceState.REJECTED, InvoiceState.CONFLICT, InvoiceState.ACCEPTED):
        return f"has the number {invoice.number}, so it cannot be cancelled. If it is rejected, resend or void it."
    return f"is {invoice.state.replace('_', ' ')} already."


def _refuse_if_issued_before_a_restore(context: InvoicingContext, invoice: Invoice) -> None:
    is_routed = invoice.state is InvoiceState.QUEUED and invoice.series  # which has ruled it out
    if invoice.number or is_routed or invoice.state not in (InvoiceState.QUEUED, InvoiceState.REJECTED):
        return
    with context.db.reading() as connection:
        if series_behind(context, connection):
            ownership.require_ours(context, connection)
    found = adoption.find_issued(context, [invoice], lambda: None).get(invoice.id)
    if number := found.number if found else issued_meanwhile(context, invoice):
        with context.db.reading() as connection:
            if adoption.holder_of(connection, number):  # it can never be adopted, and is told to be cancelled
                return
        resend = ResendInvoice(name=invoice.request_id)
        way_out = "" if resend.why_not(invoice) else f" `{resend}` finds that."
        raise Refusal(
            "already_issued",
            f"{invoice.request_id} was issued as {number} before a restore, so it cannot be cancelled.{way_out}",
            request_id=invoice.request_id,
            number=number,
        )


def _refuse_if_reissued_before_a_restore(context: InvoicingContext, invoice: Invoice) -> None:
    name = invoice.request_id
    with context.db.reading() as connection:
        number = adoption.reissued_as(context, connection, invoice)
    if number:
        raise Refusal(
            "already_reissued",
            f"{name} was reissued as {number} before a restore. `{VoidInvoice(name=name, reissue=True)}` finds that.",
            request_id=name,
            number=number,
        )


def _refuse_if_a_restore_lost_its_sequel(context: InvoicingContext, invoice: Invoice, *, is_corrected: bool) -> None:
    name = invoice.request_id
    _refuse_if_reissued_before_a_restore(context, invoice)
    with context.db.reading() as connection:
        last_sent = connection.scalar(
            select(invoice_documents.c.request).where(invoice_documents.c.uuid == invoice.uuid)
        )
    if last_sent == adoption.UNKNOWN_REQUEST and not is_corrected:
        raise Refusal(
            "correction_lost",
            f"{name} was corrected, and a restore has lost the correction.",
            advice="Give it again with $corrected.",
            request_id=name,
        )


def _held(context: InvoicingContext, invoice: Invoice) -> _Held | None:
    """Returns the invoice's valid version at the integrator, if any, trying every UUID it was ever sent under."""
    _require_ours(context)
    versions = select(*invoice_documents.c["uuid", "request", "xml"]).where(
        invoice_documents.c.request_id == invoice.request_id
    )
    with context.db.reading() as connection:
        if invoice.series in series_behind(context, connection):
            raise Refusal(
                "series_behind",
                f"{invoice.series} has yet to catch up with the integrator. Let an engine do that first.",
                series=invoice.series,
            )
        sent = connection.execute(versions.order_by(invoice_documents.c.correction.desc())).all()
    for uuid, request, xml in sent:
        number = context.ask(lambda integrator: integrator.find(invoice.seal.kind, uuid))  # noqa: B023 (called at once)
        if number and authority.standing_of(context, invoice.seal.kind, uuid).verdict not in _NOT_LIVE:
            document = read_summary(xml, context.config.business.zone)
            return _Held(uuid=uuid, number=context.safe(number), request=request, document=document)
    return None


def _wrong_state(invoice: Invoice, predicate: str) -> Refusal:
    name = invoice.request_id
    return Refusal(
        "wrong_invoice_state", f"{name} {predicate}", request_id=name, state=invoice.state, number=invoice.number
    )


def _issued_after_all(invoice: Invoice, held: _Held) -> Refusal:
    return Refusal(
        "already_issued",
        f"The integrator has {invoice.request_id} after all, as {held.number}. "
        f"Run `{CheckInvoice(name=invoice.request_id)}`.",
        request_id=invoice.request_id,
        number=held.number,
    )


def _cancel_failed_versions(context: InvoicingContext, invoice: Invoice) -> None:
    """An e-Arşiv invoice that failed stays at the integrator, which could still report it beside its reissue."""
    with context.db.reading() as connection:
        sent = sent_uuids(connection, invoice.request_id)
    for uuid in sent:
        if context.ask(methodcaller("find", Kind.EARSIV, uuid)):
            with suppress(IntegratorRefuses, Refusal):  # then it stays as failed, and a reconciliation watches it
                annulment.cancel_there(context, uuid)


def _refuse_a_former_integrators_conflict(invoice: Invoice) -> None:
    if invoice.state is InvoiceState.CONFLICT and invoice.former_integrator:
        raise Refusal(
            "former_integrator",
            f"{invoice.former_integrator} may have issued {invoice.request_id}, and cannot be asked any more. "
            f"Use `{VoidInvoice(name=invoice.request_id)}`; if its portal lacks the sale, send it under a new id.",
            request_id=invoice.request_id,
        )


def _plan_reissue(context: InvoicingContext, invoice: Invoice, correction: Correction) -> intake.Content:
    """It keeps the date that its request asked for only while its series can still give that."""
    _refuse_a_former_integrators_conflict(invoice)
    before, request, today = from_stored(invoice.request), corrected_request(invoice, correction), context.today()
    with context.db.reading() as connection:
        last = select(func.max(invoices.c.issue_date)).where(
            starts_with(invoices.c.number, f"{invoice.series}{today.year}")
        )
        earliest = max(connection.scalar(last) or date.min, today - timedelta(days=DAYS_TO_ISSUE))
    is_stale = request.issue_date == before.issue_date and (request.issue_date or today) < earliest
    again = intake.as_reissue(
        request,
        invoice.seal.number,
        series=None if request.series == before.series else request.series,
        issue_date=None if is_stale else request.issue_date,
    )
    return checked_content(context, invoice, again, today)


def _plan_resend(context: InvoicingContext, invoice: Invoice, correction: Correction) -> tuple[Invoice, dict[str, Any]]:
    if ResendInvoice(name=invoice.request_id).why_not(invoice):
        raise _wrong_state(invoice, f"is {invoice.state}. Only a rejected invoice is sent again.")
    _refuse_a_former_integrators_conflict(invoice)
    request, day = corrected_request(invoice, correction), invoice.issue_date or context.today()
    if invoice.number and (request.series not in (None, invoice.series) or request.issue_date not in (None, day)):
        message = f"{invoice.number} keeps its series and its date. Leave those out of the correction, or void it."
        raise Refusal("bad_correction", message)
    values = checked_content(context, invoice, request, day) | dict.fromkeys(("error", "sent_at", "refused_at"))
    values |= {"attempt": invoice.attempt + 1, "failures": 0, "duplicates": 0}
    if not invoice.number:
        return invoice, values | {"state": InvoiceState.QUEUED.value, "series": None}
    if held := _held(context, invoice):
        raise _issued_after_all(invoice, held)
    _refuse_if_a_restore_lost_its_sequel(context, invoice, is_corrected=correction != {})
    in_its_series = request.model_copy(update={"series": invoice.series})
    route = route_for(context, in_its_series, alias_of(context, sale_of(request).buyer_tax_id), day, values["profile"])
    if isinstance(route, str):
        reissue = VoidInvoice(name=invoice.request_id, reissue=True)
        raise Refusal(
            "no_route",
            f"{invoice.number} cannot be sent again: {route}. Use `{reissue}`.",
            advice="Give it the same $corrected or $set." if correction != {} else "",
            request_id=invoice.request_id,
        )
    return invoice, values | {
        "state": InvoiceState.RESERVED.value,
        "corrections": invoice.corrections + 1,
        "uuid": uuid_for(context.settings.seller.tax_id, invoice.request_id, invoice.corrections + 1),
        "alias": route.alias,
        "profile": route.profile,
        "days_late": days_late(values["delivered_on"], day),
        "gib_status": None,
        "former_integrator": None,
    }
