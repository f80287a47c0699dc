"""Moving closed months' finished rows out of the database: write a file, read it back, and only then delete."""

import gzip
import os
from collections import Counter
from dataclasses import asdict, dataclass, replace
from datetime import date, timedelta
from pathlib import Path

from engine import archive, audit
from engine.archive import Archivable, ArchiveFile, archive_files
from engine.errors import Refusal
from engine.job import BaseInstallation
from engine.progress import Progress, RunControl
from engine.store import bulk
from engine.store.clock import NOW
from engine.store.database import Database
from engine.store.locks import holding

ROWS_IN_A_FILE = 25_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Archived:
    dry_run: bool
    moved: dict[str, int]
    """By kind: messages, and deliveries."""
    staying: dict[str, int]
    """Those of the same months that are not finished with."""
    files: int = 0
    found_again: int = 0
    """Earlier files that have been moved to this folder."""
    stopped: bool = False


def plan(installation: BaseInstallation, before: date) -> Archived:
    """Counts what would move. It refuses unless every month before that day is closed."""
    with installation.db.reading() as connection:
        closed = installation.closed_through(connection)
        if closed is None or closed < before - timedelta(days=1):
            state = f"the books are closed through {closed}" if closed else "no month is closed"
            raise Refusal(
                "month_not_closed",
                f"Only closed months can be archived, and {state}.",
                advice=f"Close {before - timedelta(days=1):%Y-%m} with `vade period close`, or change $before.",
                closed_through=closed,
            )
        moved, staying, freed = {}, {}, Counter[str]()
        for table in archivables(installation):
            finished, others = table.count(connection, before)
            moved[table.kind], staying[table.kind] = finished + freed[table.kind], others - freed[table.kind]
            freed.update(table.frees(connection, before))
    return Archived(dry_run=True, moved=moved, staying=staying)


def move(
    installation: BaseInstallation, before: date, folder: Path, actor: audit.Actor, control: RunControl
) -> Archived:
    """Each file commits by itself, with its own audit entry, so an interruption leaves just less moved."""
    db, folder, moved, files = installation.db, Path(os.path.normpath(folder.absolute())), Counter[str](), 0
    with holding(db.locks, "archive") as alone:
        if not alone:
            raise Refusal("database_in_use", "Another `vade archive` is at work on this database. Wait for it to end.")
        expected, found_again = plan(installation, before), _find_again(db, folder, actor)
        for table in archivables(installation):
            after_id = 0
            while control.goes_on() and (written := _write_next(db, table, folder, before, after_id)):
                file, last_id = written
                if _remove_if_same(db, table, file, before, after_id, actor):
                    after_id, files = last_id, files + 1
                    moved[table.kind] += file.rows
                    control.watcher(
                        Progress("Archiving", moved.total(), max(sum(expected.moved.values()), moved.total()))
                    )
                else:
                    file.path.unlink()
    return Archived(
        dry_run=False,
        moved={kind: moved[kind] for kind in expected.moved},
        staying=plan(installation, before).staying,
        files=files,
        found_again=found_again,
        stopped=not control.goes_on(),
    )


def archivables(installation: BaseInstallation) -> list[Archivable]:
    return [each for job in installation.jobs for each in job.archivables()]


def _write_next(
    db: Database, table: Archivable, folder: Path, before: date, after_id: int
) -> tuple[ArchiveFile, int] | None:
    """Writes the next rows to a file, and returns it with its last row's id. It is None if no rows are left."""
    with db.reading() as connection:
        bulk.plan_by_index_order(connection)
        batch = table.read(connection, before, after_id, ROWS_IN_A_FILE)
    return (archive.write_file(table.kind, folder, batch), batch.lines[-1]["id"]) if batch.lines else None


def _remove_if_same(
    db: Database, table: Archivable, file: ArchiveFile, before: date, after_id: int, actor: audit.Actor
) -> bool:
    """Deletes a file's rows if, under their locks, they are exactly what the disk gives back."""
    on_disk = gzip.decompress(file.content())
    with db.writing() as connection:
        bulk.plan_by_index_order(connection)
        lines = table.read(connection, before, after_id, file.rows, lock=True).lines
        if archive.encoded(lines) != on_disk:  # a late report has changed one
            return False
        table.remove(connection, lines)
        connection.execute(archive_files.insert().values(**asdict(file), made_at=NOW))
        audit.record(connection, actor, "archive", str(file.path), rows=file.rows, sha256=file.sha256)
    return True


def _find_again(db: Database, folder: Path, actor: audit.Actor) -> int:
    """Records the new place of each earlier file that is now whole in this folder."""
    with db.reading() as connection:
        elsewhere = [each for each in archive.files_of(connection) if each.folder != str(folder)]
    here = [each for each in elsewhere if not replace(each, folder=str(folder)).fault()]
    if here:
        with db.writing() as connection:
            for batch in bulk.batches(each.sha256 for each in here):
                theirs = archive_files.update().where(archive_files.c.sha256.in_(batch))
                connection.execute(theirs.values(folder=str(folder)))
            audit.record(connection, actor, "archive", str(folder), found_again=len(here))
    return len(here)
