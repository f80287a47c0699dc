"""Which columns of a policy file a newer file has had too. Files of changes may come out of order."""

from collections.abc import Collection, Sequence
from datetime import date

from sqlalchemy import Connection, select

from engine.anniversary.tables import file_columns
from engine.store import bulk

_EVERY_COLUMN = ""


def overtaken_columns(connection: Connection, columns: Sequence[str], as_of: date) -> frozenset[str]:
    newer = set(connection.scalars(select(file_columns.c.name).where(file_columns.c.as_of > as_of)))
    return frozenset(columns if _EVERY_COLUMN in newer else newer)


def note_columns(connection: Connection, columns: Collection[str], as_of: date) -> None:
    connection.execute(file_columns.delete().where(file_columns.c.name.in_(columns), file_columns.c.as_of < as_of))
    bulk.insert_those_new(connection, file_columns, [{"name": name, "as_of": as_of} for name in columns])
