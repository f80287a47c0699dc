"""Runs in progress, shown to every console and `vade status`."""

import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime

from sqlalchemy import Connection, select

from engine.anniversary.tables import runs
from engine.audit import Actor
from engine.errors import Unavailable
from engine.progress import Progress
from engine.scheduler.health import STALLED_AFTER_SECONDS
from engine.store.clock import now
from engine.store.database import Database
from engine.store.locks import FROZEN_AFTER_SECONDS, Lock

_UPDATE_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class LiveRun:
    id: str
    effective_date: date
    jurisdiction: str | None
    actor: str
    started_at: datetime
    updated_at: datetime
    total: int
    settled: int

    def is_stalled(self, instant: datetime) -> bool:
        return (instant - self.updated_at).total_seconds() > STALLED_AFTER_SECONDS


def live_runs(db: Database, connection: Connection) -> list[LiveRun]:
    rows = connection.execute(select(runs).order_by(runs.c.started_at)).all()
    merged: dict[tuple[date, str | None], LiveRun] = {}
    for run in (LiveRun(*row) for row in rows if db.locks.is_taken(f"run:{row.id}")):
        if first := merged.get(key := (run.effective_date, run.jurisdiction)):  # they are sharing its chunks
            run = replace(
                first,
                updated_at=max(first.updated_at, run.updated_at),
                settled=min(first.settled + run.settled, first.total),
            )
        merged[key] = run
    return list(merged.values())


class ProgressReporter:
    """Shows one date's progress for as long as it is open. A killed run's row is ignored, then swept away."""

    def __init__(self, db: Database, day: date, jurisdiction: str | None, actor: Actor) -> None:
        self._db, self._id = db, uuid.uuid4().hex[:12]
        self._day, self._jurisdiction, self._actor = day, jurisdiction, actor
        self._lock: Lock | None = None
        self._shown_at = 0.0

    def show(self, progress: Progress) -> None:
        if self._lock is None or (time.monotonic() - self._shown_at > FROZEN_AFTER_SECONDS and self._has_lost_lock()):
            self._lock = self._db.locks.acquire(f"run:{self._id}")
            with self._db.writing() as connection:
                ids = connection.scalars(select(runs.c.id)).all()
                dead = [other for other in ids if not self._db.locks.is_taken(f"run:{other}")]
                connection.execute(runs.delete().where(runs.c.id.in_([*dead, self._id])))
                instant = now(connection)
                connection.execute(
                    runs.insert().values(
                        id=self._id,
                        effective_date=self._day,
                        jurisdiction=self._jurisdiction,
                        actor=self._actor.name_on(connection),
                        started_at=instant,
                        updated_at=instant,
                        total=progress.total,
                        settled=progress.done,
                    )
                )
        elif time.monotonic() - self._shown_at > _UPDATE_SECONDS:
            with self._db.writing() as connection:
                values = {"settled": progress.done, "updated_at": now(connection)}
                connection.execute(runs.update().where(runs.c.id == self._id).values(values))
        else:
            return
        self._shown_at = time.monotonic()

    def _has_lost_lock(self) -> bool:
        """Tells whether the run has lost its lock, as one that wakes from a freeze has, and must show itself anew."""
        assert self._lock
        if self._lock.is_held():
            return False
        self._lock.release()
        return True

    def close(self) -> None:
        if self._lock:
            self._lock.release()
            with suppress(Unavailable), self._db.writing() as connection:
                connection.execute(runs.delete().where(runs.c.id == self._id))
