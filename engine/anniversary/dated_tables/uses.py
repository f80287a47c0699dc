"""Which events have used a value, or wait for one."""

from collections.abc import Collection, Iterator, Mapping
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import Connection, func, select, text

from engine.anniversary.event import Obstacle
from engine.anniversary.history.packing import notes_in
from engine.anniversary.history.records import IS_DONE
from engine.anniversary.steps.table_reads import ValueKey, values_in
from engine.anniversary.tables import OUTSTANDING, events, table_uses
from engine.store import bulk

_CAUSES_READ_AT_MOST = 200


class Use(NamedTuple):
    """A value as a done event read it."""

    policy_id: str
    effective_date: date
    key: ValueKey
    value: Decimal


def note_uses(connection: Connection, used: Collection[tuple[str, date, date]]) -> None:
    """Records, by table, which days' values the events of an effective date have read."""
    if used:
        dates = table_uses.c.effective_date.in_({effective_date for *_, effective_date in used})
        noted = {tuple(row) for row in connection.execute(select(table_uses).where(dates))}
        bulk.insert(connection, table_uses, table_uses.c.keys(), [each for each in used if each not in noted])


def uses_of(connection: Connection, table: str, keys: Collection[ValueKey]) -> Iterator[Use]:
    """Finds the done events that read any of these values of one table. It reads only the dates that may have some."""
    if not (days := {key.day for key in keys}):
        return
    noted = select(table_uses.c.day, table_uses.c.effective_date).where(
        table_uses.c.table_name == table, table_uses.c.day.between(min(days), max(days))
    )
    for effective_date in sorted({date_ for day, date_ in connection.execute(noted) if day in days}):
        theirs = events.c.effective_date == effective_date, IS_DONE, events.c.inputs.contains('"tables"')
        for policy_id, inputs in bulk.stream(connection, select(events.c.policy_id, events.c.inputs).where(*theirs)):
            read = values_in(notes_in(inputs).get("tables", {}))
            yield from (Use(policy_id, effective_date, key, value) for key, value in read.items() if key in keys)


def awaited(connection: Connection) -> Mapping[date, set[ValueKey]]:
    """The values that events wait for, by the events' date. Those with one cause lack the same, so one is read."""
    waiting = text(OUTSTANDING), events.c.obstacle == Obstacle.TABLE.value
    causes = select(events.c.effective_date, func.min(events.c.policy_id)).where(*waiting)
    causes = causes.group_by(events.c.effective_date, events.c.error).order_by(events.c.effective_date)
    found: dict[date, set[ValueKey]] = {}
    for day, policy_id in connection.execute(causes.limit(_CAUSES_READ_AT_MOST)).all():
        one = events.c.policy_id == policy_id, events.c.effective_date == day, events.c.obstacle == Obstacle.TABLE.value
        for inputs in connection.scalars(select(events.c.inputs).where(*one)):
            lacks = notes_in(inputs)["awaits"]
            found.setdefault(day, set()).update(
                ValueKey(table, name, date.fromisoformat(on)) for table, name, on in lacks
            )
    return found
