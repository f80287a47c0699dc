"""Following an accepted invoice to the tax authority's last word, and a commercial one to its buyer's."""

from concurrent.futures import Executor
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import Connection, select, text

from engine.config.invoicing import Kind
from engine.invoicing import outcomes
from engine.invoicing.context import IntegratorDown, Invoice, InvoicingContext, stored_invoice
from engine.invoicing.documents import codes
from engine.invoicing.integrator import Standing, Verdict
from engine.invoicing.issuing.sending import FIRST_POLL_AFTER
from engine.invoicing.series.ownership import of_our_series
from engine.invoicing.tables import AWAITING_AUTHORITY, InvoiceState, invoices
from engine.scheduler.sender_pool import give_way, in_turn
from engine.store.bulk import batches
from engine.store.clock import now

BATCH_INVOICES = 50
_RECORDED_IN_A_TURN = 3
_LONGEST_WAIT = timedelta(hours=1)
# A buyer has eight days from when the invoice reaches it.
_BUYER_MAY_ANSWER_FOR = timedelta(days=9)


def due_for_a_poll(context: InvoicingContext, limit: int = BATCH_INVOICES) -> list[Invoice]:
    with context.db.reading(dated=True) as connection:
        query = select(invoices).where(text(AWAITING_AUTHORITY), invoices.c.next_try_at <= now(connection))
        query = query.where(of_our_series(context))
        return [stored_invoice(row) for row in connection.execute(query.order_by(invoices.c.next_try_at).limit(limit))]


def poll(context: InvoicingContext, batch: list[Invoice], threads: Executor) -> None:
    """Asks how each invoice stands with the tax authority, and records the answers.

    One that cannot be asked about goes to the back, so that it holds up no other.
    """

    def ask(invoice: Invoice) -> Standing | IntegratorDown:
        try:
            return standing_of(context, invoice.seal.kind, invoice.seal.uuid)
        except IntegratorDown as outage:
            return outage

    answers = list(threads.map(ask, batch))
    standings = (answer if isinstance(answer, Standing) else None for answer in answers)
    for few in batches(zip(batch, standings, strict=True), _RECORDED_IN_A_TURN):
        with in_turn():
            record_standings(context, few)
        give_way()
    if isinstance(answers[0], IntegratorDown) and not any(isinstance(answer, Standing) for answer in answers):
        raise answers[0]


def standing_of(context: InvoicingContext, kind: str, uuid: str) -> Standing:
    standing = context.ask(lambda integrator: integrator.status(Kind(kind), uuid))
    return replace(standing, text=context.safe(standing.text))


def record_standings(context: InvoicingContext, standings: list[tuple[Invoice, Standing | None]]) -> None:
    """Records each answer. An invoice with None could not be asked about."""
    with context.db.writing() as connection:
        instant, failing = now(connection), set[str]()
        for invoice, standing in standings:
            if standing is None:
                _update(connection, invoice, next_try_at=instant + FIRST_POLL_AFTER)
            else:
                _record(context, connection, invoice, standing, instant)
                failing |= {invoice.seal.series} if standing.verdict is Verdict.FAILED else set()
        for series in sorted(failing):
            outcomes.stop_if_all_fail(connection, series)


def _record(
    context: InvoicingContext, connection: Connection, invoice: Invoice, standing: Standing, instant: datetime
) -> None:
    settle, said = partial(outcomes.settle, context, connection, invoice), standing.text
    # The longer it has taken, the less often it is worth asking.
    age = instant - invoice.seal.issued_at
    again_at: datetime | None = instant + min(max(age / 2, FIRST_POLL_AFTER), _LONGEST_WAIT)
    match standing.verdict:
        case Verdict.FAILED:
            settle(InvoiceState.REJECTED, f"it failed at the tax authority: {said}", gib_status=said, confirmed=False)
        case Verdict.CANCELLED:
            settle(InvoiceState.ANNULLED, outcomes.CANCELLED_AT_THE_PORTAL, gib_status=said)
        case Verdict.REJECTED_BY_BUYER:
            settle(InvoiceState.BUYER_REJECTED, f"the buyer rejected it{said and f': {said}'}")
        case Verdict.COMPLETE:
            if invoice.profile != codes.COMMERCIAL or standing.buyer_has_approved or age > _BUYER_MAY_ANSWER_FOR:
                again_at = None
            if invoice.confirmed:
                _update(connection, invoice, next_try_at=again_at)
            else:
                settle(
                    InvoiceState.ACCEPTED,
                    said,
                    event="confirmed",
                    gib_status=said,
                    confirmed=True,
                    next_try_at=again_at,
                )
        case verdict:
            doubt = said if verdict is Verdict.UNCLEAR else None
            _update(connection, invoice, next_try_at=again_at, gib_status=said, error=doubt)


def _update(connection: Connection, invoice: Invoice, **values: object) -> None:
    connection.execute(outcomes.STILL_OURS, {"invoice": invoice.id, "ours": invoice.attempt} | values)
