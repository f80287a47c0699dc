"""Schedules in a zone: by cron, or once."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from cronsim import CronSim, CronSimError

from engine.clock.walltime import Firing, Fold, Gap, parse_wall, passes, resolve
from engine.clock.zones import zone
from engine.errors import Refusal
from engine.text import quoted

_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_WEEKDAY_NUMBERS = {text: number for number, name in enumerate(_WEEKDAYS) for text in (name, str(number))}


def _walls(expression: str, start: datetime) -> CronSim:
    """The wall times of a cron line. A range of weekdays may run over the week's end, like SAT-SUN or FRI-MON."""
    *others, weekdays = expression.split()
    ranges = []
    for term in weekdays.upper().split(","):
        first, last = (_WEEKDAY_NUMBERS.get(each) for each in term.partition("-")[::2])
        wraps = first is not None and last is not None and first > last
        ranges.append(f"{first}-6,0-{last}" if wraps else term)
    return CronSim(" ".join([*others, ",".join(ranges)]), start)


def check_cron(expression: str) -> None:
    advice = 'It takes five fields (minute, hour, day, month, weekday), such as "0 9 * * 1-5".'
    if len(expression.split()) != 5:
        raise Refusal("bad_value", f"{quoted(expression)} is not a cron schedule. {advice}")
    try:
        next(_walls(expression, datetime(2000, 1, 1)))
    except CronSimError as error:
        raise Refusal(
            "bad_value", f"{quoted(expression)} is not a cron schedule: {str(error).lower()}. {advice}"
        ) from None
    except StopIteration:
        raise Refusal("bad_value", f"The schedule {quoted(expression)} never fires. {advice}") from None


@dataclass(frozen=True, slots=True)
class Recurrence:
    cron: str
    zone: str
    gap: Gap = Gap.NEXT_VALID
    fold: Fold = Fold.FIRST

    def __post_init__(self) -> None:
        zone(self.zone)
        check_cron(self.cron)

    def after(self, instant: datetime) -> Iterator[Firing]:
        """Yields the firings later than `instant`, in order. Wall times that a gap sends to one instant fire once."""
        for firing in self._from(instant):
            if firing.instant > instant:
                instant = firing.instant
                yield firing

    def _from(self, instant: datetime) -> Iterator[Firing]:
        # cronsim sees naive times only, so none of its own ideas about gaps and folds apply.
        # Starting a day early covers the largest jump that any zone has made.
        start = instant.astimezone(zone(self.zone)).replace(tzinfo=None) - timedelta(hours=25)
        walls = _walls(self.cron, start)
        if len(walls.hours) < 24:
            yield from filter(None, (resolve(wall, self.zone, self.gap, self.fold) for wall in walls))
            return
        # A schedule for every hour follows real time: nothing in a gap, and both passes of a fold.
        second_passes: deque[Firing] = deque()
        for found in filter(None, (passes(wall, self.zone) for wall in walls)):
            while second_passes and second_passes[0].instant < found[0].instant:
                yield second_passes.popleft()
            yield found[0]
            second_passes.extend(found[1:])


@dataclass(frozen=True, slots=True)
class Once:
    wall: datetime
    zone: str
    gap: Gap = Gap.NEXT_VALID
    fold: Fold = Fold.FIRST

    def after(self, instant: datetime) -> Iterator[Firing]:
        if (firing := resolve(self.wall, self.zone, self.gap, self.fold)) and firing.instant > instant:
            yield firing


def schedule_of(zone_name: str, at: str | None, cron: str | None, gap: Gap, fold: Fold) -> Once | Recurrence:
    zone(zone_name)
    if at is not None and cron is None:
        return Once(parse_wall(at), zone_name, gap, fold)
    if cron is not None and at is None:
        return Recurrence(cron, zone_name, gap, fold)
    raise Refusal("conflicting_options", advice="Give either $at or $cron.")
