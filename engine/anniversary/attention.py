"""The anniversary job's part of `vade status`."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta

from sqlalchemy import Connection, func, select, text

from engine.anniversary import owed
from engine.anniversary.book import JOB, Book
from engine.anniversary.commands.policies import LoadPayments
from engine.anniversary.commands.runs import Reverse, Run
from engine.anniversary.policy import PolicyStatus
from engine.anniversary.runs.queries.live import LiveRun
from engine.anniversary.tables import OUTSTANDING, AnniversaryState, Obstacle, anniversaries, policies
from engine.calendars.months import add_months
from engine.command import Remedy
from engine.parameters import BLANK
from engine.scheduler import occurrences
from engine.scheduler.attention import OVERDUE_AFTER, Attention, JobStatus, Severity
from engine.store import bulk
from engine.text import counted, duration

_MISSED_DATES_SHOWN = 10


def attention(book: Book, connection: Connection, now: datetime, running: list[LiveRun]) -> Iterator[Attention]:
    yield from _left_over(connection)
    yield from _reversed(connection)
    yield from _stalled(now, running)
    yield from _ahead(book, connection, now)
    moving = [run for run in running if not run.is_stalled(now)]
    for place in book.config.jurisdictions if book.config.products else ():
        yield from _missed(book, connection, place, now, [run for run in moving if run.jurisdiction in (None, place)])


def _left_over(connection: Connection) -> Iterator[Attention]:
    groups = anniversaries.c["effective_date", "state", "step", "obstacle"]
    errors = anniversaries.c.error
    query: bulk.Query = select(*groups, func.count(), func.min(errors), func.max(errors)).group_by(*groups)
    query = query.where(text(OUTSTANDING), anniversaries.c.state != AnniversaryState.REVERSED.value)
    for day, state, step, obstacle, count, error, other_error in connection.execute(query):
        verb = f"failed at {step}" if state == AnniversaryState.FAILED else f"{'is' if count == 1 else 'are'} {state}"
        summary = f"{counted(count, 'policy')} {verb} on {day}: {error}" + (
            ", and others" if other_error != error else ""
        )
        severity = {AnniversaryState.FAILED: Severity.FAILED, AnniversaryState.HELD: Severity.HELD}.get(
            state, Severity.LATE
        )
        identity = f"{JOB}:{day}:{state}:{step or obstacle}"
        yield Attention(identity, severity, JOB, obstacle or state, summary, remedy(day, obstacle), day, step, count)


def remedy(day: date, obstacle: str | None) -> Remedy:
    """What mends a date's anniversaries that have met this obstacle, or failed."""
    rerun = Run(date=day)
    match obstacle:
        case Obstacle.PAYMENTS:
            return Remedy(
                "load the feed with {}; the engine then retries, or {}", LoadPayments(file=BLANK, through=BLANK), rerun
            )
        case Obstacle.MASS_LAPSE:
            return Remedy(
                "check the premium feed, then {1}; if the lapses are real, {0}", Run(date=day, allow_lapses=True), rerun
            )
        case Obstacle.EARLIER:
            return Remedy("run the earlier date; the engine then retries, or {}", rerun)
        case Obstacle.LOCK:
            return Remedy("the engine retries when the lock is gone, or {}", rerun)
        case Obstacle.CHANGED:
            return Remedy("preview it again with {1}, then {0}", rerun, Run(date=day, dry_run=True))
        case _:
            return Remedy("mend the cause, then {}", rerun)


def _reversed(connection: Connection) -> Iterator[Attention]:
    owed_again = select(owed.if_next(policies.c.next_date).label("day")).select_from(anniversaries)
    days = owed_again.where(text(OUTSTANDING), anniversaries.c.state == AnniversaryState.REVERSED.value).subquery()
    for day, count in connection.execute(select(days.c.day, func.count()).group_by(days.c.day)):
        if day is None:
            continue
        summary = f"{counted(count, 'anniversary')} of {day} reversed and not run again"
        yield Attention(
            f"{JOB}:{day}:reversed",
            Severity.HELD,
            JOB,
            "reversed",
            summary,
            Remedy("{}", Run(date=day)),
            day,
            None,
            count,
        )


