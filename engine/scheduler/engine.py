"""The engine. APScheduler wakes the sweep; the sweep records what is due and sets the workers going."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial

from sqlalchemy import Connection

from engine.errors import VadeError
from engine.scheduler import occurrences, pauses
from engine.scheduler.backoff import Backoff
from engine.scheduler.clock_watch import ClockWatch
from engine.scheduler.health import STALLED_AFTER_SECONDS, Health
from engine.scheduler.presence import Presence, Trouble
from engine.store.clock import WrongClock
from engine.store.database import Database
from engine.store.failures import Busy

SWEEP_SECONDS = 2
CLOCK_TROUBLE = "clock"
"""The name under which an engine reports that it does not trust the clock."""

log = logging.getLogger("vade.engine")


@dataclass(frozen=True, slots=True)
class WorkerContext:
    """What a worker needs to know of the engine that it works for."""

    presence: Presence
    stopping: threading.Event
    db: Database
    paused_with: str | None
    health: Health = field(default_factory=Health)
    progressed: Callable[[], None] = lambda: None
    """Says that the worker is getting on, in the middle of a long unit of work."""

    def goes_on(self) -> bool:
        """Whether to go on: not if the engine is stopping or the job is paused. Asking counts as progress."""
        self.progressed()
        if self.stopping.is_set() or self.paused_with is None:
            return not self.stopping.is_set()
        with self.db.reading() as connection:
            return self.paused_with not in pauses.paused(connection)


def fault_of(worker: str, error: Exception) -> str:
    if isinstance(error, VadeError):
        return str(error)
    log.error("%s met a fault in Vade", worker, exc_info=error)
    return f"a fault in Vade ({type(error).__name__}); the engine's log has the details"


class Worker(ABC):
    """One strand of a job's work. The engine calls it at each sweep, in a thread, and never twice at once."""

    name: str
    paused_with: str | None = None
    """The job whose pause stops it. With None, no pause does."""
    every_seconds: float = 0
    """It is not performed more often than this."""
    patience_seconds: float = STALLED_AFTER_SECONDS
    """It is reported as stuck once it has made no progress for this long."""
    dated: bool = True
    """It waits while the clock cannot be trusted."""

    def without_database(self, trouble: str) -> None:  # noqa: B027 (most workers can only wait)
        """Does what can be done without a database. It is called in place of `perform` when a sweep has failed."""

    def timetables(self, connection: Connection, now: datetime) -> Sequence[occurrences.Timetable]:
        return ()

    @abstractmethod
    def perform(self, worker_context: WorkerContext) -> None:
        """Does what is owed, if anything, and returns. Other engines may be doing the same."""

    def close(self) -> None:  # noqa: B027 (most workers keep nothing open)
        """Lets go of whatever the worker keeps open, as the engine stops."""


@dataclass(slots=True)
class _Slot:
    worker: Worker
    busy: bool = False
    again: bool = False
    rested_at: float = 0
    backoff: Backoff = field(default_factory=Backoff)


