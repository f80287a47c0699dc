"""The daily inputs: where they come from, their bad rows, what they contradict, and waiting for them."""

import csv
import sqlite3
from contextlib import closing

import psycopg
import pytest

from tests.support.company import BECAUSE, CUT_OVER, DAY, policy, product
from tests.support.life import TWO_COUNTRIES, done, items, nobody_paid, saver, savings, sync
from tests.support.servers import eventually

EARLY = "2025-03-01"


def report(co, name):
    with (co.folder / "out" / f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return [tuple(row) for row in csv.reader(file)][1:]


def test_a_query_on_postgresql_gives_the_same_book_as_a_file_and_cannot_write(pg, new_company, monkeypatch):
    columns = """'007' policy_id, 'plan' product, 'TR' jurisdiction, date '2015-03-12' issue_date, 40 issue_age,
        20.0 term_years, 100000.00 sum_assured, 3500.5::float premium, timestamp '2026-03-12 00:00' paid_to,
        'Gül 100% Işık' holder_name, 'A' status, NULL email"""
    monkeypatch.setenv("VADE_SOURCE_URL", pg.postgresql_url)
    with new_company("sqlite") as co:
        load = "policy", "import", "--as-of", CUT_OVER, "--value", "status=a:in_force", "--query"
        co.vade(*load, co.write("book.sql", f"-- the book\nSELECT {columns};\n"))
        pg.load(policy("007", premium="3500.50", holder_name="Gül 100% Işık"))
        assert co.policies() == pg.policies()
        for query in ("DELETE FROM policies RETURNING policy_id", "SELECT 1; COMMIT; DELETE FROM policies"):
            assert "cannot be used" in co.refusal(*load, co.write("bad.sql", query))
        assert "zone" in co.refusal(*load, co.write("bad.sql", "SELECT '007' policy_id, now() paid_to"))
    with psycopg.connect(pg.postgresql_url) as connection:
        assert connection.execute("SELECT count(*) FROM policies").fetchone() == (1,)


def test_payments_and_receipts_come_from_a_query_too(lite):
    lite.configure(products={"plan": product(), "saving": savings(premiums="received")})
    lite.load(policy("A"), saver("S", product="saving"))
    with closing(sqlite3.connect(lite.folder / "admin.db")) as admin:
        admin.executescript("CREATE TABLE t (n); INSERT INTO t VALUES (12345678901234567)")
    source = "--through", CUT_OVER, "--url", "sqlite:///admin.db", "--query"
    lite.vade("policy", "payments", *source, lite.write("q.sql", "SELECT 'A' policy_id, '2027-03-12' paid_to"))
    receipts = "SELECT n receipt_id, 'S' policy_id, '2025-01-02' received_on, 0.1 + 0.2 amount FROM t"
    lite.vade("policy", "receipts", *source, lite.write("q.sql", receipts))
    assert lite.policies()["A"]["paid_to"] == "2027-03-12"
    assert [(row["receipt_id"], row["amount"]) for row in lite.export("receipts")] == [("12345678901234567", "0.30")]
    assert "readonly" in lite.refusal("policy", "payments", *source, lite.write("q.sql", "DELETE FROM t"))


def test_bad_rows_load_nothing_unless_they_are_skipped_and_then_hold_their_policies(co):
    co.load(*(policy(key) for key in ("GOOD", "BAD", "TWICE", "MISSING")), as_of=EARLY)
    rows = [
        policy("GOOD", premium=4000, bonus=7, email="=1+1"),
        policy("BAD", issue_age="x"),
        policy("TWICE", premium=1),
        policy("TWICE", premium=2),
        policy("NEW"),
    ]
    sync(co, CUT_OVER, *rows, options=["--out", "out"], status=2)
    assert [path.name for path in (co.folder / "out").iterdir()] == ["rejected.csv"]
    found = sync(co, CUT_OVER, *rows, options=["--skip-bad", "--complete", "--out", "out"], status=1)
    assert [found[name] for name in ("new", "changed", "unchanged", "skipped", "missing")] == [1, 1, 0, 3, ["MISSING"]]
    assert [row[:3] for row in report(co, "rejected")] == [
        ("3", "BAD", "issue_age"),
        ("4", "TWICE", "policy_id"),
        ("5", "TWICE", "policy_id"),
    ]
    assert report(co, "changes") == [("GOOD", "premium", "3500.00", "4000.00"), ("GOOD", "email", "", "'=1+1")]
    assert report(co, "kept") == [("GOOD", "bonus", "0.00", "7.00")]
    assert (co.run(status=1)["held"], co.policies()["TWICE"]["premium"]) == (2, "3500.00")
    sync(co, CUT_OVER, {"policy_id": "BAD", "email": "a@example.org"}, {"policy_id": "TWICE", "email": ""})
    assert [each["policy_id"] for each in co.json("policy", "contradictions", status=1)] == ["BAD"]
    sync(co, CUT_OVER, policy("BAD"))
    with co.engine():
        eventually(lambda: done(co, "BAD") and done(co, "TWICE"))
    co.vade("verify")


def test_a_skipped_payment_holds_its_policy(lite):
    lite.load(policy("A", paid_to="2025-02-09"), policy("B", paid_to="2025-02-09"), policy("C"), as_of=EARLY)
    feed = lite.write("feed.csv", "policy_id,paid_to\nA,soon\nC,2027-03-12\n")
    lite.refusal("policy", "payments", feed, "--through", CUT_OVER)
    lite.vade("policy", "payments", feed, "--through", CUT_OVER, "--skip-bad", status=1)
    summary = lite.run(status=1)
    assert (summary["held"], summary["lapsed"]) == (1, 1)


def test_a_file_that_agrees_again_lifts_the_hold_and_an_older_one_does_not(lite):
    lite.load(policy("A"), as_of=EARLY)
    sync(lite, "2025-03-05", policy("A", status="terminated"), status=1)
    sync(lite, "2025-03-04", policy("A", status="in_force"))
    sync(lite, "2025-03-06", policy("A"))
    assert lite.run(status=1)["held"] == 1
    sync(lite, "2025-03-07", policy("A", status="in_force"))
    assert lite.run()["done"] == 1
    assert lite.attention() == []


def test_a_dismissed_status_stays_quiet_until_the_file_says_another(lite):
    lite.load(policy("A"), as_of=EARLY)
    sync(lite, "2025-03-05", policy("A", status="terminated"), status=1)
    lite.vade("policy", "dismiss", "A", *BECAUSE)
    sync(lite, "2025-03-06", policy("A", status="terminated"))
    assert "status" not in items(lite)
    sync(lite, "2025-03-07", policy("A", status="paid_up"), status=1)
    assert "vade policy paid-up A" in items(lite)["status"]["remedy"]
    lite.vade("policy", "paid-up", "A", "--date", "2025-03-06", *BECAUSE)
    lite.run()
    assert lite.attention() == []


@pytest.mark.parametrize(
    ("columns", "status"), [({"paid_to": "2025-02-01"}, "lapsed"), ({"term_years": 10, "paid_to": DAY}, "matured")]
)
def test_a_status_that_the_owed_events_reach_is_no_contradiction(lite, columns, status):
    lite.load(policy("A", **columns), as_of=EARLY)
    sync(lite, DAY, policy("A", status=status, **columns))
    lite.run()
    assert (lite.policies()["A"]["status"], lite.attention()) == (status, [])


def test_a_file_that_is_older_than_the_last_event_is_named_and_holds_nothing(lite):
    lite.load(policy("A"), as_of=EARLY)
    lite.run()
    sync(lite, "2025-03-05", policy("A", status="terminated"), status=1)
    assert [each["held"] for each in lite.json("policy", "contradictions", status=1)] == [False]


def test_ending_a_held_policy_first_does_what_it_was_owed(co):
    co.load(policy("A"), as_of=EARLY)
    sync(co, "2025-03-18", policy("A", status="terminated"), status=1)
    co.run(status=1)
    co.vade("policy", "terminate", "A", "--date", "2025-03-15", "--cause", "surrender", *BECAUSE)
    assert (done(co, "A"), co.attention()) == ([(DAY, "anniversary"), ("2025-03-15", "terminated")], [])


def test_many_payments_after_lapses_are_one_item_that_names_them(lite):
    lite.load(*(policy(f"P{n:02}", paid_to="2024-03-12") for n in range(12)))
    lite.run()
    sync(lite, "2025-03-15", *(policy(f"P{n:02}") for n in range(12)))
    assert "P00, P01" in items(lite)["paid_after_lapse"]["summary"]
    assert len(lite.json("policy", "contradictions", status=1)) == 12
    lite.vade("policy", "dismiss", *(f"P{n:02}" for n in range(1, 12)), *BECAUSE)
    assert "vade policy reinstate P00" in items(lite)["paid_after_lapse"]["remedy"]


def test_each_jurisdiction_starts_once_its_own_inputs_cover_the_day_before(co):
    co.configure(jurisdictions=TWO_COUNTRIES, anniversary={"wait_for": ["book", "payments"]})
    rows = [policy(place, jurisdiction=place, issue_date="2015-03-20") for place in TWO_COUNTRIES]
    co.load(*rows, as_of="2025-03-18")
    assert "waits for book and payments through 2025-03-19 in TR" in co.refusal("run", "--date", "2025-03-20")
    co.refusal("run", "--date", "2025-03-20", "--without-inputs")
    with co.engine():
        sync(co, "2025-03-19", *rows)
        nobody_paid(co, "2025-03-19", "--jurisdiction", "TR")
        eventually(lambda: done(co, "TR"))
    assert [item["summary"] for item in co.attention()] == [
        "The run of 2025-03-20 in UK waits for payments through 2025-03-19"
    ]
    assert co.run("--without-inputs", *BECAUSE, day="2025-03-20")["done"] == 1


def test_a_day_with_no_changes_to_the_book_can_be_signalled(lite):
    lite.configure(anniversary={"wait_for": ["book"]})
    lite.load(policy("A"), as_of=EARLY)
    assert "like every date after 2025-03-02" in items(lite)["awaits_input"]["summary"]
    empty = "policy", "import", lite.write("none.csv", "policy_id\n"), "--as-of", "2025-03-19"
    assert "--no-changes" in lite.refusal(*empty)
    lite.vade(*empty, "--no-changes")
    assert (lite.run()["done"], lite.attention()) == (1, [])


@pytest.mark.parametrize(
    ("columns", "ending"),
    [
        ({"term_years": 10, "paid_to": DAY}, ["terminate", "A", "--cause", "surrender"]),
        ({"paid_to": "2025-02-12"}, ["paid-up", "A"]),
    ],
)
def test_an_ending_that_is_refused_leaves_what_a_file_held_undone(lite, columns, ending):
    lite.load(policy("A", **columns), as_of=EARLY)
    nobody_paid(lite, "2025-03-19")
    sync(lite, "2025-03-05", policy("A", status="paid_up", **columns), status=1)
    assert "by 2025-03-18" in lite.refusal("policy", *ending, "--date", "2025-03-18", *BECAUSE)
    assert "status" in items(lite)


def test_one_products_file_does_not_stand_for_the_whole_book(lite):
    lite.configure(products={"plan": product(), "other": product()}, anniversary={"wait_for": ["book"]})
    lite.load(policy("A"), policy("B", product="other"), as_of=EARLY)
    sync(lite, CUT_OVER, policy("A"), options=["--product", "plan"])
    lite.refusal("run", "--date", DAY)
    sync(lite, CUT_OVER, policy("B", product="other"), options=["--product", "other"])
    assert lite.run()["done"] == 2


@pytest.mark.parametrize(
    ("was", "then", "is_item"),
    [
        ("2025-02-12", [DAY], True),
        (DAY, ["2025-01-12"], True),
        (DAY, ["2025-01-12", DAY], False),
        (DAY, ["2026-03-12"], False),
    ],
)
def test_a_payment_that_changes_what_a_maturity_counted_is_an_item(lite, was, then, is_item):
    lite.load(policy("A", term_years=10, paid_to=was))
    lite.run()
    for paid_to in then:
        feed = lite.write("feed.csv", f"policy_id,paid_to\nA,{paid_to}\n")
        lite.vade("policy", "payments", feed, "--through", "2025-03-19", "--correction", *BECAUSE)
    assert ("paid_after_payout" in items(lite)) == is_item
    lite.vade("reverse", "--date", DAY, *BECAUSE)
    assert "paid_after_payout" not in items(lite)


def test_a_payment_after_a_lapse_is_an_item_until_all_of_it_has_bounced(lite):
    lite.load(policy("A", paid_to="2024-03-12"))
    lite.run()
    for paid_to, is_item in (("2024-06-12", True), ("2024-05-12", True), ("2024-03-12", False)):
        feed = lite.write("feed.csv", f"policy_id,paid_to\nA,{paid_to}\n")
        lite.vade("policy", "payments", feed, "--through", "2025-03-19", "--correction", *BECAUSE)
        assert ("paid_after_lapse" in items(lite)) == is_item


def test_a_lapse_that_falls_on_a_waiting_anniversary_is_not_reported_as_missed(lite):
    lite.configure(product(cycle="monthly"))
    lite.load(policy("A", paid_to="2025-01-12"), as_of="2025-01-05")
    sync(lite, "2025-01-06", {"policy_id": "A", "status": "terminated"}, status=1)
    lite.vade("run", "--date", "2025-01-06", "--to", "2025-03-19", status=1)
    assert "missed" not in items(lite)


@pytest.mark.parametrize("content", ["", "\r\n", "policy_id,paid_to\n"])
def test_an_empty_feed_is_evidence_only_on_the_operators_word(lite, content):
    lite.load(policy("A", paid_to="2025-02-09"), as_of=EARLY)
    feed = "policy", "payments", lite.write("feed.csv", content), "--through", CUT_OVER
    assert lite.vade(*feed, status=None).status != 0
    assert lite.run(status=1)["waiting"] == 1
    lite.vade(*feed, "--nobody-paid")
    assert lite.run()["lapsed"] == 1
