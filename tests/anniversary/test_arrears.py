"""Notices, lapses and conversions, each on its own date."""

import csv

import pytest

from tests.support.company import BECAUSE, DAY, policy, product
from tests.support.life import (
    TURKEY,
    TWO_COUNTRIES,
    WITH_NOTICE,
    cents,
    done,
    figure,
    items,
    nobody_paid,
    saver,
    savings,
    sync,
)
from tests.support.servers import eventually

EARLY = "2025-01-05"
BEHIND = {"issue_date": "2015-07-10", "paid_to": "2025-01-10"}
AFTER_GRACE = "2025-02-10"


@pytest.fixture
def noticed(co):
    co.configure(jurisdictions=WITH_NOTICE, plan=product(cycle="annual"))
    co.load(policy("A", premium=3600, premium_frequency="monthly", **BEHIND), as_of=EARLY)
    nobody_paid(co, "2025-03-19")
    assert co.run(day=AFTER_GRACE)["notices"] == 1
    yield co
    co.vade("verify")


def test_a_lapse_waits_for_the_day_before_and_is_valued_where_the_premiums_stopped(co):
    twins = policy("NINTH", issue_date="2016-02-10"), policy("TENTH", issue_date="2015-02-10")
    co.load(policy("A", **BEHIND), *twins, as_of=EARLY)
    nobody_paid(co, "2025-02-08")
    assert co.run(day=AFTER_GRACE, status=1)["waiting"] == 1
    nobody_paid(co, "2025-02-09")
    assert co.run(day=AFTER_GRACE)["lapsed"] == 1
    reserves = {row["policy_id"]: float(row["reserve"]) for row in co.export("events")}
    assert reserves["A"] == cents((reserves["NINTH"] + reserves["TENTH"]) / 2)
    assert [row["flag"] for row in co.export("flags")] == ["lapse"]
    (message,), (letter,) = (
        co.messages("policy.lapsed"),
        [each for each in co.messages("anniversary.letter") if each["policy_id"] == "A"],
    )
    assert (message["data"]["grace_ended"], len(message["data"]["entries"])) == ("2025-02-09", 2)
    assert letter["data"]["kind"] == "lapse"
    assert "10 Şubat 2025 tarihinde yürürlükten kalkmış" in letter["data"]["body"]
    co.vade("verify")


def test_an_anniversary_first_does_the_owed_lapse_and_counts_the_policy_once(co):
    co.load(policy("A", paid_to="2025-01-10"), as_of=EARLY)
    summary = co.run(status=1)
    assert (summary["due"], summary["waiting"]) == (1, 1)
    nobody_paid(co, "2025-03-19")
    summary = co.run("--expect", co.run("--dry-run", "--out", "preview")["digest"])
    assert (summary["due"], summary["done"], summary["lapsed"]) == (1, 1, 1)
    assert [(row["effective_date"], row["kind"], row["state"]) for row in co.export("events")] == [
        (AFTER_GRACE, "lapse", "done")
    ]
    assert (co.folder / "preview/events.csv").read_text("utf-8-sig").splitlines() == co.vade(
        "export", "events"
    ).out.splitlines()
    assert co.attention() == []


def test_a_lapse_on_an_anniversary_is_announced_and_its_entries_only_once(lite):
    lite.load(policy("A", paid_to="2024-03-12"))
    lite.run()
    assert done(lite, "A") == [(DAY, "anniversary")]
    assert lite.messages("policy.lapsed")[0]["data"]["entries"] == []
    assert lite.messages("anniversary.completed")[0]["data"]["entries"]


def test_a_notice_names_what_is_unpaid_and_the_lapse_counts_from_its_service(noticed):
    (letter,) = noticed.messages("anniversary.letter")
    assert "ödenmemiş" in letter["data"]["body"]
    assert "300,00 TRY" in letter["data"]["body"]
    assert noticed.json("policy", "arrears")[0]["stage"] == "notice_unserved"
    assert "A" in items(noticed)["notice_unserved"]["summary"]
    assert "before the notice" in noticed.refusal("policy", "served", "A", "--on", "2025-02-09")
    assert "future" in noticed.refusal("policy", "served", "A", "--on", "2025-03-21")
    noticed.vade("policy", "served", "--file", noticed.write("served.csv", "Policy ID;Served on\nA;14.02.2025\n"))
    noticed.vade("run", "--date", AFTER_GRACE, "--to", DAY)
    assert done(noticed, "A") == [(AFTER_GRACE, "notice"), ("2025-02-25", "lapse")]


