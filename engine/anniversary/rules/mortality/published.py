"""The Society of Actuaries' two formats, XTbML and its CSV download, read into one shape. Nothing is judged here."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from engine.anniversary.plans.life_table import MortalityFile
from engine.errors import Refusal
from engine.tabular import grids
from engine.tabular.cells import Cell, Rows
from engine.text import quoted


@dataclass(slots=True)
class PublishedTable:
    """One table in a published file."""

    description: str = ""
    scaling: str = "0"
    axes: list[str] = field(default_factory=list)
    cells: list[tuple[tuple[int, ...], Decimal]] = field(default_factory=list)
    """Each number, after its place on the axes. An axis that has a single value may be left out."""


@dataclass(slots=True)
class Published:
    name: str = ""
    content: str = ""
    """What its publisher says that the numbers are, such as `Insured Lives Mortality`."""
    parts: list[PublishedTable] = field(default_factory=list)


def read_xtbml(path: Path) -> Published:
    from defusedxml import ElementTree

    try:
        root = ElementTree.fromstring(path.read_bytes())
        parts = [
            PublishedTable(
                description=table.findtext(".//{*}TableDescription") or "",
                scaling=table.findtext(".//{*}ScalingFactor") or "0",
                axes=[
                    axis.findtext("{*}AxisName") or axis.get("id") or axis.findtext("{*}ScaleType") or ""
                    for axis in table.findall(".//{*}AxisDef")
                ],
                cells=list(_xml_cells(table, ())),
            )
            for table in root.findall(".//{*}Table")
        ]
    except (OSError, ElementTree.ParseError, ValueError, RecursionError) as error:
        raise Refusal("unreadable_file", f"{path} cannot be read as XTbML: {error}", path=path) from None
    return Published(root.findtext(".//{*}TableName") or "", root.findtext(".//{*}ContentType") or "", parts)


def _xml_cells(element: Any, place: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], Decimal]]:
    for child in element:
        here = (*place, _years(child.get("t"))) if child.get("t") else place
        if child.tag.rpartition("}")[2] != "Y":
            yield from _xml_cells(child, here)
        elif child.text and child.text.strip():
            yield here, _number(child.text)


def read_download(path: Path, source: MortalityFile) -> Published | None:
    """Returns None if the file is not laid out like the Society's download."""
    # All that matters in one is ASCII, and Latin-1 reads that whatever the rest was saved in.
    for grid in grids.candidates(path, source.encoding or "latin-1", source.sheet):
        with closing(grid.rows()) as rows:
            try:
                _, (label, name, *_) = next(rows)
            except (grids.Unparsable, StopIteration, ValueError):
                continue
            if str(label).endswith("Table Name:"):
                return _from_rows(path, Published(_ascii(name)), grids.in_sight(path, grid, rows, source.hidden_rows))
    return None


def _from_rows(path: Path, found: Published, rows: Rows) -> Published:
    columns: list[Cell] = []
    for number, cells in rows:
        label, values = str(cells[0]) if cells else "", [_ascii(cell) for cell in cells[1:] if cell != ""]
        if label.startswith("Table #"):
            found.parts.append(PublishedTable())
            columns = []
        elif not found.parts:
            found.content = "".join(values) if label == "Content Type:" else found.content
        elif columns and label:
            try:
                found.parts[-1].cells += _csv_cells(cells, columns, len(found.parts[-1].axes))
            except ValueError as error:
                raise Refusal("bad_table", f"{path}, row {number}: {error}.", path=path, row=number) from None
        elif label == "Row\\Column":
            columns = list(values)
        elif label == "Table Description:":
            found.parts[-1].description = "".join(values)
        elif label == "Scaling Factor:":
            found.parts[-1].scaling = "".join(values)
        elif label.endswith("AxisName:"):
            found.parts[-1].axes = values
    return found


def _csv_cells(cells: list[Cell], columns: list[Cell], axes: int) -> Iterator[tuple[tuple[int, ...], Decimal]]:
    if any(cell != "" for cell in cells[1 + len(columns) :]):
        raise ValueError("it has more cells than its heading")
    for column, cell in zip(columns, cells[1:], strict=False):
        if cell != "":
            place = _years(cells[0]), _years(column)
            yield place if axes > 1 or columns[1:] else place[:1], _number(cell)


def _years(cell: Cell) -> int:
    """An age or a duration, or else the calendar year of a table that will be refused for that."""
    if abs(number := _number(cell)) > 9999 or number != int(number):
        raise ValueError(f"{quoted(cell)} is not a whole number of years")
    return int(number)


def _number(cell: Cell) -> Decimal:
    try:
        if (number := Decimal(str(cell).replace(",", "."))).is_finite() and abs(number.adjusted()) < 400:
            return number
    except InvalidOperation:
        pass
    raise ValueError(f"{quoted(cell)} is not a number")


def _ascii(cell: Cell) -> str:
    return re.sub(r"[^ -~]+", "-", str(cell))
