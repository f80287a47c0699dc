"""Is anything wrong, what, and what mends it. It is worked out from the data, so it needs no engine."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from engine import audit
from engine.anniversary import attention as anniversary
from engine.anniversary.book import read_state
from engine.anniversary.runs.live import LiveRun, live_runs
from engine.calendars.todays import Todays, calendar_date
from engine.campaigns import attention as campaigns
from engine.clock.walltime import utc_text
from engine.errors import Refusal
from engine.forensics.doctor import Checkup, Diagnosis, checkup
from engine.invoicing import attention as invoicing
from engine.invoicing.lookup import DeskStatus, desk_status
from engine.messaging import outbox
from engine.oversight import acknowledgements, clocks
from engine.oversight.office import Office
from engine.scheduler import brake, presence
from engine.scheduler.alarm import CLOCK_TROUBLE
from engine.scheduler.attention import Attention, JobStatus, Severity
from engine.scheduler.brake import Pause, Work
from engine.scheduler.presence import LiveEngine
from engine.scheduler.zone_rules import is_older, newest_seen
from engine.store.clock import now
from engine.text import counted, duration, quoted

_OUTBOX_STALLED_AFTER = timedelta(minutes=5)
# Like all that is late, these are judged by the clock. A wrong one would have them advise the wrong thing.
_BY_THE_CLOCK = ("ahead", "stalled")


@dataclass(frozen=True, slots=True)
class Status:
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
    invoicing: DeskStatus | None


def status(office: Office, *, expect_engine: bool = False) -> Status:
    """With `expect_engine`, it needs attention if none is running."""
    with office.db.reading() as connection:
        instant, paused = now(connection), brake.paused(connection)
        engines, running = presence.alive(office.db, connection), live_runs(office.db, connection)
        backlog = outbox.backlog(connection)
        about_clock = list(clocks.attention(office.db, connection, instant))
        attention = [
            *about_clock,
            *anniversary.attention(office.book, connection, instant, running),
            *_engines(engines, instant, newest_seen(connection), clock_is_listed=bool(about_clock)),
            *_outbox(office, backlog, instant),
            *_brakes(paused),
        ]
        jobs = list(anniversary.jobs(office.book, connection, instant, running, Work.ANNIVERSARY in paused))
        if office.config.mail:
            attention += campaigns.attention(office.post, connection, instant, engine_alive=bool(engines))
            jobs += campaigns.jobs(connection, instant, Work.CAMPAIGNS in paused)
        desk = desk_status(office.desk, connection) if office.config.invoicing else None
        if desk:
            attention += invoicing.attention(office.desk, connection, instant, desk)
            jobs.append(invoicing.job(desk, Work.INVOICING in paused))
        if office.config.broker:
            waiting = f"{counted(backlog.count, 'message')} to publish" if backlog.count else "all published"
            jobs.append(JobStatus("outbox", None, None, None, None, Work.OUTBOX in paused, waiting))
        acknowledged = acknowledgements.in_force(connection, calendar_date(instant, office.config.business.zone))
        closed_through = read_state(connection).closed_through
    todays = Todays.at(instant, office.config.business.zone, closed_through)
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
    name = office.config.business.name
    return Status(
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


def doctor(office: Office) -> Checkup:
    pending = [job for job in status(office).jobs if job.next_utc]
    if office.config.mail:  # each zone of each campaign, and not only the next of each
        with office.db.reading() as connection:
            zones = list(campaigns.pending_zones(connection, now(connection)))
        pending = [job for job in pending if job.job not in {each.job for each in zones}] + zones
    found = checkup(office.db, pending)
    with office.db.reading() as connection:
        in_doubt = [
            item for item in clocks.attention(office.db, connection, found.db_utc_now) if item.kind != clocks.DISAGREES
        ]
    return replace(
        found, findings=[*(Diagnosis(item.kind, f"{item.summary}.", item.remedy) for item in in_doubt), *found.findings]
    )


def acknowledge(office: Office, item_id: str, until: date, warrant: audit.Warrant) -> Attention:
    """Quiets an item through that day, in the business's zone."""
    found = status(office)
    item = next((item for item in (*found.attention, *found.acknowledged) if item.id == item_id), None)
    if item is None:
        raise Refusal(f"Nothing with the id {quoted(item_id)} needs attention. `vade status` shows each item's id.")
    if until < found.todays.calendar:
        raise Refusal(f"--until {until} has passed; today is {found.todays.calendar}.")
    with office.db.writing() as connection:
        acknowledgements.put(connection, item, until)
        audit.record(connection, warrant, "ack", item_id, until=until, summary=item.summary)
    return item


def past_grace(office: Office) -> int:
    """Apart from `status`, since it reads the whole book."""
    with office.db.reading() as connection:
        return anniversary.count_past_grace(office.book, connection, now(connection))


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
