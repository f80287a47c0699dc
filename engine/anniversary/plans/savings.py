"""Savings: premiums build a balance, which earns interest and a profit share (kâr payı)."""

from datetime import date
from decimal import Decimal
from functools import cache

from engine.anniversary.plans.plan import ONE, ZERO, Bonus, Plan, Value
from engine.anniversary.plans.with_profits import WithProfits
from engine.anniversary.policy import Policy, PolicyStatus


class Savings(Plan[WithProfits]):
    settings_type = WithProfits
    needs_term = False
    ends_as = PolicyStatus.MATURED
    carries_balance = True

    def opening_reserve(self, policy: Policy, months: int) -> Decimal:
        return ZERO

    def value(self, policy: Policy, months: int, *, sum_assured: Decimal, paying: bool, months_paid: int) -> Value:
        premiums = (policy.premium or ZERO) * (months_paid - policy.premium_months) / 12
        growth = _growth(self.settings.interest, self.settings.cycle.months)
        return Value(reserve=((policy.reserve or ZERO) + premiums) * growth, assurance=ONE, net_premium=ZERO)

    def assumed_premium(self, policy: Policy) -> Decimal:
        return ZERO

    def bonus(self, policy: Policy, day: date, *, sum_assured: Decimal, reserve: Decimal, assurance: Decimal) -> Bonus:
        """The profit share: the declared rate's excess over the technical rate, on the balance."""
        excess = max(self.settings.declared_rate(day) - self.settings.interest, ZERO)
        share = self.money.round(excess * reserve)
        return Bonus(rate=excess, amount=share, cost=share)

    def paid_up_sum(self, policy: Policy, months: int) -> Decimal:
        return policy.sum_assured

    def maturity_benefit(self, *, cover: Decimal, reserve: Decimal) -> Decimal:
        return reserve


@cache
def _growth(interest: Decimal, months: int) -> Decimal:
    return (1 + interest) ** (Decimal(months) / 12)
