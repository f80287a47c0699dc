"""Which columns of a policy file a newer file has had too. Files of changes may come out of order."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date

from sqlalchemy import Connection, select

from engine.anniversary.policy import PolicyRow
from engine.anniversary.tables import file_columns
from engine.store import bulk

_EVERY_COLUMN = ""


class OvertakenColumns:
    """For a file with these columns, as of that day."""

    def __init__(self, connection: Connection, columns: Sequence[str], as_of: date) -> None:
        self._columns, self._as_of, self._newer = set(columns), as_of, defaultdict[str, set[str]](set)
        query = select(*file_columns.c["jurisdiction", "name"]).where(file_columns.c.as_of > as_of)
        for jurisdiction, name in connection.execute(query):
            self._newer[jurisdiction].add(name)

    def of(self, row: PolicyRow) -> set[str]:
        """Those in which the file is out of date about a policy."""
        newer = self._newer[row.jurisdiction] if self._as_of < row.last_file else set()
        return self._columns if self._as_of < row.cut_over or _EVERY_COLUMN in newer else self._columns & newer


def note_columns(connection: Connection, jurisdictions: Collection[str], columns: Collection[str], as_of: date) -> None:
    theirs = file_columns.c.jurisdiction.in_(jurisdictions), file_columns.c.name.in_(columns)
    connection.execute(file_columns.delete().where(*theirs, file_columns.c.as_of < as_of))
    rows = [{"jurisdiction": place, "name": name, "as_of": as_of} for place in jurisdictions for name in columns]
    bulk.insert_those_new(connection, file_columns, rows)
