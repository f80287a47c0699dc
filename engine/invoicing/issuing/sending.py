"""Sending a claimed invoice and recording its outcome. The integrator is called with no transaction open."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from operator import methodcaller
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, select, text

from engine.errors import VadeError
from engine.invoicing import outcomes
from engine.invoicing.context import (
    IntegratorDown,
    IntegratorRefuses,
    Invoice,
    InvoicingContext,
    sent_uuids,
    stored_invoice,
)
from engine.invoicing.documents import ubl
from engine.invoicing.documents.request import Request, from_stored
from engine.invoicing.documents.sale import sale_of
from engine.invoicing.integrator import Document, Duplicate, Rejected
from engine.invoicing.issuing.refusals import all_refused_since, has_room, others_get_through
from engine.invoicing.issuing.reservation import NOT_PAUSED, Claim, claim_lasts, is_ahead, reserve
from engine.invoicing.series.adoption import reissued_as
from engine.invoicing.series.catch_up import series_behind
from engine.invoicing.series.ownership import of_our_series
from engine.invoicing.tables import RESERVED, InvoiceState, invoice_documents, invoice_series, invoices, oldest_queued
from engine.scheduler import presence
from engine.scheduler.backoff import wait_seconds
from engine.scheduler.engine import WorkerContext
from engine.scheduler.sender_pool import in_turn, retry_while_database_is_down
from engine.store.bulk import plan_by_index_order
from engine.store.clock import NOW, now

FIRST_POLL_AFTER = timedelta(seconds=10)
# What was just stored may not show in a look-up at once, so one "duplicate" with no trace of our UUID proves nothing.
_DUPLICATES_FOR_A_CONFLICT = 3
_STAY_SECONDS = 1.5


class Answer(NamedTuple):
    state: InvoiceState
    """The state that the invoice is to have, which is reserved if it is still unanswered."""
    detail: str | None = None
    duplicate: bool = False
    refused: bool = False
    """With a code that is not known to be the document's fault."""


def send_all(context: InvoicingContext, worker_context: WorkerContext, found_work: Callable[[], None]) -> None:
    """Sends invoices until none is ready. All the work between two calls takes one turn."""

    def document_for(claim: Claim | None) -> Document | None:
        return retry_while_database_is_down(worker_context, partial(_document, context, claim)) if claim else None

    while not worker_context.stopping.is_set():
        with in_turn():
            document = document_for(claim := _next_claim(context, worker_context.presence.id))
        if claim is None:
            return
        found_work()
        # Stay with this series for a moment: looking around costs as much as taking a number.
        until = time.monotonic() + _STAY_SECONDS
        while claim and document:
            answer = _send(context, worker_context, claim, document)
            stays = claim.invoice.seal.series in context.settings.series and time.monotonic() < until
            with in_turn():
                document = document_for(claim := _record_and_go_on(context, worker_context, claim, answer, stays=stays))


def _record_and_go_on(
    context: InvoicingContext, worker_context: WorkerContext, claim: Claim, answer: Answer, *, stays: bool
) -> Claim | None:
    """Records an answer. If the worker `stays`, the same commit takes the series' next number."""
    record = partial(_record, context, claim, answer)

    def record_alone() -> None:
        with context.db.writing() as connection:
            record(connection)

    if stays and answer.state is InvoiceState.ACCEPTED and not worker_context.stopping.is_set():
        with suppress(VadeError):  # whatever keeps the series from a number must not lose the answer
            return reserve(context, claim.invoice.seal.series, worker_context.presence.id, first=record)
    retry_while_database_is_down(worker_context, record_alone)
    return None


def release_orphans(context: InvoicingContext) -> None:
    """Makes the invoices that a dead engine had claimed due again at once."""
    with context.db.reading() as connection:
        dead = presence.dead_among(context.db, connection, select(invoices.c.claimed_by).where(text(RESERVED)))
    if dead:
        with context.db.writing() as connection:
            theirs = text(RESERVED), invoices.c.claimed_by.in_(dead)
            released = invoices.update().where(*theirs).values(claimed_by=None, next_try_at=now(connection))
            for request_id in connection.scalars(released.returning(invoices.c.request_id)).all():
                outcomes.note(connection, request_id, outcomes.ORPHANED, "its engine died before it had an answer")


def _next_claim(context: InvoicingContext, engine_id: str) -> Claim | None:
    """Claims the next invoice to send, if any. A number that is waiting for its answer comes before a new one."""
    with context.db.reading() as connection:
        plan_by_index_order(connection)
        outlook = connection.execute(_OUTLOOK).all()
    if any(row.retries for row in outlook) and (claim := _reclaim(context, engine_id)):
        return claim
    ready = (
        row
        for row in outlook
        if row.oldest and not row.stopped and has_room(context, row.in_flight, row.refused_since, row.now)
    )
    for row in sorted(ready, key=lambda row: row.oldest):
        if row.series in context.settings.series and (claim := reserve(context, row.series, engine_id)):
            return claim
    return None


