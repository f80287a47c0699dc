"""The database's memory of what fell due. An occurrence is owed until it is marked finished."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from typing import Protocol

from sqlalchemy import Column, Connection, Index, Integer, Table, Text, UniqueConstraint, func, select

from engine.clock.walltime import Firing
from engine.store import bulk
from engine.store.clock import now
from engine.store.columns import Identifier, Instant, Serial, metadata, partial_index
from engine.store.database import Database

occurrences = Table(
    "occurrences",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("job", Identifier, nullable=False),
    Column("zone", Identifier, nullable=False),
    Column("wall", Identifier, nullable=False),
    Column("fold", Integer, nullable=False),
    Column("due_at", Instant, nullable=False),
    Column("started_at", Instant),
    Column("finished_at", Instant),
    Column("noticed_at", Instant),
    Column("waited_for", Text),
    Index("occurrences_by_time", "due_at", "id"),
    # Not on due_at: a change in the zone's law moves the instant, and must not make a second occurrence.
    UniqueConstraint("job", "zone", "wall", "fold", name="occurrences_once"),
    Index("occurrences_latest", "job", "zone", "due_at"),
    partial_index("occurrences_owed", "job", where="finished_at IS NULL"),
)

# It takes the cause too, since Vade 0.1.0 noted no start for a night that an operator ran.
WAS_DROPPED = (
    occurrences.c.finished_at.is_not(None) & occurrences.c.started_at.is_(None) & occurrences.c.waited_for.is_not(None)
)
WHOLE_ROWS = select(occurrences, WAS_DROPPED.label("was_dropped"))


class Firings(Protocol):
    @property
    def zone(self) -> str: ...

    def after(self, instant: datetime) -> Iterator[Firing]: ...


@dataclass(frozen=True, slots=True)
class Timetable:
    """A job fires at these times, from just after `since`."""

    job: str
    firings: Firings
    since: datetime


@dataclass(frozen=True, slots=True)
class Occurrence:
    id: int
    job: str
    firing: Firing
    started_at: datetime | None
    waited_for: str | None


def unrecorded(connection: Connection, timetable: Timetable) -> Iterator[Firing]:
    """The firings that have no occurrence yet, past and future, in order."""
    same = occurrences.c.job == timetable.job, occurrences.c.zone == timetable.firings.zone
    latest = connection.scalar(select(func.max(occurrences.c.due_at)).where(*same))
    return timetable.firings.after(max(latest or timetable.since, timetable.since))


def create_due(connection: Connection, timetable: Timetable, instant: datetime) -> None:
    for firing in takewhile(lambda firing: firing.instant <= instant, unrecorded(connection, timetable)):
        identity = {"job": timetable.job, "zone": firing.zone, "wall": firing.wall.isoformat(" "), "fold": firing.fold}
        bulk.insert_if_new(connection, occurrences, **identity, due_at=firing.instant, noticed_at=instant)


def owed(connection: Connection, job: str, *, unstarted_only: bool = False) -> list[Occurrence]:
    query = select(occurrences).where(occurrences.c.job == job, occurrences.c.finished_at.is_(None))
    query = query.where(occurrences.c.started_at.is_(None)) if unstarted_only else query
    found = [
        Occurrence(
            row.id,
            job,
            Firing(datetime.fromisoformat(row.wall), row.zone, row.fold, row.due_at),
            row.started_at,
            row.waited_for,
        )
        for row in connection.execute(query)
    ]
    return sorted(found, key=lambda occurrence: occurrence.firing.instant)


def mark_started(connection: Connection, ids: list[int], at: datetime | None = None) -> None:
    fresh = occurrences.c.id.in_(ids), occurrences.c.started_at.is_(None)
    connection.execute(occurrences.update().where(*fresh).values(started_at=at or now(connection)))


def note_wait(db: Database, occurrence: Occurrence, cause: str) -> None:
    """Keeps why an occurrence could not start, if that is not known yet."""
    if occurrence.waited_for is None:
        with db.writing() as connection:
            set_wait(connection, occurrence.id, cause)


def set_wait(connection: Connection, occurrence_id: int, cause: str) -> None:
    connection.execute(occurrences.update().where(occurrences.c.id == occurrence_id).values(waited_for=cause))


def mark_finished(connection: Connection, ids: list[int]) -> None:
    connection.execute(occurrences.update().where(occurrences.c.id.in_(ids)).values(finished_at=now(connection)))


def drop(connection: Connection, ids: list[int], cause: str) -> None:
    """Ends occurrences whose work is not to be done. Those that have not started keep the cause."""
    unstarted = occurrences.c.id.in_(ids), occurrences.c.started_at.is_(None)
    connection.execute(occurrences.update().where(*unstarted).values(waited_for=cause))
    mark_finished(connection, ids)


def last_finished(connection: Connection, job: str) -> datetime | None:
    """The wall time of a job's latest occurrence that ran to its end, if it has one."""
    ran = occurrences.c.job == job, occurrences.c.finished_at.is_not(None), ~WAS_DROPPED
    latest_first = occurrences.c.zone.desc(), occurrences.c.due_at.desc()
    wall = connection.scalar(select(occurrences.c.wall).where(*ran).order_by(*latest_first).limit(1))
    return datetime.fromisoformat(wall) if wall else None


def forget_after(connection: Connection, instant: datetime) -> None:
    """Removes the occurrences that a wrong clock made too soon, so that each falls due again at its real time."""
    connection.execute(occurrences.delete().where(occurrences.c.due_at > instant))
