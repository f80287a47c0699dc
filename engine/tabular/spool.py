"""A temporary store on disk for checked rows, until the whole file has passed its checks."""

import pickle
import sqlite3
from collections.abc import Iterator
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
        try:
            self._scratch.execute("INSERT INTO spool VALUES (?, ?, ?)", (key, row, pickle.dumps(item)))
        except sqlite3.IntegrityError:
            earlier: int = self._scratch.execute("SELECT row FROM spool WHERE key = ?", (key,)).fetchone()[0]
            return earlier
        except sqlite3.OperationalError as error:
            raise Unavailable(f"The temporary folder cannot hold the file's rows ({error}). Set TMPDIR.") from None
        return None

    def __contains__(self, key: str) -> bool:
        return self._scratch.execute("SELECT 1 FROM spool WHERE key = ?", (key,)).fetchone() is not None

    def __iter__(self) -> Iterator[T]:
        """Yields the stored items in the order of their keys."""
        return (pickle.loads(item) for (item,) in self._scratch.execute("SELECT item FROM spool ORDER BY key"))

    def close(self) -> None:
        self._scratch.close()
