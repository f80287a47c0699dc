"""How far a long action has come."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Progress:
    label: str
    done: int
    total: int
    """How much there is to do in all. It is an estimate while a file is still being read."""


Watcher = Callable[[Progress], None]


def unwatched(progress: Progress) -> None:
    """Ignores progress, for a caller that has nowhere to show it."""
