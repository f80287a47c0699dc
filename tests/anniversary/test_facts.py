"""Premiums, receipts, cover and cost bases: Vade uses what it was told, and waits or holds for the rest."""

from datetime import date
from decimal import Decimal

import pytest

from tests.support.company import BECAUSE, CUT_OVER, DAY, policy, product
from tests.support.life import TURKEY, WITH_TAX, cents, figure, items, nobody_paid, receive, saver, savings, sync

NEXT_YEAR = "2026-03-12"


def endorse(co, key, change, *options):
    co.vade("policy", "endorse", key, "--set", change, *options, *BECAUSE)


@pytest.mark.parametrize(
    ("frequency", "paid_to", "due_months"),
    [
        ("annual", "2026-03-12", {0: 12}),
        ("half_yearly", "", {0: 6, 6: 6}),
        ("quarterly", "2025-02-20", {0: 3, 3: 3, 6: 3, 9: 2}),
    ],
)
def test_each_instalment_that_is_paid_earns_from_its_due_date(lite, frequency, paid_to, due_months):
    lite.configure(savings())
    lite.load(saver("S", premium_frequency=frequency, paid_to=paid_to))
    lite.run()
    assert figure(lite, "S") == cents(sum(1000 * months * 1.05 ** (1 - due / 12) for due, months in due_months.items()))


def test_next_years_premium_and_frequency_leave_last_years_alone(lite):
    lite.configure(savings())
    lite.load(saver("S", premium_frequency="half_yearly"), as_of="2024-04-01")
    endorse(lite, "S", "premium=24000", "--effective", "2024-09-13")
    sync(lite, CUT_OVER, saver("S", premium=36_000, premium_frequency="annual"))
    lite.run()
    assert (figure(lite, "S"), figure(lite, "S", "cost_basis")) == (cents(6000 * 1.05 + 12_000 * 1.05**0.5), 18_000)


def test_the_rate_that_is_declared_at_the_years_end_is_the_years_yield(lite):
    rates = [{"from": date(2020, 1, 1), "rate": 0.06}, {"from": date(2025, 3, 1), "rate": 0.3}]
    lite.configure(savings(cycle="monthly", bonus_rate=rates))
    lite.load(saver("S", issue_date="2020-03-12", opening_reserve=100_000, premium=0), as_of="2024-03-12")
    lite.vade("run", "--date", "2024-03-13", "--to", DAY)
    assert figure(lite, "S") == 130_000


def test_a_fee_that_a_custom_step_takes_is_not_given_back_as_profit(lite):
    lite.add_step(
        'work.revise("valuation", reserve=work.results["valuation"].reserve - 10)',
        plan="savings",
        cycle="monthly",
        bonus_rate=0.08,
    )
    lite.load(saver("S", issue_date="2020-03-12", opening_reserve=100_000, premium=0), as_of="2024-03-12")
    lite.vade("run", "--date", "2024-03-13", "--to", DAY)
    assert figure(lite, "S") == cents(108_000 - sum(10 * 1.08 ** (months / 12) for months in range(12)), 0.02)


def test_a_revised_profit_share_is_the_same_in_the_letter_and_the_ledger(lite):
    lite.add_step('work.revise("bonus", amount=1500)', after="bonus", plan="savings", bonus_rate=0.08)
    lite.load(saver("S", issue_date="2020-03-12", opening_reserve=100_000, premium=0, language="en"))
    lite.run()
    assert figure(lite, "S") == 106_500
    assert "Balance: 106,500.00" in str(lite.export("outbox"))


def test_a_payment_that_bounces_after_it_was_credited_goes_back_with_its_interest(lite):
    lite.configure(savings(cycle="monthly", grace_days=200))
    lite.load(saver("S", paid_to="2024-06-12"), saver("TWIN", paid_to="2024-04-12"), as_of="2024-03-12")
    lite.vade("run", "--date", "2024-03-13", "--to", "2024-06-12")
    feed = lite.write("feed.csv", "policy_id,paid_to\nS,2024-04-12\n")
    lite.vade("policy", "payments", feed, "--through", "2024-06-20", "--correction", *BECAUSE)
    lite.run(day="2024-07-12")
    assert (figure(lite, "S"), figure(lite, "S", "cost_basis")) == (cents(figure(lite, "TWIN")), 1000)


