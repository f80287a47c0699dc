"""A file as numbered rows of cells, before anything is known about its columns."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol, TextIO

from engine.errors import Refusal
from engine.tabular.cells import Rows, tidy_all
from engine.tabular.options import HiddenRows
from engine.tabular.workbooks import Sheet, sheet_names
from engine.text import counted, quoted

MAX_FILE_BYTES = 4 * 2**30
MAX_ROWS = 20_000_000
MAX_LINE_CHARACTERS = 1_000_000
MAX_COLUMNS = 500


class Grid(Protocol):
    name: str
    fraction_read: float
    fills_rows: bool
    """Whether a row always has all of its cells, so that a short one has lost some."""

    def rows(self) -> Rows: ...


class Unparsable(Refusal):
    """The file cannot be read as CSV with this separator. It may be readable with another."""


def candidates(path: Path, encoding: str, sheet: str | None, *, keeps_times: bool = False) -> list[Grid]:
    """Returns each way to read a file: one grid per separator for CSV, or one per sheet for a workbook."""
    if not path.is_file():
        raise Refusal(
            "unreadable_file", f"{path} is not a file." if path.exists() else f"There is no file {path}.", path=path
        )
    if path.stat().st_size > MAX_FILE_BYTES:
        raise Refusal(
            "limit_passed",
            f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**30} GiB. Split it.",
            limit=MAX_FILE_BYTES,
        )
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise Refusal(
            "unreadable_file", f"{path} is in a format that Vade does not read. Save it as .xlsx or CSV.", path=path
        )
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        _refuse_too_many_lines(path)
        return [_Delimited(path, encoding, separator) for separator in ",;\t|"]
    names = sheet_names(path)
    if sheet is not None and sheet not in names:
        raise Refusal(
            "unknown_sheet",
            f"{path} has no sheet {quoted(sheet)}. It has {', '.join(map(quoted, names))}.",
            sheets=names,
        )
    return [Sheet(path, name, keeps_times=keeps_times) for name in names if sheet in (None, name)]


def _refuse_too_many_lines(path: Path) -> None:
    """Refuses a file with more lines than the limit on rows, before it is parsed.

    Counting takes seconds, where reading that far would take many minutes.
    """
    if path.stat().st_size > MAX_ROWS:
        with path.open("rb") as file:
            if sum(block.count(b"\n") for block in iter(lambda: file.read(2**20), b"")) > MAX_ROWS:
                raise Refusal(
                    "limit_passed", f"{path} has more than the limit of {MAX_ROWS:,} rows. Split it.", limit=MAX_ROWS
                )


def in_sight(path: Path, grid: Grid, rows: Rows, choice: HiddenRows | None) -> Rows:
    """Yields the `rows` of `grid` that count. Only the operator can say whether a workbook's hidden rows do."""
    hidden = grid.hidden_rows() if isinstance(grid, Sheet) and choice is not HiddenRows.KEEP else set()
    for number, cells in rows:
        if number not in hidden:
            yield number, cells
        elif choice is None and cells.count("") < len(cells):
            raise Refusal(
                "hidden_rows",
                f"{path} has {counted(sum(each >= number for each in hidden), 'filtered or hidden row')}, "
                f"starting with row {number}.",
                advice="Leave them out with $hidden_rows skip, or read them with $hidden_rows keep.",
                path=path,
                row=number,
            )


class _Delimited:
    fills_rows = True

    def __init__(self, path: Path, encoding: str, separator: str) -> None:
        self.name, self.fraction_read = path.name, 0.0
        self._path, self._encoding, self.separator = path, encoding, separator
        mark, blank = re.escape(separator), "[ \u00a0]" if separator == "\t" else "[ \t\u00a0]"
        self._may_be_padded = re.compile(f'"{blank}')
        # It takes in every quoted cell, padded or not, so that it never starts in the middle of one.
        self._quoted_cell = re.compile(rf'(?<![^{mark}])( *"(?:[^"]|"")*+"?)(?:{blank}+(?={mark}|\r?$))?')

    def rows(self) -> Rows:
        number = 0
        try:
            with self._path.open("rb") as raw, io.TextIOWrapper(raw, self._encoding, newline="") as text:
                size = self._path.stat().st_size
                # The reader takes a second line for one row only to go on with a quoted cell.
                lines_taken: list[str] = []
                lines = self._unpadded(self._lines(text), lines_taken)
                reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
                for number, cells in enumerate(reader, 1):
                    lines_taken.clear()
                    if number % 1000 == 0:
                        self.fraction_read = raw.tell() / size
                    yield number, tidy_all(cells)
        except UnicodeError:
            raise Refusal(
                "wrong_encoding",
                f"{self._path} is not {self._encoding} text.",
                advice="Name its encoding, such as $encoding cp1254 for Turkish Windows or $encoding utf-16 for "
                "Excel's Unicode text, or save it as CSV UTF-8.",
                path=self._path,
            ) from None
        except LookupError:
            raise Refusal(
                "bad_value", f"{self._encoding} is not a text encoding.", advice="Try $encoding cp1254 or utf-16."
            ) from None
        except csv.Error as error:
            raise Unparsable(
                "unreadable_file",
                f"{self._path}, row {number + 1}: {error}. Look for a stray quotation mark.",
                path=self._path,
                row=number + 1,
            ) from None
        except OSError as error:
            raise Refusal(
                "unreadable_file", f"{self._path} cannot be read: {error.strerror}", path=self._path
            ) from None

    def _unpadded(self, lines: Iterator[str], taken: list[str]) -> Iterator[str]:
        """Drops blanks after a closing quote. `taken` has the lines of the row that is being read."""
        for line in lines:
            opening = '"' if taken else ""
            taken.append(line)
            is_padded = '"' in line and self._may_be_padded.search(line)
            yield self._quoted_cell.sub(r"\1", opening + line)[len(opening) :] if is_padded else line

    def _lines(self, text: TextIO) -> Iterator[str]:
        line = text.readline(MAX_LINE_CHARACTERS).removeprefix("\ufeff")
        while line:
            if len(line) >= MAX_LINE_CHARACTERS - 1:
                raise Refusal(
                    "limit_passed",
                    f"{self._path} has a line longer than the limit of {MAX_LINE_CHARACTERS:,} characters.",
                    limit=MAX_LINE_CHARACTERS,
                )
            yield line
            line = text.readline(MAX_LINE_CHARACTERS)
