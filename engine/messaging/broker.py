"""A connection to RabbitMQ with one durable queue."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import Any

import pika
from pika.adapters.thread_safe_connection import Connection

from engine.config import Broker
from engine.errors import Refusal, Unavailable

_PATIENCE_SECONDS = 20

# We report each failure once ourselves; pika would add a dozen lines and a traceback for every attempt.
logging.getLogger("pika").setLevel(logging.CRITICAL + 1)


def parameters(broker: Broker) -> pika.URLParameters:
    url = broker.url.get_secret_value()
    try:
        if url.startswith(("amqp://", "amqps://")):
            found = pika.URLParameters(url)
            found.blocked_connection_timeout = found.blocked_connection_timeout or _PATIENCE_SECONDS
            return found
    except (ValueError, TypeError):
        pass
    raise Refusal("broker.url is not an AMQP URL. Write it like amqp://user:password@host:5672/.")


class Queue:
    """Any failure closes it and is raised as Unavailable. Open a new one to try again."""

    def __init__(self, broker: Broker, name: str) -> None:
        self.name = name
        address = parameters(broker)
        self._where = f"{address.host}:{address.port}"
        self._connection: Connection | None = None
        with self._talking():
            self._connection = Connection(address, timeout=5)
            self._channel = self._connection.channel()
            self._channel.queue_declare(name, durable=True)

    @property
    def is_open(self) -> bool:
        return self._connection is not None and bool(self._connection.is_open and self._channel.is_open)

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.abort(timeout=2)

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 (pika's thread-safe connection raises bare Exceptions too)
            self.close()
            # Only a close by the broker has a text worth showing; the others hold nested reprs.
            cause = getattr(error, "reply_text", None) or (
                str(error) if isinstance(error, Unavailable) else type(error).__name__
            )
            raise Unavailable(f"The broker at {self._where} cannot be used: {cause}") from None


class Publisher(Queue):
    def __init__(self, broker: Broker, name: str) -> None:
        super().__init__(broker, name)
        self._changed = threading.Condition()
        self._sent = 0
        self._unconfirmed: set[int] = set()
        self._refused = False
        with self._talking():
            self._channel.add_on_return_callback(self._returned)
            self._channel.confirm_delivery(self._confirmed)

    def publish(self, messages: Sequence[tuple[str, str, str]]) -> None:
        """Takes (key, topic, payload). Returns only when the broker has answered for every one."""
        with self._talking():
            with self._changed:
                self._unconfirmed = set(range(self._sent + 1, self._sent + len(messages) + 1))
            self._sent += len(messages)
            for key, topic, payload in messages:
                properties = pika.BasicProperties(
                    message_id=key,
                    type=topic,
                    app_id="vade",
                    content_type="application/json",
                    delivery_mode=pika.DeliveryMode.Persistent,
                )
                self._channel.basic_publish("", self.name, payload.encode(), properties, mandatory=True)
            self._await_confirms()

    def _await_confirms(self) -> None:
        with self._changed:
            for _ in range(_PATIENCE_SECONDS * 5):
                if self._changed.wait_for(lambda: not self._unconfirmed, 0.2) or not self.is_open:
                    break
            if self._refused:
                raise Unavailable(f"it would not take a message for {self.name}")
            if self._unconfirmed:
                raise Unavailable("it did not confirm what was sent")

    def _returned(self, *_: object) -> None:
        # The queue has been deleted. An acknowledgement follows, and must not count.
        with self._changed:
            self._refused = True

    def _confirmed(self, frame: Any) -> None:
        last = frame.method.delivery_tag
        with self._changed:
            self._refused |= not isinstance(frame.method, pika.spec.Basic.Ack)
            self._unconfirmed -= {tag for tag in self._unconfirmed if tag <= last} if frame.method.multiple else {last}
            self._changed.notify_all()


class Consumer(Queue):
    def __init__(self, broker: Broker, name: str, prefetch: int) -> None:
        super().__init__(broker, name)
        self._arrived: SimpleQueue[tuple[int, bytes]] = SimpleQueue()
        self._cancelled = False
        with self._talking():
            self._channel.add_on_cancel_callback(self._queue_deleted)
            self._channel.basic_qos(prefetch_count=prefetch)
            self._channel.basic_consume(
                name, lambda _, method, __, body: self._arrived.put((method.delivery_tag, body))
            )

    @property
    def is_open(self) -> bool:
        return super().is_open and not self._cancelled

    def consume(self, store: Callable[[list[bytes]], object], wait_seconds: float) -> None:
        """Hands what has arrived to `store`, and acknowledges it only once that has returned."""
        try:
            batch = [self._arrived.get(timeout=wait_seconds)]
        except Empty:
            return
        while not self._arrived.empty():
            batch.append(self._arrived.get())
        try:
            store([body for _, body in batch])
        except BaseException:
            self.close()  # which gives them back to the broker
            raise
        with self._talking():
            self._channel.basic_ack(batch[-1][0], multiple=True)

    def _queue_deleted(self, *_: object) -> None:
        self._cancelled = True
