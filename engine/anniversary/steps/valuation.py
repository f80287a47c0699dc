"""Step 2: the reserve, before this anniversary's bonus and any payout."""

from engine.anniversary.policy import PolicyStatus
from engine.anniversary.steps.results import Valuation
from engine.anniversary.steps.work import Work


def valuation(work: Work) -> Valuation:
    policy, plan, rounded, status = work.policy, work.terms.plan, work.terms.money.round, work.status
    months_paid = policy.premium_months
    if policy.status is PolicyStatus.IN_FORCE:
        months_paid = max(months_paid, policy.months_paid(work.months))
    paying = PolicyStatus.PAID_UP not in (status, policy.status)
    value = plan.value(policy, work.months, sum_assured=work.sum_assured, paying=paying, months_paid=months_paid)
    if status is not PolicyStatus.LAPSED:
        status = plan.status_at_term(policy.term_years, work.months) or status
    carried = policy.reserve
    if carried is None:
        carried = rounded(plan.opening_reserve(policy, work.months - work.terms.cycle_months))
    return Valuation(
        reserve=rounded(value.reserve),
        status=status,
        brought_forward=carried,
        assurance=value.assurance,
        net_premium=value.net_premium,
        premium_months=months_paid,
    )
