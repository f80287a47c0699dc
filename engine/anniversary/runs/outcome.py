"""What one event comes to, as the rows that a commit writes."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import date
from typing import NamedTuple

from engine.anniversary.event import EventState, Obstacle
from engine.anniversary.history.records import EventRow, FlagRow
from engine.anniversary.ledger.postings import JournalEntry
from engine.anniversary.policy import PolicyState
from engine.anniversary.steps.table_reads import Found
from engine.messaging.outbox import Message
from engine.money import currency
from engine.text import printable

MAX_ERROR_CHARACTERS = 500


class OutcomeSummary(NamedTuple):
    """A policy before and after an event, small enough to keep for a whole day. Amounts are as JSON has them."""

    policy_id: str
    effective_date: date
    kind: str
    holder_name: str
    product: str
    currency: str
    state: str
    error: str | None
    status_before: str
    status_after: str | None
    reserve_before: str | None
    reserve_after: str | None
    bonus_added: str | None
    benefit: str | None


class Outcome(NamedTuple):
    event: EventRow
    policy_state: PolicyState | None = None
    """The state that the event leaves its policy in, if it is done."""
    entries: Sequence[JournalEntry] = ()
    messages: Sequence[Message] = ()
    flags: Sequence[FlagRow] = ()
    receipts: Sequence[str] = ()
    """The ids of the receipts that it takes."""
    leaves_receipts: bool = False
    """Whether it ends a policy that has later receipts."""
    reads: Mapping[tuple[str, str, date], Found] | None = None
    """What it read from dated tables, by table, name and day."""

    def stopped(self, error: str, obstacle: Obstacle | None = None, step: str | None = None) -> "Outcome":
        """Returns the same event as not done, with none of its outputs. Without an obstacle, it has failed."""
        without_outputs = self.event._replace(**EventRow._field_defaults)
        row = without_outputs._replace(
            state=(obstacle.state if obstacle else EventState.FAILED).value,
            outstanding=True,
            obstacle=obstacle and obstacle.value,
            step=step,
            error=printable(error)[:MAX_ERROR_CHARACTERS],
        )
        return Outcome(row)

    def brief(self) -> OutcomeSummary:
        row, before = self.event, self.event.read_inputs()

        def amount(minor: int | None) -> str | None:
            return None if minor is None else str(currency(row.currency).from_minor(minor))

        return OutcomeSummary(
            policy_id=row.policy_id,
            effective_date=row.effective_date,
            kind=row.kind,
            holder_name=before["holder_name"] or "",
            product=row.product,
            currency=row.currency,
            state=row.state,
            error=row.error,
            status_before=before["status"],
            status_after=row.policy_status,
            reserve_before=before["reserve"],
            reserve_after=amount(self.policy_state.reserve if self.policy_state else None),
            bonus_added=amount(row.bonus_added),
            benefit=amount(row.benefit),
        )


class PolicyOutcome(NamedTuple):
    """All that a date's run comes to for one policy. It commits together."""

    policy_id: str
    version: int
    """The version of the policy that it was worked out from."""
    outcomes: Sequence[Outcome]
    """In order. Any that are done come first."""
    policy_state: PolicyState | None
    """The policy's new state, if that changes."""

    def stopped(self, error: str, obstacle: Obstacle | None = None, step: str | None = None) -> "PolicyOutcome":
        """Returns the same events with none of them done."""
        outcomes = [each.stopped(error, obstacle, step) for each in self.outcomes]
        return PolicyOutcome(self.policy_id, self.version, outcomes, None)

    def checksum(self) -> int:
        """Returns a checksum of every output of the events: the messages carry the entries and the flags."""
        digest = hashlib.blake2b(digest_size=12)
        for outcome in self.outcomes:
            row, payloads = outcome.event, "".join(each.key + each.topic + each.stored for each in outcome.messages)
            digest.update(
                f"{row.key_prefix}{row.contract} {row.number}{row.state}{row.step}{row.results}{payloads}".encode()
            )
        if self.policy_state and self.policy_state.carried:
            digest.update(self.policy_state.carried.encode())
        return int.from_bytes(digest.digest())
