"""A believable book of policies for any day, written as a file for the real import."""

import csv
import random
from calendar import isleap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from engine.calendars.months import add_months, whole_months

GIVEN_NAMES = (
    "Ahmet", "Ali", "Aslı", "Ayşe", "Barış", "Burak", "Can", "Ceren", "Deniz", "Ebru", "Elif", "Emre", "Esra", "Fatma",
    "Gökhan", "Gül", "Hakan", "Hülya", "Işıl", "İbrahim", "İpek", "Kemal", "Leyla", "Mehmet", "Melek", "Murat", "Oğuz",
    "Ömer", "Özge", "Selin", "Serkan", "Şule", "Tolga", "Umut", "Yasemin", "Zeynep", "Çağla",
)  # fmt: skip
FAMILY_NAMES = (
    "Acar", "Aksoy", "Arslan", "Aydın", "Bulut", "Çelik", "Çetin", "Demir", "Doğan", "Erdem", "Güler", "Güneş", "Işık",
    "İnan", "Kaplan", "Kara", "Kaya", "Keskin", "Kılıç", "Koç", "Kurt", "Özdemir", "Özkan", "Öztürk", "Polat", "Şahin",
    "Şimşek", "Tekin", "Ünal", "Yalçın", "Yavuz", "Yıldırım", "Yıldız", "Yılmaz",
)  # fmt: skip
AGENCIES = ("IST-01", "IST-02", "ANK-01", "IZM-01", "BRS-01")
CLOSED_AGENCY = "ANK-09"
LEAP_DAY, LEAP_POLICY, LEAP_HOLDER = date(2020, 2, 29), "P-0100003", "Nilüfer Karaca"
FAILURES = 12

_STOP_PAYING = 0.04
_ONE_IN = 3
"""So many policies fall due on the missed date, as if they had been sold in one drive, that its run can be watched."""


class Row(NamedTuple):
    """A row of a policy file."""

    policy_id: str
    product: str
    issue_date: date
    issue_age: int
    term_years: int | None
    sum_assured: int
    holder_name: str
    agency: str
    jurisdiction: str = "TR"
    language: str = "tr"
    premium: int | None = None
    bonus: str | None = None
    opening_reserve: str | None = None
    cost_basis: int | None = None
    paid_to: date | None = None
    notice_served_on: date | None = None


@dataclass(frozen=True, slots=True)
class Dates:
    today: date

    @property
    def cut_over(self) -> date:
        """Early enough for a month of history, and for a month's end before the dates that are left to the operator."""
        return min(self.closed_through - timedelta(days=2), self.today - timedelta(days=31))

    @property
    def closed_through(self) -> date:
        return (self.missed - timedelta(days=1)).replace(day=1) - timedelta(days=1)

    @property
    def failed(self) -> date:
        return self._not_leap(self.today - timedelta(days=2))

    @property
    def missed(self) -> date:
        """Too old for the engine to catch up, so it waits for a preview and a launch."""
        return self._not_leap(self.today - timedelta(days=5))

    @property
    def pilot_cut_over(self) -> date:
        """Before the last 1 March that stood in for a 29 February."""
        year = self.cut_over.year - (self.cut_over.month < 3)
        return date(year - isleap(year), 2, 1)

    @staticmethod
    def _not_leap(day: date) -> date:
        return day - timedelta(days=1) if (day.month, day.day) == (2, 29) else day


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(rows)


def leap_policy(dates: Dates) -> Row:
    return Row(
        policy_id=LEAP_POLICY,
        product="endowment",
        issue_date=LEAP_DAY,
        issue_age=34,
        term_years=dates.today.year - LEAP_DAY.year + 14,
        sum_assured=500_000,
        premium=19_500,
        bonus="52040",
        cost_basis=19_500 * (dates.today.year + 2 - LEAP_DAY.year),
        paid_to=date(dates.today.year + 2, 2, 28),
        holder_name=LEAP_HOLDER,
        agency=AGENCIES[0],
    )


def policies(dates: Dates, size: int) -> Iterator[Row]:
    chance = random.Random(1502)
    failing = set(chance.sample(range(1, size), FAILURES))
    for number in range(1, size):
        product = chance.choices(("endowment", "whole_life", "term", "savings"), (50, 20, 26, 4))[0]
        issued = dates.cut_over - timedelta(days=chance.randrange(30, 15 * 365))
        name, agency = f"{chance.choice(GIVEN_NAMES)} {chance.choice(FAMILY_NAMES)}", chance.choice(AGENCIES)
        if number in failing:
            product, issued, agency = (
                "endowment",
                add_months(dates.failed, -12 * chance.randrange(2, 12)),
                CLOSED_AGENCY,
            )
        elif number % _ONE_IN == 0:
            product, issued = "endowment", add_months(dates.missed, -12 * chance.randrange(2, 12))
        years = whole_months(issued, dates.cut_over) // 12
        term = (
            None
            if product == "whole_life"
            else chance.choice([n for n in (10, 15, 20, 25, 30) if n > years] or [years + 5])
        )
        cover = chance.choice((100, 150, 250, 400, 500, 750, 1000)) * 1000
        premium = {
            "endowment": cover * 0.78 / (term or 1),
            "whole_life": cover * 0.011,
            "term": cover * 0.002,
            "savings": cover * 0.06,
        }[product]
        bonus = cover * (1.02**years - 1) if product in ("endowment", "whole_life") else 0
        balance = premium * whole_months(issued, dates.cut_over) / 12 * 1.03**years if product == "savings" else None
        # Some stop paying. None is past its grace at the cut-over, or all of them would get notice on the day after.
        stops = years > 1 and number not in failing and number % _ONE_IN and chance.random() < _STOP_PAYING
        years_paid = whole_months(issued, dates.cut_over - timedelta(days=30)) // 12 + 1 if stops else years + 2
        yearly = int(round(premium, -1))
        yield Row(
            policy_id=f"P-{number * 7 + 100_003:07}",
            product=product,
            issue_date=issued,
            issue_age=chance.randrange(22, 58),
            term_years=term,
            sum_assured=0 if product == "savings" else cover,
            premium=yearly,
            bonus=f"{bonus:.2f}",
            opening_reserve=f"{balance:.2f}" if balance else None,
            cost_basis=yearly * min(years_paid, term or years_paid),
            paid_to=add_months(issued, 12 * years_paid),
            holder_name=name,
            language="en" if chance.random() < 0.08 else "tr",
            agency=agency,
        )
