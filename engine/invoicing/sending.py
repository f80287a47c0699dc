"""From a claim to its outcome. The integrator is called with no transaction open."""

import time
from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, select, text

from engine.clock.zones import zone
from engine.config.invoicing import Kind
from engine.invoicing import outcomes, ubl
from engine.invoicing.desk import Desk, IntegratorDown, Invoice
from engine.invoicing.integrator import Document, Duplicate, Rejected
from engine.invoicing.request import from_stored
from engine.invoicing.reservation import NOT_PAUSED, Claim, claim_lasts, is_ahead, reserve
from engine.invoicing.tables import RESERVED, State, invoice_documents, invoice_series, invoices, oldest_queued
from engine.scheduler import presence
from engine.scheduler.alarm import Shift
from engine.scheduler.backoff import wait_seconds
from engine.scheduler.crew import insistently
from engine.store.bulk import plan_by_index_order
from engine.store.clock import NOW, now

FIRST_POLL_AFTER = timedelta(seconds=10)
# What was just stored may not show in a look-up at once, so one "duplicate" with no trace of our UUID proves nothing.
_DUPLICATES_FOR_A_CONFLICT = 3
_STAY_SECONDS = 0.5


class Answer(NamedTuple):
    state: State
    """Reserved, if it is still unanswered."""
    detail: str | None = None
    duplicate: bool = False


def send_all(desk: Desk, shift: Shift, found_work: Callable[[], None]) -> None:
    while not shift.stopping.is_set() and (claim := _next_claim(desk, shift.presence.id)):
        found_work()
        _see_through(desk, shift, claim)
        # Stay with this series for a moment: looking around costs as much as taking a number.
        series, until = claim.invoice.series, time.monotonic() + _STAY_SECONDS
        while series in desk.settings.series and time.monotonic() < until and not shift.stopping.is_set():
            if not (claim := reserve(desk, series, shift.presence.id)):
                break
            _see_through(desk, shift, claim)


def release_orphans(desk: Desk) -> None:
    """What a dead engine had claimed is due again at once."""
    with desk.db.reading() as connection:
        dead = presence.dead_among(desk.db, connection, select(invoices.c.claimed_by).where(text(RESERVED)))
    if dead:
        with desk.db.writing() as connection:
            theirs = text(RESERVED), invoices.c.claimed_by.in_(dead)
            released = invoices.update().where(*theirs).values(claimed_by=None, next_try_at=NOW)
            for request_id in connection.scalars(released.returning(invoices.c.request_id)).all():
                outcomes.note(connection, request_id, outcomes.ORPHANED, "its engine died before it had an answer")


def _next_claim(desk: Desk, engine_id: str) -> Claim | None:
    """A number that is waiting for its answer comes before a new one."""
    with desk.db.reading() as connection:
        plan_by_index_order(connection)
        outlook = connection.execute(_OUTLOOK).all()
    if any(row.retries for row in outlook) and (claim := _reclaim(desk, engine_id)):
        return claim
    ready = (row for row in outlook if row.oldest and not row.stopped and row.in_flight < desk.settings.max_in_flight)
    for row in sorted(ready, key=lambda row: row.oldest):
        if row.series in desk.settings.series and (claim := reserve(desk, row.series, engine_id)):
            return claim
    return None


def _reclaim(desk: Desk, engine_id: str) -> Claim | None:
    with desk.db.writing() as connection:
        instant = now(connection)
        due = (
            select(invoices.c.id)
            .where(text(RESERVED), invoices.c.next_try_at <= instant, invoices.c.series.not_in(_CATCHING_UP))
            .order_by(invoices.c.next_try_at)
        )
        found = connection.scalar(due.limit(1).with_for_update(skip_locked=True))
        values = {
            "claimed_by": engine_id,
            "attempt": invoices.c.attempt + 1,
            "next_try_at": instant + claim_lasts(desk),
        }
        invoice = connection.execute(
            invoices.update().where(invoices.c.id == found).values(values).returning(invoices)
        ).first()
    return invoice and Claim(invoice, instant, ask_first=True)


