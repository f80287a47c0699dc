"""Each plan's rules, on a mortality table so short that the figures can be worked out on paper.

Half of those alive die in each of the first two years, and all in the third. At 25% interest v is 0.8.
"""

from datetime import date
from decimal import Decimal

import pytest

from engine import jsontext
from engine.anniversary.plans import PLANS
from engine.anniversary.plans.life_table import LifeTable, MortalityFile
from engine.anniversary.plans.plan import Facts, Plan, StepFailure, Value
from engine.anniversary.plans.traditional import TraditionalPlan
from engine.anniversary.policy import Increase, Policy, PolicyStatus
from engine.anniversary.premiums import Deposit

TABLE = {40: Decimal("0.5"), 41: Decimal("0.5"), 42: Decimal(1)}
ISSUED, DAY = date(2020, 1, 1), date(2021, 1, 1)
# Over two years: an annuity is 1.4, cover on death 0.56, and on survival 0.16. For life: 1.56 and 0.688.
PREMIUMS = {"endowment": 1000 * 0.72 / 1.4, "term": 1000 * 0.56 / 1.4, "whole_life": 1000 * 0.688 / 1.56, "savings": 0}
# A year on, for life: an annuity is 1.4, and cover 0.72. An endowment's last year: 1, and 0.8.
LATER_PREMIUM = 500 * 0.72 / 1.4
RAISED = {"sum_assured": Decimal(1500), "increases": (Increase(Decimal(500), from_year=1),)}


def plan_of(name, **settings):
    keys = {"plan": name, "currency": "TRY", "mortality": "short", "interest": "0.25", "bonus_rate": "0.3"} | settings
    return PLANS[name](PLANS[name].settings_type.model_validate(keys), {MortalityFile(file="short"): LifeTable(TABLE)})


def policy_of(name, **values):
    contract = {"issue_date": ISSUED, "issue_age": 40, "term_years": None if name == "whole_life" else 2}
    figures = {"sum_assured": Decimal(1000), "bonus": Decimal(0), "premium_months": 0, "status": PolicyStatus.IN_FORCE}
    history = {"increases": (), "earlier_premiums": (), "anniversaries_passed": 0, "carried": {}}
    return Policy(**dict.fromkeys(Policy._fields) | contract | figures | history | values)


def facts(new=(), earlier=()):
    return Facts(DAY, business_days=None, table=None, deposits=new, earlier_deposits=earlier)


def reserve(name, months, new=(), **values):
    return float(plan_of(name).value(policy_of(name, **values), months, facts(new)).reserve)


def paid(amount, month, days=0):
    return Deposit(Decimal(amount), month, days)


def withdrawn(amount, month, days=0):
    return Deposit(-Decimal(amount), month, days, is_withdrawal=True)


def after(policy, value, **values):
    """The policy as an event stores it."""
    carried = jsontext.loads(jsontext.dumps_ours({"plan": value.carried}))
    return policy._replace(reserve=round(value.reserve, 2), carried=carried, **values)


@pytest.mark.parametrize("name", PREMIUMS)
def test_the_premium_that_is_assumed_where_a_file_gave_none(name):
    assert float(plan_of(name).assumed_premium(policy_of(name), 0)) == pytest.approx(PREMIUMS[name])


