from datetime import date

import pytest

from tests.support.company import BECAUSE, DAY, policy, product


def test_new_rules_are_adopted_on_first_use_with_their_difference(co):
    co.load(policy("A"))
    co.configure(product(bonus_rate=0.04))
    assert co.json("rules", "show")["state"] == "new"
    co.run()
    adopted = [row for row in co.export("audit") if row["action"] == "rules adopt"][-1]
    assert adopted["detail"]["changes"] == ["products.plan.bonus_rate: 0.03 -> 0.04"]
    assert co.anniversaries()["A"]["rules"] == adopted["subject"]


def test_superseded_rules_do_no_work_until_adopted_on_purpose(co):
    co.load(policy("A"), policy("B"))
    co.configure(product(bonus_rate=0.04))
    co.run("--policy", "A")
    co.configure()
    assert "vade rules adopt" in co.refusal("run", "--date", DAY)
    assert co.run("--dry-run")["done"] == 1
    co.vade("rules", "adopt", *BECAUSE)
    co.run()
    assert co.anniversaries()["B"]["bonus_added"] == "3000.00"


def test_what_changes_no_rule_changes_no_fingerprint(lite):
    before = lite.json("rules", "show")["fingerprint"]
    lite.configure(product(bonus_rate="0.030", grace_days=30), anniversary={"catch_up_days": 3})
    assert lite.json("rules", "show")["fingerprint"] == before
    lite.write("templates/letter.en.txt", "Another\nletter")
    assert lite.json("rules", "show")["fingerprint"] != before


@pytest.mark.parametrize(("roll", "moved_to"), [("following", "2025-03-13"), ("preceding", "2025-03-11")])
def test_a_new_holiday_moves_what_is_owed_and_loses_none(co, roll, moved_to):
    rolling = product(calendar=[{"roll": roll}])
    co.configure(rolling)
    co.load(policy("DONE"), policy("UNTRIED"), policy("WAITS", paid_to="2025-02-01"), as_of="2025-02-15")
    co.run("--policy", "DONE", "--policy", "WAITS", status=1)
    co.configure(
        rolling,
        jurisdictions={"TR": {"zone": "Europe/Istanbul", "holidays": "TR", "extra_holidays": [date(2025, 3, 12)]}},
    )
    assert co.run()["done"] == 0
    assert {item["effective_date"] for item in co.attention()} == {"2025-03-04", moved_to}  # a lapse never rolls
    co.pay("2025-03-19", WAITS="2026-03-12")
    co.run(day=moved_to)
    assert {key: row["effective_date"] for key, row in co.anniversaries().items()} == {
        "DONE": DAY,
        "UNTRIED": moved_to,
        "WAITS": moved_to,
    }
    co.vade("verify")


@pytest.mark.parametrize(
    ("products", "cause"),
    [
        ({"plan": product(cycle="monthly")}, "products.plan.cycle cannot change"),
        ({"plan": product(currency="EUR")}, "products.plan.currency cannot change"),
        ({"renamed": product()}, 'no product "plan"'),
    ],
)
def test_rules_that_do_not_fit_the_book_are_refused(lite, products, cause):
    lite.load(policy("A"))
    lite.configure(products=products)
    assert cause in lite.refusal("run", "--date", DAY)
    assert cause in lite.refusal("run", "--date", DAY, "--dry-run")
