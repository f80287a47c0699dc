"""Runs one effective date, from finding who is due to settling the last policy."""

import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import TypeVar

from engine.anniversary.book import Book
from engine.anniversary.event import EventState
from engine.anniversary.runs.execution.chunk import CHUNK_POLICIES, ChunkReport, ChunkTask, Lapses
from engine.anniversary.runs.execution.due import done_policies, due_policies
from engine.anniversary.runs.execution.mass_lapse import lapse_holds
from engine.anniversary.runs.execution.workers import ChunkWorkers
from engine.anniversary.runs.request import Scope
from engine.anniversary.runs.tally import Tally
from engine.progress import Progress, Watcher
from engine.store.bulk import batches

T = TypeVar("T")

LOCK_PATIENCE_SECONDS = 3.0
# After this, whoever has claimed a chunk may be frozen, and it is worked regardless.
CLAIM_PATIENCE_SECONDS = 20.0
# Such a day has chunks enough for every worker at twice the size, which halves the cost of claims and commits.
_LARGE_DAY_POLICIES = 20_000


@dataclass(slots=True)
class Runner:
    book: Book
    workers: ChunkWorkers
    tally: Tally
    goes_on: Callable[[], bool]
    watcher: Watcher
    on_report: Callable[[ChunkReport], None] | None = None

    def run(self, template: ChunkTask, scope: Scope) -> None:
        """Runs one date's events. `template` is the task for the whole date; each chunk gets its share of it."""
        _Day(self, template, scope).run()


class _Day:
    def __init__(self, runner: Runner, template: ChunkTask, scope: Scope) -> None:
        self._runner, self._template, self._scope = runner, template, scope
        self._states_before = runner.tally.states.copy()
        self._put_off: list[str] = []
        self._dates_to_judge: set[date] = set()
        self._total = 0

    @property
    def _settled(self) -> int:
        return self._runner.tally.states.total() - self._states_before.total()

    def run(self) -> None:
        tally, template = self._runner.tally, self._template
        ids, done = self._read()
        tally.already_done += len(done)
        if not ids:
            return
        self._total = len(ids)
        self._runner.workers.prepare(len(ids))
        self._show()
        try:
            self._share_out(ids, done)
            # No lapse commits until all of its date's have been counted.
            if put_off := sorted(self._put_off):
                holds = lapse_holds(self._runner.book, self._dates_to_judge, template.carried)
                judged = replace(template, lapses=Lapses.JUDGED, lapse_holds=holds)
                self._settle(judged, _tasks(judged, put_off), len(put_off))
        finally:
            tally.not_reached += (left := len(ids) - self._settled)
        if left and self._runner.goes_on():  # then they were not ours to run: others did them, or they had ended
            tally.not_reached -= left
            ours = 0 if template.dry_run else tally.states[EventState.DONE] - self._states_before[EventState.DONE]
            tally.already_done += max(len(self._read()[1]) - len(done) - ours, 0)

    def _read(self) -> tuple[list[str], list[str]]:
        """Reads the ids of the date's policies that are still due, and of those that are done."""
        book, day = self._runner.book, self._template.day
        with book.db.reading() as connection:
            due = [each.policy_id for each in due_policies(book, connection, day, self._scope, self._template.carried)]
            return due, list(done_policies(connection, day, self._scope).difference(due))

    def _share_out(self, ids: list[str], done: list[str]) -> None:
        """Runs the date's chunks, sharing them with any other engines on this date.

        What they have claimed is left to them, and then checked.
        """
        template, deadline = self._template, None
        roll, wanted = sorted([*ids, *done]), set(ids) if done else None
        while True:
            claiming = not template.dry_run and (deadline is None or time.monotonic() < deadline)
            taken = self._settle(template, _tasks(template, roll, wanted, claiming=claiming), len(wanted or ids))
            if not taken or not (wanted := set(taken).intersection(self._read()[0])):
                return
            deadline = deadline or time.monotonic() + CLAIM_PATIENCE_SECONDS
            time.sleep(0.1)

    def _settle(self, template: ChunkTask, tasks: Iterator[ChunkTask], count: int) -> list[str]:
        """Runs the tasks, trying locked policies again for a few seconds before it leaves them waiting.

        Returns the policies that others have taken.
        """
        runner, taken, deadline = self._runner, list[str](), None
        while True:
            locked: list[str] = []
            for report in runner.workers.work(tasks, count, runner.goes_on):
                runner.tally.merge(report.tally)
                self._put_off += report.put_off
                self._dates_to_judge |= report.dates_to_judge
                locked += report.locked
                taken += report.taken
                if runner.on_report:
                    runner.on_report(report)
                self._show()
            if not locked or template.give_up:
                return taken
            deadline = deadline or time.monotonic() + LOCK_PATIENCE_SECONDS
            template = replace(template, give_up=time.monotonic() > deadline)
            tasks, count = _tasks(template, sorted(locked)), len(locked)
            time.sleep(0.2)

    def _show(self) -> None:
        day, failed = self._template.day, (self._runner.tally.states - self._states_before)[EventState.FAILED]
        self._runner.watcher(Progress(str(day), self._settled, self._total, day=day, failed=failed))


def _tasks(
    template: ChunkTask, roll: Sequence[str], wanted: set[str] | None = None, *, claiming: bool = False
) -> Iterator[ChunkTask]:
    """Cuts a date's policies into tasks, one for each chunk.

    Chunks are cut from the whole roll, done or not, so that everyone who joins in cuts them at the same places.
    """
    for batch in batches(roll, CHUNK_POLICIES * (2 if len(roll) >= _LARGE_DAY_POLICIES else 1)):
        if ids := batch if wanted is None else [policy_id for policy_id in batch if policy_id in wanted]:
            previewed, carried = _of(template.previewed, ids), _of(template.carried, ids)
            claim = f"chunk {template.day} {zlib.crc32(batch[0].encode())}" if claiming else None
            yield replace(template, policy_ids=ids, previewed=previewed, carried=carried, claim=claim)


def _of(everyone: Mapping[str, T], ids: list[str]) -> dict[str, T]:
    return {key: everyone[key] for key in ids if key in everyone} if everyone else {}
