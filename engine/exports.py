"""Tables written out as CSV or JSON Lines."""

import csv
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any, TextIO

from engine import jsontext
from engine.clock.walltime import utc_text
from engine.errors import Refusal
from engine.text import printable, spreadsheet_text


class Format(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"


class Json(str):
    """Text that is JSON already: nested in JSON Lines, and a plain cell in CSV."""


@dataclass(frozen=True, slots=True)
class Selection:
    first: date | None = None
    last: date | None = None
    policy_id: str | None = None

    def covers(self, day: date, policy_id: str | None = None) -> bool:
        return (self.first or day) <= day <= (self.last or day) and self.policy_id in (None, policy_id)


@dataclass(frozen=True, slots=True)
class Export:
    columns: Sequence[str]
    rows: Callable[[Any, Selection], Iterator[Sequence[object]]]
    """Takes a connection."""
    by_policy: bool = True


class Writer:
    def __init__(self, file: TextIO, columns: Sequence[str], form: Format = Format.CSV) -> None:
        self._file, self._columns = file, columns
        self._csv = csv.writer(file) if form is Format.CSV else None
        self._on_terminal = file.isatty()
        if self._csv:
            self._csv.writerow(columns)

    def write(self, rows: Iterable[Sequence[object]]) -> None:
        if self._csv:
            self._csv.writerows([self._cell(value) for value in row] for row in rows)
            return
        for row in rows:
            values = (jsontext.Verbatim(str(value)) if isinstance(value, Json) else value for value in row)
            line = jsontext.dumps(dict(zip(self._columns, values, strict=True)))
            self._file.write((printable(line) if self._on_terminal else line) + "\n")

    def _cell(self, value: object) -> object:
        if isinstance(value, str):
            return spreadsheet_text(printable(value) if self._on_terminal else value)
        if isinstance(value, datetime):
            return utc_text(value)
        return str(value).lower() if isinstance(value, bool) else value


def create_private(path: Path) -> TextIO:
    """Creates a file that only its owner can read, since exports hold customers' data.

    It starts with a BOM, which tells Excel that it is UTF-8.
    """
    return os.fdopen(_open_private(path), "w", encoding="utf-8-sig", newline="")


def write_private(path: Path, content: bytes) -> None:
    with os.fdopen(_open_private(path), "wb") as file:
        file.write(content)


def _open_private(path: Path) -> int:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_CREAT | os.O_WRONLY | os.O_TRUNC, 0o600)
        os.fchmod(descriptor, 0o600)
    except OSError as error:
        raise Refusal("unwritable_file", f"{path} cannot be written: {error.strerror}", path=path) from None
    return descriptor