def test_receipts_are_taken_once_and_a_withdrawal_takes_its_share_of_the_cost_basis(co):
    co.configure(savings(premiums="received"))
    co.load(saver("S", issue_date="2020-03-12", opening_reserve=10_000, cost_basis=9000), as_of="2024-06-01")
    rows = "0,S,2024-03-01,777,", "1,S,2024-05-01,1000,", "2,S,2024-09-12,2000,withdrawal", "3,S,2024-12-12,500,state"
    receive(co, "2025-03-10", *rows)
    assert "known only through 2025-03-10" in co.run(status=1)["causes"][0]["error"]
    assert receive(co, CUT_OVER, *rows)["known"] == 4
    co.run()
    before, taken = 10_500 + 1000 * 1.05 ** (315 / 365), 2000 * 1.05 ** (181 / 365)
    assert figure(co, "S") == cents(before - taken + 500 * 1.05 ** (90 / 365))
    assert figure(co, "S", "cost_basis") == cents(9000 * (1 - taken / before))
    endorse(co, "S", "cost_basis=4500")
    assert figure(co, "S", "cost_basis") == cents(4500 * (1 - taken / before))
    co.vade("verify")


def test_a_late_receipt_earns_from_its_own_date_and_a_preview_of_a_range_takes_each_once(co):
    co.configure(savings(premiums="received", cycle="monthly"))
    co.load(saver("S", issue_date="2024-12-12"), as_of="2024-12-12")
    receive(co, "2025-01-11", "1,S,2024-12-12,1000,")
    co.run(day="2025-01-12")
    receive(co, CUT_OVER, "2,S,2025-01-02,1000,", "3,S,2025-02-12,1000,")
    days = "--date", "2025-02-12", "--to", DAY
    co.vade("run", *days, "--expect", co.json("run", *days, "--dry-run")["digest"])
    years = 31 / 365 + 2 / 12, 41 / 365 + 1 / 12, 28 / 365
    assert figure(co, "S") == cents(sum(1000 * 1.05**each for each in years), 0.02)
    assert [row["taken_on"] for row in co.export("receipts")] == ["2025-01-12", "2025-02-12", DAY]
    assert co.json("policy", "arrears") == []


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ("1,S,2025-01-02,999,", "loaded before with other content"),
        ("2,S,2025-01-02,5,\n2,S,2025-01-02,6,", "another row has this id"),
        ("2,NOBODY,2025-01-02,5,", "unknown policy"),
        ("2,PLAIN,2025-01-02,5,", "premiums = "),
        ("2,S,2025-03-21,5,", "in the future"),
        ("2,S,2025-01-02,-5,withdrawal", "positive"),
        ("2,S,2025-01-02,5.0001,", "decimal places"),
        ("2,S,2025-01-02,5,gift", "not one of the kinds"),
        (",S,2025-01-02,5,", "blank"),
    ],
)
def test_a_bad_receipt_loads_nothing(lite, row, complaint):
    lite.configure(products={"plan": savings(premiums="received"), "plain": product()})
    lite.load(saver("S"), policy("PLAIN", product="plain"))
    receive(lite, CUT_OVER, "1,S,2025-01-02,1000,")
    assert complaint in receive(lite, DAY, "9,S,2025-01-03,1,", row, status=2)["error"]["message"]
    assert len(lite.export("receipts")) == 1


def test_a_skipped_receipt_holds_its_policy_until_that_receipt_loads(lite):
    lite.configure(savings(premiums="received"))
    lite.load(saver("S"), saver("T"))
    receive(lite, CUT_OVER, "1,S,2025-01-02,n/a,", "2,T,2025-01-02,5,", options=["--skip-bad"], status=1)
    receive(lite, DAY, "3,S,2025-03-12,5,")
    assert lite.run(status=1)["held"] == 1
    receive(lite, DAY, "1,S,2025-01-02,5,")
    lite.run()
    assert figure(lite, "S") == figure(lite, "T")


def test_a_receipt_for_an_ended_policy_is_an_item_and_more_than_the_balance_is_a_failure(lite):
    lite.configure(savings(premiums="received"))
    lite.load(saver("GONE"), saver("S"), as_of="2025-01-01")
    lite.vade("policy", "terminate", "GONE", "--date", "2025-02-01", "--cause", "cancelled", *BECAUSE)
    receive(lite, CUT_OVER, "1,GONE,2025-02-05,50,", "2,S,2025-02-05,50,withdrawal")
    assert items(lite)["receipt_after_end"]["subject"] == "GONE"
    assert "more than the balance" in lite.run(status=1)["causes"][0]["error"]


