"""A letter that met a dead address stays in sight, and reaches its holder once."""

import pytest

from tests.support.campaigns import deliveries, mail, reach, report
from tests.support.company import BECAUSE, policy
from tests.support.restoring import lost
from tests.support.servers import eventually

OLD, NEW = "dead@example.org", "good@example.net"
RETRY = "campaign", "retry", "letters", *BECAUSE


def send(co):
    with co.engine():
        eventually(lambda: co.json("campaign", "list"))
        reach(co, "finished", "letters")


def bounce(relay, address):
    return report(address, "failed", "5.1.1", relay.message_to(address)["Message-ID"])


@pytest.fixture
def bounced(lite, relay):
    lite.configure(mail=mail(relay, send_letters=True))
    lite.load(policy("A", email=OLD))
    lite.run()
    send(lite)
    lite.vade("campaign", "feedback", lite.write("first.eml", bounce(relay, OLD)))
    return lite


def send_to_the_new_address(co):
    co.vade("policy", "endorse", "A", "--set", f"email={NEW}", *BECAUSE)
    co.vade(*RETRY)
    send(co)


def test_it_outlasts_an_archive_and_a_report_on_its_old_address_is_not_taken_for_the_new(bounced, relay):
    bounced.travel("2025-04-12T10:00:00Z")
    bounced.vade("period", "close", "2025-03", *BECAUSE)
    bounced.vade("archive", "--before", "2025-04", "--to", "old")
    assert [item["kind"] for item in bounced.attention()] == ["undelivered"]
    send_to_the_new_address(bounced)
    second = bounce(relay, OLD).replace("<own@", "<second@")
    bounced.vade("campaign", "feedback", bounced.write("second.eml", second), status=None)
    assert (deliveries(bounced), len(bounced.export("suppressions"))) == ({NEW: "accepted"}, 1)
    bounced.vade("campaign", "feedback", bounced.write("third.eml", bounce(relay, NEW)))
    assert deliveries(bounced) == {NEW: "bounced"}


def test_it_goes_to_the_same_address_once_that_is_unbarred(bounced, relay):
    assert "Nobody" in bounced.refusal(*RETRY)
    bounced.vade("campaign", "unsuppress", OLD, *BECAUSE)
    bounced.vade(*RETRY)
    send(bounced)
    assert relay.count() == {OLD: 2}


@pytest.mark.connects_afresh
def test_after_a_restore_it_counts_as_one_that_may_have_gone(bounced, relay):
    with lost(bounced):
        send_to_the_new_address(bounced)
    bounced.vade("policy", "endorse", "A", "--set", f"email={NEW}", *BECAUSE)
    assert "--unknown" in bounced.attention()[0]["remedy"]
    assert "before a restore" in bounced.refusal(*RETRY)
    assert bounced.json(*RETRY, "--unknown")


def test_one_that_bounces_after_it_was_archived_is_an_item(lite, relay):
    lite.configure(mail=mail(relay, send_letters=True))
    lite.load(policy("A", email=OLD))
    lite.run()
    send(lite)
    lite.travel("2025-04-01T10:00:00Z")
    lite.vade("period", "close", "2025-03", *BECAUSE)
    lite.vade("archive", "--before", "2025-04", "--to", "old")
    lite.vade("campaign", "feedback", lite.write("late.eml", bounce(relay, OLD)))
    assert [item["kind"] for item in lite.attention()] == ["bounced_late"]
