"""Facts that came in and do not fit what Vade has done. Each is an item until someone resolves it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import date
from enum import StrEnum
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select

from engine import audit
from engine.anniversary.book import Book, read_policy, touch_policies
from engine.anniversary.event import Obstacle
from engine.anniversary.history import unfinished
from engine.anniversary.policy import LIVE
from engine.anniversary.tables import contradictions, policies
from engine.errors import Refusal
from engine.store import bulk
from engine.store.bulk import Query


class ContradictionKind(StrEnum):
    PAID_AFTER_LAPSE = "paid_after_lapse"
    PAID_AFTER_PAYOUT = "paid_after_payout"
    PAYMENT_SETTLED = "payment_settled"
    RECEIPT_AFTER_END = "receipt_after_end"
    RECEIPT_NOT_CREDITED = "receipt_not_credited"
    RECEIPT_SETTLED = "receipt_settled"
    STATUS = "status"
    STATUS_UNKNOWN = "status_unknown"
    BAD_ROW = "bad_row"
    BAD_PAYMENT = "bad_payment"
    BAD_RECEIPT = "bad_receipt"
    TABLE_VALUE = "table_value"


class Contradiction(NamedTuple):
    """A row of `contradictions`."""

    policy_id: str
    kind: str
    said: str
    """What the input said: a `paid_to`, a status, a corrected value, or the fault of a row that was skipped."""
    source: str
    """The file, or the dated table."""
    as_of: date
    """The day of the input or, for a corrected value, of the event that used it."""
    holds: bool = False
    """Whether the policy's events are held meanwhile."""
    subject: str = ""
    """The id of the receipt, the column of the skipped row, or the `paid_to` or value that an event used."""
    dismissed: bool = False
    """An operator has answered it, and that is remembered: a file's status is wrong, or money has been settled."""

    @property
    def description(self) -> str:
        match ContradictionKind(self.kind):
            case ContradictionKind.PAID_AFTER_LAPSE:
                return f"is paid to {self.said}, not {self.subject} as when Vade lapsed it or made it paid-up"
            case ContradictionKind.PAID_AFTER_PAYOUT:
                return f"is paid to {self.said}, not {self.subject} as when it matured or was terminated"
            case ContradictionKind.PAYMENT_SETTLED:
                return f"is paid to {self.said}, but the difference from {self.subject} was settled outside Vade"
            case ContradictionKind.RECEIPT_AFTER_END:
                return f"has a receipt, {self.subject}, that no anniversary will take: it is {self.said}"
            case ContradictionKind.RECEIPT_NOT_CREDITED:
                return f"has a receipt, {self.subject}, that {self.said}"
            case ContradictionKind.RECEIPT_SETTLED:
                return f"has a receipt, {self.subject}, that was paid out or refunded while it was {self.said}"
            case ContradictionKind.STATUS:
                return f"is live here, and {self.said} in {self.source} as of {self.as_of}"
            case ContradictionKind.STATUS_UNKNOWN:
                return f"may have been paid-up at its cut-over, {self.as_of}: its termination kept no record of that"
            case ContradictionKind.BAD_ROW | ContradictionKind.BAD_PAYMENT | ContradictionKind.BAD_RECEIPT:
                return f"had a row skipped in {self.source}: {self.said}"
            case ContradictionKind.TABLE_VALUE:
                return f"has an event of {self.as_of} that used {self.said}"


ALL_STORED = select(*contradictions.c[Contradiction._fields])

# A policy can come to the file's status, or end, by its own events.
_STATUS_NOW = select(policies.c.status).where(policies.c.policy_id == contradictions.c.policy_id).scalar_subquery()
_OF_ENDED_POLICIES = (
    ContradictionKind.PAID_AFTER_LAPSE.value,
    ContradictionKind.PAID_AFTER_PAYOUT.value,
    ContradictionKind.PAYMENT_SETTLED.value,
    ContradictionKind.RECEIPT_AFTER_END.value,
    ContradictionKind.RECEIPT_NOT_CREDITED.value,
    ContradictionKind.RECEIPT_SETTLED.value,
    ContradictionKind.BAD_PAYMENT.value,
    ContradictionKind.BAD_RECEIPT.value,
    ContradictionKind.TABLE_VALUE.value,
)
OF_AN_END = frozenset({ContradictionKind.RECEIPT_AFTER_END, ContradictionKind.PAID_AFTER_PAYOUT})
OF_A_LAPSE = frozenset({ContradictionKind.PAID_AFTER_LAPSE})
_REMEMBERED_ONCE_DISMISSED = {ContradictionKind.STATUS, *OF_AN_END, *OF_A_LAPSE}
IS_OPEN = (
    ~contradictions.c.dismissed,
    contradictions.c.kind.in_(_OF_ENDED_POLICIES) | _STATUS_NOW.in_([each.value for each in LIVE]),
    (contradictions.c.kind != ContradictionKind.STATUS.value) | (contradictions.c.said != _STATUS_NOW),
)


