"""Step 4: the cost basis and the band, and withholding on a payout's gain."""

from decimal import Decimal

from engine.anniversary.plans.plan import ZERO
from engine.anniversary.policy import Policy
from engine.anniversary.steps.bonus import payout
from engine.anniversary.steps.results import Tax
from engine.anniversary.steps.work import Terms, Work


def premiums_between(policy: Policy, terms: Terms, first_month: int, last_month: int) -> Decimal:
    """The premiums paid between two counts of months. The plan says what a policy with no `premium` pays."""
    if first_month >= last_month:
        return ZERO
    yearly = terms.plan.assumed_premium(policy) if policy.premium is None else policy.premium
    # As a difference of running totals, so that twelve months add up to the year.
    return terms.money.round(yearly * last_month / 12) - terms.money.round(yearly * first_month / 12)


def tax(work: Work) -> Tax:
    policy, terms = work.policy, work.terms
    since = 0 if policy.cost_basis is None else max(policy.premium_months, policy.given_months)
    paid = premiums_between(policy, terms, since, work.results["valuation"].premium_months)
    cost_basis = terms.money.round((policy.cost_basis or ZERO) + paid)
    band = next((band for band in reversed(terms.jurisdiction.tax_bands) if band.from_years * 12 <= work.months), None)
    gain = terms.money.round(max(payout(work) - cost_basis, ZERO))
    withheld = terms.money.round(gain * band.rate if band else ZERO)
    if withheld and policy.premium is None and not (terms.plan.carries_balance and cost_basis):
        work.flag("estimated_cost_basis")
    return Tax(cost_basis=cost_basis, band=band.name if band else None, gain=gain, withheld=withheld)


def withheld(work: Work) -> Decimal:
    result = work.results.get("tax")
    return result.withheld if result else ZERO
