"""The unit-linked plan's rules, at prices so round that the figures can be worked out on paper.

On the day of dealing AAA costs 8, BBB 4 and the state's fund 2. Before the anniversary they cost 10, 20 and 3.
"""

from datetime import date
from decimal import Decimal

import pytest

from engine.anniversary.plans import BadColumn, Facts, StepFailure, UnitLinked, funds
from engine.anniversary.policy import Policy
from engine.anniversary.premiums import Receipt, ReceiptKind
from engine.calendars.business_days import BusinessDays
from engine.config.anniversary import Jurisdiction
from engine.tabular.cell_parser import CellParser

DEALT, FRIDAY, MONDAY = date(2025, 3, 3), date(2025, 3, 7), date(2025, 3, 10)
PRICES = {DEALT: {"AAA": 8, "BBB": 4, "DEV": 2, "ODD": 3}, FRIDAY: {"AAA": 10, "BBB": 20, "DEV": 3, "ODD": 1}}
WEEKDAYS = BusinessDays("TR", Jurisdiction(zone="Europe/Istanbul"))
VESTING = [{"from_years": 3, "share": "0.15"}, {"from_years": 6, "share": "0.35"}, {"from_years": 10, "share": "0.6"}]


def plan_of(**settings):
    keys = {"plan": "unit_linked", "currency": "TRY", "cycle": "monthly", "state_fund": "DEV"} | settings
    return UnitLinked(UnitLinked.settings_type.model_validate(keys), {})


def policy_of(issue_age=40, reserve=Decimal(1), carried=None, **columns):
    extra = {"allocation": "AAA:75 BBB:25", "units": "AAA:100 BBB:50", "state_units": "200"} | columns
    values = {"issue_age": issue_age, "extra": extra, "reserve": reserve, "carried": carried or {}}
    return Policy(**dict.fromkeys(Policy._fields) | values | {"earlier_columns": ()})


def value_of(plan, policy, *money, months=13):
    receipts = [Receipt("R", DEALT, Decimal(amount), ReceiptKind(kind), DEALT) for kind, amount in money]
    facts = Facts(MONDAY, WEEKDAYS, lambda table, fund, day: Decimal(PRICES[day][fund]), receipts=receipts)
    return plan.value(policy, months, facts)


@pytest.mark.parametrize(
    ("settings", "money", "units", "state_units", "reserve"),
    [
        ({}, [], "AAA:100 BBB:50", "200", 1000 + 1000 + 600),
        ({}, [("premium", 320)], "AAA:130 BBB:70", "200", 1300 + 1400 + 600),
        ({"premium_charge": "0.2"}, [("premium", 400)], "AAA:130 BBB:70", "200", 3300),
        ({"premium_charge": "0.2"}, [("premium", -400)], "AAA:70 BBB:30", "200", 700 + 600 + 600),
        ({"premium_charge": "0.2"}, [("state", 100)], "AAA:100 BBB:50", "250", 2000 + 750),
        ({}, [("premium", -832)], "AAA:18", "200", 780),  # 22 AAA are left, and 4 make up for 2 BBB
        ({}, [("premium", -2000), ("premium", 2000)], "AAA:100 BBB:50", "200", 2600),
        ({}, [("state", -100)], "AAA:100 BBB:50", "150", 2000 + 450),
        ({}, [("withdrawal", 250)], "AAA:75 BBB:37.5", "200", 750 + 750 + 600),
        ({}, [("withdrawal", 1000)], "", "200", 600),
        ({"monthly_fee": 20}, [], "AAA:99 BBB:49.5", "200", 2580),
        ({"monthly_fee": 20, "cycle": "annual"}, [], "AAA:88 BBB:44", "200", 2360),
        ({"monthly_fee": 2500}, [], "", "200", 600),
    ],
)
def test_dealing_the_fee_and_the_value(settings, money, units, state_units, reserve):
    value = value_of(plan_of(**settings), policy_of(), *money)
    assert (value.columns, value.reserve) == ({"units": units, "state_units": state_units}, reserve)


@pytest.mark.parametrize(("amount", "units"), [("2", "0.666667"), ("1", "0.333333"), ("0.0000015", "0.000001")])
def test_units_are_rounded_half_up_to_six_places(amount, units):
    value = value_of(plan_of(), policy_of(allocation="ODD:100", units=""), ("premium", amount))
    assert value.columns["units"] == f"ODD:{units}"


@pytest.mark.parametrize(
    ("money", "cause"),
    [
        (("withdrawal", "1000.01"), "own funds were worth 1,000.00"),
        (("premium", -1000), "own funds short by 187.50"),  # 12.5 BBB too many, and 6.25 AAA left
        (("state", -402), "state's fund short by 3.00"),
    ],
)
def test_nothing_is_sold_that_is_not_held(money, cause):
    with pytest.raises(StepFailure, match=cause):
        value_of(plan_of(), policy_of(), money)


@pytest.mark.parametrize(
    ("issue_age", "months", "vested", "flags"),
    [
        (30, 35, 2000, []),
        (30, 36, 2090, ["vesting_step"]),
        (30, 37, 2090, []),
        (30, 72, 2210, ["vesting_step"]),
        (30, 120, 2360, ["vesting_step"]),
        (60, 119, 2210, []),
        (60, 120, 2600, ["vesting_step", "retirement_eligible"]),
        (40, 191, 2360, []),
        (40, 192, 2600, ["vesting_step", "retirement_eligible"]),
        (40, 193, 2600, []),
    ],
)
def test_vesting_and_retirement(issue_age, months, vested, flags):
    plan = plan_of(vesting=VESTING, retirement={"years": 10, "age": 56})
    value = value_of(plan, policy_of(issue_age), months=months)
    assert (value.reserve - value.unvested, value.flags) == (vested, flags)


def test_a_condition_that_a_change_of_rules_meets_is_flagged_once():
    before = value_of(plan_of(), policy_of(), months=200)
    plan = plan_of(retirement={"years": 10, "age": 56})
    then = value_of(plan, policy_of(carried={"plan": before.carried}), months=201)
    later = value_of(plan, policy_of(carried={"plan": then.carried}), months=202)
    assert (then.flags, later.flags) == (["vesting_step", "retirement_eligible"], [])


@pytest.mark.parametrize(
    ("policy", "column"),
    [
        (policy_of(allocation=""), "allocation"),
        (policy_of(reserve=None), "opening_reserve"),
        (policy_of(units="", state_units="0"), "units"),
    ],
)
def test_a_policy_that_does_not_suit(policy, column):
    with pytest.raises(BadColumn) as fault:
        plan_of().check(policy)
    assert fault.value.column == column


@pytest.mark.parametrize(
    "cell", ["AAA:60 BBB:40", "BBB:40;AAA:60", "AAA: 60%, BBB: 40%", "AAA=%60,0 BBB=%40", "AAA:60,BBB:40 CCC:0"]
)
def test_an_allocation_as_people_write_it(cell):
    assert funds.read_allocation(cell, CellParser().measure) == "AAA:60 BBB:40"


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("AAA:60 BBB:30", "totals 90"),
        ("AAA:0.6 BBB:0.4", "totals 1,"),
        ("AAA:60 AAA:40", "twice"),
        ("AAA:140 BBB:-40", "negative"),
        ("AAA", "like AAA:60"),
        ("AAA:66,667 BBB:33,333", "could be"),
    ],
)
def test_an_allocation_that_will_not_do(cell, cause):
    with pytest.raises(ValueError, match=cause):
        funds.read_allocation(cell, CellParser().measure)
