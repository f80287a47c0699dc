"""What a closed month held as it closed: its lines, counted, summed and digested."""

import hashlib
from dataclasses import dataclass
from datetime import date
from itertools import groupby

from sqlalchemy import Connection, select

from engine import jsontext
from engine.anniversary.ledger.postings import AccountTotal, AccountTotals, JournalLine
from engine.anniversary.tables import journal
from engine.calendars.months import last_day
from engine.messaging.outbox import outbox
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
    lines = map(JournalLine._make, bulk.stream(connection, query.order_by(*journal.c["posting_date", "key", "line"])))
    seals = {}
    for month, theirs in groupby(lines, lambda line: (line.posting_date.year, line.posting_date.month)):
        digest, totals, count, debits = hashlib.sha256(), AccountTotals(), 0, 0
        for line in theirs:
            amount = currency(line.currency).from_minor
            cells = line.key, line.policy_id, line.effective_date, line.posting_date, line.account
            digest.update(
                f"{jsontext.dumps([*cells, amount(line.debit), amount(line.credit), line.currency])}\n".encode()
            )
            totals.add_minor(line.account, line.currency, line.debit, line.credit)
            count, debits = count + 1, debits + line.debit
        seals[last_day(*month)] = PeriodSeal(count, debits, digest.hexdigest(), totals.by_account())
    return seals


def key_prefix(month_end: date) -> str:
    return f"period:{month_end:%Y-%m}:closed:"


def announced_digests(connection: Connection, month_end: date) -> list[str]:
    """Returns the digests announced for a month, one for each time that it has been closed, oldest first."""
    query = select(outbox.c.payload).where(starts_with(outbox.c.key, key_prefix(month_end)), outbox.c.topic == TOPIC)
    return [jsontext.loads(payload)["data"]["digest"] for payload in connection.scalars(query.order_by(outbox.c.id))]
