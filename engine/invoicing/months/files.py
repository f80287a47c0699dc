"""Writing invoices' documents to files: a month's XML, or the integrator's rendering of one."""

from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from sqlalchemy import case, select

from engine.errors import Refusal
from engine.exports import write_private
from engine.invoicing.context import InvoicingContext, read_invoice
from engine.invoicing.documents import ubl
from engine.invoicing.integrator import Kind
from engine.invoicing.months.doubts import after_a_restore
from engine.invoicing.series import ownership
from engine.invoicing.tables import InvoiceState, invoice_attempts, invoice_documents, invoices, was_ever
from engine.progress import Progress, Watcher
from engine.store import bulk
from engine.text import counted

_VOIDED_LATER = "voided at a former integrator"
_FOLDERS = {
    InvoiceState.ACCEPTED: ".",
    InvoiceState.ANNULLED: "annulled",
    InvoiceState.BUYER_REJECTED: "buyer_rejected",
    _VOIDED_LATER: "voided",
}

_ANSWERS = InvoiceState.ACCEPTED.value, InvoiceState.REJECTED.value, InvoiceState.CONFLICT.value
_LAST_ANSWER = (
    select(invoice_attempts.c.outcome)
    .where(invoice_attempts.c.request_id == invoices.c.request_id, invoice_attempts.c.outcome.in_(_ANSWERS))
    .order_by(invoice_attempts.c.id.desc())
    .limit(1)
    .scalar_subquery()
)
# One that its buyer rejected was issued all the same, even if it has been voided since. So was one
# that an operator voided for what a former integrator's portal showed.
_AS_ISSUED = case(
    (
        (invoices.c.state == InvoiceState.VOID.value) & was_ever(InvoiceState.BUYER_REJECTED),
        InvoiceState.BUYER_REJECTED.value,
    ),
    (
        (invoices.c.state == InvoiceState.VOID.value)
        & invoices.c.former_integrator.is_not(None)
        & (InvoiceState.ACCEPTED.value == _LAST_ANSWER),
        _VOIDED_LATER,
    ),
    else_=invoices.c.state,
)


@dataclass(slots=True)
class Exported:
    folder: Path
    written: int = 0
    without_document: list[str] = field(default_factory=list)
    """Numbers whose document a restore has lost, or that only a former integrator has."""
    notes: list[str] = field(default_factory=list)
    """Why the month may have more."""

    def summary(self) -> str:
        lacking = f" There is no document for {', '.join(self.without_document)}." if self.without_document else ""
        return " ".join([f"Wrote {counted(self.written, 'invoice')} to {self.folder}.{lacking}", *self.notes])


def export_month(
    context: InvoicingContext, month_end: date, folder: Path, *, signed: bool, watcher: Watcher
) -> Exported:
    """Writes each issued invoice as NUMBER.xml. With `signed`, it is the integrator's copy."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise Refusal("file_exists", f"{folder} exists, and is not an empty folder. Give a new name.", path=folder)
    issued = invoices.c.issue_date.between(month_end.replace(day=1), month_end), _AS_ISSUED.in_(_FOLDERS)
    query = select(*invoices.c["number", "kind", "uuid", "former_integrator"], _AS_ISSUED.label("state")).where(*issued)
    with context.db.reading() as connection:
        rows, result = connection.execute(query.order_by(invoices.c.number)).all(), Exported(folder)
        result.notes += after_a_restore(context, connection, month_end)
        if signed:
            ownership.require_ours(context, connection)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for batch in bulk.batches(rows, 100):
        with context.db.reading() as connection:
            theirs = bulk.among(connection, invoice_documents.c.uuid, [row.uuid for row in batch])
            ours = {
                uuid: xml for uuid, xml in connection.execute(select(*invoice_documents.c["uuid", "xml"]).where(theirs))
            }
        for row in batch:
            if row.former_integrator if signed else row.uuid not in ours:
                result.without_document.append(row.number)
                continue
            xml = (
                context.ask_if_offered("document", Kind(row.kind), row.uuid)
                if signed
                else ubl.with_signature_slots(ours[row.uuid])
            )
            write_private(folder / _FOLDERS[row.state] / f"{row.number}.xml", xml)
            result.written += 1
        watcher(Progress("Writing invoices", result.written, len(rows)))
    return result


def save_pdf(context: InvoicingContext, name: str, path: Path) -> None:
    with context.db.reading() as connection:
        invoice = read_invoice(connection, name)
        ownership.require_ours(context, connection)
        state = connection.scalar(select(_AS_ISSUED).where(invoices.c.id == invoice.id))
    if state not in _FOLDERS:
        message = f"{invoice.request_id} is {invoice.state}, so the integrator has no rendering of it."
        raise Refusal("wrong_invoice_state", message, request_id=invoice.request_id, state=invoice.state)
    invoice.require_present_integrator()
    if path.exists():
        raise Refusal("file_exists", f"{path} exists already. Give a new name.", path=path)
    write_private(path, context.ask_if_offered("pdf", invoice.seal.kind, invoice.seal.uuid))
