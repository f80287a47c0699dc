"""Step 1: a policy in arrears lapses or goes paid-up."""

from datetime import date, timedelta

from engine.anniversary.policy import Policy, PolicyStatus
from engine.anniversary.steps.results import Lapse
from engine.anniversary.steps.work import Work
from engine.calendars.months import add_months
from engine.config.anniversary import OnArrears, Product


class AwaitingPayments(Exception):
    """Raised when the premium may have been paid, because nobody has told us yet about the last days of grace."""


def grace_ended(policy: Policy, product: Product, day: date) -> date | None:
    """The last day of grace, if the policy is in arrears on `day`. That last day is still covered."""
    if policy.status is not PolicyStatus.IN_FORCE or policy.paid_to is None or policy.paid_to >= day:
        return None
    if policy.payable_months and policy.paid_to >= add_months(policy.issue_date, policy.payable_months):
        return None
    last_day = policy.paid_to + timedelta(days=product.grace_days)
    return last_day if day > last_day else None


def lapse(work: Work) -> Lapse:
    policy, product = work.policy, work.terms.product
    last_day = grace_ended(policy, product, work.effective_date)
    if last_day is None:
        return Lapse(status=policy.status, sum_assured=policy.sum_assured)
    if policy.paid_known_through < last_day:
        raise AwaitingPayments(f"in arrears, but payments are known only through {policy.paid_known_through}")
    # Turkish Commercial Code art. 1502: once a full year is paid, the cover is reduced and not lost.
    if product.on_arrears is OnArrears.PAID_UP and policy.months_paid(12) == 12:
        reduced = work.terms.plan.paid_up_sum(policy, work.months)
        if reduced is not None:
            return Lapse(status=PolicyStatus.PAID_UP, sum_assured=work.terms.money.round(reduced), grace_ended=last_day)
    return Lapse(status=PolicyStatus.LAPSED, sum_assured=policy.sum_assured, grace_ended=last_day)
