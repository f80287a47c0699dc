"""An export's range of dates and its policy, as conditions on a query."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Row, func, select

from engine.exports import Selection
from engine.store.bulk import Query, stream
from engine.store.columns import Instant


def selected(
    connection: Connection,
    query: Query,
    selection: Selection,
    when: ColumnElement[Any],
    policy_id: ColumnElement[str] | None = None,
) -> Iterator[Row[*tuple[Any, ...]]]:
    """Streams the rows of a query that an export's selection covers. If `when` is an instant, the days are UTC's."""

    def bound(day: date, moment: time) -> date:
        return datetime.combine(day, moment, UTC) if isinstance(when.type, Instant) else day

    if selection.first:
        query = query.where(when >= bound(selection.first, time.min))
    if selection.last:
        query = query.where(when <= bound(selection.last, time.max))
    if selection.policy_id is not None and policy_id is not None:
        query = query.where(policy_id == selection.policy_id)
    return stream(connection, query)


def each_value_of(connection: Connection, column: Column[Any]) -> list[Any]:
    """The different values of the column that an index starts with. It costs one probe for each, not a scan.

    A condition on these lets that index serve a search by its second column.
    """
    found = select(func.min(column).label("value")).cte(recursive=True)
    following = select(func.min(column)).where(column > found.c.value).scalar_subquery()
    found = found.union_all(select(following).where(found.c.value.is_not(None)))
    return list(connection.scalars(select(found.c.value).where(found.c.value.is_not(None))))
