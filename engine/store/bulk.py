"""Reads and writes many rows at a time, in each database's quickest way."""

import re
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar

import orjson
from sqlalchemy import (
    ARRAY,
    Column,
    ColumnElement,
    Connection,
    Dialect,
    Row,
    Select,
    Table,
    Text,
    any_,
    cast,
    literal,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite

from engine.store.columns import as_utc
from engine.store.failures import RowRefused

T = TypeVar("T")

Query = Select[*tuple[Any, ...]]

BATCH_ROWS = 1000
BY_INDEX_ORDER = "SET LOCAL enable_sort = off"

# These rows go straight to the driver, which must write dates as SQLAlchemy does.
sqlite3.register_adapter(date, date.isoformat)
# A batch stamps all of its rows with one instant.
sqlite3.register_adapter(datetime, lru_cache(1)(lambda instant: as_utc(instant).isoformat(" ", "microseconds")[:26]))

_ESCAPE, _OTHER_ESCAPE = re.compile(r"\\(?:u....|.)"), re.compile(r'\\[^"\\]')
_COPY_TYPES = {"BIGINT": "int8", "INTEGER": "int4", "TIMESTAMP WITH TIME ZONE": "timestamptz"}


def batches(items: Iterable[T], size: int = BATCH_ROWS) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def among(connection: Connection, column: ColumnElement[Any], values: Collection[str]) -> ColumnElement[bool]:
    """Returns the condition `column IN values`, for up to a batch of values."""
    if connection.dialect.name == "sqlite":
        return column.in_(values)
    # Behind a subquery the planner takes the list for a short one, and uses the column's index. If it saw a thousand
    # values, and had no statistics on the table, it would expect every row to match and read them all.
    hidden = select(cast(literal(_array(list(values)), Text), ARRAY(Text))).scalar_subquery()
    return column == any_(cast(hidden, ARRAY(Text)))


def stream(connection: Connection, query: Query) -> Iterator[Row[*tuple[Any, ...]]]:
    """Yields a query's rows a few thousand at a time, so that memory does not grow with their number."""
    with connection.execute(query, execution_options={"yield_per": 5 * BATCH_ROWS}) as result:
        for rows in result.partitions():
            yield from rows


def insert(connection: Connection, table: Table, columns: Sequence[str], rows: Sequence[tuple[Any, ...]]) -> None:
    if not rows:
        return
    target = f"{table.name} ({', '.join(columns)})"
    try:
        if connection.dialect.name == "sqlite":
            _driver(connection).executemany(f"INSERT INTO {target} VALUES ({', '.join('?' * len(columns))})", rows)
            return
        if len(rows) == 1:  # one round trip, where COPY takes two
            _driver(connection).execute(f"INSERT INTO {target} VALUES ({', '.join(['%s'] * len(columns))})", rows[0])
            return
        with _driver(connection).cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(_types(connection, table, columns))
            for row in rows:
                copy.write_row(row)
    except (OverflowError, UnicodeEncodeError) as error:
        raise RowRefused(str(error)) from None


def update(
    connection: Connection,
    table: Table,
    columns: Sequence[str],
    rows: Sequence[tuple[Any, ...]],
    *,
    key_columns: int = 1,
) -> int:
    """Finds rows by the first `key_columns` of `columns`, and sets the rest. Returns how many it found."""
    if not rows:
        return 0
    if connection.dialect.name == "sqlite":
        pairs = [f"{column} = ?{place}" for place, column in enumerate(columns, 1)]
        assignments, same = ", ".join(pairs[key_columns:]), " AND ".join(pairs[:key_columns])
        try:
            return int(
                _driver(connection).executemany(f"UPDATE {table.name} SET {assignments} WHERE {same}", rows).rowcount
            )
        except OverflowError as error:
            raise RowRefused(str(error)) from None
    given = [f"v{place}" for place in range(len(columns))]  # by place, since a key may also be set
    pairs = [f"{column} = new.{value}" for column, value in zip(columns, given, strict=True)]
    same = " AND ".join(f"{table.name}.{pair}" for pair in pairs[:key_columns])
    arrays = ", ".join(f"%s::{name}[]" for name in _types(connection, table, columns))
    done = _driver(connection).execute(
        f"UPDATE {table.name} SET {', '.join(pairs[key_columns:])}"
        f" FROM unnest({arrays}) AS new ({', '.join(given)}) WHERE {same}",
        [_array(values) for values in zip(*rows, strict=True)],
        prepare=False,
    )
    return int(done.rowcount)


def insert_if_new(connection: Connection, table: Table, **values: object) -> Any:
    """Inserts a row and returns its first column, or returns None if a unique key had it already."""
    return connection.scalar(
        insert_statement(connection, table).values(values).on_conflict_do_nothing().returning(table.c[0])
    )


def insert_those_new(connection: Connection, table: Table, rows: Sequence[Mapping[str, object]]) -> None:
    """Inserts the rows that no unique key has already, even if another transaction is inserting the same."""
    if rows:
        connection.execute(insert_statement(connection, table).on_conflict_do_nothing(), rows)


def insert_or_lock(connection: Connection, table: Table, **values: object) -> None:
    """Inserts a row, or else locks the one that has its primary key, and leaves that as it is."""
    key = list(table.primary_key)
    statement = insert_statement(connection, table).values(values)
    connection.execute(statement.on_conflict_do_update(index_elements=key, set_={key[-1].name: key[-1]}))


def refresh_statistics(connection: Connection, table: Table) -> None:
    """Updates PostgreSQL's statistics after a large load, so that queries are planned for the table as it now is."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"ANALYZE {table.name}")


def plan_for_whole_tables(connection: Connection) -> None:
    """Sets PostgreSQL's planner for a transaction that joins large parts of tables.

    The joins then stay linear even on stale statistics.
    """
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL enable_nestloop = off; SET LOCAL cursor_tuple_fraction = 1")


def plan_by_index_order(connection: Connection) -> None:
    """Sets PostgreSQL's planner to avoid sorts, for a transaction that takes the first rows of a queue.

    It then does not read the rest, even on stale statistics. Its queries must ask for an order that only the queue's
    own index has, or the primary key may be walked instead.
    """
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(BY_INDEX_ORDER)


def insert_statement(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT in the connection's own dialect, which can say what to do on a conflict."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def _driver(connection: Connection) -> Any:
    return connection.connection.driver_connection


def _array(values: Sequence[object]) -> str:
    """Writes an array as PostgreSQL reads one. JSON is nearly that, and far quicker than the driver's own way."""
    try:
        written = orjson.dumps(values).decode()
    except orjson.JSONEncodeError as error:
        raise RowRefused(str(error)) from None
    # An array escapes just quotes and backslashes, and has any other character as it is.
    if _OTHER_ESCAPE.search(written):
        written = _ESCAPE.sub(
            lambda found: found[0] if found[0][1] in '"\\' else orjson.loads(f'"{found[0]}"'), written
        )
    return f"{{{written[1:-1]}}}"


def _types(connection: Connection, table: Table, columns: Sequence[str]) -> list[str]:
    return [_type_of(table.c[column], connection.dialect) for column in columns]


@lru_cache(maxsize=1024)
def _type_of(column: Column[Any], dialect: Dialect) -> str:
    name = column.type.compile(dialect).partition(" COLLATE")[0]
    return _COPY_TYPES.get(name, name.lower())
