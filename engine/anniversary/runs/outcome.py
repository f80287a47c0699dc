"""What one anniversary comes to, as the rows that a commit writes."""

import hashlib
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from engine import jsontext
from engine.anniversary.ledger.postings import JournalLine
from engine.anniversary.policy import PolicyState
from engine.anniversary.tables import AnniversaryState, Obstacle
from engine.messaging.outbox import Message
from engine.money import currency
from engine.text import printable

MAX_ERROR_CHARACTERS = 500


class AnniversaryRow(NamedTuple):
    policy_id: str
    contract: int
    number: int
    revision: int
    effective_date: date
    product: str
    jurisdiction: str
    currency: str
    rules: str
    seen: int
    inputs: str
    results: str
    state: str
    outstanding: bool
    # `Outcome.stopped` resets every field that has a default.
    obstacle: str | None = None
    step: str | None = None
    error: str | None = None
    policy_status: str | None = None
    arrears: str | None = None
    reserve: int | None = None
    bonus_added: int | None = None
    bonus_cost: int | None = None
    released: int | None = None
    benefit: int | None = None
    withheld: int | None = None
    messages: int = 0


class FlagRow(NamedTuple):
    policy_id: str
    effective_date: date
    revision: int
    flag: str


class OutcomeSummary(NamedTuple):
    """A policy before and after, small enough to keep for a whole day. Amounts are as JSON has them."""

    policy_id: str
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
    anniversary: AnniversaryRow
    version: int
    """The version of the policy that this outcome was worked out from."""
    policy_state: PolicyState | None = None
    lines: Sequence[JournalLine] = ()
    messages: Sequence[Message] = ()
    flags: Sequence[FlagRow] = ()

    def stopped(
        self, state: AnniversaryState, error: str, obstacle: Obstacle | None = None, step: str | None = None
    ) -> "Outcome":
        """Returns the same anniversary as not done, with none of its outputs."""
        without_outputs = self.anniversary._replace(**AnniversaryRow._field_defaults)
        row = without_outputs._replace(
            state=state.value,
            outstanding=True,
            obstacle=obstacle and obstacle.value,
            step=step,
            error=printable(error)[:MAX_ERROR_CHARACTERS],
        )
        return Outcome(row, self.version)

    def brief(self) -> OutcomeSummary:
        row, before = self.anniversary, jsontext.loads(self.anniversary.inputs)

        def amount(minor: int | None) -> str | None:
            return None if minor is None else str(currency(row.currency).from_minor(minor))

        return OutcomeSummary(
            policy_id=row.policy_id,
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

    def checksum(self) -> int:
        """Returns a checksum of every output of the anniversary: the messages carry the entries and the flags."""
        row = self.anniversary
        key = row.policy_id, row.contract, row.number, row.revision, row.effective_date
        text = f"{key}{row.state}{row.step}{row.results}{''.join(message.payload for message in self.messages)}"
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=12).digest())
