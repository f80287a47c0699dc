"""Accounting periods. A closed month never takes a posting; a trigger sees to that as well."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime

from sqlalchemy import Connection, func, select, text

from engine import audit
from engine.anniversary.book import Book, read_state
from engine.anniversary.commands.runs import Run
from engine.anniversary.ledger import seals
from engine.anniversary.ledger.postings import AccountTotal, AccountTotals
from engine.anniversary.ledger.reserves import ReserveMovement, roll_forward
from engine.anniversary.ledger.seals import PeriodSeal
from engine.anniversary.owed import owed_by
from engine.anniversary.rules.adoption import use_rules
from engine.anniversary.tables import book_state, journal, period_seals
from engine.calendars.business_days import DAY
from engine.calendars.months import last_day, month_after
from engine.calendars.todays import calendar_date
from engine.errors import Refusal
from engine.messaging import outbox
from engine.messaging.restores import key_tag
from engine.store.bulk import Query
from engine.store.clock import now
from engine.text import counted


@dataclass(frozen=True, slots=True)
class Period:
    month: str
    state: str
    lines: int
    closed_at: datetime | None
    closed_by: str | None


@dataclass(frozen=True, slots=True)
class PriorPeriodItems:
    effective_date: date
    entries: int
    accounts: list[AccountTotal]


@dataclass(frozen=True, slots=True)
class PeriodReport:
    month: str
    state: str
    accounts: list[AccountTotal]
    prior_period: list[PriorPeriodItems]
    reserves: list[ReserveMovement]


def close(book: Book, month_end: date, actor: audit.Actor, *, force: bool = False) -> int:
    """Closes a month and all before it. Returns how many policies still have an event owed in them."""
    month = f"{month_end:%Y-%m}"
    with book.changing() as connection:
        use_rules(book, connection, actor)
        closed_through, instant = read_state(connection).closed_through, now(connection)
        today = calendar_date(instant, book.config.business.zone)
        if closed_through and month_end <= closed_through:
            raise Refusal(
                "month_closed",
                f"{month} is closed already: the books are closed through {closed_through}.",
                closed_through=closed_through,
            )
        if month_end.replace(day=1) > today:
            raise Refusal(
                "future_date", f"{month} has not begun; today is {today}. Close a month that has ended.", today=today
            )
        owed, first = owed_by(connection, month_end, arrears_through=min(month_end, book.latest_today(instant)))
        if first and not force:
            raise Refusal(
                "events_owed",
                f"{counted(owed, 'policy')} still to have an anniversary, a notice or a lapse in {month} or before. "
                f"Run them with `{Run(date=first, to=min(month_end, today))}`,",
                advice="or close with $force and they will post in the next open month as prior-period items.",
                policies=owed,
                first=first,
            )
        if month_end > today and not force:
            raise Refusal(
                "month_not_ended", f"{month} has not ended.", advice="Wait until it has, or close it with $force."
            )
        # This waits for any posting in flight, even another application's, so the seals below miss nothing.
        connection.execute(book_state.update().values(closed_through=month_end))
        held = {month_end: seals.EMPTY} | seals.seals_of(connection, closed_through, month_end)
        for end in sorted(held):
            _seal(connection, end, held[end], instant, actor)
        audit.record(connection, actor, "period close", month, previously=closed_through, owed=owed)
    return int(owed)


def _seal(connection: Connection, month_end: date, seal: PeriodSeal, instant: datetime, actor: audit.Actor) -> None:
    """Stores a month's seal and sends its digest downstream, out of the reach of whoever can change this database."""
    row = {"month_end": month_end, "lines": seal.lines, "debits": seal.debits, "digest": seal.digest}
    connection.execute(period_seals.insert().values(**row, closed_at=instant, closed_by=actor.name_on(connection)))
    revision = len(seals.announced_digests(connection, month_end)) + 1
    data = {
        "month": f"{month_end:%Y-%m}",
        "revision": revision,
        "lines": seal.lines,
        "digest": seal.digest,
        "accounts": seal.accounts,
    }
    key = f"{seals.key_prefix(month_end)}{revision}{key_tag(connection)}"
    outbox.add(connection, [outbox.message(key, seals.TOPIC, None, month_end, data)], instant)


def reopen(book: Book, month_end: date, actor: audit.Actor) -> date:
    """Reopens a month and all after it. Returns the day through which the books are still closed."""
    with book.changing() as connection:
        state = read_state(connection)
        if (closed_through := state.closed_through) is None or month_end > closed_through:
            raise Refusal("month_not_closed", f"{month_end:%Y-%m} is not closed. `vade period list` shows what is.")
        still_closed = month_end.replace(day=1) - DAY
        reopened = max(closed_through, state.reopened_through or closed_through)
        connection.execute(book_state.update().values(closed_through=still_closed, reopened_through=reopened))
        connection.execute(period_seals.delete().where(period_seals.c.month_end > still_closed))
        audit.record(connection, actor, "period reopen", f"{month_end:%Y-%m}", previously=closed_through)
    return still_closed


def _open_lines(connection: Connection, closed_through: date | None) -> Counter[date]:
    """Counts the journal lines of each open month, by the month's last day."""
    query = select(journal.c.posting_date, func.count()).where(journal.c.posting_date > (closed_through or date.min))
    counts = Counter[date]()
    for day, entries in connection.execute(query.group_by(journal.c.posting_date)):
        counts[last_day(day.year, day.month)] += 2 * entries
    return counts


def list_periods(book: Book) -> list[Period]:
    """Lists the accounting months, from the first with a posting or a closing to the current one."""
    with book.db.reading() as connection:
        closed_through = read_state(connection).closed_through
        closings = connection.execute(select(period_seals).order_by(period_seals.c.month_end)).all()
        lines = {seal.month_end: seal.lines for seal in closings}
        lines |= _open_lines(connection, closed_through)
        today = calendar_date(now(connection), book.config.business.zone)
    ends = [*lines, last_day(today.year, today.month), *filter(None, [closed_through])]
    periods, end = [], min(ends)
    while end <= max(ends):
        seal = next((seal for seal in closings if seal.month_end >= end), None)
        periods.append(
            Period(
                month=f"{end:%Y-%m}",
                state=_state(end, closed_through),
                lines=lines.get(end, 0),
                closed_at=seal.closed_at if seal else None,
                closed_by=seal.closed_by if seal else None,
            )
        )
        end = last_day(*month_after(end, 1))
    return periods


def report(book: Book, month_end: date) -> PeriodReport:
    first = month_end.replace(day=1)
    groups = *journal.c["effective_date", "account", "other_account", "currency"], text("journal.amount > 0")
    query: Query = select(*groups[:-1], func.sum(journal.c.amount), func.count())
    totals, prior, counts = AccountTotals(), dict[date, AccountTotals](), dict[date, int]()
    with book.db.reading() as connection:
        state = _state(month_end, read_state(connection).closed_through)
        rows = connection.execute(query.where(journal.c.posting_date.between(first, month_end)).group_by(*groups))
        for day, account, other, code, amount, count in rows:
            totals.add_amount(account, other, code, int(amount))
            if day < first:
                prior.setdefault(day, AccountTotals()).add_amount(account, other, code, int(amount))
                counts[day] = counts.get(day, 0) + count
        reserves = roll_forward(connection, first, month_end)
    items = [PriorPeriodItems(day, counts[day], prior[day].by_account()) for day in sorted(prior)]
    return PeriodReport(f"{month_end:%Y-%m}", state, totals.by_account(), items, reserves)


def _state(month_end: date, closed_through: date | None) -> str:
    return "closed" if closed_through and month_end <= closed_through else "open"
