import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from stdnum.tr import vkn

from engine.invoicing.context import IntegratorDown
from engine.invoicing.issuing.routing import Router
from engine.invoicing.series.catch_up import require_catch_up
from tests.support import amqp
from tests.support.company import BECAUSE
from tests.support.invoices import (
    FIRM,
    PERSON,
    SERIES,
    batch,
    events,
    invoices,
    line,
    numbers,
    prepare,
    reach,
    request,
    settings,
    submit,
)
from tests.support.servers import eventually

REJECTED, FAILS_LATE = [line(name="SANDBOX-REJECT")], [line(name="SANDBOX-FAIL-LATE")]


def assert_whole(co, integrator, count):
    assert sorted(integrator.issued()) == numbers(count)
    assert {
        row["number"]: row["uuid"] for row in co.export("invoices") if row["state"] == "accepted"
    } == integrator.issued()
    co.vade("invoice", "audit")
    co.vade("verify")


def test_the_registry_picks_the_series_and_each_outcome_reaches_the_outbox(co, integrator):
    prepare(co, integrator, request("firm"), request("person", buyer=PERSON), request("misfiled", series="EAR"))
    with co.engine():
        found = reach(co, accepted=2, rejected=1)
        co.hurry(lambda: len(co.messages("invoice.confirmed")) == 2)
    assert [row["number"] for row in found.values()] == ["EFT2025000000001", "EAR2025000000001", None]
    assert events(co, "firm") == ["invoice.accepted", "invoice.confirmed"]
    assert (
        co.vade("invoice", "show", "EFT2025000000001", "--as-sent").out.encode()
        == integrator.stored[found["firm"]["uuid"]].xml
    )
    assert "UBLExtensions" in co.vade("invoice", "show", "firm", "--xml").out
    assert co.json("invoice", "show", "firm")["lock_hold_ms"] > 0
    co.vade("invoice", "cancel", "misfiled", *BECAUSE)
    co.vade("verify")


def test_two_engines_under_every_passing_fault_leave_no_gap_and_no_duplicate(co, integrator):
    integrator.switch(down=0.15, lost_reply=0.15, error_after_storing=0.1, latency_ms=5)
    prepare(co, integrator, *batch(60))
    with co.engine(), co.engine():
        reach(co, accepted=60)
    assert_whole(co, integrator, 60)
    assert len(set(integrator.offered)) == 60, "a retry must send the same bytes"


KILL_POINTS = {
    "numbered, before its document is stored": ("ubl.render", "before"),
    "stored, before the call": ("Nilvera.send", "before"),
    "after the call, before its answer is recorded": ("Nilvera.send", "after"),
    "inside the transaction that records it": ("outcomes.note", "after"),
}
KILLER = """
import os, signal
from engine.invoicing import outcomes
from engine.invoicing.documents import ubl
from engine.invoicing.issuing.nilvera import Nilvera

original, calls = {target}, []

def deadly(*arguments):
    calls.append(1)
    result = None if len(calls) == 3 and "{when}" == "before" else original(*arguments)
    if len(calls) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return result

{target} = deadly
"""


@pytest.mark.parametrize(("target", "when"), KILL_POINTS.values(), ids=KILL_POINTS)
def test_a_worker_killed_between_reservation_and_recording(co, integrator, target, when):
    co.write("killer.py", KILLER.format(target=target, when=when))
    co.configure(invoicing=settings(integrator.url, integrator="killer:Nilvera", workers=1))
    submit(co, *batch(5))
    assert co.start("serve").wait(60) == -9
    eventually(lambda: not co.json("status", status=None)["engines"])
    assert Counter(row["state"] for row in co.export("invoices")) == {"accepted": 2, "reserved": 1, "queued": 2}
    assert "orphaned" in co.attention()[0]["summary"]
    co.configure(invoicing=settings(integrator.url))
    with co.engine():
        eventually(lambda: {row["state"] for row in co.export("invoices")} == {"accepted"})
    assert_whole(co, integrator, 5)
    assert len(integrator.offered) == 5, "it must ask before it sends again"


