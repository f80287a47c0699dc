"""The other end of a RabbitMQ queue."""

import threading
from contextlib import suppress

import pika
from pika.adapters.thread_safe_connection import Connection


def _channel_to(connection, queue):
    """Declares the queue, unless it is there already with other arguments."""
    with suppress(pika.exceptions.ChannelClosedByBroker):
        connection.channel().queue_declare(queue, durable=True)
    return connection.channel()


def declare(url, queue, *, durable=True, **arguments):
    with Connection(pika.URLParameters(url)) as connection:
        named = {f"x-{name.replace('_', '-')}": value for name, value in arguments.items()}
        connection.channel().queue_declare(queue, durable=durable, arguments=named)


def take_all(url, queue):
    """Each waiting message's properties and body."""
    messages = []
    with Connection(pika.URLParameters(url)) as connection:
        channel = _channel_to(connection, queue)
        while (message := channel.basic_get(queue, auto_ack=True))[0]:
            messages.append(message[1:])
    return messages


def put(url, queue, bodies):
    confirmed = threading.Event()
    with Connection(pika.URLParameters(url)) as connection:
        channel = _channel_to(connection, queue)
        channel.confirm_delivery(lambda frame: frame.method.delivery_tag == len(bodies) and confirmed.set())
        for body in bodies:
            channel.basic_publish("", queue, body, pika.BasicProperties(delivery_mode=2))
        assert confirmed.wait(30)


def delete(url, queue):
    with Connection(pika.URLParameters(url)) as connection:
        connection.channel().queue_delete(queue)
