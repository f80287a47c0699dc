"""Every run, reversal and load. One that is marked as running, and whose lock is free, has died."""

import socket
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any

from sqlalchemy import Boolean, Column, ColumnElement, Date, Index, Row, Table, Text, select

from engine import audit, jsontext
from engine.errors import Unavailable, VadeError
from engine.guarded import ApprovalNeeded
from engine.progress import Figures, Work, WorkKind
from engine.store.clock import NOW, now
from engine.store.columns import Identifier, Instant, Serial, metadata
from engine.store.database import Database
from engine.store.locks import Lock
from engine.text import printable

_UPDATE_SECONDS = 1.0
_ALWAYS_COUNTED = (
    *("due", "done", "already_done", "failed", "waiting", "held"),
    *("notices", "lapsed", "paid_up", "matured", "expired"),
)

# `subject` is a load's file, or the policies that a run or reversal was limited to.
run_history = Table(
    "run_history",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("token", Identifier, nullable=False),
    Column("kind", Identifier, nullable=False),
    Column("outcome", Identifier, nullable=False),
    Column("effective_date", Date),
    Column("jurisdiction", Text),
    Column("subject", Text),
    Column("reason", Text),
    Column("stopped", Text),
    Column("actor", Text, nullable=False),
    Column("host", Text, nullable=False),
    Column("counts", Text, nullable=False),
    Column("accounts", Text, nullable=False),
    Column("by_engine", Boolean, nullable=False),
    Column("due_at", Instant),
    Column("finished_at", Instant),
    Column("started_at", Instant, nullable=False),
    Column("updated_at", Instant, nullable=False),
    Index("run_history_by_date", "effective_date"),
    Index("run_history_by_time", "updated_at"),
)


