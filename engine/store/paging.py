"""Paging by key, so that a page costs the same wherever it is and however long the list."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

from sqlalchemy import ColumnElement, Connection, Row, Tuple, func, tuple_

from engine.store.bulk import Query
from engine.store.database import Database

T = TypeVar("T")
AnyRow = Row[*tuple[Any, ...]]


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
) -> list[AnyRow]:
    """Returns one page of a query's rows, in the list's order whichever way it was sought."""
    if seek.start is not None:
        from_start = key <= seek.start if descending else key >= seek.start
        query = query.where(~from_start if seek.backwards else from_start)
    order = (part.desc() if descending != seek.backwards else part for part in _parts(key))
    rows = list(connection.execute(query.order_by(*order).limit(seek.limit)))
    return rows[::-1] if seek.backwards else rows


def _parts(key: ColumnElement[Any]) -> list[ColumnElement[Any]]:
    return list(key.clauses) if isinstance(key, Tuple) else [key]


class Listing(ABC, Generic[T]):
    """A list of any length, which is read a page at a time."""

    @abstractmethod
    def page(self, seek: Seek) -> list[T]: ...

    @abstractmethod
    def count(self) -> int: ...

    def ordered_by(self, name: str) -> Callable[[Seek], list[T]] | None:
        """Its pages in the order of a column, if the database can sort by that one."""
        return None


@dataclass(frozen=True, slots=True)
class QueryListing(Listing[T]):
    """The rows of one query, in the order of a unique key."""

    db: Database
    query: Query
    key: ColumnElement[Any]
    records: Callable[[Connection, list[AnyRow]], list[T]]
    descending: bool = False
    orders: Mapping[str, ColumnElement[Any]] = field(default_factory=dict)
    """What else it can be sorted by. None of these may be null."""

    def page(self, seek: Seek) -> list[T]:
        with self.db.reading() as connection:
            return self.records(connection, page(connection, self.query, self.key, seek, descending=self.descending))

    def count(self) -> int:
        with self.db.reading() as connection:
            return count_of(connection, self.query)

    def ordered_by(self, name: str) -> Callable[[Seek], list[T]] | None:
        return partial(self.page_in_order, name) if name in self.orders else None

    def page_in_order(self, name: str, seek: Seek) -> list[T]:
        """A page in the order that `orders` has under this name."""
        key, start = tuple_(self.orders[name], *_parts(self.key)), None
        with self.db.reading() as connection:
            if seek.start is not None:  # if that row has gone, the page is the list's first
                its_place = self.query.with_only_columns(*key.clauses).where(self.key == seek.start)
                start = next(map(tuple, connection.execute(its_place)), None)
                if start is None and seek.backwards:
                    return []
            return self.records(connection, page(connection, self.query, key, Seek(start, seek.backwards, seek.limit)))


@dataclass(frozen=True, slots=True)
class ListingInMemory(Listing[T]):
    """A list that `read` gives whole, sorted by `key`."""

    read: Callable[[], Sequence[T]]
    key: Callable[[T], Any]

    def page(self, seek: Seek) -> list[T]:
        rows = self.read()
        at = (len(rows) if seek.backwards else 0) if seek.start is None else bisect_left(rows, seek.start, key=self.key)
        return list(rows[max(at - seek.limit, 0) : at] if seek.backwards else rows[at : at + seek.limit])

    def count(self) -> int:
        return len(self.read())


def one_by_one(record: Callable[[AnyRow], T]) -> Callable[[Connection, list[AnyRow]], list[T]]:
    """The `records` of a listing whose every row makes its record alone."""
    return lambda _, rows: [record(row) for row in rows]


def count_of(connection: Connection, query: Query) -> int:
    return connection.scalar(query.with_only_columns(func.count(), maintain_column_froms=True)) or 0


def or_blank(column: ColumnElement[Any]) -> ColumnElement[Any]:
    """A text column that may be null, as something to sort by."""
    return func.coalesce(column, "")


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
