"""The job that carries the outbox to RabbitMQ, at least once."""

from typing import NamedTuple

from sqlalchemy import func, literal

from engine.config import Broker
from engine.errors import BrokerUnavailable
from engine.messaging.broker import Publisher, TooLarge, parameters
from engine.messaging.outbox import JOB, MESSAGE_COLUMNS, UNPUBLISHED, Message, outbox
from engine.scheduler.engine import Worker, WorkerContext
from engine.store.bulk import plan_by_index_order
from engine.store.clock import now
from engine.store.database import Database
from engine.store.locks import holding
from engine.text import counted

_BATCH_MESSAGES = 500


class _Unpublished(NamedTuple):
    id: int
    key: str
    topic: str
    payload: str


class OutboxPublisher(Worker):
    name = "outbox"
    paused_with = JOB
    patience_seconds = 120  # a broker's outage takes a while to show, and is reported as that

    def __init__(self, db: Database, broker: Broker) -> None:
        parameters(broker)
        self._db, self._broker = db, broker
        self._publisher: Publisher | None = None
        self._too_large: dict[int, str] = {}
        """The keys of the messages that the broker has refused for their size, by id. A restart offers them again."""

    def perform(self, worker_context: WorkerContext) -> None:
        self._open()
        if self._unpublished(1):
            # One engine at a time, so that a policy's messages leave in the order in which they were made.
            with holding(self._db.locks, "outbox", take_over=True) as lock:
                while (
                    lock
                    and worker_context.goes_on()
                    and (batch := self._unpublished(_BATCH_MESSAGES))
                    and lock.is_held()
                ):
                    self._publish(batch)
        if self._too_large:
            raise BrokerUnavailable(
                f"The broker refuses {counted(len(self._too_large), 'message')} as too large, such as "
                f"{min(self._too_large.values())}. The rest go on. Raise its max_message_size, and restart the engine."
            )

    def _open(self) -> Publisher:
        if not (self._publisher and self._publisher.is_open):
            self.close()
            self._publisher = Publisher(self._broker, self._broker.events_queue)
        return self._publisher

    def _publish(self, batch: list[_Unpublished]) -> None:
        try:
            self._open().publish([(each.key, each.topic, each.payload) for each in batch])
        except TooLarge:
            largest = max(batch, key=lambda each: len(each.payload.encode()))
            self._too_large[largest.id] = largest.key
            return
        # Dying here sends the batch again, under the same keys.
        with self._db.writing() as connection:
            sent = outbox.c.id.in_([each.id for each in batch])
            stamp = func.coalesce(outbox.c.published_at, literal(now(connection), outbox.c.published_at.type))
            connection.execute(outbox.update().where(sent).values(published_at=stamp))

    def close(self) -> None:
        if self._publisher:
            self._publisher.close()
            self._publisher = None

    def _unpublished(self, limit: int) -> list[_Unpublished]:
        query = UNPUBLISHED.add_columns(outbox.c.id, *outbox.c[MESSAGE_COLUMNS])
        query = query.where(outbox.c.id.not_in(self._too_large)) if self._too_large else query
        with self._db.reading() as connection:
            plan_by_index_order(connection)
            rows = connection.execute(query.limit(limit)).all()
        return [_Unpublished(row.id, row.key, row.topic, Message._make(row[1:]).payload) for row in rows]
