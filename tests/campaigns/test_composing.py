"""Lists as people bring them, messages as editors save them, and recipients from the book."""

import re

import pytest

from engine.campaigns.composing.html import with_pictures
from engine.campaigns.composing.template import MessageTemplate, TemplateRenderer
from tests.support.campaigns import AT_NINE, NINE, creation, mail, people, reach
from tests.support.company import BECAUSE, policy, product

PICTURE = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


def html_for(source):
    writer = TemplateRenderer(MessageTemplate("s", None, source))
    return writer.write({"name": "Gül", "id": "7"}, "https://example.com/u").html


def test_rows_that_a_list_marks_as_gone_are_left_out_and_counted(lite, relay):
    lite.configure(mail=mail(relay))
    marked = zip(
        [*people(5), people(5)[0].upper(), "not one"],
        ["", "enabled", "Blocklisted", "cleaned", "subscribed", "unsubscribed", "cleaned"],
        strict=True,
    )
    rows = [{"email": email, "name": "A", "Status": status} for email, status in marked]
    plan = lite.json(*creation(lite, rows), *AT_NINE)
    assert (plan["recipients"], plan["marked_gone"]) == (2, 4)
    assert [row[0] for row in lite.sql("SELECT address FROM recipients ORDER BY 1")] == [people(5)[1], people(5)[4]]


def test_bad_rows_are_left_out_and_listed_only_on_request(lite, relay):
    lite.configure(mail=mail(relay))
    rows = [{"email": "nobody", "name": "A"}] * 30 + [{"email": people(2)[0], "name": ""}, people(2)[1]]
    create = *creation(lite, rows, subject="{{ name }}"), *AT_NINE
    assert "row 2" in lite.refusal(*create)
    said = lite.vade(*create, "--skip-bad", status=1).out
    assert all(words in said for words in ("for 1 recipient", "31 bad rows", "row 31,", "row 32: the subject"))
    lite.write("bad.csv", "email,name\nnobody,A\n")
    assert "row 2" in lite.refusal("campaign", "update", "news", "--recipients", "bad.csv", "--skip-bad", *BECAUSE)


def test_a_zone_in_any_case_and_a_weekend_by_name(lite, relay):
    lite.configure(mail=mail(relay))
    rows = [
        {"email": each, "name": "A", "zone": zone}
        for each, zone in zip(people(2), ["europe/istanbul", "EUROPE/İSTANBUL"], strict=True)
    ]
    plan = lite.json(*creation(lite, rows), "--zone", "europe/london", "--cron", "0 9 * * SAT-SUN", "--recipient-local")
    assert plan["zones"] == {"Europe/Istanbul": 2}
    assert [each["local"][5:10] for each in plan["firings"]] == ["03-22", "03-23", "03-29", "03-30", "04-05"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("<style>@media print{#a .b,#c{top:0}}</style>{#note#}", "<style>@media print{#a .b,#c{top:0}}</style>"),
        ("<style>{# note #}p{color:#fff}</style>", "<style>p{color:#fff}</style>"),
        ('<a href="%7B%7B%20unsubscribe_url%20%7D%7D">', '<a href="https://example.com/u">'),
        ("<a href='http://{{%20unsubscribe_url%20}}'>", "<a href='https://example.com/u'>"),
        ('<a href="/a%20b?i=%7b%7bid%7d%7d&n=%7B%7Bname%7Curlencode%7D%7D">', '<a href="/a%20b?i=7&n=G%C3%BCl">'),
        ('<a href="../mail/%7B%7Bunsubscribe_url%7D%7D">', '<a href="https://example.com/u">'),
        ("<a href=/?n=%7B%7B%20name%20%7D%7D>", "<a href=/?n=G%C3%BCl>"),
        ("<p>%7B%7B id %7D%7D</p>", "<p>%7B%7B id %7D%7D</p>"),
    ],
)
def test_what_editors_do_to_a_template_is_undone(source, expected):
    assert html_for(source) == expected


