"""Life cover that is valued on a mortality table, by the net premium method.

Premiums are level, annual and in advance, and the death benefit is paid at the end of the year. Each increase in
the cover has a net premium of its own, at the age then reached.
"""

from abc import abstractmethod
from collections.abc import Sequence
from datetime import date
from decimal import Decimal, localcontext
from typing import NamedTuple, Self, TypeVar

from pydantic import model_validator

from engine.anniversary.plans import sums
from engine.anniversary.plans.basis import MortalityRule, cell_of, first_match, interest_of
from engine.anniversary.plans.life_table import LifeTable, LifeTables
from engine.anniversary.plans.plan import ZERO, Bonus, Facts, Plan, StepFailure, StoredEvent, Value
from engine.anniversary.plans.with_profits import WithProfits
from engine.anniversary.policy import Increase, Policy, PolicyStatus
from engine.calendars.business_days import BusinessDays
from engine.config.anniversary import Product
from engine.money import SUMS
from engine.text import quoted


class TraditionalSettings(WithProfits):
    @model_validator(mode="after")
    def _has_mortality(self) -> Self:
        if self.mortality is None:
            raise ValueError('mortality is missing: give "sult", or a CSV or XTbML file')
        return self


def mortality_rules(settings: Product) -> Sequence[MortalityRule]:
    """The rules that choose a product's mortality tables. One that is not valued on any has none."""
    return settings.mortality or () if isinstance(settings, TraditionalSettings) else ()


SettingsT = TypeVar("SettingsT", bound=TraditionalSettings)

_STORED_PLACES = Decimal("1e-10")


class _Factors(NamedTuple):
    """The present values of one unit of cover, and of one unit of yearly premium."""

    assurance: Decimal
    annuity: Decimal


class Part(NamedTuple):
    """A part of a policy's cover, with the policy year in which it began and its own yearly net premium."""

    amount: Decimal
    from_year: int
    net_premium: Decimal


