"""How long to wait before trying again."""

import time

LONGEST_WAIT_SECONDS = 20.0


def wait_seconds(failures: int) -> float:
    """The wait after so many failures: 2, 4, 8, 16, then 20 seconds.

    With the next sweep and the attempt itself, work resumes within 30 s of an outage's end."""
    return min(2.0 ** min(failures, 10), LONGEST_WAIT_SECONDS)


class Backoff:
    def __init__(self) -> None:
        self._failures = 0
        self._not_before = 0.0

    @property
    def ready(self) -> bool:
        return time.monotonic() >= self._not_before

    def failed(self) -> None:
        self._failures += 1
        self._not_before = time.monotonic() + wait_seconds(self._failures)

    def succeeded(self) -> None:
        self._failures, self._not_before = 0, 0.0
