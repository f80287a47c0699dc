"""Pausing a job, for all engines and across restarts."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Column, Connection, Table, Text, select

from engine import audit
from engine.store import bulk
from engine.store.clock import now
from engine.store.columns import Identifier, Instant, metadata
from engine.store.database import Database

brakes = Table(
    "brakes",
    metadata,
    Column("job", Identifier, primary_key=True),
    Column("since", Instant, nullable=False),
    Column("actor", Text, nullable=False),
    Column("reason", Text),
)


@dataclass(frozen=True, slots=True)
class Pause:
    job: str
    since: datetime
    actor: str
    reason: str | None


def paused(connection: Connection) -> dict[str, Pause]:
    return {row.job: Pause(**row._asdict()) for row in connection.execute(select(brakes))}


def pause(db: Database, jobs: list[str], actor: audit.Actor) -> None:
    """Stops jobs. Pausing again moves `since`, which stops a run that was started by hand under the earlier pause."""
    with db.writing(dated=False) as connection:
        apply_pause(connection, jobs, actor)


def apply_pause(connection: Connection, jobs: list[str], actor: audit.Actor) -> None:
    """Stops jobs, inside a transaction of the caller's."""
    connection.execute(brakes.delete().where(brakes.c.job.in_(jobs)))
    for job in jobs:
        bulk.insert_if_new(
            connection, brakes, job=job, since=now(connection), actor=actor.name_on(connection), reason=actor.reason
        )
    audit.record(connection, actor, "pause", ", ".join(jobs))


def resume(db: Database, jobs: list[str], actor: audit.Actor) -> list[str]:
    """Lets jobs go on, and returns those of them that had been paused."""
    with db.writing(wake=True, dated=False) as connection:
        released = sorted(connection.scalars(brakes.delete().where(brakes.c.job.in_(jobs)).returning(brakes.c.job)))
        if released:
            audit.record(connection, actor, "resume", ", ".join(released))
    return released
