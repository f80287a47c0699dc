"""Paging by key, so that a page costs the same wherever it is and however long the list."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Row, Tuple

from engine.store.bulk import Query

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Seek:
    """A request for one page of a list.

    Forwards, it asks for the rows from `start` on, and backwards for those before it. A `start` of None is the list's
    own end: its head going forwards, and its tail going backwards.
    """

    start: Any = None
    backwards: bool = False
    limit: int = 100


def page(
    connection: Connection,
    query: Query,
    key: ColumnElement[Any],
    seek: Seek,
    *,
    descending: bool = False,
) -> list[Row[*tuple[Any, ...]]]:
    """Returns one page of a query's rows, in the list's order whichever way it was sought."""
    if seek.start is not None:
        from_start = key <= seek.start if descending else key >= seek.start
        query = query.where(~from_start if seek.backwards else from_start)
    parts = list(key.clauses) if isinstance(key, Tuple) else [key]
    order = (part.desc() if descending != seek.backwards else part for part in parts)
    rows = list(connection.execute(query.order_by(*order).limit(seek.limit)))
    return rows[::-1] if seek.backwards else rows


def named_in(text: str, names: Collection[str]) -> tuple[str, list[tuple[str, str]]]:
    """Takes a filter apart: its plain words, and each name and value of its terms such as `status:lapsed`."""
    terms = [(word, *word.partition(":")) for word in text.split()]
    named = [(name.lower(), value) for _, name, colon, value in terms if colon and name.lower() in names]
    return " ".join(word for word, name, colon, _ in terms if not (colon and name.lower() in names)), named


def split_filter(text: str, columns: Mapping[str, ColumnElement[Any]]) -> tuple[str, list[ColumnElement[bool]]]:
    """A filter's plain words, and the conditions that these columns start with the values that it gives them."""
    words, named = named_in(text, columns)
    return words, [columns[name].istartswith(value, autoescape=True) for name, value in named]


def by_name(*columns: ColumnElement[Any]) -> dict[str, ColumnElement[Any]]:
    return {str(column.key): column for column in columns}


def starts_with(column: ColumnElement[str], prefix: str) -> ColumnElement[bool]:
    """Returns the condition that `column` starts with `prefix`.

    It is written as a range, which an index on an Identifier serves on both databases.
    """
    return (column >= prefix) & (column <= prefix + "\U0010ffff")


def page_of(rows: Sequence[T], key: Callable[[T], Any], seek: Seek) -> list[T]:
    """Returns one page of a sorted list in memory, as `page` does for a query."""
    at = (len(rows) if seek.backwards else 0) if seek.start is None else bisect_left(rows, seek.start, key=key)
    return list(rows[max(at - seek.limit, 0) : at] if seek.backwards else rows[at : at + seek.limit])
