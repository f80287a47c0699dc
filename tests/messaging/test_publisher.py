import json
import uuid
from contextlib import closing

import pytest

from engine.scheduler import backoff
from tests.support import amqp, invoices
from tests.support.company import DAY, policy, toml
from tests.support.proxy import Proxy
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


def test_a_broker_crash_is_reported_and_loses_nothing_though_the_queue_is_new(lite, rabbitmq):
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


def test_a_message_that_the_broker_finds_too_large_holds_up_no_other(lite, rabbitmq):
    queue = uuid.uuid4().hex
    lite.add_step("work.emit('house.big', 'x' * (3_000_000 if work.policy.policy_id == 'A' else 3))")
    lite.write(
        "config.toml",
        f"{(lite.folder / 'config.toml').read_text()}broker = {toml({'url': rabbitmq.url, 'events_queue': queue})}",
    )
    lite.load(policy("A"), policy("B"))
    lite.run()
    with lite.engine():
        (item,) = eventually(lite.attention)
    assert f"too large, such as A:{DAY}:r1:event:1" in item["summary"]
    assert len({each.message_id for each, _ in amqp.take_all(rabbitmq.url, queue)}) == 5


def test_a_queue_is_used_as_its_owner_declared_it_unless_it_would_lose_messages(lite, rabbitmq):
    queue = prepare(lite, rabbitmq)
    amqp.declare(rabbitmq.url, queue, durable=False)
    with lite.engine():
        eventually(lambda: "not durable" in str(lite.attention()))
    amqp.delete(rabbitmq.url, queue)
    amqp.declare(rabbitmq.url, queue, dead_letter_exchange="theirs")
    with lite.engine():
        eventually(lambda: published(lite))
    assert len(amqp.take_all(rabbitmq.url, queue)) == 600


def test_a_delivery_limit_drops_no_request_while_the_database_refuses_it(pg, rabbitmq, integrator, monkeypatch):
    monkeypatch.setattr(backoff, "LONGEST_WAIT_SECONDS", 0)
    queue, refusals = uuid.uuid4().hex, "SELECT last_value FROM refusals"
    amqp.declare(rabbitmq.url, queue, queue_type="quorum", delivery_limit=1)
    pg.configure(invoicing=invoices.settings(integrator.url), broker={"url": rabbitmq.url, "invoice_queue": queue})
    pg.sql(
        "CREATE SEQUENCE refusals",
        """CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN PERFORM nextval('refusals'); RAISE 'no room' USING ERRCODE = 'disk_full'; END $$""",
        "CREATE TRIGGER refuse BEFORE INSERT ON invoices EXECUTE FUNCTION refuse()",
    )
    amqp.put(rabbitmq.url, queue, [invoices.request("sale")])
    with pg.engine():
        pg.hurry(lambda: pg.sql(refusals)[0][0] > 4)
        pg.sql("DROP TRIGGER refuse ON invoices")
        invoices.reach(pg, accepted=1)
    assert amqp.take_all(rabbitmq.url, queue) == []


def test_intake_goes_on_after_the_brokers_connection_goes_silent(lite, rabbitmq, integrator):
    queue = uuid.uuid4().hex
    with closing(Proxy(rabbitmq.port)) as proxy:
        broker = {"url": proxy.instead_of(rabbitmq.url) + "?heartbeat=2", "invoice_queue": queue}
        lite.configure(invoicing=invoices.settings(integrator.url), broker=broker)
        with lite.engine():
            amqp.put(rabbitmq.url, queue, [invoices.request("before")])
            invoices.reach(lite, accepted=1)
            proxy.go_silent()
            amqp.put(rabbitmq.url, queue, [invoices.request("after")])
            assert invoices.reach(lite, accepted=2)["after"]["number"]
