"""The anniversary job's part of `vade verify`. Each check reads the stored rows afresh and trusts no running total."""

from collections.abc import Iterator
from datetime import date

from sqlalchemy import Connection, and_, case, func, or_, select

from engine.anniversary.book import Book, read_state
from engine.anniversary.dated_tables.attention import tables_are_kept
from engine.anniversary.history.agreement import histories_agree, policies_are_kept
from engine.anniversary.history.records import IS_ANNIVERSARY, IS_DONE
from engine.anniversary.ledger import seals
from engine.anniversary.policy import LIVE, PolicyRow
from engine.anniversary.tables import events, journal, period_seals, policies
from engine.errors import Refusal
from engine.money import currency
from engine.scheduler.attention import Finding
from engine.store.bulk import stream

_OF_POLICY = events.c.policy_id == policies.c.policy_id


def reserves_tie(book: Book, connection: Connection) -> Iterator[Finding]:
    ledger = (
        select(journal.c.policy_id, func.sum(journal.c.to_reserve).label("held"))
        .group_by(journal.c.policy_id)
        .subquery()
    )
    posted = func.coalesce(ledger.c.held, 0)
    expected = func.coalesce(policies.c.reserve, 0) - func.coalesce(policies.c.opening_reserve, 0)
    query = select(policies.c.policy_id, policies.c.currency, posted, expected).where(posted != expected)
    for policy_id, code, found, wanted in stream(
        connection, query.outerjoin(ledger, ledger.c.policy_id == policies.c.policy_id)
    ):
        problem = (
            f"the ledger holds {_amount(code, found)}, the policy {_amount(code, wanted)} over its opening reserve"
        )
        yield Finding("reserves tie", policy_id, problem)


def anniversaries_in_sequence(book: Book, connection: Connection) -> Iterator[Finding]:
    number, owed = events.c.number, policies.c.next_number - policies.c.first_number
    within = case((and_(number >= policies.c.first_number, number < policies.c.next_number), number))
    done, distinct = func.count(number), func.count(within.distinct())
    bonus = policies.c.opening_bonus + func.coalesce(func.sum(events.c.bonus_added), 0)
    groups = policies.c["policy_id", "currency", "first_number", "next_number", "bonus", "opening_bonus"]
    query = (
        select(*groups[:5], done, distinct, bonus)
        .outerjoin(events, and_(_OF_POLICY, IS_DONE, IS_ANNIVERSARY, events.c.contract == policies.c.contract))
        .group_by(*groups)
        .having(or_(done != owed, distinct != owed, bonus != policies.c.bonus))
    )
    for policy_id, code, first, following, attached, count, unique, added in stream(connection, query):
        if unique < following - first:
            yield Finding("none skipped", policy_id, f"numbers {first} to {following - 1} should be done; {unique} are")
        if count > unique:
            yield Finding(
                "none doubled", policy_id, f"{count} are done, for {unique} numbers before its next, {following}"
            )
        if added != attached:
            problem = f"its bonus is {_amount(code, attached)}, its anniversaries make {_amount(code, added)}"
            yield Finding("bonuses tie", policy_id, problem)


def next_dates_follow_the_calendar(book: Book, connection: Connection) -> Iterator[Finding]:
    """Checks the stored dates by which runs find each policy's next anniversary, notice or lapse."""
    same_rules = read_state(connection).rules == book.rules.fingerprint
    for row in map(PolicyRow._make, stream(connection, select(policies))):
        if problem := _wrong_date(book, row, same_rules=same_rules):
            yield Finding("none skipped", row.policy_id, problem)


def _wrong_date(book: Book, row: PolicyRow, *, same_rules: bool) -> str | None:
    if (row.status in LIVE) != (row.next_date is not None):
        return f"it is {row.status}, and its next anniversary is {row.next_date or 'not set'}"
    if not (row.next_date and same_rules):
        return None
    try:
        day, dated = book.rules.schedule(row).effective_date(row.next_number), book.rules.with_dates(row)
    except Refusal as refusal:
        return str(refusal)
    if day != row.next_date:
        return f"anniversary {row.next_number} is stored for {row.next_date}, not {day}"
    if dated != row:
        stored, wanted = row.arrears_date or "no date", dated.arrears_date or "none"
        return f"its next notice or lapse is stored for {stored}, not {wanted}"
    return None


def closed_periods_unchanged(book: Book, connection: Connection) -> Iterator[Finding]:
    closed_through = read_state(connection).closed_through or date.min
    sealed = {seal.month_end: seal for seal in connection.execute(select(period_seals))}
    found = seals.seals_of(connection, None, max([closed_through, *sealed]))
    for end in sorted(sealed.keys() | found.keys()):
        then, now, problem = sealed.get(end), found.get(end, seals.EMPTY), None
        if end > closed_through:
            problem = "it was closed, and is open again with no record of that"
        elif then is None or then.lines != now.lines:
            problem = f"it closed with {then.lines if then else 0:,} lines and now has {now.lines:,}"
        elif then.debits != now.debits or then.digest not in (None, now.digest):
            problem = "a line has changed"
        elif seals.announced_digests(connection, end)[-1:] != ([then.digest] if then.digest else []):
            problem = f"its digest is not the one that {seals.TOPIC} announced"
        if problem:
            yield Finding("closed periods", f"{end:%Y-%m}", problem)


CHECKS = (
    reserves_tie,
    anniversaries_in_sequence,
    next_dates_follow_the_calendar,
    histories_agree,
    policies_are_kept,
    tables_are_kept,
    closed_periods_unchanged,
)


def _amount(code: str, minor: int | None) -> str:
    return f"{currency(code).from_minor(int(minor or 0))} {code}"
