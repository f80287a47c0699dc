import shutil
from pathlib import Path

import tzdata

from tests.support.campaigns import AT_NINE, NINE, creation, mail, people, reach, show
from tests.support.company import BECAUSE, ROOT
from tests.support.servers import eventually


def stages(co):
    return [(each["occurrence"][5:16], each["state"]) for each in reversed(show(co)["occurrences"])]


def test_it_goes_at_its_instant_and_not_a_second_before(co, relay):
    co.configure(mail=mail(relay))
    co.vade(*creation(co, people(3)), *AT_NINE)
    co.travel("2025-03-21T05:59:59Z", frozen=True)
    with co.engine(), co.engine():
        eventually(lambda: len(co.json("status")["engines"]) == 2)
        assert (show(co)["seconds_until_due"], relay.received) == (1, [])
        co.travel(NINE, frozen=True)
        counts = reach(co, "finished")
    assert relay.count() == dict.fromkeys(people(3), 1)
    assert list(counts.values()) == [3, 3, 3, None, None, 0, 0, 0]


def test_holding_and_releasing_are_by_zone(co, relay):
    co.configure(mail=mail(relay))
    zones = {"tokyo": "Asia/Tokyo", "dubai": "Asia/Dubai", "istanbul": "Europe/Istanbul", "lisbon": "Europe/Lisbon"}
    co.vade(
        *creation(co, [{"email": f"{city}@example.org", "name": "A", "zone": zone} for city, zone in zones.items()]),
        *AT_NINE,
        "--recipient-local",
    )
    co.travel("2025-03-21T06:30Z")
    assert co.attention()[0]["kind"] == "overdue"
    with co.engine():
        eventually(lambda: [state for _, state in stages(co)] == ["held", "held", "finished"])
        co.vade("campaign", "release", "news", "--zone", "Asia/Dubai", *BECAUSE)
        eventually(lambda: [state for _, state in stages(co)] == ["held", "finished", "finished"])
        co.vade("campaign", "cancel", "news", "--held", *BECAUSE)
        assert (show(co)["state"], show(co)["send_at_utc"], show(co)["counts"]["scheduled"]) == (
            "scheduled",
            "2025-03-21T09:00:00Z",
            4,
        )
    assert list(relay.count()) == ["istanbul@example.org", "dubai@example.org"]


def test_a_release_after_days_of_downtime_sends_only_the_latest(co, relay):
    co.configure(mail=mail(relay))
    co.vade(*creation(co, people(1)), "--zone", "Europe/Istanbul", "--cron", "0 9 * * *")
    co.travel("2025-03-23T12:00Z")
    with co.engine():
        eventually(lambda: len(stages(co)) == 3)
        assert "2 older still held" in co.vade("campaign", "release", "news", *BECAUSE).out
        eventually(
            lambda: stages(co) == [("03-21 09:00", "held"), ("03-22 09:00", "held"), ("03-23 09:00", "finished")]
        )
    assert (len(relay.received), show(co)["send_at_utc"]) == (1, "2025-03-24T06:00:00Z")


def test_the_rest_of_one_interrupted_for_too_long_is_held(co, relay):
    co.configure(mail=mail(relay, connections=1))
    co.vade(*creation(co, people(4)), *AT_NINE)
    co.travel(NINE)
    relay.stall_after = 1
    with co.engine():
        assert relay.stalled.wait(30)
        co.vade("pause", "campaigns", *BECAUSE)
        relay.stall_after = None
        eventually(lambda: show(co)["counts"]["accepted"] == 2)
        co.travel("2025-03-21T07:05Z")
        co.vade("resume", "campaigns", *BECAUSE)
        assert reach(co, "held")["accepted"] == 2
        co.vade("campaign", "release", "news", *BECAUSE)
        reach(co, "finished")
    assert relay.count() == dict.fromkeys(people(4), 1)


def test_newer_zone_rules_move_a_pending_instant_and_older_ones_move_nothing_back(co, relay, monkeypatch):
    # A release in which Istanbul has gone over to Dubai's offset.
    newer = Path(
        shutil.copytree(
            Path(tzdata.__file__).parent,
            co.folder / "newer/tzdata",
            ignore=shutil.ignore_patterns("America", "__pycache__"),
        )
    )
    (newer / "__init__.py").write_text('__version__, IANA_VERSION = "2099.1", "2099a"\n')
    shutil.copy(newer / "zoneinfo/Asia/Dubai", newer / "zoneinfo/Europe/Istanbul")
    co.configure(mail=mail(relay))
    co.vade(*creation(co, people(1)), *AT_NINE)
    monkeypatch.setenv("PYTHONPATH", f"{newer.parent}:{ROOT}")
    engine = co.start("serve")
    eventually(lambda: show(co)["send_at_utc"] == "2025-03-21T05:00:00Z")
    co.kill(engine)
    (move,) = (row for row in co.export("audit") if row["action"] == "zone rules move")
    assert (move["subject"], move["detail"]["before"]) == ("news", NINE)
    with co.engine():
        assert eventually(co.attention)[0]["kind"] == "zone_rules"
        assert "older_zone_rules" in {each["kind"] for each in co.json("doctor", status=1)["findings"]}
        co.travel("2025-03-21T05:00Z")
        reach(co, "finished")
    assert (len(relay.received), len(stages(co))) == (1, 1)
