"""Which engines are alive. One is alive while it holds its lock; the heartbeat shows whether it is also awake."""

import os
import socket
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import Boolean, Column, Connection, Integer, Select, Table, Text, func, select

from engine import jsontext
from engine.clock.zones import RULES_VERSION
from engine.errors import Unavailable, VadeError
from engine.scheduler.zone_rules import note_ours
from engine.store.clock import now
from engine.store.columns import Identifier, Instant, metadata
from engine.store.database import Database
from engine.store.locks import Lock
from engine.store.schema import ENGINES, exists

HEARTBEAT = timedelta(seconds=5)
SILENT_AFTER = timedelta(seconds=60)

engines = Table(
    "engines",
    metadata,
    Column("id", Identifier, primary_key=True),
    Column("host", Text, nullable=False),
    Column("pid", Integer, nullable=False),
    Column("zone_rules", Text, nullable=False),
    Column("started_at", Instant, nullable=False),
    Column("heartbeat_at", Instant, nullable=False),
    Column("troubles", Text, nullable=False),
)


# The engines that have gone. One that died ended with its last heartbeat.
engine_lives = Table(
    "engine_lives",
    metadata,
    Column("id", Identifier, primary_key=True),
    Column("host", Text, nullable=False),
    Column("started_at", Instant, nullable=False),
    Column("ended_at", Instant, nullable=False),
    Column("died", Boolean, nullable=False),
)


class Span(NamedTuple):
    """A stretch of time. With no start it has always been so, and with no end it still is."""

    start: datetime | None
    end: datetime | None

    def overlap(self, bounded: "Span") -> timedelta:
        """How long it has in common with a span that has both ends."""
        assert bounded.start and bounded.end  # noqa: PT018
        start, end = max(self.start or bounded.start, bounded.start), min(self.end or bounded.end, bounded.end)
        return max(end - start, timedelta())


class Trouble(NamedTuple):
    """What keeps a part of an engine from its work."""

    text: str
    code: str = VadeError.code


@dataclass(frozen=True, slots=True)
class LiveEngine:
    id: str
    host: str
    pid: int
    zone_rules: str
    started_at: datetime
    heartbeat_at: datetime
    troubles: dict[str, str]
    trouble_codes: list[str]
    silent: bool


def is_alive(db: Database, engine_id: str) -> bool:
    return db.locks.is_taken(_lock_name(engine_id))


def _lock_name(engine_id: str) -> str:
    return f"engine:{engine_id}"


def alive(db: Database, connection: Connection) -> list[LiveEngine]:
    """The engines that hold their locks, oldest first."""
    cutoff, found = now(connection) - SILENT_AFTER, []
    for row in connection.execute(select(engines).order_by(engines.c.started_at)).all():
        if is_alive(db, row.id):
            troubles = {name: Trouble(**each) for name, each in jsontext.loads(row.troubles).items()}
            stored: dict[str, Any] = row._asdict() | {"troubles": {name: each.text for name, each in troubles.items()}}
            codes = sorted({each.code for each in troubles.values()})
            found.append(LiveEngine(**stored, trouble_codes=codes, silent=row.heartbeat_at < cutoff))
    return found


def downtime(db: Database, connection: Connection, since: datetime) -> list[Span]:
    """The times, ending after `since`, in which no engine was running."""
    ended = select(*engine_lives.c["started_at", "ended_at"])
    lives = [tuple(row) for row in connection.execute(ended.where(engine_lives.c.ended_at >= since))]
    covered = connection.scalar(select(func.max(engine_lives.c.ended_at)).where(engine_lives.c.ended_at < since))
    instant, gaps = now(connection), []
    for row in connection.execute(select(engines)).all():
        is_awake = is_alive(db, row.id) and row.heartbeat_at >= instant - SILENT_AFTER
        lives.append((row.started_at, instant if is_awake else row.heartbeat_at))
    for start, end in sorted(lives):
        if start > max(covered or since, since):
            gaps.append(Span(covered, start))
        covered = max(covered or end, end)
    return gaps if covered and covered >= instant else [*gaps, Span(covered, None)]


def _retire(connection: Connection, ids: Sequence[str], *, died: bool) -> None:
    instant = now(connection)
    for row in connection.execute(engines.delete().where(engines.c.id.in_(ids)).returning(engines)).all():
        ended_at = row.heartbeat_at if died else instant
        connection.execute(engine_lives.insert().values((row.id, row.host, row.started_at, ended_at, died)))


class Presence:
    """This engine's locks and row.

    After a lost connection it comes back as a new engine: the old one's claims are void.
    """

    def __init__(self, db: Database) -> None:
        self.id = ""
        self._db = db
        self._locks: list[Lock] = []
        self._last_beat: tuple[datetime, Mapping[str, Trouble]] | None = None

    def keep_up(self, troubles: Mapping[str, Trouble]) -> None:
        """Joins if it has lost its locks, and writes a heartbeat when one is due or its troubles have changed."""
        if not self._locks or not all(lock.is_held() for lock in self._locks):
            self._join()
        with self._db.reading() as connection:
            instant = now(connection)
        if self._last_beat and abs(instant - self._last_beat[0]) < HEARTBEAT and troubles == self._last_beat[1]:
            return
        with self._db.writing(dated=False) as connection:
            beat = {"heartbeat_at": instant, "troubles": jsontext.dumps(troubles)}
            connection.execute(engines.update().where(engines.c.id == self.id).values(beat))
        self._last_beat = instant, troubles

    def leave(self) -> None:
        self._release()
        with suppress(Unavailable), self._db.writing(dated=False) as connection:
            _retire(connection, [self.id], died=False)

    def _join(self) -> None:
        self._release()
        engine_id, joined = uuid.uuid4().hex[:12], False
        try:
            for name, shared in ((ENGINES, True), (_lock_name(engine_id), False)):
                if not (lock := self._db.locks.acquire(name, shared=shared)):
                    raise Unavailable("The database is being upgraded.")
                self._locks.append(lock)
            exists(self._db)  # it may have been upgraded while we were cut off
            with self._db.writing(dated=False) as connection:
                dead = [each for each in connection.scalars(select(engines.c.id)).all() if not is_alive(self._db, each)]
                _retire(connection, dead, died=True)
                note_ours(connection)
                instant = now(connection)
                row = engine_id, socket.gethostname(), os.getpid(), RULES_VERSION, instant, instant, "{}"
                connection.execute(engines.insert().values(row))
            self.id, self._last_beat, joined = engine_id, None, True
        finally:
            if not joined:
                self._release()

    def _release(self) -> None:
        while self._locks:
            self._locks.pop().release()


def dead_among(db: Database, connection: Connection, claimants: Select[str]) -> list[str]:
    """Of the engines that a query names, those whose claims are void: the dead, and the long frozen."""
    named = connection.scalars(claimants.distinct()).all()
    return [each for each in named if each and not db.locks.is_attended(_lock_name(each))]
