"""Journal entries, and the keys that make each output unique."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import Connection, select

from engine.anniversary.history.records import EventRow, ids_by_date
from engine.anniversary.ledger import reportable
from engine.anniversary.steps.work import Entry
from engine.anniversary.tables import journal
from engine.money import Currency, currency
from engine.store import bulk
from engine.store.footprint import PostingPlace, footprint_of

REVERSAL = "reverse-"


class JournalLine(NamedTuple):
    """One side of an entry, as exports and screens show it."""

    account: str
    debit: int
    credit: int


class JournalEntry(NamedTuple):
    """A row of `journal`."""

    effective_date: date
    policy_id: str
    key: str
    posting_date: date
    account: str
    other_account: str
    amount: int
    """What it debits to `account` and credits to the other. It is negative in a compensating entry."""
    to_reserve: int
    """What it adds to its policy's reserve, whatever that account is called."""
    currency: str

    @property
    def kind(self) -> str:
        return kind_of(self.key)

    @property
    def lines(self) -> tuple[JournalLine, JournalLine]:
        debit, credit = max(self.amount, 0), max(-self.amount, 0)
        return JournalLine(self.account, debit, credit), JournalLine(self.other_account, credit, debit)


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


def kind_of(key: str) -> str:
    return key.rsplit(":", 2)[1]


def entries_of(entries: Iterable[Entry], keys: Keys, posted: date, money: Currency, reserve: str) -> list[JournalEntry]:
    """Makes the steps' entries into rows. `reserve` is the name of the reserve's account."""
    day, policy_id, rows = keys.event.effective_date, keys.event.policy_id, []
    for kind, debit, credit, amount in entries:
        minor = money.to_minor(amount)
        to_reserve = minor * ((credit == reserve) - (debit == reserve))
        rows.append(JournalEntry(day, policy_id, keys.next(kind), posted, debit, credit, minor, to_reserve, money.code))
    return rows


def entries_for_message(entries: Iterable[JournalEntry], money: Currency) -> list[dict[str, object]]:
    return [
        {
            "key": each.key,
            "posting_date": each.posting_date,
            "debit": each.account if each.amount > 0 else each.other_account,
            "credit": each.other_account if each.amount > 0 else each.account,
            "amount": money.from_minor(abs(each.amount)),
        }
        for each in entries
    ]


def post(connection: Connection, entries: Sequence[JournalEntry]) -> None:
    bulk.insert(connection, journal, JournalEntry._fields, entries)
    if footprint := footprint_of(connection):
        for each in entries:
            for line in each.lines:
                footprint.net_debits[PostingPlace(line.account, each.currency, each.posting_date)] += (
                    line.debit - line.credit
                )
            footprint.include(repr(each))
    if moved := [each for each in entries if each.posting_date != each.effective_date]:
        reportable.note_later_postings(connection, moved)


def read_entries(connection: Connection, events: Iterable[EventRow]) -> defaultdict[str, list[JournalEntry]]:
    """Reads the entries of up to a batch of policies' events, by their key prefixes, in the order of their keys."""
    found = defaultdict(list)
    for day, ids in ids_by_date(events).items():
        query = select(journal).where(journal.c.effective_date == day, bulk.among(connection, journal.c.policy_id, ids))
        for entry in sorted(map(JournalEntry._make, connection.execute(query).all())):
            found[prefix_of(entry.key)].append(entry)
    return found


def _no_debit_or_credit() -> list[int]:
    return [0, 0]


class AccountTotals:
    """Debits and credits by account and currency."""

    def __init__(self) -> None:
        self._sums = defaultdict[tuple[str, str], list[int]](_no_debit_or_credit)

    def add(self, entries: Iterable[JournalEntry]) -> None:
        for each in entries:
            self.add_amount(each.account, each.other_account, each.currency, each.amount)

    def add_amount(self, account: str, other_account: str, code: str, amount: int) -> None:
        debited, credited = (account, other_account) if amount > 0 else (other_account, account)
        self._sums[code, debited][0] += abs(amount)
        self._sums[code, credited][1] += abs(amount)

    def merge(self, other: "AccountTotals") -> None:
        for key, (debit, credit) in other._sums.items():
            self._sums[key][0] += debit
            self._sums[key][1] += credit

    def by_account(self) -> list[AccountTotal]:
        return [
            AccountTotal(account, code, currency(code).from_minor(debit), currency(code).from_minor(credit))
            for (code, account), (debit, credit) in sorted(self._sums.items())
        ]
