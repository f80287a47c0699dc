"""A file as records with named columns: the one reader behind every import."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from engine.errors import Refusal
from engine.tabular import grids
from engine.tabular.cell_parser import CellParser, advice_for
from engine.tabular.cells import UNCALCULATED, Cell, Rows
from engine.tabular.faults import FileFaults
from engine.tabular.grids import MAX_ROWS, Grid
from engine.tabular.options import DecimalMark, ReadOptions
from engine.text import folded, quoted

MAX_CELL_CHARACTERS = 10_000
_HEADER_WITHIN_ROWS = 50
_ERRORS = frozenset(
    {UNCALCULATED, "#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#YOK", "#BAŞV!", "#DEĞER!", "#AD?"}
)


@dataclass(frozen=True, slots=True)
class Layout:
    """The columns that an import knows, and which of them hold dates or numbers.

    The header is the row that has `columns[0]`.
    """

    columns: Sequence[str]
    dates: Sequence[str] = ()
    numbers: Sequence[str] = ()
    keeps_times: bool = False
    """Whether a workbook's dates come with their time of day."""


def column_name(heading: str) -> str:
    """Turns a heading into a column's name, so that `Sum Assured` becomes `sum_assured`."""
    lowered = unicodedata.normalize("NFKC", heading).replace("İ", "i").lower()
    return re.sub(r"\W+", "_", lowered).strip("_")


def text_of(cell: Cell) -> str:
    if isinstance(cell, Decimal):
        if cell.adjusted() >= 15:
            raise ValueError(
                "a spreadsheet keeps only 15 digits of a number; format the column as text and fill it again"
            )
        return f"{cell:f}"
    if isinstance(cell, date):
        return cell.isoformat()
    if cell in _ERRORS:
        raise ValueError("a formula with no value; mend it in the spreadsheet, and save again")
    if "\x00" in cell:
        raise ValueError("it holds a NUL character")
    if len(cell) > MAX_CELL_CHARACTERS:
        raise ValueError(f"longer than the limit of {MAX_CELL_CHARACTERS:,} characters")
    return cell


def _likeness(heading: Cell) -> str:
    return re.sub(r"[\W_]+", "", folded(str(heading)))


def _words_in(row: Sequence[Cell]) -> tuple[int, int]:
    """How much a row looks like a header."""
    return sum(isinstance(cell, str) and cell[:1].isalpha() for cell in row), len(row)


