"""What ran, why it was late, and what went wrong."""

from datetime import date, timedelta

import pytest

from tests.support import campaigns
from tests.support.company import BECAUSE, DAY, policy
from tests.support.invoices import line, prepare, reach, request
from tests.support.servers import eventually
from tests.support.stalling import has_a_policy_in_hand, stall_each_policy

pytestmark = pytest.mark.incidents

FAILS_UNTIL_MENDED = "if not os.path.exists('mended'):\n    raise ValueError('no rate')"


def runs(co, *options):
    return [(row["kind"], row["effective_date"], row["outcome"], row["done"]) for row in co.json("runs", *options)]


def test_each_date_of_a_range_a_reversal_and_a_refused_load_are_remembered(co):
    co.load(policy("A"), policy("B"), policy("C", issue_date="2015-03-14"))
    co.run("--to", "2025-03-15")
    co.vade("reverse", "--date", DAY, "--policy", "A", *BECAUSE)
    co.refusal("policy", "payments", co.write("feed.csv", "nonsense\n"), "--through", DAY)
    co.run("--dry-run")
    assert runs(co, "--all") == [
        ("payments", DAY, "stopped", 0),
        ("reversal", DAY, "finished", 1),
        ("run", "2025-03-14", "finished", 1),
        ("run", DAY, "finished", 2),
        ("import", "2025-03-11", "finished", 3),
    ]
    (first,) = co.json("runs", "--kind", "run", "--date", DAY)
    debits = sum(float(row["debit"]) for row in co.export("journal", "--policy", "B"))
    assert (first["due_at"], float(first["money"]["TRY"])) == ("2025-03-11T21:05:00Z", round(2 * debits, 2))
    assert [row["outcome"] for row in co.export("runs")] == ["finished"] * 4 + ["stopped"]


def test_a_run_that_is_killed_has_died_and_one_that_is_paused_has_stopped(co):
    co.add_step("open('begun', 'w').close()\nwhile os.path.exists('slow'):\n    time.sleep(0.05)")
    co.load(*(policy(f"P{n}") for n in range(1200)))
    for outcome in ("died", "stopped"):
        slow, begun = co.write("slow", ""), co.folder / "begun"
        begun.unlink(missing_ok=True)
        process = co.start("run", "--date", DAY, "--workers", 1)
        eventually(begun.exists)
        assert co.json("runs")[0]["outcome"] == "running"
        co.kill(process) if outcome == "died" else co.vade("pause", "anniversary", *BECAUSE)
        slow.unlink()
        process.wait(60)
        eventually(lambda: co.json("runs")[0]["outcome"] == outcome)  # noqa: B023
    assert "paused the job" in co.json("runs")[0]["stopped"]


def test_a_night_far_from_comparable_ones_is_pointed_out(lite):
    days = [date(2015, 3, 12) + timedelta(days=n) for n in range(8)]
    sizes = [(20, 1)] * 5 + [(24, 1), (20, 10), (90, 1)]
    lite.load(
        *(
            policy(f"{day}-{n}", issue_date=day, sum_assured=100_000 * times)
            for day, (count, times) in zip(days, sizes, strict=True)
            for n in range(count)
        )
    )
    assert lite.run("--to", "2025-03-17")["notes"] == []
    assert "TRY a policy, against a usual" in lite.run(day="2025-03-18")["notes"][0]
    with lite.engine():
        (item,) = eventually(lambda: [item for item in lite.attention() if item["kind"] == "odd_night"])
    assert "2025-03-19 stands out: it did 90 policies, against a usual 20" in item["summary"]
    assert {row["effective_date"] for row in lite.json("runs") if row["odd"]} == {"2025-03-18", "2025-03-19"}


def test_lateness_is_explained_on_both_clocks(co, relay):
    co.travel("2025-03-20T10:00:00Z", frozen=True)
    co.configure(mail=campaigns.mail(relay))
    co.vade(*campaigns.creation(co, campaigns.people(1)), *campaigns.AT_NINE)
    with co.engine():
        eventually(lambda: [row for row in co.json("occurrences") if row["finished_at"]])
    co.vade("pause", "anniversary", *BECAUSE)
    co.travel("2025-03-21T09:02:00Z")
    with co.engine():
        campaigns.reach(co, "held")
    (news,) = co.json("occurrences", "news")
    assert (news["due_at"], news["due_local"]) == (campaigns.NINE, "2025-03-21T09:00:00+03:00")
    assert news["noticed_local"].startswith("2025-03-21T12:02")
    assert news["why_late"] == [
        "no engine ran from 03-20 13:00 (10:00 UTC) to 03-21 12:02 (09:02 UTC)",
        "it was held for an operator: the limit is 1 h 00 min",
    ]
    night = co.json("occurrences", "anniversary")[0]
    assert (night["started_at"], night["why_late"][1]) == (None, "the job was paused since 03-20 13:00 (10:00 UTC)")
    assert len(co.export("occurrences")) == 3
    assert news["started_at"] is None
    co.travel("2025-03-21T10:00:00Z")
    co.vade("campaign", "release", "news", *BECAUSE)
    assert co.json("occurrences", "news")[0]["started_local"].startswith("2025-03-21T13:00")


