"""Step 3: the reversionary bonus, or a savings plan's profit share (kâr payı)."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from engine.anniversary.policy import PolicyStatus
from engine.anniversary.steps.basis import ZERO, StepFailure
from engine.anniversary.steps.work import Work
from engine.config.anniversary import Plan, Product


@dataclass(frozen=True)
class Bonus:
    rate: Decimal
    amount: Decimal
    cost: Decimal


NO_BONUS = Bonus(ZERO, ZERO, ZERO)


def bonus(work: Work) -> Bonus | None:
    product, money, valuation = work.terms.product, work.terms.money, work.results["valuation"]
    if work.months % 12 or valuation.status in (PolicyStatus.LAPSED, PolicyStatus.EXPIRED):
        return None
    rate = _declared_rate(product, work.effective_date)
    if product.plan is Plan.SAVINGS:
        excess = max(rate - product.interest, ZERO)
        share = money.round(excess * valuation.reserve)
        return Bonus(excess, share, share)
    amount = money.round(rate * (work.sum_assured + work.policy.bonus))
    return Bonus(rate, amount, money.round(amount * valuation.assurance))


def bonus_of(work: Work) -> Bonus:
    return work.results.get("bonus") or NO_BONUS


def payout(work: Work) -> Decimal:
    """What is due to the holder, before tax."""
    valuation = work.results["valuation"]
    if valuation.status is not PolicyStatus.MATURED:
        return ZERO
    if work.terms.product.plan is Plan.SAVINGS:
        balance: Decimal = valuation.reserve
        return balance + bonus_of(work).amount
    return work.sum_assured + work.policy.bonus + bonus_of(work).amount


def _declared_rate(product: Product, day: date) -> Decimal:
    for declared in reversed(product.bonus_rate):
        if declared.since <= day:
            return declared.rate
    raise StepFailure(f"no bonus rate for {day}")
