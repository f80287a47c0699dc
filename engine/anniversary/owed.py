"""What is owed: each policy whose next anniversary is effective by now, whatever runs have finished."""

from datetime import date, datetime, timedelta
from typing import TypeVar

from sqlalchemy import ColumnElement, Connection, Integer, ScalarSelect, cast, func, select, text

from engine.anniversary.book import Book, read_state
from engine.anniversary.tables import NOT_DONE, OUTSTANDING, AnniversaryState, Obstacle, anniversaries, policies
from engine.calendars.business_days import DAY
from engine.clock.recurrence import Recurrence
from engine.clock.walltime import start_of
from engine.scheduler.occurrences import Timetable

T = TypeVar("T")

# These look up one row for each row of their query, by a key. A join would be quicker on a good day, but a planner
# whose statistics say that next to nothing is outstanding makes it quadratic. `outstanding` stays out of the
# conditions for the same reason: its index, taken for empty, would be read whole for each policy.
_NEXT_IS_OUTSTANDING = select(func.max(cast(anniversaries.c.outstanding, Integer))).where(
    anniversaries.c.policy_id == policies.c.policy_id, anniversaries.c.number == policies.c.next_number, text(NOT_DONE)
)
UNTRIED = func.coalesce(_NEXT_IS_OUTSTANDING.scalar_subquery(), 0) == 0
"""For a query on `policies`: no run has reached its next anniversary."""


def if_next(column: ColumnElement[T]) -> ScalarSelect[T]:
    """Gives a query on `anniversaries` a column of the policy, which is null unless the anniversary is its next."""
    is_next = policies.c.policy_id == anniversaries.c.policy_id, policies.c.next_number == anniversaries.c.number
    return select(column).where(*is_next).correlate(anniversaries).scalar_subquery()


def job_name(jurisdiction: str) -> str:
    return f"anniversary {jurisdiction}"


def timetable(book: Book, jurisdiction: str, now: datetime) -> Timetable:
    """Returns the timetable of a jurisdiction's anniversary job, from the start of today.

    Earlier days need no occurrence: the policies themselves say what is owed.
    """
    zone = book.config.jurisdictions[jurisdiction].zone
    since = start_of(book.today(now, jurisdiction), zone) - timedelta(seconds=1)
    return Timetable(job_name(jurisdiction), Recurrence(book.config.anniversary.schedule, zone), since)


def last_started_day(book: Book, jurisdiction: str, now: datetime) -> date:
    """Returns the latest day whose run has started: today once the schedule has fired, and until then yesterday."""
    today, table = book.today(now, jurisdiction), timetable(book, jurisdiction, now)
    first = next(table.firings.after(table.since))
    return today if first.instant <= now else today - DAY


def untried(connection: Connection, jurisdiction: str, first: date, last: date) -> dict[date, int]:
    """Counts, by date, the policies whose next anniversary no run has reached."""
    query = select(policies.c.next_date, func.count()).group_by(policies.c.next_date).order_by(policies.c.next_date)
    query = query.where(policies.c.next_date.between(first, last), policies.c.jurisdiction == jurisdiction)
    return {day: count for day, count in connection.execute(query.where(UNTRIED))}


def worth_retrying(connection: Connection, jurisdiction: str, last: date, *, locked_too: bool) -> dict[date, list[str]]:
    """Finds, by date, the waiting policies whose turn has come and for which something has changed."""
    changed = anniversaries.c.seen != if_next(policies.c.version) + read_state(connection).version
    locked = (anniversaries.c.obstacle == Obstacle.LOCK.value) & if_next(policies.c.version).is_not(None)
    query = (
        select(anniversaries.c.effective_date, anniversaries.c.policy_id)
        .where(
            text(OUTSTANDING),
            anniversaries.c.state == AnniversaryState.WAITING.value,
            anniversaries.c.effective_date <= last,
        )
        .where(anniversaries.c.jurisdiction == jurisdiction)
        .where(changed | locked if locked_too else changed)
    )
    found: dict[date, list[str]] = {}
    for day, policy_id in connection.execute(query):
        found.setdefault(day, []).append(policy_id)
    return found


def in_all(book: Book, connection: Connection, jurisdiction: str, now: datetime) -> tuple[int, int]:
    """Returns how many policies are owed an anniversary, and how many days old the oldest is."""
    today = book.today(now, jurisdiction)
    query = select(func.count(), func.min(policies.c.next_date))
    count, oldest = connection.execute(
        query.where(policies.c.next_date <= today, policies.c.jurisdiction == jurisdiction)
    ).one()
    return count, (today - (oldest or today)).days