def _see_through(desk: Desk, shift: Shift, claim: Claim) -> None:
    if document := insistently(shift, lambda: _document(desk, claim)):
        is_misdated = is_ahead(desk, claim.invoice.issued_at, claim.claimed_at)
        answer = _offer(desk, document, claim.ask_first, is_misdated=is_misdated)
        insistently(shift, lambda: _record(desk, claim, answer))


def _document(desk: Desk, claim: Claim) -> Document | None:
    """Stored before its first call, so that every retry sends the same bytes. None if the claim has been lost."""
    invoice = claim.invoice
    seal = ubl.Seal(
        Kind(invoice.kind), invoice.number, invoice.uuid, invoice.issued_at.astimezone(zone(desk.config.business.zone))
    )
    xml = ubl.render(from_stored(invoice.request), desk.settings.seller, seal)
    wait, hold = claim.lock_microseconds or (invoice.lock_wait_microseconds, invoice.lock_hold_microseconds)
    with desk.db.writing() as connection:
        ours = {
            "invoice": invoice.id,
            "ours": invoice.attempt,
            "lock_wait_microseconds": wait,
            "lock_hold_microseconds": hold,
        }
        if not connection.execute(outcomes.STILL_OURS, ours).rowcount:
            return None
        stored = connection.scalar(_STORED, {"uuid": invoice.uuid}) if claim.ask_first else None
        if stored is None:
            row = {"uuid": invoice.uuid, "request_id": invoice.request_id, "correction": invoice.corrections}
            connection.execute(_STORE, row | {"request": invoice.request, "xml": xml})
    return Document(seal.kind, seal.number, seal.uuid, invoice.alias, stored or xml)


def _offer(desk: Desk, document: Document, ask_first: bool, *, is_misdated: bool) -> Answer:
    try:
        if ask_first and (answer := _look_up(desk, document)):
            return answer
    except IntegratorDown as outage:
        return Answer(State.RESERVED, str(outage))
    if is_misdated:
        return Answer(State.REJECTED, "a wrong clock dated it in the future, so it was not sent; void and reissue it")
    try:
        desk.ask(lambda integrator: integrator.send(document))
        return Answer(State.ACCEPTED)
    except Rejected as rejection:
        return Answer(State.REJECTED, str(rejection))
    except (Duplicate, IntegratorDown) as doubt:
        unanswered = Answer(State.RESERVED, str(doubt), isinstance(doubt, Duplicate))
    try:
        return _look_up(desk, document) or unanswered
    except IntegratorDown:
        return unanswered._replace(duplicate=False)


def _look_up(desk: Desk, document: Document) -> Answer | None:
    number = desk.ask(lambda integrator: integrator.find(document.kind, document.uuid))
    if number is None:
        return None
    if number == document.number:
        return Answer(State.ACCEPTED, "found by its UUID")
    return Answer(State.CONFLICT, f"the integrator has this request already, as {desk.safe(number)}")


def _record(desk: Desk, claim: Claim, answer: Answer) -> None:
    invoice = claim.invoice
    if answer.duplicate and invoice.duplicates + 1 >= _DUPLICATES_FOR_A_CONFLICT:
        answer = Answer(State.CONFLICT, f"another document holds its number ({answer.detail})")
    with desk.db.writing() as connection:
        if answer.state is State.RESERVED:
            _try_later(connection, invoice, answer)
            return
        poll_at = claim.claimed_at + FIRST_POLL_AFTER if answer.state is State.ACCEPTED else None
        if not outcomes.settle(desk, connection, invoice, answer.state, answer.detail, next_try_at=poll_at):
            return
        if answer.state is State.CONFLICT:
            outcomes.stop_series(connection, invoice.series, f"{invoice.number}: {answer.detail}")
        else:
            outcomes.count_answer(connection, invoice.series, rejected=answer.state is State.REJECTED)


def _try_later(connection: Connection, invoice: Invoice, answer: Answer) -> None:
    values = {
        "claimed_by": None,
        "next_try_at": now(connection) + timedelta(seconds=wait_seconds(invoice.failures + 1)),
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
).where(NOT_PAUSED)