def test_a_service_outlasts_a_reversal_and_the_new_letters_name_the_old(noticed):
    noticed.vade("policy", "served", "A", "--on", "2025-02-14")
    noticed.run(day="2025-02-25")
    balances, first = noticed.balances(), noticed.messages("anniversary.letter")
    noticed.vade("reverse", "--date", AFTER_GRACE, *BECAUSE)
    assert items(noticed)["reversed"]["effective_date"] == AFTER_GRACE
    days = "--date", AFTER_GRACE, "--to", DAY
    noticed.vade("run", *days, "--expect", noticed.json("run", *days, "--dry-run")["digest"])
    again = noticed.messages("anniversary.letter")[2:]
    assert [each["data"]["replaces"] for each in again] == [each["key"] for each in first]
    assert all("yerine geçer" in each["data"]["body"] for each in again)
    assert (noticed.balances(), noticed.attention()) == (balances, [])


def stage(co):
    return co.json("policy", "arrears")[0]["stage"]


@pytest.mark.parametrize("while_lapsed", [False, True])
def test_a_service_does_not_count_for_a_notice_that_goes_to_someone_else(noticed, while_lapsed):
    noticed.vade("policy", "served", "A", "--on", "2025-02-14")
    noticed.run(day="2025-02-25")
    reverse = "reverse", "--date", AFTER_GRACE
    correct = "policy", "endorse", "A", "--set", "holder_name=Another", "--correction"
    for command in (correct, reverse) if while_lapsed else (reverse, correct):
        noticed.vade(*command, *BECAUSE)
    noticed.vade("run", "--date", AFTER_GRACE, "--to", DAY)
    assert (done(noticed, "A"), stage(noticed)) == ([(AFTER_GRACE, "notice")], "notice_unserved")


def test_a_service_that_was_recorded_in_error_is_withdrawn(noticed):
    withdraw = "policy", "served", "A", "--withdraw", *BECAUSE
    assert "no service" in noticed.refusal(*withdraw)
    noticed.vade("policy", "served", "A", "--on", "2025-02-14")
    noticed.run(day="2025-02-25")
    assert "Reinstate it first" in noticed.refusal(*withdraw)
    noticed.vade("policy", "reinstate", "A", *BECAUSE)
    noticed.vade(*withdraw)
    assert (stage(noticed), list(items(noticed))) == ("notice_unserved", ["notice_unserved"])


@pytest.mark.parametrize(
    ("days", "lapses_on"), [({"notice_days": 2}, "2025-02-25"), ({}, "2025-02-25"), ({"notice_days": 20}, "2025-03-07")]
)
def test_new_rules_never_shorten_a_notice_that_was_given(noticed, days, lapses_on):
    noticed.vade("policy", "served", "A", "--on", "2025-02-14")
    noticed.configure(jurisdictions={"TR": TURKEY | days}, plan=product(cycle="annual"))
    noticed.vade("run", "--date", AFTER_GRACE, "--to", DAY)
    assert done(noticed, "A")[-1] == (lapses_on, "lapse")


def test_nor_one_that_is_run_again_or_that_the_former_system_served(noticed):
    noticed.vade("policy", "served", "A", "--on", "2025-02-14")
    noticed.load(policy("FORMER", notice_served_on="2025-02-14", **BEHIND), as_of="2025-02-15")
    nobody_paid(noticed, "2025-03-19")
    noticed.configure(jurisdictions={"TR": TURKEY | {"notice_days": 2}}, plan=product(cycle="annual"))
    noticed.vade("rules", "adopt", *BECAUSE)
    noticed.vade("reverse", "--date", AFTER_GRACE, *BECAUSE)
    noticed.vade("run", "--date", AFTER_GRACE, "--to", DAY)
    assert {done(noticed, key)[-1] for key in ("A", "FORMER")} == {("2025-02-25", "lapse")}


def test_the_forecast_of_new_rules_has_the_lapses_that_they_make_owed_at_once(lite):
    lite.load(policy("A", issue_date="2015-07-10", paid_to="2025-03-01"), as_of="2025-03-01")
    nobody_paid(lite, "2025-03-19")
    lite.configure(product(grace_days=5))
    assert "From 2025-03-07" in lite.vade("rules", "adopt", "--dry-run").out


def test_a_policy_that_would_keep_no_cover_is_not_made_paid_up(lite):
    lite.load(policy("A", issue_date="2025-03-01", paid_to="2025-03-01"), as_of="2025-03-19")
    assert "too little" in lite.refusal("policy", "paid-up", "A", "--date", "2025-03-19", *BECAUSE)


