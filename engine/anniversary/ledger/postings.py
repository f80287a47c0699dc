"""Journal lines, and the keys that make each output unique."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import Connection

from engine.anniversary.history.records import EventRow
from engine.anniversary.ledger import reportable
from engine.anniversary.steps.work import Entry
from engine.anniversary.tables import journal
from engine.money import Currency, currency
from engine.store import bulk
from engine.store.footprint import Posted, footprint_of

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
    """Hands out an event's keys: its prefix, `kind:ordinal`, and the database's tag if that was restored."""

    __slots__ = ("_counts", "_prefix", "_tag", "event")

    def __init__(self, event: EventRow, tag: str) -> None:
        self.event, self._prefix, self._tag = event, event.key_prefix, tag
        self._counts: dict[str, int] = {}

    def next(self, kind: str) -> str:
        self._counts[kind] = ordinal = self._counts.get(kind, 0) + 1
        return f"{self._prefix}{kind}:{ordinal}{self._tag}"


def prefix_of(key: str) -> str:
    """The part of a key that all of one event's outputs share."""
    return key.rsplit(":", 2)[0] + ":"


def lines_of(
    entries: Iterable[Entry], keys: Keys, posted: date, money: Currency, reserve_account: str
) -> list[JournalLine]:
    policy_id, day, revision, code = keys.event.policy_id, keys.event.effective_date, keys.event.revision, money.code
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
    if footprint := footprint_of(connection):
        for line in lines:
            footprint.net_debits[Posted(line.account, line.currency, line.posting_date)] += line.debit - line.credit
            footprint.include(repr(line))
    if moved := [line for line in lines if line.posting_date != line.effective_date]:
        reportable.note_later_postings(connection, moved)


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
