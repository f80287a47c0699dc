"""Messages for downstream systems, committed with the change that they announce."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple

from sqlalchemy import Column, Connection, Date, Index, Table, Text, func, select, text

from engine import jsontext
from engine.store import bulk
from engine.store.columns import Identifier, Instant, Serial, metadata

PAYLOAD_VERSION = 1

outbox = Table(
    "outbox",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("key", Identifier, nullable=False),
    Column("topic", Text, nullable=False),
    Column("policy_id", Identifier),
    Column("effective_date", Date, nullable=False),
    Column("payload", Text, nullable=False),
    Column("created_at", Instant, nullable=False),
    Column("published_at", Instant),
    Index("outbox_once", "key", unique=True),
    Index("outbox_by_policy", "policy_id"),
    Index(
        "outbox_unpublished",
        "id",
        postgresql_where=text("published_at IS NULL"),
        sqlite_where=text("published_at IS NULL"),
    ),
)


class Message(NamedTuple):
    key: str
    topic: str
    policy_id: str | None
    effective_date: date
    payload: str


@dataclass(frozen=True, slots=True)
class Backlog:
    count: int
    oldest: datetime | None


def message(key: str, topic: str, policy_id: str | None, effective: date, data: object) -> Message:
    envelope = {
        "version": PAYLOAD_VERSION,
        "key": key,
        "topic": topic,
        "policy_id": policy_id,
        "effective_date": effective,
        "data": data,
    }
    return Message(key, topic, policy_id, effective, jsontext.dumps(envelope))


def add(connection: Connection, messages: Sequence[Message], instant: datetime) -> None:
    bulk.insert(connection, outbox, (*Message._fields, "created_at"), [(*each, instant) for each in messages])


def backlog(connection: Connection) -> Backlog:
    unpublished = outbox.c.published_at.is_(None)
    oldest = connection.scalar(select(outbox.c.created_at).where(unpublished).order_by(outbox.c.id).limit(1))
    return Backlog(connection.scalar(select(func.count(outbox.c.id)).where(unpublished)) or 0, oldest)
