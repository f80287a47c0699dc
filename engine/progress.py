"""A long action: what it is, how far it has come, and how it is watched and stopped."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum


class WorkKind(StrEnum):
    RUN = "run"
    REVERSAL = "reversal"
    IMPORT = "import"
    PAYMENTS = "payments"
    RECEIPTS = "receipts"
    TABLE = "table"


@dataclass(frozen=True, slots=True, kw_only=True)
class HistoryHeading:
    """A run, reversal or load, as the history of runs names it."""

    kind: WorkKind
    day: date | None = None
    jurisdiction: str | None = None
    subject: str | None = None
    """A load's file, or the policies that a run or reversal is limited to."""
    due_at: datetime | None = None


PREVIEW = "preview"


@dataclass(frozen=True, slots=True)
class Doing:
    """What someone is busy with, as the console's activity line names it: its kind, and its dates or its file."""

    kind: str
    first: date | None = None
    last: date | None = None
    subject: str | None = None

    @property
    def is_long(self) -> bool:
        return self.kind == PREVIEW or self.kind in tuple(WorkKind)

    def covers(self, day: date) -> bool:
        return self.first is not None and self.first <= day <= (self.last or self.first)

    def __str__(self) -> str:
        is_range = self.first and self.last and self.last != self.first
        what = f"{self.first:%m-%d}→{self.last:%m-%d}" if is_range else self.first or self.subject or ""
        return f"{self.kind} {what}".strip()


@dataclass(frozen=True, slots=True)
class Figures:
    """What a piece of work has done. Each of `accounts` has an account, a currency, a debit and a credit."""

    counts: Mapping[str, int] = field(default_factory=dict)
    accounts: Sequence[object] = ()


@dataclass(frozen=True, slots=True)
class Progress:
    label: str
    done: int
    total: int
    """How much there is to do in all. It is an estimate while a file is still being read."""
    day: date | None = None
    """For a run, the date in hand. `done` and `total` are that date's."""
    failed: int = 0
    part: int = 1
    parts: int = 1
    """How many dates it has, of which this is number `part`."""
    earlier: int = 0
    """How much it did on its earlier dates."""

    @property
    def phase(self) -> str:
        """What it is busy with, where that is more than running its dates."""
        return self.label.removesuffix(str(self.day or "")).strip().lower()

    @property
    def share(self) -> float:
        """How much of the whole is behind it, counting each date alike."""
        return (self.part - 1 + min(self.done / max(self.total, 1), 1)) / self.parts


Watcher = Callable[[Progress], None]


def unwatched(progress: Progress) -> None:
    """Ignores progress, for a caller that has nowhere to show it."""


@dataclass(frozen=True, slots=True)
class WorkerOptions:
    """How much of the machine a long action may use."""

    workers: int | None = None
    """The number of processes. By default, the machine's cores."""
    beside_console: bool = False
    """This process draws a screen, so it should neither compute much nor let a step print."""


@dataclass(frozen=True, slots=True)
class RunControl:
    """How a long action is carried out, watched and stopped."""

    worker_options: WorkerOptions = field(default_factory=WorkerOptions)
    watcher: Watcher = unwatched
    goes_on: Callable[[], bool] = lambda: True
