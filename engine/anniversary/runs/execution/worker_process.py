"""One worker process, as its parent sees it and from the inside."""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.sharedctypes import RawValue
from typing import NamedTuple

from sqlalchemy import URL

from engine.anniversary.book import Book
from engine.anniversary.rules.rulebook import RuleBook, RuleSources
from engine.anniversary.runs.execution.chunk import ChunkReport, ChunkTask, process
from engine.anniversary.runs.execution.custom_steps import Breakdown, StepWatch
from engine.errors import Interrupted
from engine.interpreter import tune_interpreter
from engine.store.currencies import load_scales
from engine.store.database import Database

_STDOUT, _STDERR = 1, 2
# What a fork server loads once, so that each worker that it forks need not.
_PRELOADED = ["__main__", __name__, "engine.templates", "holidays", "babel.dates", "babel.numbers"]


class _Setup(NamedTuple):
    url: URL
    read_only: bool
    rules: RuleBook | RuleSources
    beside_console: bool


class StepBrokeDown(Exception):
    """Raised when a custom step has hung or ended its worker, which is now gone."""

    def __init__(self, policy_id: str, breakdown: Breakdown) -> None:
        super().__init__(policy_id, breakdown)
        self.policy_id, self.breakdown = policy_id, breakdown


class WorkerProcess:
    """A child process that works on one task at a time. Its pipe is ready when it has answered or died."""

    def __init__(self, book: Book, *, beside_console: bool) -> None:
        # A fork starts at once, with the rules ready. It is safe only where no other thread can hold a lock,
        # and no transaction is open.
        forks = sys.platform == "linux" and threading.active_count() == 1 and not book.db.footprint
        if forks:
            book.db.drop_idle_connections()
        multiprocessing.set_forkserver_preload(_PRELOADED)
        context = multiprocessing.get_context("fork") if forks else multiprocessing.get_context("forkserver")
        setup = _Setup(book.db.url, book.db.read_only, book.rules if forks else book.rules.sources, beside_console)
        self.task: ChunkTask | None = None
        self.pipe, theirs = context.Pipe()
        self._watch: StepWatch = RawValue(StepWatch)
        self._calls_seen, self._seconds_in_step = 0, 0.0
        self._process = context.Process(target=_serve, args=(theirs, self._watch, setup), name="vade-worker")
        self._process.start()
        theirs.close()

    def give(self, task: ChunkTask) -> None:
        self.task = task
        with suppress(OSError):  # it has died, which `report` finds out
            self.pipe.send(task)

    def report(self) -> ChunkReport:
        """Returns the worker's report, or raises what the worker raised. Call it when the pipe is ready."""
        try:
            answer = self.pipe.recv()
        except (EOFError, OSError):
            self._process.join(10)
            raise self._breakdown(f"it ended its process ({_ending(self._process.exitcode)})") from None
        self.task = None
        if isinstance(answer, ChunkReport):
            return answer
        raise answer

    def has_moved(self, seconds_passed: float, step_timeout_seconds: float) -> bool:
        """Tells whether the worker has reached another custom step since the last call.

        Ends the worker if one step is past its time.
        """
        calls = self._watch.calls
        moved, self._calls_seen = calls != self._calls_seen, calls
        self._seconds_in_step = 0 if moved or not self._watch.step else self._seconds_in_step + seconds_passed
        if self._seconds_in_step > step_timeout_seconds:
            raise self._breakdown(f"it took longer than step_timeout_seconds, {step_timeout_seconds:g}")
        return moved

    def end(self) -> None:
        """Ends the worker process.

        A task that is still in hand is cut off, so its transaction commits whole or not at all.
        """
        if self.pipe.closed:
            return
        if self.task is None:
            with suppress(OSError):
                self.pipe.send(None)
            self._process.join(2)
        self._process.kill()
        self._process.join()
        self._process.close()
        self.pipe.close()

    def _breakdown(self, cause: str) -> Exception:
        policy_id, step = self._watch.policy_id.decode(), self._watch.step.decode()
        self.end()
        if step:
            return StepBrokeDown(policy_id, Breakdown(step, cause))
        return Interrupted("A worker process died outside any custom step. Look for a lack of memory.")


def _ending(exit_code: int | None) -> str:
    if exit_code is not None and exit_code < 0:
        return signal.strsignal(-exit_code) or f"signal {-exit_code}"
    return f"exit status {exit_code}"


def _serve(pipe: Connection, watch: StepWatch, setup: _Setup) -> None:
    # The parent decides when to stop, and lets the chunk in hand commit.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    if setup.beside_console:
        os.nice(5)
        os.dup2(os.open(os.devnull, os.O_WRONLY), _STDERR)
    os.dup2(_STDERR, _STDOUT)
    tune_interpreter()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    book = None
    with suppress(EOFError):
        while task := pipe.recv():
            try:
                book = book or _open_book(setup)
                pipe.send(process(book, task, watch))
            except Exception as error:  # noqa: BLE001 (the parent raises it)
                error.add_note(traceback.format_exc())
                pipe.send(error)
    if book:
        book.db.close()
    sys.stdout.flush()
    os._exit(0)  # without waiting for any thread that a step has left running


def _open_book(setup: _Setup) -> Book:
    db = Database(setup.url, read_only=setup.read_only)
    load_scales(db)
    return Book(db, setup.rules if isinstance(setup.rules, RuleBook) else RuleBook(setup.rules))


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
