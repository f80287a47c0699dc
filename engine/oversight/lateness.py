"""When each scheduled job was due, noticed, started and finished, and why it was late."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from sqlalchemy import Connection, Row, func, select, tuple_

from engine.audit import audit
from engine.clock.zones import zone
from engine.job import BaseInstallation, Scheduled
from engine.scheduler import presence
from engine.scheduler.attention import OVERDUE_AFTER
from engine.scheduler.occurrences import WHOLE_ROWS, occurrences
from engine.scheduler.presence import Span
from engine.store.clock import now
from engine.store.paging import Listing, QueryListing


@dataclass(frozen=True, slots=True, kw_only=True)
class PastOccurrence:
    id: int
    job: str
    zone: str
    due_at: datetime
    noticed_at: datetime | None
    """When an engine first saw that it was due. Vade 0.1.0 did not keep it."""
    started_at: datetime | None
    finished_at: datetime | None
    dropped_at: datetime | None
    """When it was given up without having started. `why_late` ends with the cause."""
    late_seconds: int
    """From when it was due until it started, or until now."""
    why_late: list[str]

    @property
    def is_late(self) -> bool:
        return self.late_seconds > OVERDUE_AFTER.total_seconds() or bool(self.why_late)

    def local(self, instant: datetime | None) -> datetime | None:
        return instant and instant.astimezone(zone(self.zone))

    @property
    def fields(self) -> dict[str, object]:
        """It as one flat row, with each instant on both clocks."""
        own = {name: getattr(self, name) for name in self.__dataclass_fields__}
        times = ("due", "noticed", "started", "finished", "dropped")
        local = {f"{name}_local": self.local(own[f"{name}_at"]) for name in times}
        return own | {name: each and each.isoformat(timespec="seconds") for name, each in local.items()}


def listed(installation: BaseInstallation, job: str | None) -> Listing[PastOccurrence]:
    """The occurrences, the latest first: of every schedule, or of those whose names start with `job`."""
    with installation.db.reading() as connection:
        known, query = schedules(installation, connection), WHOLE_ROWS
        if job:
            exact = [key for key, each in known.items() if each.label == job]
            wanted = exact or [key for key, each in known.items() if each.label.startswith(job)]
            query = query.where(occurrences.c.job.in_(wanted))
    key = tuple_(occurrences.c.due_at, occurrences.c.id)
    return QueryListing(installation.db, query, key, partial(explained, installation), descending=True)


def schedules(installation: BaseInstallation, connection: Connection) -> dict[str, Scheduled]:
    return {key: each for job in installation.jobs for key, each in job.schedules(connection).items()}


def waiting_since(installation: BaseInstallation, connection: Connection) -> dict[str, datetime]:
    """By schedule, when its oldest occurrence that has not started fell due."""
    known, unstarted = (
        schedules(installation, connection),
        (occurrences.c.finished_at.is_(None), occurrences.c.started_at.is_(None)),
    )
    query = select(occurrences.c.job, func.min(occurrences.c.due_at)).where(*unstarted).group_by(occurrences.c.job)
    return {known[job].label: due_at for job, due_at in connection.execute(query) if job in known}


def explained(
    installation: BaseInstallation, connection: Connection, rows: Sequence[Row[*tuple[Any, ...]]]
) -> list[PastOccurrence]:
    """Makes records of the rows of `WHOLE_ROWS`."""
    if not rows:
        return []
    instant, known = now(connection), schedules(installation, connection)
    first = min(row.due_at for row in rows)
    down, pauses = presence.downtime(installation.db, connection, first), _pauses(connection)
    found = []
    for row in rows:
        schedule = known.get(row.job, Scheduled(job="", label=row.job))
        wait = Span(row.due_at, row.started_at or row.finished_at or instant)
        causes = {"no engine ran": down, "the job was paused": pauses.get(schedule.job, [])}
        why = [
            f"{cause} {in_words(span, row.zone)}"
            for cause, spans in causes.items()
            for span in spans
            if row.noticed_at and span.overlap(wait) > OVERDUE_AFTER / 2
        ]
        found.append(
            PastOccurrence(
                id=row.id,
                job=schedule.label,
                zone=row.zone,
                due_at=row.due_at,
                noticed_at=row.noticed_at,
                started_at=row.started_at,
                finished_at=None if row.was_dropped else row.finished_at,
                dropped_at=row.finished_at if row.was_dropped else None,
                late_seconds=round(wait.overlap(wait).total_seconds()),
                why_late=[*why, *([row.waited_for] if row.waited_for else [])],
            )
        )
    return found


def _pauses(connection: Connection) -> dict[str, list[Span]]:
    """When each job has been paused, from the audit trail."""
    query = select(*audit.c["at", "action", "subject"]).where(audit.c.action.in_(["pause", "resume"]))
    found: dict[str, list[Span]] = {}
    for at, action, jobs in connection.execute(query.order_by(audit.c.id)):
        for spans in (found.setdefault(job, []) for job in jobs.split(", ")):
            is_paused = bool(spans) and spans[-1].end is None
            if action == "pause" and not is_paused:
                spans.append(Span(at, None))
            elif action == "resume" and is_paused:
                spans[-1] = Span(spans[-1].start, at)
    return found


def in_words(span: Span, zone_name: str) -> str:
    """A span of time on both clocks."""

    def both(instant: datetime) -> str:
        return f"{instant.astimezone(zone(zone_name)):%m-%d %H:%M} ({instant:%H:%M} UTC)"

    if span.start and span.end:
        return f"from {both(span.start)} to {both(span.end)}"
    return f"since {both(span.start)}" if span.start else f"until {both(span.end)}" if span.end else "at any time"
