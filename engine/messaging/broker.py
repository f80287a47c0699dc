"""A connection to RabbitMQ with one durable queue."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any

import pika
from pika.adapters.thread_safe_connection import Connection
from pika.exceptions import ChannelClosedByBroker

from engine.config import Broker
from engine.deadline import within
from engine.errors import BrokerUnavailable, Refusal, Unavailable
from engine.urls import with_password_escaped

_PATIENCE_SECONDS = 20
_HEARTBEAT_SECONDS = 15
# RabbitMQ may forget a queue, and all that it confirmed, if it is killed just after making it. Its log buffers for 2 s.
_QUEUE_IS_SAFE_AFTER_SECONDS = 3
_LARGE_CHARACTERS = 65_536
_ACCESS_REFUSED, _PRECONDITION_FAILED = 403, 406

# We report each failure once ourselves; pika would add a dozen lines and a traceback for every attempt.
logging.getLogger("pika").setLevel(logging.CRITICAL + 1)


class TooLarge(BrokerUnavailable):
    """The broker refused a message for its size."""


def parameters(broker: Broker) -> pika.URLParameters:
    url = with_password_escaped(broker.url.get_secret_value())
    advice = "Write it like amqp://user:password@host:5672/."
    if not url.startswith(("amqp://", "amqps://")):
        raise Refusal("bad_config", f"broker.url is not an AMQP URL. {advice}")
    try:
        found = pika.URLParameters(url)
    except OSError as error:
        raise Refusal(
            "bad_config", f"broker.url has ssl_options with a file that cannot be used: {error.strerror}"
        ) from None
    except Exception:  # noqa: BLE001 (pika evaluates the options, and its messages quote them)
        raise Refusal("bad_config", f"broker.url has a port or an option that cannot be read. {advice}") from None
    found.blocked_connection_timeout = found.blocked_connection_timeout or _PATIENCE_SECONDS
    # By these the broker learns that an engine is frozen or cut off, and gives its messages to another.
    found.heartbeat = found.heartbeat or _HEARTBEAT_SECONDS
    return found


class Queue:
    """A connection to one durable queue on the broker.

    Any failure closes it and is raised as Unavailable. Open a new one to try again.
    """

    def __init__(self, broker: Broker, name: str) -> None:
        self.name = name
        address = parameters(broker)
        self._where = f"{address.host}:{address.port}"
        self._connection: Connection | None = None
        with self._talking():
            self._connection = Connection(address, timeout=5)
            self._declare(self._connection)
            self._channel = self._connection.channel()

    def _declare(self, connection: Connection) -> None:
        """Declares the queue as durable.

        A queue that its owner has declared is used as it is, provided that it outlives a restart.
        """
        channel = connection.channel()
        try:
            channel.queue_declare(self.name, durable=True)
        except ChannelClosedByBroker as refusal:
            if refusal.reply_code not in (_ACCESS_REFUSED, _PRECONDITION_FAILED):
                raise
            # The broker names the first difference, and compares these two first.
            if "'durable'" in refusal.reply_text or "'auto_delete'" in refusal.reply_text:
                raise Unavailable(f"the queue {self.name} is not durable, so it would lose messages") from None
            channel = connection.channel()
            channel.queue_declare(self.name, passive=True)
        channel.close()

    def answers(self) -> bool:
        """Checks whether the broker replies, since a connection can be open and carry nothing."""
        with suppress(Unavailable), self._talking():
            return self.is_open and bool(self._channel.queue_declare(self.name, passive=True))
        return False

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
            kind = TooLarge if isinstance(error, TooLarge) else BrokerUnavailable
            raise kind(f"The broker at {self._where} cannot be used: {cause}") from None


class Publisher(Queue):
    def __init__(self, broker: Broker, name: str) -> None:
        super().__init__(broker, name)
        self._safe_from = time.monotonic() + _QUEUE_IS_SAFE_AFTER_SECONDS
        self._changed = threading.Condition()
        self._sent = 0
        self._unconfirmed: set[int] = set()
        self._refused = False
        with self._talking():
            self._channel.add_on_return_callback(self._returned)
            self._channel.confirm_delivery(self._confirmed)

    def publish(self, messages: Sequence[tuple[str, str, str]]) -> None:
        """Sends messages, each a (key, topic, payload), and returns only when the broker has confirmed every one."""
        with self._talking():
            with self._changed:
                self._unconfirmed = set(range(self._sent + 1, self._sent + len(messages) + 1))
            self._sent += len(messages)
            try:
                within(3 * _PATIENCE_SECONDS, lambda: self._send(messages))
                self._await_confirms()
                self._await_safe_queue()
            except Exception:
                # pika does not say why the broker closed a channel. Over a large message, it was for its size.
                only_channel_closed = self._connection and self._connection.is_open and self._channel.is_closed
                if only_channel_closed and any(len(payload) > _LARGE_CHARACTERS for *_, payload in messages):
                    raise TooLarge("it refused a message") from None
                raise

    def _send(self, messages: Sequence[tuple[str, str, str]]) -> None:
        for key, topic, payload in messages:
            properties = pika.BasicProperties(
                message_id=key,
                type=topic,
                app_id="vade",
                content_type="application/json",
                delivery_mode=pika.DeliveryMode.Persistent,
            )
            self._channel.basic_publish("", self.name, payload.encode(), properties, mandatory=True)

    def _await_confirms(self) -> None:
        with self._changed:
            for _ in range(_PATIENCE_SECONDS * 5):
                if self._changed.wait_for(lambda: not self._unconfirmed, 0.2) or not self.is_open:
                    break
            if self._refused:
                raise Unavailable(f"it would not take a message for {self.name}")
            if self._unconfirmed:
                raise Unavailable("it did not confirm what was sent")

    def _await_safe_queue(self) -> None:
        """This engine or another may have only just made the queue."""
        if (wait := self._safe_from - time.monotonic()) > 0:
            time.sleep(wait)
            if not self.answers():
                raise Unavailable("it went away just after confirming what was sent")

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
        self._in_hand: list[tuple[int, bytes]] = []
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
        """Hands what has arrived to `store`, and acknowledges it only once that has returned.

        If `store` fails, the messages stay in hand for the next call, even if the connection is lost meanwhile.
        Giving them back would count against a quorum queue's delivery limit, and in the end drop them.
        """
        with suppress(Empty):
            self._in_hand.append(self._arrived.get(timeout=0 if self._in_hand else wait_seconds))
            while True:
                self._in_hand.append(self._arrived.get_nowait())
        if not self._in_hand:
            return
        store([body for _, body in self._in_hand])
        last_tag, self._in_hand = self._in_hand[-1][0], []
        if self.is_open:
            with self._talking():
                self._channel.basic_ack(last_tag, multiple=True)

    def _queue_deleted(self, *_: object) -> None:
        self._cancelled = True
