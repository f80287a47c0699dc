"""Each step's sum, as `vade policy show` writes it."""

import re

import pytest

from tests.support.company import BECAUSE, CUT_OVER, DAY, policy, product
from tests.support.life import WITH_TAX, nobody_paid, receive, saver, savings, working

SUM = re.compile(r"([-−(]*\d[-−+×÷/^%(),.\d ]*) = (−?[\d,.]+\d)")


def sums_in(text):
    """Yields what each sum comes to, and what it is said to."""
    for left, right in SUM.findall(text):
        python = str.maketrans({"−": "-", "×": "*", "÷": "/", "^": "**", ",": "", "%": "/100"})
        yield eval(left.translate(python)), float(right.translate(python))


def test_a_bonus_is_written_from_what_was_stored_whatever_the_config_now_says(lite):
    lite.configure(product(bonus_rate=0.02))
    lite.load(policy("A", sum_assured=500_000, bonus=52_040))
    lite.run()
    lite.configure(product(bonus_rate=0.09))
    assert "bonus 2% × (500,000 + 52,040) = 11,040.80" in lite.vade("policy", "show", "A").out
    lite.vade("reverse", "--date", DAY, *BECAUSE)
    lite.run()
    compared = lite.vade("policy", "compare", "A", "--date", DAY).out
    for line in ("products.plan.bonus_rate: 0.02 -> 0.09", "r1  2% × (", "r2  9% × (500,000 + 52,040) = 49,683.60"):
        assert line in compared


def test_every_sum_of_every_plan_comes_to_what_it_says(lite):
    products = {
        "plan": product(on_arrears="paid_up"),
        "monthly": product("whole_life", cycle="monthly"),
        "credit": product("decreasing_term", loan_rate=0.3, bonus_rate=None),
        "savings": savings(bonus_rate=0.08, cycle="monthly"),
        "received": savings(premiums="received", bonus_rate=0.08),
    }
    lite.configure(products=products, jurisdictions=WITH_TAX)
    book = [
        policy("PLAIN", bonus="1234.56"),
        policy("RAISED"),
        policy("MATURES", term_years=10, cost_basis=35_000),
        policy("STOPS", paid_to="2024-09-12", premium_frequency="monthly"),
        policy("MONTHLY", product="monthly"),
        policy("SINGLE", product="credit", premium_years=1),
        policy("LEVEL", product="credit", issue_date="2006-03-12"),
        saver("SAVES", product="savings"),
        saver("PAYS", product="received"),
    ]
    lite.load(*book, as_of="2024-03-12")
    lite.vade("policy", "endorse", "RAISED", "--set", "sum_assured=150000", "--effective", "2024-06-01", *BECAUSE)
    receive(lite, CUT_OVER, "1,PAYS,2024-05-05,1000.55,premium", "2,PAYS,2024-08-05,200,withdrawal")
    nobody_paid(lite, CUT_OVER)
    lite.run("--to", DAY, day="2024-03-13")
    for each in book:
        found = list(sums_in(lite.vade("policy", "show", each["policy_id"]).out))
        assert working(lite, each["policy_id"], "valuation")
        assert [worked for worked, _ in found] == pytest.approx([said for _, said in found], abs=0.011), each
        assert len(found) >= 2
    assert working(lite, "MATURES", "tax")[0] == "10% × (103,000 − 35,000) = 6,800.00"
    assert working(lite, "LEVEL", "valuation")[0].endswith("held at zero")


def test_a_revised_figure_is_shown_beside_the_sum_that_it_replaced(lite):
    lite.add_step("work.revise('bonus', amount=5, cost=4)", after="bonus")
    lite.load(policy("A"))
    lite.run()
    first, _, *revisions = working(lite, "A", "bonus")
    assert (first, revisions[0]) == ("3% × 100,000 = 3,000.00", "a custom step revised its amount to 5.00")