def test_only_pictures_that_are_not_on_the_web_are_looked_for():
    local = (
        """<IMG alt="a > b" SRC='1.png'><td background=2.png style="background:rgb(0,0,0) url(&quot;3.png&quot;)">"""
    )
    others = (
        """<img src="https://x/a.png"><img src="data:image/png,"><img src="{{ photo }}"><!-- <img src="4.png"> -->"""
    )
    others += "<style>@font-face{src:url(a.woff)}</style>"
    assert with_pictures(local + others, lambda name: f"cid:{name}") == re.sub(r"(\d\.png)", r"cid:\1", local) + others


def test_a_message_carries_its_pictures_attachments_and_own_sender(co, relay):
    co.configure(mail=mail(relay))
    html = '<img src="art/my%20logo.png"><img src="art/my logo.png"> {{ name }}'
    terms = co.write("Şartlar.pdf", b".%PDF\n.\n\x00")
    create = *creation(co, people(1), body=html, body_name="body.html"), "--now", "--attach", terms
    assert "my logo.png" in co.refusal(*create)
    co.write("art/my logo.png", PICTURE)
    assert "DMARC" in co.refusal(*create, "--from", "a@example.net")
    co.vade(*create, "--from", "Kaya, Şule <sule@example.com>", "--reply-to", "help@example.net")
    co.vade("campaign", "update", "news", "--subject", "Yeni", *BECAUSE)
    with co.engine():
        reach(co, "finished")
    message = relay.message_to(people(1)[0])
    assert (message["From"].addresses[0].display_name, message["Reply-To"]) == ("Kaya, Şule", "help@example.net")
    types = ["mixed", "alternative", "plain", "related", "html", "png", "pdf"]
    assert [part.get_content_subtype() for part in message.walk()] == types
    *_, page, picture, attached = message.walk()
    assert page.get_content().count(f'src="cid:{picture["Content-ID"].strip("<>")}"') == 2
    assert (picture.get_content(), attached.get_content()) == (PICTURE, b".%PDF\n.\n\x00")
    assert attached.get_filename() == "Şartlar.pdf"


def test_files_past_the_limit_or_that_are_no_picture_are_refused(lite, relay):
    lite.configure(mail=mail(relay))
    half = lite.write("half.pdf", b"x" * 4_000_000)
    assert "limit is 7,000,000" in lite.refusal(*creation(lite, people(1)), "--now", "--attach", half, "--attach", half)
    leaking = creation(lite, people(1), body='<img src="config.toml">', body_name="body.html")
    assert "no such picture" in lite.refusal(*leaking, "--now")
    assert "one line" in lite.refusal(*creation(lite, people(1)), "--now", "--reply-to", "a\nBcc: <b@example.com>")


def test_a_campaign_can_be_brought_forward_to_now(co, relay):
    co.configure(mail=mail(relay))
    co.vade(*creation(co, people(2)), *AT_NINE, "--attach", co.write("a.txt", "a"))
    co.vade("campaign", "update", "news", "--now", "--detach", *BECAUSE)
    with co.engine():
        assert reach(co, "finished")["accepted"] == 2
    assert not relay.message_to(people(1)[0]).is_multipart()


def test_a_sample_has_a_link_that_really_unsubscribes(lite, relay):
    lite.configure(mail=mail(relay))
    lite.vade(*creation(lite, people(1), body="{{ unsubscribe_url }}"), *AT_NINE)
    lite.vade("campaign", "test", "news", "--to", "Me@example.com")
    sample = relay.message_to("Me@example.com")
    assert sample["List-Unsubscribe"] == f"<{sample.get_content().strip()}>"
    subject = sample.get_content().strip().partition("%20")[2]
    lite.vade("campaign", "feedback", lite.write("leave.eml", f"Subject: unsubscribe {subject}\n\n"))
    assert [row["email"] for row in lite.export("suppressions")] == ["me@example.com"]