def _reclaim(context: InvoicingContext, engine_id: str) -> Claim | None:
    with context.db.writing() as connection:
        if series_behind(context, connection):  # its sale may have been reissued since the backup, in any series
            return None
        instant = now(connection)
        due = (
            select(invoices.c.id)
            .where(text(RESERVED), invoices.c.next_try_at <= instant, invoices.c.series.not_in(_CATCHING_UP))
            .where(of_our_series(context))
            .order_by(invoices.c.next_try_at)
        )
        found = connection.scalar(due.limit(1).with_for_update(skip_locked=True))
        values = {
            "claimed_by": engine_id,
            "attempt": invoices.c.attempt + 1,
            "next_try_at": instant + claim_lasts(context),
        }
        row = connection.execute(
            invoices.update().where(invoices.c.id == found).values(values).returning(invoices)
        ).first()
    return Claim(invoice=stored_invoice(row), claimed_at=instant, ask_first=True) if row else None


def _send(context: InvoicingContext, worker_context: WorkerContext, claim: Claim, document: Document) -> Answer:
    """Offers a claimed invoice to the integrator."""
    why_not = retry_while_database_is_down(worker_context, partial(_why_not_to_send, context, claim))
    answer = _offer(context, document, claim.ask_first, why_not)
    if answer.duplicate and claim.invoice.duplicates + 1 >= _DUPLICATES_FOR_A_CONFLICT:
        return retry_while_database_is_down(worker_context, partial(_whose_number, context, claim.invoice, answer))
    return answer


def _why_not_to_send(context: InvoicingContext, claim: Claim) -> str | None:
    """What rejects an invoice unsent, unless the integrator turns out to have it."""
    if is_ahead(context, claim.invoice.issued_at, claim.claimed_at):
        return "a wrong clock dated it in the future, so it was not sent; void and reissue it"
    if claim.ask_first:
        with context.db.reading() as connection:
            if number := reissued_as(context, connection, claim.invoice):
                return f"it was reissued as {number} before a restore, so it was not sent; void and reissue it"
    return None


def identity_of(context: InvoicingContext, invoice: Invoice, request: Request) -> ubl.DocumentIdentity:
    """That of a numbered invoice. Vade 0.1.0 stored no profile."""
    seal = invoice.seal
    return ubl.DocumentIdentity(
        profile=invoice.profile or sale_of(request).profile(seal.kind),
        number=seal.number,
        uuid=seal.uuid,
        issued_local=context.local_time(seal.issued_at, invoice.issue_date),
    )


def _document(context: InvoicingContext, claim: Claim) -> Document | None:
    """Returns the document to send for a claim, or None if the claim has been lost.

    It is stored before its first call, so that every retry sends the same bytes.
    """
    invoice, seal = claim.invoice, claim.invoice.seal
    xml = ubl.render(
        request := from_stored(invoice.request), context.settings.seller, identity_of(context, invoice, request)
    )
    wait, hold = claim.lock_microseconds or (invoice.lock_wait_microseconds, invoice.lock_hold_microseconds)
    with context.db.writing() as connection:
        ours = {
            "invoice": invoice.id,
            "ours": invoice.attempt,
            "lock_wait_microseconds": wait,
            "lock_hold_microseconds": hold,
            "sent_at": invoice.sent_at or claim.claimed_at,
        }
        if not connection.execute(outcomes.STILL_OURS, ours).rowcount:
            return None
        stored = connection.scalar(_STORED, {"uuid": invoice.uuid}) if claim.ask_first else None
        if stored is None:
            row = {"uuid": invoice.uuid, "request_id": invoice.request_id, "correction": invoice.corrections}
            connection.execute(_STORE, row | {"request": invoice.request, "xml": xml})
    return Document(kind=seal.kind, number=seal.number, uuid=seal.uuid, alias=invoice.alias, xml=stored or xml)


def _offer(context: InvoicingContext, document: Document, ask_first: bool, why_not: str | None) -> Answer:
    try:
        if ask_first and (answer := _look_up(context, document)):
            return answer
    except IntegratorDown as outage:
        return Answer(InvoiceState.RESERVED, str(outage))
    if why_not:
        return Answer(InvoiceState.REJECTED, why_not)
    try:
        context.ask(lambda integrator: integrator.send(document))
        return Answer(InvoiceState.ACCEPTED)
    except Rejected as rejection:
        return Answer(InvoiceState.REJECTED, str(rejection))
    except (Duplicate, IntegratorDown) as doubt:
        unanswered = Answer(
            InvoiceState.RESERVED, str(doubt), isinstance(doubt, Duplicate), isinstance(doubt, IntegratorRefuses)
        )
    try:
        return _look_up(context, document) or unanswered
    except IntegratorDown:
        return unanswered._replace(duplicate=False, refused=False)


