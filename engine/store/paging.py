"""Paging by key, so that a page costs the same wherever it is and however long the list."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Tuple

from engine.store.bulk import Query


@dataclass(frozen=True, slots=True)
class Seek:
    """Forwards, the rows from `start` on. Backwards, those before it. None is the list's own end."""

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
    """In the list's order, whichever way it was sought."""
    if seek.start is not None:
        from_start = key <= seek.start if descending else key >= seek.start
        query = query.where(~from_start if seek.backwards else from_start)
    parts = list(key.clauses) if isinstance(key, Tuple) else [key]
    order = (part.desc() if descending != seek.backwards else part for part in parts)
    rows = list(connection.execute(query.order_by(*order).limit(seek.limit)))
    return rows[::-1] if seek.backwards else rows


def starts_with(column: ColumnElement[str], prefix: str) -> ColumnElement[bool]:
    """As a range, which an index on an Identifier serves on both databases."""
    return column.between(prefix, prefix + "\U0010ffff")
