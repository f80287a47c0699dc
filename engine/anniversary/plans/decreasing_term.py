"""Decreasing term, or credit life: the cover is what remains of a loan, and nothing is paid at the end."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from typing import Self

from pydantic import model_validator

from engine.anniversary.plans import sums
from engine.anniversary.plans.plan import ZERO, BadColumn, Bonus, StoredEvent, Value
from engine.anniversary.plans.traditional import Part, TraditionalPlan, TraditionalSettings
from engine.anniversary.policy import Policy, PolicyStatus
from engine.config.anniversary import Rate


class DecreasingTermSettings(TraditionalSettings):
    loan_rate: Rate

    @model_validator(mode="after")
    def _has_no_bonus(self) -> Self:
        if any(each.rate for each in self.bonus_rate):
            raise ValueError("decreasing_term has no bonus; leave out bonus_rate")
        return self


class DecreasingTerm(TraditionalPlan[DecreasingTermSettings]):
    settings_type = DecreasingTermSettings
    needs_term = True
    ends_as = PolicyStatus.EXPIRED
    survival_benefit = ZERO

    def death_benefit(self, year: int, term_years: int | None) -> Decimal:
        """What remains, at the start of that year, of a loan of one that is repaid in level yearly payments."""
        assert term_years
        left, growth = max(term_years - year, 0), 1 + self.settings.loan_rate
        return Decimal(left) / term_years if growth == 1 else (1 - growth**-left) / (1 - growth**-term_years)

    def check(self, policy: Policy) -> Sequence[str]:
        if policy.bonus:
            raise BadColumn("bonus", "decreasing_term has no bonus")
        return super().check(policy)

    def value_of(
        self, policy: Policy, parts: Sequence[Part], bonus: Decimal, months: int, *, premium_was_paid: bool
    ) -> Value:
        """A level premium for falling cover can make the reserve negative. Nobody can collect that, so it is zero."""
        value = super().value_of(policy, parts, bonus, months, premium_was_paid=premium_was_paid)
        cover = self.money.round(policy.sum_assured * self.death_benefit(months // 12, policy.term_years))
        figures = {**value.figures, "cover_now": cover}
        if value.reserve < 0:
            figures["below_zero"] = self.money.round(value.reserve)
        return replace(value, reserve=max(value.reserve, ZERO), cover=cover, figures=figures)

    def bonus(self, policy: Policy, day: date, months: int, value: Value) -> Bonus:
        return Bonus(rate=ZERO, amount=ZERO, cost=ZERO)

    def goes_paid_up(self, policy: Policy) -> bool:
        return False

    def paid_up_part(self, policy: Policy, part: Part, months_paid: int) -> None:
        """It cannot go paid-up, so it lapses."""

    def explain_value(self, event: StoredEvent) -> list[str]:
        below_zero = event.figures.get("below_zero")
        first, *rest = super().explain_value(replace(event, reserve=Decimal(below_zero)) if below_zero else event)
        cover = f"{sums.result(event.figures['cover_now'])} of the loan then remains"
        return [f"{first}, held at zero" if below_zero else first, *rest, cover]
