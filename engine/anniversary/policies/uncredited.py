"""Money that a policy has had and that is in no balance. None of it may be passed over in silence."""

from collections.abc import Collection, Iterator, Sequence
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import Connection, select, text

from engine.anniversary.plans.plan import ZERO
from engine.anniversary.policies import contradictions
from engine.anniversary.policies.contradictions import Contradiction, ContradictionKind
from engine.anniversary.policies.cover import policy_on
from engine.anniversary.policies.terms import read_endorsements
from engine.anniversary.policy import LIVE, PolicyRow, PolicyStatus
from engine.anniversary.premiums import ReceiptKind, as_paying, months_paid_in_all
from engine.anniversary.rules.rulebook import RuleBook
from engine.anniversary.steps.tax import premiums_between
from engine.anniversary.tables import NOT_TAKEN, receipts
from engine.calendars.months import add_months
from engine.store import bulk

_CROSSED = "a correction has moved across the date of its opening_reserve"


class _Untaken(NamedTuple):
    receipt_id: str
    policy_id: str
    received_on: date
    amount: int
    kind: str


def is_before_opening(rules: RuleBook, row: PolicyRow, received_on: date) -> bool:
    """Whether a receipt is taken to be in the policy's opening balance."""
    return rules.dealing_day(row, received_on) < rules.opening_date(row)


def doubt_about(
    rules: RuleBook, row: PolicyRow, receipt_id: str, received_on: date, source: str
) -> Contradiction | None:
    """The contradiction for a receipt that no anniversary will credit, if the opening balance may lack it too."""
    if not rules.plans[row.product].takes_receipts:
        said, holds = f"its product, {row.product}, does not take", True
    elif not is_before_opening(rules, row, received_on):
        return None
    elif received_on < add_months(row.issue_date, -12):
        said, holds = f"is not credited, since it is dated {received_on}, long before its issue", False
    elif row.next_number > row.first_number:
        said, holds = f"came late, and is not credited since it is dated before {rules.opening_date(row)}", False
    elif row.given_reserve is None and row.status in LIVE:
        said, holds = f"is dated before {rules.opening_date(row)}, for which it has no opening_reserve", True
    else:
        return None
    kind = ContradictionKind.RECEIPT_NOT_CREDITED.value
    return Contradiction(row.policy_id, kind, said, source, received_on, holds, receipt_id)


def judge_receipts_again(
    rules: RuleBook, connection: Connection, corrected: Sequence[tuple[PolicyRow, date | None]]
) -> None:
    """For up to a batch of policies that have been taken over again, perhaps on another date, product or status.

    Each comes with the date as at which its opening reserve was given before, or None if that has been given anew.
    """
    if not (rows := {row.policy_id: row for row, _ in corrected}):
        return
    opened_before = {row.policy_id: day for row, day in corrected}
    contradictions.revive(connection, [key for key, row in rows.items() if row.status in LIVE])
    standing = [each for theirs in contradictions.read(connection, rows).values() for each in theirs]
    earlier = {each.subject: each for each in standing if each.kind == ContradictionKind.RECEIPT_NOT_CREDITED}
    contradictions.resolve(connection, list(earlier.values()))
    doubts, noted = [], _noted_as_left(standing)
    for receipt in _untaken(connection, rows):
        row = rows[receipt.policy_id]
        if row.status in LIVE or receipt.received_on <= row.cut_over:
            doubts.append(_again(rules, row, receipt, earlier.get(receipt.receipt_id), opened_before[row.policy_id]))
        elif receipt.receipt_id not in noted:
            doubts.append(_left(receipt, row.status))
    for batch in bulk.batches(filter(None, doubts)):
        contradictions.add(connection, batch)


