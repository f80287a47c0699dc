"""What is wrong with an installation, and what mends it. It is worked out from the data, so it needs no engine."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import TypeVar

from sqlalchemy import Connection, select, text

from engine import audit
from engine.approval_policy import ApprovalPolicy, read_policy
from engine.calendars.todays import Todays, calendar_date
from engine.clock.walltime import utc_text
from engine.command import Remedy
from engine.errors import Refusal
from engine.forensics.doctor import ClockReport, Diagnosis, checkup
from engine.job import BaseInstallation, Detail, Details
from engine.logbook.incidents import OPEN, incidents, note_quieted
from engine.oversight import acknowledgements, clocks
from engine.oversight.approvals import attention as approvals
from engine.oversight.commands import ResumeJob
from engine.scheduler import pauses, presence
from engine.scheduler.attention import Attention, JobStatus, Severity
from engine.scheduler.engine import CLOCK_TROUBLE
from engine.scheduler.pauses import Pause
from engine.scheduler.presence import LiveEngine
from engine.scheduler.zone_rules import is_older, newest_seen
from engine.store.clock import now
from engine.text import duration, printable, quoted

T = TypeVar("T")

NO_ENGINE = "engine:none"
OUT_OF_SIGHT = "out_of_sight"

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
    paused: list[Pause]
    approvals: ApprovalPolicy | None
    """None while they are off."""
    details: Details

    def detail(self, which: Detail[T]) -> T:
        return which.of(self.details)


def status(installation: BaseInstallation, *, expect_engine: bool = False, for_an_engine: bool = False) -> StatusReport:
    """Asks every job, in one snapshot. With `expect_engine`, it needs attention if no engine is running.

    An engine's config says which jobs there are. Anyone else's may just lack a section.
    """
    db, zone = installation.db, installation.config.business.zone
    with db.reading() as connection:
        instant, paused, engines = now(connection), pauses.paused(connection), presence.alive(db, connection)
        about_clock = list(clocks.attention(db, connection, instant))
        reports = [
            job.report(connection, instant, paused=job.name in paused, engine_alive=bool(engines))
            for job in installation.jobs
        ]
        lacking = {
            job.name: report.lacks for job, report in zip(installation.jobs, reports, strict=True) if report.lacks
        }
        attention = [
            *about_clock,
            *(() if for_an_engine else _out_of_sight(connection, lacking)),
            *(item for report in reports for item in report.attention),
            *_engines(engines, instant, newest_seen(connection), clock_is_listed=bool(about_clock)),
            *_pauses(paused),
            *approvals.attention(connection, instant),
        ]
        policy, closed_through = read_policy(connection), installation.closed_through(connection)
        acknowledged = acknowledgements.in_force(connection, calendar_date(instant, zone))
    todays = Todays.at(instant, zone, closed_through)
    if any(item.kind in (clocks.DISAGREES, clocks.LEAPT) for item in about_clock):
        attention = [
            item for item in attention if item.severity is not Severity.LATE and item.kind not in _BY_THE_CLOCK
        ]
    if expect_engine and not engines:
        attention.append(
            Attention(NO_ENGINE, Severity.FAILED, "engine", "absent", "No engine is running", "vade serve")
        )
    # One that has grown since it was acknowledged is news again.
    quiet = [item for item in attention if item.count <= acknowledged.get(item.id, 0)]
    attention = [item for item in attention if item not in quiet]
    attention.sort(
        key=lambda item: (item.job != clocks.JOB, item.severity, item.effective_date or todays.calendar, item.id)
    )
    return StatusReport(
        business=installation.config.business.name,
        now=instant,
        todays=todays,
        closed_through=closed_through,
        attention=attention,
        acknowledged=quiet,
        jobs=[schedule for report in reports for schedule in report.schedules],
        engines=engines,
        paused=list(paused.values()),
        approvals=policy,
        details={which.name: fact for report in reports for which, fact in report.details.items()},
    )


def _out_of_sight(connection: Connection, lacking: Mapping[str, str]) -> Iterator[Attention]:
    """What another config has found wrong with the jobs that this one cannot look at, given what each lacks."""
    # A job's own items begin with its name. Its pause, and an engine's trouble with it, are seen by any config.
    theirs = text(OPEN), incidents.c.job.in_(lacking), incidents.c.item.startswith(incidents.c.job + ":")
    for item, job, summary, count in connection.execute(
        select(*incidents.c["item", "job", "summary", "count"]).where(*theirs)
    ):
        remedy = f"this config has no [{lacking[job]}]; look with the engine's"
        yield Attention(item, Severity.HELD, job, OUT_OF_SIGHT, summary, remedy, count=count)


def doctor(installation: BaseInstallation) -> ClockReport:
    """The clocks side by side, with every job's pending instants and whatever is wrong."""
    with installation.db.reading() as connection:
        instant = now(connection)
        pending = [each for job in installation.jobs for each in job.pending(connection, instant)]
        about_clock = list(clocks.attention(installation.db, connection, instant))
    found = checkup(installation.db, pending)
    in_doubt = [
        Diagnosis(item.kind, f"{item.summary}.", item.remedy) for item in about_clock if item.kind != clocks.DISAGREES
    ]
    return replace(found, findings=[*in_doubt, *found.findings])


def acknowledge(installation: BaseInstallation, item_id: str, until: date, actor: audit.Actor) -> Attention:
    """Quiets an item through that day, in the business's zone."""
    found = status(installation)
    item = next((item for item in (*found.attention, *found.acknowledged) if item.id == item_id), None)
    if item is None:
        raise Refusal(
            "unknown_item",
            f"Nothing with the id {quoted(item_id)} needs attention. `vade status` shows each item's id.",
            item_id=item_id,
        )
    if item.job == approvals.JOB:
        raise Refusal("not_quietable", "Only an approver's decision ends this item. See `vade approvals list`.")
    if until < found.todays.calendar:
        raise Refusal(
            "past_date",
            advice=f"$until {until} has passed; today is {found.todays.calendar}.",
            today=found.todays.calendar,
        )
    with installation.db.writing() as connection:
        acknowledgements.put(connection, item, until)
        note_quieted(connection, item, f"{actor.name_on(connection)}, through {until}: {printable(actor.reason or '')}")
        audit.record(connection, actor, "ack", item_id, until=until, summary=item.summary)
    return item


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
            remedy = "pip install -U tzdata there, and restart it"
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


def _pauses(paused: dict[str, Pause]) -> Iterator[Attention]:
    for job, pause in paused.items():
        summary = f"{job} was paused at {utc_text(pause.since)} by {pause.actor}: {pause.reason}"
        yield Attention(
            f"paused:{job}", Severity.NOTICE, job, "paused", summary, Remedy("{}", ResumeJob(job=job)), subject=job
        )
