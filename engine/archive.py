"""Old rows that have been moved to compressed files, and the record of those files.

A file is gzipped JSON Lines. Each line has a row's `id`, and the rows are in the order of those.
"""

import gzip
import hashlib
import heapq
import os
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import accumulate
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar

from sqlalchemy import BigInteger, Column, Connection, Date, Index, Integer, Table, Text, func, select

from engine import jsontext
from engine.errors import Refusal
from engine.exports import Selection, write_private
from engine.store.bulk import Query
from engine.store.columns import Identifier, Instant, Serial, metadata

Line = dict[str, Any]

CHARACTERS_IN_A_FILE = 32 * 2**20
"""A file is made and read in memory, and one message may be megabytes."""

archive_files = Table(
    "archive_files",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("kind", Identifier, nullable=False),
    Column("folder", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("sha256", Text, nullable=False),
    Column("rows", Integer, nullable=False),
    Column("first_id", BigInteger, nullable=False),
    Column("first_day", Date, nullable=False),
    Column("last_day", Date, nullable=False),
    Column("made_at", Instant, nullable=False),
    Index("archive_files_by_day", "kind", "last_day"),
)


class Unreadable(Refusal):
    """A file of the archive is missing, or is not as it was written."""


@dataclass(frozen=True, slots=True)
class Batch:
    """Rows that are to go into one file."""

    lines: list[Line]
    days: list[date]
    """The dates by which an export would select them."""


class Archivable(ABC):
    """One job's table whose old rows may be archived."""

    kind: ClassVar[str]

    @abstractmethod
    def count(self, connection: Connection, before: date) -> tuple[int, int]:
        """How many rows from before that day would move, and how many must stay since they are not finished with."""

    def frees(self, connection: Connection, before: date) -> dict[str, int]:
        """How many rows of other kinds stay only until these have moved."""
        return {}

    @abstractmethod
    def read(self, connection: Connection, before: date, after_id: int, limit: int, *, lock: bool = False) -> Batch:
        """The next rows that may move, in the order of their ids."""

    @abstractmethod
    def remove(self, connection: Connection, lines: Sequence[Line]) -> None:
        """Deletes these rows, and keeps of each just what stops it from being made again."""

    @abstractmethod
    def kept_of(self, line: Line) -> str:
        """What `remove` keeps of a row and never changes, as one text."""

    @abstractmethod
    def kept(self, connection: Connection) -> Iterator[str]:
        """The same for every archived row, as the database has it now."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ArchiveFile:
    kind: str
    folder: str
    name: str
    sha256: str
    rows: int
    first_id: int
    first_day: date
    last_day: date

    @property
    def path(self) -> Path:
        return Path(self.folder, self.name)

    def content(self) -> bytes:
        """Its bytes. It refuses if they are not the ones that were written."""
        moved = "If the archive has moved, run `vade archive` again with its new folder."
        try:
            content = self.path.read_bytes()
        except OSError as error:
            raise Unreadable(
                "archive_unreadable", f"{self.path} cannot be read: {error.strerror}. {moved}", path=self.path
            ) from None
        if hashlib.sha256(content).hexdigest() != self.sha256:
            raise Unreadable(
                "archive_unreadable", f"{self.path} is not as it was written. Restore it from a backup.", path=self.path
            )
        return content

    def lines(self) -> Iterator[Line]:
        return map(jsontext.loads, gzip.decompress(self.content()).splitlines())

    def fault(self) -> str | None:
        try:
            self.content()
        except Unreadable as refusal:
            return str(refusal)
        return None


def as_many_as_fit(connection: Connection, rows: Query, longest: Column[Any], limit: int) -> Query:
    """Limits a query to the rows of one file, by their number and by the text in their longest column."""
    lengths = connection.scalars(rows.with_only_columns(func.coalesce(func.length(longest), 0)).limit(limit))
    return rows.limit(min(limit, bisect_left(list(accumulate(lengths)), CHARACTERS_IN_A_FILE) + 1))


def encoded(lines: Iterable[Line]) -> bytes:
    return b"".join(f"{jsontext.dumps(line)}\n".encode() for line in lines)


def write_file(kind: str, folder: Path, batch: Batch) -> ArchiveFile:
    """Writes a batch to disk for good. The name follows from the content, so a second try leaves no second file."""
    content = gzip.compress(encoded(batch.lines), compresslevel=5, mtime=0)
    digest, first, last = hashlib.sha256(content).hexdigest(), min(batch.days), max(batch.days)
    file = ArchiveFile(
        kind=kind,
        folder=str(folder),
        name=f"{kind}_{first}_{last}_{digest[:12]}.jsonl.gz",
        sha256=digest,
        rows=len(batch.lines),
        first_id=batch.lines[0]["id"],
        first_day=first,
        last_day=last,
    )
    draft = folder / f"{file.name}.partial"
    write_private(draft, content)
    _flush(draft)
    draft.replace(file.path)
    _flush(folder)
    _flush(folder.parent)
    return file


def files_of(connection: Connection, kind: str | None = None, selection: Selection | None = None) -> list[ArchiveFile]:
    """The recorded files, or those of them that may have rows of a selection."""
    stored, chosen = archive_files.c, selection or Selection()
    query = select(*stored[tuple(ArchiveFile.__dataclass_fields__)]).order_by(stored.id)
    query = query.where(stored.last_day >= (chosen.first or date.min), stored.first_day <= (chosen.last or date.max))
    return [
        ArchiveFile(**row._asdict()) for row in connection.execute(query.where(stored.kind == kind) if kind else query)
    ]


def archived_through(connection: Connection, kind: str) -> date:
    """The latest date of which anything of this kind has been archived."""
    day: date | None = connection.scalar(select(func.max(archive_files.c.last_day)).where(archive_files.c.kind == kind))
    return day or date.min


def merged(files: Sequence[ArchiveFile], stored: Iterable[tuple[int, Any]]) -> Iterator[tuple[Line | None, Any]]:
    """Yields the files' lines as `(line, None)` among the stored rows as `(None, row)`, in the order of their ids.

    Every file is checked first, so that an export does not fail half-way. Only those in reach are in memory.
    """

    def of_file(file: ArchiveFile) -> Iterator[tuple[int, Line | None, Any]]:
        yield file.first_id, None, None  # it is not read until this has had its turn
        yield from ((line["id"], line, None) for line in file.lines())

    for each in files:
        each.content()
    rows = heapq.merge(*map(of_file, files), ((number, None, row) for number, row in stored), key=itemgetter(0))
    return ((line, row) for _, line, row in rows if line is not None or row is not None)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
