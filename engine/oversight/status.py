"""Is anything wrong, what, and what mends it. It is worked out from the data, so it needs no engine."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from engine.anniversary import attention as anniversary
from engine.anniversary.book import read_state
from engine.anniversary.runs.live import LiveRun, live_runs
from engine.calendars.todays import Todays
from engine.clock.walltime import utc_text
from engine.messaging import outbox
from engine.oversight.office import Office
from engine.scheduler import brake, presence
from engine.scheduler.attention import Attention, JobStatus, Severity
from engine.scheduler.brake import Pause, Work
from engine.scheduler.presence import LiveEngine
from engine.store.database import now
from engine.text import counted, duration

_OUTBOX_STALLED_AFTER = timedelta(minutes=5)


@dataclass(frozen=True, slots=True)
class Status:
    business: str
    now: datetime
    todays: Todays
    closed_through: date | None
    attention: list[Attention]
    jobs: list[JobStatus]
    engines: list[LiveEngine]
    running: list[LiveRun]
    paused: list[Pause]
    outbox: outbox.Backlog


def status(office: Office) -> Status:
    with office.db.reading() as connection:
        instant, paused = now(connection), brake.paused(connection)
        engines, running = presence.alive(office.db, connection), live_runs(office.db, connection)
        backlog = outbox.backlog(connection)
        attention = [
            *anniversary.attention(office.book, connection, instant, running),
            *_engines(engines, instant),
            *_outbox(office, backlog, instant),
            *_brakes(paused),
        ]
        jobs = list(anniversary.jobs(office.book, connection, instant, running, Work.ANNIVERSARY in paused))
        if office.config.broker:
            waiting = f"{counted(backlog.count, 'message')} to publish" if backlog.count else "all published"
            jobs.append(JobStatus("outbox", None, None, None, None, Work.OUTBOX in paused, waiting))
        closed_through = read_state(connection).closed_through
    todays = Todays.at(instant, office.config.business.zone, closed_through)
    attention.sort(key=lambda item: (item.severity, item.effective_date or todays.calendar, item.id))
    name = office.config.business.name
    return Status(
        name, instant, todays, closed_through, attention, jobs, engines, running, list(paused.values()), backlog
    )


def past_grace(office: Office) -> int:
    """Apart from `status`, since it reads the whole book."""
    with office.db.reading() as connection:
        return anniversary.count_past_grace(office.book, connection, now(connection))


def _engines(engines: list[LiveEngine], instant: datetime) -> Iterator[Attention]:
    for engine in engines:
        name = f"engine {engine.pid} on {engine.host}"
        if engine.silent:
            summary = f"The {name} has been silent for {duration((instant - engine.heartbeat_at).total_seconds())}"
            yield Attention(f"engine:{engine.id}", Severity.FAILED, "engine", "silent", summary, "restart it")
        for job, trouble in engine.troubles.items():
            remedy = "the engine keeps trying; mend the cause, or restart it with the right config"
            yield Attention(
                f"engine:{engine.id}:{job}", Severity.FAILED, job, "trouble", f"{job}, {name}: {trouble}", remedy
            )


def _outbox(office: Office, backlog: outbox.Backlog, instant: datetime) -> Iterator[Attention]:
    if office.config.broker and backlog.oldest and instant - backlog.oldest > _OUTBOX_STALLED_AFTER:
        summary = f"{counted(backlog.count, 'message')} not published, the oldest from {utc_text(backlog.oldest)}"
        remedy = "check the broker, and that vade serve is running"
        yield Attention("outbox:stalled", Severity.LATE, "outbox", "stalled", summary, remedy, count=backlog.count)


def _brakes(paused: dict[Work, Pause]) -> Iterator[Attention]:
    for job, pause in paused.items():
        summary = f"{job} was paused at {utc_text(pause.since)} by {pause.actor}: {pause.reason}"
        yield Attention(
            f"paused:{job}", Severity.NOTICE, job, "paused", summary, f"vade resume {job} --reason R", subject=job
        )
