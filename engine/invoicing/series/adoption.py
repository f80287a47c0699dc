"""Giving a request the invoice that the integrator already has for it, under the number that it has there.

A UUID follows from the seller, the request's id and its count of corrections. So a request that was issued after a
backup can be recognised in a database that has forgotten it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select

from engine.clock.walltime import start_of
from engine.config.invoicing import Kind
from engine.errors import Refusal
from engine.invoicing import outcomes
from engine.invoicing.context import Invoice, InvoicingContext, NotOffered
from engine.invoicing.documents.reading import DocumentSummary, read_summary
from engine.invoicing.documents.request import from_stored
from engine.invoicing.documents.sale import sale_of
from engine.invoicing.incoming import intake
from engine.invoicing.integrator import Archive
from engine.invoicing.issuing.backdating import days_late
from engine.invoicing.numbers import Number, is_a_reissue, uuid_for
from engine.invoicing.series import handovers
from engine.invoicing.series.handovers import HandoverKind, NumberHandover
from engine.invoicing.series.reissues import CORRECTIONS_TRIED, Reissues
from engine.invoicing.tables import InvoiceState, invoice_documents, invoice_handovers, invoices
from engine.money import currency
from engine.store import bulk
from engine.store.clock import now

ADOPTED = "adopted"
"""The line on an adopted invoice's timeline."""
UNKNOWN_REQUEST = ""
"""The `request` of a document that was sent for a correction which a restore has lost."""


@dataclass(frozen=True, slots=True)
class IssuedVersion:
    """A version of a request at the integrator."""

    number: Number
    kind: Kind
    uuid: str
    corrections: int
    was_reissued: bool = False
    """Whether the request was voided under this number, and its sale issued as another request."""
    is_a_reissue: bool = False
    """Whether this is such another request's document. An operator may have corrected the sale for it."""


def possible_uuids(context: InvoicingContext, invoice: Invoice) -> dict[str, int]:
    """Returns the UUIDs that an invoice may have been sent under since the backup, each with its correction count."""
    counts = range(invoice.corrections, invoice.corrections + CORRECTIONS_TRIED)
    return {uuid_for(context.settings.seller.tax_id, invoice.request_id, count): count for count in counts}


def find_issued(
    context: InvoicingContext, queued: Sequence[Invoice], progressed: Callable[[], None]
) -> dict[int, IssuedVersion]:
    """Finds, by id, the queued invoices that were issued under numbers which their series have passed over.

    It usually has nothing to ask the integrator.
    """
    columns, found = invoice_handovers.c, dict[int, IssuedVersion]()
    with context.db.reading() as connection:
        this_year = columns.year >= context.day_of(now(connection)).year - 1
        unlisted = select(columns.series).where(columns.kind == HandoverKind.UNLISTED.value, this_year).distinct()
        kinds = {
            context.settings.series[name].kind
            for name in connection.scalars(unlisted)
            if name in context.settings.series
        }
        if connection.scalar(select(columns.uuid).where(columns.uuid.is_not(None)).limit(1)):
            found = _among_listed(context, connection, queued)
            if others := [each for each in queued if each.id not in found]:
                found |= _reissued(context, connection, others)
    for invoice in queued if kinds else ():
        if invoice.id not in found and (answer := ask_for(context, invoice, kinds)):
            found[invoice.id] = answer
        progressed()
    return found


def ask_for(context: InvoicingContext, invoice: Invoice, kinds: set[Kind]) -> IssuedVersion | None:
    """Asks the integrator itself about an invoice that has no number here."""
    uuid = uuid_for(context.settings.seller.tax_id, invoice.request_id, invoice.corrections)
    for kind in sorted(kinds):
        if number := context.ask(lambda integrator: integrator.find(kind, uuid)):  # noqa: B023 (called at once)
            return IssuedVersion(
                number=Number.parse(context.safe(number)), kind=kind, uuid=uuid, corrections=invoice.corrections
            )
    return None


def reissued_as(context: InvoicingContext, connection: Connection, invoice: Invoice) -> Number | None:
    """The number under which the integrator has a numbered invoice's reissue, if that was made after the backup."""
    reissue = Reissues(context, connection).of(invoice.request_id, Number.parse(invoice.seal.number))
    return reissue.number if reissue else None


def holder_of(connection: Connection, number: Number) -> str | None:
    """The id of the request whose invoice has this number here."""
    holder: str | None = connection.scalar(select(invoices.c.request_id).where(invoices.c.number == str(number)))
    return holder


def as_issued(document: DocumentSummary) -> dict[str, object]:
    """The columns of `invoices` that say whom a document billed, and for how much."""
    return {
        "buyer_name": document.buyer_name,
        "buyer_tax_id": document.buyer_tax_id,
        "currency": document.currency,
        "payable": currency(document.currency).to_minor(document.payable),
    } | ({"figures": document.figures.stored()} if document.figures else {})


