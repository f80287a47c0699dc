"""The settings of plans that earn a technical rate of interest, and a bonus at a declared rate."""

from datetime import date
from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from engine.anniversary.plans.basis import InterestRules, MortalityRules
from engine.anniversary.plans.plan import StepFailure
from engine.anniversary.policy import Policy
from engine.config.anniversary import OnArrears, Product, Rate
from engine.config.section import Section


class DatedRate(Section):
    since: date = Field(alias="from")
    rate: Rate


def _dated(rates: object) -> object:
    return rates if isinstance(rates, list | tuple) else [{"from": date.min, "rate": rates}]


def _oldest_first(rates: tuple[DatedRate, ...]) -> tuple[DatedRate, ...]:
    if len({rate.since for rate in rates}) < len(rates):
        raise ValueError("two rates start on the same date")
    return tuple(sorted(rates, key=lambda rate: rate.since))


class WithProfits(Product):
    mortality: MortalityRules | None = None
    interest: InterestRules
    bonus_rate: Annotated[tuple[DatedRate, ...], BeforeValidator(_dated), AfterValidator(_oldest_first)] = Field(
        default=Decimal(0), validate_default=True
    )

    def declared_rate(self, day: date) -> Decimal:
        """The bonus rate that is in force on a day."""
        for declared in reversed(self.bonus_rate):
            if declared.since <= day:
                return declared.rate
        raise StepFailure(f"no bonus rate for {day}")

    def allows_paid_up(self, policy: Policy) -> bool:
        """Turkish Commercial Code art. 1502: once a full year is paid, the cover is reduced and not lost."""
        return self.on_arrears is OnArrears.PAID_UP and policy.months_paid(12) == 12