@pytest.mark.parametrize("fault", [{"down": 1}, {"account": "credits"}, {"account": "series"}])
def test_an_outage_burns_no_numbers_and_ends_by_itself(co, integrator, fault):
    integrator.switch(**fault)
    prepare(co, integrator, *batch(6), max_in_flight=2)
    with co.engine():
        co.hurry(lambda: co.sql("SELECT 1 FROM invoices WHERE failures > 2"))
        reach(co, reserved=2, queued=4)
        assert any("unanswered" in item["summary"] for item in co.attention())
        assert "has the number" in co.vade("invoice", "cancel", "r0", *BECAUSE, status=2).err
        co.vade("invoice", "cancel", "r3", *BECAUSE)
        integrator.switch(down=0, account="")
        reach(co, accepted=5, cancelled=1)
    assert_whole(co, integrator, 5)


def test_a_refused_key_numbers_nothing_and_is_never_shown(lite, integrator):
    lite.write(
        "ours.py",
        "class Ours:\n    def __init__(self, url, key, timeout): self.key = key\n    def alias(self, tax_id): raise "
        "OSError(f'bad key {self.key}')\n    def close(self): pass\n",
    )
    lite.configure(invoicing=settings(integrator.url, integrator="ours:Ours"))
    submit(lite, request("a"))
    with lite.engine():
        (item,) = eventually(lite.attention)
    assert "bad key ***" in item["summary"]
    assert invoices(lite)["a"]["number"] is None


def test_one_in_flight_sends_in_strict_order(co, integrator):
    integrator.switch(strict_order=True, down=0.2)
    prepare(co, integrator, *batch(12), max_in_flight=1)
    with co.engine():
        assert [row["number"] for row in reach(co, accepted=12).values()] == numbers(12)


def test_a_rejected_invoice_is_corrected_under_its_number_or_voided(co, integrator):
    prepare(co, integrator, request("mend", lines=REJECTED), request("drop", lines=REJECTED), request("fine"))
    with co.engine():
        before = reach(co, rejected=2, accepted=1)
        assert co.json("invoice", "audit", status=1)["series"][0]["rejected"] == numbers(2)
        co.travel("2025-03-21T10:00Z")
        assert (
            "not mend"
            in co.vade(
                "invoice", "resend", "mend", "--corrected", co.write("c.json", request("drop")), *BECAUSE, status=2
            ).err
        )
        assert "Only a rejected" in co.vade("invoice", "void", "fine", *BECAUSE, status=2).err
        assert "has no" in co.vade("invoice", "resend", "mend", "--set", "buyer.nonsense=", *BECAUSE, status=2).err
        co.vade("invoice", "resend", "mend", "--set", "lines.1.name=Mended", *BECAUSE)
        co.vade("invoice", "void", "drop", *BECAUSE)
        after = reach(co, accepted=2, void=1)["mend"]
    assert (after["number"], after["issue_date"]) == (before["mend"]["number"], "2025-03-20")
    assert after["uuid"] != before["mend"]["uuid"]
    assert co.json("invoice", "audit")["series"][0]["void"] == [{"number": numbers(2)[1], "reason": "a test"}]
    assert events(co, "drop") == ["invoice.rejected", "invoice.void"]
    assert "1 already known" in submit(co, request("mend", lines=REJECTED)).out


def test_nothing_is_resent_or_voided_that_the_integrator_has_after_all(co, integrator):
    integrator.switch(reject=1)
    prepare(co, integrator, request("a"))
    with co.engine():
        first = reach(co, rejected=1)["a"]
        co.vade("invoice", "resend", "--all", *BECAUSE)
        co.hurry(lambda: len(co.messages("invoice.rejected")) == 2)
    integrator.switch(reject=0)
    integrator.send("einvoice", "alias", integrator.offered[0][1])  # the first version turns up late
    for action in ("resend", "void"):
        assert "vade invoice check a" in co.refusal("invoice", action, "a", *BECAUSE)
    assert co.json("invoice", "check", "a")["uuid"] == first["uuid"]
    assert_whole(co, integrator, 1)


def test_a_late_failure_at_the_authority_is_a_rejection(co, integrator):
    prepare(co, integrator, request("a", lines=FAILS_LATE))
    with co.engine():
        assert "1215" in reach(co, rejected=1)["a"]["gib_status"]
        co.vade("invoice", "resend", "a", "--corrected", co.write("c.json", request("a")), *BECAUSE)
        reach(co, accepted=1)
    assert events(co, "a")[:3] == ["invoice.accepted", "invoice.rejected", "invoice.accepted"]
    assert_whole(co, integrator, 1)


