"""Requests for approval as they are stored, with the files that their commands read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Column, Connection, LargeBinary, Row, Table, Text, select, text

from engine import jsontext
from engine.approval_policy import ApprovalPolicy, read_policy
from engine.errors import Refusal
from engine.store.clock import now
from engine.store.columns import Identifier, Instant, Serial, metadata, partial_index
from engine.store.database import Database
from engine.store.paging import AnyRow, Listing, QueryListing, Seek

OPEN = "state IN ('pending', 'emergency')"


class RequestState(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    WITHDRAWN = "withdrawn"
    EXPIRED = "expired"
    EMERGENCY = "emergency"
    """It was carried out at once, and no approver has reviewed it."""
    REVIEWED = "reviewed"
    OBJECTED = "objected"
    """It was carried out at once, and the approver who reviewed it disagrees."""


# `words` and `texts` are the command, and `command` is how it reads. `effect` is a JSON list of what it was shown to
# do, and `digest` is that exactly. A pending one that has expired is not rewritten.
approval_requests = Table(
    "approval_requests",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("state", Identifier, nullable=False),
    Column("action", Text, nullable=False),
    Column("words", Text, nullable=False),
    Column("texts", Text, nullable=False),
    Column("command", Text, nullable=False),
    Column("asker", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("effect", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("asked_at", Instant, nullable=False),
    Column("expires_at", Instant, nullable=False),
    Column("decided_at", Instant),
    Column("decided_by", Text),
    Column("decision_reason", Text),
    Column("outcome", Text),
    partial_index("approval_requests_open", "id", where=OPEN),
)

approval_files = Table(
    "approval_files",
    metadata,
    Column("request_id", BigInteger, primary_key=True, autoincrement=False),
    Column("field", Identifier, primary_key=True),
    Column("name", Text, nullable=False),
    Column("content", LargeBinary, nullable=False),
)


class StoredFile(NamedTuple):
    name: str
    content: bytes


Files = Mapping[str, StoredFile]
"""The files that a command reads, by its field for each."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    id: int
    state: RequestState
    action: str
    command: str
    asker: str
    reason: str
    asked_at: datetime
    expires_at: datetime
    decided_by: str | None
    decided_at: datetime | None
    decision_reason: str | None
    outcome: str | None
    """What the command said once it was carried out."""
    effect: list[str]
    digest: str

    @property
    def is_open(self) -> bool:
        return self.state in (RequestState.PENDING, RequestState.EMERGENCY)


def request_from(row: Row[*tuple[Any, ...]], instant: datetime) -> Request:
    columns = row._asdict()
    del columns["words"], columns["texts"]
    has_expired = row.state == RequestState.PENDING and row.expires_at <= instant
    state = RequestState.EXPIRED if has_expired else RequestState(row.state)
    columns.update(state=state, effect=jsontext.loads(row.effect))
    return Request(**columns)


def read_request(connection: Connection, number: int, *, lock: bool = False) -> Request:
    query = select(approval_requests).where(approval_requests.c.id == number)
    if row := connection.execute(query.with_for_update() if lock else query).first():
        return request_from(row, now(connection))
    raise Refusal("unknown_request", f"There is no request {number}. `vade approvals list` shows them.", id=number)


def read_files(connection: Connection, number: int) -> Files:
    rows = connection.execute(select(approval_files).where(approval_files.c.request_id == number))
    return {row.field: StoredFile(row.name, row.content) for row in rows}


def open_requests(connection: Connection, instant: datetime) -> Iterator[Request]:
    waiting = (approval_requests.c.expires_at > instant) | (approval_requests.c.state == RequestState.EMERGENCY.value)
    query = select(approval_requests).where(text(OPEN), waiting).order_by(approval_requests.c.id)
    return (request_from(row, instant) for row in connection.execute(query).all())


def listed(db: Database) -> Listing[Request]:
    """All the requests, newest first."""

    def records(connection: Connection, rows: list[AnyRow]) -> list[Request]:
        instant = now(connection)
        return [request_from(row, instant) for row in rows]

    return QueryListing(db, select(approval_requests), approval_requests.c.id, records, descending=True)


def overview(db: Database, limit: int) -> tuple[ApprovalPolicy | None, list[Request]]:
    """The policy, and the latest requests with any older ones that are still open."""
    with db.reading() as connection:
        policy, still_open = read_policy(connection), list(open_requests(connection, now(connection)))
    found = {each.id: each for each in (*still_open, *listed(db).page(Seek(limit=limit)))}
    return policy, [found[number] for number in sorted(found, reverse=True)]


def details(db: Database, number: int, *, with_files: bool = False) -> tuple[Request, Files]:
    with db.reading() as connection:
        return read_request(connection, number), read_files(connection, number) if with_files else {}