@pytest.mark.parametrize(
    ("settings", "http", "works"),
    [
        ({}, None, False),
        ({"unsubscribe_url": "https://example.com", "feedback_maildir": "returns"}, None, False),
        ({"unsubscribe_url": "https://example.com"}, {"listen": "127.0.0.1:8080"}, True),
        ({"feedback_maildir": "returns"}, None, True),
    ],
)
def test_production_needs_a_working_way_to_unsubscribe(lite, relay, settings, http, works):
    business = {"name": "Deneme", "zone": "Europe/Istanbul", "production": True}
    lite.configure(business=business, mail=mail(relay, **settings), **({"http": http} if http else {}))
    lite.vade(*creation(lite, people(1)), *AT_NINE, status=0 if works else 2)
    lite.configure(business=business, mail=mail(relay))
    assert [item["kind"] for item in lite.attention()] == ["no_unsubscribing"] * works


def from_book(co, wanted, body="{% for p in policies %}{{ p.policy_id }} {{ p.sum_assured }};{% endfor %}"):
    return (
        "campaign",
        "create",
        "news",
        "--subject",
        "{{ name }}",
        "--body",
        co.write("b.txt", body),
        "--from-book",
        wanted,
    )


def test_the_book_is_read_as_it_is_at_each_occurrence(co, relay):
    co.configure(mail=mail(relay))
    ayse, ali, can = people(3)
    co.load(policy("A1", email=ayse), policy("A2", email=ayse.upper()), policy("B", email=ali), policy("NONE"))
    plan = co.json(*from_book(co, "product=plan, jurisdiction=tr"), "--zone", "Europe/Istanbul", "--cron", "0 9 * * *")
    assert (plan["recipients"], plan["without_address"]) == (2, 1)
    co.travel(NINE)
    with co.engine():
        co.hurry(lambda: len(relay.received) == 2, 0)
        reach(co, "scheduled")
    assert re.fullmatch(r"A1 (\d+\.00);A2 \1;\s*", relay.message_to(ayse).get_content())
    co.vade("policy", "terminate", "B", "--date", "2025-03-11", "--cause", "death", *BECAUSE)
    co.load(policy("C", email=can), policy("TYPO", email="x@@y"))
    co.travel("2025-03-22T06:00:00Z")
    with co.engine():
        co.hurry(lambda: len(relay.received) == 4, 0)
        assert reach(co, "scheduled")["failed"] == 1
    assert relay.count() == {ayse: 2, ali: 1, can: 1}
    co.vade("verify")


def test_arrears_go_by_what_the_premium_feed_has_shown(lite, relay):
    lite.configure(mail=mail(relay))
    paid_to = {"PAID": "2026-03-12", "BEHIND": "2025-03-12"}
    lite.load(*(policy(key, email=f"{key}@example.org", paid_to=day) for key, day in paid_to.items()))

    def reached(wanted):
        plan = lite.json(*from_book(lite, wanted), "--now", "--dry-run")
        return plan["recipients"] and plan["sample_to"]

    assert (reached("arrears"), reached("arrears=no")) == (0, "PAID@example.org")
    lite.pay("2025-03-19")
    assert reached("arrears=yes") == reached("status=in_force arrears=grace,owed") == "BEHIND@example.org"


def test_a_filter_or_template_that_cannot_work_is_refused_even_if_nobody_matches(lite, relay):
    lite.configure(mail=mail(relay))
    assert "Choose from plan" in lite.refusal(*from_book(lite, "product=plam"), "--now")
    assert "none of product" in lite.refusal(*from_book(lite, "colour=red"), "--now")
    assert "surname" in lite.refusal(*from_book(lite, "all", "{{ surname }}"), "--now")
    lite.vade(*from_book(lite, "all"), *AT_NINE)
    lite.vade("campaign", "update", "news", "--at", "2025-03-21 08:30", *BECAUSE)
    lite.load(policy("A", email=people(1)[0]))
    lite.travel(NINE)
    with lite.engine():
        assert reach(lite, "finished")["accepted"] == 1


def test_a_filter_that_has_stopped_making_sense_holds_its_campaign(lite, relay):
    lite.configure(products={"plan": product(), "old": product()}, mail=mail(relay))
    lite.vade(*from_book(lite, "product=old"), *AT_NINE)
    lite.configure(mail=mail(relay))
    lite.travel(NINE)
    with lite.engine():
        reach(lite, "held")
    assert any('no product "old"' in item["summary"] for item in lite.attention())
