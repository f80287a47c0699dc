"""Connections to a SQLite file."""

import os
import sqlite3
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, event

from engine.errors import Refusal, Unavailable
from engine.store.locks import LOCK_PATIENCE_SECONDS

# The first with RETURNING, which every claim relies on.
_OLDEST_VERSION = (3, 35)


def sqlite_engine(url: URL, file: Path, read_only: bool) -> Engine:
    if sqlite3.sqlite_version_info < _OLDEST_VERSION:
        raise Refusal(
            "sqlite_too_old",
            f"This Python has SQLite {sqlite3.sqlite_version}, and Vade needs 3.35 or newer. "
            "Use a newer Python, or PostgreSQL.",
        )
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
        connect_args={"timeout": LOCK_PATIENCE_SECONDS},
    )

    @event.listens_for(engine, "connect")
    def configure(driver: sqlite3.Connection, _: object) -> None:
        driver.isolation_level = None  # we say BEGIN ourselves
        driver.execute("PRAGMA synchronous = FULL")
        driver.execute("PRAGMA cache_size = -32000")
        driver.execute(f"PRAGMA query_only = {int(read_only)}")

    opened: list[int] = []

    @event.listens_for(engine, "do_connect")
    def require_same_file(*_: object) -> None:
        """An open connection would go on with a file that has lost its name, where nobody else sees its work.

        A new one would make an empty database, and delete the log that holds the real one's latest commits.
        """
        inode = _inode(file)
        if not opened and inode is not None:
            opened.append(inode)
        if opened != [inode]:
            raise Unavailable(f"The database {file} has been moved, deleted or replaced. Put it back, or start again.")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        require_same_file()
        # A writer takes the lock at once: upgrading a reader's lock fails without waiting.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writer") else "BEGIN")

    return engine


def _inode(file: Path) -> int | None:
    try:
        return file.stat().st_ino
    except OSError:
        return None
