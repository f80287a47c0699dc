"""Another application's table, on PostgreSQL, MySQL or SQLite."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any

from sqlalchemy import (
    URL,
    Column,
    ColumnElement,
    Connection,
    DateTime,
    MetaData,
    String,
    Table,
    cast,
    inspect,
    type_coerce,
)
from sqlalchemy.exc import NoSuchTableError
from sqlalchemy.types import NullType

from engine.errors import Refusal
from engine.store.database import server_zone
from engine.store.foreign import connect_to
from engine.text import quoted

_ZONES = {"postgresql": "SHOW TimeZone", "mysql": "SELECT @@session.time_zone, @@global.time_zone, @@system_time_zone"}
_PIN = {"postgresql": "SET TIME ZONE 'UTC'", "mysql": "SET time_zone = '+00:00'"}
_CLOCK = {
    "postgresql": "SELECT clock_timestamp() AT TIME ZONE 'UTC'",
    "mysql": "SELECT UTC_TIMESTAMP(6)",
    "sqlite": "SELECT strftime('%Y-%m-%d %H:%M:%f', 'now')",
}


class ColumnKind(StrEnum):
    WALL_TIME = "wall times with no zone"
    INSTANT = "instants"
    TEXT = "whatever is written to it"


@dataclass(frozen=True, slots=True)
class Address:
    """Where to find another application's time column, and which of its rows to look at."""

    url: str
    table: str
    column: str
    key: str | None = None
    only: Mapping[str, str] | None = None


class Target:
    """An open connection to another application's table, with its time column and its key."""

    def __init__(self, connection: Connection, url: URL, address: Address) -> None:
        self.connection, self.dialect = connection, connection.dialect.name
        self.session_zone, self.server_zone = self._zones(url)
        if self.dialect in _PIN:
            connection.exec_driver_sql(_PIN[self.dialect])
        schema, _, name = address.table.rpartition(".")
        # As the catalogue spells it, since the record of a repair goes by this name.
        names = inspect(connection).get_table_names(schema or None)
        name = name if name in names else next((each for each in names if each.lower() == name.lower()), name)
        try:
            self.table = Table(name, MetaData(), schema=schema or None, autoload_with=connection, resolve_fks=False)
        except NoSuchTableError:
            raise Refusal(
                "unknown_table", f"That database has no table {quoted(address.table)}.", table=address.table
            ) from None
        self.column = self._column(address.column)
        self.key = self._column(address.key) if address.key else next(iter(self.table.primary_key), self.column)
        self.holds = self.what_it_holds(self.column)
        if self.holds is None:
            raise Refusal(
                "wrong_column_type",
                f"{self.column.name} is {self.type_name(self.column)}, not a date and time.",
                column=self.column.name,
            )
        self.only = [self._equals(self._column(name), value) for name, value in (address.only or {}).items()]
        # SQLite's values come as they are stored, since one column may hold several spellings.
        self.stored: ColumnElement[Any] = (
            type_coerce(self.column, NullType()) if self.holds is ColumnKind.TEXT else self.column
        )

    def utc_now(self) -> datetime:
        found = self.connection.exec_driver_sql(_CLOCK[self.dialect]).scalar_one()
        return datetime.fromisoformat(str(found)).replace(tzinfo=UTC)

    def type_name(self, column: Column[Any]) -> str:
        return "untyped" if isinstance(column.type, NullType) else column.type.compile(self.connection.dialect).lower()

    def what_it_holds(self, column: Column[Any]) -> ColumnKind | None:
        if self.dialect == "sqlite":
            return ColumnKind.TEXT if column is self.column or isinstance(column.type, DateTime) else None
        if not isinstance(column.type, DateTime):
            return ColumnKind.TEXT if column is self.column and isinstance(column.type, String) else None
        zoned = column.type.timezone if self.dialect == "postgresql" else self.type_name(column).startswith("timestamp")
        return ColumnKind.INSTANT if zoned else ColumnKind.WALL_TIME

    def around(self, first: datetime | None, last: datetime) -> list[ColumnElement[bool]]:
        """Returns conditions that select at least the rows whose stored value reads from `first` to `last`.

        Text is narrowed by its date alone.
        """
        as_text = self.holds is ColumnKind.TEXT
        since = [self.stored >= (str(first.date()) if as_text else first)] if first else []
        return [*since, self.stored <= (str(last.date() + timedelta(days=1)) if as_text else last), *self.only]

    def _zones(self, url: URL) -> tuple[str, str]:
        if self.dialect == "sqlite":
            return "UTC", "UTC"
        found = self.connection.exec_driver_sql(_ZONES[self.dialect]).one()
        if self.dialect == "postgresql":
            return found[0], server_zone(url)
        session, server = (f"SYSTEM ({found[2]})" if name == "SYSTEM" else name for name in found[:2])
        return session, server

    def _column(self, name: str) -> Column[Any]:
        if name not in self.table.c:
            raise Refusal(
                "unknown_column",
                f"{self.table.name} has no column {quoted(name)}. It has {', '.join(self.table.c.keys())}.",
                column=name,
            )
        return self.table.c[name]

    def _equals(self, column: Column[Any], value: str) -> ColumnElement[bool]:
        # PostgreSQL compares no text with a number or an enum; the other two convert it themselves.
        return (cast(column, String) if self.dialect == "postgresql" else type_coerce(column, String)) == value


def read_value(value: object) -> datetime | None:
    """Reads a stored value as a datetime, which is naive for a wall time. Returns None if it is no time at all."""
    if isinstance(value, str) and ":" in value:
        try:
            return datetime.fromisoformat(value.strip())
        except ValueError:
            return None
    return value if isinstance(value, datetime) else None


@contextmanager
def open_target(address: Address, *, write: bool = False) -> Iterator[Target]:
    """Connects to another application's table for the block, read-only unless `write` is set.

    Whatever is not committed inside the block is rolled back.
    """
    with connect_to(address.url, write=write) as (connection, url):
        yield Target(connection, url, address)