def test_a_new_contract_with_a_mistyped_year_is_refused(lite):
    lite.load(policy("A", status="lapsed"))
    assert "more than a year" in lite.refusal("policy", "reinstate", "A", "--new-contract", "2052-07-01", *BECAUSE)


def test_any_payment_voids_a_notice_for_good_and_what_remains_gets_a_new_one(noticed):
    noticed.vade("policy", "served", "A", "--on", "2025-02-14")
    noticed.pay("2025-03-19", A="2025-02-10")
    assert "voided" in noticed.refusal("policy", "served", "A", "--on", "2025-02-14")
    bounced = noticed.write("feed.csv", "policy_id,paid_to\nA,2025-01-10\n")
    noticed.refusal("policy", "payments", bounced, "--through", "2025-03-19", "--correction")
    noticed.vade("policy", "payments", bounced, "--through", "2025-03-19", "--correction", *BECAUSE)
    noticed.vade("run", "--date", AFTER_GRACE, "--to", "2025-03-19")
    assert done(noticed, "A") == [(AFTER_GRACE, "notice"), ("2025-03-19", "notice")]
    timeline = noticed.json("policy", "show", "A")["events"]
    assert [each["kind"] for each in timeline] == ["notice", "served", "paid", "paid", "notice"]


def test_a_former_systems_notice_counts_once(lite):
    lite.configure(jurisdictions=WITH_NOTICE)
    row = policy("A", issue_date="2015-07-10", paid_to="2024-10-10", notice_served_on="2025-01-02")
    lite.load(row, as_of=EARLY)
    assert [(each["next"], each["next_on"]) for each in lite.json("policy", "arrears")] == [("lapse", "2025-01-13")]
    sync(lite, "2025-01-08", row | {"paid_to": "2024-11-10"})
    assert lite.json("policy", "arrears")[0]["next"] == "notice"


def test_a_file_that_reports_a_service_after_a_payment_does_not_revive_the_notice(noticed):
    noticed.pay("2025-02-20", A="2025-02-10")
    sync(noticed, "2025-02-21", {"policy_id": "A", "paid_to": "2025-02-10", "notice_served_on": "2025-02-14"})
    assert noticed.json("policy", "arrears")[0]["next"] == "notice"


def test_a_notice_on_an_anniversary_goes_before_it_and_going_paid_up_needs_none(lite):
    lite.configure(jurisdictions=WITH_NOTICE, products={"plan": product(), "kind": product(on_arrears="paid_up")})
    lite.load(policy("A", paid_to="2024-03-12"), policy("B", paid_to="2024-03-12", product="kind"))
    summary = lite.run()
    assert (summary["due"], summary["done"], summary["notices"], summary["paid_up"]) == (2, 2, 1, 1)
    assert sorted(done(lite, "A")) == [(DAY, "anniversary"), (DAY, "notice")]
    assert lite.run()["already_done"] == 2
    lite.vade("reverse", "--date", DAY, *BECAUSE)
    assert lite.run()["done"] == 2
    lite.vade("verify")


@pytest.mark.parametrize(("paying", "held"), [(59, 20), (60, 0)])
def test_a_wave_is_judged_on_its_own_date_against_all_whose_grace_ended(lite, paying, held):
    lite.configure(jurisdictions=WITH_NOTICE)
    monthly = {"premium_frequency": "monthly", "issue_date": "2015-07-10"}
    others = [policy(f"P{n}", paid_to="2026-01-10", **monthly) for n in range(paying)]
    not_due = [policy(f"Y{n}", issue_date="2015-07-10") for n in range(30)]
    lite.load(*(policy(f"B{n}", paid_to="2025-01-10", **monthly) for n in range(20)), *others, *not_due, as_of=EARLY)
    nobody_paid(lite, "2025-03-19")
    assert lite.run(day=AFTER_GRACE, status=int(held > 0))["held"] == held
    assert lite.run("--allow-lapses", *BECAUSE, day=AFTER_GRACE)["notices"] == held


def test_an_anniversary_does_not_slip_a_held_lapse_through(lite):
    lite.load(*(policy(f"P{n}", paid_to="2025-01-10") for n in range(25)), as_of=EARLY)
    nobody_paid(lite, "2025-03-19")
    assert lite.run("--policy", "P1", status=1)["held"] == 1
    assert lite.export("journal") == []


