"""Step 1: a policy in arrears gets notice, lapses or goes paid-up."""

from decimal import Decimal

from engine.anniversary.event import EventKind, MissingFact, Obstacle
from engine.anniversary.plans.plan import ZERO, StepFailure
from engine.anniversary.policy import PolicyStatus
from engine.anniversary.premiums import instalments, months_due_before, months_paid_in_all, price
from engine.anniversary.steps.results import Lapse
from engine.anniversary.steps.work import Work
from engine.calendars.business_days import DAY


def lapse(work: Work) -> Lapse:
    policy, terms, arrears = work.policy, work.terms, work.occasion.arrears
    if arrears is None:
        return Lapse(status=policy.status, sum_assured=policy.sum_assured)
    paid = months_paid_in_all(policy, terms.cycle_months, arrears.day)
    if arrears.grace_ended or paid < months_due_before(policy, terms.cycle_months, arrears.day):
        require_payments(work, "in arrears")
    if arrears.kind is not EventKind.PAID_UP:
        status = PolicyStatus.LAPSED if arrears.kind is EventKind.LAPSE else policy.status
        return Lapse(status=status, sum_assured=policy.sum_assured, grace_ended=arrears.grace_ended)
    if (reduced := terms.plan.paid_up_sum(policy, paid)) is None:
        raise StepFailure("its plan has no paid-up value")
    return Lapse(status=PolicyStatus.PAID_UP, sum_assured=terms.money.round(reduced), grace_ended=arrears.grace_ended)


def require_payments(work: Work, why: str) -> None:
    """Waits until payments are known through the day before the event, since the premium may have been paid."""
    known_through = work.policy.paid_known_through
    if known_through < work.effective_date - DAY and not work.terms.plan.takes_receipts:
        raise MissingFact(Obstacle.PAYMENTS, f"{why}, but payments are known only through {known_through}")


def unpaid(work: Work) -> Decimal | None:
    """The premiums that fell due before the event and are unpaid, or None if the policy's premium is not known."""
    policy, cycle, day, total = work.policy, work.terms.cycle_months, work.effective_date, ZERO
    for each in instalments(
        policy, cycle, months_paid_in_all(policy, cycle, day), months_due_before(policy, cycle, day)
    ):
        if each.yearly is None:
            return None
        total += price(work.terms.money, each.yearly, each.first, each.last)
    return total
