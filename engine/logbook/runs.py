"""Every run, reversal and load. One that is marked as running, and whose lock is free, has died."""

import socket
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import StrEnum
from typing import Any

from sqlalchemy import Boolean, Column, ColumnElement, Date, Index, Row, Table, Text, select

from engine import audit, jsontext
from engine.errors import Refusal, Unavailable, VadeError
from engine.guarded import ApprovalNeeded
from engine.progress import Figures, HistoryHeading, Progress, Watcher, WorkKind
from engine.store.clock import NOW, now
from engine.store.columns import Identifier, Instant, Serial, metadata
from engine.store.database import Database
from engine.store.locks import Lock, holding
from engine.text import printable

STOPPED_ON_REQUEST = "It was stopped on request."

_UPDATE_SECONDS = 1.0
_STOP_CHECK_SECONDS, _STOP_HELD_SECONDS, _STOP_PATIENCE_SECONDS = 0.2, 0.5, 60
_LONGEST_SILENCE = timedelta(days=1)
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


class RunOutcome(StrEnum):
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
    outcome: RunOutcome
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


class RunRecord:
    """The record of one piece of work, from `begin` until `end`. Its lock tells others that it is alive."""

    def __init__(self, db: Database, actor: audit.Actor) -> None:
        self._db, self._actor = db, actor
        self._id: int | None = None
        self._lock: Lock | None = None
        self._token = uuid.uuid4().hex[:12]
        self._noted_at = self._listened_at = 0.0
        self._is_asked_to_stop = False
        self.figures = Figures()

    @property
    def has_begun(self) -> bool:
        return self._id is not None

    def begin(self, work: HistoryHeading) -> None:
        token, actor = self._token, self._actor
        self._lock = self._db.locks.acquire(_lock_name(token))
        with self._db.writing() as connection:
            instant = now(connection)
            what = {"kind": work.kind.value, "effective_date": work.day, "jurisdiction": work.jurisdiction}
            who = {"actor": actor.name_on(connection), "host": socket.gethostname(), "by_engine": actor.is_engine}
            texts = {"subject": work.subject, "reason": actor.reason}
            row = run_history.insert().values(
                token=token,
                outcome=RunOutcome.RUNNING.value,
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

    def is_asked_to_stop(self, *, afresh: bool = False) -> bool:
        """It looks a few times a second at most, unless `afresh`."""
        is_time = afresh or time.monotonic() - self._listened_at > _STOP_CHECK_SECONDS
        if self.has_begun and not self._is_asked_to_stop and is_time:
            self._is_asked_to_stop = self._db.locks.is_taken(_stop_name(self._token))
            self._listened_at = time.monotonic()
        return self._is_asked_to_stop

    def watched_by(self, watcher: Watcher) -> Watcher:
        """For work that is one transaction: a watcher that ends it if someone asks."""

        def watch(progress: Progress) -> None:
            if self.is_asked_to_stop():
                raise Refusal("stopped", f"{STOPPED_ON_REQUEST} Nothing has changed.")
            watcher(progress)

        return watch

    def end(self, stopped: str | None) -> None:
        """With its database lost it cannot say so, and counts as having died."""
        try:
            if self.has_begun:
                with suppress(Unavailable):
                    outcome = RunOutcome.STOPPED if stopped else RunOutcome.FINISHED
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
def remembered(db: Database, work: HistoryHeading | None, actor: audit.Actor) -> Iterator[RunRecord]:
    """Keeps the record of work that is one transaction, or with None keeps none. The block sets the entry's figures."""
    entry = RunRecord(db, actor)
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


def under_way(db: Database) -> list[PastRun]:
    """The work that is going on now, on any host, oldest first."""
    with db.reading() as connection:
        lately = run_history.c.updated_at > now(connection) - _LONGEST_SILENCE
        rows = connection.execute(
            select(run_history).where(lately, run_history.c.outcome == RunOutcome.RUNNING.value)
        ).all()
    return sorted((run for run in read_runs(db, rows) if run.outcome is RunOutcome.RUNNING), key=lambda run: run.id)


def stop(db: Database, number: int, actor: audit.Actor) -> PastRun:
    """Asks a piece of work to stop, and returns its record once it has.

    It asks by holding a lock, since on SQLite it could not write while that work does.
    """

    def read() -> tuple[PastRun, str]:
        with db.reading() as connection:
            row = connection.execute(select(run_history).where(run_history.c.id == number)).first()
        if row is None:
            raise Refusal("not_running", f"There is no run {number}. `vade runs` lists them.", id=number)
        return read_runs(db, [row])[0], row.token

    run, token = read()
    if run.outcome is not RunOutcome.RUNNING:
        raise Refusal("not_running", f"That {run.kind} is not running: it has {run.outcome}.", id=number)
    if run.by_engine:
        raise Refusal("engines_run", "An engine would take that run up again. Use `vade pause anniversary`.", id=number)
    with holding(db.locks, _stop_name(token)):
        give_up_at = time.monotonic() + _STOP_PATIENCE_SECONDS
        while db.locks.is_taken(_lock_name(token)):
            if time.monotonic() > give_up_at:
                message = (
                    f"That {run.kind} has not stopped in {_STOP_PATIENCE_SECONDS} s. End its process on {run.host}."
                )
                raise Refusal("not_stopping", message, id=number)
            time.sleep(0.05)
        time.sleep(_STOP_HELD_SECONDS)  # a range of dates listens once more, between this date and its next
    with db.writing() as connection:
        audit.record(connection, actor, "stop", str(number), kind=run.kind, effective_date=run.effective_date)
    return read()[0]


def of_kinds(kinds: Sequence[WorkKind]) -> ColumnElement[bool]:
    return run_history.c.kind.in_([kind.value for kind in kinds])


def _as_it_now_is(db: Database, row: Row[*tuple[Any, ...]]) -> dict[str, Any]:
    if row.outcome != RunOutcome.RUNNING or db.locks.is_taken(_lock_name(row.token)):
        return row._asdict()
    # It may have ended properly since that row was read.
    with db.reading() as connection:
        latest = connection.execute(select(run_history).where(run_history.c.id == row.id)).first() or row
    return latest._asdict() | ({"outcome": RunOutcome.DIED} if latest.outcome == RunOutcome.RUNNING else {})


def _record(columns: dict[str, Any]) -> PastRun:
    del columns["token"]
    columns["counts"] = dict.fromkeys(_ALWAYS_COUNTED, 0) | jsontext.loads(columns["counts"])
    columns["accounts"] = jsontext.loads(columns["accounts"])
    columns.update(kind=WorkKind(columns["kind"]), outcome=RunOutcome(columns["outcome"]))
    return PastRun(**columns)


def _lock_name(token: str) -> str:
    return f"work:{token}"


def _stop_name(token: str) -> str:
    return f"stop:{token}"
