"""Backup and restore of a SQLite database. PostgreSQL has its own tools."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import URL

from engine import audit
from engine.config import Config
from engine.errors import Refusal, option_flag
from engine.job import BaseInstallation, Job
from engine.oversight.restored import Restored, enter_restored_state
from engine.store import schema
from engine.store.database import IN_USE, Database, database_url, sqlite_file
from engine.store.locks import FileLocks, holding


def backup(config: Config, target: Path) -> None:
    """Makes a consistent copy of the database, even while an engine writes."""
    file = _file(config)
    if not file.exists():
        raise Refusal("no_database", f"There is no database at {file} yet, so there is nothing to back up.", path=file)
    if target.exists():
        raise Refusal("file_exists", f"{target} exists already. Name a new file.", path=target)
    with _scratch_beside(target) as copy:
        _copy(file, copy)
        copy.rename(target)


def restore(
    config: Config, jobs: Sequence[type[Job]], source: Path, actor: audit.Actor
) -> tuple[Restored, Path | None]:
    """Puts a backup in the database's place, in the restored state. Also returns where the replaced one was put."""
    file = _file(config)
    if not source.is_file():
        raise Refusal("unreadable_file", f"There is no backup {source}.", path=source)
    file.parent.mkdir(parents=True, exist_ok=True)
    with holding(FileLocks(file), IN_USE) as alone, _scratch_beside(file) as staged:
        if not alone:
            raise Refusal(
                "database_in_use", "The database is in use. Stop every `vade serve`, run and console, then restore."
            )
        _copy(source, staged)
        restored = _prepare(config, jobs, staged, source, actor)
        kept = None
        if file.exists():
            kept = file.with_name(f"{file.name}.replaced-{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}")
            os.link(file, kept)
        for suffix in ("-wal", "-shm"):
            if (companion := Path(f"{file}{suffix}")).exists():
                companion.rename(f"{kept}{suffix}") if kept else companion.unlink()
        staged.replace(file)
    return restored, kept


def _file(config: Config) -> Path:
    if file := sqlite_file(database_url(config)):
        return file
    raise Refusal(
        "sqlite_only",
        "This is for SQLite. On PostgreSQL use pg_dump and pg_restore, "
        f"then `vade db restored {option_flag('reason')} R`.",
    )


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    """On the same file system, so that the finished file takes its name in one step."""
    try:
        with tempfile.TemporaryDirectory(prefix=".vade-", dir=path.parent) as folder:
            scratch = Path(folder, "copy.db")
            scratch.touch(0o600)
            yield scratch
    except OSError as error:
        raise Refusal("unwritable_file", f"{path} cannot be written: {error.strerror}", path=path) from None


def _copy(source: Path, target: Path) -> None:
    try:
        with closing(sqlite3.connect(source)) as reader, closing(sqlite3.connect(target)) as writer:
            reader.backup(writer)
            writer.execute("PRAGMA journal_mode = DELETE")  # one self-contained file
            (verdict,) = writer.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.Error as error:
        verdict = str(error)
    if verdict != "ok":
        raise Refusal("damaged_database", f"{source} could not be copied as a sound database: {verdict}", path=source)


def _prepare(config: Config, jobs: Sequence[type[Job]], staged: Path, source: Path, actor: audit.Actor) -> Restored:
    with closing(Database(URL.create("sqlite", database=str(staged)))) as db:
        with db.reading() as connection:
            found = schema.revision(connection)
        if found is None:
            raise Refusal("foreign_database", f"{source} is not a Vade database.", path=source)
        schema.refuse_unknown(found, str(source))
        schema.upgrade(db)
        return enter_restored_state(BaseInstallation(config, db, jobs), actor, str(source), database_url(config))
