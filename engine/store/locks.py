"""Named locks that end with their holder, so that a death leaves no lease to wait out.

A holder gives a sign of life every few seconds. One that gives none is frozen or cut off, and may lose its lock.
"""

import fcntl
import hashlib
import os
import stat
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

from sqlalchemy import BigInteger, Connection, Engine, func, literal, select, text

from engine.errors import Unavailable
from engine.store.failures import translated

SIGN_OF_LIFE_SECONDS = 4
FROZEN_AFTER_SECONDS = 40
LOCK_PATIENCE_SECONDS = 120
"""The longest that any statement waits for a lock."""
_TRIES_WHILE_SHARED = 20


class Lock(ABC):
    """A lock that this process has taken."""

    def __init__(self) -> None:
        self._in_use = threading.Lock()
        self._released = threading.Event()
        self._keeper: threading.Thread | None = None

    def is_held(self) -> bool:
        """Tells whether the lock is still held, and gives a sign of life in asking.

        It is False once the lock has been released, or lost with its connection or to a takeover.
        """
        with self._in_use:
            return not self._released.is_set() and self._give_sign_of_life()

    def release(self) -> None:
        if not self._released.is_set():
            self._released.set()
            if self._keeper:
                self._keeper.join()
            with self._in_use:
                self._let_go()

    def keep_alive(self) -> None:
        """Gives signs of life from a thread, however long the holder's own work takes."""

        def keep() -> None:
            while not self._released.wait(SIGN_OF_LIFE_SECONDS) and self.is_held():
                pass

        self._keeper = threading.Thread(target=keep, name="vade-lock", daemon=True)
        self._keeper.start()

    @abstractmethod
    def _give_sign_of_life(self) -> bool: ...

    @abstractmethod
    def _let_go(self) -> None: ...


class Locks(Protocol):
    def acquire(self, name: str, *, shared: bool = False, take_over: bool = False) -> Lock | None:
        """Takes the lock, or returns None at once if another has it. `take_over` passes over a frozen holder."""

    def is_taken(self, name: str) -> bool:
        """Tells whether anyone holds the named lock exclusively."""

    def is_attended(self, name: str) -> bool:
        """Tells whether anyone who is not known to be frozen holds the named lock exclusively."""


@contextmanager
def holding(locks: Locks, name: str, *, take_over: bool = False) -> Iterator[Lock | None]:
    """Takes the named lock and keeps it for the block. Gives None if another has it."""
    lock = locks.acquire(name, take_over=take_over)
    try:
        yield lock
    finally:
        if lock:
            lock.release()


def enter_gate(connection: Connection, name: str, *, alone: bool) -> None:
    """Waits for the named lock, shared unless `alone`, and holds it until this transaction ends.

    On SQLite it does nothing, since writers there are alone already.
    """
    if connection.dialect.name == "sqlite":
        return
    lock = func.pg_advisory_xact_lock if alone else func.pg_advisory_xact_lock_shared
    connection.execute(select(lock(literal(_number(name), BigInteger))))
    limit_idling(connection)


def limit_idling(connection: Connection, also: str = "") -> None:
    """Limits how long this transaction may wait for a lock or stand idle on PostgreSQL.

    Others will queue behind it, so neither a foreign row lock nor a frozen process may stall it for long. `also` is
    another setting, to go in the same round trip.
    """
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(
            f"SET LOCAL lock_timeout = '5s'; SET LOCAL idle_in_transaction_session_timeout = '60s'; {also}"
        )


def _number(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"vade:{name}".encode(), digest_size=8).digest()) >> 1


class _AdvisoryLock(Lock):
    def __init__(self, connection: Connection, where: str) -> None:
        super().__init__()
        self._connection, self._where = connection, where

    def _ran(self, statement: str) -> bool:
        # An invalidated connection would quietly reconnect, without the lock.
        if not (self._connection.invalidated or self._connection.closed):
            with suppress(Unavailable), translated(self._where):
                self._connection.exec_driver_sql(statement)
                return True
        return False

    def _give_sign_of_life(self) -> bool:
        return self._ran("SELECT 1")

    def _let_go(self) -> None:
        self._ran("SELECT pg_advisory_unlock_all()")
        self._connection.close()


