"""Named locks that end with their holder, so that a death leaves no lease to wait out."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

from sqlalchemy import BigInteger, Connection, Engine, func, literal, select, text

from engine.errors import Unavailable
from engine.store.failures import translated


class Lock(Protocol):
    def is_held(self) -> bool:
        """False once the connection that held it is lost."""

    def release(self) -> None: ...


class Locks(Protocol):
    def acquire(self, name: str, *, shared: bool = False) -> Lock | None:
        """Takes the lock, or returns None at once if another has it."""

    def is_taken(self, name: str) -> bool:
        """Whether anyone holds it exclusively."""


@contextmanager
def holding(locks: Locks, name: str) -> Iterator[bool]:
    """Says whether it got the lock, and if so keeps it for the block."""
    lock = locks.acquire(name)
    try:
        yield lock is not None
    finally:
        if lock:
            lock.release()


def enter_gate(connection: Connection, name: str, *, alone: bool) -> None:
    """Waits its turn at a lock that lasts for this transaction. SQLite's writers are alone already."""
    if connection.dialect.name == "sqlite":
        return
    lock = func.pg_advisory_xact_lock if alone else func.pg_advisory_xact_lock_shared
    connection.execute(select(lock(literal(_number(name), BigInteger))))
    limit_idling(connection)


def limit_idling(connection: Connection) -> None:
    """Others will queue behind this transaction, so neither a foreign row lock nor a frozen process may stall
    it for long.
    """
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(
            "SET LOCAL lock_timeout = '5s'; SET LOCAL idle_in_transaction_session_timeout = '60s'"
        )


def _number(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"vade:{name}".encode(), digest_size=8).digest()) >> 1


class _AdvisoryLock:
    def __init__(self, connection: Connection, where: str) -> None:
        self._connection, self._where = connection, where

    def _ran(self, statement: str) -> bool:
        # An invalidated connection would quietly reconnect, without the lock.
        if not (self._connection.invalidated or self._connection.closed):
            with suppress(Unavailable), translated(self._where):
                self._connection.exec_driver_sql(statement)
                return True
        return False

    def is_held(self) -> bool:
        return self._ran("SELECT 1")

    def release(self) -> None:
        self._ran("SELECT pg_advisory_unlock_all()")
        self._connection.close()


class AdvisoryLocks:
    def __init__(self, engine: Engine, where: str) -> None:
        self._engine, self._where = engine.execution_options(isolation_level="AUTOCOMMIT"), where

    def acquire(self, name: str, *, shared: bool = False) -> Lock | None:
        attempt = func.pg_try_advisory_lock_shared if shared else func.pg_try_advisory_lock
        with translated(self._where):
            connection, won = self._engine.connect(), False
            try:
                won = bool(connection.scalar(select(attempt(literal(_number(name), BigInteger)))))
            finally:
                if not won:
                    connection.close()
        return _AdvisoryLock(connection, self._where) if won else None

    def is_taken(self, name: str) -> bool:
        query = text(
            "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted AND mode = 'ExclusiveLock'"
            " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
            " AND (classid::bigint << 32 | objid::bigint) = :number"
        )
        with translated(self._where), self._engine.connect() as connection:
            return bool(connection.scalar(query, {"number": _number(name)}))


class _FileLock:
    def __init__(self, descriptor: int, remove: Path | None) -> None:
        self._descriptor: int | None = descriptor
        self._remove = remove

    def is_held(self) -> bool:
        return self._descriptor is not None

    def release(self) -> None:
        if self._descriptor is not None:
            if self._remove:
                self._remove.unlink(missing_ok=True)
            os.close(self._descriptor)
            self._descriptor = None


def lock_folder(database: Path) -> Path:
    return database.with_name(database.name + "-locks")


class FileLocks:
    def __init__(self, database: Path) -> None:
        self._folder = lock_folder(database)

    def acquire(self, name: str, *, shared: bool = False) -> Lock | None:
        path = self._folder / quote(name, safe="")
        while True:
            try:
                self._folder.mkdir(mode=0o700, exist_ok=True)
                descriptor = os.open(path, os.O_CREAT | os.O_RDONLY, 0o600)
            except OSError as error:
                raise Unavailable(f"The lock folder {self._folder} cannot be used: {error.strerror}") from None
            if not _flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX):
                os.close(descriptor)
                return None
            # An exclusive holder removes its file as it leaves, and a lock on a removed file excludes nobody.
            if os.fstat(descriptor).st_nlink:
                return _FileLock(descriptor, None if shared else path)
            os.close(descriptor)

    def is_taken(self, name: str) -> bool:
        try:
            with (self._folder / quote(name, safe="")).open("rb") as file:
                return not _flock(file.fileno(), fcntl.LOCK_SH)
        except FileNotFoundError:
            return False


def _flock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