def _again(
    rules: RuleBook, row: PolicyRow, receipt: _Untaken, earlier: Contradiction | None, opened_before: date | None
) -> Contradiction | None:
    """That a receipt came late stays true, even once the anniversary that it missed has been reversed."""
    if doubt := doubt_about(rules, row, receipt.receipt_id, receipt.received_on, "a correction"):
        return doubt
    is_before = is_before_opening(rules, row, receipt.received_on)
    if earlier and not earlier.holds:
        return earlier if is_before else None
    if opened_before is None or row.status not in LIVE or not (is_before or row.given_reserve):
        return None
    was_before = rules.dealing_day(row, receipt.received_on) < opened_before
    had_crossed = earlier is not None and earlier.said == _CROSSED
    if (is_before != was_before) == had_crossed:  # it is on the side on which it was loaded
        return None
    kind = ContradictionKind.RECEIPT_NOT_CREDITED.value
    return Contradiction(row.policy_id, kind, _CROSSED, "a correction", receipt.received_on, True, receipt.receipt_id)


def note_receipts_left(connection: Connection, policy_id: str, status: str) -> None:
    """Makes an item of each receipt that a policy's last anniversary has left, unless it has been one."""
    noted = _noted_as_left(contradictions.read(connection, [policy_id])[policy_id])
    left = [_left(each, status) for each in _untaken(connection, [policy_id]) if each.receipt_id not in noted]
    contradictions.add(connection, left)


def _left(receipt: _Untaken, status: str) -> Contradiction:
    """The contradiction for a receipt of a policy that has ended with this status."""
    kind = ContradictionKind.RECEIPT_AFTER_END.value
    return Contradiction(receipt.policy_id, kind, status, "receipts", receipt.received_on, subject=receipt.receipt_id)


def _noted_as_left(stored: Sequence[Contradiction]) -> set[str]:
    return {each.subject for each in stored if each.kind == ContradictionKind.RECEIPT_AFTER_END}


def settle_at_termination(rules: RuleBook, connection: Connection, row: PolicyRow, day: date) -> Decimal:
    """Returns what a policy's balance lacks as it ends on `day`. Each receipt from after that becomes an item.

    One that was paid out while an earlier termination stood is neither.
    """
    plan = rules.plans[row.product]
    if not plan.takes_receipts:
        return plan.money.round(_instalments_not_counted(rules, connection, row, day) if plan.carries_balance else ZERO)
    kind, ended = ContradictionKind.RECEIPT_AFTER_END.value, PolicyStatus.TERMINATED.value
    theirs = contradictions.read(connection, [row.policy_id])[row.policy_id]
    paid_out = {each.subject: each for each in theirs if each.kind == ContradictionKind.RECEIPT_SETTLED}
    contradictions.resolve(connection, list(paid_out.values()))
    contradictions.add(
        connection, [each._replace(kind=kind, holds=False, dismissed=True) for each in paid_out.values()]
    )
    lacking = [
        each
        for each in _untaken(connection, [row.policy_id])
        if each.receipt_id not in paid_out and not is_before_opening(rules, row, each.received_on)
    ]
    contradictions.add(connection, [_left(each, ended) for each in lacking if each.received_on > day])
    in_time = (each for each in lacking if each.received_on <= day)
    return plan.money.from_minor(
        sum(-each.amount if each.kind == ReceiptKind.WITHDRAWAL else each.amount for each in in_time)
    )


def _instalments_not_counted(rules: RuleBook, connection: Connection, row: PolicyRow, day: date) -> Decimal:
    """What has been paid, even in advance, and no anniversary has counted. It is negative after a bounce."""
    terms = rules.terms(row.product, row.jurisdiction)
    history = read_endorsements(connection, [row.policy_id])[row.policy_id]
    if (policy := as_paying(policy_on(rules, row, history, date.max))) is None:
        return ZERO
    counted = policy.premium_months
    paid = max(months_paid_in_all(policy, terms.cycle_months, day), min(policy.opening_months, counted))
    return premiums_between(policy, terms, counted, paid) - premiums_between(policy, terms, paid, counted)


def _untaken(connection: Connection, ids: Collection[str]) -> Iterator[_Untaken]:
    theirs = bulk.among(connection, receipts.c.policy_id, ids), text(NOT_TAKEN), receipts.c.amount != 0
    return map(_Untaken._make, connection.execute(select(*receipts.c[_Untaken._fields]).where(*theirs)).all())
