"""Changing a campaign that is due, held or part sent."""

from tests.support.campaigns import AT_NINE, NINE, creation, deliveries, mail, people, reach, show
from tests.support.company import BECAUSE
from tests.support.servers import eventually

DAILY = "--zone", "Europe/Istanbul", "--cron", "0 9 * * *"


def update(co, *options, rows=None):
    listed = ("--recipients", co.write_rows("new.csv", rows)) if rows else ()
    co.vade("campaign", "update", "news", *options, *listed, *BECAUSE)


def test_a_recipient_who_moves_zone_does_not_get_the_day_twice(co, relay):
    def rows(**zones):
        return [{"email": f"{name}@example.org", "name": name, "zone": zone} for name, zone in zones.items()]

    co.configure(mail=mail(relay))
    co.vade(*creation(co, rows(mover="Europe/Istanbul", stayer="Europe/London")), *DAILY, "--recipient-local")
    co.travel(NINE)
    with co.engine():
        eventually(relay.count)
        update(co, rows=rows(mover="Europe/London", stayer="Europe/London"))
        co.travel("2025-03-21T09:00Z")
        eventually(lambda: [each["state"] for each in show(co)["occurrences"]] == ["finished"] * 2)
    assert relay.count() == {"mover@example.org": 1, "stayer@example.org": 1}
    co.vade("verify")


def test_what_is_owed_outlives_a_change_of_zone(co, relay):
    co.configure(mail=mail(relay))
    co.vade(*creation(co, people(2)), *DAILY)
    co.travel("2025-03-21T12:00Z")
    update(co, "--zone", "Europe/London")
    assert (show(co)["state"], show(co)["send_at_utc"]) == ("held", "2025-03-22T09:00:00Z")
    co.vade("campaign", "release", "news", *BECAUSE)
    with co.engine():
        reach(co, "scheduled")
    assert relay.count() == dict.fromkeys(people(2), 1)


def test_a_new_time_strands_neither_the_failed_nor_one_in_flight(co, relay):
    failed, sent, in_flight, later, newcomer = people(5)
    co.configure(mail=mail(relay, connections=1))
    co.vade(*creation(co, people(4)), *AT_NINE)
    relay.data_replies, relay.stall_after = {failed: ["554 not now"]}, 1
    co.travel(NINE)
    with co.engine():
        assert relay.stalled.wait(30)
        update(co, "--at", "2025-03-21 11:00")
        relay.stall_after = None
        reach(co, "scheduled")
        update(co, rows=[{"email": email, "name": "Can"} for email in people(5)])
        co.vade("campaign", "retry", "news", *BECAUSE)
        reach(co, "scheduled")
        assert relay.count() == {failed: 1, sent: 1, in_flight: 1}
        co.travel("2025-03-21T08:00Z")
        reach(co, "finished")
    assert relay.count() == dict.fromkeys([failed, sent, in_flight, later, newcomer], 1)
    co.vade("verify")


def test_a_new_list_reaches_those_who_were_deferred(co, relay):
    kept, removed = people(2)
    co.configure(mail=mail(relay))
    co.vade(*creation(co, people(2)), *AT_NINE)
    relay.recipient_replies = {address: ["451 later"] for address in people(2)}
    co.travel(NINE, frozen=True)
    with co.engine():
        eventually(lambda: show(co)["counts"]["started"] == 2)
        update(co, "--subject", "Hi {{ city }}", rows=[{"email": kept, "name": "Can", "city": "Van"}])
        co.hurry(lambda: show(co)["state"] == "finished")
    assert (deliveries(co), relay.message_to(kept)["Subject"]) == ({kept: "accepted", removed: "suppressed"}, "Hi Van")
