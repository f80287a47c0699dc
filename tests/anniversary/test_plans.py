"""Each plan's rules, on a mortality table so short that the figures can be worked out on paper.

Half of those alive die in each of the first two years, and all in the third. At 25% interest v is 0.8.
"""

from datetime import date
from decimal import Decimal

import pytest

from engine.anniversary.plans import PLANS
from engine.anniversary.plans.plan import Plan, StepFailure
from engine.anniversary.plans.traditional import TraditionalPlan
from engine.anniversary.policy import Policy, PolicyStatus

TABLE = {40: Decimal("0.5"), 41: Decimal("0.5"), 42: Decimal(1)}
ISSUED, DAY = date(2020, 1, 1), date(2021, 1, 1)
# Over two years: an annuity is 1.4, cover on death 0.56, and on survival 0.16. For life: 1.56 and 0.688.
PREMIUMS = {"endowment": 1000 * 0.72 / 1.4, "term": 1000 * 0.56 / 1.4, "whole_life": 1000 * 0.688 / 1.56, "savings": 0}


def plan_of(name, **settings):
    keys = {"plan": name, "currency": "TRY", "mortality": "short", "interest": "0.25", "bonus_rate": "0.3"} | settings
    return PLANS[name](PLANS[name].settings_type.model_validate(keys), {"short": TABLE})


def policy_of(name, **values):
    contract = {"issue_date": ISSUED, "issue_age": 40, "term_years": None if name == "whole_life" else 2}
    figures = {"sum_assured": Decimal(1000), "bonus": Decimal(0), "premium_months": 0, "status": PolicyStatus.IN_FORCE}
    return Policy(**dict.fromkeys(Policy._fields) | contract | figures | values)


def reserve(name, months, *, paying=True, **values):
    policy = policy_of(name, **values)
    value = plan_of(name).value(policy, months, sum_assured=policy.sum_assured, paying=paying, months_paid=months)
    return float(value.reserve)


@pytest.mark.parametrize("name", PLANS)
def test_the_premium_that_is_assumed_where_a_file_gave_none(name):
    assert float(plan_of(name).assumed_premium(policy_of(name))) == pytest.approx(PREMIUMS[name])


@pytest.mark.parametrize(
    ("name", "months", "values", "expected"),
    [
        ("endowment", 0, {}, 0),
        ("endowment", 12, {}, 800 - PREMIUMS["endowment"]),
        ("endowment", 12, {"paying": False}, 800),
        ("endowment", 12, {"bonus": Decimal(100)}, 880 - PREMIUMS["endowment"]),
        ("endowment", 12, {"premium_years": 1}, 800),
        ("endowment", 15, {}, 0.75 * 800 + 0.25 * 1000),
        ("endowment", 24, {}, 1000),
        ("term", 12, {}, 400 - PREMIUMS["term"]),
        ("term", 24, {}, 0),
        ("whole_life", 12, {}, 720 - 1.4 * PREMIUMS["whole_life"]),
        ("whole_life", 24, {}, 800 - PREMIUMS["whole_life"]),
        ("savings", 12, {}, 0),
        ("savings", 12, {"premium": Decimal(100)}, 125),
        ("savings", 24, {"premium": Decimal(100), "reserve": Decimal(125), "premium_months": 12}, 281.25),
        ("savings", 24, {"premium": Decimal(100), "reserve": Decimal(100), "premium_months": 24}, 125),
    ],
)
def test_reserves(name, months, values, expected):
    assert reserve(name, months, **values) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "status", "expected"),
    [
        ("endowment", PolicyStatus.IN_FORCE, 800 - PREMIUMS["endowment"]),
        ("endowment", PolicyStatus.PAID_UP, 800),
        ("savings", PolicyStatus.IN_FORCE, 0),
    ],
)
def test_opening_reserves(name, status, expected):
    assert float(plan_of(name).opening_reserve(policy_of(name, status=status), 12)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "rate", "amount", "cost"),
    [
        ("endowment", "0.3", "330.00", "264.00"),
        ("whole_life", "0", "0.00", "0.00"),
        ("savings", "0.3", "10.01", "10.01"),
        ("savings", "0.2", "0.00", "0.00"),
    ],
)
def test_bonuses(name, rate, amount, cost):
    figures = {"sum_assured": Decimal(1000), "reserve": Decimal("200.10"), "assurance": Decimal("0.8")}
    bonus = plan_of(name, bonus_rate=rate).bonus(policy_of(name, bonus=Decimal(100)), DAY, **figures)
    assert (str(bonus.amount), str(bonus.cost)) == (amount, cost)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("endowment", 500), ("term", None), ("whole_life", 1000 - 1.4 * PREMIUMS["whole_life"] / 0.72), ("savings", 1000)],
)
def test_going_paid_up_after_a_year(name, expected):
    kept = plan_of(name).paid_up_sum(policy_of(name, paid_to=DAY, bonus=Decimal(100)), 12)
    assert (kept and float(kept)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "status", "benefit"),
    [("endowment", "matured", 1100), ("term", "expired", 0), ("whole_life", None, 0), ("savings", "matured", 34)],
)
def test_the_end_of_the_term(name, status, benefit):
    plan = plan_of(name)
    assert [plan.status_at_term(*when) for when in ((2, 23), (2, 24), (None, 999))] == [None, status, None]
    assert plan.maturity_benefit(cover=Decimal(1100), reserve=Decimal(34)) == benefit


def test_an_age_or_a_date_that_the_basis_lacks_fails_the_step():
    with pytest.raises(StepFailure, match="no mortality rate for age 39"):
        reserve("endowment", 12, issue_age=39)
    plan = plan_of("endowment", bonus_rate=[{"from": date(2022, 1, 1), "rate": 0}])
    with pytest.raises(StepFailure, match="no bonus rate for 2021-01-01"):
        plan.bonus(policy_of("endowment"), DAY, sum_assured=1, reserve=1, assurance=1)


@pytest.mark.parametrize("parent", [Plan, TraditionalPlan])
def test_a_plan_that_leaves_out_a_rule_cannot_be_made(parent):
    with pytest.raises(TypeError, match=r"ends_as.*paid_up_sum"):
        type("Unfinished", (parent,), {})(plan_of("term").settings, {})