class Outcome(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    STOPPED = "stopped"
    """It was refused, paused or cut off, and said so."""
    DIED = "died"


@dataclass(frozen=True, slots=True, kw_only=True)
class PastRun:
    id: int
    kind: WorkKind
    effective_date: date | None
    jurisdiction: str | None
    subject: str | None
    actor: str
    host: str
    by_engine: bool
    reason: str | None
    due_at: datetime | None
    started_at: datetime
    updated_at: datetime
    """The last that was heard of it. The counts of one that died are as of then."""
    finished_at: datetime | None
    outcome: Outcome
    stopped: str | None
    counts: Mapping[str, int]
    accounts: Sequence[Mapping[str, str]]
    odd: Sequence[str] = field(default_factory=tuple)
    """How its night differs from comparable ones."""

    @property
    def seconds(self) -> float:
        return round((self.updated_at - self.started_at).total_seconds(), 3)

    @property
    def money(self) -> dict[str, Decimal]:
        """All that it debited, in each currency."""
        totals: dict[str, Decimal] = {}
        for each in self.accounts:
            totals[each["currency"]] = totals.get(each["currency"], Decimal(0)) + Decimal(each["debit"])
        return totals

    @property
    def fields(self) -> dict[str, object]:
        """It as one flat row, for JSON and exports."""
        names = (name for name in self.__dataclass_fields__ if name != "counts")
        return {name: getattr(self, name) for name in names} | {
            **self.counts,
            "seconds": self.seconds,
            "money": self.money,
        }


class Entry:
    """The record of one piece of work, from `begin` until `end`. Its lock tells others that it is alive."""

    def __init__(self, db: Database, actor: audit.Actor) -> None:
        self._db, self._actor = db, actor
        self._id: int | None = None
        self._lock: Lock | None = None
        self._noted_at = 0.0
        self.figures = Figures()

    @property
    def has_begun(self) -> bool:
        return self._id is not None

    def begin(self, work: Work) -> None:
        token, actor = uuid.uuid4().hex[:12], self._actor
        self._lock = self._db.locks.acquire(_lock_name(token))
        with self._db.writing() as connection:
            instant = now(connection)
            what = {"kind": work.kind.value, "effective_date": work.day, "jurisdiction": work.jurisdiction}
            who = {"actor": actor.name_on(connection), "host": socket.gethostname(), "by_engine": actor.is_engine}
            texts = {"subject": work.subject, "reason": actor.reason}
            row = run_history.insert().values(
                token=token,
                outcome=Outcome.RUNNING.value,
                due_at=work.due_at,
                started_at=instant,
                updated_at=instant,
                **what,
                **who,
                **{name: text and printable(text)[:500] for name, text in texts.items()},
                **self._stored_figures(),
            )
            entry_id = connection.scalar(row.returning(run_history.c.id))
        self._id, self._noted_at = entry_id, time.monotonic()

    def note_progress(self) -> None:
        """Stores the figures so far, now and then, so that they outlive a death."""
        if time.monotonic() - self._noted_at > _UPDATE_SECONDS:
            self._store()

    def end(self, stopped: str | None) -> None:
        """With its database lost it cannot say so, and counts as having died."""
        try:
            if self.has_begun:
                with suppress(Unavailable):
                    outcome = Outcome.STOPPED if stopped else Outcome.FINISHED
                    self._store(outcome=outcome.value, stopped=stopped and printable(stopped)[:500], finished_at=NOW)
        finally:
            self.let_go()

    def forget(self) -> None:
        """Removes the record of a look that found nothing to do."""
        try:
            if self.has_begun:
                with suppress(Unavailable), self._db.writing(dated=False) as connection:
                    connection.execute(run_history.delete().where(run_history.c.id == self._id))
        finally:
            self.let_go()

    def let_go(self) -> None:
        if self._lock:
            self._lock.release()

    def _store(self, **columns: object) -> None:
        with self._db.writing(dated=False) as connection:
            ours = run_history.update().where(run_history.c.id == self._id)
            connection.execute(ours.values(updated_at=NOW, **self._stored_figures(), **columns))
        self._noted_at = time.monotonic()

    def _stored_figures(self) -> dict[str, str]:
        return {"counts": jsontext.dumps(self.figures.counts), "accounts": jsontext.dumps(self.figures.accounts)}


@contextmanager
def remembered(db: Database, work: Work | None, actor: audit.Actor) -> Iterator[Entry]:
    """Keeps the record of work that is one transaction, or with None keeps none. The block sets the entry's figures."""
    entry = Entry(db, actor)
    try:
        if work:
            entry.begin(work)
        yield entry
        entry.end(None)
    except ApprovalNeeded:
        entry.forget()
        raise
    except (VadeError, KeyboardInterrupt) as error:
        entry.figures = Figures()
        entry.end(str(error) or "It was interrupted.")
        raise
    finally:
        entry.let_go()


def read_runs(db: Database, rows: Sequence[Row[*tuple[Any, ...]]]) -> list[PastRun]:
    """Makes records of whole rows of `run_history`."""
    return [_record(_as_it_now_is(db, row)) for row in rows]


def of_kinds(kinds: Sequence[WorkKind]) -> ColumnElement[bool]:
    return run_history.c.kind.in_([kind.value for kind in kinds])


def _as_it_now_is(db: Database, row: Row[*tuple[Any, ...]]) -> dict[str, Any]:
    if row.outcome != Outcome.RUNNING or db.locks.is_taken(_lock_name(row.token)):
        return row._asdict()
    # It may have ended properly since that row was read.
    with db.reading() as connection:
        latest = connection.execute(select(run_history).where(run_history.c.id == row.id)).first() or row
    return latest._asdict() | ({"outcome": Outcome.DIED} if latest.outcome == Outcome.RUNNING else {})


def _record(columns: dict[str, Any]) -> PastRun:
    del columns["token"]
    columns["counts"] = dict.fromkeys(_ALWAYS_COUNTED, 0) | jsontext.loads(columns["counts"])
    columns["accounts"] = jsontext.loads(columns["accounts"])
    columns.update(kind=WorkKind(columns["kind"]), outcome=Outcome(columns["outcome"]))
    return PastRun(**columns)


def _lock_name(token: str) -> str:
    return f"work:{token}"