def test_a_maturity_with_a_premium_unpaid_waits_and_is_then_flagged(lite):
    lite.load(policy("A", term_years=10, paid_to="2025-02-12", premium_frequency="monthly"), as_of="2025-03-01")
    assert lite.run(status=1)["waiting"] == 1
    nobody_paid(lite, CUT_OVER)
    assert lite.run()["matured"] == 1
    assert [row["flag"] for row in lite.export("flags")] == ["unpaid_premium"]


def test_a_fall_scales_an_earlier_rise_and_a_correction_makes_it_always_so(lite):
    lite.load(
        policy("UP_DOWN"),
        policy("SCALED", sum_assured=50_000),
        policy("TYPO"),
        policy("ALWAYS", sum_assured=150_000),
        as_of="2024-01-01",
    )
    for key, raised in (("UP_DOWN", 150_000), ("SCALED", 75_000), ("TYPO", 150_000)):
        endorse(lite, key, f"sum_assured={raised}", "--effective", "2024-02-01")
    endorse(lite, "UP_DOWN", "sum_assured=75000", "--effective", "2024-03-01")
    endorse(lite, "TYPO", "sum_assured=150000", "--correction")
    lite.vade("run", "--date", "2024-03-12", "--to", DAY)
    assert figure(lite, "UP_DOWN") == figure(lite, "SCALED")
    assert lite.policies()["TYPO"] == lite.policies()["ALWAYS"] | {"policy_id": "TYPO"}
    assert "reverse" in lite.refusal("policy", "endorse", "TYPO", "--set", "sum_assured=1", "--correction", *BECAUSE)


def test_a_file_never_changes_a_paid_up_sum(lite):
    lite.load(policy("A", status="paid_up", sum_assured=40_000), as_of="2025-01-01")
    assert sync(lite, "2025-02-01", policy("A", status="paid_up"))["kept"] == {"sum_assured": 1}


def test_a_cost_basis_is_named_ahead_and_given_late_outlasts_a_reversal(co):
    co.configure(product(bonus_rate=0), jurisdictions=WITH_TAX)
    assert co.load(policy("A", term_years=11, premium=8000, paid_to="2025-03-12"))["without_cost_basis"] == 1
    co.pay("2025-03-19", A=NEXT_YEAR)
    co.run()
    assert co.attention() == []
    co.travel("2026-02-10T10:00:00Z")
    assert items(co)["no_cost_basis"]["subject"] == "A"
    co.travel("2026-03-12T10:00:00Z")
    assert co.run(day=NEXT_YEAR, status=1)["held"] == 1
    endorse(co, "A", "cost_basis=50000")
    co.vade("reverse", "--date", DAY, *BECAUSE)
    co.vade("run", "--date", DAY, "--to", NEXT_YEAR)
    assert co.anniversaries()["A"]["withheld"] == "4200.00"
    assert co.attention() == []


def test_level_premiums_let_the_cost_basis_be_worked_out(lite):
    lite.configure(product(bonus_rate=0, level_premiums=True), jurisdictions=WITH_TAX)
    lite.load(policy("A", term_years=10, premium=8000, paid_to=DAY))
    lite.run()
    assert lite.anniversaries()["A"]["withheld"] == "2000.00"


def test_a_reserve_that_is_corrected_after_its_month_closed_posts_the_difference(co):
    row = policy("A", issue_date="2015-12-10", opening_reserve=33_000)
    co.load(row, as_of="2025-01-31")
    assert sync(co, "2025-01-31", row | {"opening_reserve": 1})["kept"] == {"opening_reserve": 1}
    sync(co, "2025-01-31", row | {"opening_reserve": 34_000}, options=["--correction"])
    co.vade("period", "close", "2025-01", *BECAUSE)
    january = co.json("period", "report", "2025-01")
    endorse(co, "A", "opening_reserve=99000")
    assert (co.json("period", "report", "2025-01"), co.balances()["reserve"]) == (january, "-65000.00")
    (february,) = co.json("period", "report", "2025-02")["reserves"]
    assert [february[name] for name in ("opening", "movement", "closing")] == ["34000.00", "65000.00", "99000.00"]
    assert co.export("policies", "--to", "2025-01-31")[0]["reserve"] == "34000.00"
    co.vade("verify")


