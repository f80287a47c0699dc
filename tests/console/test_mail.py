"""Suppressions, a relay's refusals, and how many a form will reach."""

from contextlib import chdir

from tests.support.campaigns import AT_NINE, creation, mail, people, reach
from tests.support.company import BECAUSE, policy
from tests.support.operator import sit_at


def test_load_consents_find_an_address_and_lift_an_entry(lite, relay):
    lite.configure(mail=mail(relay))
    lite.vade("campaign", "suppress", "deniz@example.org", "--reason", "asked by phone")
    lite.write(
        "iys.csv", "email,status,date\nayse@example.org,ONAY,2025-01-05\nayse@example.org,RET,2025-03-01 14:30\n"
    )

    async def work(operator):
        await operator.press("4 S", "deniz@example.org", "An operator barred it")
        await operator.press("c", "Name a file")
        await operator.type("iys.csv", "1 would be newly barred")
        await operator.confirm("", "", "", "", "", "the March file")
        await operator.sees("unsubscribed")
        await operator.press("home", "2025-03-01 14:30  withdrawn  iys.csv", "2025-01-05        granted")
        await operator.press("u", "later consent")
        await operator.press("/ d e n enter")
        await operator.no_longer_sees("ayse@")
        await operator.press("u", "operator since 2025-03-20: asked by phone")
        await operator.confirm("another Deniz")
        await operator.sees("No address matches")

    with chdir(lite.folder):
        sit_at(lite, work)
    assert [row["email"] for row in lite.export("suppressions")] == ["ayse@example.org"]


def test_release_and_retry_say_how_many_they_reach_and_refusals_are_accepted_by_key(co, relay):
    relay.recipient_replies = {address: ["550 5.7.1 not today"] * 9 for address in people(8)}
    co.configure(mail=mail(relay))
    co.vade(*creation(co, people(8)), *AT_NINE)
    co.vade("campaign", "suppress", people(8)[0], *BECAUSE)
    co.travel("2025-03-21T09:00:00Z")

    async def work(operator):
        await operator.sees("late and held")
        await operator.press("g", "to 7 people (1 more suppressed)")
        await operator.confirm("better late")
        await operator.sees("relay refuses it")
        await operator.press("4", "The relay refuses it: 550 5.7.1 not today")
        await operator.press("a", "with that reply fail")
        await operator.confirm("they mean it")
        await operator.sees("7 failed", "finished")
        await operator.press("r", "again to 7 people")

    sit_at(co, work, engine=True)


def test_create_a_campaign_from_the_book_for_now_with_attachments(lite, relay):
    lite.configure(mail=mail(relay))
    lite.load(policy("A", email="gul@example.org"))
    for name in ("b.txt", "x.pdf", "y.pdf"):
        lite.write(name, "text")

    async def work(operator):
        await operator.press("4 c", "Create a campaign")
        for answer in ("news", "now", "", "Selam", "b.txt", "", "all", "x.pdf; y.pdf"):
            await operator.pilot.press(*answer, "enter")
        await operator.sees("as soon as you confirm", "--from-book all")
        await operator.confirm(*[""] * 6, "to all")
        await operator.sees("book all", "files x.pdf, y.pdf")

    with chdir(lite.folder):
        sit_at(lite, work)
    with lite.engine():
        assert reach(lite, "finished")["accepted"] == 1
