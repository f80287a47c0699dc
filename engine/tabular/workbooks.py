"""The sheets of an xlsx workbook, read as their owner sees them."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

from engine.errors import Refusal
from engine.tabular.cells import UNCALCULATED, Cell, Rows, tidy

MAX_WORKBOOK_BYTES = 2**30  # unpacked

_BARE_FORMULA = re.compile(
    rb'<c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_ROW = re.compile(rb"<(?:\w+:)?row\b([^>]*)>")
_ROW_NUMBER = re.compile(rb"""\sr=["'](\d+)""")
_OUT_OF_SIGHT = re.compile(rb"""\s(?:hidden=["'](?:1|true)|ht=["']0(?:\.0*)?)["']""")
_STRICT = b"purl.oclc.org/ooxml"


def sheet_names(path: Path) -> list[str]:
    with _workbook(path) as workbook:
        return [each.title for each in workbook.worksheets]


class Sheet:
    fills_rows = False

    def __init__(self, path: Path, name: str, *, keeps_times: bool) -> None:
        self.name, self.fraction_read, self._path, self._keeps_times = name, 0.0, path, keeps_times

    def rows(self) -> Rows:
        with _workbook(self._path) as workbook:
            sheet = workbook[self.name]
            claimed_rows = sheet.max_row or 2**20
            sheet.reset_dimensions()  # some programs record too small a size, which would drop rows unseen
            bare = _bare_formulas(sheet)
            for number, cells in enumerate(sheet.iter_rows(), 1):
                self.fraction_read = min(number / claimed_rows, 1)
                yield number, [UNCALCULATED if bare and _place(cell) in bare else self._shown(cell) for cell in cells]

    def hidden_rows(self) -> set[int]:
        """The numbers of the rows that a filter, a closed group or their owner has hidden."""
        found, number, rest = set[int](), 0, b""
        with _workbook(self._path) as workbook, workbook[self.name]._get_source() as xml:
            while block := xml.read(2**22):
                whole_tags, end, rest = (rest + block).rpartition(b">")
                for attributes in _ROW.findall(whole_tags + end):
                    number = int(given[1]) if (given := _ROW_NUMBER.search(attributes)) else number + 1
                    if _OUT_OF_SIGHT.search(attributes):
                        found.add(number)
        return found

    def _shown(self, cell: Any) -> Cell:
        value = cell.value
        if value is None:
            return ""
        if isinstance(value, datetime):
            return value if self._keeps_times and value.time() != time.min else value.date()
        if isinstance(value, date):
            return value
        if isinstance(value, bool) or not isinstance(value, int | float):
            return tidy(str(value))
        # An id typed as 123 and formatted as 00000 is 00123 to the person who sent it.
        if value == int(value) and re.fullmatch("00+", cell.number_format or ""):
            return str(int(value)).zfill(len(cell.number_format))
        # A spreadsheet keeps fifteen digits; any more are binary noise.
        return Decimal(f"{value:.15g}")


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    import openpyxl

    # It warns of the styles that it drops, and of a date out of range, which it gives as an error cell.
    warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
    try:
        with path.open("rb") as file:
            _check_package(path, zipfile.ZipFile(file))
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as workbook:
                yield workbook
    except Refusal:
        raise
    except Exception as error:  # noqa: BLE001 (zipfile, zlib and openpyxl raise nearly every kind for a damaged file)
        raise Refusal(
            "unreadable_file",
            f"{path} is damaged, has a password or is not a workbook ({error}). Save it again.",
            path=path,
        ) from None


def _check_package(path: Path, package: zipfile.ZipFile) -> None:
    if sum(part.file_size for part in package.infolist()) > MAX_WORKBOOK_BYTES:
        raise Refusal(
            "limit_passed",
            f"{path} unpacks to more than the limit of {MAX_WORKBOOK_BYTES // 2**30} GiB. Use CSV.",
            limit=MAX_WORKBOOK_BYTES,
        )
    # openpyxl would find no sheet in one.
    if any(_STRICT in package.read(name) for name in {"_rels/.rels", "xl/workbook.xml"} & set(package.namelist())):
        raise Refusal(
            "unreadable_file",
            f'{path} is a "Strict Open XML Spreadsheet", which Vade does not read. Save it as an "Excel Workbook".',
            path=path,
        )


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
