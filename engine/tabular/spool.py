"""A temporary store on disk for checked rows, until the whole file has passed its checks."""

import pickle
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

from engine.errors import Unavailable

T = TypeVar("T")


class Spool(Generic[T]):
    def __init__(self) -> None:
        # An unnamed SQLite database is a private file that goes with its connection.
        self._scratch = sqlite3.connect("")
        self._scratch.execute("PRAGMA journal_mode = OFF")
        self._scratch.execute("CREATE TABLE spool (key TEXT PRIMARY KEY, row INTEGER, item BLOB)")

    def add(self, key: str, row: int, item: T) -> int | None:
        """Stores an item under a new key. For a key already there, adds nothing and returns the row that brought it."""
        return None if self._store([(key, row, item)]) else self._row_of(key)

    def add_all(self, items: Sequence[tuple[str, int, T]]) -> dict[int, int]:
        """Does `add` for items of different rows. For each row whose key was there, it gives the earlier row."""
        if self._store(items):
            return {}
        return {row: first for key, row, _ in items if (first := self._row_of(key)) != row}

    def __contains__(self, key: str) -> bool:
        return self._scratch.execute("SELECT 1 FROM spool WHERE key = ?", (key,)).fetchone() is not None

    def __iter__(self) -> Iterator[T]:
        """Yields the stored items in the order of their keys."""
        return (pickle.loads(item) for (item,) in self._scratch.execute("SELECT item FROM spool ORDER BY key"))

    def close(self) -> None:
        self._scratch.close()

    def _store(self, items: Sequence[tuple[str, int, T]]) -> bool:
        """Stores the items whose keys are new, and returns whether all were."""
        # The driver binds a bytearray at once, and first looks for an adapter for bytes.
        stored = [(key, row, bytearray(pickle.dumps(item))) for key, row, item in items]
        try:
            added = self._scratch.executemany("INSERT OR IGNORE INTO spool VALUES (?, ?, ?)", stored).rowcount
        except sqlite3.OperationalError as error:
            raise Unavailable(f"The temporary folder cannot hold the file's rows ({error}). Set TMPDIR.") from None
        return added == len(items)

    def _row_of(self, key: str) -> int:
        return int(self._scratch.execute("SELECT row FROM spool WHERE key = ?", (key,)).fetchone()[0])
