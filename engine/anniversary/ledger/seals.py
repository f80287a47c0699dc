"""What a closed month held as it closed: its lines, counted, summed and digested."""

import hashlib
from dataclasses import dataclass
from datetime import date
from itertools import groupby

from sqlalchemy import Connection, select, text

from engine import jsontext
from engine.anniversary.ledger.postings import AccountTotal, AccountTotals, JournalEntry
from engine.anniversary.tables import journal
from engine.calendars.months import last_day
from engine.messaging.outbox import ABOUT_NO_POLICY, outbox
from engine.messaging.payloads import data_in
from engine.money import currency
from engine.store import bulk
from engine.store.paging import starts_with

TOPIC = "period.closed"


@dataclass(frozen=True, slots=True)
class PeriodSeal:
    lines: int
    debits: int
    digest: str
    accounts: list[AccountTotal]


EMPTY = PeriodSeal(0, 0, hashlib.sha256().hexdigest(), [])


def seals_of(connection: Connection, after: date | None, through: date) -> dict[date, PeriodSeal]:
    """Works out the seal of each month that has journal lines, by month end.

    The manual states how the digest is made, so it cannot change.
    """
    query = select(journal).where(journal.c.posting_date > (after or date.min), journal.c.posting_date <= through)
    entries = map(JournalEntry._make, bulk.stream(connection, query.order_by(journal.c.posting_date, journal.c.key)))
    seals = {}
    for month, theirs in groupby(entries, lambda entry: (entry.posting_date.year, entry.posting_date.month)):
        digest, totals, count, debits = hashlib.sha256(), AccountTotals(), 0, 0
        for entry in theirs:
            amount = currency(entry.currency).from_minor
            for line in entry.lines:
                cells = entry.key, entry.policy_id, entry.effective_date, entry.posting_date, line.account
                digest.update(
                    f"{jsontext.dumps([*cells, amount(line.debit), amount(line.credit), entry.currency])}\n".encode()
                )
            totals.add([entry])
            count, debits = count + 2, debits + abs(entry.amount)
        seals[last_day(*month)] = PeriodSeal(count, debits, digest.hexdigest(), totals.by_account())
    return seals


def key_prefix(month_end: date) -> str:
    return f"period:{month_end:%Y-%m}:closed:"


def announced_digests(connection: Connection, month_end: date) -> list[str]:
    """Returns the digests announced for a month, one for each time that it has been closed, oldest first."""
    query = select(outbox.c.key, outbox.c.payload).where(
        text(ABOUT_NO_POLICY), starts_with(outbox.c.key, key_prefix(month_end)), outbox.c.topic == TOPIC
    )
    return [data_in(*row)["digest"] for row in connection.execute(query.order_by(outbox.c.id))]
