"""The items of `vade status` about single policies: contradictions, unserved notices and missing cost bases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, func, select

from engine.anniversary.book import JOB, Book
from engine.anniversary.commands.loads import ImportPolicies, LoadPayments, LoadReceipts
from engine.anniversary.commands.policies import Dismiss, Endorse, MakePaidUp, RecordService, Reinstate, Terminate
from engine.anniversary.commands.runs import Reverse
from engine.anniversary.policies.contradictions import ALL_STORED, IS_OPEN, Contradiction, ContradictionKind
from engine.anniversary.policy import PolicyStatus
from engine.anniversary.tables import contradictions, policies
from engine.command import Remedy
from engine.parameters import BLANK
from engine.scheduler.attention import Attention, Severity
from engine.store import bulk
from engine.text import counted

UNSERVED_AFTER = timedelta(days=30)
COST_BASIS_AHEAD = timedelta(days=30)
UNSERVED, NO_COST_BASIS = "notice_unserved", "no_cost_basis"

_NAMED_AT_MOST = 10
_SEVERAL = {
    ContradictionKind.PAID_AFTER_LAPSE: "paid after Vade had lapsed them or made them paid-up",
    ContradictionKind.PAID_AFTER_PAYOUT: "paid otherwise than when they matured or were terminated",
    ContradictionKind.PAYMENT_SETTLED: "live again, with a payment that was refunded or settled",
    ContradictionKind.RECEIPT_AFTER_END: "with a receipt that no anniversary will take",
    ContradictionKind.RECEIPT_NOT_CREDITED: "with a receipt that may be in no balance",
    ContradictionKind.RECEIPT_SETTLED: "live again, with a receipt that was paid out or refunded",
    ContradictionKind.STATUS: "live here, and ended or paid-up in a file",
    ContradictionKind.STATUS_UNKNOWN: "reinstated, and held until known to be in force or paid-up",
    ContradictionKind.BAD_ROW: "held for a row that an import skipped",
    ContradictionKind.BAD_PAYMENT: "with an unused row in a feed, which may be a payment",
    ContradictionKind.BAD_RECEIPT: "held for a receipt that was skipped",
}


@dataclass(frozen=True, slots=True)
class OpenContradiction:
    policy_id: str
    kind: str
    subject: str
    source: str
    as_of: date
    held: bool
    problem: str
    remedy: Remedy


def list_contradictions(book: Book) -> list[OpenContradiction]:
    with book.db.reading() as connection:
        query = ALL_STORED.where(*IS_OPEN).order_by(*contradictions.primary_key)
        return [explained(Contradiction._make(row)) for row in bulk.stream(connection, query)]


def explained(found: Contradiction) -> OpenContradiction:
    return OpenContradiction(
        policy_id=found.policy_id,
        kind=found.kind,
        subject=found.subject,
        source=found.source,
        as_of=found.as_of,
        held=found.holds,
        problem=found.description,
        remedy=_remedy(found),
    )


def about_policies(book: Book, connection: Connection, now: datetime) -> Iterator[Attention]:
    yield from _contradictions(connection)
    today = book.latest_today(now)
    if unserved := _some(connection, policies.c.unserved_since, today - UNSERVED_AFTER):
        count, ids, since = unserved
        late = f"not served after {UNSERVED_AFTER.days} days, the oldest of {since}"
        summary = f"{counted(count, 'notice')} {late}: {_named(ids, count)}"
        remedy = Remedy("none can lapse until it is served; then {}", RecordService(policy_id=ids[0], on=BLANK))
        yield Attention(
            f"{JOB}:{UNSERVED}",
            Severity.LATE,
            JOB,
            UNSERVED,
            summary,
            remedy,
            subject=ids[0] if count == 1 else None,
            count=count,
        )
    if unknown := _some(connection, policies.c.basis_needed_on, today + COST_BASIS_AHEAD):
        count, ids, since = unknown
        summary = (
            f"{counted(count, 'payout')} from {since} on will be held for lack of a cost_basis: {_named(ids, count)}"
        )
        remedy = Remedy(
            "give what was paid by the cut-over with {}", Endorse(policy_ids=(ids[0],), set={"cost_basis": "AMOUNT"})
        )
        yield Attention(
            f"{JOB}:{NO_COST_BASIS}",
            Severity.NOTICE,
            JOB,
            NO_COST_BASIS,
            summary,
            remedy,
            subject=ids[0] if count == 1 else None,
            count=count,
        )


def _some(connection: Connection, column: Any, last: date) -> tuple[int, list[str], date] | None:
    """How many policies have a date by `last` in this column, the ids of the first few, and the earliest date."""
    query = select(policies.c.policy_id, column).where(column <= last).order_by(column, policies.c.policy_id)
    if not (first := connection.execute(query.limit(_NAMED_AT_MOST)).all()):
        return None
    count = connection.execute(select(func.count()).select_from(policies).where(column <= last)).scalar_one()
    return count, [policy_id for policy_id, _ in first], first[0][1]


def _named(ids: Sequence[str], count: int) -> str:
    return ", ".join(ids) + (f" and {count - len(ids):,} more" if count > len(ids) else "")


def _contradictions(connection: Connection) -> Iterator[Attention]:
    """A few of a kind are an item each. More are one item, which names the first."""
    counts = select(contradictions.c.kind, func.count()).group_by(contradictions.c.kind)
    counts = counts.where(contradictions.c.kind.in_([kind.value for kind in _SEVERAL]), *IS_OPEN)
    for kind, count in connection.execute(counts).all():
        query = ALL_STORED.where(contradictions.c.kind == kind, *IS_OPEN).order_by(*contradictions.primary_key)
        first = list(map(Contradiction._make, connection.execute(query.limit(_NAMED_AT_MOST))))
        if count > _NAMED_AT_MOST:
            summary = (
                f"{counted(count, 'policy')} {_SEVERAL[kind]}: {_named([each.policy_id for each in first], count)}"
            )
            remedy = "vade policy contradictions lists each with its remedy"
            yield Attention(f"{JOB}:{kind}", Severity.HELD, JOB, kind, summary, remedy, count=count)
            continue
        for each in first:
            identity = ":".join(filter(None, (JOB, kind, each.policy_id, each.subject)))
            summary = f"{each.policy_id} {each.description}{'; its events are held' if each.holds else ''}"
            yield Attention(identity, Severity.HELD, JOB, kind, summary, _remedy(each), subject=each.policy_id)


def _remedy(found: Contradiction) -> Remedy:
    key, dismiss = found.policy_id, Dismiss(policy_ids=(found.policy_id,))
    replace_receipt = LoadReceipts(file=BLANK, through=BLANK, correction=True)
    match ContradictionKind(found.kind):
        case ContradictionKind.PAID_AFTER_LAPSE:
            return Remedy("{}; or refund it, and {}", Reinstate(policy_id=key), dismiss)
        case ContradictionKind.PAID_AFTER_PAYOUT:
            return Remedy(
                "undo its maturity or termination, and do that again; or settle the difference, and {}", dismiss
            )
        case ContradictionKind.PAYMENT_SETTLED:
            put_back = Endorse(policy_ids=(key,), set={"paid_to": found.subject}, correction=True)
            return Remedy("{}; or if it is to count, {}", put_back, dismiss)
        case ContradictionKind.RECEIPT_AFTER_END:
            return Remedy("pay it out or refund it, then {}", dismiss)
        case ContradictionKind.RECEIPT_NOT_CREDITED:
            return Remedy(
                "correct the policy, or else the receipt with {}; or if its balance is right, {}",
                replace_receipt,
                dismiss,
            )
        case ContradictionKind.RECEIPT_SETTLED:
            return Remedy("give it an amount of 0 with {}; or if it is to be credited, {}", replace_receipt, dismiss)
        case ContradictionKind.STATUS if found.said == PolicyStatus.PAID_UP:
            return Remedy("{}; or if the file is wrong, {}", MakePaidUp(policy_id=key, date=BLANK), dismiss)
        case ContradictionKind.STATUS:
            return Remedy("{}; or if the file is wrong, {}", Terminate(policy_id=key, date=BLANK, cause=BLANK), dismiss)
        case ContradictionKind.STATUS_UNKNOWN:
            correction = ImportPolicies(file=BLANK, as_of=BLANK, correction=True)
            return Remedy("give its status as of the cut-over, with {}; or if it was in force, {}", correction, dismiss)
        case ContradictionKind.BAD_ROW:
            return Remedy("mend the row, then {}; or {}", ImportPolicies(file=BLANK, as_of=BLANK), dismiss)
        case ContradictionKind.BAD_PAYMENT:
            return Remedy("mend the row, then {}; or {}", LoadPayments(file=BLANK, through=BLANK), dismiss)
        case ContradictionKind.BAD_RECEIPT:
            return Remedy("mend the row, then {}; or {}", LoadReceipts(file=BLANK, through=BLANK), dismiss)
        case ContradictionKind.TABLE_VALUE:
            undo = Reverse(date=found.as_of, policy=(key,))
            return Remedy("{}, and run it again; or to let it stand, {}", undo, dismiss)
