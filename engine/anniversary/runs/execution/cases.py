"""Everything that a chunk's chains need, read in one snapshot."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from sqlalchemy import Connection, select, text

from engine.anniversary.book import BookState, read_policies
from engine.anniversary.event import EventKind, EventState, key_prefix
from engine.anniversary.history.announcements import Announced, read_announcements
from engine.anniversary.history.unfinished import Unfinished, read_unfinished
from engine.anniversary.ledger.postings import kind_of
from engine.anniversary.ledger.reopened import earliest_postings
from engine.anniversary.loading.feeds import Evidence
from engine.anniversary.lost import LostAnniversary, read_lost
from engine.anniversary.policies import contradictions
from engine.anniversary.policies.contradictions import Contradiction
from engine.anniversary.policies.terms import Endorsement, read_endorsements
from engine.anniversary.policy import PolicyRow, PolicyState
from engine.anniversary.premiums import Receipt, ReceiptKind
from engine.anniversary.rules.rulebook import RuleBook
from engine.anniversary.runs.execution.custom_steps import Breakdown
from engine.anniversary.steps.table_reads import Lookup
from engine.anniversary.steps.work import Occasion, ReplacedLetter
from engine.anniversary.tables import NOT_TAKEN, receipts
from engine.money import currency
from engine.store import bulk


class Case(NamedTuple):
    """One policy, with all that is known about it."""

    row: PolicyRow
    history: Sequence[Endorsement]
    attempts: Sequence[Unfinished]
    letters: Mapping[str, str]
    """The keys of reversed events' letters, by key prefix."""
    holds: Sequence[Contradiction]
    paid_known_through: date
    receipts: Sequence[Receipt]
    """Those that no anniversary has taken, in the order in which they count."""
    receipts_known_through: date | None
    lost: Sequence[LostAnniversary]
    tables: Lookup
    breakdown: Breakdown | None = None
    posts_from: date = date.min

    def in_state(self, state: PolicyState) -> "Case":
        """The case as events that are not yet stored have left it."""
        since = state.last_anniversary if state.next_number > self.row.next_number else None
        left = [each for each in self.receipts if each.dealt_on >= since] if since else self.receipts
        return self._replace(row=self.row.with_state(state), receipts=left)

    def revision(self, occasion: Occasion) -> int:
        """One more than that of any reversed event of this kind on this date, or of this same anniversary.

        The date counts because it is in every key.
        """
        return 1 + max((each.revision for each in self._reversed(occasion) if each.kind == occasion.kind), default=0)

    def replaced_letter(self, occasion: Occasion) -> ReplacedLetter | None:
        for each in sorted(self._reversed(occasion), key=lambda each: (each.kind == occasion.kind, each.revision))[
            ::-1
        ]:
            if key := self.letters.get(key_prefix(each.policy_id, each.effective_date, each.revision, each.kind)):
                return ReplacedLetter(key, each.effective_date)
        return None

    def awaits_operator(self, occasion: Occasion) -> bool:
        waits_for_engine = EventState.WAITING
        return any(
            each.outstanding and each.state != waits_for_engine for each in self.attempts if self._is_at(each, occasion)
        )

    def _is_at(self, attempt: Unfinished, occasion: Occasion) -> bool:
        return attempt.is_attempt_at(occasion.kind, occasion.day, self.row.contract, occasion.number)

    def _reversed(self, occasion: Occasion) -> list[Unfinished]:
        return [
            each
            for each in self.attempts
            if each.state == EventState.REVERSED
            and each.kind != EventKind.TERMINATED
            and (self._is_at(each, occasion) or (each.kind, each.effective_date) == (occasion.kind, occasion.day))
        ]


def read_cases(
    rules: RuleBook,
    connection: Connection,
    state: BookState,
    ids: Sequence[str],
    carried: Mapping[str, PolicyState],
    tables: Lookup,
) -> list[Case]:
    """Reads what the chain needs for up to a batch of policies. `carried` has states in place of the stored ones."""
    rows = read_policies(connection, ids)
    history = read_endorsements(connection, [key for key, row in rows.items() if row.endorsed_from])
    attempts, evidence, lost = read_unfinished(connection, ids), Evidence(connection), read_lost(connection, ids)
    letters = _read_letters(connection, [each for theirs in attempts.values() for each in theirs])
    contradicted = contradictions.read_open(connection, ids)
    posts_from = earliest_postings(connection, state, ids)
    receiving = {name for name, plan in rules.plans.items() if plan.takes_receipts}
    received = _read_receipts(rules, connection, {key: row for key, row in rows.items() if row.product in receiving})
    cases = (
        Case(
            row=row,
            history=history.get(key, ()),
            attempts=attempts.get(key, ()),
            letters=letters,
            holds=[each for each in contradicted[key] if each.holds] if key in contradicted else (),
            paid_known_through=evidence.payments_through(row),
            receipts=received.get(key, ()),
            receipts_known_through=evidence.receipts_through(row) if receiving else None,
            lost=lost.get(key, ()),
            tables=tables,
            posts_from=posts_from.get(key, date.min),
        )
        for key in ids
        if (row := rows.get(key))
    )
    return [case.in_state(carried[case.row.policy_id]) if case.row.policy_id in carried else case for case in cases]


def _read_letters(connection: Connection, attempts: Collection[Unfinished]) -> dict[str, str]:
    undone = [
        Announced(
            each.effective_date,
            each.policy_id,
            key_prefix(each.policy_id, each.effective_date, each.revision, each.kind),
        )
        for each in attempts
        if each.state == EventState.REVERSED
    ]
    found = read_announcements(connection, undone).keys
    return {prefix: key for prefix, keys in found.items() for key in keys if kind_of(key) == "letter"}


def _read_receipts(rules: RuleBook, connection: Connection, rows: Mapping[str, PolicyRow]) -> dict[str, list[Receipt]]:
    """On one dealing day, money comes in first, then payments bounce, and then any is withdrawn."""
    found = defaultdict(list)
    query = select(*receipts.c["receipt_id", "policy_id", "received_on", "amount", "kind"])
    query = query.where(bulk.among(connection, receipts.c.policy_id, rows), text(NOT_TAKEN))
    for receipt_id, policy_id, day, minor, kind in connection.execute(query).all() if rows else ():
        row = rows[policy_id]
        amount = currency(row.currency).from_minor(minor)
        found[policy_id].append(Receipt(receipt_id, day, amount, ReceiptKind(kind), rules.dealing_day(row, day)))
    for theirs in found.values():
        theirs.sort(
            key=lambda each: (each.dealt_on, each.kind is ReceiptKind.WITHDRAWAL, each.amount < 0, each.receipt_id)
        )
    return found
