"""Step 2: the reserve, before this event's bonus and any payout."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from engine.anniversary.event import MissingFact, Obstacle
from engine.anniversary.plans.plan import ZERO, Facts, StepFailure
from engine.anniversary.policy import Policy, PolicyStatus
from engine.anniversary.premiums import (
    Deposit,
    Receipt,
    ReceiptKind,
    as_paying,
    instalments,
    months_due,
    months_paid_in_all,
    price,
)
from engine.anniversary.steps.lapse import require_payments
from engine.anniversary.steps.results import Valuation
from engine.anniversary.steps.work import Work
from engine.calendars.business_days import DAY
from engine.calendars.months import add_months
from engine.money import LARGEST_AMOUNT

_BOUNCES_WITHIN_MONTHS = 36


class Deposits(NamedTuple):
    new: Sequence[Deposit] = ()
    earlier: Sequence[Deposit] = ()
    receipts: Sequence[Receipt] = ()


def valuation(work: Work) -> Valuation:
    policy, terms, status = work.policy, work.terms, work.status
    plan, counted = terms.plan, _months_counted(work)
    deposits = _deposits(work, counted) if plan.carries_balance else ()
    facts = Facts(work.effective_date, terms.business_days, work.table, *deposits)
    if not work.is_anniversary:
        paid = 0 if plan.takes_receipts else months_paid_in_all(policy, terms.cycle_months, work.effective_date)
        work.value = plan.value_at_paid_to(work.valued_policy, paid, facts)
    else:
        work.value = plan.value(work.valued_policy, work.months, facts)
        if policy.rise_years:
            work.carried["rise_years"] = policy.rise_years
        if status is not PolicyStatus.LAPSED and (ended := plan.status_at_term(policy.term_years, work.months)):
            _check_payout(work, ended)
            status = ended
    _take_from_value(work)
    brought_forward = policy.reserve
    if brought_forward is None:
        brought_forward = terms.money.round(
            plan.opening_reserve(policy, policy.anniversaries_passed * terms.cycle_months)
        )
    return Valuation(
        reserve=terms.money.round(work.value.reserve),
        status=status,
        brought_forward=brought_forward,
        assurance=work.value.assurance,
        net_premium=work.value.net_premium,
        premium_months=counted,
        figures=work.value.figures,
    )


def _take_from_value(work: Work) -> None:
    value = work.value
    if not (isinstance(value.reserve, Decimal) and value.reserve.is_finite() and abs(value.reserve) < LARGEST_AMOUNT):
        raise StepFailure(
            f"its plan gave a reserve of {value.reserve!r:.60}, and not a Decimal that the ledger can hold"
        )
    if value.carried is not None or work.policy.carried:
        work.carried["plan"] = value.carried
    if value.columns is not None:
        work.carried["columns"] = value.columns
    for flag in value.flags:
        work.flag(flag)


def _months_counted(work: Work) -> int:
    """The months of premium that have been counted, once this event is done.

    It falls if a payment has bounced, but not below what the former system had counted.
    """
    policy, cycle = as_paying(work.policy), work.terms.cycle_months
    if policy is None or work.terms.plan.takes_receipts:
        return work.policy.premium_months
    if not work.is_anniversary:
        paid = months_paid_in_all(policy, cycle, work.effective_date)
    else:
        paid = policy.months_paid(max(months_due(policy, cycle, work.months), policy.premium_months))
    return max(paid, min(policy.opening_months, policy.premium_months))


def _check_payout(work: Work, ended: PolicyStatus) -> None:
    policy, payable = work.policy, work.policy.payable_months or 0
    if ended is not PolicyStatus.MATURED or work.terms.plan.takes_receipts:
        return
    if work.status is PolicyStatus.IN_FORCE and policy.months_paid(payable) < payable:
        require_payments(work, "it matures with a premium unpaid")
        work.flag("unpaid_premium")


def _deposits(work: Work, counted: int) -> Deposits:
    policy, cycle = work.policy, work.terms.cycle_months
    start = policy.anniversaries_passed * cycle
    year_start = start - start % 12
    needs_earlier = start > year_start and "plan" not in policy.carried
    if work.terms.plan.takes_receipts:
        return _from_receipts(work, start, year_start if needs_earlier else None)
    # An instalment that was paid late earns from a later month than its own. A bounce must take back no more.
    paid_late: dict[str, int] = policy.carried.get("paid_late", {})
    if counted < policy.premium_months:
        bounced = _from_instalments(work, counted, policy.premium_months)
        new = [Deposit(-each.amount, paid_late.get(str(each.month), each.month)) for each in bounced]
        paid_late = {due: month for due, month in paid_late.items() if int(due) < counted}
    else:
        due = _from_instalments(work, max(policy.premium_months, _months_in_opening_balance(policy, cycle)), counted)
        new = [each._replace(month=min(max(each.month, start), start + cycle)) for each in due]
        paid_late = paid_late | {str(each.month): start for each in due if each.month < start}
    work.carried["paid_late"] = {
        due: month for due, month in paid_late.items() if month > start - _BOUNCES_WITHIN_MONTHS
    } or None
    was_paying = policy.status is PolicyStatus.IN_FORCE or policy.paid_to is not None
    return Deposits(
        new, _from_instalments(work, year_start, policy.premium_months) if needs_earlier and was_paying else ()
    )


def _months_in_opening_balance(policy: Policy, cycle_months: int) -> int:
    """It has the whole of each paid instalment before its date. Vade 0.1.0 counted only the months gone by."""
    due = months_due(policy, cycle_months, (policy.first_number - 1) * cycle_months)
    return due if due <= policy.opening_months else policy._replace(paid_to=policy.paid_to_at_cut_over).months_paid(due)


def _from_instalments(work: Work, first: int, last: int) -> list[Deposit]:
    return [
        Deposit(price(work.terms.money, each.yearly or ZERO, each.first, each.last), each.due)
        for each in instalments(work.policy, work.terms.cycle_months, first, last)
        if each.first < each.last
    ]


def _from_receipts(work: Work, start: int, year_start: int | None) -> Deposits:
    """With `year_start`, the deposits include those of this policy year that the opening balance already has."""
    receipts, issued = work.receipts, work.policy.issue_date
    new: Sequence[Receipt] = ()
    if work.is_anniversary:
        if receipts.known_through is None or receipts.known_through < work.effective_date - DAY:
            known = f"known only through {receipts.known_through}" if receipts.known_through else "not yet loaded"
            raise MissingFact(Obstacle.RECEIPTS, f"its receipts are {known}")
        new = receipts.new
    earlier = [
        _deposit(each, start, (add_months(issued, start) - each.received_on).days)
        for each in receipts.in_opening_balance
        if year_start is not None and each.received_on >= add_months(issued, year_start)
    ]
    return Deposits(
        [_deposit(each, work.months, (work.effective_date - each.received_on).days) for each in new], earlier, new
    )


def _deposit(receipt: Receipt, month: int, days: int) -> Deposit:
    is_withdrawal = receipt.kind is ReceiptKind.WITHDRAWAL
    return Deposit(-receipt.amount if is_withdrawal else receipt.amount, month, days, is_withdrawal)
