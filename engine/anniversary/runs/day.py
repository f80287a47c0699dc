"""One effective date, from who is due to the last straggler."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from engine.anniversary.book import Book
from engine.anniversary.runs.chunk import CHUNK_POLICIES, Report, Task
from engine.anniversary.runs.due import count_done, due_policies
from engine.anniversary.runs.mass_lapse import lapse_holds
from engine.anniversary.runs.request import Scope
from engine.anniversary.runs.tally import Tally
from engine.anniversary.runs.workers import Workers
from engine.anniversary.tables import State
from engine.progress import Progress, Watcher
from engine.store.bulk import batches

T = TypeVar("T")

LOCK_PATIENCE_SECONDS = 3.0


@dataclass(slots=True)
class Runner:
    book: Book
    workers: Workers
    tally: Tally
    goes_on: Callable[[], bool]
    watcher: Watcher
    on_report: Callable[[Report], None] | None = None

    def run(self, template: Task, scope: Scope) -> None:
        """`template` is the task for the whole date; each chunk gets its share of it."""
        day = template.day
        with self.book.db.reading() as connection:
            ids = sorted(due.policy_id for due in due_policies(self.book, connection, day, scope, template.carried))
            done_before = count_done(connection, day, scope).total()
        self.tally.already_done += done_before
        if not ids:
            return
        states_before = self.tally.states.copy()

        def settled() -> int:
            return self.tally.states.total() - states_before.total()

        def show() -> None:
            self.watcher(Progress(str(day), settled(), len(ids)))

        show()
        self.tally.not_reached += len(ids)
        try:
            # No lapse commits until all of the date's have been counted.
            if put_off := self._settle(template, ids, show):
                holds = lapse_holds(self.book, day, template.carried)
                self._settle(replace(template, lapse_holds=holds), put_off, show)
        finally:
            self.tally.not_reached -= settled()
        if self.goes_on():
            self.tally.not_reached -= len(ids) - settled()  # they turned out not to be ours to run
            if not template.rehearsal and settled() < len(ids):
                with self.book.db.reading() as connection:
                    ours = self.tally.states[State.DONE] - states_before[State.DONE]
                    self.tally.already_done += max(count_done(connection, day, scope).total() - done_before - ours, 0)

    def _settle(self, template: Task, ids: Sequence[str], show: Callable[[], None]) -> list[str]:
        """Returns the policies whose lapses were put off."""
        put_off: list[str] = []
        deadline = None
        while ids:
            tasks = (_share(template, batch) for batch in batches(ids, CHUNK_POLICIES))
            locked: list[str] = []
            for report in self.workers.work(tasks, len(ids), self.goes_on):
                self.tally.merge(report.tally)
                put_off += report.put_off
                locked += report.locked
                if self.on_report:
                    self.on_report(report)
                show()
            if template.give_up:
                break
            ids, deadline = sorted(locked), deadline or time.monotonic() + LOCK_PATIENCE_SECONDS
            if time.monotonic() > deadline:
                template = replace(template, give_up=True)
            elif ids:
                time.sleep(0.2)
        return sorted(put_off)


def _share(template: Task, ids: list[str]) -> Task:
    expected = None if template.expected is None else _of(template.expected, ids)
    return replace(template, policy_ids=ids, expected=expected, carried=_of(template.carried, ids))


def _of(everyone: Mapping[str, T], ids: list[str]) -> dict[str, T]:
    return {key: everyone[key] for key in ids if key in everyone} if everyone else {}
