"""Looking values up for events, as the tables stood when their chunk was read."""

import re
from datetime import date
from decimal import Decimal

from sqlalchemy import select

from engine.anniversary.steps.table_reads import Found
from engine.anniversary.tables import table_values
from engine.errors import Refusal, VadeError
from engine.store.database import Database
from engine.text import quoted

_KEPT_AT_MOST = 100_000


def table_name(given: str) -> str:
    """Case does not matter in a table's name."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,39}", given):
        raise Refusal(
            "bad_value",
            f"{quoted(given)} will not do as a table's name. Use up to 40 letters, digits, _ and -, like cpi.",
        )
    return given.lower()


class TablesAsLoaded:
    """The dated tables as one load left them. That never changes, so a process keeps what it has looked up."""

    def __init__(self, db: Database, load: int) -> None:
        self._db, self._load = db, load
        self._known: dict[tuple[str, str, date], Found | None] = {}
        self.outage: VadeError | None = None
        """Set if the database failed under a step, which may have caught that. It is no fault of the policy's."""

    def latest(self, table: str, name: str, day: date) -> Found | None:
        """The value of that day, or else of the latest before it."""
        try:
            return self._known[table, name, day]
        except KeyError:
            pass
        query = select(table_values.c.value, table_values.c.day).where(
            table_values.c.table_name == table,
            table_values.c.name == name,
            table_values.c.day <= day,
            table_values.c.load <= self._load,
        )
        try:
            with self._db.reading() as connection:
                row = connection.execute(
                    query.order_by(table_values.c.day.desc(), table_values.c.load.desc()).limit(1)
                ).first()
        except VadeError as error:
            self.outage = error
            raise
        if len(self._known) > _KEPT_AT_MOST:
            self._known.clear()
        found = self._known[table, name, day] = Found(Decimal(row.value), row.day) if row else None
        return found

    def exact(self, table: str, name: str, day: date) -> Found | None:
        found = self.latest(table, name, day)
        return found if found and found.day == day else None

    def raise_any_outage(self) -> None:
        if outage := self.outage:
            self.outage = None
            raise outage
