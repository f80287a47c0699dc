"""Short notices that every process on a database can read, and that end with their writer.

They write nothing to the database, so a dry run may post one, and so may work whose transaction is still open.
"""

import fcntl
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from sqlalchemy import Engine, func, select, text

from engine.errors import Unavailable
from engine.store.failures import translated

NOTICE_BYTES = 58
"""A notice is cut to this many characters, and must be ASCII."""

_MARK = "vade "


class Board(ABC):
    @abstractmethod
    def posting(self, name: str) -> AbstractContextManager[Callable[[str], None]]:
        """Gives the way to write and rewrite one notice, which goes when the block ends. Writing never fails."""

    @abstractmethod
    def read(self) -> list[str]: ...


class SessionBoard(Board):
    """On PostgreSQL a notice is the name of a session, which is the one thing about it that every role may see."""

    def __init__(self, engine: Engine, where: str) -> None:
        self._engine, self._where = engine.execution_options(isolation_level="AUTOCOMMIT"), where

    @contextmanager
    def posting(self, name: str) -> Iterator[Callable[[str], None]]:
        with translated(self._where):
            connection = self._engine.connect()

        def write(notice: str) -> None:
            with suppress(Unavailable), translated(self._where):
                connection.rollback()  # which lets a lost connection be made again
                connection.execute(select(func.set_config("application_name", _MARK + notice[:NOTICE_BYTES], False)))

        try:
            yield write
        finally:
            connection.invalidate()  # or the pool would keep the name
            connection.close()

    def read(self) -> list[str]:
        query = text("SELECT application_name FROM pg_stat_activity WHERE datname = current_database()")
        with translated(self._where), self._engine.connect() as connection:
            return [name.removeprefix(_MARK) for name in connection.scalars(query) if name and name.startswith(_MARK)]


class FileBoard(Board):
    """On SQLite a notice is a locked file beside the other locks."""

    def __init__(self, folder: Path, open_file: Callable[[Path, int], int]) -> None:
        self._folder, self._open_file = folder, open_file

    @contextmanager
    def posting(self, name: str) -> Iterator[Callable[[str], None]]:
        path, descriptor = self._folder / f"notice-{name}", None

        def write(notice: str) -> None:
            with suppress(OSError):
                if descriptor is not None:
                    os.pwrite(descriptor, notice[:NOTICE_BYTES].ljust(NOTICE_BYTES).encode(), 0)

        with ExitStack() as stack:
            with suppress(OSError):
                descriptor = self._open_file(path, os.O_RDWR)
                stack.callback(os.close, descriptor)
                stack.callback(path.unlink, missing_ok=True)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield write

    def read(self) -> list[str]:
        notices = []
        for path in self._folder.glob("notice-*"):
            with suppress(OSError), path.open("rb") as file:
                notice = file.read().decode(errors="replace").rstrip()
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    notices.append(notice)
                else:
                    if notice:  # its writer was killed
                        path.unlink()
        return notices
