"""How far a long action has come."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Progress:
    label: str
    done: int
    total: int
    """An estimate, while a file is still being read."""


Watcher = Callable[[Progress], None]


def unwatched(progress: Progress) -> None:
    """The watcher for when nobody is."""
