"""What an operator can do about an invoice or a series. A number never leaves its invoice."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

from sqlalchemy import Connection, select

from engine import audit, jsontext
from engine.config.invoicing import Kind
from engine.errors import Refusal
from engine.invoicing import authority, intake, outcomes
from engine.invoicing.desk import Desk, Invoice, read_invoice
from engine.invoicing.integrator import Verdict
from engine.invoicing.numbers import Number, uuid_for
from engine.invoicing.request import BadRequest, InvoiceRequest, from_stored, parse_request
from engine.invoicing.reservation import hand_over, last_sequence
from engine.invoicing.routing import alias_of, route_for
from engine.invoicing.tables import State, invoice_documents, invoice_series, invoices
from engine.store.database import NOW, now
from engine.text import counted, quoted

_CHANGED = "The invoice changed while the integrator was being asked. Look at it again with `vade invoice show`."


@dataclass(frozen=True, slots=True)
class _Held:
    """A version of an invoice that the integrator has, and that has not failed."""

    uuid: str
    number: str
    request: str


def cancel(desk: Desk, name: str, warrant: audit.Warrant) -> None:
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
            as_held = intake.content_of(from_stored(held.request))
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
            unchanged = invoices.c.id == invoice.id, invoices.c.attempt == invoice.attempt
            if not connection.execute(invoices.update().where(*unchanged).values(values)).rowcount:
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
            again = f"{invoice.request_id[:20]}~{invoice.number}"
            copy = from_stored(invoice.request).model_copy(update={"request_id": again, "series": None})
            if fault := intake.admit_or_fault(connection, [intake.content_of(copy)])[0]:
                raise Refusal(f"It cannot be reissued as {again}: {fault}")
        audit.record(connection, warrant, "invoice void", invoice.request_id, number=invoice.number, reissued_as=again)
    return again


def resume_series(desk: Desk, series: str, warrant: audit.Warrant, continue_after: str | None = None) -> str:
    """Returns what it did, in words."""
    if series not in desk.settings.series:
        raise Refusal(f"There is no series {quoted(series)}. The config has {', '.join(desk.settings.series)}.")
    with desk.db.writing(wake=True) as connection:
        same = invoice_series.c.series == series
        stopped = connection.scalar(select(invoice_series.c.stopped).where(same).with_for_update())
        if stopped is None and continue_after is None:
            raise Refusal(f"{series} is not stopped. `vade status` says what holds it up, if anything does.")
        said = f"{series} is running."
        if continue_after is not None:
            theirs = _theirs(desk, connection, series, continue_after)
            ours = last_sequence(connection, series, theirs.year)
            hand_over(connection, theirs, warrant.reason or "")
            left, following = (
                max(theirs.sequence - ours, 0),
                Number(series, theirs.year, max(theirs.sequence, ours) + 1),
            )
            said += f" It leaves {counted(left, 'more number')} to the other system, and its next is {following}."
        connection.execute(invoice_series.update().where(same).values(stopped=None, rejections_in_a_row=0))
        audit.record(connection, warrant, "invoice resume", series, was=stopped, continue_after=continue_after)
    return said


def _theirs(desk: Desk, connection: Connection, series: str, text: str) -> Number:
    number, year = Number.parse(text), desk.day_of(now(connection)).year
    if (number.series, number.year) != (series, year):
        raise Refusal(f"{text} is not a number of {series} in {year}. Give the other system's last one.")
    return number


def _read(desk: Desk, name: str) -> Invoice:
    with desk.db.reading() as connection:
        return read_invoice(connection, name)


def _held(desk: Desk, invoice: Invoice) -> _Held | None:
    """Looks up every UUID that it has ever been sent under."""
    versions = select(*invoice_documents.c["uuid", "request"]).where(
        invoice_documents.c.request_id == invoice.request_id
    )
    with desk.db.reading() as connection:
        sent = connection.execute(versions.order_by(invoice_documents.c.correction.desc())).all()
    for uuid, request in sent:
        number = desk.ask(lambda integrator: integrator.find(Kind(invoice.kind), uuid))  # noqa: B023 (called at once)
        if number and authority.standing_of(desk, invoice.kind, uuid).verdict is not Verdict.FAILED:
            return _Held(uuid, desk.safe(number), request)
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
        "next_try_at": NOW,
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
