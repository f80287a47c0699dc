"""The anniversary job's part of `vade verify`. Each check reads the stored rows afresh and trusts no running total."""

from collections.abc import Iterator
from datetime import date

from sqlalchemy import Connection, and_, case, func, literal, or_, select

from engine.anniversary.book import Book, read_state
from engine.anniversary.history_check import histories_agree, policies_are_kept
from engine.anniversary.ledger import seals
from engine.anniversary.ledger.postings import OUTSIDE_ANNIVERSARY, key_prefix
from engine.anniversary.policy import LIVE
from engine.anniversary.tables import AnniversaryState, anniversaries, journal, period_seals, policies
from engine.errors import Refusal
from engine.money import currency
from engine.scheduler.attention import Finding
from engine.store.bulk import stream

_DONE = anniversaries.c.state == AnniversaryState.DONE.value
_OF_POLICY = anniversaries.c.policy_id == policies.c.policy_id


def entries_balance(book: Book, connection: Connection) -> Iterator[Finding]:
    debits, credits = func.sum(journal.c.debit), func.sum(journal.c.credit)
    query = select(journal.c.key, journal.c.currency, debits, credits).group_by(journal.c.key, journal.c.currency)
    for key, code, debit, credit in stream(connection, query.having(debits != credits)):
        yield Finding("entries balance", key, f"debits {_amount(code, debit)}, credits {_amount(code, credit)}")


def reserves_tie(book: Book, connection: Connection) -> Iterator[Finding]:
    ledger = (
        select(journal.c.policy_id, func.sum(journal.c.credit - journal.c.debit).label("held"))
        .where(journal.c.on_reserve)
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
    carried = anniversaries.c.reserve + anniversaries.c.bonus_cost - anniversaries.c.released
    latest = anniversaries.c.contract == policies.c.contract, anniversaries.c.number == policies.c.next_number - 1
    query = select(policies.c.policy_id, policies.c.currency, policies.c.reserve, carried).where(
        _OF_POLICY, _DONE, *latest
    )
    query = query.where(policies.c.status != "terminated", policies.c.reserve.is_distinct_from(carried))
    for policy_id, code, found, wanted in stream(connection, query):
        problem = f"the policy holds {_amount(code, found)}, its last anniversary left {_amount(code, wanted)}"
        yield Finding("reserves tie", policy_id, problem)


def anniversaries_in_sequence(book: Book, connection: Connection) -> Iterator[Finding]:
    number, owed = anniversaries.c.number, policies.c.next_number - policies.c.first_number
    within = case((and_(number >= policies.c.first_number, number < policies.c.next_number), number))
    done, distinct = func.count(number), func.count(within.distinct())
    bonus = policies.c.opening_bonus + func.coalesce(func.sum(anniversaries.c.bonus_added), 0)
    groups = policies.c["policy_id", "currency", "first_number", "next_number", "bonus", "opening_bonus"]
    query = (
        select(*groups[:5], done, distinct, bonus)
        .outerjoin(anniversaries, and_(_OF_POLICY, _DONE, anniversaries.c.contract == policies.c.contract))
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
    same_rules = read_state(connection).rules == book.rules.fingerprint
    wanted = policies.c["policy_id", "product", "jurisdiction", "issue_date", "next_number", "next_date", "status"]
    for policy_id, product, place, issued, number, stored, status in stream(connection, select(*wanted)):
        if (status in LIVE) != (stored is not None):
            yield Finding(
                "none skipped", policy_id, f"it is {status}, and its next anniversary is {stored or 'not set'}"
            )
        elif stored and same_rules:
            try:
                if (day := book.rules.calendar.schedule(product, place, issued).effective_date(number)) != stored:
                    yield Finding("none skipped", policy_id, f"anniversary {number} is stored for {stored}, not {day}")
            except Refusal as refusal:
                yield Finding("none skipped", policy_id, str(refusal))


def outputs_have_their_anniversary(book: Book, connection: Connection) -> Iterator[Finding]:
    """Checks that a done anniversary posted its bonus and benefit once, and that any other nets to nothing."""
    source = journal.c["policy_id", "effective_date", "revision"]
    same = [anniversaries.c[column.name] == column for column in source]
    net = func.sum(journal.c.debit - journal.c.credit)
    query = select(*source, journal.c.account).where(journal.c.revision != OUTSIDE_ANNIVERSARY)
    query = query.where(~select(literal(1)).where(*same, _DONE).exists()).group_by(*source, journal.c.account)
    for policy_id, day, revision, account in stream(connection, query.having(net != 0)):
        problem = f"{account} has postings that no done anniversary accounts for"
        yield Finding("none doubled", key_prefix(policy_id, day, revision), problem)
    kinds = {"bonus": "bonus_cost", "release": "released", "benefit": "benefit", "withholding": "withheld"}
    sums = (func.sum(case((journal.c.kind == kind, journal.c.debit), else_=0)).label(kind) for kind in kinds)
    posted = select(*source, *sums).group_by(*source).subquery()
    identity = anniversaries.c["policy_id", "effective_date", "revision"]
    differs = (func.coalesce(posted.c[kind], 0) != func.abs(anniversaries.c[figure]) for kind, figure in kinds.items())
    query = select(*identity).outerjoin(posted, and_(*(posted.c[column.name] == column for column in identity)))
    for policy_id, day, revision in stream(connection, query.where(_DONE, or_(*differs))):
        yield Finding(
            "entries match", key_prefix(policy_id, day, revision), "its entries differ from its stored figures"
        )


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
    entries_balance,
    reserves_tie,
    anniversaries_in_sequence,
    next_dates_follow_the_calendar,
    outputs_have_their_anniversary,
    histories_agree,
    policies_are_kept,
    closed_periods_unchanged,
)


def _amount(code: str, minor: int | None) -> str:
    return f"{currency(code).from_minor(int(minor or 0))} {code}"
