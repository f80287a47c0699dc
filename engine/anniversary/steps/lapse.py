"""Step 1: a policy in arrears lapses or goes paid-up."""

from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

from engine.anniversary.policy import Policy, PolicyStatus
from engine.anniversary.steps import reserves
from engine.anniversary.steps.basis import ZERO
from engine.anniversary.steps.work import Work
from engine.calendars.months import add_months
from engine.config.anniversary import OnArrears, Plan, Product


class AwaitingPayments(Exception):
    """The premium may have been paid: nobody has told us yet about the last days of grace."""


@dataclass(frozen=True)
class Lapse:
    status: PolicyStatus
    sum_assured: Decimal
    grace_ended: date | None = None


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
        return Lapse(policy.status, policy.sum_assured)
    if policy.paid_known_through < last_day:
        raise AwaitingPayments(f"in arrears, but payments are known only through {policy.paid_known_through}")
    # Turkish Commercial Code art. 1502: once a full year is paid, the cover is reduced and not lost.
    if product.on_arrears is OnArrears.PAID_UP and product.plan is not Plan.TERM and policy.months_paid(12) == 12:
        return Lapse(PolicyStatus.PAID_UP, work.terms.money.round(_paid_up_sum(work)), last_day)
    return Lapse(PolicyStatus.LAPSED, policy.sum_assured, last_day)


def _paid_up_sum(work: Work) -> Decimal:
    policy = work.policy
    if work.terms.product.plan is Plan.ENDOWMENT:
        assert policy.payable_months
        return policy.sum_assured * policy.months_paid(policy.payable_months) / policy.payable_months
    if work.terms.product.plan is Plan.WHOLE_LIFE:
        # The bonuses stay attached, so their share of the reserve must not buy cover a second time.
        own = reserves.value(policy, work.terms.basis, work.months, policy.sum_assured, paying=True)
        return max(own.reserve / own.assurance, ZERO)
    return policy.sum_assured
