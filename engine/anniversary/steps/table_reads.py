"""The values that one event reads from dated tables."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from engine.anniversary.event import MissingFact, Obstacle
from engine.anniversary.plans.plan import StepFailure

MAX_READS = 5000


class ValueKey(NamedTuple):
    table: str
    name: str
    day: date

    def __str__(self) -> str:
        return f"{self.name} of {self.day} in {self.table}"


class Found(NamedTuple):
    value: Decimal
    day: date
    """The day that was asked for or, in a dry run of the future, an earlier one that stands in for it."""


Lookup = Callable[[str, str, date], Found | None]
Recorded = Mapping[str, Mapping[str, Mapping[str, object]]]
"""What an event stores of its reads: values by table, day and name."""


class TableReads:
    """A value that is missing stays noted, so the event waits even if a step catches the exception."""

    __slots__ = ("_lookup", "found", "missing")

    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self.found: dict[tuple[str, str, date], Found] = {}
        self.missing: set[ValueKey] = set()

    def read(self, table: str, name: str, day: date) -> Decimal:
        if (found := self.found.get(key := (table, name, day))) is None:
            if len(self.found) + len(self.missing) >= MAX_READS:
                raise StepFailure(f"an event has a limit of {MAX_READS:,} values from tables")
            if (found := self._lookup(table, name, day)) is None:
                self.missing.add(ValueKey(*key))
                raise self.waiting()
            self.found[key] = found
        return found.value

    def waiting(self) -> MissingFact:
        return MissingFact(Obstacle.TABLE, lacking(self.missing))

    @property
    def recorded(self) -> Recorded:
        values: dict[str, dict[str, dict[str, object]]] = {}
        for (table, name, day), found in self.found.items():
            values.setdefault(table, {}).setdefault(day.isoformat(), {})[name] = found.value
        return values


def values_in(recorded: Recorded) -> dict[ValueKey, Decimal]:
    return {
        ValueKey(table, name, date.fromisoformat(day)): Decimal(str(value))
        for table, days in recorded.items()
        for day, values in days.items()
        for name, value in values.items()
    }


def lacking(keys: Iterable[ValueKey], days_at_most: int = 12) -> str:
    """Names missing values, as in `the table prices lacks AAA, BBB on 2026-06-09`."""
    names = defaultdict[str, dict[date, list[str]]](dict)
    for table, name, day in sorted(keys):
        names[table].setdefault(day, []).append(name)
    said = []
    for table, by_day in names.items():
        days = [f"{', '.join(by_day[day])} on {day}" for day in sorted(by_day)]
        more = [f"more on {len(days) - days_at_most:,} later days"] if days[days_at_most:] else []
        said.append(f"the table {table} lacks {'; '.join([*days[:days_at_most], *more])}")
    return ", and ".join(said)