def adopt(context: InvoicingContext, invoice: Invoice, found: IssuedVersion) -> None:
    """Gives an invoice the version that the integrator has, unless the invoice has moved on since it was read."""
    with context.db.reading() as connection:
        listed = handovers.holding_number(connection, found.number)
    is_out_of_reach = found.was_reissued or (listed and listed.former_integrator)
    xml, document = (None, None) if is_out_of_reach else _fetch(context, found)
    with context.db.writing(wake=found.was_reissued) as connection:
        holder = holder_of(connection, found.number)
        if holder not in (None, invoice.request_id):
            why = f"the integrator has it as {found.number}, which {holder} holds here; it is issued, so cancel it here"
            outcomes.settle(context, connection, invoice, InvoiceState.REJECTED, why)
            return
        state, detail, columns = _outcome(invoice, found, document, now(connection))
        if listed and listed.issue_date and not document:
            columns |= {
                "issue_date": listed.issue_date,
                "issued_at": start_of(listed.issue_date, context.config.business.zone),
            }
        if listed and listed.former_integrator:
            columns |= {"former_integrator": listed.former_integrator, "next_try_at": None}
        if not outcomes.settle(context, connection, invoice, state, detail, event=None, **columns):
            return
        outcomes.note(connection, invoice.request_id, ADOPTED, str(found.number))
        handovers.hand_over(connection, found.number, HandoverKind.UNLISTED, "before a number that the integrator has")
        handovers.take_out(connection, found.number)
        if found.was_reissued:
            again = intake.as_reissue(from_stored(invoice.request), str(found.number))
            intake.queue_reissue(context, connection, intake.content_of(again, sale_of(again)))
        if xml:
            request = UNKNOWN_REQUEST if _may_be_corrected(invoice, found) else invoice.request
            version = {"request_id": invoice.request_id, "correction": found.corrections, "request": request}
            bulk.insert_if_new(connection, invoice_documents, uuid=found.uuid, xml=xml, **version)


def _may_be_corrected(invoice: Invoice, found: IssuedVersion) -> bool:
    """Whether an operator may have changed the sale, so that its document rightly differs from its request."""
    return found.corrections > invoice.corrections or found.is_a_reissue or is_a_reissue(invoice.request_id)


def _fetch(context: InvoicingContext, found: IssuedVersion) -> tuple[bytes, DocumentSummary] | tuple[None, None]:
    """Fetches a version's document from the integrator, with its summary.

    A document that is not to be had leaves just what the list said, and holds up no other invoice. An outage does.
    """
    if isinstance(archive := context.connect(), Archive):
        with suppress(NotOffered, Refusal):
            xml = context.ask(lambda _: archive.document(found.kind, found.uuid))
            return xml, read_summary(xml, context.config.business.zone)
    return None, None


def _outcome(
    invoice: Invoice, found: IssuedVersion, document: DocumentSummary | None, instant: datetime
) -> tuple[InvoiceState, str, dict[str, object]]:
    """Returns an adopted invoice's new state, the reason for it, and its other new columns."""
    columns: dict[str, object] = {
        "series": found.number.series,
        "kind": found.kind.value,
        "number": str(found.number),
        "uuid": found.uuid,
        "corrections": found.corrections,
        "issued_at": invoice.issued_at or instant,
        "gib_status": None,
        "confirmed": False,
    }
    if found.was_reissued:
        return InvoiceState.VOID, "it was voided and reissued before a restore", columns
    if document:
        columns |= {"issued_at": document.issued_at, "issue_date": document.issued_at.date()}
        columns |= {
            "profile": document.profile,
            "days_late": days_late(invoice.delivered_on, document.issued_at.date()),
        }
        billed = as_issued(document)
        if _may_be_corrected(invoice, found) or all(
            billed[name] == getattr(invoice, name) for name in ("buyer_tax_id", "currency", "payable")
        ):
            columns |= billed
        else:
            to_whom = f"to {document.buyer_tax_id} for {document.payable} {document.currency}"
            return InvoiceState.CONFLICT, f"its request_id was issued before a restore, {to_whom}", columns
    return InvoiceState.ACCEPTED, "the integrator has it from before a restore", columns | {"next_try_at": instant}


def _reissued(context: InvoicingContext, connection: Connection, queued: Sequence[Invoice]) -> dict[int, IssuedVersion]:
    """Finds the invoices whose sale reached the integrator under a new request.

    An invoice takes its void number if that is a gap in the series, and otherwise the new request's document.
    """
    reissues, found = Reissues(context, connection), {}
    for each in queued:
        if reissue := reissues.of(each.request_id):
            void_number = reissue.void_number
            if series := context.settings.series.get((void_number or reissue.number).series):
                own_uuid = uuid_for(context.settings.seller.tax_id, each.request_id, 0)
                found[each.id] = IssuedVersion(
                    number=void_number or reissue.number,
                    kind=series.kind,
                    uuid=own_uuid if void_number else reissue.uuid,
                    corrections=0,
                    was_reissued=bool(void_number),
                    is_a_reissue=not void_number,
                )
    return found


def _listed_under(connection: Connection, uuids: Iterable[str]) -> Iterator[NumberHandover]:
    for batch in bulk.batches(uuids):
        query = select(invoice_handovers).where(bulk.among(connection, invoice_handovers.c.uuid, batch))
        yield from (NumberHandover(**row._asdict()) for row in connection.execute(query).all())


def _among_listed(
    context: InvoicingContext, connection: Connection, queued: Sequence[Invoice]
) -> dict[int, IssuedVersion]:
    owners = {uuid: (each.id, count) for each in queued for uuid, count in possible_uuids(context, each).items()}
    found = {}
    for row in _listed_under(connection, owners):
        if row.uuid and (series := context.settings.series.get(row.series)):
            invoice_id, corrections = owners[row.uuid]
            found[invoice_id] = IssuedVersion(
                number=Number(row.series, row.year, row.first), kind=series.kind, uuid=row.uuid, corrections=corrections
            )
    return found