def test_closing_a_month_counts_an_owed_lapse(lite):
    lite.load(policy("A", **BEHIND), as_of=EARLY)
    assert AFTER_GRACE in lite.refusal("period", "close", "2025-02", *BECAUSE)


def test_the_engine_lapses_on_the_day_once_the_feed_has_come(co):
    co.load(policy("A", issue_date="2015-07-10", paid_to="2025-02-16"), as_of=EARLY)
    with co.engine():
        eventually(lambda: "payments" in items(co))
        nobody_paid(co, "2025-03-18")
        eventually(lambda: done(co, "A") == [("2025-03-19", "lapse")])


def test_new_days_of_grace_move_the_date_in_a_preview_as_in_the_run(co):
    co.load(policy("A", **BEHIND), as_of=EARLY)
    nobody_paid(co, "2025-03-19")
    co.configure(product(grace_days=45))
    days = "--date", EARLY, "--to", DAY
    co.vade("run", *days, "--expect", co.json("run", *days, "--dry-run")["digest"])
    assert done(co, "A") == [("2025-02-25", "lapse")]


def test_a_paid_to_that_another_application_wrote_is_believed(co):
    co.load(policy("A", **BEHIND), as_of=EARLY)
    nobody_paid(co, "2025-03-19")
    co.sql("UPDATE policies SET paid_to = '2026-01-10'")
    co.vade("verify", status=1)
    assert co.run(day=AFTER_GRACE)["lapsed"] == 0
    co.vade("verify")


@pytest.mark.parametrize(
    ("options", "lapsed"),
    [((), "TR kind,TR plan"), (("--jurisdiction", "UK"), "UK kind,UK plan"), (("--product", "kind"), "TR kind")],
)
def test_a_feed_vouches_for_its_own_part(lite, options, lapsed):
    lite.configure(jurisdictions=TWO_COUNTRIES, products={"plan": product(), "kind": product()})
    rows = [
        policy(f"{place} {name}", jurisdiction=place, product=name, **BEHIND)
        for place in TWO_COUNTRIES
        for name in ("kind", "plan")
    ]
    lite.load(*rows, policy("PAYS"), as_of=EARLY)
    lite.vade(
        "policy", "payments", lite.write("feed.csv", "policy_id,paid_to\nPAYS,2027-03-12\n"), "--through", DAY, *options
    )
    lite.run(day=AFTER_GRACE, status=1)
    assert ",".join(key for key, row in lite.policies().items() if row["status"] == "lapsed") == lapsed


def test_a_saver_who_stops_keeps_each_instalment_and_its_interest(lite):
    lite.configure(savings(bonus_rate=0.08))
    lite.load(saver("S", paid_to="2024-09-12", premium_frequency="quarterly"), as_of="2024-03-12")
    nobody_paid(lite, "2025-03-19")
    lite.run(day="2024-10-13")
    assert (lite.policies()["S"]["status"], figure(lite, "S")) == ("paid_up", cents(3000 * (1.05**0.5 + 1.05**0.25)))
    lite.run()
    assert (figure(lite, "S"), figure(lite, "S", "cost_basis")) == (cents(3000 * (1.08 + 1.08**0.75)), 6000)
    lite.vade("verify")


def test_a_requested_conversion_is_run_again_after_a_reversal_and_undone_by_reinstating(co):
    co.load(policy("A", paid_to="2026-03-12"), policy("TWIN"))
    assert "owed its anniversary" in co.refusal("policy", "paid-up", "A", "--date", "2025-03-15", *BECAUSE)
    co.run()
    assert "Reverse it first" in co.refusal("policy", "paid-up", "A", "--date", "2025-03-11", *BECAUSE)
    assert co.json("policy", "paid-up", "A", "--date", DAY, *BECAUSE)["sum_assured"] == "55000.00"
    converted = co.policies()["A"]
    co.vade("reverse", "--date", DAY, *BECAUSE)
    co.run()
    assert co.policies()["A"] == converted
    co.vade("policy", "reinstate", "A", *BECAUSE)
    assert co.policies()["A"] == co.policies()["TWIN"] | {"policy_id": "A"}
    assert co.attention() == []
    co.vade("verify")


def test_term_cover_cannot_be_made_paid_up(lite):
    lite.configure(product("term"))
    lite.load(policy("A"))
    assert "no paid-up value" in lite.refusal("policy", "paid-up", "A", "--date", "2025-03-11", *BECAUSE)


