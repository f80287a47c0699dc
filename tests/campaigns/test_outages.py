"""A relay's fault is never the recipient's."""

import pytest

from engine.messaging.replies import blames_relay, likeness
from tests.conftest import started
from tests.support.campaigns import AT_NINE, NINE, creation, deliveries, mail, people, reach, send, show
from tests.support.company import BECAUSE
from tests.support.mail_servers import Postfix
from tests.support.servers import eventually

DEAD = "550 5.1.1 <{}>: Recipient address rejected: User unknown"


def begin(co, relay, count, **settings):
    co.configure(mail=mail(relay, **settings))
    co.vade(*creation(co, people(count)), *AT_NINE)
    co.travel(NINE)


def kinds(co):
    return [item["kind"] for item in co.attention()]


def nobody_is_blamed(co):
    return (show(co)["counts"]["failed"], co.export("suppressions")) == (0, [])


@pytest.mark.parametrize(
    ("co", "reply", "count"),
    [
        ("sqlite", "550 5.1.0 <news@example.com>: Sender address rejected: not ours", 1),
        ("postgresql", "454 4.7.1 <{}>: Relay access denied", 2),
        ("sqlite", DEAD, 40),
        ("postgresql", DEAD, 40),
        ("sqlite", DEAD, 3),
        ("sqlite", "550 5.1.1 User {} does not exist", 40),
        ("postgresql", "550-Verification failed for <news@example.com>\r\n550 5.1.1 user unknown", 2),
        ("sqlite", "451 4.3.0 <{}>: lookup 7F3A failed", 40),
        ("sqlite", "550 computer says no", 40),
    ],
    indirect=["co"],
)
def test_a_relay_that_refuses_everyone_fails_nobody_and_sending_resumes_by_itself(co, relay, reply, count):
    names = {address: address if "<{" in reply else "abcdefghij"[int(address[3])] + "x" for address in people(count)}
    relay.recipient_replies = {address: [reply.format(name)] * 99 for address, name in names.items()}
    begin(co, relay, count)
    with co.engine():
        eventually(lambda: kinds(co) == ["refusing"])
        assert reply[:9].replace("-", " ") in co.attention()[0]["summary"]
        assert nobody_is_blamed(co)
        assert show(co)["counts"]["started"] < 30, "it does not go through the list"
        relay.recipient_replies = {}
        assert reach(co, "finished")["accepted"] == count
    assert (relay.count(), kinds(co)) == (dict.fromkeys(people(count), 1), [])
    co.vade("verify")


def test_an_outage_that_begins_half_way_and_at_the_end_of_the_message_outlives_its_engine(co, relay):
    relay.data_replies = {address: ["554 5.6.0 not today"] * 99 for address in people(40)[20:]}
    begin(co, relay, 40, connections=1)
    with co.engine():
        eventually(lambda: kinds(co) == ["refusing"])
    assert nobody_is_blamed(co)
    relay.data_replies = {}
    with co.engine():
        assert reach(co, "finished")["accepted"] == 40


def test_dead_addresses_fail_whether_scattered_or_side_by_side(co, relay):
    dead = sorted({*people(80)[::4], *people(80)[20:50]})
    relay.recipient_replies = {address: [DEAD.format(address)] * 9 for address in dead}
    counts = send(co, relay, people(80))
    assert (counts["accepted"], counts["failed"]) == (80 - len(dead), len(dead))
    assert [row["email"] for row in co.export("suppressions")] == dead


def test_probing_ends_with_the_outage_so_that_it_leaves_no_run_of_dead_addresses_for_last(co, relay):
    everyone = people(40)
    relay.recipient_replies = {address: [DEAD.format(address)] * 9 for address in everyone[5:15]}
    assert send(co, relay, everyone, {"connections": 1})["failed"] == 10
    assert [address for address, _ in relay.received] == [*everyone[:5], everyone[-1], *everyone[15:-1]]


def test_an_operator_may_say_that_the_refusals_are_real(co, relay):
    relay.recipient_replies = {address: [DEAD.format(address)] * 99 for address in people(30)}
    begin(co, relay, 30)
    assert "no refusals" in co.refusal("campaign", "accept-refusals", "news", *BECAUSE)
    with co.engine():
        eventually(lambda: kinds(co) == ["refusing"])
        assert "accept-refusals news" in co.attention()[0]["remedy"]
        co.vade("campaign", "accept-refusals", "news", *BECAUSE)
        assert reach(co, "finished")["failed"] == 30
    assert len(co.export("suppressions")) == 30


def test_a_retry_while_the_relay_is_still_broken_is_an_outage_again(lite, relay):
    relay.recipient_replies = {address: [DEAD.format(address)] * 99 for address in people(12)}
    begin(lite, relay, 12)
    with lite.engine():
        eventually(lambda: kinds(lite) == ["refusing"])
        lite.vade("campaign", "accept-refusals", "news", *BECAUSE)
        reach(lite, "finished")
        lite.vade("campaign", "retry", "news", *BECAUSE)
        eventually(lambda: kinds(lite) == ["refusing"])
    assert nobody_is_blamed(lite)


@pytest.mark.parametrize(
    ("reply", "refused"), [("450 4.1.2 Domain not found", 12), ("454 4.7.1 Relay access denied", 1)]
)
def test_some_who_are_always_refused_do_not_keep_the_others_waiting(co, relay, reply, refused):
    relay.recipient_replies = {address: [reply] * 999 for address in people(40)[5 : 5 + refused]}
    begin(co, relay, 40, connections=1)
    with co.engine():
        co.hurry(lambda: len(relay.received) == 40 - refused, 1)
    assert nobody_is_blamed(co)


