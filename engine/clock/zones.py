"""IANA zones, from the tzdata package alone, so that every host has the same rules."""

import difflib
import re
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib import resources
from zoneinfo import ZoneInfo

import tzdata

from engine.errors import Refusal
from engine.text import folded, quoted

RULES_VERSION = f"{tzdata.__version__} ({tzdata.IANA_VERSION})"

_SUGGESTIONS = (
    "Europe/Istanbul", "Europe/London", "Europe/Berlin", "Europe/Athens", "America/New_York", "America/Chicago",
    "America/Denver", "America/Los_Angeles", "America/Sao_Paulo", "Asia/Dubai", "Asia/Karachi", "Asia/Kolkata",
    "Asia/Bangkok", "Asia/Shanghai", "Asia/Tokyo", "Australia/Sydney", "Pacific/Auckland",
)  # fmt: skip


@cache
def _names() -> frozenset[str]:
    """Returns the zone names that Vade accepts: places, and UTC.

    The rest of tzdata's list is fixed offsets and abbreviations, which follow nobody's law.
    """
    listed = resources.files("tzdata").joinpath("zones").read_text("utf-8").split()
    return frozenset(name for name in listed if "/" in name and not name.startswith("Etc/")) | {"UTC", "Etc/UTC"}


@cache
def zone(name: str) -> ZoneInfo:
    """The zone of that name, in any case. Its `key` is the name as IANA spells it."""
    if name not in _names():
        if spelling := next((each for each in _names() if each.lower() == folded(name)), None):
            return zone(spelling)
        raise Refusal(
            "unknown_zone", f"{quoted(name)} is not a time zone. Name a place, such as {_suggestion(name)}, or UTC."
        )
    with resources.files("tzdata.zoneinfo").joinpath(*name.split("/")).open("rb") as file:
        return ZoneInfo.from_file(file, key=name)


def _suggestion(name: str) -> str:
    year = datetime.now(UTC).year
    seasons = [(place, datetime(year, month, 15, tzinfo=zone(place))) for month in (1, 7) for place in _SUGGESTIONS]
    if found := re.fullmatch(r"(?:UTC|GMT)?\s*([+-])(\d\d?):?(\d\d)?", name, re.IGNORECASE):
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0)) * (-1 if found[1] == "-" else 1)
        matches = [place for place, moment in seasons if moment.utcoffset() == offset]
    else:
        matches = [place for place, moment in seasons if moment.tzname() == name.upper()]
        matches += [place for place in (*_SUGGESTIONS, *sorted(_names())) if place.lower().endswith("/" + name.lower())]
        matches += difflib.get_close_matches(name.title(), sorted(_names()), n=1, cutoff=0.8)
    return matches[0] if matches else _SUGGESTIONS[0]


def release(version: str) -> tuple[int, ...]:
    """Returns a version of the zone rules as numbers, so that two can be compared to find the newer."""
    return tuple(int(number) for number in re.findall(r"\d+", version.partition(" ")[0]))
