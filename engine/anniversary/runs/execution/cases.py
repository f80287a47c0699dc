"""Everything that a chunk's chains need, read in one snapshot."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from typing import NamedTuple

from sqlalchemy import Connection, select, text

from engine.anniversary.book import PaymentEvidence, read_policies
from engine.anniversary.lost import LostAnniversary, read_lost
from engine.anniversary.policies.terms import Endorsement, effective_on, read_endorsements
from engine.anniversary.policy import Policy, PolicyRow, PolicyState, policy_of
from engine.anniversary.runs.execution.custom_steps import Breakdown
from engine.anniversary.tables import NOT_DONE, AnniversaryState, anniversaries
from engine.store import bulk


class EarlierAttempt(NamedTuple):
    """A stored anniversary that is not done."""

    contract: int
    number: int
    revision: int
    effective_date: date
    state: str
    outstanding: bool


class Case(NamedTuple):
    row: PolicyRow
    history: Sequence[Endorsement]
    attempts: Sequence[EarlierAttempt]
    paid_known_through: date
    lost: Sequence[LostAnniversary]
    breakdown: Breakdown | None = None

    def policy_on(self, day: date) -> Policy:
        return policy_of(
            effective_on(self.row, self.history, day) if self.history else self.row, self.paid_known_through
        )

    def revision(self, number: int, day: date) -> int:
        """Returns an anniversary's revision: one more than that of any reversed one with its number or its date.

        The date counts because it is in every key.
        """
        revision = 1
        for each in self.attempts:
            same = each.effective_date == day or (each.contract, each.number) == (self.row.contract, number)
            if same and each.state == AnniversaryState.REVERSED:
                revision = max(revision, each.revision + 1)
        return revision

    def awaits_operator(self, number: int) -> bool:
        states = {each.state for each in self.attempts if each.outstanding and each.number == number}
        return bool(states - {AnniversaryState.WAITING})


def read_cases(
    connection: Connection, ids: Sequence[str], since: date, carried: Mapping[str, PolicyState]
) -> list[Case]:
    """Reads what the chain needs for up to a batch of policies, for their anniversaries from `since` on."""
    rows = read_policies(connection, ids)
    history = read_endorsements(connection, [key for key, row in rows.items() if (row.endorsed_from or since) > since])
    attempts = defaultdict(list)
    query = select(anniversaries.c.policy_id, *anniversaries.c[EarlierAttempt._fields])
    for policy_id, *attempt in connection.execute(
        query.where(bulk.among(connection, anniversaries.c.policy_id, ids), text(NOT_DONE))
    ):
        attempts[policy_id].append(EarlierAttempt(*attempt))
    evidence, lost = PaymentEvidence(connection), read_lost(connection, ids)
    return [
        Case(
            row=row.with_state(carried[key]) if key in carried else row,
            history=history.get(key, ()),
            attempts=attempts.get(key, ()),
            paid_known_through=evidence.through(row),
            lost=lost.get(key, ()),
        )
        for key in ids
        if (row := rows.get(key))
    ]
