"""Pausing a job, for all engines and across restarts."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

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


class Work(StrEnum):
    ANNIVERSARY = "anniversary"
    CAMPAIGNS = "campaigns"
    INVOICING = "invoicing"
    OUTBOX = "outbox"


@dataclass(frozen=True, slots=True)
class Pause:
    job: Work
    since: datetime
    actor: str
    reason: str | None


def named(name: str) -> list[Work]:
    return list(Work) if name == "all" else [Work(name)]


def paused(connection: Connection) -> dict[Work, Pause]:
    return {Work(row.job): Pause(Work(row.job), *row[1:]) for row in connection.execute(select(brakes))}


def pause(db: Database, jobs: list[Work], warrant: audit.Warrant) -> None:
    """Pausing again moves `since`, which stops a run that was started by hand under the earlier pause."""
    with db.writing(dated=False) as connection:
        apply_pause(connection, jobs, warrant)


def apply_pause(connection: Connection, jobs: list[Work], warrant: audit.Warrant) -> None:
    """As `pause`, inside a transaction of the caller's."""
    connection.execute(brakes.delete().where(brakes.c.job.in_(jobs)))
    for job in jobs:
        bulk.insert_if_new(
            connection, brakes, job=job.value, since=now(connection), actor=warrant.actor, reason=warrant.reason
        )
    audit.record(connection, warrant, "pause", ", ".join(jobs))


def resume(db: Database, jobs: list[Work], warrant: audit.Warrant) -> list[Work]:
    """Returns those that had been paused."""
    with db.writing(wake=True, dated=False) as connection:
        released = sorted(connection.scalars(brakes.delete().where(brakes.c.job.in_(jobs)).returning(brakes.c.job)))
        if released:
            audit.record(connection, warrant, "resume", ", ".join(released))
    return [Work(job) for job in released]
