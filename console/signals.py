"""Stopping in good order."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stop_requested() -> Iterator[threading.Event]:
    """Ctrl-C or SIGTERM sets the event, so that what is in flight can commit. Ctrl-C again ends the process at once."""
    stop = threading.Event()
    numbers = signal.SIGINT, signal.SIGTERM

    def handle(*_: object) -> None:
        # Not a second SIGTERM: `timeout` and some supervisors send one to the process and another to its group.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        # From a thread, since the interrupted code may hold the event's own lock.
        threading.Thread(target=stop.set).start()

    before = [signal.signal(number, handle) for number in numbers]
    try:
        yield stop
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