class Table:
    def __init__(self, path: Path, layout: Layout, options: ReadOptions, *, grid: Grid | None = None) -> None:
        """With `grid`, the rows are its own, and `path` only names them."""
        self.name = path.name
        self.faults = FileFaults(str(path))
        self._path, self._layout, self._options = path, layout, options
        self._names = {_likeness(column): column for column in layout.columns}
        self._renames = {_likeness(theirs): self._ours(column) for column, theirs in options.renames.items()}
        self._grid, self._header_row, self._headings = self._find_header(
            [grid] if grid else grids.candidates(path, options.encoding, options.sheet, keeps_times=layout.keeps_times)
        )
        self._in_file = self._name_columns()
        self._translations = self._read_translations()
        self._constants = {self._ours(column): value for column, value in options.constants.items()}
        self.columns = list(dict.fromkeys([*self._in_file, *self._constants]))
        self.cell_parser = CellParser(
            options.date_order,
            options.decimal,
            partial(self._cells_of, layout.dates),
            partial(self._cells_of, layout.numbers),
            # Spreadsheets separate cells with something else where the decimal mark is a comma.
            point_is_usual=getattr(self._grid, "separator", ",") == ",",
        )
        self._typed_constants = {column: self._constant(column, value) for column, value in self._constants.items()}

    @property
    def fraction_read(self) -> float:
        return self._grid.fraction_read

    @property
    def headings(self) -> list[str]:
        """The header's cells, as the file has them."""
        return [str(cell) for cell in self._headings if cell != ""]

    def require(self, columns: Sequence[str], purpose: str = "") -> None:
        if missing := [column for column in columns if column not in self.columns]:
            raise Refusal(
                "missing_column",
                f"{self._path} has no column {', '.join(missing)}{purpose}. It has {', '.join(self._in_file)}.",
                advice=f"Name the file's column with $map {missing[0]}=THEIRS, "
                f"or give every row one value with $set {missing[0]}=VALUE.",
                path=self._path,
                columns=missing,
                headings=self.headings,
            )

    def records(self) -> Iterator[tuple[int, dict[str, Cell]]]:
        """Yields each row's number, as a spreadsheet shows it, and its cells. Misshapen rows go to `faults`."""
        width = len(self._in_file)
        for number, cells in self._body():
            if len(cells) > width and any(cell != "" for cell in cells[width:]):
                stray = next(cell for cell in cells[width:] if cell != "")
                cause = f"{quoted(stray)} is beyond the last column; quote a value that holds the separator"
            elif len(cells) < width and self._grid.fills_rows:
                cause = f"it has {len(cells)} of the header's {width} cells, starting {quoted(cells[0])}"
            else:
                cells += [""] * (width - len(cells))
                record = dict(zip(self._in_file, cells, strict=False))
                record.update(self._typed_constants)
                yield number, record
                continue
            self.faults.add(number, cause, cells=dict(zip(self._in_file, cells, strict=False)))
            self.faults.refuse_if_full()

    def parsed(self, parsers: Mapping[str, Callable[[Cell], Any]]) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yields each row's number and its values in these columns. A parser's ValueError goes to `faults`."""
        for number, cells in self.records():
            values = {}
            for column, parse in parsers.items():
                try:
                    values[column] = parse(cells.get(column, ""))
                except ValueError as error:
                    self.faults.add(
                        number, str(error), column, cells.get(column, ""), advice=advice_for(error), cells=cells
                    )
            if len(values) == len(parsers):
                yield number, values
            self.faults.refuse_if_full()

    def all_parsed(
        self, parsers: Mapping[str, Callable[[Cell], Any]], *, at_most: int
    ) -> list[tuple[int, dict[str, Any]]]:
        """All of `parsed`, for a file that must be short and have no fault."""
        rows = list(islice(self.parsed(parsers), at_most + 1))
        if len(rows) > at_most:
            raise Refusal(
                "limit_passed", f"{self.name} has more than the limit of {at_most:,} rows. Split it.", limit=at_most
            )
        self.faults.refuse_if_any()
        return rows

    def _body(self) -> Rows:
        with closing(self._grid.rows()) as rows:
            body = ((number, cells) for number, cells in rows if number > self._header_row)
            for number, cells in grids.in_sight(self._path, self._grid, body, self._options.hidden_rows):
                if number > MAX_ROWS:
                    raise Refusal(
                        "limit_passed",
                        f"{self._path} has more than the limit of {MAX_ROWS:,} rows. Split it.",
                        limit=MAX_ROWS,
                    )
                if cells.count("") < len(cells):
                    for place, translation in self._translations.items():
                        if place < len(cells):
                            cells[place] = translation.get(folded(str(cells[place])), cells[place])
                    yield number, cells

    def _read_translations(self) -> dict[int, dict[str, Cell]]:
        """What each translated cell stands for, by its column's place and its folded text."""
        found: dict[int, dict[str, Cell]] = {}
        for column, theirs, ours in self._options.translations:
            if (name := self._ours(column)) not in self._in_file:
                raise Refusal(
                    "missing_column",
                    f"{self._path} has no column {quoted(column)} to translate. It has {', '.join(self._in_file)}.",
                    advice="Check $value.",
                    columns=[column],
                )
            translation, cell = found.setdefault(self._in_file.index(name), {}), self._constant(name, ours)
            if translation.setdefault(folded(theirs.strip()), cell) != cell:
                raise Refusal("conflicting_options", f"{quoted(theirs)} is translated twice.", advice="Check $value.")
        return found

    def _cells_of(self, columns: Sequence[str]) -> Iterator[Cell]:
        places = [place for place, column in enumerate(self._in_file) if column in columns]
        return (cells[place] for _, cells in self._body() for place in places if place < len(cells))

    def _ours(self, column: str) -> str:
        return self._names.get(_likeness(column)) or column_name(column)

    def _constant(self, column: str, value: str) -> Cell:
        """Parses the one value that the operator gives to a whole column.

        It does not follow the file's way with dates and numbers.
        """
        cell_parser = CellParser(self._options.date_order, self._options.decimal)
        try:
            if value and column in self._layout.dates:
                return cell_parser.day(value)
            if value and column in self._layout.numbers:
                plain = re.fullmatch(r"\d+\.\d\d?", value)
                return (CellParser(decimal=DecimalMark.POINT) if plain else cell_parser).number(value)
        except ValueError as error:
            raise Refusal(
                "bad_value",
                f"{column}={value}: {error}.",
                advice=f"Check $set or $value. {advice_for(error)}".strip(),
                column=column,
            ) from None
        return value.strip()

    def _find_header(self, candidates: list[Grid]) -> tuple[Grid, int, list[Cell]]:
        known = self._names | self._renames
        key = self._layout.columns[0]
        found: list[tuple[int, Grid, int, list[Cell]]] = []
        widest: list[Cell] = []
        unparsable = None
        for grid in candidates:
            best: tuple[int, Grid, int, list[Cell]] | None = None
            try:
                with closing(grid.rows()) as rows:
                    for number, cells in islice(rows, _HEADER_WITHIN_ROWS):
                        widest = max(widest, [cell for cell in cells if cell != ""], key=_words_in)
                        columns = {known[name] for name in map(_likeness, cells) if name in known}
                        score = len(columns) * grids.MAX_COLUMNS + len(cells)
                        if key in columns and (best is None or len(columns) > best[0] // grids.MAX_COLUMNS):
                            best = score, grid, number, cells
            except grids.Unparsable as error:
                unparsable = unparsable or error
            found += [best] if best else []
        if not found:
            raise self._no_header(widest, unparsable)
        if len(found) > 1 and not found[0][1].fills_rows:
            sheets = [each[1].name for each in found]
            raise Refusal(
                "several_sheets",
                f"{self._path} has a table on several sheets: {', '.join(map(quoted, sheets))}.",
                advice="Pick one with $sheet.",
                sheets=sheets,
            )
        return max(found, key=lambda each: each[0])[1:]

    def _no_header(self, widest: list[Cell], unparsable: Refusal | None) -> Refusal:
        key = self._layout.columns[0]
        if not widest:
            return unparsable or Refusal("empty_file", f"{self._path} is empty.", path=self._path)
        if any("\x00" in str(cell) for cell in widest):
            return Refusal(
                "wrong_encoding",
                f"{self._path} is not {self._options.encoding} text.",
                advice="Name its encoding with $encoding.",
                path=self._path,
            )
        theirs = next((name for column, name in self._options.renames.items() if self._ours(column) == key), key)
        return Refusal(
            "missing_column",
            f"{self._path} has no header with a column {theirs}. Its widest row has "
            f"{', '.join(map(quoted, widest[:20]))}.",
            advice=f"Name the file's column with $map {key}=THEIRS.",
            path=self._path,
            columns=[key],
            headings=list(map(str, widest)),
        )

    def _name_columns(self) -> list[str]:
        headings = list(self._headings)
        while headings[-1] == "":
            headings.pop()
        if len(headings) > grids.MAX_COLUMNS:
            raise Refusal(
                "limit_passed",
                f"{self._path} has more than the limit of {grids.MAX_COLUMNS} columns.",
                limit=grids.MAX_COLUMNS,
            )
        for column, theirs in self._options.renames.items():
            if _likeness(theirs) not in map(_likeness, headings):
                listed = ", ".join(map(quoted, headings))
                raise Refusal(
                    "missing_column",
                    f"{column}={theirs}: {self._path} has no such column. It has {listed}.",
                    advice="Check $map.",
                    path=self._path,
                    columns=[theirs],
                    headings=self.headings,
                )
        names: list[str] = []
        for place, heading in enumerate(headings, 1):
            name = self._renames.get(_likeness(heading))
            if name is None:
                name = self._ours(str(heading)) or f"column_{place}"
                name = f"their_{name}" if name in self._renames.values() else name
            if name in names:
                raise Refusal(
                    "duplicate_column",
                    f"{self._path}, row {self._header_row}: two columns are called {name}. Rename one.",
                    path=self._path,
                    column=name,
                )
            names.append(name)
        return names
