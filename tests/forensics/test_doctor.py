from datetime import UTC, datetime

from tests.support.campaigns import AT_NINE, NINE, creation, mail, people


def kinds(co):
    return {each["kind"] for each in co.json("doctor", status=None)["findings"]}


def test_it_shows_each_clock_and_each_pending_job_on_both(co, relay):
    co.configure(mail=mail(relay))
    co.travel("2025-03-21T05:00Z", frozen=True)
    co.vade(*creation(co, people(1)), *AT_NINE)
    found = co.json("doctor", status=1)
    assert (found["session_zone"], found["server_zone"]) == ("UTC", "Pacific/Auckland" if co.postgresql_url else "UTC")
    assert [found["pending"][-1][name] for name in ("next_utc", "next_local", "seconds_until_due")] == [
        NINE,
        "2025-03-21T09:00:00+03:00",
        3600,
    ]
    assert kinds(co) == {"skew"}
    co.travel("2099-01-01T00:00Z")
    assert kinds(co) == {"skew", "overdue", "stale_zone_rules"}


def test_clocks_that_agree_are_no_finding(lite):
    lite.travel(datetime.now(UTC).isoformat())
    assert "skew" not in kinds(lite)
