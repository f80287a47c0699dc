"""What is owed: each policy whose next anniversary, notice or lapse is effective by now, whatever has run."""

from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import TypeVar

from sqlalchemy import Column, ColumnElement, Connection, Integer, ScalarSelect, case, cast, func, select, text

from engine.anniversary.book import Book, read_state
from engine.anniversary.event import EventState, Obstacle
from engine.anniversary.history.records import IS_ANNIVERSARY
from engine.anniversary.tables import NOT_DONE, OUTSTANDING, events, policies
from engine.calendars.business_days import DAY
from engine.clock.recurrence import Recurrence
from engine.clock.walltime import start_of
from engine.scheduler.occurrences import Timetable

T = TypeVar("T")

# A new calendar leaves a reversed anniversary under its old date, which is no further than this from its new one.
_FURTHEST_MOVE = timedelta(days=62)

# These look up one row for each row of their query, by a key. A join would be quicker on a good day, but a planner
# whose statistics say that next to nothing is outstanding makes it quadratic. `outstanding` stays out of the
# conditions for the same reason: its index, taken for empty, would be read whole for each policy.
_OUTSTANDING = select(func.max(cast(events.c.outstanding, Integer))).where(
    events.c.policy_id == policies.c.policy_id, text(NOT_DONE)
)
_ANNIVERSARY_TRIED = _OUTSTANDING.where(IS_ANNIVERSARY, events.c.number == policies.c.next_number)
_ARREARS_TRIED = _OUTSTANDING.where(events.c.effective_date == policies.c.arrears_date)


def untried_by(last_arrears: date) -> list[tuple[Column[date], list[ColumnElement[bool]]]]:
    """For queries on `policies`: each column that dates an event, with the conditions that no run has reached it.

    A notice or lapse counts only through `last_arrears`, since a later one will as a rule be averted by a payment.
    """
    arrears_date, next_date = policies.c.arrears_date, policies.c.next_date
    own_date = arrears_date <= last_arrears, arrears_date != next_date
    return [
        (next_date, [func.coalesce(_ANNIVERSARY_TRIED.scalar_subquery(), 0) == 0]),
        (arrears_date, [*own_date, func.coalesce(_ARREARS_TRIED.scalar_subquery(), 0) == 0]),
    ]


def if_next(column: ColumnElement[T]) -> ScalarSelect[T]:
    """Gives a query on `events` a column of the policy, which is null unless the event is the next of its kind."""
    is_next = case(
        (IS_ANNIVERSARY, policies.c.next_number == events.c.number),
        else_=policies.c.arrears_date == events.c.effective_date,
    )
    return select(column).where(policies.c.policy_id == events.c.policy_id, is_next).correlate(events).scalar_subquery()


def job_name(jurisdiction: str) -> str:
    return f"anniversary {jurisdiction}"


def timetable(book: Book, jurisdiction: str, now: datetime) -> Timetable:
    """Returns the timetable of a jurisdiction's anniversary job, from the start of today.

    Earlier days need no occurrence: the policies themselves say what is owed.
    """
    zone = book.config.jurisdictions[jurisdiction].zone
    since = start_of(book.today(now, jurisdiction), zone) - timedelta(seconds=1)
    return Timetable(job_name(jurisdiction), Recurrence(book.config.anniversary.schedule, zone), since)


def scheduled_instant(book: Book, jurisdictions: Iterable[str], day: date) -> datetime | None:
    """When the schedule first fires on a day, in any of these jurisdictions."""
    zones = {book.config.jurisdictions[name].zone for name in jurisdictions}
    schedule, moment = book.config.anniversary.schedule, timedelta(seconds=1)
    firings = (next(Recurrence(schedule, zone).after(start_of(day, zone) - moment)) for zone in zones)
    return min((firing.instant for firing in firings if firing.wall.date() == day), default=None)


def last_started_day(book: Book, jurisdiction: str, now: datetime) -> date:
    """Returns the latest day whose run has started: today once the schedule has fired, and until then yesterday."""
    today, table = book.today(now, jurisdiction), timetable(book, jurisdiction, now)
    first = next(table.firings.after(table.since))
    return today if first.instant <= now else today - DAY


def untried(connection: Connection, jurisdiction: str, first: date, last: date, today: date) -> dict[date, int]:
    """Counts, by date and oldest first, the policies whose next event of that date no run has reached."""
    # Every next anniversary, less the few that have been tried: a book that is months behind then needs an index alone.
    here, (_, (arrears_date, conditions)) = policies.c.jurisdiction == jurisdiction, untried_by(today)
    every = select(policies.c.next_date, func.count()).where(policies.c.next_date.between(first, last), here)
    counts = Counter({day: count for day, count in connection.execute(every.group_by(policies.c.next_date))})
    if counts:
        near = events.c.effective_date.between(min(counts) - _FURTHEST_MOVE, max(counts) + _FURTHEST_MOVE)
        tried = select(if_next(policies.c.next_date).label("day")).select_from(events)
        days = tried.where(text(OUTSTANDING), IS_ANNIVERSARY, near, events.c.jurisdiction == jurisdiction).subquery()
        counts -= Counter(
            {day: count for day, count in connection.execute(select(days.c.day, func.count()).group_by(days.c.day))}
        )
    in_arrears = select(arrears_date, func.count()).where(arrears_date.between(first, last), here, *conditions)
    counts.update({day: count for day, count in connection.execute(in_arrears.group_by(arrears_date))})
    return dict(sorted(counts.items()))


def owed_by(
    connection: Connection, last: date, *, arrears_through: date, jurisdiction: str | None = None
) -> tuple[int, date | None]:
    """Returns how many policies are owed an event by a date, and the date of the oldest."""
    next_date, arrears_date = policies.c.next_date, policies.c.arrears_date
    place = [policies.c.jurisdiction == jurisdiction] if jurisdiction else []
    anniversaries, first = connection.execute(
        select(func.count(), func.min(next_date)).where(next_date <= last, *place)
    ).one()
    others = select(func.count().filter(next_date > last), func.min(arrears_date))
    in_arrears, first_arrears = connection.execute(others.where(arrears_date <= arrears_through, *place)).one()
    return anniversaries + in_arrears, min(filter(None, (first, first_arrears)), default=None)


def worth_retrying(connection: Connection, jurisdiction: str, last: date, *, locked_too: bool) -> dict[date, list[str]]:
    """Finds, by date, the waiting policies whose turn has come and for which something has changed."""
    changed = events.c.seen != if_next(policies.c.version) + read_state(connection).version
    locked = (events.c.obstacle == Obstacle.LOCK.value) & if_next(policies.c.version).is_not(None)
    query = (
        select(events.c.effective_date, events.c.policy_id)
        .where(
            text(OUTSTANDING),
            events.c.state == EventState.WAITING.value,
            events.c.effective_date <= last,
        )
        .where(events.c.jurisdiction == jurisdiction)
        .where(changed | locked if locked_too else changed)
    )
    found: dict[date, list[str]] = {}
    for day, policy_id in connection.execute(query):
        found.setdefault(day, []).append(policy_id)
    return found


def in_all(book: Book, connection: Connection, jurisdiction: str, now: datetime) -> tuple[int, int]:
    """Returns how many policies are owed an event, and how many days old the oldest is."""
    today = book.today(now, jurisdiction)
    count, oldest = owed_by(connection, today, arrears_through=today, jurisdiction=jurisdiction)
    return count, 0 if oldest is None else today.toordinal() - oldest.toordinal()
