"""The demo's pensions, their receipts and their funds' prices. One price is missing, so today's pensions wait."""

import random
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from console.demo.book import FAMILY_NAMES, GIVEN_NAMES, Dates, write_rows
from console.demo.cases import Case
from engine.calendars.business_days import DAY, BusinessDays
from engine.calendars.months import add_months, whole_months

MEMBER = Case("B-0200000", "Zehra Altınbaş")
LATE_FUND, LATE_PRICE = "ALT", "late-price.csv"
"""The fund whose last price has not come, and the file that the demo leaves in its folder with that price."""
WAITING = 8

_OTHERS = 40
_STATE_FUND = "KTK"
_FIRST_PRICES = {"HSN": 2.41, "BRC": 1.38, LATE_FUND: 4.95, _STATE_FUND: 1.22}
_YEARS_SAVED = 4, 8, 12  # multiples of four, so that a 29 February has one to be issued on


class _Member(NamedTuple):
    policy_id: str
    holder: str
    issued: date
    shares: dict[str, int]
    monthly: int


def write_members(path: Path, dates: Dates, business_days: BusinessDays) -> None:
    columns = (
        "policy_id product jurisdiction issue_date issue_age holder_name allocation units state_units opening_reserve"
    )
    rows = []
    for place, member in enumerate(_members(dates)):
        months = whole_months(member.issued, dates.cut_over)
        priced_on = business_days.on_or_before(add_months(member.issued, months) - DAY)
        units = {
            fund: round(member.monthly * months * share / 130 / _FIRST_PRICES[fund], 6)
            for fund, share in member.shares.items()
        }
        state_units = round(member.monthly * months * 0.2 / _FIRST_PRICES[_STATE_FUND], 6)
        value = sum(
            held * _price(fund, priced_on, dates) for fund, held in (*units.items(), (_STATE_FUND, state_units))
        )
        figures = _cell(member.shares), _cell(units), state_units, f"{value:.2f}"
        rows.append((member.policy_id, "pension", "TR", member.issued, 30 + place % 20, member.holder, *figures))
    write_rows(path, columns.split(), rows)


def receipts(dates: Dates) -> Iterator[tuple[str, str, date, int, str]]:
    """Each pays a few weeks before an anniversary, and the state adds its part a week later."""
    for member in _members(dates):
        for months in range(whole_months(member.issued, dates.cut_over), whole_months(member.issued, dates.today) + 1):
            paid_on = add_months(member.issued, months) + 4 * DAY
            for kind, day, amount in (
                ("premium", paid_on, member.monthly),
                ("state", paid_on + 7 * DAY, member.monthly * 3 // 10),
            ):
                if day < dates.today:
                    yield f"{member.policy_id}-{kind}-{months}", member.policy_id, day, amount, kind


def write_prices(path: Path, dates: Dates, business_days: BusinessDays) -> None:
    """Writes all but the one that is late, and that one into a file beside it."""
    first, late = dates.cut_over - timedelta(days=40), (business_days.on_or_before(dates.today - DAY), LATE_FUND)
    days = (first + offset * DAY for offset in range((dates.today - first).days))
    rows = [
        (day, fund, f"{_price(fund, day, dates):.6f}")
        for day in days
        if not business_days.why_closed(day)
        for fund in _FIRST_PRICES
    ]
    write_rows(path, ("date", "name", "value"), (row for row in rows if row[:2] != late))
    write_rows(path.with_name(LATE_PRICE), ("date", "name", "value"), (row for row in rows if row[:2] == late))


def _members(dates: Dates) -> Iterator[_Member]:
    """Only those whose anniversary is today hold the late fund, since over a weekend other dates share its price."""
    chance = random.Random(4632)
    for number in range(WAITING + _OTHERS):
        holder = f"{chance.choice(GIVEN_NAMES)} {chance.choice(FAMILY_NAMES)}" if number else MEMBER.holder
        day = dates.today if number < WAITING else dates.today - chance.randrange(6, 27) * DAY
        yield _Member(
            policy_id=f"B-{200_000 + 3 * number:07}",
            holder=holder,
            issued=add_months(day, -12 * chance.choice(_YEARS_SAVED)),
            shares={"HSN": 50, "BRC": 30, LATE_FUND: 20} if number < WAITING else {"HSN": 60, "BRC": 40},
            monthly=chance.choice((1500, 2000, 3000, 5000)),
        )


def _price(fund: str, day: date, dates: Dates) -> float:
    wobble = random.Random(f"{fund} {day}").uniform(-0.008, 0.008)
    return round(_FIRST_PRICES[fund] * (1 + 0.0008 * (day - dates.cut_over).days + wobble), 6)


def _cell(by_fund: dict[str, int] | dict[str, float]) -> str:
    return " ".join(f"{fund}:{number}" for fund, number in by_fund.items())