def test_a_run_of_refusals_is_seen_across_small_mailings(lite, relay):
    rows = [
        {"email": each, "name": "A", "zone": ("Asia/Dubai", "Europe/Istanbul")[n // 2]}
        for n, each in enumerate(people(4))
    ]
    relay.recipient_replies = {address: [DEAD.format(address)] * 99 for address in people(4)}
    lite.configure(mail=mail(relay))
    lite.vade(*creation(lite, rows), *AT_NINE, "--recipient-local")
    lite.travel("2025-03-21T05:00:00Z")
    with lite.engine():
        eventually(lambda: show(lite)["counts"]["failed"] == 2)
    lite.travel(NINE)
    with lite.engine():
        eventually(lambda: sorted(kinds(lite)) == ["failed", "refusing"])
    assert lite.export("suppressions") == []


def test_one_campaigns_outage_holds_up_no_other_and_is_held_once_it_is_late(lite, relay):
    relay.recipient_replies = {address: ["554 5.7.1 Relay access denied"] * 99 for address in people(3)}
    lite.configure(mail=mail(relay))
    lite.vade(*creation(lite, ["other@example.com"], name="other"), *AT_NINE)
    begin(lite, relay, 3)
    with lite.engine():
        eventually(lambda: kinds(lite) == ["refusing"])
        reach(lite, "finished", "other")
    lite.travel("2025-03-21T07:10:00Z")
    with lite.engine():
        reach(lite, "held")
    assert "Relay access denied" in lite.attention()[0]["summary"]
    assert nobody_is_blamed(lite)


def test_a_campaign_that_makes_no_progress_is_an_item(co, relay):
    relay.recipient_replies = {people(2)[1]: ["452 4.2.2 mailbox full"] * 99}
    begin(co, relay, 2)
    with co.engine():
        eventually(lambda: show(co)["counts"]["accepted"] and show(co)["counts"]["started"] == 2)
        assert kinds(co) == []
    co.travel("2025-03-21T06:10:00Z")
    with co.engine():
        # The reply is left out for the moment in which the recipient is being tried again.
        eventually(
            lambda: (
                [(each["kind"], "mailbox full" in each["summary"]) for each in co.attention()]
                == [("no_progress", True)]
            )
        )


@pytest.fixture
def postfix(relay):
    with started(Postfix, relay.port) as server:
        yield server


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        (
            "mydestination = example.com\nlocal_recipient_maps = inline:{x=x}\nsmtpd_reject_unlisted_sender = yes",
            "550 5.1.0",
        ),
        ("mynetworks = 192.0.2.1/32", "454 4.7.1"),
        ("mydestination = example.org\nlocal_recipient_maps = inline:{x=x}", "550 5.1.1"),
    ],
    ids=["the sender is unknown", "we may not relay", "it takes the readers' domain for its own"],
)
def test_postfix_that_is_set_up_wrongly_fails_nobody(lite, relay, postfix, setting, said):
    postfix.start(setting)
    begin(lite, postfix, 30)
    with lite.engine():
        eventually(lambda: kinds(lite) == ["refusing"])
        assert said in lite.attention()[0]["summary"]
        assert nobody_is_blamed(lite)
        postfix.start()
        assert reach(lite, "finished")["accepted"] == 30
    eventually(lambda: relay.count() == dict.fromkeys(people(30), 1))


def test_the_reports_that_postfix_makes_are_read(lite, relay, postfix):
    _, dead, full = people(3)
    relay.recipient_replies = {dead: [DEAD.format(dead)], full: ["552 5.2.2 over quota"]}
    postfix.start()
    send(lite, postfix, people(3))
    eventually(lambda: relay.count()["news@example.com"] == 2)
    for number, (to, raw) in enumerate(relay.received):
        if to == "news@example.com":
            lite.write(f"reports/{number}.eml", raw)
    assert lite.json("campaign", "feedback", "reports")["bounced"] == 2
    assert list(deliveries(lite).values()) == ["accepted", "bounced", "bounced"]
    assert [row["email"] for row in lite.export("suppressions")] == [dead]


@pytest.mark.parametrize(
    ("reply", "blames"),
    [
        ("553 5.7.1 <a@example.com>: Sender address rejected: not owned by user a", True),
        ("550 5.1.90 too many for today", True),
        ("550 5.7.54 SMTP; Unable to relay recipient in non-accepted domain", True),
        ("554 5.7.1 <host[192.0.2.1]>: Client host rejected: Access denied", True),
        ("454 4.7.0 Throttling failure: Daily message quota exceeded", True),
        ("550 5.1.1 <sender.address@relay.example.com>: User unknown in relay recipient table", False),
        ("552 5.2.2 mailbox is over quota", False),
    ],
)
def test_a_reply_that_names_the_sender_or_the_relay_is_known_at_once(reply, blames):
    assert blames_relay(reply) is blames


def test_replies_are_alike_whatever_they_name():
    said = "550 5.7.1 <{}>: not here, id={} [mx{}.example.net]"
    assert likeness(said.format("a@example.com", "4F2a", 1)) == likeness(said.format("b.c@example.org", "9c0", 2))
    assert likeness("550 5.7.1 not here") != likeness("550 5.7.1 too large")