def test_twenty_rejections_in_a_row_stop_the_series(co, integrator):
    integrator.switch(reject=1)
    prepare(co, integrator, *batch(23), max_in_flight=1)
    with co.engine():
        reach(co, rejected=20, queued=3)
        assert "Series EFT is stopped" in co.attention()[0]["summary"]
        integrator.switch(reject=0)
        co.vade("invoice", "resume", "EFT", *BECAUSE)
        co.vade("invoice", "resend", "--all", *BECAUSE)
        reach(co, accepted=23)
    assert_whole(co, integrator, 23)


def test_twenty_late_failures_in_a_row_stop_it_too(co, integrator):
    prepare(co, integrator, *batch(20, lines=FAILS_LATE))
    with co.engine():
        reach(co, rejected=20)
    assert "failed at the tax authority" in co.attention()[0]["summary"]
    assert "Series EFT is stopped" in co.attention()[0]["summary"]


@pytest.mark.parametrize("refusal", ['Rejected("never heard of them")', 'Refused("code 42")'], ids=["known", "unknown"])
def test_a_buyer_whom_the_registry_refuses_takes_no_number_and_holds_up_nobody(lite, integrator, refusal):
    adapter = f"""
from engine.invoicing.integrator import Refused, Rejected
from engine.invoicing.issuing.nilvera import Nilvera

class Picky(Nilvera):
    def alias(self, tax_id):
        if tax_id == "{PERSON["tax_id"]}":
            raise {refusal}
        return super().alias(tax_id)
"""
    lite.write("picky.py", adapter)
    lite.configure(invoicing=settings(integrator.url, integrator="picky:Picky"))
    submit(lite, request("odd", buyer=PERSON), request("fine"))
    with lite.engine():
        assert reach(lite, rejected=1, accepted=1)["odd"]["number"] is None
    assert_whole(lite, integrator, 1)


def test_a_number_held_by_another_system_stops_only_its_series(co, integrator):
    integrator.switch(taken=numbers(4)[1:], duplicate_code=1005)
    prepare(co, integrator, *batch(3), request("person", buyer=PERSON), max_in_flight=1)
    with co.engine():
        reach(co, accepted=2, conflict=1, queued=1)
        co.vade("invoice", "void", "r1", "--reissue", *BECAUSE)
        co.vade("invoice", "resume", "EFT", "--continue-after", numbers(4)[-1], *BECAUSE)
        found = reach(co, accepted=4, void=1)
    assert [found[key]["number"] for key in ("r2", "r1~EFT2025000000002")] == numbers(6)[4:]
    assert (
        co.json("invoice", "audit")["series"][1]["other_system"][0]["numbers"] == "EFT2025000000003 to EFT2025000000004"
    )


def test_an_invoice_that_is_being_routed_as_a_catch_up_begins_waits_for_it_like_the_rest(pg, integrator):
    prepare(pg, integrator, request("routed"))
    with pg.installation() as installation, ThreadPoolExecutor(3) as threads:
        router = Router(installation.invoicing, threads)
        router.route_some()
        submit(pg, request("being routed"))
        with installation.db.writing() as connection:
            require_catch_up(connection, ["EFT"], installation.db.now().date())
            routing = threads.submit(router.route_some)
            eventually(lambda: routing.done() or pg.sql("SELECT FROM pg_locks WHERE NOT granted"))
        routing.result()
    assert pg.sql("SELECT series FROM invoices") == [(None,), (None,)]


def test_look_ups_that_were_made_ahead_in_an_outage_are_made_again(lite, integrator):
    digits = [str(100_000_000 + number) for number in range(40)]
    buyers = [FIRM | {"tax_id": each + vkn.calc_check_digit(each)} for each in digits]
    prepare(lite, integrator, *(request(f"r{place}", buyer=buyer) for place, buyer in enumerate(buyers)), workers=2)
    with lite.installation() as installation, ThreadPoolExecutor(2) as threads:
        router = Router(installation.invoicing, threads)
        integrator.switch(account="throttle")
        with pytest.raises(IntegratorDown, match=buyers[0]["tax_id"]):
            router.route_some()
        integrator.switch(account="")
        while router.route_some():
            pass
    assert lite.sql("SELECT series FROM invoices") == [("EFT",)] * 40