def _look_up(context: InvoicingContext, document: Document) -> Answer | None:
    number = context.ask(lambda integrator: integrator.find(document.kind, document.uuid))
    if number is None:
        return None
    if number == document.number:
        return Answer(InvoiceState.ACCEPTED, "found by its UUID")
    return Answer(InvoiceState.CONFLICT, f"the integrator has this request already, as {context.safe(number)}")


def _whose_number(context: InvoicingContext, invoice: Invoice, answer: Answer) -> Answer:
    """Tells a number that is another system's from one that the integrator keeps for an earlier version of ours."""
    with context.db.reading() as connection:
        earlier = [uuid for uuid in sent_uuids(connection, invoice.request_id) if uuid != invoice.uuid]
    try:
        held = [context.ask(methodcaller("find", invoice.seal.kind, uuid)) for uuid in earlier]
    except IntegratorDown as outage:
        return Answer(InvoiceState.RESERVED, str(outage))
    if invoice.number in held:
        return Answer(
            InvoiceState.REJECTED, "the integrator keeps its number for the version that failed", duplicate=True
        )
    return Answer(InvoiceState.CONFLICT, f"another document holds its number ({answer.detail})")


def _record(context: InvoicingContext, claim: Claim, answer: Answer, connection: Connection) -> None:
    invoice = claim.invoice
    if answer.refused and others_get_through(connection, invoice, claim.claimed_at):
        answer = Answer(InvoiceState.REJECTED, f"{answer.detail}, while others get through")
    if answer.state is InvoiceState.RESERVED:
        _try_later(connection, invoice, answer)
        return
    poll_at = claim.claimed_at + FIRST_POLL_AFTER if answer.state is InvoiceState.ACCEPTED else None
    # On a rejected invoice, `duplicates` says that sending it again is no use.
    columns = {"next_try_at": poll_at, "refused_at": None, "duplicates": int(answer.duplicate)}
    if not outcomes.settle(context, connection, invoice, answer.state, answer.detail, event=None, **columns):
        return
    if answer.state is InvoiceState.CONFLICT:
        outcomes.stop_series(connection, invoice.seal.series, f"{invoice.number}: {answer.detail}")
    elif not answer.duplicate:
        outcomes.count_answer(connection, invoice.seal.series, rejected=answer.state is InvoiceState.REJECTED)


def _try_later(connection: Connection, invoice: Invoice, answer: Answer) -> None:
    instant = now(connection)
    values = {
        "claimed_by": None,
        "refused_at": (invoice.refused_at or instant) if answer.refused else None,
        "next_try_at": instant + timedelta(seconds=wait_seconds(invoice.failures + 1)),
        "failures": invoice.failures + 1,
        "duplicates": invoice.duplicates + answer.duplicate,
        "error": answer.detail,
    }
    # A long outage is one line on the timeline, not one for each retry.
    ours = connection.execute(outcomes.STILL_OURS, {"invoice": invoice.id, "ours": invoice.attempt} | values).rowcount
    if ours and answer.detail != invoice.error:
        outcomes.note(connection, invoice.request_id, "duplicate" if answer.duplicate else "unanswered", answer.detail)


# One of these may have been corrected and sent since the backup, which catching up finds out.
_CATCHING_UP = select(invoice_series.c.series).where(invoice_series.c.catch_up_from.is_not(None))
_STORED = select(invoice_documents.c.xml).where(invoice_documents.c.uuid == bindparam("uuid"))
_STORE = invoice_documents.insert()
_OF_SERIES = invoices.c.series == invoice_series.c.series
_IN_FLIGHT = select(func.count()).select_from(invoices).where(text(RESERVED), _OF_SERIES)
# A look without locks, so that an idle or blocked worker never touches the series' row. Empty while the job is paused.
_OUTLOOK = select(
    *invoice_series.c["series", "stopped"],
    oldest_queued(invoice_series.c.series, invoices.c.id).scalar_subquery().label("oldest"),
    _IN_FLIGHT.scalar_subquery().label("in_flight"),
    _IN_FLIGHT.where(invoices.c.next_try_at <= NOW).scalar_subquery().label("retries"),
    all_refused_since(invoice_series.c.series).label("refused_since"),
    NOW.label("now"),
).where(NOT_PAUSED)
