"""The engine's anniversary work in one jurisdiction: today's at its time, missed dates oldest first, and retries."""

import logging
import time
from contextlib import closing
from datetime import date, datetime, timedelta

from sqlalchemy import Connection

from engine import audit
from engine.anniversary import owed
from engine.anniversary.book import Book
from engine.anniversary.rules.adoption import ensure_in_force
from engine.anniversary.runs.chunk import Task
from engine.anniversary.runs.day import Runner
from engine.anniversary.runs.launch import run_in_sight
from engine.anniversary.runs.request import Scope
from engine.anniversary.runs.tally import Tally
from engine.anniversary.runs.workers import Staffing, Workers
from engine.scheduler import occurrences
from engine.scheduler.alarm import Job, Shift
from engine.scheduler.brake import Work
from engine.store.clock import now

_LOCK_RETRY_SECONDS = 10

log = logging.getLogger("vade.anniversary")


class AnniversaryJob(Job):
    work = Work.ANNIVERSARY

    def __init__(self, book: Book, jurisdiction: str, staffing: Staffing) -> None:
        self.name = owed.job_name(jurisdiction)
        self._book, self._jurisdiction, self._staffing = book, jurisdiction, staffing
        self._retry_locked_at = 0.0

    def timetables(self, connection: Connection, now: datetime) -> list[occurrences.Timetable]:
        return [owed.timetable(self._book, self._jurisdiction, now)]

    def perform(self, shift: Shift) -> None:
        ensure_in_force(self._book, audit.engine_warrant())
        scopes, due = self._plan()
        if due:
            with self._book.db.writing() as connection:
                occurrences.mark_started(connection, due)
        if scopes:
            with closing(Workers(self._book, self._staffing)) as workers:
                for day in sorted(scopes):
                    self._run(day, scopes[day], workers, shift)
            self._retry_locked_at = time.monotonic() + _LOCK_RETRY_SECONDS
        if due and shift.goes_on():
            with self._book.db.writing() as connection:
                occurrences.mark_finished(connection, due)

    def _plan(self) -> tuple[dict[date, Scope], list[int]]:
        """What to run on each date, and the occurrences that this settles."""
        book, place = self._book, self._jurisdiction
        with book.db.reading(dated=True) as connection:
            instant = now(connection)
            first = book.today(instant, place) - timedelta(days=book.config.anniversary.catch_up_days)
            last = owed.last_started_day(book, place, instant)
            due = occurrences.owed(connection, self.name)
            waiting = owed.worth_retrying(connection, place, last, locked_too=time.monotonic() > self._retry_locked_at)
            days = {*owed.untried(connection, place, first, last), *(each.firing.wall.date() for each in due)}
        scopes = {day: Scope(tuple(ids), (place,)) for day, ids in waiting.items()}
        scopes |= {day: Scope((), (place,)) for day in days if first <= day <= last}
        return scopes, [each.id for each in due]

    def _run(self, day: date, scope: Scope, workers: Workers, shift: Shift) -> None:
        runner = Runner(self._book, workers, Tally(), shift.goes_on, lambda _: shift.progressed())
        run_in_sight(runner, Task(day, automatic=True), scope, audit.engine_warrant())
        if states := runner.tally.states:
            log.info(
                "%s %s: %s", self.name, day, ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
            )
