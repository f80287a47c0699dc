"""Giving a request the invoice that the integrator already has for it, under the number that it has there.

A UUID follows from the seller, the request's id and its count of corrections. So a request that was issued after a
backup can be recognised in a database that has forgotten it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, select

from engine.config.invoicing import Kind
from engine.invoicing import handovers, outcomes, ubl
from engine.invoicing.desk import Desk, Invoice
from engine.invoicing.handovers import Whose
from engine.invoicing.integrator import Archive
from engine.invoicing.numbers import Number, uuid_for
from engine.invoicing.tables import State, invoice_documents, invoice_handovers
from engine.money import currency
from engine.store import bulk
from engine.store.clock import now

ADOPTED = "adopted"
"""The line on an adopted invoice's timeline."""
_CORRECTIONS_TRIED = 10


@dataclass(frozen=True, slots=True)
class Found:
    """A version of a request at the integrator."""

    number: Number
    kind: Kind
    uuid: str
    corrections: int


def possible_uuids(desk: Desk, invoice: Invoice) -> dict[str, int]:
    """The UUIDs under which it may have been sent since the backup, each with its count of corrections."""
    counts = range(invoice.corrections, invoice.corrections + _CORRECTIONS_TRIED)
    return {uuid_for(desk.settings.seller.tax_id, invoice.request_id, count): count for count in counts}


def find_issued(desk: Desk, queued: Sequence[Invoice], progressed: Callable[[], None]) -> dict[int, Found]:
    """By invoice id, those among the numbers that the series have passed over. It usually has nothing to ask."""
    columns, found = invoice_handovers.c, dict[int, Found]()
    with desk.db.reading() as connection:
        this_year = columns.year >= desk.day_of(now(connection)).year - 1
        unlisted = select(columns.series).where(columns.kind == Whose.UNLISTED.value, this_year).distinct()
        kinds = {
            desk.settings.series[name].kind for name in connection.scalars(unlisted) if name in desk.settings.series
        }
        if connection.scalar(select(columns.uuid).where(columns.uuid.is_not(None)).limit(1)):
            found = _among_listed(desk, connection, queued)
    for invoice in queued if kinds else ():
        if invoice.id not in found and (answer := ask_for(desk, invoice, kinds)):
            found[invoice.id] = answer
        progressed()
    return found


def ask_for(desk: Desk, invoice: Invoice, kinds: set[Kind]) -> Found | None:
    """Asks the integrator itself about an invoice that has no number here."""
    uuid = uuid_for(desk.settings.seller.tax_id, invoice.request_id, invoice.corrections)
    for kind in sorted(kinds):
        if number := desk.ask(lambda integrator: integrator.find(kind, uuid)):  # noqa: B023 (called at once)
            return Found(Number.parse(desk.safe(number)), kind, uuid, invoice.corrections)
    return None


def adopt(desk: Desk, invoice: Invoice, found: Found) -> None:
    """Does nothing if the invoice has moved on since it was read."""
    xml = None
    if isinstance(archive := desk.connect(), Archive):
        xml = desk.ask(lambda _: archive.document(found.kind, found.uuid))
    with desk.db.writing() as connection:
        instant, state, detail = now(connection), State.ACCEPTED, "the integrator has it from before a restore"
        columns: dict[str, object] = {
            "series": found.number.series,
            "kind": found.kind.value,
            "number": str(found.number),
            "uuid": found.uuid,
            "corrections": found.corrections,
            "issued_at": instant,
            "next_try_at": instant,
            "gib_status": None,
        }
        if xml:
            issued = ubl.read_summary(xml, desk.config.business.zone)
            payable = currency(invoice.currency).to_minor(issued.payable)
            columns |= {"issued_at": issued.issued_at, "issue_date": issued.issued_at.date()}
            if found.corrections > invoice.corrections:
                columns["payable"] = payable
            elif (payable, issued.buyer_tax_id) != (invoice.payable, invoice.buyer_tax_id):
                state, columns["next_try_at"] = State.CONFLICT, None
                detail = f"its request_id was issued before a restore, to {issued.buyer_tax_id} for {issued.payable}"
        if not outcomes.settle(desk, connection, invoice, state, detail, event=None, **columns):
            return
        outcomes.note(connection, invoice.request_id, ADOPTED, str(found.number))
        handovers.hand_over(connection, found.number, Whose.UNLISTED, "before a number that the integrator has")
        handovers.take_out(connection, found.number)
        if xml:
            document = {"request_id": invoice.request_id, "correction": found.corrections, "request": invoice.request}
            bulk.insert_if_new(connection, invoice_documents, uuid=found.uuid, xml=xml, **document)


def _among_listed(desk: Desk, connection: Connection, queued: Sequence[Invoice]) -> dict[int, Found]:
    owners = {uuid: (each.id, count) for each in queued for uuid, count in possible_uuids(desk, each).items()}
    found = {}
    for batch in bulk.batches(owners):
        query = select(invoice_handovers).where(bulk.among(connection, invoice_handovers.c.uuid, batch))
        for row in connection.execute(query):
            if series := desk.settings.series.get(row.series):
                invoice_id, corrections = owners[row.uuid]
                found[invoice_id] = Found(Number(row.series, row.year, row.first), series.kind, row.uuid, corrections)
    return found
