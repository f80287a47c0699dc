"""A plan of the user's own, and the state that a custom step keeps."""

import pytest

from tests.support.company import BECAUSE, DAY, policy, product
from tests.support.life import nobody_paid


def with_plan(co, body, parent="Endowment", **settings):
    lines = "".join(f"    {line}\n" for line in body.split("\n"))
    imports = "import os\nfrom engine.anniversary.plans import *\n"
    co.write("mine.py", f"{imports}class Mine({parent}):\n{lines}")
    co.configure(product("mine:Mine", **settings))


def test_an_own_plan_runs_in_the_engines_workers_and_its_source_is_among_the_rules(lite):
    with_plan(lite, "def maturity_benefit(self, *, cover, reserve):\n    return cover * 2 / 3", bonus_rate=0)
    lite.load(policy("A", term_years=10))
    lite.travel("2025-03-12T10:00:00Z")
    with lite.engine():
        lite.hurry(lambda: lite.anniversaries())
    assert lite.anniversaries()["A"]["benefit"] == "66666.67"
    lite.vade("verify")
    with_plan(lite, "pass", bonus_rate=0)
    assert "mine:Mine" in lite.json("rules", "show")["differences"][0]


@pytest.mark.parametrize(
    ("body", "parent", "settings", "cause"),
    [
        ("pass", "Plan", {}, "does not define assumed_premium, bonus"),
        ("pass", "object", {}, "must be a class that extends"),
        ("pass", "Endowment", {"intrest": 1}, "products.plan.intrest: unknown key; the nearest is interest"),
        ("1 / 0", "Endowment", {}, "ZeroDivisionError"),
    ],
)
def test_a_class_that_is_no_whole_plan_is_refused(lite, body, parent, settings, cause):
    with_plan(lite, body, parent, **settings)
    assert cause in lite.vade("policy", "import", lite.write_rows("b.csv", [policy("A")]), "--as-of", DAY, status=2).err


@pytest.mark.parametrize(
    ("result", "cause"),
    [("os._exit(3)", "ended its process"), ("Value(1.5)", "not a Decimal"), ("1 / 0", "ZeroDivision")],
)
def test_whatever_an_own_plan_does_fails_only_its_policy(lite, result, cause):
    usual = "super().value(policy, months, facts)"
    with_plan(
        lite, f"def value(self, policy, months, facts):\n    return {result} if policy.policy_id == 'B' else {usual}"
    )
    lite.load(policy("A"), policy("B"), policy("C"))
    assert lite.run(status=1)["done"] == 2
    assert cause in lite.anniversaries()["B"]["error"]


def test_a_plan_that_forgets_to_return_its_benefit_pays_nothing_out(lite):
    with_plan(lite, "def maturity_benefit(self, *, cover, reserve):\n    cover * 2")
    lite.load(policy("A", term_years=10))
    assert (lite.run(status=1)["failed"], lite.balances()) == (1, {})


def test_state_keeps_its_types_through_a_range_a_conversion_and_a_reversal(co):
    body = """
from decimal import Decimal
work.state["loan"] = work.state.get("loan", Decimal("100.10")) * 2
work.state.setdefault("days", []).append(work.effective_date)
work.post("loan", "interest", work.state["loan"] + work.state["days"][0].day)
"""
    co.add_step(body, on_arrears="paid_up")
    co.load(policy("A", paid_to="2024-06-12", premium_frequency="quarterly"), as_of="2024-01-01")
    nobody_paid(co, DAY)
    co.run("--to", DAY, day="2024-03-12")
    assert (co.policies()["A"]["status"], co.balances()["loan"]) == ("paid_up", "624.60")
    co.vade("reverse", "--date", DAY, *BECAUSE)
    assert (
        co.policies()["A"]["state"]
        == co.json("policy", "show", "A")["state"]
        == {"loan": "200.20", "days": ["2024-03-12"]}
    )


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("work.state['a'] = {1, 2}", "cannot keep"),
        ("work.state['a'] = float('nan')", "cannot keep nan"),
        ("work.state[1] = 2", "keys are text"),
        ("work.state = []", "must be a mapping"),
        ("work.state['a'] = 'x' * 70_000", "limit of 65,536"),
        ("work.state['a'] = 1; raise ValueError('no')", "no"),
    ],
)
def test_state_that_cannot_be_kept_fails_its_step_and_keeps_nothing(lite, statement, cause):
    lite.add_step(statement)
    lite.load(policy("A"))
    (found,) = lite.run(status=1)["causes"]
    assert (found["step"], cause in found["error"], lite.policies()["A"]["state"]) == ("extra", True, None)