class TraditionalPlan(Plan[SettingsT]):
    """A plan that pays `death_benefit` of its cover on death, and `survival_benefit` of it at the end of its term."""

    carries_balance = False
    receipt_kinds = frozenset()

    def __init__(self, settings: SettingsT, mortality: LifeTables) -> None:
        super().__init__(settings, mortality)
        self._rules = settings.mortality or ()
        self._has_one_table = all(
            not rule.conditions and (rule.issued_from, rule.issued_before) == (date.min, date.max)
            for rule in self._rules
        )
        self._known_factors: dict[tuple[int, Decimal, int, int | None, int | None], list[_Factors | str]] = {}

    @abstractmethod
    def death_benefit(self, year: int, term_years: int | None) -> Decimal:
        """The share of the cover that is paid for a death in that policy year, counting from 0."""

    @property
    @abstractmethod
    def survival_benefit(self) -> Decimal:
        """The share of the cover that is paid to a holder who outlives the term."""

    @abstractmethod
    def paid_up_part(self, policy: Policy, part: Part, months_paid: int) -> Decimal | None:
        """What one part of the cover keeps when premiums stop early, or None if the policy can only lapse."""

    def dealing_day(self, received_on: date, business_days: BusinessDays) -> date:
        return received_on

    def check(self, policy: Policy) -> Sequence[str]:
        interest_of(self.settings.interest, policy)
        place = first_match(self._rules, policy)
        unasked = {column for rule in self._rules[:place] for column in rule.conditions} - self._rules[
            place
        ].conditions.keys()
        cells = {column: cell_of(policy, column) for column in sorted(unasked)}
        table = self._rules[place].table.file
        return [
            f"with {f'no {column}' if cell is None else f'{column} {quoted(cell)}'}, valued on {table}"
            for column, cell in cells.items()
            if cell is None or column in policy.extra
        ]

    def opening_reserve(self, policy: Policy, months: int) -> Decimal:
        return self.value_of(policy, self._parts(policy), policy.bonus, months, premium_was_paid=True).reserve

    def value(self, policy: Policy, months: int, facts: Facts) -> Value:
        value = self.value_of(policy, self._parts(policy), policy.bonus, months, premium_was_paid=True)
        return self._with_cover(value, policy, months)

    def value_at_paid_to(self, policy: Policy, months_paid: int, facts: Facts) -> Value:
        passed = policy.anniversaries_passed * self.settings.cycle.months
        if months_paid == policy.payable_months:  # which may be years ago
            months_paid = max(months_paid, passed)
        value = self.value_of(policy, self._parts(policy), policy.bonus, months_paid, premium_was_paid=False)
        return self._with_cover(value, policy, passed)

    def assumed_premium(self, policy: Policy, months: int) -> Decimal:
        parts = self._parts(policy._replace(status=PolicyStatus.IN_FORCE))
        return sum((part.net_premium for part in parts if part.from_year * 12 <= months), ZERO)

    def bonus(self, policy: Policy, day: date, months: int, value: Value) -> Bonus:
        rate = self.settings.declared_rate(day)
        cover = policy.sum_assured + policy.bonus - _not_yet_earning(policy.increases, months)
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
        premium = now.net_premium if premium_was_paid else ZERO
        ends = {"start": now.reserve, "premium": premium, "end": later.reserve}
        return Value(
            reserve=(1 - share) * (now.reserve + premium) + share * later.reserve,
            assurance=(1 - share) * now.assurance + share * later.assurance,
            net_premium=now.net_premium,
            figures={"months": extra_months, **{name: round(each, 4) for name, each in ends.items()}},
        )

    def explain_value(self, event: StoredEvent) -> list[str]:
        figures, reserve = event.figures, sums.result(event.reserve)
        if months := figures.get("months"):
            start = sums.bracketed(Decimal(figures["start"]).normalize(), Decimal(figures["premium"]).normalize())
            return [
                f"{12 - months}/12 × {start} + {months}/12 × {sums.figure(figures['end'])} = {reserve}",
                f"from the reserves at the year's start{', with its net premium,' if start[0] == '(' else ''} and end",
            ]
        cover = sums.amount(figures["cover"]) if "cover" in figures else sums.bracketed(event.sum_assured, event.bonus)
        premium, annuity = Decimal(figures.get("premium", event.net_premium)), Decimal(figures["annuity"])
        assured = f"{cover} × {sums.figure(event.assurance, 10)}"
        if not (premium and annuity):
            return [f"{assured} = {reserve}", "cover × assurance; no premium is to come"]
        to_come = f"{sums.figure(premium, 6)} × {sums.figure(annuity, 10)}"
        return [f"{assured} − {to_come} = {reserve}", "cover × assurance − net premium × annuity"]

    def explain_bonus(self, event: StoredEvent, bonus: Bonus) -> list[str]:
        parts = event.sum_assured, event.bonus, -_not_yet_earning(event.increases, event.months)
        if self.money.round(bonus.rate * sum(parts)) != bonus.amount:
            return []
        return [
            f"{sums.percent(bonus.rate)} × {sums.bracketed(*parts)} = {sums.result(bonus.amount)}",
            f"it costs {sums.amount(bonus.amount)} × {sums.figure(event.assurance, 10)} = {sums.result(bonus.cost)}",
        ]

    def _with_cover(self, value: Value, policy: Policy, months: int) -> Value:
        """Says, for the letter, what a death would now pay if that is not the sum assured."""
        if value.cover is None and not (policy.term_years and months >= policy.term_years * 12):
            share = self.death_benefit(months // 12, policy.term_years)
            value.cover = None if share == 1 else self.money.round(policy.sum_assured * share)
        return value

    def _at_year(self, policy: Policy, parts: Sequence[Part], bonus: Decimal, year: int) -> Value:
        factors, cover, yearly, single = self._factors(policy, year), bonus, ZERO, ZERO
        for part in parts:
            if part.from_year == year and year and not factors.annuity:
                single += part.amount * factors.assurance  # premiums have ended, so one premium buys it
            elif part.from_year <= year:
                cover, yearly = cover + part.amount, yearly + part.net_premium
        figures = {"annuity": factors.annuity.quantize(_STORED_PLACES, context=SUMS)}
        if policy.increases:  # otherwise the event's inputs have these
            figures |= {"cover": cover, "premium": yearly.quantize(_STORED_PLACES, context=SUMS)}
        reserve = cover * factors.assurance - yearly * factors.annuity
        return Value(reserve, factors.assurance, (yearly if factors.annuity else ZERO) + single, figures=figures)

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
        rule = 0 if self._has_one_table else first_match(self._rules, policy)
        interest, term = interest_of(self.settings.interest, policy), policy.term_years
        contract = policy.issue_age, term, policy.premium_years or term
        if (by_year := self._known_factors.get(key := (rule, interest, *contract))) is None:
            with localcontext(SUMS):  # they are kept for other policies, and a custom step may be the first to ask
                table = self.mortality[self._rules[rule].table]
                by_year = self._known_factors[key] = self._factors_by_year(table, interest, *contract)
        if isinstance(found := by_year[min(years, len(by_year) - 1)], str):
            raise StepFailure(found)
        return found

    def _factors_by_year(
        self, table: LifeTable, interest: Decimal, issue_age: int, term_years: int | None, premium_years: int | None
    ) -> list[_Factors | str]:
        """Works back from the end of the term, or of life. A year that needs a missing rate has that lack in words."""
        years, discount = term_years or max(table.last_age + 1 - issue_age, 0), 1 / (1 + interest)
        advice = "; a table for whole life must end with a rate of 1" if table.ultimate.get(table.last_age) != 1 else ""
        beyond = _Factors(Decimal(self.survival_benefit), ZERO) if term_years else table.lack(issue_age, years) + advice
        backwards: list[_Factors | str] = [beyond]
        for year in reversed(range(years)):
            rate = table.rate(issue_age, year)
            following = _Factors(ZERO, ZERO) if rate == 1 else backwards[-1]
            if rate is None or isinstance(following, str):
                backwards.append(table.lack(issue_age, year) if rate is None else following)
                continue
            benefit = rate * self.death_benefit(year, term_years) + (1 - rate) * following.assurance
            is_paying = premium_years is None or year < premium_years
            annuity = 1 + discount * (1 - rate) * following.annuity if is_paying else ZERO
            backwards.append(_Factors(assurance=discount * benefit, annuity=annuity))
        return backwards[::-1]


def _not_yet_earning(increases: Sequence[Increase], months: int) -> Decimal:
    """An increase earns its first bonus once it has been valued for a year."""
    return sum([each.amount for each in increases if each.from_year * 12 >= months], ZERO)
