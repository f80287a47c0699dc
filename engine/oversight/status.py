"""Is anything wrong, what, and what mends it. It is worked out from the data, so it needs no engine."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from engine import audit
from engine.anniversary import attention as anniversary
from engine.anniversary.book import read_state
from engine.anniversary.runs.queries.live import LiveRun, live_runs
from engine.calendars.todays import Todays, calendar_date
from engine.campaigns.queries import attention as campaigns
from engine.clock.walltime import utc_text
from engine.errors import Refusal
from engine.forensics.doctor import ClockReport, Diagnosis, checkup
from engine.invoicing.queries import attention as invoicing
from engine.invoicing.queries.lookup import InvoicingStatus, invoicing_status
from engine.messaging import outbox
from engine.oversight import acknowledgements, clocks
from engine.oversight.installation import Installation
from engine.scheduler import pauses, presence
from engine.scheduler.attention import Attention, JobStatus, Severity
from engine.scheduler.engine import CLOCK_TROUBLE
from engine.scheduler.pauses import JobName, Pause
from engine.scheduler.presence import LiveEngine
from engine.scheduler.zone_rules import is_older, newest_seen
from engine.store.clock import now
from engine.text import counted, duration, quoted

_OUTBOX_STALLED_AFTER = timedelta(minutes=5)
# Like all that is late, these are judged by the clock. A wrong one would have them advise the wrong thing.
_BY_THE_CLOCK = ("ahead", "stalled")


@dataclass(frozen=True, slots=True)
class StatusReport:
    business: str
    now: datetime
    todays: Todays
    closed_through: date | None
    attention: list[Attention]
    acknowledged: list[Attention]
    jobs: list[JobStatus]
    engines: list[LiveEngine]
    running: list[LiveRun]
    paused: list[Pause]
    outbox: outbox.Backlog
    invoicing: InvoicingStatus | None


def status(installation: Installation, *, expect_engine: bool = False) -> StatusReport:
    """With `expect_engine`, it needs attention if none is running."""
    with installation.db.reading() as connection:
        instant, paused = now(connection), pauses.paused(connection)
        engines, running = presence.alive(installation.db, connection), live_runs(installation.db, connection)
        backlog = outbox.backlog(connection)
        about_clock = list(clocks.attention(installation.db, connection, instant))
        attention = [
            *about_clock,
            *anniversary.attention(installation.book, connection, instant, running),
            *_engines(engines, instant, newest_seen(connection), clock_is_listed=bool(about_clock)),
            *_outbox(installation, backlog, instant),
            *_brakes(paused),
        ]
        jobs = list(anniversary.jobs(installation.book, connection, instant, running, JobName.ANNIVERSARY in paused))
        if installation.config.mail:
            attention += campaigns.attention(installation.mail, connection, instant, engine_alive=bool(engines))
            jobs += campaigns.jobs(connection, instant, JobName.CAMPAIGNS in paused)
        desk = invoicing_status(installation.invoicing, connection) if installation.config.invoicing else None
        if desk:
            attention += invoicing.attention(installation.invoicing, connection, instant, desk)
            jobs.append(invoicing.job(desk, JobName.INVOICING in paused))
        if installation.config.broker:
            waiting = f"{counted(backlog.count, 'message')} to publish" if backlog.count else "all published"
            jobs.append(JobStatus("outbox", None, None, None, None, JobName.OUTBOX in paused, waiting))
        acknowledged = acknowledgements.in_force(connection, calendar_date(instant, installation.config.business.zone))
        closed_through = read_state(connection).closed_through
    todays = Todays.at(instant, installation.config.business.zone, closed_through)
    if any(item.kind in (clocks.DISAGREES, clocks.LEAPT) for item in about_clock):
        attention = [
            item for item in attention if item.severity is not Severity.LATE and item.kind not in _BY_THE_CLOCK
        ]
    if expect_engine and not engines:
        attention.append(
            Attention("engine:none", Severity.FAILED, "engine", "absent", "No engine is running", "vade serve")
        )
    # One that has grown since it was acknowledged is news again.
    quiet = [item for item in attention if item.count <= acknowledged.get(item.id, 0)]
    attention = [item for item in attention if item not in quiet]
    attention.sort(
        key=lambda item: (item.job != clocks.JOB, item.severity, item.effective_date or todays.calendar, item.id)
    )
    name = installation.config.business.name
    return StatusReport(
        name,
        instant,
        todays,
        closed_through,
        attention,
        quiet,
        jobs,
        engines,
        running,
        list(paused.values()),
        backlog,
        desk,
    )


def doctor(installation: Installation) -> ClockReport:
    pending = [job for job in status(installation).jobs if job.next_utc]
    if installation.config.mail:  # each zone of each campaign, and not only the next of each
        with installation.db.reading() as connection:
            zones = list(campaigns.pending_zones(connection, now(connection)))
        pending = [job for job in pending if job.job not in {each.job for each in zones}] + zones
    found = checkup(installation.db, pending)
    with installation.db.reading() as connection:
        in_doubt = [
            item
            for item in clocks.attention(installation.db, connection, found.db_utc_now)
            if item.kind != clocks.DISAGREES
        ]
    return replace(
        found, findings=[*(Diagnosis(item.kind, f"{item.summary}.", item.remedy) for item in in_doubt), *found.findings]
    )


def acknowledge(installation: Installation, item_id: str, until: date, actor: audit.Actor) -> Attention:
    """Quiets an item through that day, in the business's zone."""
    found = status(installation)
    item = next((item for item in (*found.attention, *found.acknowledged) if item.id == item_id), None)
    if item is None:
        raise Refusal(f"Nothing with the id {quoted(item_id)} needs attention. `vade status` shows each item's id.")
    if until < found.todays.calendar:
        raise Refusal(f"--until {until} has passed; today is {found.todays.calendar}.")
    with installation.db.writing() as connection:
        acknowledgements.put(connection, item, until)
        audit.record(connection, actor, "ack", item_id, until=until, summary=item.summary)
    return item


