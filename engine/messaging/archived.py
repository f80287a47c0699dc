"""Messages in the archive."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime

from sqlalchemy import Connection, and_, case, func, select

from engine import archive
from engine.archive import Archivable, Batch, Line
from engine.errors import Refusal
from engine.messaging.outbox import MESSAGE_COLUMNS, LetterStage, Message, archived_keys, outbox
from engine.store import bulk

KIND = "messages"

# Each of these is a later check's evidence, and there are few.
_KEPT_TOPICS = ("period.closed", "vade.restored")
_MAY_MOVE = outbox.c.topic.not_in(_KEPT_TOPICS)
_IS_FINISHED = and_(
    outbox.c.published_at.is_not(None),
    func.coalesce(outbox.c.mail, "").not_in([LetterStage.WANTED.value, LetterStage.TAKEN.value]),
)


class ArchivableMessages(Archivable):
    kind = KIND

    def count(self, connection: Connection, before: date) -> tuple[int, int]:
        query = select(func.count(case((_IS_FINISHED, 1))), func.count()).where(
            outbox.c.effective_date < before, _MAY_MOVE
        )
        finished, in_all = connection.execute(query).one()
        return finished, in_all - finished

    def read(self, connection: Connection, before: date, after_id: int, limit: int, *, lock: bool = False) -> Batch:
        query = select(*outbox.c[MESSAGE_COLUMNS], *outbox.c["id", "created_at", "published_at", "checksum"])
        query = query.where(outbox.c.id > after_id, outbox.c.effective_date < before, _MAY_MOVE, _IS_FINISHED)
        query, lines = archive.as_many_as_fit(connection, query.order_by(outbox.c.id), outbox.c.payload, limit), []
        for *columns, number, created_at, published_at, checksum in connection.execute(
            query.with_for_update() if lock else query
        ):
            if not (message := Message._make(columns)).is_as_written(checksum):
                text = (
                    f"The message {message.key} is not as it was written, so it cannot be archived. See `vade verify`."
                )
                raise Refusal("message_changed", text, key=message.key)
            lines.append(
                {
                    "id": number,
                    "key": message.key,
                    "topic": message.topic,
                    "policy_id": message.policy_id,
                    "effective_date": message.effective_date,
                    "created_at": created_at,
                    "published_at": published_at,
                    "payload": message.payload,
                }
            )
        return Batch(lines, [line["effective_date"] for line in lines])

    def remove(self, connection: Connection, lines: Sequence[Line]) -> None:
        bulk.insert(connection, archived_keys, ["key"], sorted((line["key"],) for line in lines))
        for batch in bulk.batches(line["id"] for line in lines):
            connection.execute(outbox.delete().where(outbox.c.id.between(batch[0], batch[-1]), outbox.c.id.in_(batch)))

    def kept_of(self, line: Line) -> str:
        return str(line["key"])

    def kept(self, connection: Connection) -> Iterator[str]:
        return (key for (key,) in bulk.stream(connection, select(archived_keys.c.key)))


def count_held_by_mail(connection: Connection, before: date, keys: bulk.Query) -> int:
    """How many of the letters with these keys stay only because their deliveries have not been archived."""
    held = outbox.c.published_at.is_not(None), outbox.c.mail == LetterStage.TAKEN.value, outbox.c.key.in_(keys)
    return connection.scalar(select(func.count()).where(outbox.c.effective_date < before, *held)) or 0


def message_in(line: Line) -> Message:
    day = date.fromisoformat(line["effective_date"])
    return Message(line["key"], line["topic"], line["policy_id"], day, line["payload"])


def made_since(connection: Connection, instant: datetime) -> Iterator[Message]:
    """Yields the archived messages that were made at that instant or later."""
    later = set(
        connection.scalars(select(archive.archive_files.c.sha256).where(archive.archive_files.c.made_at >= instant))
    )
    for file in (each for each in archive.files_of(connection, KIND) if each.sha256 in later):
        yield from (message_in(line) for line in file.lines() if datetime.fromisoformat(line["created_at"]) >= instant)
