"""Messages for downstream systems, committed with the change that they announce."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from typing import NamedTuple

from sqlalchemy import BigInteger, Column, Connection, Date, Index, Table, Text, func, select, text

from engine import jsontext
from engine.checksums import checksum
from engine.store import bulk
from engine.store.columns import Identifier, Instant, Serial, metadata, partial_index
from engine.store.footprint import footprint_of

JOB = "outbox"

PAYLOAD_VERSION = 1


class LetterStage(StrEnum):
    """Where a letter that also goes by e-mail has got to."""

    WANTED = "wanted"
    TAKEN = "taken"
    WITHDRAWN = "withdrawn"


TO_MAIL = "mail = 'wanted'"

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
    Column("mail", Identifier),
    Column("checksum", BigInteger),
    Index("outbox_once", "key", unique=True),
    Index("outbox_by_policy", "policy_id"),
    partial_index("outbox_unpublished", "published_at", "id", where="published_at IS NULL"),
    partial_index("outbox_to_mail", "effective_date", "id", where=TO_MAIL),
)


# Each queue in the order of its own index. An order by id alone would let the planner walk the primary key.
UNPUBLISHED = select().where(outbox.c.published_at.is_(None)).order_by(outbox.c.published_at, outbox.c.id)
WANTED_BY_MAIL = select().where(text(TO_MAIL)).order_by(outbox.c.effective_date, outbox.c.id)


class Message(NamedTuple):
    key: str
    topic: str
    policy_id: str | None
    effective_date: date
    payload: str
    mail: str | None = None


@dataclass(frozen=True, slots=True)
class Backlog:
    count: int
    oldest: datetime | None


def message(
    key: str, topic: str, policy_id: str | None, effective: date, data: object, *, by_mail: bool = False
) -> Message:
    envelope = {
        "version": PAYLOAD_VERSION,
        "key": key,
        "topic": topic,
        "policy_id": policy_id,
        "effective_date": effective,
        "data": data,
    }
    return Message(
        key, topic, policy_id, effective, jsontext.dumps_ours(envelope), LetterStage.WANTED.value if by_mail else None
    )


def add(connection: Connection, messages: Sequence[Message], instant: datetime) -> None:
    rows = [(*each, instant, checksum_of(each.key, each.topic, each.payload)) for each in messages]
    bulk.insert(connection, outbox, (*Message._fields, "created_at", "checksum"), rows)
    if footprint := footprint_of(connection):
        for each in messages:
            footprint.topics[each.topic] += 1
            footprint.include(each.payload)


def checksum_of(key: str, topic: str, payload: str) -> int:
    return checksum(f"{key} {topic} {payload}")


def withdraw_mail(connection: Connection, keys: Sequence[str]) -> None:
    """Stops the letters with these keys from going by e-mail, if they have not gone yet."""
    for batch in bulk.batches(keys):
        theirs = bulk.among(connection, outbox.c.key, batch), outbox.c.mail.is_not(None)
        connection.execute(outbox.update().where(*theirs).values(mail=LetterStage.WITHDRAWN.value))


def backlog(connection: Connection) -> Backlog:
    unpublished = outbox.c.published_at.is_(None)
    oldest = connection.scalar(UNPUBLISHED.add_columns(outbox.c.created_at).limit(1))
    return Backlog(connection.scalar(select(func.count(outbox.c.id)).where(unpublished)) or 0, oldest)
