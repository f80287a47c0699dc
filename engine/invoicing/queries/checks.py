"""The invoicing job's part of `vade verify`."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from sqlalchemy import Connection, func, select, text

from engine.errors import Refusal
from engine.invoicing.documents.figures import Figures
from engine.invoicing.documents.reading import read_summary
from engine.invoicing.documents.request import from_stored
from engine.invoicing.documents.sale import sale_of
from engine.invoicing.series.adoption import ADOPTED, UNKNOWN_REQUEST
from engine.invoicing.series.series_audit import audit_all
from engine.invoicing.tables import InvoiceState, invoice_attempts, invoice_documents, invoices
from engine.messaging.outbox import ABOUT_NO_POLICY, archived_keys, outbox
from engine.money import currency
from engine.scheduler.attention import Finding
from engine.store.bulk import stream
from engine.store.database import Database

_CHECK = "invoice records"


@dataclass(frozen=True, slots=True)
class _Compared:
    """The columns of an invoice that must agree with its current document, and that document if it has one."""

    request_id: str
    state: str
    request: str
    buyer_tax_id: str
    currency: str
    payable: int
    number: str | None
    issue_date: date | None
    xml: bytes | None
    request_as_sent: str | None
    figures: str | None


def series_are_whole(db: Database, connection: Connection) -> Iterator[Finding]:
    for audit in audit_all(db, connection):
        for fault, numbers in audit.faults().items():
            yield from (Finding("invoice numbers", number, f"it is among the series' {fault}") for number in numbers)


def invoices_match_their_documents(db: Database, connection: Connection) -> Iterator[Finding]:
    documents = invoice_documents.c
    ours = invoices.c["request_id", "state", "request", "buyer_tax_id", "currency", "payable", "number", "issue_date"]
    query = select(*ours, invoices.c.figures, documents.xml, documents.request.label("request_as_sent"))
    adopted = set(
        connection.scalars(select(invoice_attempts.c.request_id).where(invoice_attempts.c.outcome == ADOPTED))
    )
    for row in stream(connection, query.outerjoin_from(invoices, invoice_documents, documents.uuid == invoices.c.uuid)):
        invoice = _Compared(**row._asdict())
        if invoice.xml is None and invoice.state == InvoiceState.ACCEPTED and invoice.request_id not in adopted:
            yield Finding(_CHECK, invoice.request_id, "it is accepted, and its document is missing")
        elif problem := _difference(invoice):
            yield Finding(_CHECK, invoice.request_id, problem)


def invoices_were_announced(db: Database, connection: Connection) -> Iterator[Finding]:
    """Finds the invoices that lack a message for a change of state. A message's key starts with the request's id."""
    start = "invoice:" + invoices.c.request_id
    stored, archived = (
        select(func.count()).where(key > start + ":", key < start + ";") for key in (outbox.c.key, archived_keys.c.key)
    )
    theirs = stored.where(text(ABOUT_NO_POLICY)).scalar_subquery() + archived.scalar_subquery()
    settled = invoices.c.state.not_in([InvoiceState.QUEUED.value, InvoiceState.RESERVED.value])
    lacking = (theirs < invoices.c.announced) | (settled & (invoices.c.announced == 0))
    for (request_id,) in stream(connection, select(invoices.c.request_id).where(lacking)):
        yield Finding(_CHECK, request_id, "an outcome of its is not in the outbox")


CHECKS = (series_are_whole, invoices_match_their_documents, invoices_were_announced)


def _difference(invoice: _Compared) -> str | None:
    """Returns how an invoice differs from its document, if it does.

    An invoice that is not issued, or has no document yet, is held to its request.
    """
    payable = currency(invoice.currency).from_minor(invoice.payable)
    try:
        if invoice.xml is None or invoice.state == InvoiceState.CONFLICT:
            asked = sale_of(from_stored(invoice.request)).payable
            return None if asked == payable else f"its total is {payable}, and its request's {asked}"
        sent = read_summary(invoice.xml, "UTC")
    except (Refusal, ValueError):
        return "its request or its document cannot be read"
    if (sent.payable, sent.currency) != (payable, invoice.currency):
        return f"its total is {payable} {invoice.currency}, and its document's {sent.payable} {sent.currency}"
    if (sent.number, sent.issued_at.date(), sent.buyer_tax_id) != (
        invoice.number,
        invoice.issue_date,
        invoice.buyer_tax_id,
    ):
        return f"its document is {sent.number} of {sent.issued_at.date()}, to {sent.buyer_tax_id}"
    if invoice.figures and sent.figures and Figures.from_stored(invoice.figures).in_lira() != sent.figures.in_lira():
        return "its taxes are not those of its document"
    return (
        None
        if invoice.request_as_sent in (invoice.request, UNKNOWN_REQUEST)
        else "its request is not the one that was sent"
    )
