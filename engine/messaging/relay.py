"""The job that carries the outbox to RabbitMQ, at least once."""

from sqlalchemy import select

from engine.config import Broker
from engine.messaging.broker import Publisher, parameters
from engine.messaging.outbox import outbox
from engine.scheduler.alarm import Job, Shift
from engine.scheduler.brake import Work
from engine.store.database import Database, now
from engine.store.locks import holding

_BATCH_MESSAGES = 500


class OutboxJob(Job):
    name = "outbox"
    work = Work.OUTBOX

    def __init__(self, db: Database, broker: Broker) -> None:
        parameters(broker)
        self._db, self._broker = db, broker
        self._publisher: Publisher | None = None

    def perform(self, shift: Shift) -> None:
        if not (self._publisher and self._publisher.is_open):
            self.close()
            self._publisher = Publisher(self._broker, self._broker.events_queue)
        if not self._unpublished(1):
            return
        # One engine at a time, so that a policy's messages leave in the order in which they were made.
        with holding(self._db.locks, "outbox") as mine:
            while mine and shift.goes_on() and (batch := self._unpublished(_BATCH_MESSAGES)):
                self._publisher.publish([message[1:] for message in batch])
                # Dying here sends the batch again, under the same keys.
                with self._db.writing() as connection:
                    sent = outbox.c.id.in_([message[0] for message in batch])
                    connection.execute(outbox.update().where(sent).values(published_at=now(connection)))

    def close(self) -> None:
        if self._publisher:
            self._publisher.close()
            self._publisher = None

    def _unpublished(self, limit: int) -> list[tuple[int, str, str, str]]:
        query = select(outbox.c.id, outbox.c.key, outbox.c.topic, outbox.c.payload)
        with self._db.reading() as connection:
            rows = connection.execute(query.where(outbox.c.published_at.is_(None)).order_by(outbox.c.id).limit(limit))
            return [(row.id, row.key, row.topic, row.payload) for row in rows]