@pytest.mark.parametrize(
    ("name", "months", "values", "expected"),
    [
        ("endowment", 0, {}, 0),
        ("endowment", 12, {}, 800 - PREMIUMS["endowment"]),
        ("endowment", 12, {"status": PolicyStatus.PAID_UP}, 800),
        ("endowment", 12, {"bonus": Decimal(100)}, 880 - PREMIUMS["endowment"]),
        ("endowment", 12, {"premium_years": 1}, 800),
        ("endowment", 15, {}, 0.75 * 800 + 0.25 * 1000),
        ("endowment", 24, {}, 1000),
        ("term", 12, {}, 400 - PREMIUMS["term"]),
        ("term", 24, {}, 0),
        ("whole_life", 12, {}, 720 - 1.4 * PREMIUMS["whole_life"]),
        ("whole_life", 24, {}, 800 - PREMIUMS["whole_life"]),
        ("savings", 12, {}, 0),
        ("savings", 12, {"new": [paid(100, 0)]}, 125),
        ("savings", 24, {"new": [paid(100, 12)], "reserve": Decimal(125), "anniversaries_passed": 1}, 281.25),
        ("savings", 24, {"reserve": Decimal(100), "anniversaries_passed": 1}, 125),
        ("savings", 12, {"new": [paid(100, 0), paid(100, 6)]}, 125 + 100 * 1.25**0.5),
        ("savings", 12, {"new": [paid(100, 12, days=73)]}, 100 * 1.25**0.2),
        ("savings", 12, {"new": [paid(100, 0), paid(-100, 0)]}, 0),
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
        ("savings", "0.3", "10.01", "10.01"),  # 260.26 at the declared rate, less 250.25
        ("savings", "0.2", "0.00", "0.00"),
    ],
)
def test_bonuses(name, rate, amount, cost):
    plan, policy = plan_of(name, bonus_rate=rate), policy_of(name, bonus=Decimal(100), reserve=Decimal("200.20"))
    bonus = plan.bonus(policy, DAY, 12, plan.value(policy, 12, facts()))
    assert (str(bonus.amount), str(bonus.cost)) == (amount, cost)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("endowment", 500), ("term", None), ("whole_life", 1000 - 1.4 * PREMIUMS["whole_life"] / 0.72), ("savings", 1000)],
)
def test_going_paid_up_after_a_year(name, expected):
    kept = plan_of(name).paid_up_sum(policy_of(name, paid_to=DAY, bonus=Decimal(100)), 12)
    assert (kept and float(kept)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "months", "values", "expected", "net_premium"),
    [
        ("endowment", 0, {}, 0, PREMIUMS["endowment"]),
        ("endowment", 12, {}, 800 - PREMIUMS["endowment"], PREMIUMS["endowment"] + 400),
        ("endowment", 24, {}, 1500, 0),
        ("term", 12, {}, 400 - PREMIUMS["term"], PREMIUMS["term"] + 200),
        ("whole_life", 12, {}, 720 - 1.4 * PREMIUMS["whole_life"], PREMIUMS["whole_life"] + LATER_PREMIUM),
        ("whole_life", 24, {}, 1200 - PREMIUMS["whole_life"] - LATER_PREMIUM, PREMIUMS["whole_life"] + LATER_PREMIUM),
        # Premiums have ended, so a single one buys it.
        ("whole_life", 12, {"premium_years": 1}, 720, 360),
        ("whole_life", 18, {"premium_years": 1}, 0.5 * (720 + 360) + 0.5 * 1200, 360),
        ("whole_life", 24, {"premium_years": 1}, 1200, 0),
    ],
)
def test_an_increase_starts_at_nothing_with_a_net_premium_of_its_own(name, months, values, expected, net_premium):
    value = plan_of(name).value(policy_of(name, **RAISED, **values), months, facts())
    assert (float(value.reserve), float(value.net_premium)) == pytest.approx((expected, net_premium), abs=1e-9)


def test_an_increases_premium_is_assumed_only_from_its_own_year():
    found = [float(plan_of("endowment").assumed_premium(policy_of("endowment", **RAISED), each)) for each in (11, 12)]
    assert found == pytest.approx([PREMIUMS["endowment"], PREMIUMS["endowment"] + 400])


@pytest.mark.parametrize(("months", "amount", "cost"), [(12, "300.00", "216.00"), (24, "450.00", "360.00")])
def test_an_increase_earns_its_first_bonus_a_year_later(months, amount, cost):
    plan, policy = plan_of("whole_life"), policy_of("whole_life", **RAISED)
    bonus = plan.bonus(policy, DAY, months, plan.value(policy, months, facts()))
    assert (str(bonus.amount), str(bonus.cost)) == (amount, cost)


@pytest.mark.parametrize(
    ("name", "months_paid", "expected"),
    [
        ("endowment", 12, 500),
        ("endowment", 18, 750 + 250),
        ("endowment", 24, 1500),
        ("whole_life", 12, (720 - 1.4 * PREMIUMS["whole_life"]) / 0.72),
        ("whole_life", 24, (800 - PREMIUMS["whole_life"]) / 0.8 + (400 - LATER_PREMIUM) / 0.8),
    ],
)
def test_going_paid_up_reduces_each_part_by_its_own_premiums(name, months_paid, expected):
    assert float(plan_of(name).paid_up_sum(policy_of(name, **RAISED), months_paid)) == pytest.approx(expected)


