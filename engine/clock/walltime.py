"""Converts what a wall clock shows to an instant, by rules for the times that clocks skip (gaps) or repeat (folds)."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum

from engine.clock.zones import zone
from engine.errors import Refusal
from engine.text import quoted

YEARS = range(1900, 2200)


class Gap(StrEnum):
    """What becomes of a wall time that the clocks skip."""

    NEXT_VALID = "next_valid"
    SKIP = "skip"


class Fold(StrEnum):
    """Which pass counts, of a wall time that the clocks repeat."""

    FIRST = "first"
    SECOND = "second"


@dataclass(frozen=True, slots=True)
class Firing:
    """One occurrence of a wall time in a zone, with the instant at which it falls.

    `wall`, `zone` and `fold` identify it. `instant` follows from them, and moves if the zone's law does.
    """

    wall: datetime
    zone: str
    fold: int
    instant: datetime

    @property
    def local(self) -> datetime:
        return self.instant.astimezone(zone(self.zone))


def passes(wall: datetime, zone_name: str) -> list[Firing]:
    """Returns each occurrence of `wall` in a zone: none in a gap, two in a fold, and otherwise one."""
    place = zone(zone_name)
    first, second = (wall.replace(tzinfo=place, fold=fold).astimezone(UTC) for fold in (0, 1))
    if first > second:
        return []
    instants = [first] if first == second else [first, second]
    return [Firing(wall, zone_name, fold, instant) for fold, instant in enumerate(instants)]


def resolve(wall: datetime, zone_name: str, gap: Gap = Gap.NEXT_VALID, fold: Fold = Fold.FIRST) -> Firing | None:
    """Returns the one occurrence of `wall` that `gap` and `fold` choose, or None if it is skipped."""
    if found := passes(wall, zone_name):
        return found[0] if fold is Fold.FIRST else found[-1]
    if gap is Gap.SKIP:
        return None
    later = wall.replace(second=0)
    while not (found := passes(later, zone_name)):
        later += timedelta(minutes=1)
    return Firing(wall, zone_name, 0, found[0].instant)


def local_date(instant: datetime, zone_name: str) -> date:
    return instant.astimezone(zone(zone_name)).date()


def start_of(day: date, zone_name: str) -> datetime:
    midnight = resolve(datetime(day.year, day.month, day.day), zone_name)
    assert midnight
    return midnight.instant


def parse_wall(text: str) -> datetime:
    wall = _parse(text, '"2027-01-04 09:00"')
    if wall.tzinfo:
        raise Refusal(
            "bad_value",
            f"{quoted(text)} has an offset. Give the time as the wall clock shows it; the zone does the rest.",
        )
    return wall


def parse_instant(text: str) -> datetime:
    instant = _parse(text, "2027-01-04T06:00:00Z")
    if not instant.tzinfo:
        raise Refusal("bad_value", f"{quoted(text)} has no offset, so it is no instant. End it with Z for UTC.")
    return instant.astimezone(UTC)


def _parse(text: str, example: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        moment = None
    if moment is None or ":" not in text or moment.year not in YEARS:
        raise Refusal("bad_value", f"{quoted(text)} is not a date and time. Write it like {example}.")
    return moment


def utc_text(instant: datetime) -> str:
    return f"{instant.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def parse_date(text: str) -> date:
    try:
        if len(text) == 10 and (day := date.fromisoformat(text)).year in YEARS:
            return day
    except ValueError:
        pass
    raise Refusal("bad_value", f"{quoted(text)} is not a date. Write it like 2027-01-04.")