def read(connection: Connection, ids: Collection[str], query: Query = ALL_STORED) -> dict[str, list[Contradiction]]:
    """Reads the contradictions of up to a batch of policies."""
    found = defaultdict(list)
    for row in connection.execute(query.where(bulk.among(connection, contradictions.c.policy_id, ids))):
        found[row.policy_id].append(Contradiction._make(row))
    return found


def read_open(connection: Connection, ids: Collection[str]) -> dict[str, list[Contradiction]]:
    return read(connection, ids, ALL_STORED.where(*IS_OPEN))


def any_stored(connection: Connection) -> bool:
    return connection.execute(ALL_STORED.limit(1)).first() is not None


def policies_with(connection: Connection, kind: ContradictionKind) -> Sequence[str]:
    return connection.scalars(select(contradictions.c.policy_id).where(contradictions.c.kind == kind.value)).all()


def add(connection: Connection, new: Sequence[Contradiction]) -> None:
    """Stores up to a batch of contradictions, each in place of the policy's last of that kind."""
    _delete(connection, new)
    bulk.insert(connection, contradictions, Contradiction._fields, new)
    touch_policies(connection, {each.policy_id for each in new if each.holds})


def resolve(connection: Connection, resolved: Sequence[Contradiction]) -> None:
    """Deletes contradictions, and lets the engine go on with the events that they held."""
    _delete(connection, resolved)
    unfinished.release(connection, {each.policy_id for each in resolved if each.holds}, Obstacle.CONTRADICTED)


def resolve_kinds(connection: Connection, ids: Collection[str], *kinds: ContradictionKind) -> None:
    """Resolves the contradictions of these kinds, for up to a batch of policies."""
    if ids:
        resolve(
            connection, [each for theirs in read(connection, ids).values() for each in theirs if each.kind in kinds]
        )


def resolve_for_reversed(connection: Connection, undone: Collection[tuple[str, date]]) -> None:
    """Resolves the corrected values that some events used, given by policy and date, as they are reversed."""
    query = ALL_STORED.where(contradictions.c.kind == ContradictionKind.TABLE_VALUE.value)
    found = read(connection, {policy_id for policy_id, _ in undone}, query)
    resolve(
        connection, [each for theirs in found.values() for each in theirs if (each.policy_id, each.as_of) in undone]
    )


def revive(connection: Connection, ids: Collection[str], kinds: Collection[ContradictionKind] = OF_AN_END) -> None:
    """Resolves what contradicted the end or the lapse of up to a batch of policies, as that is undone.

    Money that has been paid out or refunded meanwhile would now count too, so it holds its policy.
    """
    found = [each for theirs in read(connection, ids).values() for each in theirs if each.kind in kinds] if ids else []
    resolve(connection, found)
    add(connection, [_as_settled(each) for each in found if each.dismissed])


def _as_settled(dismissed: Contradiction) -> Contradiction:
    is_receipt = dismissed.kind == ContradictionKind.RECEIPT_AFTER_END
    kind = ContradictionKind.RECEIPT_SETTLED if is_receipt else ContradictionKind.PAYMENT_SETTLED
    return dismissed._replace(kind=kind.value, holds=True, dismissed=False)


def about_receipts(
    connection: Connection, receipt_ids: Collection[str], *kinds: ContradictionKind
) -> list[Contradiction]:
    """Reads the contradictions of these kinds about up to a batch of receipts."""
    theirs = (
        contradictions.c.kind.in_([each.value for each in kinds]),
        bulk.among(connection, contradictions.c.subject, receipt_ids),
    )
    return list(map(Contradiction._make, connection.execute(ALL_STORED.where(*theirs)))) if receipt_ids else []


def dismiss(book: Book, policy_ids: Iterable[str], actor: audit.Actor) -> list[Contradiction]:
    """Records an operator's word that Vade is right about these policies, and lifts their holds."""
    dismissed = []
    with book.changing() as connection:
        for policy_id in dict.fromkeys(policy_ids):
            read_policy(connection, policy_id)
            if not (theirs := read_open(connection, [policy_id]).get(policy_id)):
                raise Refusal(
                    "no_contradiction",
                    f"Nothing contradicts {policy_id}. `vade policy contradictions` lists those that need an answer.",
                    policy_id=policy_id,
                )
            resolve(connection, theirs)
            kept = (each for each in theirs if each.kind in _REMEMBERED_ONCE_DISMISSED)
            add(connection, [each._replace(dismissed=True, holds=False) for each in kept])
            audit.record(
                connection, actor, "policy dismiss", policy_id, dismissed=[each.description for each in theirs]
            )
            dismissed += theirs
    return dismissed


def _delete(connection: Connection, these: Sequence[Contradiction]) -> None:
    names = contradictions.primary_key.columns.keys()
    if these:
        same: list[Any] = [contradictions.c[name] == bindparam(f"its_{name}") for name in names]
        keys = [{f"its_{name}": getattr(each, name) for name in names} for each in these]
        connection.execute(contradictions.delete().where(*same), keys)
