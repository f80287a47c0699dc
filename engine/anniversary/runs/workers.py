"""Where chunks are worked: in this process, or in a pool that is started only once there is enough to do."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from dataclasses import dataclass

from sqlalchemy import URL

from engine.anniversary.book import Book
from engine.anniversary.rules.rulebook import RuleBook, RuleSources
from engine.anniversary.runs.chunk import CHUNK_POLICIES, Report, Task, process
from engine.errors import Interrupted
from engine.interpreter import tune_interpreter
from engine.store.database import Database

_WORTH_A_POOL_POLICIES = 3000
_MOST_BY_DEFAULT = 8
_STDOUT, _STDERR = 1, 2


@dataclass(frozen=True, slots=True)
class Staffing:
    workers: int | None = None
    """By default, the machine's cores."""
    beside_console: bool = False
    """This process draws a screen, so it should neither compute much nor let a step print."""


class Workers:
    def __init__(self, book: Book, staffing: Staffing) -> None:
        self._book, self._staffing = book, staffing
        self._count = staffing.workers or min(_cores(), _MOST_BY_DEFAULT)
        self._pool: ProcessPoolExecutor | None = None

    def work(self, tasks: Iterable[Task], policies: int, goes_on: Callable[[], bool]) -> Iterator[Report]:
        """Starts no task once `goes_on` says no. Whatever happens, every finished task is reported first."""
        if not self._needs_pool(policies):
            for task in tasks:
                if not goes_on():
                    return
                yield process(self._book, task)
            return
        running: set[Future[Report]] = set()
        remaining = iter(tasks)
        failure: BaseException | None = None
        while True:
            try:
                while not failure and len(running) <= self._count and goes_on() and (each := next(remaining, None)):
                    running.add(self._started_pool().submit(_process, each))
            except Exception as error:  # noqa: BLE001 (raised below)
                failure = error
            if not running:
                break
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in finished if not future.exception())
            failure = failure or next(filter(None, (future.exception() for future in finished)), None)
        if isinstance(failure, BrokenExecutor):
            raise Interrupted("A worker process died. Look for a lack of memory, or a custom step that exits.")
        if failure:
            raise failure

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def _needs_pool(self, policies: int) -> bool:
        if self._staffing.beside_console:
            return policies > CHUNK_POLICIES or self._pool is not None
        enough = CHUNK_POLICIES if self._staffing.workers or self._pool else _WORTH_A_POOL_POLICIES
        return self._count > 1 and policies > enough

    def _started_pool(self) -> ProcessPoolExecutor:
        if self._pool is None:
            db, rules = self._book.db, self._book.rules
            # A fork starts at once, with the rules ready. It is safe only where no other thread can hold a lock.
            if forks := sys.platform == "linux" and threading.active_count() == 1:
                db.drop_idle_connections()
            setup = db.url, db.read_only, rules if forks else rules.sources, self._staffing.beside_console
            self._pool = ProcessPoolExecutor(
                self._count, multiprocessing.get_context("fork" if forks else "spawn"), _start_worker, setup
            )
        return self._pool


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_book: Book


def _start_worker(url: URL, read_only: bool, rules: RuleBook | RuleSources, beside_console: bool) -> None:
    global _book
    # The parent decides when to stop, and lets the chunk in hand commit.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    if beside_console:
        os.nice(5)
        os.dup2(os.open(os.devnull, os.O_WRONLY), _STDERR)
    os.dup2(_STDERR, _STDOUT)
    tune_interpreter()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _book = Book(Database(url, read_only=read_only), rules if isinstance(rules, RuleBook) else RuleBook(rules))


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _process(task: Task) -> Report:
    return process(_book, task)
