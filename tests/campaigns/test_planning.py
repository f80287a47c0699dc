import pytest

from tests.support.campaigns import AT_NINE, NINE, creation, deliveries, mail, people, reach, show
from tests.support.company import BECAUSE
from tests.support.servers import eventually


def test_a_dry_run_shows_firings_counts_and_a_sample_and_schedules_nothing(co, relay):
    co.configure(mail=mail(relay))
    co.vade("campaign", "suppress", "--file", co.write("registry.csv", "E-Mail\nP001@example.org\n"), *BECAUSE)
    rows = [*people(3), " P000@EXAMPLE.org ", "Gül <p002@example.org>"]
    plan = co.json(*creation(co, rows), "--zone", "Europe/Berlin", "--cron", "30 2 * * 0", "--dry-run")
    assert (plan["recipients"], plan["repeated"], plan["suppressed"], plan["sample"]["subject"]) == (
        3,
        2,
        1,
        "Selam Gül",
    )
    assert [(each["utc"], each["local"]) for each in plan["firings"][:2]] == [
        ("2025-03-23T01:30:00Z", "2025-03-23T02:30:00+01:00"),
        ("2025-03-30T01:00:00Z", "2025-03-30T03:00:00+02:00"),
    ]
    assert co.json("campaign", "list") == []


REFUSED = {
    "address": ({"rows": ["a@example.org", "not an address"]}, AT_NINE, 'row 3, column email, value "not an address"'),
    "smuggled header": ({"rows": ["a@example.org\nBcc: b@example.org"]}, AT_NINE, "row 2"),
    "column": ({"body": "{{ surname }}"}, AT_NINE, "'surname' is undefined. The columns are email, name"),
    "one row's sum": (
        {"rows": [{"email": f"{n}@example.org", "n": n} for n in (1, 0)], "subject": "{{ 1 / n|int }}", "body": "x"},
        AT_NINE,
        "row 3",
    ),
    "syntax": ({"body": "ok\n{% if %}"}, AT_NINE, "The body, line 2"),
    "escape": ({"body": "{{ name.__class__.__mro__ }}"}, AT_NINE, "unsafe"),
    "endless": (
        {"body": "{% set r = range(99999)|list %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}"},
        AT_NINE,
        "limit of 2 seconds",
    ),
    "vast": ({"body": "{{ name * 10000000000 }}"}, AT_NINE, "past its limit"),
    "vast power": ({"body": "{{ 9 ** (9 ** 9) }}"}, AT_NINE, "past its limit"),
    "vast padding": ({"body": "{{ name|center(10000000000) }}"}, AT_NINE, "past its limit"),
    "past": ({}, ("--zone", "Europe/Istanbul", "--at", "2025-03-20 12:59"), "has passed"),
    "skipped": ({}, ("--zone", "Europe/Berlin", "--at", "2025-03-30 02:30", "--gap", "skip"), "would never go"),
    "own zone": (
        {"rows": [{"email": "a@example.org", "name": "A", "zone": "GMT+3"}]},
        (*AT_NINE, "--recipient-local"),
        "column zone",
    ),
}


@pytest.mark.parametrize(("what", "when", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_mistake_is_refused_before_it_is_scheduled(lite, relay, what, when, cause):
    lite.configure(mail=mail(relay))
    assert cause in lite.refusal(*creation(lite, **{"rows": people(1)} | what), *when)


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ({"from": "a@news.example.co.uk", "envelope_from": "b@bounce.example.co.uk"}, 0),
        ({"from": "a@example.co.uk", "envelope_from": "b@other.co.uk"}, 2),
        ({"envelope_from": "b@relay.example.net", "relay_signs_as": "example.com"}, 0),
    ],
)
def test_the_from_domain_must_align(lite, relay, settings, status):
    lite.configure(mail=mail(relay, **settings))
    assert ("DMARC" in lite.vade(*creation(lite, people(1)), *AT_NINE, status=status).err) == bool(status)


def test_an_update_changes_only_what_has_not_been_sent_and_reaches_nobody_twice(co, relay):
    co.configure(mail=mail(relay, connections=1))
    co.vade(*creation(co, people(5)), *AT_NINE)
    assert "surname" in co.refusal("campaign", "update", "news", "--subject", "{{ surname }}", *BECAUSE)
    co.travel(NINE)
    relay.stall_after = 1
    with co.engine():
        assert relay.stalled.wait(30)
        co.vade("campaign", "pause", "news", *BECAUSE)
        relay.stall_after = None
        eventually(lambda: show(co)["counts"]["accepted"] == 2)
        new_list = co.write_rows(
            "new.csv", [{"email": email, "name": "Can"} for email in (*people(4), "new@example.org")]
        )
        co.vade(
            "campaign",
            "update",
            "news",
            "--recipients",
            new_list,
            "--subject",
            "Yeni {{ name }}",
            "--at",
            "2025-03-21 11:00",
            *BECAUSE,
        )
        co.vade("campaign", "resume", "news", *BECAUSE)
        assert (show(co)["state"], show(co)["counts"]["scheduled"], len(relay.received)) == ("scheduled", 5, 2)
        co.travel("2025-03-21T08:00Z")
        assert reach(co, "finished")["accepted"] == 5
    assert relay.count() == dict.fromkeys([*people(4), "new@example.org"], 1)
    assert [relay.message_to(email)["Subject"] for email in people(3)] == ["Selam Gül", "Selam Gül", "Yeni Can"]
    assert "nothing left" in co.refusal("campaign", "update", "news", "--subject", "x", *BECAUSE)
    co.vade("verify")


def test_a_cancelled_campaign_never_goes(co, relay):
    co.configure(mail=mail(relay))
    for name in ("news", "other"):
        co.vade(*creation(co, [f"{name}@example.org"], name=name), *AT_NINE)
    co.vade("campaign", "cancel", "news", *BECAUSE)
    co.travel(NINE)
    with co.engine():
        reach(co, "finished", "other")
    assert (show(co)["state"], list(relay.count()), co.attention()) == ("cancelled", ["other@example.org"], [])


def test_a_sample_is_no_delivery(lite, relay):
    lite.configure(mail=mail(relay))
    lite.vade(*creation(lite, people(2)), *AT_NINE)
    lite.vade("campaign", "test", "news", "--to", "me@example.com")
    assert (relay.message_to("me@example.com")["Subject"], deliveries(lite)) == ("Selam Gül", {})
