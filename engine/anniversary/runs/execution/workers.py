"""Where chunks are worked: in this process, or in worker processes if there are many or they have custom steps."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from math import ceil
from multiprocessing.connection import wait

from engine.anniversary.book import Book
from engine.anniversary.runs.execution.chunk import CHUNK_POLICIES, ChunkReport, ChunkTask, process
from engine.anniversary.runs.execution.custom_steps import StepWatch
from engine.anniversary.runs.execution.worker_process import StepBrokeDown, WorkerProcess
from engine.progress import WorkerOptions

_WORTH_A_POOL_POLICIES = 3000
_MOST_BY_DEFAULT = 8
_LOOK_EVERY_SECONDS = 0.25


class ChunkWorkers:
    def __init__(self, book: Book, worker_options: WorkerOptions) -> None:
        self._book, self._worker_options = book, worker_options
        self._count = worker_options.workers or min(_cores(), _MOST_BY_DEFAULT)
        self._pool: list[WorkerProcess] = []

    def prepare(self, policies: int) -> None:
        """Starts the processes for this much work. Call it before taking a lock, whose thread rules out a fork."""
        while self._needs_pool(policies) and len(self._pool) < min(self._count, ceil(policies / CHUNK_POLICIES)):
            self._start_one()

    def work(self, tasks: Iterable[ChunkTask], policies: int, goes_on: Callable[[], bool]) -> Iterator[ChunkReport]:
        """Runs the tasks and yields their reports, starting no more once `goes_on` says no.

        Whatever happens, every finished task is reported first.
        An empty report says that slow custom steps are still getting on.
        """
        if self._needs_pool(policies):
            yield from self._work_in_pool(iter(tasks), goes_on)
            return
        for task in tasks:
            if not goes_on():
                return
            yield process(self._book, task, StepWatch())

    def close(self) -> None:
        while self._pool:
            self._pool.pop().end()

    def _needs_pool(self, policies: int) -> bool:
        if self._book.rules.sources.plugins:  # only from outside its process can a step be stopped, or outlived
            return True
        if self._worker_options.beside_console:
            return policies > CHUNK_POLICIES or bool(self._pool)
        enough = CHUNK_POLICIES if self._worker_options.workers or self._pool else _WORTH_A_POOL_POLICIES
        return self._count > 1 and policies > enough

    def _start_one(self) -> WorkerProcess:
        self._pool.append(WorkerProcess(self._book, beside_console=self._worker_options.beside_console))
        return self._pool[-1]

    def _busy(self) -> list[WorkerProcess]:
        return [worker for worker in self._pool if worker.task]

    def _work_in_pool(self, tasks: Iterator[ChunkTask], goes_on: Callable[[], bool]) -> Iterator[ChunkReport]:
        again: deque[ChunkTask] = deque()
        failures: list[Exception] = []
        reports: list[ChunkReport] = []
        stopping = False
        while True:
            try:
                while not (failures or stopping) and len(self._busy()) < self._count:
                    if not (task := again.popleft() if again else next(tasks, None)) or (stopping := not goes_on()):
                        break
                    idle = next((worker for worker in self._pool if not worker.task), None)
                    (idle or self._start_one()).give(task)
            except Exception as error:  # noqa: BLE001 (raised below)
                failures.append(error)
            yield from reports
            if not self._busy():
                break
            reports = self._collect(again, failures)
        if failures:
            raise failures[0]

    def _collect(self, again: deque[ChunkTask], failures: list[Exception]) -> list[ChunkReport]:
        """Waits a moment for the busy workers. Adds to `again` what a step's breakdown has left undone."""
        started, reports = time.monotonic(), []
        answered = wait([worker.pipe for worker in self._busy()], _LOOK_EVERY_SECONDS)
        # Time for which this process was frozen does not count against a step: its worker was probably frozen too.
        passed = min(time.monotonic() - started, 2 * _LOOK_EVERY_SECONDS)
        for worker in self._busy():
            task = worker.task
            assert task
            try:
                if worker.pipe in answered:
                    reports.append(worker.report())
                elif worker.has_moved(passed, self._book.config.anniversary.step_timeout_seconds):
                    reports.append(ChunkReport())
            except StepBrokeDown as broken:
                again.extend(_around(task, broken))
            except Exception as error:  # noqa: BLE001 (raised once the other workers have finished)
                failures.append(error)
        self._pool = [worker for worker in self._pool if not worker.pipe.closed]
        return reports


def _around(task: ChunkTask, broken: StepBrokeDown) -> list[ChunkTask]:
    """Cuts a task in two after the policy that broke it, so that what came before commits whatever follows."""
    cut = task.policy_ids.index(broken.policy_id) + 1
    task = replace(task, claim=None, breakdowns={**task.breakdowns, broken.policy_id: broken.breakdown})
    return [replace(task, policy_ids=ids) for ids in (task.policy_ids[:cut], task.policy_ids[cut:]) if ids]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
