from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.calendars.anniversaries import AnniversaryCalendar, day_key
from engine.calendars.todays import Todays
from engine.config import Config
from engine.config.anniversary import Cycle, MissingDay, Roll
from engine.errors import Refusal
from tests.support.company import policy, product


def calendar(cycle="annual", holidays="TR", **rule):
    document = {
        "path": "config.toml",
        "business": {"name": "x", "zone": "UTC"},
        "jurisdictions": {"J": {"zone": "UTC", "holidays": holidays}},
        "products": {"p": {"plan": "endowment", "currency": "TRY", "cycle": cycle, "calendar": [rule]}},
    }
    return AnniversaryCalendar(Config.model_validate(document))


@pytest.mark.parametrize(
    ("issued", "number", "rule", "expected"),
    [
        ("2024-02-29", 1, {}, "2025-02-28"),
        ("2024-02-29", 4, {}, "2028-02-29"),
        ("2024-02-29", 1, {"missing_day": "next_day"}, "2025-03-01"),
        ("2024-02-29", 1, {"missing_day": "next_business_day"}, "2025-03-03"),
        ("2024-01-31", 2, {"cycle": "monthly"}, "2024-03-31"),
        ("2024-10-29", 1, {"roll": "following"}, "2025-10-30"),
        ("2024-10-29", 1, {"roll": "preceding"}, "2025-10-28"),  # a half day is a business day
        ("2024-05-31", 1, {"roll": "modified_following"}, "2025-05-30"),
        ("2024-07-04", 1, {"roll": "following", "holidays": "US"}, "2025-07-07"),
    ],
)
def test_the_missing_day_rule_applies_and_then_the_roll(issued, number, rule, expected):
    assert str(calendar(**rule).schedule("p", "J", date.fromisoformat(issued)).effective_date(number)) == expected


@settings(max_examples=40)
@given(
    st.sampled_from(Cycle),
    st.sampled_from(MissingDay),
    st.sampled_from(Roll),
    st.dates(date(2019, 1, 1), date(2024, 12, 31))
    | st.sampled_from([date(2020, 2, 29), date(2021, 8, 31), date(2022, 1, 1)]),
)
def test_asking_by_date_finds_each_anniversary_exactly_once(cycle, missing_day, roll, issued):
    rules = calendar(cycle, missing_day=missing_day, roll=roll)
    schedule = rules.schedule("p", "J", issued)
    days = [issued + timedelta(days=n) for n in range(800)]
    found = {day: number for day in days if (number := schedule.number_on(day))}
    assert list(found.values()) == list(range(1, len(found) + 1))
    assert schedule.effective_date(len(found) + 1) > days[-1]
    assert all(day_key(cycle, issued.month, issued.day) in rules.day_keys(day) for day in found)


def test_the_united_kingdom_needs_a_nation():
    with pytest.raises(Refusal, match="GB-ENG"):
        calendar(holidays="GB", roll="following").schedule("p", "J", date(2020, 1, 1)).effective_date(1)


def test_the_four_todays():
    todays = Todays.at(datetime(2027, 2, 1, 21, 30, tzinfo=UTC), "Europe/Istanbul", closed_through=date(2026, 12, 31))
    assert (todays.calendar, todays.accounting, todays.recovery) == (date(2027, 2, 2), date(2027, 1, 31), None)
    rerun = todays.running(date(2027, 1, 5))
    assert (rerun.effective, rerun.recovery) == (date(2027, 1, 5), date(2027, 1, 5))


def test_due_lists_each_generation_under_its_own_rule(co):
    co.configure(product(calendar=[{"issued_before": date(2018, 1, 1)}, {"missing_day": "next_business_day"}]))
    co.load(policy("OLD", issue_date="2016-02-29"), policy("NEW", issue_date="2020-02-29"), as_of="2025-02-01")
    due = {
        day: [row["policy_id"] for row in co.json("calendar", "due", "--date", day)]
        for day in ("2025-02-28", "2025-03-01", "2025-03-03")
    }
    assert due == {"2025-02-28": ["OLD"], "2025-03-01": [], "2025-03-03": ["NEW"]}
    assert "2025-02 has no day 29" in co.json("policy", "show", "NEW")["next_anniversary"]["rule"]
