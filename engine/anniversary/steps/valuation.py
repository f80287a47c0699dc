"""Step 2: the reserve, before this anniversary's bonus and any payout."""

from dataclasses import dataclass
from decimal import Decimal
from functools import cache

from engine.anniversary.policy import Policy, PolicyStatus
from engine.anniversary.steps import reserves
from engine.anniversary.steps.basis import ONE, ZERO
from engine.anniversary.steps.work import Terms, Work
from engine.config.anniversary import Plan


@dataclass(frozen=True)
class Valuation:
    reserve: Decimal
    status: PolicyStatus
    brought_forward: Decimal
    assurance: Decimal
    net_premium: Decimal
    premium_months: int


def opening_reserve(policy: Policy, terms: Terms, months: int) -> Decimal:
    """The reserve that a former system would have held at its last anniversary, `months` after issue."""
    if terms.product.plan is Plan.SAVINGS:
        return terms.money.round(ZERO)
    cover, paying = policy.sum_assured + policy.bonus, policy.status is PolicyStatus.IN_FORCE
    return terms.money.round(reserves.value(policy, terms.basis, months, cover, paying=paying).reserve)


def valuation(work: Work) -> Valuation:
    policy, terms, status = work.policy, work.terms, work.status
    counted = policy.premium_months
    if policy.status is PolicyStatus.IN_FORCE:
        counted = max(counted, policy.months_paid(work.months))
    if terms.product.plan is Plan.SAVINGS:
        premiums = (policy.premium or ZERO) * (counted - policy.premium_months) / 12
        growth = _growth(terms.product.interest, terms.cycle_months)
        value = reserves.Value(((policy.reserve or ZERO) + premiums) * growth, ONE, ZERO)
    else:
        paying = PolicyStatus.PAID_UP not in (status, policy.status)
        value = reserves.value(policy, terms.basis, work.months, work.sum_assured + policy.bonus, paying=paying)
    if status is not PolicyStatus.LAPSED and policy.term_years and work.months >= policy.term_years * 12:
        status = PolicyStatus.EXPIRED if terms.product.plan is Plan.TERM else PolicyStatus.MATURED
    carried = policy.reserve
    if carried is None:
        carried = opening_reserve(policy, terms, work.months - terms.cycle_months)
    return Valuation(terms.money.round(value.reserve), status, carried, value.assurance, value.net_premium, counted)


@cache
def _growth(interest: Decimal, months: int) -> Decimal:
    return (1 + interest) ** (Decimal(months) / 12)