def past_grace(installation: Installation) -> int:
    """Apart from `status`, since it reads the whole book."""
    with installation.db.reading() as connection:
        return anniversary.count_past_grace(installation.book, connection, now(connection))


def _engines(
    engines: list[LiveEngine], instant: datetime, newest_rules: str | None, *, clock_is_listed: bool
) -> Iterator[Attention]:
    for engine in engines:
        name = f"engine {engine.pid} on {engine.host}"
        if engine.silent:
            summary = f"The {name} has been silent for {duration((instant - engine.heartbeat_at).total_seconds())}"
            remedy = "restart it; it may be frozen, or cut off from the database"
            yield Attention(f"engine:{engine.host}:silent", Severity.FAILED, "engine", "silent", summary, remedy)
        if is_older(engine.zone_rules, newest_rules):
            summary = f"The {name} has zone rules {engine.zone_rules}, older than the {newest_rules} seen here"
            remedy = "pip install --upgrade tzdata there, and restart it"
            yield Attention(f"engine:{engine.host}:zone-rules", Severity.LATE, "engine", "zone_rules", summary, remedy)
        for job, trouble in engine.troubles.items():
            if job == CLOCK_TROUBLE and clock_is_listed:
                continue
            remedy = "the engine keeps trying; mend the cause, or restart it with the right config"
            yield Attention(
                f"engine:{engine.host}:{job.replace(' ', '-')}",
                Severity.FAILED,
                job,
                "trouble",
                f"{job}, {name}: {trouble}",
                remedy,
            )


def _outbox(installation: Installation, backlog: outbox.Backlog, instant: datetime) -> Iterator[Attention]:
    if installation.config.broker and backlog.oldest and instant - backlog.oldest > _OUTBOX_STALLED_AFTER:
        summary = f"{counted(backlog.count, 'message')} not published, the oldest from {utc_text(backlog.oldest)}"
        remedy = "check the broker, and that vade serve is running"
        yield Attention("outbox:stalled", Severity.LATE, "outbox", "stalled", summary, remedy, count=backlog.count)


def _brakes(paused: dict[JobName, Pause]) -> Iterator[Attention]:
    for job, pause in paused.items():
        summary = f"{job} was paused at {utc_text(pause.since)} by {pause.actor}: {pause.reason}"
        yield Attention(
            f"paused:{job}", Severity.NOTICE, job, "paused", summary, f"vade resume {job} --reason R", subject=job
        )
