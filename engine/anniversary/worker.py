"""The engine's anniversary work in one jurisdiction: today's at its time, missed dates oldest first, and retries."""

import logging
import time
from contextlib import closing
from datetime import date, datetime, timedelta

from sqlalchemy import Connection

from engine import audit
from engine.anniversary import owed
from engine.anniversary.book import JOB, Book, read_state
from engine.anniversary.loading.feeds import Evidence
from engine.anniversary.rules.adoption import ensure_in_force, may_adopt_in_passing, not_in_force
from engine.anniversary.runs.execution.chunk import ChunkTask
from engine.anniversary.runs.execution.day import Runner
from engine.anniversary.runs.execution.workers import ChunkWorkers
from engine.anniversary.runs.launch import run_with_progress
from engine.anniversary.runs.request import Scope
from engine.anniversary.runs.tally import Tally
from engine.errors import Refusal
from engine.progress import WorkerOptions
from engine.scheduler import occurrences
from engine.scheduler.engine import Worker, WorkerContext
from engine.store.clock import now

_LOCK_RETRY_SECONDS = 10
_NOT_IN_FORCE = ("rules_not_adopted", "rules_superseded")

log = logging.getLogger("vade.anniversary")


class RulesCheck(Worker):
    """Says that this engine's rules are not in force, and that it will not put them so. No pause stops it."""

    name = "rules"

    def __init__(self, book: Book) -> None:
        self._book = book

    def perform(self, worker_context: WorkerContext) -> None:
        book = self._book
        with book.db.reading() as connection:
            if read_state(connection).rules != book.rules.fingerprint and not may_adopt_in_passing(book, connection):
                raise not_in_force(book, connection)


class AnniversaryWorker(Worker):
    paused_with = JOB

    def __init__(self, book: Book, jurisdiction: str, *, beside_console: bool) -> None:
        self.name = owed.job_name(jurisdiction)
        self._book, self._jurisdiction, self._worker_options = (
            book,
            jurisdiction,
            WorkerOptions(beside_console=beside_console),
        )
        self._retry_locked_at = 0.0

    def timetables(self, connection: Connection, now: datetime) -> list[occurrences.Timetable]:
        return [owed.timetable(self._book, self._jurisdiction, now)]

    def perform(self, worker_context: WorkerContext) -> None:
        try:
            if adopted := ensure_in_force(self._book, audit.engine_actor()):
                log.info("%s", adopted)
        except Refusal as refusal:
            self._note_wait("its engine's rules were not in force")
            if refusal.code in _NOT_IN_FORCE:  # RulesCheck says so, once for all jurisdictions
                return
            raise
        scopes, due = self._plan()
        if due:
            with self._book.db.writing() as connection:
                occurrences.mark_started(connection, [key for key, day in due.items() if day in scopes])
                too_old = [key for key, day in due.items() if day not in scopes]
                occurrences.drop(connection, too_old, "it was too old to catch up, and was left to an operator")
        if scopes:
            with closing(ChunkWorkers(self._book, self._worker_options)) as workers:
                for day in sorted(scopes):
                    self._run(day, scopes[day], workers, worker_context, is_scheduled=day in due.values())
            self._retry_locked_at = time.monotonic() + _LOCK_RETRY_SECONDS
        if due and worker_context.goes_on():
            with self._book.db.writing() as connection:
                occurrences.mark_finished(connection, [key for key, day in due.items() if day in scopes])

    def _plan(self) -> tuple[dict[date, Scope], dict[int, date]]:
        """Works out what to run on each date, and which scheduled occurrences that settles.

        A date whose inputs have not come is left for a later look.
        """
        book, place = self._book, self._jurisdiction
        with book.db.reading(dated=True) as connection:
            instant = now(connection)
            first = book.today(instant, place) - timedelta(days=book.config.anniversary.catch_up_days)
            last = owed.last_started_day(book, place, instant)
            evidence = Evidence(connection)
            to_run = occurrences.owed(connection, self.name)
            lacking = {each.id: evidence.awaited(book, place, each.firing.wall.date()) for each in to_run}
            due = [each for each in to_run if not lacking[each.id]]
            waiting = owed.worth_retrying(connection, place, last, locked_too=time.monotonic() > self._retry_locked_at)
            days = {*owed.untried(connection, place, first, last, last), *(each.firing.wall.date() for each in due)}
        scopes = {day: Scope(tuple(ids), (place,)) for day, ids in waiting.items()}
        scopes |= {day: Scope((), (place,)) for day in days if first <= day <= last}
        ready = {day: scope for day, scope in scopes.items() if not evidence.awaited(book, place, day)}
        for each in to_run:
            if lacking[each.id]:
                occurrences.note_wait(book.db, each, f"it waited for the day's {' and '.join(lacking[each.id])}")
        return ready, {each.id: each.firing.wall.date() for each in due}

    def _note_wait(self, cause: str) -> None:
        with self._book.db.reading() as connection:
            waiting = occurrences.owed(connection, self.name, unstarted_only=True)
        for each in waiting:
            occurrences.note_wait(self._book.db, each, cause)

    def _run(
        self, day: date, scope: Scope, workers: ChunkWorkers, worker_context: WorkerContext, *, is_scheduled: bool
    ) -> None:
        runner = Runner(self._book, workers, Tally(), worker_context.goes_on, lambda _: worker_context.progressed())

        def why_stopped() -> str:
            return "Its engine was stopped." if worker_context.stopping.is_set() else "The job was paused."

        task = ChunkTask(day, automatic=True)
        run_with_progress(runner, task, scope, audit.engine_actor(), why_stopped, is_expected=is_scheduled)
        if states := runner.tally.states:
            log.info(
                "%s %s: %s", self.name, day, ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
            )
