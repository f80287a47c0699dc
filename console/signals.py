"""Stopping in good order, and in good time."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Within a minute, even for a supervisor that is slow to look.
STOP_WITHIN_SECONDS = 45

log = logging.getLogger("vade.engine")


@contextmanager
def stop_requested(exit_status: int = 1) -> Iterator[threading.Event]:
    """Ctrl-C or SIGTERM sets the event, so that what is in flight can commit. Ctrl-C again ends the process at once.

    If the block has not ended soon after, the process ends with `exit_status`.
    """
    stop, ended = threading.Event(), threading.Event()
    numbers = signal.SIGINT, signal.SIGTERM

    def handle(*_: object) -> None:
        # Not a second SIGTERM: `timeout` and some supervisors send one to the process and another to its group.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        # From a thread, since the interrupted code may hold the event's own lock.
        threading.Thread(target=stop.set).start()
        end_process_unless(ended, exit_status)

    before = [signal.signal(number, handle) for number in numbers]
    try:
        yield stop
    finally:
        ended.set()
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def wait_for(stop: threading.Event) -> None:
    """Waits in short spells. A signal may land on any thread, and is only handled once the main one wakes."""
    while not stop.wait(0.2):
        pass


def end_process_unless(ended: threading.Event, exit_status: int) -> None:
    """Ends this process and its workers, unless the event is set in time. That loses no more than a crash would."""

    def wait() -> None:
        if not ended.wait(STOP_WITHIN_SECONDS):
            log.warning("stopped with work unfinished after %s s; the next start takes it up", STOP_WITHIN_SECONDS)
            for worker in multiprocessing.active_children():
                worker.kill()
            os._exit(exit_status)

    threading.Thread(target=wait, name="vade-deadline", daemon=True).start()
