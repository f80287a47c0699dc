"""What falls due in the next 24 hours, and whether any zone in use changes its offset in them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from engine.clock.zones import zone
from engine.job import BaseInstallation
from engine.store.clock import now

SPAN = timedelta(hours=24)
_STEP = timedelta(minutes=15)
_FIRINGS_AT_MOST = 24 * 60


class Shift(NamedTuple):
    zone: str
    at: datetime
    before: str
    after: str


@dataclass(frozen=True, slots=True)
class DayAhead:
    now: datetime
    start: datetime
    """The whole hour before `now`."""
    firings: dict[str, list[datetime]]
    """By job, the soonest first."""
    paused: set[str]
    """Those of them that will not fire unless they are resumed."""
    shifts: list[Shift]


def day_ahead(installation: BaseInstallation) -> DayAhead:
    firings, zones = dict[str, list[datetime]](), set(installation.config.zones)
    with installation.db.reading() as connection:
        instant = now(connection)
        start = instant.replace(minute=0, second=0, microsecond=0)
        for name, schedule in (
            each for job in installation.jobs for each in job.upcoming(connection, instant, start + SPAN)
        ):
            coming = (each.instant for each in islice(schedule.after(instant), _FIRINGS_AT_MOST))
            if soon := list(takewhile(lambda due: due < start + SPAN, coming)):
                firings[name] = sorted([*firings.get(name, ()), *soon])
                zones.add(schedule.zone)
        paused = {each.job for job in installation.jobs for each in job.pending(connection, instant) if each.paused}
    shifts = [shift for name in sorted(zones) for shift in _shifts(name, start)]
    return DayAhead(instant, start, dict(sorted(firings.items(), key=lambda each: each[1][0])), paused, shifts)


def _shifts(name: str, start: datetime) -> Iterator[Shift]:
    steps = (start + step * _STEP for step in range(SPAN // _STEP + 1))
    for (_, before), (at, after) in pairwise((each, f"{each.astimezone(zone(name)):%z}") for each in steps):
        if before != after:
            yield Shift(name, at, before, after)