def test_the_book_as_it_stood_is_paid_as_far_as_it_was_then(co):
    co.load(
        policy("A", paid_to="2025-02-12"), policy("GONE", status="lapsed", paid_to="2024-03-12"), as_of="2025-01-31"
    )
    co.pay("2025-02-12", A="2025-03-12")
    co.pay("2025-03-12", A="2025-04-12")
    co.vade("policy", "reinstate", "GONE", "--new-contract", "2025-03-01", *BECAUSE)
    days = "2025-02-11", "2025-02-12", "2025-03-11", "2025-03-12"
    assert [[row["paid_to"] for row in co.export("policies", "--to", day)] for day in days] == [
        ["2025-02-12", "2024-03-12"],
        ["2025-03-12", "2024-03-12"],
        ["2025-03-12", "2025-03-01"],
        ["2025-04-12", "2025-03-01"],
    ]


def test_a_closed_months_book_stands_whatever_is_done_afterwards(co):
    february = {"issue_date": "2015-02-12"}
    co.load(policy("UNDONE", **february), policy("DIES", **february), policy("RAISED", **february), as_of="2025-01-31")
    co.run(day="2025-02-12")
    co.vade("period", "close", "2025-02", *BECAUSE)
    stood, report = co.export("policies", "--to", "2025-02-28"), co.json("period", "report", "2025-02")
    assert stood == co.export("policies")
    co.vade("reverse", "--date", "2025-02-12", "--policy", "UNDONE", *BECAUSE)
    co.vade("policy", "terminate", "DIES", "--date", "2024-12-01", "--cause", "death", *BECAUSE)
    endorse(co, "RAISED", "sum_assured=200000")
    co.load(policy("LATE", issue_date="2015-12-10", opening_reserve=500), as_of="2025-02-15")
    assert (co.export("policies", "--to", "2025-02-28"), co.json("period", "report", "2025-02")) == (stood, report)
    (march,) = co.json("period", "report", "2025-03")["reserves"]
    assert (march["opening"], march["taken_over"]) == (report["reserves"][0]["closing"], "500.00")
    assert Decimal(march["closing"]) == sum(Decimal(row["reserve"]) for row in co.export("policies"))
    assert {(row["product"], row["jurisdiction"]) for row in co.export("journal")} == {("plan", "TR")}


def test_a_death_from_before_the_cut_over_posts_at_the_cut_over_and_can_be_undone_twice(lite):
    lite.load(policy("A"))
    for _ in range(2):
        lite.vade("policy", "terminate", "A", "--date", "2025-02-01", "--cause", "death", *BECAUSE)
        lite.vade("policy", "reinstate", "A", *BECAUSE)
    assert ({row["posting_date"] for row in lite.export("journal")}, lite.balances()) == ({CUT_OVER}, {})
    assert lite.run()["done"] == 1
    lite.vade("verify")


def test_one_contracts_own_calendar_applies_from_its_date_and_is_explained(co):
    co.load(policy("A", issue_date="2015-03-09"), policy("B", issue_date="2015-03-09"), as_of="2024-01-01")
    endorse(co, "A", "roll=following", "--effective", "2024-06-01")
    # An empty date is quick on SQLite, so there one range goes across the endorsement.
    ranges = [("2024-03-01", "2024-03-15"), ("2025-03-01", DAY)] if co.postgresql_url else [("2024-03-01", DAY)]
    for days in (("--date", first, "--to", last) for first, last in ranges):
        co.vade("run", *days, "--expect", co.json("run", *days, "--dry-run")["digest"])
    dates = [(row["policy_id"], row["effective_date"]) for row in co.export("anniversaries")]
    assert dates == [("A", "2024-03-09"), ("B", "2024-03-09"), ("B", "2025-03-09"), ("A", "2025-03-10")]
    assert "own rule from 2024-06-01" in co.vade("policy", "show", "A").out
    assert "not one of its rules" in co.refusal("policy", "endorse", "A", "--set", "roll=sideways", *BECAUSE)
    co.vade("verify")


