"""Changing an invoice's state. Each change is kept on its timeline and announced to the producer."""

from sqlalchemy import Connection, bindparam, select

from engine.invoicing.context import JOB, Invoice, InvoicingContext
from engine.invoicing.documents.sale import figures_of
from engine.invoicing.tables import InvoiceState, invoice_attempts, invoice_series, invoices
from engine.logbook.incidents import Reportable, report
from engine.messaging import outbox
from engine.messaging.restores import KEY_TAG
from engine.money import currency
from engine.store.clock import NOW
from engine.store.paging import starts_with

STOP_AFTER_REJECTIONS = 20
ORPHANED = "orphaned"
CANCELLED_AT_THE_PORTAL = "it was cancelled at the integrator"


# Built once, since these run for every invoice. The columns to set come with the parameters.
_ANNOUNCED = "request_id", "state", "kind", "number", "uuid", "issue_date", "currency", "payable", "gib_status", "error"
STILL_OURS = invoices.update().where(invoices.c.id == bindparam("invoice"), invoices.c.attempt == bindparam("ours"))
_SETTLE = STILL_OURS.returning(
    *invoices.c[*_ANNOUNCED, "figures", "days_late"], NOW.label("now"), KEY_TAG.label("key_tag")
)
_NOTE = invoice_attempts.insert().values(at=NOW).inline()
_END_STREAK = (
    invoice_series.update()
    .where(invoice_series.c.series == bindparam("name"), invoice_series.c.rejections_in_a_row > 0)
    .values(rejections_in_a_row=0)
)


def settle(
    context: InvoicingContext,
    connection: Connection,
    invoice: Invoice,
    state: InvoiceState,
    detail: str | None,
    *,
    event: str | None = None,
    **columns: object,
) -> bool:
    """Moves an invoice to a state, notes that on its timeline and announces it.

    It does nothing, and returns False, if the invoice has moved on since `invoice` was read.
    """
    values = {
        "claimed_by": None,
        "next_try_at": None,
        "error": None if state is InvoiceState.ACCEPTED else detail,
    } | columns
    values |= {"state": state.value, "attempt": invoice.attempt + 1, "announced": invoice.announced + 1}
    after = connection.execute(_SETTLE, {"invoice": invoice.id, "ours": invoice.attempt} | values).first()
    if after is None:
        return False
    event, instant = event or state.value, after.now
    context.db.clock.check(instant, held=False)
    note(connection, invoice.request_id, event, detail)
    data = {
        "request_id": after.request_id,
        "state": after.state,
        "kind": after.kind,
        "number": after.number,
        "uuid": after.uuid,
        "issue_date": after.issue_date,
        "currency": after.currency,
        "payable": currency(after.currency).from_minor(after.payable),
        "gib_status": after.gib_status,
        "reason": after.error,
        "late": bool(after.days_late),
        **figures_of(after.figures, invoice.request).fields(after.currency),
    }
    key = f"invoice:{after.request_id}:{event}:{invoice.announced + 1}{after.key_tag}"
    day = after.issue_date or context.day_of(instant)
    outbox.add(connection, [outbox.message(key, f"invoice.{event}", None, day, data)], instant)
    if state is InvoiceState.VOID:
        note_voided(connection, after.number, detail)
    return True


def note_voided(connection: Connection, number: str, why: str | None) -> None:
    report(connection, JOB, [Reportable(f"voided:{number}", "number_voided", f"{number} was voided: {why}", number)])


def note(connection: Connection, request_id: str, outcome: str, detail: str | None = None) -> None:
    connection.execute(_NOTE, {"request_id": request_id, "outcome": outcome, "detail": detail})


def count_answer(connection: Connection, series: str, *, rejected: bool) -> None:
    """Counts a series' rejections in a row, and stops the series when there are too many.

    So many are our fault and not the buyers', and each has cost a number.
    """
    if not rejected:
        connection.execute(_END_STREAK, {"name": series})
        return
    same, streak = invoice_series.c.series == series, invoice_series.c.rejections_in_a_row
    count = connection.scalar(
        invoice_series.update().where(same).values(rejections_in_a_row=streak + 1).returning(streak)
    )
    if (count or 0) >= STOP_AFTER_REJECTIONS:
        stop_series(connection, series, f"{STOP_AFTER_REJECTIONS} invoices in a row were rejected")


def stop_if_all_fail(connection: Connection, series: str) -> None:
    """Stops a series if too many invoices in a row have failed at the tax authority, each after an acceptance."""
    rejected = invoices.c.state == InvoiceState.REJECTED.value
    confirmed = (invoices.c.state == InvoiceState.ACCEPTED.value) & invoices.c.confirmed
    latest = select(rejected).where(starts_with(invoices.c.number, series), rejected | confirmed)
    if (
        sum(connection.scalars(latest.order_by(invoices.c.number.desc()).limit(STOP_AFTER_REJECTIONS)))
        == STOP_AFTER_REJECTIONS
    ):
        stop_series(connection, series, f"{STOP_AFTER_REJECTIONS} invoices in a row failed at the tax authority")


def stop_series(connection: Connection, series: str, why: str) -> None:
    running = invoice_series.c.series == series, invoice_series.c.stopped.is_(None)
    connection.execute(invoice_series.update().where(*running).values(stopped=why))
