"""The engine's anniversary work in one jurisdiction: today's at its time, missed dates oldest first, and retries."""

import logging
import time
from contextlib import closing
from datetime import date, datetime, timedelta

from sqlalchemy import Connection

from engine import audit
from engine.anniversary import owed
from engine.anniversary.book import JOB, Book
from engine.anniversary.loading.feeds import Evidence
from engine.anniversary.rules.adoption import ensure_in_force
from engine.anniversary.runs.execution.chunk import ChunkTask
from engine.anniversary.runs.execution.day import Runner
from engine.anniversary.runs.execution.workers import ChunkWorkers
from engine.anniversary.runs.launch import run_with_progress
from engine.anniversary.runs.request import Scope
from engine.anniversary.runs.tally import Tally
from engine.progress import WorkerOptions
from engine.scheduler import occurrences
from engine.scheduler.engine import Worker, WorkerContext
from engine.store.clock import now

_LOCK_RETRY_SECONDS = 10

log = logging.getLogger("vade.anniversary")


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
        ensure_in_force(self._book, audit.engine_actor())
        scopes, due = self._plan()
        if due:
            with self._book.db.writing() as connection:
                occurrences.mark_started(connection, due)
        if scopes:
            with closing(ChunkWorkers(self._book, self._worker_options)) as workers:
                for day in sorted(scopes):
                    self._run(day, scopes[day], workers, worker_context)
            self._retry_locked_at = time.monotonic() + _LOCK_RETRY_SECONDS
        if due and worker_context.goes_on():
            with self._book.db.writing() as connection:
                occurrences.mark_finished(connection, due)

    def _plan(self) -> tuple[dict[date, Scope], list[int]]:
        """Works out what to run on each date, and which scheduled occurrences that settles.

        A date whose inputs have not come is left for a later look.
        """
        book, place = self._book, self._jurisdiction
        with book.db.reading(dated=True) as connection:
            instant = now(connection)
            first = book.today(instant, place) - timedelta(days=book.config.anniversary.catch_up_days)
            last = owed.last_started_day(book, place, instant)
            evidence = Evidence(connection)
            due = [
                each
                for each in occurrences.owed(connection, self.name)
                if not evidence.awaited(book, place, each.firing.wall.date())
            ]
            waiting = owed.worth_retrying(connection, place, last, locked_too=time.monotonic() > self._retry_locked_at)
            days = {*owed.untried(connection, place, first, last, last), *(each.firing.wall.date() for each in due)}
        scopes = {day: Scope(tuple(ids), (place,)) for day, ids in waiting.items()}
        scopes |= {day: Scope((), (place,)) for day in days if first <= day <= last}
        ready = {day: scope for day, scope in scopes.items() if not evidence.awaited(book, place, day)}
        return ready, [each.id for each in due]

    def _run(self, day: date, scope: Scope, workers: ChunkWorkers, worker_context: WorkerContext) -> None:
        runner = Runner(self._book, workers, Tally(), worker_context.goes_on, lambda _: worker_context.progressed())
        run_with_progress(runner, ChunkTask(day, automatic=True), scope, audit.engine_actor())
        if states := runner.tally.states:
            log.info(
                "%s %s: %s", self.name, day, ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
            )
