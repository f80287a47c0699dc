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
from engine.anniversary.premiums import ReceiptKind, months_paid_in_all
from engine.anniversary.rules.rulebook import RuleBook
from engine.anniversary.steps.tax import premiums_between
from engine.anniversary.tables import NOT_TAKEN, receipts
from engine.store import bulk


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
    elif row.next_number > row.first_number:
        said, holds = f"came late, and is not credited since it is dated before {rules.opening_date(row)}", False
    elif row.given_reserve is None and row.status in LIVE:
        said, holds = f"is dated before {rules.opening_date(row)}, for which it has no opening_reserve", True
    else:
        return None
    kind = ContradictionKind.RECEIPT_NOT_CREDITED.value
    return Contradiction(row.policy_id, kind, said, source, received_on, holds, receipt_id)


def judge_receipts_again(rules: RuleBook, connection: Connection, corrected: Sequence[PolicyRow]) -> None:
    """For up to a batch of policies that have been taken over again, perhaps on another date or product."""
    if rows := {row.policy_id: row for row in corrected}:
        contradictions.resolve_kinds(connection, rows, ContradictionKind.RECEIPT_NOT_CREDITED)
        doubts = (
            doubt_about(rules, rows[each.policy_id], each.receipt_id, each.received_on, "a correction")
            for each in _untaken(connection, rows)
        )
        for batch in bulk.batches(filter(None, doubts)):
            contradictions.add(connection, batch)


def settle_at_termination(rules: RuleBook, connection: Connection, row: PolicyRow, day: date) -> Decimal:
    """Returns what a policy's balance lacks as it ends on `day`. Each receipt from after that becomes an item."""
    plan = rules.plans[row.product]
    if not plan.takes_receipts:
        is_paying = plan.carries_balance and row.status == PolicyStatus.IN_FORCE
        return plan.money.round(_instalments_not_counted(rules, connection, row, day) if is_paying else ZERO)
    lacking = [
        each for each in _untaken(connection, [row.policy_id]) if not is_before_opening(rules, row, each.received_on)
    ]
    kind, ended = ContradictionKind.RECEIPT_AFTER_END.value, PolicyStatus.TERMINATED.value
    later = [
        Contradiction(row.policy_id, kind, ended, "receipts", each.received_on, subject=each.receipt_id)
        for each in lacking
        if each.received_on > day
    ]
    contradictions.add(connection, later)
    in_time = (each for each in lacking if each.received_on <= day)
    return plan.money.from_minor(
        sum(-each.amount if each.kind == ReceiptKind.WITHDRAWAL else each.amount for each in in_time)
    )


def _instalments_not_counted(rules: RuleBook, connection: Connection, row: PolicyRow, day: date) -> Decimal:
    """What has been paid, even in advance, and no anniversary has counted. It is negative after a bounce."""
    terms = rules.terms(row.product, row.jurisdiction)
    policy = policy_on(rules, row, read_endorsements(connection, [row.policy_id])[row.policy_id], date.max)
    counted = policy.premium_months
    paid = max(months_paid_in_all(policy, terms.cycle_months, day), min(policy.opening_months, counted))
    return premiums_between(policy, terms, counted, paid) - premiums_between(policy, terms, paid, counted)


def _untaken(connection: Connection, ids: Collection[str]) -> Iterator[_Untaken]:
    theirs = bulk.among(connection, receipts.c.policy_id, ids), text(NOT_TAKEN), receipts.c.amount != 0
    return map(_Untaken._make, connection.execute(select(*receipts.c[_Untaken._fields]).where(*theirs)).all())
