"""Journal lines, and the keys that make each output unique."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import Connection

from engine.anniversary.steps.work import Entry
from engine.anniversary.tables import journal
from engine.money import Currency, currency
from engine.store import bulk

# Anniversaries count their revisions from 1. This one is for what happens to a policy between them.
OUTSIDE_ANNIVERSARY = 0
REVERSAL = "reverse-"


class JournalLine(NamedTuple):
    key: str
    line: int
    policy_id: str
    effective_date: date
    revision: int
    kind: str
    posting_date: date
    account: str
    on_reserve: bool
    debit: int
    credit: int
    currency: str


@dataclass(frozen=True, slots=True)
class AccountTotal:
    account: str
    currency: str
    debit: Decimal
    credit: Decimal


class Keys:
    """Hands out `policy:effective date:revision:kind:ordinal`, followed by the database's tag if it was restored."""

    __slots__ = ("_counts", "_prefix", "_tag", "effective_date", "policy_id", "revision")

    def __init__(self, policy_id: str, effective_date: date, revision: int, tag: str) -> None:
        self.policy_id, self.effective_date, self.revision = policy_id, effective_date, revision
        self._prefix, self._tag = key_prefix(policy_id, effective_date, revision), tag
        self._counts: dict[str, int] = {}

    def next(self, kind: str) -> str:
        self._counts[kind] = ordinal = self._counts.get(kind, 0) + 1
        return f"{self._prefix}{kind}:{ordinal}{self._tag}"


def prefix_of(key: str) -> str:
    """The part of a key that all of one anniversary's outputs share."""
    return key.rsplit(":", 2)[0] + ":"


def key_prefix(policy_id: str, effective_date: date, revision: int) -> str:
    return f"{policy_id}:{effective_date}:r{revision}:"


def lines_of(
    entries: Iterable[Entry], keys: Keys, posted: date, money: Currency, reserve_account: str
) -> list[JournalLine]:
    policy_id, day, revision, code = keys.policy_id, keys.effective_date, keys.revision, money.code
    lines: list[JournalLine] = []
    for kind, debit, credit, amount in entries:
        key, minor = keys.next(kind), money.to_minor(amount)
        # Rows for the bulk write, several for each anniversary: keywords would double the cost of building them.
        lines += (
            JournalLine(
                key, 1, policy_id, day, revision, kind, posted, debit, debit == reserve_account, minor, 0, code
            ),
            JournalLine(
                key, 2, policy_id, day, revision, kind, posted, credit, credit == reserve_account, 0, minor, code
            ),
        )
    return lines


def entries_for_message(lines: Sequence[JournalLine], money: Currency) -> list[dict[str, object]]:
    """Turns journal lines into the entries that a message carries, one for each two adjacent lines."""
    return [
        {
            "key": one.key,
            "posting_date": one.posting_date,
            "debit": one.account if one.debit else other.account,
            "credit": other.account if one.debit else one.account,
            "amount": money.from_minor(one.debit or one.credit),
        }
        for one, other in zip(lines[::2], lines[1::2], strict=True)
    ]


def post(connection: Connection, lines: Sequence[JournalLine]) -> None:
    bulk.insert(connection, journal, JournalLine._fields, lines)


class AccountTotals:
    """Debits and credits by account and currency."""

    def __init__(self) -> None:
        self._sums: dict[tuple[str, str], list[int]] = {}

    def add(self, lines: Iterable[JournalLine]) -> None:
        for line in lines:
            self.add_minor(line.account, line.currency, line.debit, line.credit)

    def add_minor(self, account: str, code: str, debit: int, credit: int) -> None:
        sums = self._sums.setdefault((code, account), [0, 0])
        sums[0] += debit
        sums[1] += credit

    def merge(self, other: "AccountTotals") -> None:
        for (code, account), (debit, credit) in other._sums.items():
            self.add_minor(account, code, debit, credit)

    def by_account(self) -> list[AccountTotal]:
        return [
            AccountTotal(account, code, currency(code).from_minor(debit), currency(code).from_minor(credit))
            for (code, account), (debit, credit) in sorted(self._sums.items())
        ]