@pytest.mark.parametrize(("values", "net_premium"), [({}, 600), (RAISED, 600 + 400)])
def test_a_given_net_premium_stands_for_the_cover_that_was_taken_over(values, net_premium):
    plan, policy = plan_of("endowment"), policy_of("endowment", net_premium=Decimal(600), **values)
    value = plan.value(policy, 12, facts())
    assert (value.reserve, value.net_premium, plan.assumed_premium(policy, 12)) == (200, net_premium, net_premium)


@pytest.mark.parametrize(
    ("name", "months_paid", "values", "expected"),
    [
        ("endowment", 0, {}, 0),
        ("endowment", 3, {}, 0.25 * (800 - PREMIUMS["endowment"])),
        ("endowment", 12, {}, 800 - PREMIUMS["endowment"]),
        ("endowment", 15, {}, 0.75 * (800 - PREMIUMS["endowment"]) + 0.25 * 1000),
        ("endowment", 15, RAISED, 0.75 * (800 - PREMIUMS["endowment"]) + 0.25 * 1500),
        ("endowment", 15, {"status": PolicyStatus.PAID_UP}, 0.75 * 800 + 0.25 * 1000),
        ("whole_life", 18, {}, 0.5 * (720 - 1.4 * PREMIUMS["whole_life"]) + 0.5 * (800 - PREMIUMS["whole_life"])),
        ("savings", 6, {"reserve": Decimal(100)}, 100 * 1.25**0.5),
    ],
)
def test_the_value_at_paid_to_is_without_the_premium_that_was_missed(name, months_paid, values, expected):
    value = plan_of(name).value_at_paid_to(policy_of(name, **values), months_paid, facts())
    assert float(value.reserve) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "on_arrears", "values", "expected"),
    [
        ("endowment", "paid_up", {}, True),
        ("endowment", "paid_up", {"paid_to": date(2020, 12, 1)}, False),
        ("endowment", "lapse", {}, False),
        ("whole_life", "paid_up", {}, True),
        ("whole_life", "lapse", {}, False),
        ("term", "paid_up", {}, False),
        ("savings", "lapse", {"paid_to": ISSUED, "premium": Decimal(100)}, False),
        ("savings", "lapse", {"paid_to": ISSUED, "reserve": Decimal("0.01")}, True),
        ("savings", "lapse", {"paid_to": date(2020, 2, 1), "premium": Decimal(100)}, True),  # paid, and not yet counted
    ],
)
def test_who_goes_paid_up_and_who_lapses(name, on_arrears, values, expected):
    assert plan_of(name, on_arrears=on_arrears).goes_paid_up(policy_of(name, **{"paid_to": DAY} | values)) is expected


def test_a_withdrawal_says_what_share_of_the_balance_it_took():
    new = [paid(75, 12), withdrawn(50, 12), withdrawn(150, 12)]
    value = plan_of("savings").value(policy_of("savings", reserve=Decimal(100)), 12, facts(new))
    assert (value.reserve, value.withdrawn) == (0, [Decimal("0.25"), 1])


def test_a_withdrawal_stops_earning_on_its_own_day():
    assert reserve("savings", 12, [withdrawn(40, 12, days=73)], reserve=Decimal(100)) == pytest.approx(
        125 - 40 * 1.25**0.2
    )


@pytest.mark.parametrize("taken", [withdrawn("125.01", 12), paid("-125.01", 12)])
def test_a_balance_cannot_be_overdrawn(taken):
    with pytest.raises(StepFailure, match="more than the balance"):
        plan_of("savings").value(policy_of("savings", reserve=Decimal(100)), 12, facts([taken]))


def test_a_later_premium_does_not_excuse_an_overdraft():
    with pytest.raises(StepFailure, match="more than the balance on its day"):
        reserve("savings", 12, [withdrawn(500, 12, days=28), paid(500, 12)], reserve=Decimal(100))


def year_end(plan, policy, deposits):
    value = plan.value(policy, 12, deposits)
    return str(round(value.reserve, 2) + plan.bonus(policy, DAY, 12, value).amount)