def test_a_database_that_was_put_back_unannounced_cannot_issue_a_request_twice(lite, integrator):
    prepare(lite, integrator, request("first"), request("second"), max_in_flight=1)
    backup = lite.back_up()
    lite.vade("invoice", "cancel", "first", *BECAUSE)
    with lite.engine():
        reach(lite, accepted=1, cancelled=1)
    backup.replace(lite.folder / "data/vade.db")
    with lite.engine():
        reach(lite, conflict=1, queued=1)
        lite.vade("invoice", "resume", "EFT", *BECAUSE)
        assert "already, as EFT2025000000001" in reach(lite, conflict=2)["second"]["error"]
    assert list(integrator.issued()) == numbers(1)


def test_the_year_turns_in_the_sellers_zone_and_dates_never_go_back(co, integrator):
    co.configure(
        invoicing=settings(
            integrator.url, series=SERIES | {"EFT": {"kind": "efatura", "continue_after": "EFT2025000000041"}}
        )
    )
    with co.engine():
        for key, instant in (
            ("old", "2025-12-31T20:59:00Z"),
            ("new", "2025-12-31T21:00:00Z"),
            ("set back", "2025-12-31T20:59:30Z"),
        ):
            co.travel(instant, frozen=True)
            submit(co, request(key))
            eventually(lambda: {row["state"] for row in co.export("invoices")} == {"accepted"})
        co.travel("2025-06-01T00:00Z")
        submit(co, request("far back"))
        eventually(lambda: any("ahead of the clock" in item["summary"] for item in co.attention()))
    found = [(row["number"], row["issue_date"]) for row in co.export("invoices")]
    assert found == [
        ("EFT2025000000042", "2025-12-31"),
        *((number, "2026-01-01") for number in numbers(2, 2026)),
        (None, None),
    ]
    co.vade("invoice", "audit")


def test_the_seven_day_limit_and_the_months_end_are_alerts(co, integrator):
    prepare(co, integrator, request("a", delivered_on="2025-03-16"))
    assert co.attention() == []
    co.travel("2025-03-21T10:00Z")
    assert {item["kind"] for item in co.attention()} == {"seven_days", "stalled"}
    co.travel("2025-03-31T18:00Z")
    assert {item["kind"] for item in co.attention()} == {"seven_days", "month_end"}


DAMAGE = {
    "gaps": "DELETE FROM invoices WHERE request_id = 'r1'",
    "duplicates": "UPDATE invoice_counters SET last = 1",
    "out_of_order": "UPDATE invoices SET issue_date = '2025-03-01' WHERE request_id = 'r2'",
}


@pytest.mark.parametrize(("kind", "statement"), [*DAMAGE.items(), ("gaps", "UPDATE invoice_counters SET last = 9")])
def test_the_audit_and_verify_find_planted_faults(co, integrator, kind, statement):
    prepare(co, integrator, *batch(3), max_in_flight=1)
    with co.engine():
        reach(co, accepted=3)
    co.sql(statement)
    assert co.json("invoice", "audit", status=1)["series"][0][kind]
    assert co.json("verify", status=1)["findings"][0]["subject"].startswith("EFT2025")


@pytest.mark.xdist_group("rabbitmq")
def test_the_queue_takes_repeats_and_rubbish_and_blocks_on_neither(co, integrator, rabbitmq):
    broker = {"url": rabbitmq.url, "invoice_queue": uuid.uuid4().hex, "events_queue": uuid.uuid4().hex}
    co.configure(invoicing=settings(integrator.url), broker=broker)
    bad = [
        b"\xff\x00",
        b"\xff\x00",
        request("r0", buyer=FIRM | {"city": "Van"}),
        request("odd", lines=[line(unit="XYZ")]),
    ]
    with co.engine():
        amqp.put(rabbitmq.url, broker["invoice_queue"], [*batch(150), *bad, *batch(5), request("last")])
        reach(co, accepted=151)
    assert amqp.take_all(rabbitmq.url, broker["invoice_queue"]) == []
    rubbish, conflicting, odd = co.json("invoice", "parked", status=1)
    assert ("other content" in conflicting["reason"], len(co.messages("invoice.parked"))) == (True, 3)
    assert "still cannot be queued" in co.refusal("invoice", "parked", "--replay", odd["id"])
    co.configure(invoicing=settings(integrator.url, extra_units=["XYZ"]))
    co.vade("invoice", "parked", "--replay", odd["id"])
    assert co.json("invoice", "parked", "--discard", rubbish["id"], "--discard", conflicting["id"], *BECAUSE) == []
    assert invoices(co)["odd"]["state"] == "queued"
