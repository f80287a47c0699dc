"""The other end of a RabbitMQ queue."""

import threading

import pika
from pika.adapters.thread_safe_connection import Connection


def take_all(url, queue):
    """Each waiting message's properties and body."""
    messages = []
    with Connection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.queue_declare(queue, durable=True)
        while (message := channel.basic_get(queue, auto_ack=True))[0]:
            messages.append(message[1:])
    return messages


def put(url, queue, bodies):
    confirmed = threading.Event()
    with Connection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.queue_declare(queue, durable=True)
        channel.confirm_delivery(lambda frame: frame.method.delivery_tag == len(bodies) and confirmed.set())
        for body in bodies:
            channel.basic_publish("", queue, body, pika.BasicProperties(delivery_mode=2))
        assert confirmed.wait(30)


def delete(url, queue):
    with Connection(pika.URLParameters(url)) as connection:
        connection.channel().queue_delete(queue)
