"""A list's source, in another order than its own."""

from collections.abc import Callable, Hashable, Iterator
from decimal import Decimal
from typing import TypeVar

from textual.content import Content

from engine.errors import Refusal
from engine.store.paging import Seek
from engine.text import folded

T = TypeVar("T")
Source = Callable[[Seek], list[T]]

SORTED_AT_MOST = 5000
_ROWS_READ = 1000


def every_row(source: Source[T], key: Callable[[T], Hashable]) -> Iterator[T]:
    rows = source(Seek(limit=_ROWS_READ))
    while rows:
        yield from rows
        last = key(rows[-1])
        rows = [row for row in source(Seek(last, limit=_ROWS_READ)) if key(row) != last]


def backwards(source: Source[T], key: Callable[[T], Hashable]) -> Source[T]:
    """The same list from its other end. A page costs what it did."""

    def page(seek: Seek) -> list[T]:
        if seek.backwards:
            after = source(Seek(seek.start, limit=seek.limit + 1))
            return [row for row in after if key(row) != seek.start][: seek.limit][::-1]
        first = [] if seek.start is None else source(Seek(seek.start, limit=1))
        before = source(Seek(seek.start, backwards=True, limit=seek.limit))
        return [*(row for row in first if key(row) == seek.start), *before[::-1]][: seek.limit]

    return page


def by_cell(source: Source[T], key: Callable[[T], Hashable], cell: Callable[[T], object]) -> Source[T]:
    """A short list, in the order of one of its columns. It is read whole for each page."""

    def page(seek: Seek) -> list[T]:
        rows: list[T] = []
        for row in every_row(source, key):
            rows.append(row)
            if len(rows) > SORTED_AT_MOST:
                raise Refusal("limit_passed", f"Filter this list to {SORTED_AT_MOST:,} rows to sort it by a column.")
        rows.sort(key=lambda row: rank(cell(row)))
        own_end = len(rows) if seek.backwards and seek.start is None else 0
        at = next((place for place, row in enumerate(rows) if key(row) == seek.start), own_end)
        return rows[max(at - seek.limit, 0) : at] if seek.backwards else rows[at : at + seek.limit]

    return page


def rank(cell: object) -> tuple[int, Decimal | int | float, str]:
    """Numbers by their size, then texts and dates, and empty cells last."""
    if isinstance(cell, int | float | Decimal):
        return 0, cell, ""
    text = cell.plain if isinstance(cell, Content) else "" if cell is None else str(cell)
    return 1 if text else 2, 0, folded(text)
