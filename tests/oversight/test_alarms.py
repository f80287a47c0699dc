import json
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import invoices
from tests.support.campaigns import AT_NINE, creation, mail, people
from tests.support.company import BECAUSE, DAY, NOW, policy
from tests.support.servers import accepts, eventually, free_port


@pytest.fixture
def pager(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            page = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.refusals, refused = max(server.refusals - 1, 0), server.refusals > 0
            refused |= len(page["message"].encode()) > 2000 or "POISON" in page["message"]
            server.pages += [] if refused else [(page["title"].rpartition(": ")[2], page["message"])]
            self.send_response_only(500 if refused else 200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.pages, server.refusals = [], 0
        monkeypatch.setenv("VADE_ALERT_URLS", f"json://127.0.0.1:{server.server_port}/hook")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_an_item_is_sent_once_by_two_engines_and_again_when_it_clears(co, pager):
    co.load(policy("A"))
    pager.refusals = 1
    with co.engine(), co.engine():
        eventually(lambda: pager.pages)
        co.run()
        eventually(lambda: len(pager.pages) > 1)
    assert [(title, DAY in message) for title, message in pager.pages] == [("needs attention", True), ("cleared", True)]


def test_an_acknowledged_item_is_quiet_until_its_date_or_until_it_grows(co):
    co.load(policy("A"))
    (item,) = co.attention()
    assert "vade status" in co.refusal("ack", "nonsense", "--until", "2025-03-21", *BECAUSE)
    co.vade("ack", item["id"], "--until", "2025-03-21", *BECAUSE)
    assert co.json("status")["acknowledged"] == [item]
    co.travel("2025-03-21T21:00Z")
    assert co.attention() == [item]
    co.vade("ack", item["id"], "--until", "2025-04-30", *BECAUSE)
    co.load(policy("B"))
    assert co.attention()[0]["count"] == 2


@pytest.mark.usefixtures("patient_health_check")
def test_health_and_metrics(co, relay, integrator):
    co.travel(NOW, frozen=True)  # or the invoice would soon be confirmed, in another message
    port = free_port()
    co.configure(http={"listen": f":{port}"}, mail=mail(relay), invoicing=invoices.settings(integrator.url))
    co.load(policy("A"))
    co.vade(*creation(co, people(3)), *AT_NINE)
    invoices.submit(co, invoices.request("a"))
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
    with co.engine(), co.engine(), client:
        eventually(
            lambda: (
                accepts(port) and co.messages("invoice.accepted") and len(co.json("status", status=1)["engines"]) == 2
            )
        )
        assert (client.get("/healthz").json(), client.get("/").status_code) == ({"status": "ok"}, 404)
        families = text_string_to_metric_families(client.get("/metrics").text)
        found = {
            (sample.name.removeprefix("vade_"), *sample.labels.values()): sample.value
            for family in families
            for sample in family.samples
        }
    expected = {
        ("anniversaries_owed", "TR"): 1,
        ("anniversaries_oldest_owed_days", "TR"): 8,
        ("campaign_recipients", "news", "scheduled"): 3,
        ("campaign_recipients", "news", "started"): 0,
        ("outbox_backlog",): 1,
        ("engines",): 2,
    }
    assert expected.items() <= found.items()
    assert found["invoice_lock_hold_p99_seconds", "EFT"] > 0


def test_the_log_is_json_in_utc_and_holds_no_secret_or_letter(lite, integrator, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    integrator.switch(account="key")
    lite.configure(
        invoicing=invoices.settings(integrator.url), broker={"url": f"amqp://vade:hunter2@127.0.0.1:{free_port()}/"}
    )
    lite.load(policy("A", issue_date="2015-03-19"))
    invoices.submit(lite, invoices.request("a"))
    engine, log = lite.start("serve"), lite.folder / "log"
    eventually(lambda: all(words in log.read_text() for words in ("1 done", "The broker", "The integrator")))
    engine.terminate()
    assert engine.wait(30) == 0
    assert all(json.loads(line)["at"].endswith("Z") for line in log.read_text().splitlines())
    assert not any(secret in log.read_text() for secret in ("hunter2", "the-secret-key", "Gül"))


def test_long_alerts_are_split_and_one_that_is_refused_holds_up_no_other(lite, pager):
    lite.add_step("raise ValueError(work.policy.policy_id + ' ' + 'ş' * 480)")
    names = ["POISON", *(f"CAUSE{n:02}" for n in range(12))]
    lite.load(*(policy(name, issue_date=f"2015-03-{day:02}") for day, name in enumerate(names, 2)), as_of="2025-03-01")
    lite.run("--to", "2025-03-20", day="2025-03-02", status=1)
    with lite.engine():
        assert eventually(lambda: all(name in str(pager.pages) for name in names[1:]))


def test_a_wrong_clock_is_one_alert_and_clears_no_other(lite, pager):
    lite.load(policy("A"))
    with lite.engine():
        eventually(lambda: pager.pages)
        lite.wrong_clocks(database=timedelta(days=-365))
        eventually(lambda: len(pager.pages) > 1)
    assert [(title, "clock" in message) for title, message in pager.pages] == [
        ("needs attention", False),
        ("needs attention", True),
    ]
