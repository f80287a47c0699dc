"""Short ways to set up and read a policy's life."""

from decimal import Decimal

import pytest

from tests.support.company import policy, product

TURKEY = {"zone": "Europe/Istanbul", "holidays": "TR"}
WITH_NOTICE = {"TR": TURKEY | {"notice_days": 10}}
WITH_TAX = {"TR": TURKEY | {"tax_bands": [{"name": "all", "from_years": 0, "rate": 0.1}]}}
TWO_COUNTRIES = {"TR": TURKEY, "UK": {"zone": "Europe/London"}}


def savings(**settings):
    return product("savings", **{"mortality": None, "bonus_rate": 0} | settings)


def saver(policy_id, **columns):
    """A saver of 12,000 a year, whose first anniversary is on DAY."""
    usual = {"issue_date": "2024-03-12", "term_years": 10, "sum_assured": 0, "premium": 12_000}
    return policy(policy_id, **usual | {"paid_to": "2025-03-12", "opening_reserve": 0} | columns)


def cents(value, within=0.011):
    return pytest.approx(value, abs=within)


def figure(co, key, column="reserve"):
    return float(Decimal(co.policies()[key][column]))


def done(co, key):
    """A policy's done events, as (date, kind)."""
    return [
        (row["effective_date"], row["kind"]) for row in co.export("events", "--policy", key) if row["state"] == "done"
    ]


def items(co):
    return {item["kind"]: item for item in co.attention()}


def nobody_paid(co, through, *options):
    co.vade(
        "policy",
        "payments",
        co.write("empty.csv", "policy_id,paid_to\n"),
        "--through",
        through,
        "--nobody-paid",
        *options,
    )


def receive(co, through, *rows, options=(), status=0):
    """Each row is `id,policy,date,amount,kind`."""
    file = co.write("receipts.csv", "\n".join(["receipt_id,policy_id,received_on,amount,kind", *rows, ""]))
    return co.json("policy", "receipts", file, "--through", through, *options, status=status)


def sync(co, as_of, *rows, options=(), status=0):
    return co.json("policy", "import", co.write_rows("sync.csv", rows), "--as-of", as_of, *options, status=status)


def pension(**settings):
    vesting = [{"from_years": 3, "share": 0.15}, {"from_years": 6, "share": 0.35}]
    usual = {"plan": "unit_linked", "currency": "TRY", "cycle": "monthly", "calendar": [{}], "premium_charge": 0.04}
    return usual | {"monthly_fee": 20, "state_fund": "DEV", "vesting": vesting} | settings


def member(policy_id, **columns):
    """A pension that is three years old on DAY. It holds 100 AAA, 50 BBB and 200 of the state's fund."""
    contract = {"policy_id": policy_id, "product": "plan", "jurisdiction": "TR", "issue_date": "2022-03-12"}
    held = {"allocation": "AAA:75 BBB:25", "units": "AAA:100 BBB:50", "state_units": 200, "opening_reserve": 1900}
    return contract | {"issue_age": 40, "holder_name": "Gül Işık"} | held | columns


def load_values(co, table, *rows, options=()):
    """Each row is `date,name,value`."""
    return co.json("table", "load", table, co.write("values.csv", "\n".join(["date,name,value", *rows, ""])), *options)


def priced(co, day, **prices):
    return load_values(co, "prices", *(f"{day},{fund},{price}" for fund, price in prices.items()))


def working(co, key, step):
    """The lines of a step's sum, in the policy's last anniversary."""
    steps = co.json("policy", "show", key)["anniversaries"][-1]["steps"]
    return next(each["working"] for each in steps if each["name"] == step)