def _stalled(now: datetime, running: list[LiveRun]) -> Iterator[Attention]:
    for run in (run for run in running if run.is_stalled(now)):
        day, still_for = run.effective_date, duration((now - run.updated_at).total_seconds())
        summary = (
            f"The run of {day} by {run.actor} has made no progress for {still_for}, at {run.settled:,} of {run.total:,}"
        )
        way_out = f"look for a lock in the database, a stopped process or a slow step; or end it, and {Run(date=day)}"
        identity = f"{JOB}:{day}:stalled:{run.jurisdiction or 'all'}"
        yield Attention(identity, Severity.FAILED, JOB, "stalled", summary, way_out, day, run.jurisdiction)


def _ahead(book: Book, connection: Connection, now: datetime) -> Iterator[Attention]:
    """Anniversaries that a wrong clock had run before their date."""
    early = (
        anniversaries.c.effective_date > book.latest_today(now),
        anniversaries.c.state == AnniversaryState.DONE.value,
    )
    count, day = connection.execute(select(func.count(), func.min(anniversaries.c.effective_date)).where(*early)).one()
    if count:
        summary = f"{counted(count, 'anniversary')} done ahead of the clock, the first for {day}"
        way_out = Remedy("if the clock is right now, {}", Reverse(date=day))
        yield Attention(f"{JOB}:{day}:ahead", Severity.FAILED, JOB, "ahead", summary, way_out, day, None, count)


def _missed(
    book: Book, connection: Connection, place: str, now: datetime, running: list[LiveRun]
) -> Iterator[Attention]:
    catch_up_from = book.today(now, place) - timedelta(days=book.config.anniversary.catch_up_days)
    missed = owed.untried(connection, place, date.min, owed.last_started_day(book, place, now - OVERDUE_AFTER))
    in_hand = {run.effective_date for run in running}
    days = [day for day in missed if day not in in_hand]
    for day in days[:_MISSED_DATES_SHOWN]:
        later = days[_MISSED_DATES_SHOWN:] if day == days[:_MISSED_DATES_SHOWN][-1] else []
        count = sum(missed[each] for each in (day, *later))
        when = f"from {day} to {later[-1]}" if later else f"on {day}"
        summary = f"{counted(count, 'anniversary')} {when} in {place} not run"
        run = Run(date=day, to=later[-1] if later else None)
        command = Remedy("{}, or leave it to a running engine", run)
        if day < catch_up_from:
            summary, command = f"{summary}, and too old for the engine to catch up", Remedy("{}", run)
        yield Attention(
            f"{JOB}:{day}:missed:{place}", Severity.LATE, JOB, "missed", summary, command, day, place, count
        )


def schedules(
    book: Book, connection: Connection, now: datetime, running: list[LiveRun], paused: bool
) -> Iterator[JobStatus]:
    for place, settings in book.config.jurisdictions.items() if book.config.products else ():
        firing = next(owed.timetable(book, place, now).firings.after(now))
        run = next((run for run in running if run.jurisdiction in (None, place)), None)
        if run:
            last = f"running {run.effective_date}"
        elif finished := occurrences.last_finished(connection, owed.job_name(place)):
            last = f"ran {finished.date()}"
        else:
            last = ""
        seconds = round((firing.instant - now).total_seconds())
        progress = run.settled / run.total if run else None
        yield JobStatus(
            job=owed.job_name(place),
            zone=settings.zone,
            next_utc=firing.instant,
            next_local=firing.local,
            seconds_until_due=seconds,
            paused=paused,
            last=last,
            progress=progress,
        )


def count_past_grace(book: Book, connection: Connection, now: datetime) -> int:
    """Counts the policies in force that would lapse or go paid-up if their anniversary were today."""
    latest, products = book.latest_today(now), book.config.products
    shortest_grace = timedelta(days=min((product.grace_days for product in products.values()), default=0))
    years = func.coalesce(policies.c.premium_years, policies.c.term_years)
    query = select(*policies.c["product", "jurisdiction", "issue_date", "paid_to"], years)
    query = query.where(policies.c.status == PolicyStatus.IN_FORCE.value, policies.c.paid_to < latest - shortest_grace)
    todays = {place: book.today(now, place) for place in book.config.jurisdictions}
    return sum(
        product in products
        and (todays.get(place, latest) - paid_to).days > products[product].grace_days
        and not (payable and paid_to >= add_months(issued, payable * 12))
        for product, place, issued, paid_to, payable in bulk.stream(connection, query)
    )
