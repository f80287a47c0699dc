"""Actuarial factors: level annual premiums in advance, and the death benefit at the end of the year."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal, localcontext

from engine.config.anniversary import Plan
from engine.money import SUMS

ZERO, ONE = Decimal(0), Decimal(1)


class StepFailure(Exception):
    """The policy cannot get past this step until someone mends the cause."""


@dataclass(frozen=True, slots=True)
class Factors:
    assurance: Decimal
    annuity: Decimal


class Basis:
    def __init__(self, plan: Plan, death_rates: Mapping[int, Decimal], interest: Decimal) -> None:
        self._plan, self._death_rates = plan, death_rates
        self._discount = 1 / (1 + interest)
        self._factors: dict[tuple[int, int | None, int | None], Factors] = {}

    def factors(self, age: int, cover_years: int | None, premium_years: int | None) -> Factors:
        """For the years that remain. None is for life."""
        key = age, cover_years, premium_years
        if (found := self._factors.get(key)) is None:
            with localcontext(SUMS):  # they are kept for other policies, and a custom step may be the first to ask
                found = self._factors[key] = self._sum(age, cover_years, premium_years)
        return found

    def _sum(self, age: int, cover_years: int | None, premium_years: int | None) -> Factors:
        assurance, annuity, alive_and_discounted, year = ZERO, ZERO, ONE, 0
        while alive_and_discounted and (cover_years is None or year < cover_years):
            if age + year not in self._death_rates:
                advice = "; a table for whole life must end with a rate of 1" if year and cover_years is None else ""
                raise StepFailure(f"no mortality rate for age {age + year}{advice}")
            rate = self._death_rates[age + year]
            if premium_years is None or year < premium_years:
                annuity += alive_and_discounted
            assurance += alive_and_discounted * self._discount * rate
            alive_and_discounted *= self._discount * (1 - rate)
            year += 1
        return Factors(assurance + (alive_and_discounted if self._plan is Plan.ENDOWMENT else ZERO), annuity)
