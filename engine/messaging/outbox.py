"""Messages for downstream systems, committed with the change that they announce."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Column, ColumnElement, Connection, Date, Index, Table, Text, func, select, text

from engine.checksums import checksum
from engine.messaging import payloads
from engine.store import bulk
from engine.store.columns import Identifier, Instant, Serial, metadata, partial_index
from engine.store.footprint import footprint_of
from engine.store.paging import starts_with

JOB = "outbox"


class LetterStage(StrEnum):
    """Where a letter that also goes by e-mail has got to."""

    WANTED = "wanted"
    TAKEN = "taken"
    WITHDRAWN = "withdrawn"
    ARCHIVED = "archived"
    """Its delivery has been archived, so nothing will send it again."""


_WANTED = LetterStage.WANTED.value
TO_MAIL = "mail = 'wanted'"
ABOUT_NO_POLICY = "policy_id IS NULL"

# `payload` is in the form that `payloads` describes. The key of a policy's message holds its id and its date, so it is
# unique if the three are. With the date first, a day's messages go to one place in the index.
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
    Index("outbox_once", "effective_date", "policy_id", "key", unique=True),
    partial_index("outbox_others_once", "key", where=ABOUT_NO_POLICY, unique=True),
    partial_index("outbox_unpublished", "published_at", "id", where="published_at IS NULL"),
    partial_index("outbox_to_mail", "effective_date", "id", where=TO_MAIL),
    sqlite_autoincrement=True,
)

# The keys of the messages that have been archived. A trigger refuses a new message with one of them.
archived_keys = Table("archived_keys", metadata, Column("key", Identifier, primary_key=True), sqlite_with_rowid=False)


# Each queue in the order of its own index. An order by id alone would let the planner walk the primary key.
UNPUBLISHED = select().where(outbox.c.published_at.is_(None)).order_by(outbox.c.published_at, outbox.c.id)
WANTED_BY_MAIL = select().where(text(TO_MAIL)).order_by(outbox.c.effective_date, outbox.c.id)


class Message(NamedTuple):
    key: str
    topic: str
    policy_id: str | None
    effective_date: date
    stored: str
    mail: str | None = None

    @property
    def payload(self) -> str:
        return payloads.whole(self.key, self.topic, self.policy_id, self.effective_date, self.stored)

    @property
    def data(self) -> Any:
        return payloads.data_in(self.key, self.stored)

    def checksum(self) -> int:
        key, topic, policy_id, day, stored, _ = self
        if payloads.is_packed(stored):
            return checksum(f"{key} {topic} {policy_id} {day.isoformat()} {stored}")
        return checksum(f"{key} {topic} {stored}")

    def is_as_written(self, written: int | None) -> bool:
        """Whether it still has the checksum that was stored with it, and the date."""
        has_its_date = payloads.is_packed(self.stored) or f'"effective_date":"{self.effective_date}"' in self.stored
        return written == self.checksum() and has_its_date


MESSAGE_COLUMNS = ("key", "topic", "policy_id", "effective_date", "payload", "mail")
"""The columns that make a Message."""


@dataclass(frozen=True, slots=True)
class Backlog:
    count: int
    oldest: datetime | None


def message(
    key: str, topic: str, policy_id: str | None, effective: date, data: object, *, by_mail: bool = False
) -> Message:
    return Message(key, topic, policy_id, effective, payloads.pack(key, data), _WANTED if by_mail else None)


def add(connection: Connection, messages: Sequence[Message], instant: datetime) -> None:
    rows = [(*each, instant, each.checksum()) for each in messages]
    bulk.insert(connection, outbox, (*MESSAGE_COLUMNS, "created_at", "checksum"), rows)
    if footprint := footprint_of(connection):
        for each in messages:
            footprint.topics[each.topic] += 1
            footprint.include(f"{each.key} {each.topic} {each.stored}")


def with_key(key: str) -> ColumnElement[bool]:
    """Finds a message about a policy by its key."""
    day, policy_id = _place_of(key)
    return (outbox.c.effective_date == day) & (outbox.c.policy_id == policy_id) & (outbox.c.key == key)


def _place_of(key: str) -> tuple[date, str]:
    policy_id, day, *_ = key.rsplit(":", 4)
    return date.fromisoformat(day), policy_id


def about(connection: Connection, day: date, policy_ids: Collection[str]) -> ColumnElement[bool]:
    """Finds the messages of one date about up to a batch of policies."""
    return (outbox.c.effective_date == day) & bulk.among(connection, outbox.c.policy_id, policy_ids)


def archived_under(connection: Connection, prefixes: Iterable[str]) -> Iterator[str]:
    """Yields the keys of the archived messages that start with these prefixes."""
    for prefix in prefixes:
        yield from connection.scalars(select(archived_keys.c.key).where(starts_with(archived_keys.c.key, prefix)))


def withdraw_mail(connection: Connection, ids: Sequence[int]) -> None:
    """Stops these letters from going by e-mail, if they have not gone yet."""
    for batch in bulk.batches(ids):
        connection.execute(outbox.update().where(outbox.c.id.in_(batch)).values(mail=LetterStage.WITHDRAWN.value))


def release_letters(connection: Connection, keys: Sequence[str]) -> None:
    """Notes that these letters' deliveries have been archived, so that the letters can follow."""
    rows = [(*_place_of(key), key, LetterStage.ARCHIVED.value) for key in keys]
    for batch in bulk.batches(rows):
        bulk.update(connection, outbox, ("effective_date", "policy_id", "key", "mail"), batch, key_columns=3)


def backlog(connection: Connection) -> Backlog:
    unpublished = outbox.c.published_at.is_(None)
    oldest = connection.scalar(UNPUBLISHED.add_columns(outbox.c.created_at).limit(1))
    return Backlog(connection.scalar(select(func.count(outbox.c.id)).where(unpublished)) or 0, oldest)
