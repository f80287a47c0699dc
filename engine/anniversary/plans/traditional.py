"""Life cover that is valued on a mortality table, by the net premium method.

Premiums are level, annual and in advance, and the death benefit is paid at the end of the year.
"""

from abc import abstractmethod
from collections.abc import Mapping
from datetime import date
from decimal import Decimal, localcontext
from typing import NamedTuple, Self

from pydantic import model_validator

from engine.anniversary.plans.plan import ONE, ZERO, Bonus, DeathRates, Plan, StepFailure, Value
from engine.anniversary.plans.with_profits import WithProfits
from engine.anniversary.policy import Policy, PolicyStatus
from engine.money import SUMS


class TraditionalSettings(WithProfits):
    @model_validator(mode="after")
    def _has_mortality(self) -> Self:
        if self.mortality is None:
            raise ValueError('mortality is missing: give "sult", or a CSV or XTbML file')
        return self


class _Factors(NamedTuple):
    """The present values of one unit of cover, and of one unit of yearly premium."""

    assurance: Decimal
    annuity: Decimal


class TraditionalPlan(Plan[TraditionalSettings]):
    """A plan that pays its cover on death, and `survival_benefit` of it at the end of its term."""

    settings_type = TraditionalSettings
    carries_balance = False

    def __init__(self, settings: TraditionalSettings, mortality: Mapping[str, DeathRates]) -> None:
        super().__init__(settings, mortality)
        self._known_factors: dict[tuple[int, int | None, int | None], _Factors] = {}

    @property
    @abstractmethod
    def survival_benefit(self) -> Decimal:
        """The share of the cover that is paid to a holder who outlives the term."""

    def opening_reserve(self, policy: Policy, months: int) -> Decimal:
        paying = policy.status is PolicyStatus.IN_FORCE
        return self.value_of_cover(policy, months, policy.sum_assured + policy.bonus, paying=paying).reserve

    def value(self, policy: Policy, months: int, *, sum_assured: Decimal, paying: bool, months_paid: int) -> Value:
        return self.value_of_cover(policy, months, sum_assured + policy.bonus, paying=paying)

    def assumed_premium(self, policy: Policy) -> Decimal:
        return self._net_premium(policy)

    def bonus(self, policy: Policy, day: date, *, sum_assured: Decimal, reserve: Decimal, assurance: Decimal) -> Bonus:
        rate = self.settings.declared_rate(day)
        amount = self.money.round(rate * (sum_assured + policy.bonus))
        return Bonus(rate=rate, amount=amount, cost=self.money.round(amount * assurance))

    def maturity_benefit(self, *, cover: Decimal, reserve: Decimal) -> Decimal:
        return cover * self.survival_benefit

    def value_of_cover(self, policy: Policy, months: int, cover: Decimal, *, paying: bool) -> Value:
        """The net premium reserve for so much cover, interpolated between whole years."""
        years, extra_months = divmod(months, 12)
        now = self._factors(policy, years)
        premium = self._net_premium(policy) if paying and now.annuity else ZERO
        reserve = cover * now.assurance - premium * now.annuity
        if not extra_months:
            return Value(reserve, now.assurance, premium)
        later, share = self._factors(policy, years + 1), Decimal(extra_months) / 12
        next_reserve = cover * later.assurance - premium * later.annuity
        return Value(
            reserve=(1 - share) * (reserve + premium) + share * next_reserve,
            assurance=(1 - share) * now.assurance + share * later.assurance,
            net_premium=premium,
        )

    def _net_premium(self, policy: Policy) -> Decimal:
        at_issue = self._factors(policy, 0)
        return policy.sum_assured * at_issue.assurance / at_issue.annuity

    def _factors(self, policy: Policy, years: int) -> _Factors:
        """The factors for what remains of the policy's cover and premiums, so many years after issue."""
        term, premium_term = policy.term_years, policy.premium_years or policy.term_years
        remaining = (
            policy.issue_age + years,
            None if term is None else max(term - years, 0),
            None if premium_term is None else max(premium_term - years, 0),
        )
        if (found := self._known_factors.get(remaining)) is None:
            with localcontext(SUMS):  # they are kept for other policies, and a custom step may be the first to ask
                found = self._known_factors[remaining] = self._sum_factors(*remaining)
        return found

    def _sum_factors(self, age: int, cover_years: int | None, premium_years: int | None) -> _Factors:
        """Adds up the factors year by year. A count of None is for life."""
        death_rates, discount = self.mortality.get(self.settings.mortality or "", {}), 1 / (1 + self.settings.interest)
        assurance, annuity, alive_and_discounted, year = ZERO, ZERO, ONE, 0
        while alive_and_discounted and (cover_years is None or year < cover_years):
            if age + year not in death_rates:
                advice = "; a table for whole life must end with a rate of 1" if year and cover_years is None else ""
                raise StepFailure(f"no mortality rate for age {age + year}{advice}")
            rate = death_rates[age + year]
            if premium_years is None or year < premium_years:
                annuity += alive_and_discounted
            assurance += alive_and_discounted * discount * rate
            alive_and_discounted *= discount * (1 - rate)
            year += 1
        on_survival = alive_and_discounted * self.survival_benefit if self.survival_benefit else ZERO
        return _Factors(assurance=assurance + on_survival, annuity=annuity)
