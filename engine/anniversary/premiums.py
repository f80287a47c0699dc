"""The money that comes into a policy: instalments that fall due, or receipts.

Time is counted in months from the policy's issue. An instalment that falls due at month 3 pays for the months after it.
"""

from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

from engine.anniversary.policy import Policy, PolicyStatus
from engine.calendars.business_days import DAY
from engine.calendars.months import add_months, whole_months
from engine.money import Currency

FREQUENCIES = {"annual": 12, "half_yearly": 6, "quarterly": 3, "monthly": 1}
"""The months between instalments, by the name of the frequency."""


class ReceiptKind(StrEnum):
    PREMIUM = "premium"
    WITHDRAWAL = "withdrawal"
    STATE = "state"


class Receipt(NamedTuple):
    receipt_id: str
    received_on: date
    amount: Decimal
    """As its file gave it: negative for a payment that bounced, and positive for a withdrawal."""
    kind: ReceiptKind
    dealt_on: date
    """The day on which its plan counts it. The first anniversary after that takes it."""


class Deposit(NamedTuple):
    """An amount that goes into a balance, or out of it if negative. It earns from `days` before `month`."""

    amount: Decimal
    month: int
    days: int = 0
    is_withdrawal: bool = False


class Instalment(NamedTuple):
    """An instalment that fell due at month `due`, as far as it pays for the months from `first` to `last`."""

    due: int
    first: int
    last: int
    yearly: Decimal | None
    """The yearly premium in force on the day after it fell due."""


def instalments(policy: Policy, cycle_months: int, first: int, last: int) -> Iterator[Instalment]:
    """Yields the instalments that pay for the months from `first` to `last`."""
    due = first - first % 12
    while due < last:
        yearly, end = _instalment_at(policy, cycle_months, due)
        if end > first:
            yield Instalment(due, max(due, first), min(end, last), yearly)
        due = end


def price(money: Currency, yearly: Decimal, first: int, last: int) -> Decimal:
    """The premium for some months, as a difference of running totals, so that twelve add up to the year."""
    return money.round(yearly * last / 12) - money.round(yearly * first / 12)


def as_paying(policy: Policy) -> Policy | None:
    """The policy with the `paid_to` by which its instalments count, or None if no more of them can.

    One that came paid-up has opening figures that lack what it paid after its last anniversary.
    """
    if policy.came_paid_to:
        return policy._replace(paid_to=policy.came_paid_to)
    return policy if policy.status is PolicyStatus.IN_FORCE else None


def months_due(policy: Policy, cycle_months: int, months: int) -> int:
    """The months that are paid for by the instalments that fell due before month `months`."""
    end = months - months % 12
    while end < months:
        end = _instalment_at(policy, cycle_months, end)[1]
    return min(end, policy.payable_months or end)


def months_due_before(policy: Policy, cycle_months: int, day: date) -> int:
    """The months that are paid for by the instalments that fell due before `day`."""
    return months_due(policy, cycle_months, max(whole_months(policy.issue_date, day - DAY) + 1, 0))


def months_paid_in_all(policy: Policy, cycle_months: int, day: date) -> int:
    """The months that are paid for, even in advance. With no `paid_to`, it is all that fell due before `day`."""
    if policy.paid_to is None:
        return months_due_before(policy, cycle_months, day)
    return policy.months_paid(whole_months(policy.issue_date, policy.paid_to))


def _instalment_at(policy: Policy, cycle_months: int, due: int) -> tuple[Decimal | None, int]:
    """The yearly premium that prices the instalment due at that month, and the month at which the next is due."""
    yearly, frequency = policy.premium, policy.premium_frequency
    for earlier in policy.earlier_premiums:
        if add_months(policy.issue_date, due) + DAY < earlier.until:
            yearly, frequency = earlier.premium, earlier.frequency
            break
    step = FREQUENCIES[frequency] if frequency else cycle_months
    return yearly, due - due % step + step
