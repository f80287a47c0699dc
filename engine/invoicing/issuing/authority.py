"""Following an accepted invoice to the tax authority's last word."""

from concurrent.futures import Executor
from datetime import timedelta

from sqlalchemy import select, text

from engine.config.invoicing import Kind
from engine.invoicing import outcomes
from engine.invoicing.context import IntegratorDown, Invoice, InvoicingContext, stored_invoice
from engine.invoicing.integrator import Standing, Verdict
from engine.invoicing.issuing.sending import FIRST_POLL_AFTER
from engine.invoicing.tables import AWAITING_AUTHORITY, InvoiceState, invoices
from engine.store.clock import now

BATCH_INVOICES = 50
_LONGEST_WAIT = timedelta(hours=1)


def due_for_a_poll(context: InvoicingContext, limit: int = BATCH_INVOICES) -> list[Invoice]:
    with context.db.reading(dated=True) as connection:
        query = select(invoices).where(text(AWAITING_AUTHORITY), invoices.c.next_try_at <= now(connection))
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
    record_standings(
        context,
        [
            (invoice, answer if isinstance(answer, Standing) else None)
            for invoice, answer in zip(batch, answers, strict=True)
        ],
    )
    if isinstance(answers[0], IntegratorDown) and not any(isinstance(answer, Standing) for answer in answers):
        raise answers[0]


def standing_of(context: InvoicingContext, kind: str, uuid: str) -> Standing:
    standing = context.ask(lambda integrator: integrator.status(Kind(kind), uuid))
    return Standing(standing.verdict, context.safe(standing.text))


def record_standings(context: InvoicingContext, standings: list[tuple[Invoice, Standing | None]]) -> None:
    with context.db.writing() as connection:
        instant, failing = now(connection), set[str]()
        for invoice, standing in standings:
            if standing and standing.verdict is Verdict.FAILED:
                why = f"it failed at the tax authority: {standing.text}"
                outcomes.settle(context, connection, invoice, InvoiceState.REJECTED, why, gib_status=standing.text)
                failing.add(invoice.seal.series)
            elif standing and standing.verdict is Verdict.COMPLETE:
                if invoice.next_try_at:
                    outcomes.settle(
                        context,
                        connection,
                        invoice,
                        InvoiceState.ACCEPTED,
                        standing.text,
                        event="confirmed",
                        gib_status=standing.text,
                    )
            else:
                # The longer it has taken, the less often it is worth asking.
                wait = (
                    min(max((instant - invoice.seal.issued_at) / 2, FIRST_POLL_AFTER), _LONGEST_WAIT)
                    if standing
                    else FIRST_POLL_AFTER
                )
                values: dict[str, object] = {"next_try_at": instant + wait}
                if standing:
                    values |= {
                        "gib_status": standing.text,
                        "error": standing.text if standing.verdict is Verdict.UNCLEAR else None,
                    }
                connection.execute(outcomes.STILL_OURS, {"invoice": invoice.id, "ours": invoice.attempt} | values)
        for series in sorted(failing):
            outcomes.stop_if_all_fail(connection, series)