def test_an_instalment_that_was_paid_late_and_bounces_loses_only_the_interest_that_it_had(lite):
    lite.configure(savings(cycle="monthly", grace_days=200))
    lite.load(saver("S", paid_to="2024-03-12"), as_of="2024-03-12")
    lite.vade("run", "--date", "2024-03-13", "--to", "2024-05-12")
    lite.pay("2024-06-01", S="2024-04-12")
    lite.run(day="2024-06-12")
    feed = lite.write("feed.csv", "policy_id,paid_to\nS,2024-03-12\n")
    lite.vade("policy", "payments", feed, "--through", "2024-06-20", "--correction", *BECAUSE)
    lite.run(day="2024-07-12")
    assert figure(lite, "S") == cents(0)


def test_a_wrong_receipt_is_replaced_by_a_correction_once_no_anniversary_has_it(co):
    co.configure(savings(premiums="received"))
    co.load(saver("S", opening_reserve=10_000, cost_basis=5000), as_of="2024-03-12")
    receive(co, CUT_OVER, "1,S,2025-01-02,5000,withdrawal")
    co.run()
    mended, options = "1,S,2025-01-02,0,withdrawal", ["--correction", *BECAUSE]
    assert "reverse that first" in receive(co, CUT_OVER, mended, options=options, status=2)["error"]["message"]
    co.vade("reverse", "--date", DAY, *BECAUSE)
    assert receive(co, CUT_OVER, mended, options=options)["corrected"] == 1
    co.run()
    assert (figure(co, "S"), figure(co, "S", "cost_basis")) == (10_500, 5000)
    assert co.export("audit")[-2]["detail"]["replaced"][0]["amount"] == 500_000
    co.vade("verify")


def test_no_receipt_is_stranded_when_its_policy_ends(lite):
    lite.configure(savings(premiums="received"))
    lite.load(saver("ENDS"), saver("EARLY", term_years=1), saver("LATE", term_years=1))
    receive(lite, "2025-03-19", "1,ENDS,2025-03-13,500,", "2,ENDS,2025-03-19,70,", "3,EARLY,2025-03-14,9,")
    lite.run()
    (ended,) = lite.json("policy", "terminate", "ENDS", "--date", "2025-03-18", "--cause", "surrender", *BECAUSE)
    receive(lite, "2025-03-19", "4,LATE,2025-03-05,7000,")
    assert ended["uncredited"] == "500.00"
    assert sorted(each["subject"] for each in lite.json("policy", "contradictions", status=1)) == ["2", "3", "4"]


def test_a_given_net_premium_is_for_the_cover_that_was_handed_over(lite):
    lite.load(policy("A", net_premium=2935), policy("TWIN", net_premium=2935))
    endorse(lite, "A", "sum_assured=200000", "--effective", CUT_OVER)
    lite.run()
    assert figure(lite, "A") == figure(lite, "TWIN")


def test_a_closed_month_keeps_a_policy_under_its_product(lite):
    lite.configure(products={"plan": product(), "dollars": product(currency="USD")})
    lite.load(policy("A", issue_date="2015-12-10"), as_of="2025-02-10")
    lite.vade("period", "close", "2025-02", *BECAUSE)
    assert "2025-02, which is closed" in lite.refusal("policy", "endorse", "A", "--set", "product=dollars", *BECAUSE)


def test_the_letter_gives_the_cover_of_a_plan_whose_death_benefit_is_not_the_sum_assured(lite):
    lite.write(
        "growing.py",
        "from engine.anniversary.plans.term import TermCover\n"
        "class Growing(TermCover):\n"
        "    def death_benefit(self, year, term_years):\n"
        "        return year + 1\n",
    )
    lite.configure(product("growing:Growing", bonus_rate=0))
    lite.load(policy("A", language="en"))
    lite.run()
    assert "Cover for this policy year: 1,100,000.00" in str(lite.export("outbox"))