class Engine:
    def __init__(self, db: Database, workers: Sequence[Worker]) -> None:
        from apscheduler.schedulers.background import BackgroundScheduler

        self._db = db
        self._slots = [_Slot(worker) for worker in workers]
        self._presence, self._clock, self._health = Presence(db), ClockWatch(db), Health()
        self._stopping = threading.Event()
        self._state = threading.Lock()
        self._one_sweep = threading.Lock()
        self._troubles: dict[str, Trouble] = {}
        self._paused: set[str] = set()
        self._swept_at = time.monotonic()
        self._threads = ThreadPoolExecutor(len(workers) + 2, "vade-job")
        # The defaults would drop a wake-up that is a second late.
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            job_defaults={"misfire_grace_time": None, "coalesce": True, "max_instances": 1},
        )

    def start(self) -> None:
        # An overlapping wake-up is routine here, and APScheduler warns of each.
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        self._scheduler.start()
        self._schedule_sweeps()
        self._threads.submit(self._watch_host_clock)
        self._threads.submit(self._db.wakeup.listen, self._sweep, self._stopping)
        log.info("started")

    def stop(self) -> None:
        """Stops the engine, and returns when what is in flight has committed."""
        with self._one_sweep, self._state:
            self._stopping.set()
        if not self._scheduler.running:
            return
        self._scheduler.pause()
        self._threads.shutdown()
        self._scheduler.shutdown()
        for slot in self._slots:
            slot.worker.close()
        self._presence.leave()
        log.info("stopped")

    def _schedule_sweeps(self) -> None:
        self._scheduler.add_job(
            self._sweep,
            "interval",
            seconds=SWEEP_SECONDS,
            next_run_time=datetime.now(UTC),
            id="sweep",
            replace_existing=True,
        )

    def _watch_host_clock(self) -> None:
        # APScheduler sleeps by the host's wall clock: were that set back an hour, it would sleep for the hour.
        while not self._stopping.wait(5 * SWEEP_SECONDS):
            with self._state:
                if not self._stopping.is_set() and time.monotonic() - self._swept_at > 3 * SWEEP_SECONDS:
                    self._schedule_sweeps()

    def _sweep(self) -> None:
        with self._one_sweep:
            if self._stopping.is_set():
                return
            self._swept_at = time.monotonic()
            try:
                self._record_and_dispatch()
                self._note("database", None)
                self._note("sweep", None)
            except VadeError as error:
                self._note("database", str(error))
                for slot in self._slots:
                    self._dispatch(slot, str(error))
            except Exception as error:  # noqa: BLE001 (the next sweep must still come)
                self._note("sweep", fault_of("the sweep", error))

    def _record_and_dispatch(self) -> None:
        self._db.evict_frozen_sessions()
        now = self._trusted_now()
        stuck = self._health.stuck_jobs()
        for name in (slot.worker.name for slot in self._slots):
            self._note(f"{name} progress", "it is stuck, and has made no progress" if name in stuck else None)
        with self._state:
            troubles = {name: trouble for name, trouble in self._troubles.items() if name != "database"}
        self._presence.keep_up(troubles)
        self._health.swept(clock_is_wrong=now is None)
        if now is None:
            for slot in self._slots:
                if not slot.worker.dated:
                    self._dispatch(slot)
            return
        host_now = datetime.now(UTC)
        with self._db.reading() as connection:
            self._paused = set(pauses.paused(connection))
            upcoming = [
                (timetable, firing.instant)
                for slot in self._slots
                for timetable in slot.worker.timetables(connection, now)
                if (firing := next(occurrences.unrecorded(connection, timetable), None))
            ]
        if due := [timetable for timetable, instant in upcoming if instant <= now]:
            with self._db.writing() as connection:
                for timetable in due:
                    occurrences.create_due(connection, timetable, now)
        for slot in self._slots:
            self._dispatch(slot)
        soonest = min((instant - now for _, instant in upcoming if instant > now), default=timedelta.max)
        if soonest < timedelta(seconds=2 * SWEEP_SECONDS):
            # The wait is the database's; the host's clock only counts it down.
            self._scheduler.add_job(self._sweep, "date", run_date=host_now + soonest + timedelta(milliseconds=2))

    def _trusted_now(self) -> datetime | None:
        try:
            now = self._clock.trusted_now()
        except WrongClock as fault:
            self._note(CLOCK_TROUBLE, str(fault))
            return None
        self._note(CLOCK_TROUBLE, None)
        return now

    def _dispatch(self, slot: _Slot, outage: str | None = None) -> None:
        with self._state:
            if slot.worker.paused_with in self._paused:
                return
            if slot.busy:
                slot.again = outage is None
            elif slot.backoff.ready and time.monotonic() >= slot.rested_at and not self._stopping.is_set():
                slot.busy, slot.rested_at = True, time.monotonic() + slot.worker.every_seconds
                self._threads.submit(self._perform, slot, outage)

    def _perform(self, slot: _Slot, outage: str | None) -> None:
        trouble, code, locked_out = None, VadeError.code, False
        progressed = partial(self._health.progressed, slot.worker.name, slot.worker.patience_seconds)
        worker_context = WorkerContext(
            self._presence, self._stopping, self._db, slot.worker.paused_with, self._health, progressed
        )
        progressed()
        try:
            if outage:
                slot.worker.without_database(outage)
            else:
                slot.worker.perform(worker_context)
        except WrongClock:
            pass  # the sweep reports it, once for all workers
        except Exception as error:  # noqa: BLE001 (one worker's fault must not stop the others)
            trouble, locked_out = fault_of(slot.worker.name, error), isinstance(error, Busy)
            code = error.code if isinstance(error, VadeError) else code
        self._health.rested(slot.worker.name, locked_out=locked_out)
        if not outage:
            self._note(slot.worker.name, trouble, code)
        with self._state:
            slot.backoff.failed() if trouble else slot.backoff.succeeded()
            again, slot.again, slot.busy = slot.again, False, False
        if again:
            self._dispatch(slot)

    def _note(self, name: str, trouble: str | None, code: str = VadeError.code) -> None:
        """Logs a trouble once, and once more when it ends."""
        with self._state:
            before = self._troubles.pop(name, None)
            if trouble:
                self._troubles[name] = Trouble(trouble, code)
        if trouble and (before is None or trouble != before.text):
            log.warning("%s: %s", name, trouble)
        elif before and not trouble:
            log.info("%s: working again", name)
