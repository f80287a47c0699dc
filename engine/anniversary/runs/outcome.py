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
    """Of the policy that it was worked out from."""
    policy_state: PolicyState | None = None
    lines: Sequence[JournalLine] = ()
    messages: Sequence[Message] = ()
    flags: Sequence[FlagRow] = ()

    def stopped(
        self, state: AnniversaryState, error: str, obstacle: Obstacle | None = None, step: str | None = None
    ) -> "Outcome":
        """The same anniversary, not done and with none of its outputs."""
        row = AnniversaryRow(
            *self.anniversary[:12],
            state.value,
            True,
            obstacle and obstacle.value,
            step,
            printable(error)[:MAX_ERROR_CHARACTERS],
        )
        return Outcome(row, self.version)

    def brief(self) -> OutcomeSummary:
        row, before = self.anniversary, jsontext.loads(self.anniversary.inputs)
        minor = self.policy_state and self.policy_state.reserve, row.bonus_added, row.benefit
        after = (None if each is None else str(currency(row.currency).from_minor(each)) for each in minor)
        identity = row.policy_id, before["holder_name"] or "", row.product, row.currency
        return OutcomeSummary._make(
            (*identity, row.state, row.error, before["status"], row.policy_status, before["reserve"], *after)
        )

    def checksum(self) -> int:
        """Covers every output: the messages carry the entries and the flags."""
        row = self.anniversary
        text = f"{row[:5]}{row.state}{row.step}{row.results}{''.join(message.payload for message in self.messages)}"
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=12).digest())
