"""Step 3: the bonus that the plan declares at the end of a policy year."""

from decimal import Decimal

from engine.anniversary.plans.plan import ZERO, Bonus
from engine.anniversary.policy import PolicyStatus
from engine.anniversary.steps.work import Work

NO_BONUS = Bonus(rate=ZERO, amount=ZERO, cost=ZERO)


def bonus(work: Work) -> Bonus | None:
    valuation = work.results["valuation"]
    if work.months % 12 or valuation.status in (PolicyStatus.LAPSED, PolicyStatus.EXPIRED):
        return None
    found = work.terms.plan.bonus(work.valued_policy, work.effective_date, work.months, work.value)
    return Bonus(found.rate, work.terms.money.round(found.amount), work.terms.money.round(found.cost))


def bonus_of(work: Work) -> Bonus:
    """This anniversary's bonus, which is zero where there is none."""
    return work.results.get("bonus") or NO_BONUS


def payout(work: Work) -> Decimal:
    """Returns the amount that is due to the holder, before tax."""
    valuation = work.results["valuation"]
    if valuation.status is not PolicyStatus.MATURED:
        return ZERO
    benefit = work.terms.plan.maturity_benefit(cover=work.sum_assured + work.policy.bonus, reserve=work.vested)
    return work.terms.money.round(benefit) + bonus_of(work).amount
