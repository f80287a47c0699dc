from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.clock.recurrence import Recurrence
from engine.clock.walltime import Fold, Gap, utc_text
from engine.clock.zones import zone
from engine.errors import Refusal

# A zone, and noon UTC before one of its changes.
CHANGES = [
    ("America/New_York", "2026-03-07"),
    ("America/New_York", "2026-10-31"),
    ("America/Havana", "2026-03-07"),
    ("America/Havana", "2026-10-31"),
    ("Australia/Lord_Howe", "2026-04-03"),
    ("Australia/Lord_Howe", "2026-10-02"),
    ("Antarctica/Troll", "2026-10-24"),
    ("Pacific/Apia", "2011-12-28"),
]


def firings(cron, place, after, count, **choices):
    found = Recurrence(cron, place, **choices).after(datetime.fromisoformat(after))
    return [utc_text(firing.instant)[5:16] for firing in islice(found, count)]


def test_a_skipped_wall_time_runs_at_the_next_valid_minute_or_not_at_all():
    spring = "15 2 * * *", "America/New_York", "2026-03-07T12:00Z", 2
    assert firings(*spring) == ["03-08T07:00", "03-09T06:15"]
    assert firings(*spring, gap=Gap.SKIP) == ["03-09T06:15", "03-10T06:15"]


def test_a_repeated_wall_time_runs_once():
    autumn = "15 1 * * *", "America/New_York", "2026-10-31T12:00Z", 2
    assert firings(*autumn) == ["11-01T05:15", "11-02T06:15"]
    assert firings(*autumn, fold=Fold.SECOND) == ["11-01T06:15", "11-02T06:15"]


def test_starting_inside_the_second_pass_never_goes_back():
    assert firings("15 1 * * *", "America/New_York", "2026-11-01T06:05Z", 1) == ["11-02T06:15"]


def test_sunday_is_zero_or_seven():
    assert (
        firings("0 9 * * 0", "UTC", "2026-01-01T00:00Z", 1)
        == firings("0 9 * * 7", "UTC", "2026-01-01T00:00Z", 1)
        == ["01-04T09:00"]
    )


@settings(max_examples=60)
@given(st.sampled_from(CHANGES), st.sampled_from([0, 1, 2, 3, 23, None]), st.sampled_from([0, 15, 45]))
def test_firings_equal_a_minute_by_minute_walk(change, hour, minute):
    place, start = change[0], datetime.fromisoformat(change[1] + "T12:00Z")
    end, expected = start + timedelta(days=3), []
    highest = start.astimezone(zone(place)).replace(tzinfo=None)
    for instant in (start + timedelta(minutes=n) for n in range(1, 3 * 1440)):
        wall = instant.astimezone(zone(place)).replace(tzinfo=None)
        newly_passed = (highest + timedelta(minutes=n) for n in range(1, (wall - highest) // timedelta(minutes=1) + 1))
        if wall.minute == minute if hour is None else any((w.hour, w.minute) == (hour, minute) for w in newly_passed):
            expected.append(instant)
        highest = max(highest, wall)
    found = Recurrence(f"{minute} {'*' if hour is None else hour} * * *", place).after(start)
    assert list(takewhile(lambda instant: instant < end, (firing.instant for firing in found))) == expected


@pytest.mark.parametrize(
    ("name", "suggested"),
    [
        ("+03:00", "Europe/Istanbul"),
        ("UTC-5", "America/New_York"),
        ("CET", "Europe/Berlin"),
        ("istanbul", "Istanbul"),
        ("Etc/GMT-3", "Europe/"),
        ("../../etc/passwd", "Europe/"),
    ],
)
def test_what_is_not_a_place_is_refused_with_a_suggestion(name, suggested):
    with pytest.raises(Refusal, match=suggested):
        zone(name)


@pytest.mark.parametrize("cron", ["@daily", "0 9 * *", "0 0 9 * * *", "61 9 * * *", "0 9 31 2 *"])
def test_a_bad_schedule_is_refused(cron):
    with pytest.raises(Refusal, match="five fields"):
        Recurrence(cron, "UTC").after(datetime.now(UTC))


def test_the_command_shows_both_clocks_without_a_config(lite):
    (lite.folder / "config.toml").unlink()
    shown = lite.json("clock", "next", "--zone", "Asia/Kolkata", "--at", "2027-01-04 09:00")
    assert shown == [{"utc": "2027-01-04T03:30:00Z", "local": "2027-01-04T09:00:00+05:30"}]
    assert "offset" in lite.vade("clock", "next", "--zone", "UTC", "--at", "2027-01-04 09:00+03:00", status=2).err
