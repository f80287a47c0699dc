"""What each job tells `vade status`."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from enum import IntEnum

from engine.text import duration

# Work that has waited this long past its instant is overdue.
OVERDUE_AFTER = timedelta(minutes=1)


class Severity(IntEnum):
    FAILED = 1
    HELD = 2
    LATE = 3
    NOTICE = 4


@dataclass(frozen=True, slots=True)
class Attention:
    """Something that an operator should look at.

    `id` stays the same for as long as the trouble does, and `kind` is its code. Where a command mends it, `remedy` is a
    Remedy, which carries that command.
    """

    id: str
    severity: Severity
    job: str
    kind: str
    summary: str
    remedy: str
    effective_date: date | None = None
    subject: str | None = None
    count: int = 1


@dataclass(frozen=True, slots=True, kw_only=True)
class JobStatus:
    """One line of the table of jobs: when something next falls due, if it has a schedule, and what it last did."""

    job: str
    zone: str | None = None
    next_utc: datetime | None = None
    next_local: datetime | None = None
    seconds_until_due: int | None = None
    paused: bool
    last: str = ""
    progress: float | None = None

    @property
    def due_text(self) -> str:
        if self.paused or self.seconds_until_due is None:
            return "paused" if self.paused else ""
        wait = duration(abs(self.seconds_until_due))
        return f"in {wait}" if self.seconds_until_due >= 0 else f"{wait} ago"


@dataclass(frozen=True, slots=True)
class Finding:
    """A broken guarantee, as `vade verify` reports it."""

    check: str
    subject: str
    problem: str
