"""Life cover that is valued on a mortality table, by the net premium method.

Premiums are level, annual and in advance, and the death benefit is paid at the end of the year. Each increase in
the cover has a net premium of its own, at the age then reached.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal, localcontext
from typing import NamedTuple, Self

from pydantic import model_validator

from engine.anniversary.plans.plan import ONE, ZERO, Bonus, DeathRates, Deposits, Plan, StepFailure, Value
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


class Part(NamedTuple):
    """A part of a policy's cover, with the policy year in which it began and its own yearly net premium."""

    amount: Decimal
    from_year: int
    net_premium: Decimal


class TraditionalPlan(Plan[TraditionalSettings]):
    """A plan that pays its cover on death, and `survival_benefit` of it at the end of its term."""

    settings_type = TraditionalSettings
    carries_balance = False
    takes_receipts = False

    def __init__(self, settings: TraditionalSettings, mortality: Mapping[str, DeathRates]) -> None:
        super().__init__(settings, mortality)
        self._known_factors: dict[tuple[int, int | None, int | None], _Factors] = {}

    @property
    @abstractmethod
    def survival_benefit(self) -> Decimal:
        """The share of the cover that is paid to a holder who outlives the term."""

    @abstractmethod
    def paid_up_part(self, policy: Policy, part: Part, months_paid: int) -> Decimal | None:
        """What one part of the cover keeps when premiums stop early, or None if the policy can only lapse."""

    def opening_reserve(self, policy: Policy, months: int) -> Decimal:
        return self.value(policy, months, Deposits()).reserve

    def value(self, policy: Policy, months: int, deposits: Deposits) -> Value:
        return self.value_of(policy, self._parts(policy), policy.bonus, months, premium_was_paid=True)

    def value_at_paid_to(self, policy: Policy, months_paid: int, deposits: Deposits) -> Value:
        if months_paid == policy.payable_months:  # which may be years ago
            months_paid = max(months_paid, policy.anniversaries_passed * self.settings.cycle.months)
        return self.value_of(policy, self._parts(policy), policy.bonus, months_paid, premium_was_paid=False)

    def assumed_premium(self, policy: Policy, months: int) -> Decimal:
        parts = self._parts(policy._replace(status=PolicyStatus.IN_FORCE))
        return sum((part.net_premium for part in parts if part.from_year * 12 <= months), ZERO)

    def bonus(self, policy: Policy, day: date, months: int, value: Value) -> Bonus:
        """An increase earns its first bonus once it has been valued for a year."""
        rate = self.settings.declared_rate(day)
        cover = policy.sum_assured + policy.bonus
        for each in policy.increases:
            cover -= each.amount if each.from_year * 12 >= months else 0
        amount = self.money.round(rate * cover)
        return Bonus(rate=rate, amount=amount, cost=self.money.round(amount * value.assurance))

    def goes_paid_up(self, policy: Policy) -> bool:
        return self.settings.allows_paid_up(policy)

    def paid_up_sum(self, policy: Policy, months_paid: int) -> Decimal | None:
        kept = [self.paid_up_part(policy, part, months_paid) for part in self._parts(policy)]
        if None in kept:
            return None
        return policy.sum_assured if months_paid == policy.payable_months else sum(filter(None, kept), ZERO)

    def maturity_benefit(self, *, cover: Decimal, reserve: Decimal) -> Decimal:
        return cover * self.survival_benefit

    def value_of(
        self, policy: Policy, parts: Sequence[Part], bonus: Decimal, months: int, *, premium_was_paid: bool
    ) -> Value:
        """The net premium reserve for some parts of the cover and a bonus, interpolated between whole years.

        `premium_was_paid` says that the whole of the current year's premium counts.
        """
        years, extra_months = divmod(months, 12)
        now = self._at_year(policy, parts, bonus, years)
        if not extra_months:
            return now
        later, share = self._at_year(policy, parts, bonus, years + 1), Decimal(extra_months) / 12
        return Value(
            reserve=(1 - share) * (now.reserve + (now.net_premium if premium_was_paid else 0)) + share * later.reserve,
            assurance=(1 - share) * now.assurance + share * later.assurance,
            net_premium=now.net_premium,
        )

    def _at_year(self, policy: Policy, parts: Sequence[Part], bonus: Decimal, year: int) -> Value:
        factors, cover, yearly, single = self._factors(policy, year), bonus, ZERO, ZERO
        for part in parts:
            if part.from_year == year and year and not factors.annuity:
                single += part.amount * factors.assurance  # premiums have ended, so one premium buys it
            elif part.from_year <= year:
                cover, yearly = cover + part.amount, yearly + part.net_premium
        reserve = cover * factors.assurance - yearly * factors.annuity
        return Value(reserve, factors.assurance, (yearly if factors.annuity else ZERO) + single)

    def _parts(self, policy: Policy) -> list[Part]:
        """The cover as it was issued, and each increase since. A paid-up policy has one part, with no premium."""
        if policy.status is PolicyStatus.PAID_UP:
            return [Part(policy.sum_assured, 0, ZERO)]
        issued, added = policy.sum_assured, []
        for each in policy.increases:
            issued -= each.amount
            added.append(self._part(policy, each.amount, each.from_year))
        return [
            self._part(policy, issued, 0) if policy.net_premium is None else Part(issued, 0, policy.net_premium),
            *added,
        ]

    def _part(self, policy: Policy, amount: Decimal, from_year: int) -> Part:
        start = self._factors(policy, from_year)
        return Part(amount, from_year, amount * start.assurance / start.annuity if start.annuity else ZERO)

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