def test_a_mailing_that_is_cancelled_before_it_starts_is_not_shown_as_finished(co, relay):
    co.configure(mail=campaigns.mail(relay))
    co.vade(*campaigns.creation(co, campaigns.people(1)), *campaigns.AT_NINE)
    co.travel("2025-03-21T09:02:00Z")
    with co.engine():
        campaigns.reach(co, "held")
    co.vade("campaign", "cancel", "news", *BECAUSE)
    (news,) = (each for each in co.export("occurrences") if each["job"].startswith("news"))
    assert (news["finished_at"], news["dropped_at"][:13]) == (None, "2025-03-21T09")
    assert news["why_late"][-1] == "it was cancelled"
    assert "not run" in co.vade("occurrences", "news").out


def test_an_incident_keeps_who_quieted_it_and_what_mended_it_with_no_engine(co):
    co.add_step(FAILS_UNTIL_MENDED)
    co.load(policy("A"))
    co.run(status=1)
    (item,) = co.attention()
    co.vade("ack", item["id"], "--until", "2025-03-21", "--reason", "the actuary is on it")
    assert [row["summary"] for row in co.json("incidents", "--open")] == [item["summary"]]
    co.write("mended", "")
    co.travel("2025-03-20T11:00:00Z")
    co.run()
    assert co.json("incidents", "--open") == []
    (incident,) = (row for row in co.export("incidents") if "no rate" in row["summary"])
    assert incident["quieted_by"].endswith("through 2025-03-21: the actuary is on it")
    assert [f"run {DAY}, by" in each for each in incident["mended_by"]] == [True]
    assert incident["opened_at"] < incident["cleared_at"]


def test_a_missed_date_is_one_incident_until_it_has_really_been_run(lite):
    stall_each_policy(lite)
    lite.load(policy("A"))
    doomed = lite.start("run", "--date", DAY)
    eventually(lambda: has_a_policy_in_hand(lite))
    assert lite.attention() == []
    lite.kill(doomed)
    assert [item["kind"] for item in lite.attention()] == ["missed"]
    assert [row["cleared_at"] for row in lite.export("incidents") if row["kind"] == "missed"] == [None]


def test_an_engine_registers_an_incident_with_no_command(lite):
    lite.add_step(FAILS_UNTIL_MENDED)
    lite.load(policy("A", issue_date="2015-03-21"))
    lite.travel("2025-03-20T21:05:00Z")
    with lite.engine():
        assert eventually(lambda: lite.sql("SELECT 1 FROM incidents WHERE kind = 'failed'"))


def test_status_registers_what_only_time_has_brought_unless_it_is_read_only(co):
    co.load(policy("A", issue_date="2015-03-21"))
    co.travel("2025-03-22T10:00:00Z")
    co.vade("--read-only", "status", status=1)
    assert co.export("incidents") == []
    co.vade("status", status=1)
    assert [row["cleared_at"] for row in co.export("incidents")] == [None]


def test_the_four_reportable_events_are_marked(co, integrator):
    prepare(co, integrator, request("sale", lines=[line(name="SANDBOX-REJECT")]))
    with co.engine():
        reach(co, rejected=1)
    co.vade("invoice", "void", "sale", *BECAUSE)
    co.load(policy("MATURES", term_years=10, cost_basis=1), policy("LAPSES", paid_to="2024-03-12"), policy("PLAIN"))
    co.run()
    co.vade("reverse", "--date", DAY, "--policy", "PLAIN", *BECAUSE)
    assert [row["kind"] for row in co.json("incidents", "--reportable")] == ["number_voided"]
    co.vade("policy", "reinstate", "LAPSES", *BECAUSE)
    co.vade("reverse", "--date", DAY, "--policy", "MATURES", *BECAUSE)
    co.travel("2025-04-02T10:00:00Z")
    co.vade("period", "close", "2025-03", "--force", *BECAUSE)
    for key in ("PLAIN", "MATURES"):
        co.run("--policy", key)
    found = {row["kind"]: row for row in co.json("incidents", "--reportable")}
    assert {kind: row["subject"] for kind, row in found.items()} == {
        "number_voided": "EFT2025000000001",
        "lapse_undone": "LAPSES",
        "payout_reversed": "MATURES",
        "later_period": None,
    }
    assert found["later_period"]["count"] == len({row["key"] for row in co.export("journal", "--from", "2025-04-01")})


def test_the_handover_has_the_shift_and_no_more(co):
    co.add_step(FAILS_UNTIL_MENDED)
    co.load(policy("A"))
    co.travel("2025-03-21T04:00:00Z")
    co.run(status=1)
    co.vade("pause", "outbox", "--reason", "the ledger is down")
    page = co.vade("handover").out
    ran, wrong, did, still_open = (part for part in page.split("\n\n")[1:])
    assert (f"07:00 run {DAY} TR" in ran, "0 done, 1 failed" in ran, "import" in ran) == (True, True, False)
    assert ("no rate" in wrong, "No engine ran" in wrong) == (True, True)
    assert "pause outbox: the ledger is down" in did
    assert f"vade run --date {DAY}" in still_open
    for since in ("1d", "12:00", "2025-03-20", "2025-03-20 12:59", "2025-03-20T09:59:00Z"):
        assert [row["kind"] for row in co.json("handover", "--since", since)["runs"]] == ["import", "run"]
    assert "is no time" in co.refusal("handover", "--since", "last night")


def test_the_handover_cuts_a_list_of_policies_between_two_ids(lite):
    ids = [f"P-{number:07}" for number in range(9)]
    lite.load(*map(policy, ids))
    lite.run(*(word for each in ids for word in ("--policy", each)))
    page = lite.vade("handover").out
    assert f"{ids[3]}..., by" in page
    assert {word.rstrip(".,:") for word in page.split() if word.startswith("P-")} <= set(ids)
