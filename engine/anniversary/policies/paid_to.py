"""What a new `paid_to` or a notice's service does to a policy, whichever input brings it."""

from collections.abc import Collection, Sequence
from datetime import date
from typing import NamedTuple

from sqlalchemy import Connection, select

from engine import jsontext
from engine.anniversary.history.records import IS_DONE, EventRow, read_events
from engine.anniversary.policies import contradictions
from engine.anniversary.policies.contradictions import Contradiction, ContradictionKind
from engine.anniversary.policy import PolicyRow, PolicyState, PolicyStatus
from engine.anniversary.rules.rulebook import RuleBook
from engine.anniversary.tables import events, policy_notes
from engine.calendars.business_days import DAY
from engine.calendars.months import add_months
from engine.store import bulk

BY_ENDORSEMENT = "an endorsement"

_CONFIRMED = "confirmed"
_STOPPED = (PolicyStatus.LAPSED, PolicyStatus.PAID_UP)
_PAID_OUT = (PolicyStatus.MATURED, PolicyStatus.TERMINATED)


class Payment(NamedTuple):
    """A change of a policy's `paid_to`."""

    policy_id: str
    contract: int
    product: str
    status: str
    premiums_end: date
    before: date | None
    after: date | None

    @property
    def is_advance(self) -> bool:
        """No `paid_to` means that all is paid."""
        return (self.after or date.max) > (self.before or date.max)


class Correction(NamedTuple):
    """A word that a policy is paid no further than it says."""

    as_of: date
    source: str
    """A file's name, or `BY_ENDORSEMENT`."""

    @property
    def may_lack_payments(self) -> bool:
        """A file has every payment up to its day. An operator may have known only of the bounce."""
        return self.source == BY_ENDORSEMENT

    def __str__(self) -> str:
        newer = BY_ENDORSEMENT if self.source == BY_ENDORSEMENT else "a newer file"
        return f"{newer}, of {self.as_of}, has corrected paid_to"


def with_paid_to(row: PolicyRow, paid_to: date | None, as_of: date) -> tuple[PolicyRow, Payment | None]:
    """Returns the policy's row with a new `paid_to`, and the change to record. An advance voids a notice."""
    if paid_to == row.paid_to:
        return row, None
    years = row.premium_years or row.term_years
    premiums_end = add_months(row.issue_date, years * 12) if years else date.max
    payment = Payment(
        row.policy_id, row.contract, row.product, row.status, premiums_end, before=row.paid_to, after=paid_to
    )
    if payment.is_advance:
        advanced_on = max(as_of, row.advanced_on or as_of)
        row = row._replace(paid_to_advances=row.paid_to_advances + 1, advanced_on=advanced_on, served_on=None)
    return row._replace(paid_to=paid_to), payment


def record_payments(
    rules: RuleBook, connection: Connection, payments: Sequence[Payment], source: str, as_of: date
) -> int:
    """Puts up to a batch of changes on their timelines. Returns how many contradict an event, which become items."""
    add_notes(
        connection,
        "paid",
        [(each.policy_id, as_of, {"paid_to": each.after, "was": each.before, "source": source}) for each in payments],
    )
    if payments:
        _forget_those_put_back(connection, payments)
    if not (stopped := {each.policy_id: each for each in payments if _may_contradict(rules, each)}):
        return 0
    last_events = events.c.policy_status.in_([each.value for each in (*_STOPPED, *_PAID_OUT)])
    known, raised, resolved = contradictions.read(connection, stopped), [], []
    for key, theirs in read_events(connection, stopped, IS_DONE, last_events).items():
        payment = stopped[key]
        if not any(each.contract == payment.contract and _used_paid_to(each) for each in theirs):
            continue
        kind = (
            ContradictionKind.PAID_AFTER_PAYOUT if payment.status in _PAID_OUT else ContradictionKind.PAID_AFTER_LAPSE
        )
        settled = [each for each in known[key] if each.kind == kind and each.dismissed]
        if any(each.subject == str(payment.after) for each in settled):  # the feed now shows the refund too
            resolved += [each for each in known[key] if each.kind == kind]
            continue
        earlier = [each for each in known[key] if each.kind == kind and not each.dismissed]
        then = (
            date.fromisoformat(earlier[0].subject) if earlier else min(payment.before or date.max, payment.premiums_end)
        )
        now = min(payment.after or date.max, payment.premiums_end)
        if now > then or (now < then and payment.status != PolicyStatus.LAPSED):
            raised.append(
                Contradiction(key, kind.value, str(payment.after or "date"), source, as_of, subject=str(then))
            )
        else:
            resolved += earlier
    contradictions.resolve(connection, resolved)
    contradictions.add(connection, raised)
    return len(raised)


def _forget_those_put_back(connection: Connection, payments: Sequence[Payment]) -> None:
    """Lifts the hold of a payment that was settled outside Vade, once `paid_to` is what it was before that."""
    paid_to = {each.policy_id: str(each.after) for each in payments}
    found = (each for theirs in contradictions.read(connection, paid_to).values() for each in theirs)
    settled = (each for each in found if each.kind == ContradictionKind.PAYMENT_SETTLED)
    contradictions.resolve(connection, [each for each in settled if each.subject == paid_to[each.policy_id]])


def record_confirmations(connection: Connection, rows: Sequence[PolicyRow], source: str, as_of: date) -> None:
    """Notes that a correction gave up to a batch of policies their `paid_to`, though it did not lower it.

    It may be the bounce of a payment whose own file is still to come.
    """
    noted = later_corrections(connection, [row.policy_id for row in rows], as_of - DAY)
    notes = [(row.policy_id, as_of, {"paid_to": row.paid_to, "source": source}) for row in rows]
    add_notes(connection, _CONFIRMED, [each for each in notes if each[0] not in noted])


def later_corrections(connection: Connection, ids: Collection[str], as_of: date) -> dict[str, Correction]:
    """Those of up to a batch of policies whose `paid_to` was corrected as of a later day, each with the latest."""
    notes = policy_notes.c
    later = bulk.among(connection, notes.policy_id, ids), notes.kind.in_(["paid", _CONFIRMED]), notes.day > as_of
    found = {}
    for key, day, kind, detail in connection.execute(
        select(*notes["policy_id", "day", "kind", "detail"]).where(*later).order_by(notes.day)
    ):
        change = jsontext.loads(detail)
        if kind == _CONFIRMED or (change["was"] and change["paid_to"] and change["paid_to"] < change["was"]):
            found[key] = Correction(day, change["source"])
    return found


def _may_contradict(rules: RuleBook, payment: Payment) -> bool:
    """A termination counts premiums only where they build a balance."""
    if payment.status == PolicyStatus.TERMINATED:
        plan = rules.plans.get(payment.product)
        return bool(plan and plan.carries_balance and not plan.takes_receipts)
    return payment.status in (*_STOPPED, *_PAID_OUT)


def _used_paid_to(event: EventRow) -> bool:
    """Whether an event's figures rest on how far its policy was paid. A paid-up policy's end does not."""
    ended_in_force = (
        event.policy_status in _PAID_OUT
        and PolicyState.from_json(event.state_before or "{}").status == PolicyStatus.IN_FORCE
    )
    return event.stopped_premiums or ended_in_force


def add_notes(connection: Connection, kind: str, notes: Sequence[tuple[str, date, object]]) -> None:
    """Adds to timelines, given each note's policy, its day and its detail."""
    rows = [(policy_id, day, kind, jsontext.dumps(detail)) for policy_id, day, detail in notes]
    bulk.insert(connection, policy_notes, ("policy_id", "day", "kind", "detail"), rows)
