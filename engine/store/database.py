"""Connections and transactions."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from sqlalchemy import URL, Connection, create_engine, make_url
from sqlalchemy.exc import ArgumentError

from engine.config import Config
from engine.errors import Refusal, Unavailable
from engine.store.board import Board, FileBoard, SessionBoard
from engine.store.clock import GUARD_OPTION, ClockGuard, now
from engine.store.eviction import Evictor
from engine.store.failures import Busy, translated
from engine.store.footprint import FOOTPRINT_OPTION, Footprint, footprint_of
from engine.store.locks import LOCK_PATIENCE_SECONDS, AdvisoryLocks, FileLocks, Lock, Locks, lock_folder
from engine.store.sqlite import sqlite_engine
from engine.store.wakeup import FileWakeup, NotifyWakeup, Wakeup
from engine.urls import with_password_escaped

# Every process that has the SQLite file open shares this lock, so that a restore can tell that none has.
IN_USE = "in-use"


def database_url(config: Config) -> URL:
    return parse_database_url(config.database.url.get_secret_value(), "database.url", config.folder)


def parse_database_url(text: str, setting: str, folder: Path) -> URL:
    """Parses the URL of a SQLite file or a PostgreSQL database, and refuses any other.

    `setting` names the URL in a refusal, and a SQLite file is found from `folder`.
    """
    advice = "Use sqlite:///data/vade.db or postgresql://user@host/db."
    try:
        url = make_url(with_password_escaped(text))
    except (ArgumentError, ValueError):
        raise Refusal("bad_config", f"{setting} is not a URL. {advice}") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return URL.create("sqlite", database=str((folder / str(url.database)).resolve()))
    raise Refusal("bad_config", f"{setting} names neither a SQLite file nor a PostgreSQL database. {advice}")


def sqlite_file(url: URL) -> Path | None:
    return Path(str(url.database)) if url.get_backend_name() == "sqlite" else None


def database_name(url: URL) -> str:
    """Returns the name that messages use for a database, without its password."""
    return str(sqlite_file(url) or url.set(drivername="postgresql", query={}).render_as_string(hide_password=True))


class Database:
    def __init__(self, url: URL, *, read_only: bool = False) -> None:
        self.url, self.read_only = url, read_only
        self.file, self.name = sqlite_file(url), database_name(url)
        self.clock = ClockGuard(self.name)
        self.locks: Locks
        self.wakeup: Wakeup
        self.board: Board
        self._in_use: Lock | None = None
        self._evictor = Evictor()
        self._of_thread = threading.local()
        # SQLite's busy handler polls, and can starve one thread among many.
        self._one_sqlite_writer = threading.Lock()
        if self.file:
            self._engine = sqlite_engine(url, self.file, read_only)
            self.locks = file_locks = FileLocks(self.file)
            self.wakeup = FileWakeup(lock_folder(self.file))
            self.board = FileBoard(lock_folder(self.file), file_locks.open_file)
            self._in_use = self.locks.acquire(IN_USE, shared=True)
            if self._in_use is None:
                raise Unavailable(f"The database {self.name} is being restored. Try again in a moment.")
        else:
            from engine.store.postgresql import postgresql_engine

            self._engine = postgresql_engine(url, self.name, read_only, self._evictor)
            self.locks, self.wakeup = AdvisoryLocks(self._engine, self.name), NotifyWakeup(self._engine, self.name)
            self.board = SessionBoard(self._engine, self.name)

    @contextmanager
    def reading(self, *, dated: bool = False) -> Iterator[Connection]:
        """Opens a transaction that reads one consistent snapshot and blocks nobody.

        Pass `dated` if work will be planned by its clock, so that readings of the clock are checked.
        """
        if shared := self._shared:
            with translated(self.name):
                yield shared
            return
        with translated(self.name), self._engine.connect() as connection:
            connection.execution_options(**{GUARD_OPTION: self.clock if dated else None})
            if not self.file:
                connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
            with connection.begin():
                yield connection

    @contextmanager
    def writing(self, *, wake: bool = False, dated: bool = True) -> Iterator[Connection]:
        """Opens a transaction that commits when the block ends, or not at all.

        `wake` then tells the engines of new work. Reading a clock that cannot be trusted ends the transaction, unless
        it is not `dated`: a pause must work on any clock.
        """
        if self.read_only:
            raise Refusal("read_only", "This console is read-only.")
        if shared := self._shared:
            with translated(self.name), shared.begin_nested():
                yield shared
            return
        with self._turn_to_write(), translated(self.name), self._engine.connect() as connection:
            connection.execution_options(writer=True, **{GUARD_OPTION: self.clock if dated else None})
            with connection.begin():
                yield connection
        if wake:
            self.wakeup.send()

    @contextmanager
    def as_one(self, footprint: Footprint) -> Iterator[Connection]:
        """Makes all that this thread reads and writes in the block one transaction, whose footprint is kept.

        A rehearsal is rolled back at the end.
        """
        with self.writing(wake=not footprint.is_rehearsal) as connection:
            self._of_thread.shared = connection.execution_options(**{FOOTPRINT_OPTION: footprint})
            try:
                with connection.begin_nested() as everything:
                    yield connection
                    if footprint.is_rehearsal:
                        everything.rollback()
            finally:
                self._of_thread.shared = None

    @property
    def footprint(self) -> Footprint | None:
        """That of the `as_one` block that this thread is in, if it is in one."""
        return footprint_of(self._shared) if self._shared else None

    @property
    def _shared(self) -> Connection | None:
        return getattr(self._of_thread, "shared", None)

    def now(self) -> datetime:
        """Returns the database's time, or raises WrongClock if it cannot be trusted."""
        with self.reading(dated=True) as connection:
            return now(connection)

    def evict_frozen_sessions(self) -> None:
        """Frees the locks of Vade's frozen processes. Call it every few seconds."""
        if not self.file:
            with translated(self.name), self._engine.connect() as connection:
                connection.execution_options(isolation_level="AUTOCOMMIT")
                self._evictor.look(connection.connection.driver_connection)

    def drop_idle_connections(self) -> None:
        """Closes the pool's idle connections. Call it before a fork, which a SQLite connection must not cross."""
        self._engine.pool.dispose()

    def close(self) -> None:
        self._engine.dispose()
        if self._in_use:
            self._in_use.release()

    @contextmanager
    def _turn_to_write(self) -> Iterator[None]:
        if self.file and not self._one_sqlite_writer.acquire(timeout=LOCK_PATIENCE_SECONDS):
            raise Busy
        try:
            yield
        finally:
            if self.file:
                self._one_sqlite_writer.release()


@contextmanager
def reading_another(url: URL) -> Iterator[Connection]:
    """A connection to a database that is not in use, such as the one that a restore replaces. It takes no lock."""
    name = database_name(url)
    if file := sqlite_file(url):
        if not file.is_file():
            raise Unavailable(f"There is no database at {file}.")
        engine = create_engine(URL.create("sqlite", database=file.as_uri(), query={"uri": "true", "mode": "ro"}))
    else:
        from engine.store.postgresql import postgresql_engine

        engine = postgresql_engine(url, name, True, Evictor())
    try:
        with translated(name), engine.connect() as connection:
            yield connection
    finally:
        engine.dispose()


def session_zone(connection: Connection) -> str:
    return "UTC" if connection.dialect.name == "sqlite" else str(connection.exec_driver_sql("SHOW TimeZone").scalar())


def server_zone(url: URL) -> str:
    """The zone that a session gets if it asks for none."""
    if url.get_backend_name() == "sqlite":
        return "UTC"
    from engine.store import postgresql

    return postgresql.server_zone(url)