def test_a_death_before_the_lapse_undoes_it_and_one_after_is_refused(lite):
    lite.load(policy("A", **BEHIND), as_of=EARLY)
    nobody_paid(lite, "2025-03-19")
    death = "policy", "terminate", "A", "--cause", "death", *BECAUSE, "--date"
    assert "still owed" in lite.refusal(*death, AFTER_GRACE)
    lite.run(day=AFTER_GRACE)
    assert "had lapsed" in lite.refusal(*death, AFTER_GRACE)
    lite.vade(*death, "2025-02-09")
    assert (done(lite, "A"), lite.attention()) == ([("2025-02-09", "terminated")], [])
    lite.vade("verify")


def test_a_jurisdictions_company_signs_its_letters_in_its_language(lite):
    lite.configure(jurisdictions={"TR": TURKEY | {"notice_days": 14, "company": "Anatolia Life", "language": "en"}})
    lite.load(policy("A", **BEHIND), as_of=EARLY)
    nobody_paid(lite, "2025-03-19")
    lite.run("--dry-run", "--out", "preview", day=AFTER_GRACE)
    with (lite.folder / "preview/outbox.csv").open(encoding="utf-8-sig") as file:
        notice, letter = csv.DictReader(file)
    assert notice["topic"] == "policy.notice"
    assert "within 14 days" in letter["payload"]
    assert "Yours sincerely,\\nAnatolia Life" in letter["payload"]


def test_the_service_of_a_voided_notice_does_not_count_for_the_next(co):
    co.configure(jurisdictions=WITH_NOTICE)
    co.load(policy("A", premium_frequency="monthly", **BEHIND), as_of=EARLY)
    nobody_paid(co, "2025-03-01")
    co.run(day=AFTER_GRACE)
    served = "policy", "served", "--file", co.write("served.csv", "policy_id,served_on\nA,2025-03-14\n")
    co.vade(*served)
    co.pay("2025-03-19", A="2025-02-10")
    assert co.run(day="2025-03-13")["notices"] == 1
    assert len(co.json(*served)["overtaken"]) == 1
    assert co.json("policy", "arrears")[0]["stage"] == "notice_unserved"


@pytest.mark.parametrize(
    ("years", "change", "effective", "lapses_on"),
    [(10, 15, "2026-03-12", "2026-04-12"), (20, 10, "2026-03-12", "2025-04-12"), (20, 10, "2025-03-20", None)],
)
def test_arrears_go_by_the_premium_years_that_are_in_force_at_the_time(lite, years, change, effective, lapses_on):
    lite.load(policy("A", premium_years=years, paid_to=DAY))
    lite.vade("policy", "endorse", "A", "--set", f"premium_years={change}", "--effective", effective, *BECAUSE)
    lite.travel("2026-05-01T10:00:00Z")
    nobody_paid(lite, "2026-04-30")
    lite.vade("run", "--date", DAY, "--to", "2026-04-30")
    assert [day for day, kind in done(lite, "A") if kind == "lapse"] == ([lapses_on] if lapses_on else [])


def test_a_saver_whose_premium_is_set_to_nothing_still_keeps_what_was_paid(lite):
    lite.configure(savings())
    lite.load(saver("S", issue_date="2024-08-10", paid_to="2025-01-10", premium_frequency="monthly"), as_of=EARLY)
    sync(lite, "2025-02-09", {"policy_id": "S", "premium": 0, "paid_to": "2025-01-10"})
    assert lite.run(day=AFTER_GRACE)["paid_up"] == 1
    assert figure(lite, "S") == cents(sum(1000 * 1.05 ** (months / 12) for months in range(1, 6)))


def test_a_conversion_is_valued_at_a_paid_to_that_went_back_past_the_cut_over(lite):
    lite.configure(product(on_arrears="paid_up"))
    quarterly = {"issue_date": "2015-03-01", "premium_frequency": "quarterly"}
    lite.load(policy("A", paid_to="2025-03-01", **quarterly), policy("TWIN", paid_to="2024-12-01", **quarterly))
    feed = lite.write("feed.csv", "policy_id,paid_to\nA,2024-12-01\n")
    lite.vade("policy", "payments", feed, "--through", "2025-03-19", "--correction", *BECAUSE)
    assert lite.run()["paid_up"] == 2
    assert figure(lite, "A") == figure(lite, "TWIN")


def test_upgrading_a_current_database_with_a_draft_config_moves_no_date(lite):
    lite.load(policy("A", **BEHIND), as_of=EARLY)
    lite.configure(product(grace_days=90), file="draft.toml")
    lite.vade("--config", "draft.toml", "db", "upgrade")
    lite.vade("verify")
