"""What an operator can do about an invoice. A number never leaves its invoice."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

from sqlalchemy import select

from engine import audit, jsontext
from engine.config.invoicing import Kind
from engine.errors import Refusal
from engine.invoicing import adoption, authority, intake, outcomes, ubl
from engine.invoicing.catch_up import series_behind
from engine.invoicing.desk import Desk, Invoice, read_invoice
from engine.invoicing.integrator import Verdict
from engine.invoicing.numbers import uuid_for
from engine.invoicing.request import BadRequest, InvoiceRequest, from_stored, parse_request
from engine.invoicing.routing import alias_of, route_for
from engine.invoicing.series_control import void_missing
from engine.invoicing.tables import State, invoice_documents, invoices
from engine.store.clock import now
from engine.text import quoted

_CHANGED = "The invoice changed while the integrator was being asked. Look at it again with `vade invoice show`."


@dataclass(frozen=True, slots=True)
class _Held:
    """A version of an invoice that the integrator has, and that has not failed."""

    uuid: str
    number: str
    request: str
    document: ubl.Summary


def cancel(desk: Desk, name: str, warrant: audit.Warrant) -> None:
    _refuse_if_issued_before_a_restore(desk, _read(desk, name))
    with desk.db.writing() as connection:
        invoice = read_invoice(connection, name, lock=True)
        if invoice.number:
            raise Refusal(
                f"{invoice.request_id} has the number {invoice.number}, so it cannot be cancelled. If it "
                "is rejected, resend or void it."
            )
        if invoice.state == State.CANCELLED:
            raise Refusal(f"{invoice.request_id} is cancelled already.")
        outcomes.settle(desk, connection, invoice, State.CANCELLED, warrant.reason)
        audit.record(connection, warrant, "invoice cancel", invoice.request_id)


def check(desk: Desk, name: str, warrant: audit.Warrant) -> str:
    """Asks the integrator now, records what follows from the answer, and says what it was."""
    invoice = _read(desk, name)
    if not invoice.number:
        raise Refusal(
            f"{invoice.request_id} is {invoice.state} and has no number, so the integrator has never seen it."
        )
    if invoice.state != State.ACCEPTED:
        held = _held(desk, invoice)
        if held is None:
            return "The integrator has no valid document for it."
        if held.number != invoice.number:
            return f"The integrator has this request as {held.number}. Void {invoice.number}, without --reissue."
        with desk.db.writing(wake=True) as connection:
            as_held: dict[str, Any] = intake.content_of(
                from_stored(held.request or invoice.request)
            ) | adoption.as_issued(held.document)
            as_held.update(uuid=held.uuid, next_try_at=now(connection))
            if not outcomes.settle(
                desk, connection, invoice, State.ACCEPTED, "found by an operator's check", **as_held
            ):
                raise Refusal(_CHANGED)
            audit.record(connection, warrant, "invoice check", invoice.request_id, was=invoice.state, uuid=held.uuid)
        invoice = _read(desk, name)
    standing = authority.standing_of(desk, invoice.kind, invoice.uuid)
    authority.record_standings(desk, [(invoice, standing)])
    return f"The integrator has it. At the tax authority it is {standing.verdict}: {standing.text}"


def resend(desk: Desk, names: list[str], warrant: audit.Warrant, corrected: bytes | None = None) -> None:
    """Under the same number and date, and a new UUID. All of them, or none."""
    plans = [_plan_resend(desk, _read(desk, name), corrected) for name in names]
    with desk.db.writing(wake=True) as connection:
        for invoice, values in plans:
            due = {"next_try_at": now(connection)} if invoice.number else {}
            ours = {"invoice": invoice.id, "ours": invoice.attempt}
            if not connection.execute(outcomes.STILL_OURS, ours | values | due).rowcount:
                raise Refusal(_CHANGED)
            before, after = jsontext.loads(invoice.request), jsontext.loads(values["request"])
            changed = sorted(part for part in before | after if before.get(part) != after.get(part))
            outcomes.note(connection, invoice.request_id, "corrected" if changed else "resent", warrant.reason)
            detail = {"number": invoice.number, "earlier_uuid": invoice.uuid, "corrected": changed}
            audit.record(connection, warrant, "invoice resend", invoice.request_id, **detail)


def with_changes(desk: Desk, name: str, changes: Mapping[str, str]) -> bytes:
    """Its request, corrected at paths like `buyer.tax_id` or `lines.2.vat_rate`. A blank value removes a field."""
    request = jsontext.loads(_read(desk, name).request)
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
                f"The request has no {quoted(path)}. Name a field like buyer.tax_id or lines.1.vat_rate."
            ) from None
    return jsontext.dumps(request).encode(errors="replace")


def rejected(desk: Desk) -> list[str]:
    with desk.db.reading() as connection:
        query = select(invoices.c.request_id).where(invoices.c.state == State.REJECTED.value).order_by(invoices.c.id)
        return list(connection.scalars(query))


def void(desk: Desk, name: str, warrant: audit.Warrant, *, reissue: bool = False) -> str | None:
    """With `reissue`, the sale is queued again as a new request, whose id is returned."""
    if not reissue and void_missing(desk, name, warrant):
        return None
    invoice = _read(desk, name)
    if not invoice.number or invoice.state not in (State.REJECTED, State.CONFLICT):
        way_out = (
            "wait for its answer"
            if invoice.state == State.RESERVED
            else "cancel it"
            if not invoice.number
            else "leave it"
        )
        raise Refusal(
            f"{invoice.request_id} is {invoice.state}. Only a rejected or conflicting number can be voided; {way_out}."
        )
    if (held := _held(desk, invoice)) and (reissue or held.number == invoice.number):
        raise _issued_after_all(invoice, held)
    again = None
    with desk.db.writing(wake=reissue) as connection:
        if not outcomes.settle(desk, connection, invoice, State.VOID, warrant.reason):
            raise Refusal(_CHANGED)
        if reissue:
            again = intake.queue_reissue(connection, invoice, invoice.number)
        audit.record(connection, warrant, "invoice void", invoice.request_id, number=invoice.number, reissued_as=again)
    return again


def _read(desk: Desk, name: str) -> Invoice:
    with desk.db.reading() as connection:
        return read_invoice(connection, name)


def _refuse_if_issued_before_a_restore(desk: Desk, invoice: Invoice) -> None:
    if invoice.state != State.QUEUED or invoice.series:  # routing has ruled it out
        return
    with desk.db.reading() as connection:
        kinds = {desk.settings.series[name].kind for name in series_behind(desk, connection)}
    if found := adoption.ask_for(desk, invoice, kinds) or adoption.find_issued(desk, [invoice], lambda: None).get(
        invoice.id
    ):
        raise Refusal(f"{invoice.request_id} was issued as {found.number} before a restore, so it cannot be cancelled.")


def _refuse_if_a_restore_lost_its_sequel(desk: Desk, invoice: Invoice, *, is_corrected: bool) -> None:
    name = invoice.request_id
    with desk.db.reading() as connection:
        number = adoption.reissued_as(desk, connection, name, invoice.number)
        last_sent = connection.scalar(
            select(invoice_documents.c.request).where(invoice_documents.c.uuid == invoice.uuid)
        )
    if number:
        raise Refusal(
            f"{name} was reissued as {number} before a restore. `vade invoice void {name} --reissue` finds that."
        )
    if last_sent == adoption.UNKNOWN_REQUEST and not is_corrected:
        raise Refusal(f"{name} was corrected, and a restore has lost the correction. Give it again with --corrected.")


def _held(desk: Desk, invoice: Invoice) -> _Held | None:
    """Looks up every UUID that it has ever been sent under."""
    versions = select(*invoice_documents.c["uuid", "request", "xml"]).where(
        invoice_documents.c.request_id == invoice.request_id
    )
    with desk.db.reading() as connection:
        if invoice.series in series_behind(desk, connection):
            raise Refusal(f"{invoice.series} has yet to catch up with the integrator. Let an engine do that first.")
        sent = connection.execute(versions.order_by(invoice_documents.c.correction.desc())).all()
    for uuid, request, xml in sent:
        number = desk.ask(lambda integrator: integrator.find(Kind(invoice.kind), uuid))  # noqa: B023 (called at once)
        if number and authority.standing_of(desk, invoice.kind, uuid).verdict is not Verdict.FAILED:
            return _Held(uuid, desk.safe(number), request, ubl.read_summary(xml, desk.config.business.zone))
    return None


def _issued_after_all(invoice: Invoice, held: _Held) -> Refusal:
    return Refusal(
        f"The integrator has {invoice.request_id} after all, as {held.number}. Run `vade invoice "
        f"check {invoice.request_id}`."
    )


def _plan_resend(desk: Desk, invoice: Invoice, corrected: bytes | None) -> tuple[Invoice, dict[str, Any]]:
    if invoice.state not in (State.REJECTED, State.CONFLICT):
        raise Refusal(f"{invoice.request_id} is {invoice.state}. Only a rejected invoice is sent again.")
    request = _corrected(desk, invoice, corrected) if corrected is not None else from_stored(invoice.request)
    values = intake.content_of(request) | {
        "attempt": invoice.attempt + 1,
        "failures": 0,
        "duplicates": 0,
        "error": None,
    }
    if not invoice.number:
        return invoice, values | {"state": State.QUEUED.value}
    if held := _held(desk, invoice):
        raise _issued_after_all(invoice, held)
    _refuse_if_a_restore_lost_its_sequel(desk, invoice, is_corrected=corrected is not None)
    route = route_for(desk, invoice.series, alias_of(desk, request.buyer.tax_id))
    if isinstance(route, str):
        raise Refusal(
            f"{invoice.number} cannot be sent again: {route}. Use `vade invoice void {invoice.request_id} --reissue`."
        )
    return invoice, values | {
        "state": State.RESERVED.value,
        "corrections": invoice.corrections + 1,
        "uuid": uuid_for(desk.settings.seller.tax_id, invoice.request_id, invoice.corrections + 1),
        "alias": route.alias,
        "gib_status": None,
    }


def _corrected(desk: Desk, invoice: Invoice, body: bytes) -> InvoiceRequest:
    try:
        request = parse_request(body, desk.settings)
    except BadRequest as fault:
        raise Refusal(f"The correction cannot be used: {fault}.") from None
    if request.request_id != invoice.request_id:
        raise Refusal(f"The correction is for {request.request_id}, not {invoice.request_id}. Keep its request_id.")
    if invoice.number and request.series not in (None, invoice.series):
        raise Refusal(f"{invoice.number} stays in its series. Leave series out of the correction, or void it.")
    return request
