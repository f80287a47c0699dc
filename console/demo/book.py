"""A believable book of policies for any day, written as a file for the real import."""

import csv
import random
from calendar import isleap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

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

_COLUMNS = (
    "policy_id", "product", "jurisdiction", "issue_date", "issue_age", "term_years", "sum_assured", "premium", "bonus",
    "opening_reserve", "paid_to", "holder_name", "language", "agency",
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class Dates:
    today: date

    @property
    def cut_over(self) -> date:
        """Early enough that there is a month to close before the dates that are left to the operator."""
        return (self.missed - timedelta(days=1)).replace(day=1) - timedelta(days=3)

    @property
    def closed_through(self) -> date:
        return self.cut_over + timedelta(days=2)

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

    @property
    def leap_policy_paid_to(self) -> date:
        return date(self.today.year + 2, 2, 28)

    @staticmethod
    def _not_leap(day: date) -> date:
        return day - timedelta(days=1) if (day.month, day.day) == (2, 29) else day


def write_book(path: Path, dates: Dates, size: int) -> None:
    _write(path, _policies(dates, size))


def write_leap_policy(path: Path, dates: Dates) -> None:
    terms = 34, dates.today.year - LEAP_DAY.year + 14, 500_000, 19_500, 52_040, None, dates.leap_policy_paid_to
    _write(path, [(LEAP_POLICY, "endowment", "TR", LEAP_DAY, *terms, LEAP_HOLDER, "tr", AGENCIES[0])])


def _write(path: Path, rows: Iterable[tuple[object, ...]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_COLUMNS)
        writer.writerows(rows)


def _policies(dates: Dates, size: int) -> Iterator[tuple[object, ...]]:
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
        behind = years > 1 and number not in failing and chance.random() < 0.02
        paid_to = add_months(issued, 12 * (years - 1 if behind else years + 2))
        yield (
            f"P-{number * 7 + 100_003:07}", product, "TR", issued, chance.randrange(22, 58), term,
            0 if product == "savings" else cover, round(premium, -1), f"{bonus:.2f}", balance and f"{balance:.2f}",
            paid_to, name, "en" if chance.random() < 0.08 else "tr", agency,
        )  # fmt: skip
