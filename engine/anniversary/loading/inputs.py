"""Where a load's rows come from, and what it does with the bad ones."""

import os
import pickle
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import IO

from engine.anniversary.book import Book
from engine.errors import Refusal
from engine.exports import Writer, create_private
from engine.store import bulk
from engine.store.foreign import connect_to
from engine.tabular.cells import Cell, Rows, tidy
from engine.tabular.faults import Fault
from engine.tabular.grids import MAX_ROWS
from engine.tabular.options import ReadOptions
from engine.tabular.table import Layout, Table
from engine.text import quoted

URL_VARIABLE = "VADE_SOURCE_URL"
_MAX_QUERY_BYTES = 2**20


@dataclass(frozen=True, slots=True, kw_only=True)
class Input:
    """A file, or else a query on another database."""

    file: Path | None = None
    url: str | None = None
    query: Path | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    skip_bad: bool = False
    out: Path | None = None
    """A folder for the load's reports."""
    jurisdictions: tuple[str, ...] = ()
    products: tuple[str, ...] = ()
    """With `jurisdictions`, the part of the book that it covers, if the operator has named one."""

    @property
    def name(self) -> str:
        return (self.file or self.query or Path()).name


@dataclass(frozen=True, slots=True)
class RejectedRow:
    row: int
    policy_id: str
    problem: str


def rejected_rows(faults: Sequence[Fault]) -> list[RejectedRow]:
    ordered = sorted(faults, key=lambda fault: fault.row)
    return [RejectedRow(each.row, each.ids.get("policy_id", ""), each.text) for each in ordered]


def refuse_future(book: Book, day: date, advice: str) -> date:
    """Refuses an input that claims to know a day that has not come. Returns today."""
    if day > (today := book.latest_today(book.db.now())):
        raise Refusal("future_date", f"{day} is in the future; today is {today}.", advice=advice, today=today)
    return today


@contextmanager
def open_input(book: Book, source: Input, layout: Layout, *, may_be_empty: bool) -> Iterator[Table]:
    """Opens an input as a table. With `out`, its faults go into rejected.csv at the end, even if it is refused.

    With `may_be_empty`, a file needs no header if it has nothing else.
    """
    for kind, names, known in (
        ("jurisdiction", source.jurisdictions, book.config.jurisdictions),
        ("product", source.products, book.config.products),
    ):
        for name in sorted(set(names) - known.keys()):
            raise Refusal("bad_value", f"The config has no {kind} {quoted(name)}. It has {', '.join(known)}.")
    with ExitStack() as stack:
        if source.query:
            answer = _Answer(source.query, source.url, stack.enter_context(tempfile.TemporaryFile()))
            table = Table(source.query, layout, source.options, grid=answer)
        else:
            assert source.file
            try:
                table = Table(source.file, layout, source.options)
            except Refusal as refusal:
                if not (may_be_empty and refusal.code == "empty_file"):
                    raise
                table = Table(source.file, layout, ReadOptions(), grid=_HeaderAlone(source.name, layout))
        table.faults.reads_on = source.skip_bad or source.out is not None
        if source.out:
            rejected = report_file(stack, source, "rejected", ("row", "policy_id", "column", "value", "problem"))
            stack.callback(
                lambda: rejected.write(map(_rejected_cells, sorted(table.faults.found, key=lambda each: each.row)))
            )
        yield table


def report_file(stack: ExitStack, source: Input, name: str, columns: Sequence[str]) -> Writer:
    """Creates one of a load's reports in its `out` folder."""
    assert source.out
    path = source.out / f"{name}.csv"
    if source.file and path.resolve() == source.file.resolve():
        raise Refusal("file_exists", f"{path} is the file that is being loaded.", advice="Give $out another folder.")
    return Writer(stack.enter_context(create_private(path)), columns)


def _rejected_cells(fault: Fault) -> Sequence[object]:
    return fault.row or None, fault.ids.get("policy_id"), fault.column, fault.value, fault.cause


@dataclass(slots=True)
class _HeaderAlone:
    name: str
    layout: Layout
    fraction_read: float = 1.0
    fills_rows: bool = True

    def rows(self) -> Rows:
        yield 1, list(self.layout.columns)


class _Answer:
    """A query's rows, under a header of its columns. It is run once, read-only, and streamed to a private file."""

    fills_rows = True

    def __init__(self, query: Path, url: str | None, store: IO[bytes]) -> None:
        self.name, self.fraction_read, self._store = query.name, 0.0, store
        self._batches: list[int] = []
        if not (url := url or os.environ.get(URL_VARIABLE)):
            raise Refusal("missing_value", advice=f"Give the database as $url, or in {URL_VARIABLE}.")
        statement, count = _read_query(query), 0
        with connect_to(url) as (connection, _):
            result = connection.execution_options(stream_results=True, no_parameters=True).exec_driver_sql(statement)
            if not result.returns_rows:
                raise Refusal("bad_query", f"{query} gives no rows. Write one SELECT.", path=query)
            columns = list(result.keys())
            self._keep([list[Cell](columns)])
            for batch in result.partitions(bulk.BATCH_ROWS):
                if (count := count + len(batch)) > MAX_ROWS:
                    raise Refusal(
                        "limit_passed", f"{query} gives more than the limit of {MAX_ROWS:,} rows.", limit=MAX_ROWS
                    )
                self._keep([list(map(_cell, columns, row)) for row in batch])

    def _keep(self, rows: list[list[Cell]]) -> None:
        self._batches.append(self._store.tell())
        pickle.dump(rows, self._store)

    def rows(self) -> Rows:
        number = 0
        for place, start in enumerate(self._batches, 1):
            self._store.seek(start)
            self.fraction_read = place / len(self._batches)
            for cells in pickle.load(self._store):
                yield (number := number + 1), cells


def _read_query(path: Path) -> str:
    try:
        if path.stat().st_size > _MAX_QUERY_BYTES:
            raise Refusal(
                "limit_passed", f"{path} is larger than the limit of 1 MiB for a query.", limit=_MAX_QUERY_BYTES
            )
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise Refusal("unreadable_file", f"{path} cannot be read as UTF-8 text: {error}", path=path) from None


def _cell(column: str, value: object) -> Cell:
    match value:
        case None:
            return ""
        case datetime(tzinfo=None):
            return value.date()
        case datetime() | bytes() | memoryview():
            what = "an instant, whose date depends on a zone" if isinstance(value, datetime) else "binary"
            raise Refusal("bad_query", f"The query's {column} is {what}. Cast it to a date or to text.", column=column)
        case date():
            return value
        case float() | Decimal() if Decimal(value).is_finite():
            # A float holds fifteen digits; any more are binary noise. A whole number may be an id of any length.
            number = value if isinstance(value, Decimal) else Decimal(f"{value:.15g}")
            return str(int(number)) if number == int(number) else number
        case _:
            return tidy(str(value))
