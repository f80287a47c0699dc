"""Messages that could not be queued. They block nothing, and wait here for an operator."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, select

from engine import audit
from engine.errors import Refusal
from engine.invoicing.context import InvoicingContext
from engine.invoicing.incoming import intake
from engine.invoicing.tables import parked_messages
from engine.store.paging import AnyRow, Listing, QueryListing, one_by_one

WAITING = ~parked_messages.c.dealt_with

_BYTES_SHOWN = 2000


@dataclass(frozen=True, slots=True)
class Parked:
    id: int
    received_at: datetime
    request_id: str | None
    reason: str
    body: str
    """The start of the message's body."""


def parked(context: InvoicingContext) -> Listing[Parked]:
    start = func.substr(parked_messages.c.body, 1, _BYTES_SHOWN, type_=parked_messages.c.body.type)
    query = select(*parked_messages.c["id", "received_at", "request_id", "reason"], start.label("start")).where(WAITING)

    def record(row: AnyRow) -> Parked:
        body = (row.start or b"").decode(errors="replace")
        return Parked(id=row.id, received_at=row.received_at, request_id=row.request_id, reason=row.reason, body=body)

    return QueryListing(context.db, query, parked_messages.c.id, one_by_one(record))


def replay(context: InvoicingContext, ids: Sequence[int], actor: audit.Actor) -> None:
    """Queues parked messages, all of them or none, for when the config has changed so that they now pass."""
    with context.db.reading() as connection:
        bodies = [connection.scalar(select(parked_messages.c.body).where(parked_messages.c.id == each)) for each in ids]
    parsed = [intake.content_or_fault(context, body or b"", context.today()) for body in bodies]
    with context.db.writing(wake=True) as connection:
        for each in ids:
            _take(connection, each)
        for each, fault in zip(ids, intake.admit_or_fault(context, connection, parsed), strict=True):
            if fault:
                raise Refusal(
                    "bad_request",
                    f"Message {each} still cannot be queued: {fault}. Have it sent again, and discard this one.",
                    parked_id=each,
                )
        audit.record(connection, actor, "invoice parked replay", " ".join(map(str, ids)))


def discard(context: InvoicingContext, ids: Sequence[int], actor: audit.Actor) -> None:
    """Takes parked messages off the list, and leaves them in the database."""
    with context.db.writing() as connection:
        for each in ids:
            _take(connection, each)
        audit.record(connection, actor, "invoice parked discard", " ".join(map(str, ids)))


def _take(connection: Connection, parked_id: int) -> None:
    taking = parked_messages.update().where(parked_messages.c.id == parked_id, WAITING).values(dealt_with=True)
    if not connection.execute(taking).rowcount:
        raise Refusal(
            "unknown_parked_message",
            f"There is no parked message {parked_id}. `vade invoice parked` lists them.",
            parked_id=parked_id,
        )
