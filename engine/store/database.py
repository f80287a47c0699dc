"""Connections and transactions."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from math import inf
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event, make_url, select
from sqlalchemy.exc import ArgumentError, DisconnectionError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.pool import ConnectionPoolEntry
from sqlalchemy.sql.functions import FunctionElement

from engine.config import Config
from engine.errors import Refusal, Unavailable
from engine.store.bell import Bell, FileBell, NotifyBell
from engine.store.columns import Instant
from engine.store.failures import translated
from engine.store.locks import AdvisoryLocks, FileLocks, Locks, lock_folder

_SQLITE_PATIENCE_SECONDS = 120
_TRUSTED_SECONDS = 0.2

# Every process that has the SQLite file open shares this lock, so that a restore can tell that none has.
IN_USE = "in-use"


def database_url(config: Config) -> URL:
    advice = "Use sqlite:///data/vade.db or postgresql://user@host/db."
    try:
        url = make_url(config.database.url.get_secret_value())
    except (ArgumentError, ValueError):
        raise Refusal(f"database.url is not a URL. {advice}") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return URL.create("sqlite", database=str((config.folder / str(url.database)).resolve()))
    raise Refusal(f"database.url names neither a SQLite file nor a PostgreSQL database. {advice}")


def sqlite_file(url: URL) -> Path | None:
    return Path(str(url.database)) if url.get_backend_name() == "sqlite" else None


class Database:
    def __init__(self, url: URL, *, read_only: bool = False) -> None:
        self.url, self.read_only = url, read_only
        self.file = sqlite_file(url)
        self.name = str(self.file or url.set(drivername="postgresql", query={}).render_as_string(hide_password=True))
        self.locks: Locks
        self.bell: Bell
        self._one_writer: AbstractContextManager[object]
        if self.file:
            self._engine = _sqlite_engine(url, self.file, read_only)
            self.locks, self.bell = FileLocks(self.file), FileBell(lock_folder(self.file))
            self._in_use = self.locks.acquire(IN_USE, shared=True)
            if self._in_use is None:
                raise Unavailable(f"The database {self.name} is being restored. Try again in a moment.")
            # SQLite's busy handler polls, and can starve one thread among many.
            self._one_writer = threading.Lock()
        else:
            self._engine = _postgresql_engine(url, read_only)
            self.locks, self.bell = AdvisoryLocks(self._engine, self.name), NotifyBell(self._engine, self.name)
            self._in_use, self._one_writer = None, nullcontext()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One consistent snapshot. It blocks nobody."""
        with translated(self.name), self._engine.connect() as connection:
            if not self.file:
                connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
            with connection.begin():
                yield connection

    @contextmanager
    def writing(self, *, wake: bool = False) -> Iterator[Connection]:
        """One transaction: it commits when the block ends, or not at all. `wake` then tells the engines of new work."""
        if self.read_only:
            raise Refusal("This console is read-only.")
        with self._one_writer, translated(self.name), self._engine.connect() as connection:
            connection.execution_options(writer=True)
            with connection.begin():
                yield connection
        if wake:
            self.bell.ring()

    def now(self) -> datetime:
        with self.reading() as connection:
            return now(connection)

    def drop_idle_connections(self) -> None:
        """Before a fork: a SQLite connection must not cross one."""
        self._engine.pool.dispose()

    def close(self) -> None:
        self._engine.dispose()
        if self._in_use:
            self._in_use.release()


class _Clock(FunctionElement[datetime]):
    type = Instant()
    inherit_cache = True


@compiles(_Clock, "sqlite")
def _sqlite_clock(*_: object, **__: object) -> str:
    return "strftime('%Y-%m-%d %H:%M:%f000', 'now')"


@compiles(_Clock, "postgresql")
def _postgresql_clock(*_: object, **__: object) -> str:
    return "clock_timestamp()"


NOW = _Clock()
"""The one clock, for use inside a statement. It is read afresh, not as of the transaction's start."""

_READ_CLOCK = select(NOW)


def now(connection: Connection) -> datetime:
    return connection.execute(_READ_CLOCK).scalar_one()


def session_zone(connection: Connection) -> str:
    return "UTC" if connection.dialect.name == "sqlite" else str(connection.exec_driver_sql("SHOW TimeZone").scalar())


def server_zone(url: URL) -> str:
    """What a session gets if it asks for nothing: the server's, the database's or the role's setting."""
    if url.get_backend_name() == "sqlite":
        return "UTC"
    asked = os.environ.pop("PGTZ", None)  # libpq has no parameter that would outrank it
    try:
        engine = create_engine(url, poolclass=NullPool, connect_args={"connect_timeout": 5})
        with translated(str(url.database)), engine.connect() as connection:
            return session_zone(connection)
    finally:
        if asked is not None:
            os.environ["PGTZ"] = asked


def _sqlite_engine(url: URL, file: Path, read_only: bool) -> Engine:
    try:
        if not read_only and not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            os.close(os.open(file, os.O_CREAT | os.O_WRONLY, 0o600))
    except OSError as error:
        raise Unavailable(f"The database {file} cannot be created: {error.strerror}") from None
    engine = create_engine(
        url,
        hide_parameters=True,
        pool_size=16,
        pool_use_lifo=True,
        max_overflow=-1,
        connect_args={"timeout": _SQLITE_PATIENCE_SECONDS},
    )

    @event.listens_for(engine, "connect")
    def configure(driver: sqlite3.Connection, _: object) -> None:
        driver.isolation_level = None  # we say BEGIN ourselves
        driver.execute("PRAGMA synchronous = FULL")
        driver.execute("PRAGMA cache_size = -32000")
        driver.execute(f"PRAGMA query_only = {int(read_only)}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A writer takes the lock at once: upgrading a reader's lock fails without waiting.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writer") else "BEGIN")

    return engine


def _postgresql_engine(url: URL, read_only: bool) -> Engine:
    defaults = {
        "application_name": "vade",
        "client_encoding": "utf8",
        "connect_timeout": "5",
        "keepalives_idle": "10",
        "keepalives_interval": "5",
        "keepalives_count": "3",
    }
    engine = create_engine(
        url,
        hide_parameters=True,
        max_overflow=-1,
        pool_size=16,
        pool_use_lifo=True,
        isolation_level="READ COMMITTED",
        connect_args={key: value for key, value in defaults.items() if key not in url.query},
    )

    @event.listens_for(engine, "connect", insert=True)
    def pin(driver: Any, _: object) -> None:
        # SET outranks the server, the role and PGTZ alike. The keepalives free a vanished host's locks.
        driver.execute(
            "SET TIME ZONE 'UTC'; SET DateStyle = 'ISO'; SET jit = off;"
            "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3"
            + ("; SET default_transaction_read_only = on" if read_only else "")
        )
        driver.commit()

    @event.listens_for(engine, "checkin")
    def note_use(_: object, entry: ConnectionPoolEntry) -> None:
        entry.info["trusted_until"] = time.monotonic() + _TRUSTED_SECONDS

    @event.listens_for(engine, "checkout")
    def ping_if_rested(driver: Any, entry: ConnectionPoolEntry, _: object) -> None:
        # Not pool_pre_ping, which would add a round trip to every transaction of a busy worker.
        if time.monotonic() > entry.info.get("trusted_until", inf):
            try:
                engine.dialect.do_ping(driver)
            except engine.dialect.loaded_dbapi.Error:
                raise DisconnectionError from None

    return engine
