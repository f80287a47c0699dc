"""What a new `paid_to` or a notice's service does to a policy, whichever input brings it."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from sqlalchemy import Connection

from engine import jsontext
from engine.anniversary.history.records import IS_DONE, read_events
from engine.anniversary.policies import contradictions
from engine.anniversary.policies.contradictions import Contradiction, ContradictionKind
from engine.anniversary.policy import PolicyRow, PolicyStatus
from engine.anniversary.tables import events, policy_notes
from engine.store import bulk


class Payment(NamedTuple):
    """A change of a policy's `paid_to`."""

    policy_id: str
    contract: int
    status: str
    before: date | None
    after: date | None

    @property
    def is_advance(self) -> bool:
        """No `paid_to` means that all is paid."""
        return (self.after or date.max) > (self.before or date.max)


def with_paid_to(row: PolicyRow, paid_to: date | None, as_of: date) -> tuple[PolicyRow, Payment | None]:
    """Returns the policy's row with a new `paid_to`, and the change to record. An advance voids a notice."""
    if paid_to == row.paid_to:
        return row, None
    payment = Payment(row.policy_id, row.contract, row.status, row.paid_to, paid_to)
    if payment.is_advance:
        advanced_on = max(as_of, row.advanced_on or as_of)
        row = row._replace(paid_to_advances=row.paid_to_advances + 1, advanced_on=advanced_on, served_on=None)
    return row._replace(paid_to=paid_to), payment


def record_payments(connection: Connection, payments: Sequence[Payment], source: str, as_of: date) -> int:
    """Puts up to a batch of changes on their timelines. Returns how many contradict a lapse, which become items."""
    add_notes(
        connection,
        "paid",
        [(each.policy_id, as_of, {"paid_to": each.after, "was": each.before, "source": source}) for each in payments],
    )
    stopped = {each.policy_id: each for each in payments if each.status in (PolicyStatus.LAPSED, PolicyStatus.PAID_UP)}
    if not stopped:
        return 0
    gone_back = [key for key, each in stopped.items() if not each.is_advance]
    contradictions.resolve_kinds(connection, gone_back, ContradictionKind.PAID_AFTER_LAPSE)
    found = [
        Contradiction(key, ContradictionKind.PAID_AFTER_LAPSE.value, str(stopped[key].after or "date"), source, as_of)
        for key, theirs in read_events(connection, stopped, IS_DONE, events.c.arrears.is_not(None)).items()
        if stopped[key].is_advance
        and any(each.stopped_premiums and each.contract == stopped[key].contract for each in theirs)
    ]
    contradictions.add(connection, found)
    return len(found)


def add_notes(connection: Connection, kind: str, notes: Sequence[tuple[str, date, object]]) -> None:
    """Adds to timelines, given each note's policy, its day and its detail."""
    rows = [(policy_id, day, kind, jsontext.dumps(detail)) for policy_id, day, detail in notes]
    bulk.insert(connection, policy_notes, ("policy_id", "day", "kind", "detail"), rows)
