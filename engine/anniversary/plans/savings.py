"""Savings: premiums build a balance, which earns interest and a profit share (kâr payı).

The profit share needs every amount of the policy year with its date, since the year's rate may be declared at its end.
So between year ends the plan carries those amounts from one event to the next.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal, localcontext
from functools import lru_cache
from typing import Literal

from engine.anniversary.plans import sums
from engine.anniversary.plans.basis import interest_of
from engine.anniversary.plans.plan import ZERO, Bonus, Facts, Plan, StepFailure, StoredEvent, Value
from engine.anniversary.plans.with_profits import WithProfits
from engine.anniversary.policy import Policy, PolicyStatus
from engine.anniversary.premiums import Deposit, ReceiptKind
from engine.calendars.business_days import BusinessDays
from engine.calendars.months import add_months
from engine.money import SUMS


class SavingsSettings(WithProfits):
    premiums: Literal["due", "received"] = "due"


@dataclass(slots=True)
class _Balance(Value):
    year: Sequence[Deposit] = ()
    """The policy year's opening balance, and every amount since."""


class Savings(Plan[SavingsSettings]):
    settings_type = SavingsSettings
    needs_term = False
    ends_as = PolicyStatus.MATURED
    carries_balance = True

    @property
    def receipt_kinds(self) -> frozenset[ReceiptKind]:
        return frozenset(ReceiptKind if self.settings.premiums == "received" else ())

    def dealing_day(self, received_on: date, business_days: BusinessDays) -> date:
        return received_on

    def check(self, policy: Policy) -> Sequence[str]:
        self._interest(policy)
        is_paid_ahead = policy.premium and not self.takes_receipts and (policy.paid_to or date.min) > policy.cut_over
        if is_paid_ahead and policy.status is PolicyStatus.PAID_UP:
            return ["paid-up with a paid_to after the cut-over, so no premium is added to the opening_reserve"]
        return ()

    def opening_reserve(self, policy: Policy, months: int) -> Decimal:
        return ZERO

    def value(self, policy: Policy, months: int, facts: Facts) -> Value:
        balance = self._balance(policy, months, facts)
        if months % 12:
            balance.carried = self._to_carry(balance, self.money.round(balance.reserve))
        return balance

    def value_at_paid_to(self, policy: Policy, months_paid: int, facts: Facts) -> Value:
        """The next anniversary comes to the same balance as if this event had not been."""
        start = self._period_start(policy)
        months = min(max(months_paid, start), start + self.settings.cycle.months)
        balance = self._balance(policy, months, facts)
        balance.carried = self._to_carry(balance, balance.reserve / _growth(self._interest(policy), months - start))
        return balance

    def assumed_premium(self, policy: Policy, months: int) -> Decimal:
        return ZERO

    def bonus(self, policy: Policy, day: date, months: int, value: Value) -> Bonus:
        """The profit share: what the declared rate would have made of the year, less what the technical rate did."""
        assert isinstance(value, _Balance)
        rate, share = self.settings.declared_rate(day), ZERO
        if rate > self._interest(policy):
            share = self.money.round(_grown(value.year, rate, months)) - self.money.round(value.reserve)
        share = self.money.round(max(share, ZERO))
        return Bonus(rate=rate, amount=share, cost=share)

    def goes_paid_up(self, policy: Policy) -> bool:
        """A balance is the holder's money, so it is never lost to a lapse."""
        uncounted = policy.months_paid(policy.premium_months + 1) > policy.premium_months
        return (policy.reserve or ZERO) > 0 or uncounted or self.settings.allows_paid_up(policy)

    def paid_up_sum(self, policy: Policy, months_paid: int) -> Decimal:
        return policy.sum_assured

    def maturity_benefit(self, *, cover: Decimal, reserve: Decimal) -> Decimal:
        return reserve

    def explain_value(self, event: StoredEvent) -> list[str]:
        growth = sums.figure(1 + Decimal(event.figures["interest"]))

        def grown(amount: str, months: int, days: int) -> str:
            time = " + ".join([*([f"{months}/12"] if months else []), *([f"{days}/365"] if days else [])])
            shown = sums.amount(
                self.money.round(Decimal(amount)) if self.money.round(Decimal(amount)) == Decimal(amount) else amount
            )
            return f"{shown} × {growth}^({time})" if time and growth != "1" else shown

        terms = [grown(*each) for each in event.figures["amounts"]]
        below_zero = event.figures.get("below_zero")
        return [
            f"{sums.added(terms)} = {sums.result(below_zero or event.reserve)}{', held at zero' if below_zero else ''}",
            "the balance and each amount since, with interest",
        ]

    def explain_bonus(self, event: StoredEvent, bonus: Bonus) -> list[str]:
        declared = sums.amount(event.reserve + bonus.amount)
        return [
            f"{declared} − {sums.amount(event.reserve)} = {sums.result(bonus.amount)}",
            f"what {sums.percent(bonus.rate)} makes of the year's amounts, less the balance",
        ]

    def _interest(self, policy: Policy) -> Decimal:
        return interest_of(self.settings.interest, policy)

    def _period_start(self, policy: Policy) -> int:
        return policy.anniversaries_passed * self.settings.cycle.months

    def _balance(self, policy: Policy, months: int, facts: Facts) -> _Balance:
        interest, start = self._interest(policy), self._period_start(policy)
        brought_forward, year = self._year_so_far(policy, facts.earlier_deposits)
        reserve, withdrawn = brought_forward * _growth(interest, months - start), []
        leeway = self._leeway(policy, brought_forward, months, facts)
        for deposit in facts.deposits:
            amount = deposit.amount * _growth(interest, months - deposit.month, deposit.days)
            if deposit.is_withdrawal:
                withdrawn.append(-amount / max(reserve, -amount) if amount else ZERO)
            reserve += amount
            if deposit.is_withdrawal and amount and self.money.round(reserve + leeway) < 0:
                raise StepFailure(f"a withdrawal of {-deposit.amount:,} is more than the balance on its day")
        amounts = [[round(brought_forward, 4), months - start, 0]]
        amounts += [[each.amount, months - each.month, each.days] for each in facts.deposits]
        figures: dict[str, object] = {"interest": interest, "amounts": amounts}
        if self.money.round(reserve) < 0 and any(deposit.amount < 0 for deposit in facts.deposits):
            if self.money.round(reserve + leeway) < 0:
                raise StepFailure("withdrawals and payments that bounced come to more than the balance")
            figures["below_zero"], reserve = self.money.round(reserve), ZERO
        return _Balance(reserve, withdrawn=withdrawn, figures=figures, year=[*year, *facts.deposits])

    def _leeway(self, policy: Policy, brought_forward: Decimal, months: int, facts: Facts) -> Decimal:
        """How far below zero the sum can fall when just the balance is withdrawn.

        The balance earns by months and a withdrawal by days, and 31/365 is more than a twelfth.
        """
        if not (withdrawn_days := [each.days for each in facts.deposits if each.is_withdrawal]):
            return ZERO
        interest, start = self._interest(policy), self._period_start(policy)
        period = add_months(policy.issue_date, months) - add_months(policy.issue_date, start)
        by_months, by_days = _growth(interest, months - start), _growth(interest, 0, max(period.days, *withdrawn_days))
        at_most = by_months * _growth(interest, 0, max(withdrawn_days))  # never more than the period's end would have
        return max(brought_forward * (min(by_days, at_most) - by_months), ZERO)

    def _year_so_far(self, policy: Policy, earlier: Sequence[Deposit]) -> tuple[Decimal, list[Deposit]]:
        """The balance at the last anniversary, and the policy year's amounts so far."""
        start, reserve, interest = self._period_start(policy), policy.reserve or ZERO, self._interest(policy)
        if carried := policy.carried.get("plan"):
            revised_by = reserve - Decimal(carried["left"])  # by a custom step
            year = [Deposit(Decimal(amount), month, days) for amount, month, days in carried["year"]]
            return Decimal(carried["start"]) + revised_by, [*year, Deposit(revised_by, start)]
        # If the year began before the cut-over, its opening balance is worked back from the present one.
        opening = (reserve - _grown(earlier, interest, start)) / _growth(interest, start % 12)
        return reserve, [Deposit(opening, start - start % 12), *earlier]

    def _to_carry(self, balance: _Balance, at_period_start: Decimal) -> object:
        year = [[each.amount, each.month, each.days] for each in balance.year if each.amount]
        return {"left": self.money.round(balance.reserve), "start": at_period_start, "year": year}


def _grown(deposits: Iterable[Deposit], rate: Decimal, months: int) -> Decimal:
    return sum((each.amount * _growth(rate, months - each.month, each.days) for each in deposits), ZERO)


@lru_cache(maxsize=16_384)
def _growth(rate: Decimal, months: int, days: int = 0) -> Decimal:
    with localcontext(SUMS):
        return (1 + rate) ** (Decimal(months) / 12 + Decimal(days) / 365)
