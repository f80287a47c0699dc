import json
import uuid

import pytest

from tests.support import amqp
from tests.support.company import policy
from tests.support.servers import eventually

pytestmark = pytest.mark.xdist_group("rabbitmq")


def prepare(co, rabbitmq):
    queue = uuid.uuid4().hex
    co.configure(broker={"url": rabbitmq.url, "events_queue": queue})
    co.load(*(policy(f"P{n}") for n in range(300)), policy("LATER", issue_date="2015-03-10"), as_of="2025-03-01")
    co.run()
    return queue


def published(co):
    return co.sql("SELECT count(*) FROM outbox WHERE published_at IS NULL") == [(0,)]


def test_messages_arrive_in_order_persistent_and_keyed_even_if_the_queue_is_deleted(co, rabbitmq):
    queue = prepare(co, rabbitmq)
    with co.engine():
        eventually(lambda: published(co))
        messages = amqp.take_all(rabbitmq.url, queue)
        assert [json.loads(body) for _, body in messages] == [row["payload"] for row in co.export("outbox")]
        assert {(each.delivery_mode, each.message_id == json.loads(body)["key"]) for each, body in messages} == {
            (2, True)
        }
        amqp.delete(rabbitmq.url, queue)
        co.run(day="2025-03-10")
        eventually(lambda: published(co))
    assert {json.loads(body)["policy_id"] for _, body in amqp.take_all(rabbitmq.url, queue)} == {"LATER"}


def test_a_broker_crash_is_reported_and_loses_nothing(lite, rabbitmq):
    rabbitmq.get_past_first_boot()
    queue = prepare(lite, rabbitmq)
    with lite.engine():
        eventually(lambda: published(lite))
        rabbitmq.crash()
        try:
            lite.run(day="2025-03-10")
            (item,) = eventually(lite.attention)
        finally:
            rabbitmq.start()
        eventually(lambda: published(lite))
    assert "The broker at 127.0.0.1" in item["summary"]
    assert "guest" not in item["summary"]
    assert {each.message_id for each, _ in amqp.take_all(rabbitmq.url, queue)} == {
        row["key"] for row in lite.export("outbox")
    }
