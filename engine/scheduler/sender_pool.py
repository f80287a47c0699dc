"""Threads that make calls to the outside, one item at a time, and sleep when there is none."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from engine.errors import Unavailable, VadeError
from engine.scheduler.engine import WorkerContext, fault_of
from engine.store.failures import Busy

T = TypeVar("T")

log = logging.getLogger("vade.engine")

_turnstile = threading.Lock()
_TURN_PATIENCE_SECONDS = 0.03
_GIVE_WAY_SECONDS = 0.002


@contextmanager
def in_turn() -> Iterator[None]:
    """Lets this process's senders do their short pieces of work between calls one at a time. Open no transaction first.

    Side by side they share the interpreter, so all finish late, together, and meet again after the next call. In turn
    they spread out. It protects nothing, so one that is kept waiting goes ahead.
    """
    has_turn = _turnstile.acquire(timeout=_TURN_PATIENCE_SECONDS)
    try:
        yield
    finally:
        if has_turn:
            _turnstile.release()


def give_way() -> None:
    """Lets the senders go first. Call it between two turns of work that is not in a hurry."""
    time.sleep(_GIVE_WAY_SECONDS)


class SenderPool:
    def __init__(self, name: str, size: int, work: Callable[[WorkerContext, Callable[[], None]], None]) -> None:
        """Makes a pool whose threads each call `work`, which goes on until nothing is left.

        It calls its second argument on finding an item, to wake a colleague.
        """
        self._name, self._size, self._work = name, size, work
        self._changed = threading.Condition()
        self._threads: list[threading.Thread] = []
        self._worker_context: WorkerContext | None = None
        self._called = self._closed = False
        self._idle = 0
        self._trouble: str | None = None

    def call(self, worker_context: WorkerContext) -> None:
        """Wakes one thread, and passes on any trouble that the pool has met since the last call."""
        self._worker_context = worker_context
        self._wake_one()
        trouble, self._trouble = self._trouble, None
        if trouble:
            raise VadeError(trouble)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _wake_one(self) -> None:
        with self._changed:
            self._called = True
            if self._idle:
                self._changed.notify()
            elif len(self._threads) < self._size and not self._closed:
                self._threads.append(threading.Thread(target=self._serve, name=f"vade-{self._name}"))
                self._threads[-1].start()

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._idle += 1
                self._changed.wait_for(lambda: self._called or self._closed)
                self._idle -= 1
                if self._closed:
                    return
                self._called = False
            assert self._worker_context
            try:
                self._work(self._worker_context, self._wake_one)
            except Busy as error:
                self._trouble = str(error)
            except Unavailable:
                pass  # the sweep reports a lost database or a wrong clock, and calls again once that is over
            except Exception as error:  # noqa: BLE001 (reported by the next call)
                self._trouble = fault_of(self._name, error)


def retry_while_database_is_down(worker_context: WorkerContext, write: Callable[[], T]) -> T:
    """Tries a write until the database is back. It is for the outcome of an outside call, which must not be lost."""
    while True:
        try:
            return write()
        except Unavailable:
            if worker_context.stopping.wait(0.5):
                raise
