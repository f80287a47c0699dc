"""Listing the dated tables and their versions, and comparing two versions."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Text, cast, func, select, tuple_

from engine.anniversary.book import Book
from engine.anniversary.dated_tables.uses import awaited
from engine.anniversary.dated_tables.values import table_name
from engine.anniversary.steps.table_reads import ValueKey
from engine.anniversary.tables import table_loads, table_values
from engine.errors import Refusal
from engine.store import bulk
from engine.store.paging import Listing, QueryListing, by_name, one_by_one
from engine.text import quoted


class Version(NamedTuple):
    """A row of `table_loads`: one load that changed a table."""

    load: int
    """Counts the loads of all tables."""
    table_name: str
    version: int
    """Counts those of its own."""
    loaded_at: datetime
    loaded_by: str
    file: str
    added: int
    corrected: int
    first_day: date
    last_day: date


@dataclass(frozen=True, slots=True)
class TableSummary:
    table: str
    version: int | None
    """None for a table that events wait for, and that has never been loaded."""
    values: int
    first_day: date | None
    last_day: date | None
    loaded_at: datetime | None
    awaited: list[ValueKey]


class DatedValue(NamedTuple):
    date: date
    name: str
    value: Decimal
    version: int
    """The version that gave it this value."""


class Change(NamedTuple):
    date: date
    name: str
    old: Decimal | None
    new: Decimal | None


@dataclass(frozen=True, slots=True)
class TableComparison:
    table: str
    old_version: int
    new_version: int
    changes: list[Change]
    """Corrections first."""


def list_tables(book: Book) -> list[TableSummary]:
    loads = table_loads.c
    query = select(
        loads.table_name,
        func.max(loads.version),
        func.sum(loads.added),
        func.min(loads.first_day),
        func.max(loads.last_day),
        func.max(loads.loaded_at),
    )
    with book.db.reading() as connection:
        loaded = {name: rest for name, *rest in connection.execute(query.group_by(loads.table_name))}
        lacking = still_awaited(connection)
    found = []
    for name in sorted({*loaded, *(key.table for key in lacking)}):
        version, values, first, last, loaded_at = loaded.get(name, (None, 0, None, None, None))
        found.append(
            TableSummary(
                name, version, int(values), first, last, loaded_at, [key for key in lacking if key.table == name]
            )
        )
    return found


def still_awaited(connection: Connection) -> list[ValueKey]:
    """What events are waiting for and has not been loaded, oldest first."""
    keys = {key for each in awaited(connection).values() for key in each}
    return sorted(keys - loaded_among(connection, keys), key=lambda key: (key.day, key))


def loaded_among(connection: Connection, keys: set[ValueKey]) -> set[ValueKey]:
    found: set[ValueKey] = set()
    for table in {key.table for key in keys}:
        names, days = zip(*((key.name, key.day) for key in keys if key.table == table), strict=True)
        within = table_values.c.name.in_(set(names)), table_values.c.day.between(min(days), max(days))
        found |= {ValueKey(table, each.name, each.date) for each in current_values(connection, table, *within)}
    return found & keys


def versions_of(book: Book, table: str) -> list[Version]:
    """Oldest first."""
    with book.db.reading() as connection:
        return _versions(connection, table_name(table))


def values_of(
    book: Book,
    table: str,
    *,
    version: int | None = None,
    name: str | None = None,
    first: date | None = None,
    last: date | None = None,
) -> list[DatedValue]:
    """A table's values in one version, by default its latest."""
    table = table_name(table)
    with book.db.reading() as connection:
        conditions = [
            table_values.c.load <= _load_of(_versions(connection, table), version),
            table_values.c.day.between(first or date.min, last or date.max),
            *([table_values.c.name == name] if name else []),
        ]
        return sorted(current_values(connection, table, *conditions))


def listed_values(book: Book, table: str, text: str) -> Listing[DatedValue]:
    """A table's latest values, newest first. Each word of `text` must start the name or the date."""
    stored, later = table_values.c, table_values.alias("later").c
    same = later.table_name == stored.table_name, later.name == stored.name, later.day == stored.day
    query = select(stored.day, stored.name, stored.value, table_loads.c.version)
    query = query.join(table_loads, table_loads.c.load == stored.load).where(
        stored.table_name == table, stored.load == select(func.max(later.load)).where(*same).scalar_subquery()
    )
    for word in text.split():
        query = query.where(
            stored.name.istartswith(word, autoescape=True) | cast(stored.day, Text).startswith(word, autoescape=True)
        )
    records = one_by_one(lambda row: DatedValue(row.day, row.name, Decimal(row.value), row.version))
    return QueryListing(
        book.db, query, tuple_(stored.day, stored.name), records, True, by_name(stored.day, stored.name)
    )


def compare_versions(book: Book, table: str, old: int | None = None, new: int | None = None) -> TableComparison:
    """By default `new` is the latest version, and `old` the one before `new`. Version 0 is the empty table."""
    table = table_name(table)
    with book.db.reading() as connection:
        versions = _versions(connection, table)
        new = len(versions) if new is None else new
        old = max(new - 1, 0) if old is None else old
        loads = _load_of(versions, old), _load_of(versions, new)
        between = versions[min(old, new) : max(old, new)]
        days = table_values.c.day.between(
            min((each.first_day for each in between), default=date.max),
            max((each.last_day for each in between), default=date.min),
        )
        before, after = (
            {
                (each.date, each.name): each.value
                for each in current_values(connection, table, days, table_values.c.load <= load)
            }
            for load in loads
        )
    changes = [
        Change(*key, before.get(key), after.get(key)) for key in before | after if before.get(key) != after.get(key)
    ]
    return TableComparison(table, old, new, sorted(changes, key=lambda each: (None in each, each.date, each.name)))


def current_values(connection: Connection, table: str, *conditions: ColumnElement[bool]) -> Iterator[DatedValue]:
    """Of the stored values that meet the conditions, yields the last for each name and day."""
    query = select(*table_values.c["day", "name", "value"], table_loads.c.version)
    query = query.join(table_loads, table_loads.c.load == table_values.c.load)
    query = query.where(table_values.c.table_name == table, *conditions).order_by(table_values.c.load)
    latest = {(day, name): (value, version) for day, name, value, version in bulk.stream(connection, query)}
    return (DatedValue(day, name, Decimal(value), version) for (day, name), (value, version) in latest.items())


def _versions(connection: Connection, table: str) -> list[Version]:
    query = select(table_loads).where(table_loads.c.table_name == table).order_by(table_loads.c.version)
    if not (found := list(map(Version._make, connection.execute(query)))):
        names = connection.scalars(select(table_loads.c.table_name).distinct().order_by(table_loads.c.table_name)).all()
        there_are = f"There are: {', '.join(names)}." if names else "`vade table load` loads one."
        raise Refusal("unknown_table", f"No table {quoted(table)} has been loaded. {there_are}", table=table)
    return found


def _load_of(versions: list[Version], version: int | None) -> int:
    if version is not None and not 0 <= version <= len(versions):
        table = versions[0].table_name
        raise Refusal(
            "unknown_version", f"{table} has no version {version}. Its latest is {len(versions)}.", table=table
        )
    return 0 if version == 0 else versions[(version or 0) - 1].load