@pytest.mark.parametrize(
    ("then", "now", "rises_on"), [("following", "none", "2024-03-11"), ("none", "following", "2024-03-10")]
)
def test_a_new_calendar_rule_does_not_move_the_year_of_a_past_rise(lite, then, now, rises_on):
    """9 March 2024 is a Saturday."""

    def rolling(roll):
        return product(calendar=[{"roll": roll}])

    lite.configure(products={"plan": rolling(then), "same": rolling(then)})
    lite.load(
        policy("A", issue_date="2015-03-09"),
        policy("TWIN", issue_date="2015-03-09", product="same"),
        as_of="2024-03-01",
    )
    for key in ("A", "TWIN"):
        endorse(lite, key, "sum_assured=200000", "--effective", rises_on)
    lite.vade("run", "--date", "2024-03-09", "--to", "2024-03-11")
    lite.configure(products={"plan": rolling(now), "same": rolling(then)})
    lite.vade("run", "--date", "2025-03-09", "--to", "2025-03-10")
    assert [figure(lite, "A", name) for name in ("reserve", "bonus")] == [
        figure(lite, "TWIN", name) for name in ("reserve", "bonus")
    ]


def test_the_single_premium_for_a_late_rise_is_not_taxed_as_a_gain(lite):
    lite.configure(product(bonus_rate=0), jurisdictions=WITH_TAX)
    lite.load(policy("A", term_years=10, premium_years=5, cost_basis=1, paid_to="2020-03-12"), as_of="2024-03-01")
    endorse(lite, "A", "sum_assured=200000", "--effective", "2024-03-12")
    lite.run(day="2024-03-12")
    endorse(lite, "A", "cost_basis=60000")
    lite.run()
    assert float(lite.anniversaries()["A"]["withheld"]) == cents(0.1 * (200_000 - 60_000 - 100_000 / 1.05))
    assert "estimated_cost_basis" in [row["flag"] for row in lite.export("flags")]


@pytest.mark.parametrize(("day", "withheld", "flags"), [("2024-03-13", "7500.00", 0), ("2024-03-14", "5500.00", 1)])
def test_a_rise_has_a_single_premium_only_if_no_instalment_can_pay_for_it(lite, day, withheld, flags):
    lite.configure(product(bonus_rate=0), jurisdictions=WITH_TAX)
    lite.load(policy("A", term_years=10, premium=5000, cost_basis=45000, paid_to="2025-03-12"), as_of="2024-03-12")
    endorse(lite, "A", "sum_assured=120000", "--effective", day)
    lite.run()
    assert (lite.anniversaries()["A"]["withheld"], len(lite.export("flags"))) == (withheld, flags)


def test_level_premiums_do_not_say_when_a_paid_up_policy_stopped_paying(lite):
    lite.configure(product(level_premiums=True), jurisdictions=WITH_TAX)
    paid_up = {"term_years": 10, "status": "paid_up", "premium": 4000}
    lite.load(policy("UNKNOWN", paid_to="", **paid_up), policy("KNOWN", paid_to="2020-03-12", **paid_up))
    assert "UNKNOWN" in items(lite)["no_cost_basis"]["summary"]
    assert (lite.run(status=1)["held"], lite.anniversaries()["KNOWN"]["state"]) == (1, "done")


def test_a_rerun_in_a_reopened_month_posts_with_its_reversal_and_not_beside_the_original(co):
    co.load(policy("A", term_years=10), policy("LATER"))
    co.run("--policy", "A")
    co.travel("2025-04-10T10:00:00Z")
    co.vade("period", "close", "2025-03", "--force", *BECAUSE)
    march = co.json("period", "report", "2025-03")["accounts"]
    co.vade("reverse", "--date", DAY, *BECAUSE)
    co.run("--policy", "LATER")
    co.vade("period", "reopen", "2025-03", *BECAUSE)
    co.run()
    co.vade("policy", "terminate", "LATER", "--date", "2025-03-15", "--cause", "death", *BECAUSE)
    assert co.json("period", "report", "2025-03")["accounts"] == march
    co.vade("verify")


def test_a_comparison_dates_a_contract_by_its_own_rule(lite):
    lite.configure(jurisdictions={"TR": TURKEY | {"extra_holidays": [date(2025, 3, 12)]}})
    other = lite.write("other.toml", (lite.folder / "config.toml").read_text())
    lite.configure()
    lite.load(policy("A"))
    endorse(lite, "A", "roll=following", "--effective", CUT_OVER)
    (found,) = lite.run("--dry-run", "--compare", other)["compare"]["policies"]
    assert (found["date_before"], found["date_after"]) == (DAY, "2025-03-13")