@pytest.mark.parametrize(
    ("new", "expected"),
    [([], "1300.00"), ([paid(100, 0)], "1430.00"), ([withdrawn(100, 12, days=73)], f"{1300 - 100 * 1.3**0.2:.2f}")],
)
def test_a_declared_thirty_per_cent_yields_thirty_per_cent(new, expected):
    assert year_end(plan_of("savings"), policy_of("savings", reserve=Decimal(1000)), facts(new)) == expected


def test_twelve_instalments_earn_the_declared_rate_each_from_its_own_date():
    plan, new = plan_of("savings", interest="0.05", bonus_rate="0.08"), [paid(1000, month) for month in range(12)]
    assert year_end(plan, policy_of("savings"), facts(new)) == "12513.89"


def test_so_they_do_when_each_month_is_valued_and_rounded():
    plan, policy = plan_of("savings", cycle="monthly", interest="0.05", bonus_rate="0.08"), policy_of("savings")
    for month in range(11):
        policy = after(
            policy, plan.value(policy, month + 1, facts([paid(1000, month)])), anniversaries_passed=month + 1
        )
    assert year_end(plan, policy, facts([paid(1000, 11)])) == "12513.89"


def test_a_year_that_began_before_the_cut_over_is_worked_back_from_the_balance_given():
    plan = plan_of("savings", cycle="monthly", interest="0.05", bonus_rate="0.08")
    given = 5000 * 1.05 ** (11 / 12) + sum(1000 * 1.05 ** (months / 12) for months in range(1, 12))
    policy = policy_of("savings", reserve=Decimal(f"{given:.2f}"), anniversaries_passed=11)
    deposits = facts([paid(1000, 11)], earlier=[paid(1000, month) for month in range(11)])
    assert float(year_end(plan, policy, deposits)) == pytest.approx(5000 * 1.08 + 12_513.89, abs=0.011)


def test_going_paid_up_in_mid_year_costs_a_balance_none_of_its_interest_or_profit_share():
    plan, policy = plan_of("savings"), policy_of("savings", reserve=Decimal(1000))
    policy = after(policy, plan.value_at_paid_to(policy, 6, facts([paid(100, 0)])), status=PolicyStatus.PAID_UP)
    assert float(plan.value(policy, 12, facts()).reserve) == pytest.approx(1375)
    assert year_end(plan, policy, facts()) == "1430.00"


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
        plan.bonus(policy_of("endowment"), DAY, 12, Value(Decimal(1), Decimal(1), Decimal(1)))


@pytest.mark.parametrize(("parent", "rule"), [(Plan, "paid_up_sum"), (TraditionalPlan, "paid_up_part")])
def test_a_plan_that_leaves_out_a_rule_cannot_be_made(parent, rule):
    with pytest.raises(TypeError, match=f"ends_as.*{rule}"):
        type("Unfinished", (parent,), {})(plan_of("term").settings, {})


# Over two years, a loan at 0% leaves half in the second, and one at 50% leaves 0.6: its payment is 0.9.
@pytest.mark.parametrize(
    ("loan_rate", "months", "values", "cover", "expected"),
    [
        (0, 0, {"premium_years": 1}, 1000, 0),
        (0, 12, {"premium_years": 1}, 500, 0.4 * 500),
        ("0.5", 12, {"premium_years": 1}, 600, 0.4 * 600),
        ("0.5", 6, {"premium_years": 1}, 1000, 0.5 * (400 + 0.16 * 600) + 0.5 * 240),
        (0, 12, {}, 500, 0),  # 200 less a premium of 480 / 1.4
        (0, 3, {}, 1000, 0.75 * 480 / 1.4 + 0.25 * (200 - 480 / 1.4)),
        ("0.5", 24, {"premium_years": 1}, 0, 0),
    ],
)
def test_decreasing_cover_follows_its_loan(loan_rate, months, values, cover, expected):
    plan, policy = plan_of("decreasing_term", loan_rate=loan_rate, bonus_rate=0), policy_of("term", **values)
    value = plan.value(policy, months, facts())
    assert (value.cover, float(value.reserve)) == (cover, pytest.approx(expected))
    assert (plan.bonus(policy, DAY, months, value).amount, plan.paid_up_sum(policy, 12)) == (0, None)


def test_decreasing_cover_takes_no_bonus_rate():
    with pytest.raises(ValueError, match="has no bonus"):
        plan_of("decreasing_term", loan_rate=0)
