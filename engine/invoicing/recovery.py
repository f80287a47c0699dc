"""What an operator can do about an invoice. A number never leaves its invoice."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

from sqlalchemy import select

from engine import audit, jsontext
from engine.errors import Refusal
from engine.invoicing import outcomes
from engine.invoicing.commands import CancelInvoice, CheckInvoice, ResendInvoice, VoidInvoice
from engine.invoicing.context import Invoice, InvoicingContext, read_invoice
from engine.invoicing.documents import ubl
from engine.invoicing.documents.request import BadRequest, InvoiceRequest, from_stored, parse_request
from engine.invoicing.incoming import intake
from engine.invoicing.integrator import Verdict
from engine.invoicing.issuing import authority
from engine.invoicing.issuing.routing import alias_of, route_for
from engine.invoicing.numbers import uuid_for
from engine.invoicing.series import adoption
from engine.invoicing.series.catch_up import series_behind
from engine.invoicing.series.series_control import void_missing
from engine.invoicing.tables import InvoiceState, invoice_documents, invoices
from engine.store.clock import now
from engine.text import quoted

_CHANGED = "The invoice changed while the integrator was being asked. Look at it again with `vade invoice show`."


@dataclass(frozen=True, slots=True)
class _Held:
    """A version of an invoice that the integrator has, and that has not failed."""

    uuid: str
    number: str
    request: str
    document: ubl.DocumentSummary


def cancel(context: InvoicingContext, name: str, actor: audit.Actor) -> None:
    _refuse_if_issued_before_a_restore(context, _read(context, name))
    with context.db.writing() as connection:
        invoice = read_invoice(connection, name, lock=True)
        if CancelInvoice(name=name).why_not(invoice.state, invoice.number):
            numbered = (
                f"has the number {invoice.number}, so it cannot be cancelled. If it is rejected, resend or void it."
            )
            raise _wrong_state(invoice, numbered if invoice.number else "is cancelled already.")
        outcomes.settle(context, connection, invoice, InvoiceState.CANCELLED, actor.reason)
        audit.record(connection, actor, "invoice cancel", invoice.request_id)


def check(context: InvoicingContext, name: str, actor: audit.Actor) -> str:
    """Asks the integrator about an invoice now, records what follows from the answer, and says what it was."""
    invoice = _read(context, name)
    if CheckInvoice(name=name).why_not(invoice.state, invoice.number):
        raise _wrong_state(invoice, f"is {invoice.state} and has no number, so the integrator has never seen it.")
    if invoice.state != InvoiceState.ACCEPTED:
        held = _held(context, invoice)
        if held is None:
            return "The integrator has no valid document for it."
        if held.number != invoice.number:
            give_up = VoidInvoice(name=invoice.seal.number)
            return f"The integrator has this request as {held.number}. Do not reissue it: use `{give_up}`."
        with context.db.writing(wake=True) as connection:
            as_held: dict[str, Any] = intake.content_of(
                from_stored(held.request or invoice.request)
            ) | adoption.as_issued(held.document)
            as_held.update(uuid=held.uuid, next_try_at=now(connection))
            if not outcomes.settle(
                context, connection, invoice, InvoiceState.ACCEPTED, "found by an operator's check", **as_held
            ):
                raise Refusal("changed_meanwhile", _CHANGED, request_id=invoice.request_id)
            audit.record(connection, actor, "invoice check", invoice.request_id, was=invoice.state, uuid=held.uuid)
        invoice = _read(context, name)
    standing = authority.standing_of(context, invoice.seal.kind, invoice.seal.uuid)
    authority.record_standings(context, [(invoice, standing)])
    return f"The integrator has it. At the tax authority it is {standing.verdict}: {standing.text}"


def resend(context: InvoicingContext, names: list[str], actor: audit.Actor, corrected: bytes | None = None) -> None:
    """Has invoices sent again, all of them or none, each under the same number and date and a new UUID."""
    plans = [_plan_resend(context, _read(context, name), corrected) for name in names]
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


def with_changes(context: InvoicingContext, name: str, changes: Mapping[str, str]) -> bytes:
    """Returns an invoice's request, corrected at paths like `buyer.tax_id` or `lines.2.vat_rate`.

    A blank value removes a field.
    """
    request = jsontext.loads(_read(context, name).request)
    for path, value in changes.items():
        *parents, field = path.replace("[", ".").replace("]", "").split(".")
        try:
            part = reduce(
                lambda part, key: (
                    part[range(1, len(part) + 1).index(int(key))] if isinstance(part, list) else part[key]
                ),
                parents,
                request,
            )
            if value:
                part[field] = value
            else:
                del part[field]
        except (LookupError, TypeError, ValueError):
            raise Refusal(
                "bad_value", f"The request has no {quoted(path)}. Name a field like buyer.tax_id or lines.1.vat_rate."
            ) from None
    return jsontext.dumps(request).encode(errors="replace")


def rejected(context: InvoicingContext) -> list[str]:
    with context.db.reading() as connection:
        query = (
            select(invoices.c.request_id).where(invoices.c.state == InvoiceState.REJECTED.value).order_by(invoices.c.id)
        )
        return list(connection.scalars(query))


def void(context: InvoicingContext, name: str, actor: audit.Actor, *, reissue: bool = False) -> str | None:
    """Voids a number that was rejected, is in conflict or was lost in a restore.

    With `reissue`, the sale is queued again as a new request, whose id is returned.
    """
    if not reissue and void_missing(context, name, actor):
        return None
    invoice = _read(context, name)
    if VoidInvoice(name=name).why_not(invoice.state, invoice.number):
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
    again = None
    with context.db.writing(wake=reissue) as connection:
        if not outcomes.settle(context, connection, invoice, InvoiceState.VOID, actor.reason):
            raise Refusal("changed_meanwhile", _CHANGED, request_id=invoice.request_id)
        if reissue:
            again = intake.queue_reissue(connection, invoice, invoice.seal.number)
        audit.record(connection, actor, "invoice void", invoice.request_id, number=invoice.number, reissued_as=again)
    return again


def _read(context: InvoicingContext, name: str) -> Invoice:
    with context.db.reading() as connection:
        return read_invoice(connection, name)


def _refuse_if_issued_before_a_restore(context: InvoicingContext, invoice: Invoice) -> None:
    if invoice.state != InvoiceState.QUEUED or invoice.series:  # routing has ruled it out
        return
    with context.db.reading() as connection:
        kinds = {context.settings.series[name].kind for name in series_behind(context, connection)}
    if found := adoption.ask_for(context, invoice, kinds) or adoption.find_issued(context, [invoice], lambda: None).get(
        invoice.id
    ):
        raise Refusal(
            "already_issued",
            f"{invoice.request_id} was issued as {found.number} before a restore, so it cannot be cancelled.",
            request_id=invoice.request_id,
            number=found.number,
        )


def _refuse_if_a_restore_lost_its_sequel(context: InvoicingContext, invoice: Invoice, *, is_corrected: bool) -> None:
    name = invoice.request_id
    with context.db.reading() as connection:
        number = adoption.reissued_as(context, connection, name, invoice.seal.number)
        last_sent = connection.scalar(
            select(invoice_documents.c.request).where(invoice_documents.c.uuid == invoice.uuid)
        )
    if number:
        raise Refusal(
            "already_reissued",
            f"{name} was reissued as {number} before a restore. `{VoidInvoice(name=name, reissue=True)}` finds that.",
            request_id=name,
            number=number,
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
        if number and authority.standing_of(context, invoice.seal.kind, uuid).verdict is not Verdict.FAILED:
            document = ubl.read_summary(xml, context.config.business.zone)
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


def _plan_resend(
    context: InvoicingContext, invoice: Invoice, corrected: bytes | None
) -> tuple[Invoice, dict[str, Any]]:
    if ResendInvoice(name=invoice.request_id).why_not(invoice.state, invoice.number):
        raise _wrong_state(invoice, f"is {invoice.state}. Only a rejected invoice is sent again.")
    request = _corrected(context, invoice, corrected) if corrected is not None else from_stored(invoice.request)
    values = intake.content_of(request) | {
        "attempt": invoice.attempt + 1,
        "failures": 0,
        "duplicates": 0,
        "error": None,
    }
    if not invoice.number:
        return invoice, values | {"state": InvoiceState.QUEUED.value}
    if held := _held(context, invoice):
        raise _issued_after_all(invoice, held)
    _refuse_if_a_restore_lost_its_sequel(context, invoice, is_corrected=corrected is not None)
    route = route_for(context, invoice.series, alias_of(context, request.buyer.tax_id))
    if isinstance(route, str):
        reissue = VoidInvoice(name=invoice.request_id, reissue=True)
        raise Refusal(
            "no_route",
            f"{invoice.number} cannot be sent again: {route}. Use `{reissue}`.",
            request_id=invoice.request_id,
        )
    return invoice, values | {
        "state": InvoiceState.RESERVED.value,
        "corrections": invoice.corrections + 1,
        "uuid": uuid_for(context.settings.seller.tax_id, invoice.request_id, invoice.corrections + 1),
        "alias": route.alias,
        "gib_status": None,
    }


def _corrected(context: InvoicingContext, invoice: Invoice, body: bytes) -> InvoiceRequest:
    try:
        request = parse_request(body, context.settings)
    except BadRequest as fault:
        raise Refusal("bad_correction", f"The correction cannot be used: {fault}.") from None
    if request.request_id != invoice.request_id:
        raise Refusal(
            "bad_correction",
            f"The correction is for {request.request_id}, not {invoice.request_id}. Keep its request_id.",
        )
    if invoice.number and request.series not in (None, invoice.series):
        raise Refusal(
            "bad_correction", f"{invoice.number} stays in its series. Leave series out of the correction, or void it."
        )
    return request