class AdvisoryLocks:
    """Named locks on PostgreSQL. A frozen holder loses its session to `eviction`, and every lock with it."""

    def __init__(self, engine: Engine, where: str) -> None:
        self._engine, self._where = engine.execution_options(isolation_level="AUTOCOMMIT"), where

    def acquire(self, name: str, *, shared: bool = False, take_over: bool = False) -> Lock | None:
        attempt = func.pg_try_advisory_lock_shared if shared else func.pg_try_advisory_lock
        with translated(self._where):
            connection, won = self._engine.connect(), False
            try:
                won = bool(connection.scalar(select(attempt(literal(_number(name), BigInteger)))))
            finally:
                if not won:
                    connection.close()
        if not won:
            return None
        lock = _AdvisoryLock(connection, self._where)
        lock.keep_alive()
        return lock

    def is_taken(self, name: str) -> bool:
        query = text(
            "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted AND mode = 'ExclusiveLock'"
            " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
            " AND (classid::bigint << 32 | objid::bigint) = :number"
        )
        with translated(self._where), self._engine.connect() as connection:
            return bool(connection.scalar(query, {"number": _number(name)}))

    is_attended = is_taken


class _FileLock(Lock):
    def __init__(self, descriptor: int, exclusive_path: Path | None) -> None:
        super().__init__()
        self._descriptor, self._exclusive_path = descriptor, exclusive_path

    def _give_sign_of_life(self) -> bool:
        if self._exclusive_path:
            _stamp(self._descriptor)
        return _has_a_name(self._descriptor)

    def _let_go(self) -> None:
        if self._exclusive_path and _has_a_name(self._descriptor):
            self._exclusive_path.unlink(missing_ok=True)
        os.close(self._descriptor)


def lock_folder(database: Path) -> Path:
    return database.with_name(database.name + "-locks")


class FileLocks:
    """Named locks for SQLite, each a file in a folder beside the database.

    A lock's file holds its holder's last sign of life, and a takeover removes the file.
    """

    def __init__(self, database: Path) -> None:
        self._database, self._folder = database, lock_folder(database)

    def acquire(self, name: str, *, shared: bool = False, take_over: bool = False) -> Lock | None:
        path = self._folder / quote(name, safe="")
        while True:
            try:
                descriptor = self.open_file(path, os.O_RDONLY if shared else os.O_RDWR)
            except OSError as error:
                raise Unavailable(f"The lock folder {self._folder} cannot be used: {error.strerror}") from None
            if take_over and not os.fstat(descriptor).st_size:
                _stamp(descriptor)  # first, or one who froze just after locking could never be passed over
            if not (_flock(descriptor, fcntl.LOCK_SH) if shared else _flock_alone(descriptor)):
                if not (take_over and _is_stale(descriptor)):
                    os.close(descriptor)
                    return None
                if _has_a_name(descriptor):
                    path.unlink(missing_ok=True)
            # An exclusive holder removes its file as it leaves, and a lock on a removed file excludes nobody.
            elif _has_a_name(descriptor):
                lock = _FileLock(descriptor, None if shared else path)
                if not shared:
                    _stamp(descriptor)
                    lock.keep_alive()
                return lock
            os.close(descriptor)

    def is_taken(self, name: str) -> bool:
        return self._has_holder(name, even_frozen=True)

    def is_attended(self, name: str) -> bool:
        return self._has_holder(name, even_frozen=False)

    def open_file(self, path: Path, access: int) -> int:
        """Opens a lock's file, which is private unless the database's owner has opened that to a group."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        descriptor = os.open(path, os.O_CREAT | access, 0o600)
        with suppress(OSError):  # there is no database yet, or the file is another account's
            if self._database.stat().st_mode & stat.S_IWGRP:
                os.fchmod(descriptor, 0o660)
        return descriptor

    def _has_holder(self, name: str, *, even_frozen: bool) -> bool:
        try:
            with (self._folder / quote(name, safe="")).open("rb") as file:
                return not _flock(file.fileno(), fcntl.LOCK_SH) and (even_frozen or not _is_stale(file.fileno()))
        except FileNotFoundError:
            return False


def _flock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _flock_alone(descriptor: int) -> bool:
    """Takes a file's lock exclusively. `is_taken` looks by sharing it for an instant, which must turn nobody away."""
    for _ in range(_TRIES_WHILE_SHARED):
        if _flock(descriptor, fcntl.LOCK_EX):
            return True
        if not _flock(descriptor, fcntl.LOCK_SH):
            return False
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        time.sleep(0.01)
    return False


def _has_a_name(descriptor: int) -> bool:
    return os.fstat(descriptor).st_nlink > 0


def _stamp(descriptor: int) -> None:
    # All who share a SQLite file are on one host, so they share its monotonic clock too.
    with suppress(OSError):  # on a full disk there is no stamp, and so no takeover
        os.pwrite(descriptor, int(time.monotonic()).to_bytes(8), 0)


def _is_stale(descriptor: int) -> bool:
    stamp = os.pread(descriptor, 8, 0)
    return bool(stamp) and time.monotonic() - int.from_bytes(stamp) > FROZEN_AFTER_SECONDS
