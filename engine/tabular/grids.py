"""A file as numbered rows of cells, before anything is known about its columns."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, Protocol, TextIO

from engine.errors import Refusal
from engine.text import quoted

MAX_FILE_BYTES = 4 * 2**30
MAX_WORKBOOK_BYTES = 2**30  # unpacked
MAX_ROWS = 20_000_000
MAX_LINE_CHARACTERS = 1_000_000
MAX_COLUMNS = 500

UNCALCULATED = "#UNCALCULATED!"
"""Stands for a formula that was saved without its value, as scripts write them."""

_BARE_FORMULA = re.compile(
    rb'<c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)

Cell = str | Decimal | date
Rows = Generator[tuple[int, list[Cell]], None, None]


class Grid(Protocol):
    name: str
    fraction_read: float
    fills_rows: bool
    """Whether a row always has all of its cells, so that a short one has lost some."""

    def rows(self) -> Rows: ...


class Unparsable(Refusal):
    """The file cannot be read as CSV with this separator. It may be readable with another."""


def candidates(path: Path, encoding: str, sheet: str | None) -> list[Grid]:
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
    with _workbook(path) as workbook:
        names = [each.title for each in workbook.worksheets]
    if sheet is not None and sheet not in names:
        raise Refusal(
            "unknown_sheet",
            f"{path} has no sheet {quoted(sheet)}. It has {', '.join(map(quoted, names))}.",
            sheets=names,
        )
    return [_Sheet(path, name) for name in names if sheet in (None, name)]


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


def tidy(text: str) -> str:
    # Fixed-width exports pad with NULs, and text pasted from the web has no-break and zero-width spaces.
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\u00a0", " ").strip().strip("\ufeff\u200b")
    return text.strip(" \t\r\n\x00")


class _Delimited:
    fills_rows = True

    def __init__(self, path: Path, encoding: str, separator: str) -> None:
        self.name, self.fraction_read = path.name, 0.0
        self._path, self._encoding, self.separator = path, encoding, separator

    def rows(self) -> Rows:
        number = 0
        try:
            with self._path.open("rb") as raw, io.TextIOWrapper(raw, self._encoding, newline="") as text:
                size = self._path.stat().st_size
                reader = csv.reader(self._lines(text), delimiter=self.separator, skipinitialspace=True, strict=True)
                for number, cells in enumerate(reader, 1):
                    if number % 1000 == 0:
                        self.fraction_read = raw.tell() / size
                    yield number, [tidy(cell) for cell in cells]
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


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    import openpyxl

    try:
        with path.open("rb") as file:
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_WORKBOOK_BYTES:
                raise Refusal(
                    "limit_passed",
                    f"{path} unpacks to more than the limit of {MAX_WORKBOOK_BYTES // 2**30} GiB. Use CSV.",
                    limit=MAX_WORKBOOK_BYTES,
                )
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles that it drops
                workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
            with closing(workbook):
                yield workbook
    except (zipfile.BadZipFile, KeyError, IndexError, OSError, SyntaxError, TypeError, ValueError) as error:
        raise Refusal(
            "unreadable_file",
            f"{path} is damaged, has a password or is not a workbook ({error}). Save it again.",
            path=path,
        ) from None


class _Sheet:
    fills_rows = False

    def __init__(self, path: Path, name: str) -> None:
        self.name, self.fraction_read, self._path = name, 0.0, path

    def rows(self) -> Rows:
        with _workbook(self._path) as workbook:
            sheet = workbook[self.name]
            claimed_rows = sheet.max_row or 2**20
            sheet.reset_dimensions()  # some programs record too small a size, which would drop rows unseen
            bare = _bare_formulas(sheet)
            for number, cells in enumerate(sheet.iter_rows(), 1):
                self.fraction_read = min(number / claimed_rows, 1)
                yield number, [UNCALCULATED if bare and _place(cell) in bare else _shown(cell) for cell in cells]


def _place(cell: Any) -> bytes:
    return str(getattr(cell, "coordinate", "")).encode()


def _bare_formulas(sheet: Any) -> set[bytes]:
    """Finds the cells whose formulas were saved without a value, which openpyxl gives as blank cells."""
    found, tail = set[bytes](), b""
    with sheet._get_source() as xml:
        while block := xml.read(2**22):
            found.update(_BARE_FORMULA.findall(tail + block) if b"<f" in tail + block else ())
            tail = block[-20_000:]
    return found


def _shown(cell: Any) -> Cell:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime):
        return value.date()
    if isinstance(value, date):
        return value
    if isinstance(value, bool) or not isinstance(value, int | float):
        return tidy(str(value))
    # An id typed as 123 and formatted as 00000 is 00123 to the person who sent it.
    if value == int(value) and re.fullmatch("00+", cell.number_format or ""):
        return str(int(value)).zfill(len(cell.number_format))
    # A spreadsheet keeps fifteen digits; any more are binary noise.
    return Decimal(f"{value:.15g}")
