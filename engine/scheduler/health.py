"""Whether an engine is getting on with its work. It is kept in memory, so it can be asked when nothing else can."""

import threading
import time

STALLED_AFTER_SECONDS = 60
"""Work that has made no progress for this long is stuck."""
_SWEEP_OVERDUE_SECONDS = 30


class Health:
    def __init__(self) -> None:
        self._changing = threading.Lock()
        self._swept_at = time.monotonic()
        self._clock_is_wrong = False
        self._stuck_at: dict[str, float] = {}
        """For each job at work, when it will count as stuck unless it makes progress first."""
        self._locked_out_since: dict[str, float] = {}

    def swept(self, *, clock_is_wrong: bool) -> None:
        self._swept_at, self._clock_is_wrong = time.monotonic(), clock_is_wrong

    def progressed(self, job: str, patience_seconds: float) -> None:
        with self._changing:
            self._stuck_at[job] = time.monotonic() + patience_seconds

    def rested(self, job: str, *, locked_out: bool = False) -> None:
        """Notes that a worker's turn has ended. One whose every turn ends at someone's lock is stuck too."""
        with self._changing:
            self._stuck_at.pop(job, None)
            if locked_out:
                self._locked_out_since.setdefault(job, time.monotonic())
            else:
                self._locked_out_since.pop(job, None)

    def stuck_jobs(self) -> list[str]:
        with self._changing:
            moment = time.monotonic()
            stuck = {job for job, stuck_at in self._stuck_at.items() if moment > stuck_at}
            stuck |= {job for job, since in self._locked_out_since.items() if moment - since > STALLED_AFTER_SECONDS}
        return sorted(stuck)

    def fault(self) -> str | None:
        """A few words on what is wrong, fit for a public page, or None."""
        if time.monotonic() - self._swept_at > _SWEEP_OVERDUE_SECONDS:
            return "not sweeping"
        if self._clock_is_wrong:
            return "the clock cannot be trusted"
        return "work is making no progress" if self.stuck_jobs() else None
