"""The anniversary job's part of `vade status`: its runs, and the inputs that they wait for."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, case, func, select, text

from engine.anniversary import owed
from engine.anniversary.book import JOB, Book
from engine.anniversary.commands.loads import ImportPolicies, LoadPayments, LoadReceipts
from engine.anniversary.commands.policies import Endorse
from engine.anniversary.commands.runs import Reverse, Run
from engine.anniversary.dated_tables.attention import causes_of_waiting, corrected_values, load_remedy
from engine.anniversary.event import EventState, Obstacle
from engine.anniversary.history.records import IS_ANNIVERSARY, IS_DONE, IS_OF_A_RUN
from engine.anniversary.loading.feeds import Evidence
from engine.anniversary.policies.attention import about_policies
from engine.anniversary.runs.queries.live import LiveRun
from engine.anniversary.tables import OUTSTANDING, events, policies
from engine.calendars.business_days import DAY
from engine.command import Command, Remedy
from engine.config.anniversary import DailyInput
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
    yield from corrected_values(connection)
    yield from about_policies(book, connection, now)
    moving = [run for run in running if not run.is_stalled(now)]
    evidence = Evidence(connection) if book.config.anniversary.wait_for else None
    for place in book.config.jurisdictions if book.config.products else ():
        last = owed.last_started_day(book, place, now - OVERDUE_AFTER)
        if evidence:
            yield from _awaited(book, evidence, place, owed.last_started_day(book, place, now))
            last = min(last, evidence.last_ready_day(book, place))
        yield from _missed(
            book, connection, place, now, last, [run for run in moving if run.jurisdiction in (None, place)]
        )


def _awaited(book: Book, evidence: Evidence, place: str, day: date) -> Iterator[Attention]:
    loads: dict[DailyInput, Command[Any]] = {
        DailyInput.BOOK: ImportPolicies(file=BLANK, as_of=day - DAY),
        DailyInput.PAYMENTS: LoadPayments(file=BLANK, through=day - DAY),
        DailyInput.RECEIPTS: LoadReceipts(file=BLANK, through=day - DAY),
    }
    ready = evidence.last_ready_day(book, place)
    backlog = f", like every date after {ready}" if date.min + DAY < ready < day - DAY else ""
    for each in evidence.awaited(book, place, day):
        summary = f"The run of {day} in {place} waits for {each} through {day - DAY}{backlog}"
        way_out = Remedy("{}, and the engine starts at once; or {}", loads[each], Run(date=day, without_inputs=True))
        yield Attention(
            f"{JOB}:{day}:awaits:{each}:{place}", Severity.LATE, JOB, "awaits_input", summary, way_out, day, place
        )


def _left_over(connection: Connection) -> Iterator[Attention]:
    groups = events.c["effective_date", "state", "step", "obstacle"]
    errors = events.c.error
    query: bulk.Query = select(*groups, func.count(), func.min(errors), func.max(errors)).group_by(*groups)
    query = query.where(text(OUTSTANDING), events.c.state != EventState.REVERSED.value)
    found = connection.execute(query).all()
    lacking = causes_of_waiting(connection) if any(each.obstacle == Obstacle.TABLE for each in found) else {}
    for day, state, step, obstacle, count, error, other_error in found:
        verb = f"failed at {step}" if state == EventState.FAILED else f"{'is' if count == 1 else 'are'} {state}"
        cause, way_out = f"{error}{', and others' if other_error != error else ''}", remedy(day, obstacle)
        if obstacle == Obstacle.TABLE and day in lacking:
            cause, way_out = lacking[day]
        summary = f"{counted(count, 'policy')} {verb} on {day}: {cause}"
        severity = {EventState.FAILED: Severity.FAILED, EventState.HELD: Severity.HELD}.get(state, Severity.LATE)
        identity = f"{JOB}:{day}:{state}:{step or obstacle}"
        yield Attention(identity, severity, JOB, obstacle or state, summary, way_out, day, step, count)


def remedy(day: date, obstacle: str | None) -> Remedy:
    """What mends a date's events that have met this obstacle, or failed."""
    rerun = Run(date=day)
    match obstacle:
        case Obstacle.PAYMENTS:
            return Remedy(
                "load the feed with {}; the engine then retries, or {}", LoadPayments(file=BLANK, through=BLANK), rerun
            )
        case Obstacle.RECEIPTS:
            return Remedy(
                "load them with {}; the engine then retries, or {}", LoadReceipts(file=BLANK, through=BLANK), rerun
            )
        case Obstacle.TABLE:
            return load_remedy(day)
        case Obstacle.COST_BASIS:
            settle = Endorse(policy_ids=BLANK, set={"cost_basis": "AMOUNT"})
            return Remedy("give what was paid by the cut-over with {1}; the engine then retries, or {0}", rerun, settle)
        case Obstacle.CONTRADICTED:
            return Remedy("resolve what vade policy contradictions lists; the engine then retries, or {}", rerun)
        case Obstacle.MENDED:
            return Remedy("the engine retries, or {}", rerun)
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
    again_on = case((IS_ANNIVERSARY, owed.if_next(policies.c.next_date)), else_=owed.if_next(policies.c.arrears_date))
    undone = text(OUTSTANDING), events.c.state == EventState.REVERSED.value
    days = select(again_on.label("day")).select_from(events).where(*undone).subquery()
    for day, count in connection.execute(select(days.c.day, func.count()).group_by(days.c.day)):
        if day is None:
            continue
        summary = f"{counted(count, 'event')} of {day} reversed and not run again"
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
    """Events that a wrong clock had run before their date."""
    early = events.c.effective_date > book.latest_today(now), IS_DONE, IS_OF_A_RUN
    count, day = connection.execute(select(func.count(), func.min(events.c.effective_date)).where(*early)).one()
    if count:
        summary = f"{counted(count, 'event')} done ahead of the clock, the first for {day}"
        way_out = Remedy("if the clock is right now, {}", Reverse(date=day))
        yield Attention(f"{JOB}:{day}:ahead", Severity.FAILED, JOB, "ahead", summary, way_out, day, None, count)


def _missed(
    book: Book, connection: Connection, place: str, now: datetime, last: date, running: list[LiveRun]
) -> Iterator[Attention]:
    catch_up_from = book.today(now, place) - timedelta(days=book.config.anniversary.catch_up_days)
    missed = owed.untried(connection, place, date.min, last, today=last)
    in_hand = {run.effective_date for run in running}
    days = [day for day in missed if day not in in_hand]
    for day in days[:_MISSED_DATES_SHOWN]:
        later = days[_MISSED_DATES_SHOWN:] if day == days[:_MISSED_DATES_SHOWN][-1] else []
        count = sum(missed[each] for each in (day, *later))
        when = f"from {day} to {later[-1]}" if later else f"on {day}"
        summary = f"{counted(count, 'policy')} due {when} in {place} not run"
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
