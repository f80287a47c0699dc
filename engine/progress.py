"""How far a long action has come."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Progress:
    label: str
    done: int
    total: int
    """How much there is to do in all. It is an estimate while a file is still being read."""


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
