import base64
import re
import ssl
from contextlib import closing

import dkim
import pytest
import trustme
from aiosmtpd.smtp import AuthResult
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from engine.campaigns import tables
from engine.campaigns.delivery import claims
from tests.support.campaigns import AT_NINE, NINE, creation, deliveries, mail, people, reach, report, send, show
from tests.support.company import BECAUSE, DAY, policy
from tests.support.relay import Relay
from tests.support.servers import eventually


def test_each_reply_has_its_own_fate_and_only_an_operator_sends_the_unknown_again(co, relay):
    good, deferred, busy, nobody, spam, lost = people(6)
    relay.recipient_replies = {deferred: ["450 4.2.0 greylisted"] * 2, nobody: ["550 5.1.1 no such user"]}
    relay.data_replies, relay.drop_after_data = {busy: ["421 4.7.0 slow down"], spam: ["554 5.7.1 policy"]}, {lost}
    co.configure(mail=mail(relay))
    co.vade(*creation(co, people(6)), *AT_NINE)
    co.travel(NINE)
    with co.engine():
        co.hurry(lambda: show(co)["state"] == "finished", 10)
        assert deliveries(co) == dict.fromkeys((good, deferred, busy), "accepted") | {
            nobody: "failed",
            spam: "failed",
            lost: "unknown",
        }
        assert co.sql("SELECT address FROM suppressions") == [(nobody,)]
        assert {(item["kind"], item["count"]) for item in co.attention()} == {("failed", 1), ("unknown", 1)}
        first_id, relay.drop_after_data = relay.message_to(lost)["Message-ID"], set()
        co.vade("campaign", "retry", "news", *BECAUSE)
        assert reach(co, "finished")["accepted"] == 5
        assert relay.count() == dict.fromkeys(people(6), 1)
        co.vade("campaign", "retry", "news", "--unknown", *BECAUSE)
        assert reach(co, "finished")["accepted"] == 6
    assert (relay.count()[lost], relay.message_to(lost)["Message-ID"]) == (2, first_id)
    co.vade("verify")


@pytest.mark.parametrize("fault", ["down", "sender refused"])
def test_a_relay_fault_fails_nobody_and_sending_resumes_by_itself(co, relay, fault):
    co.configure(mail=mail(relay))
    co.vade(*creation(co, people(5)), *AT_NINE)
    co.travel(NINE)
    relay.sender_reply = "553 5.7.1 not yours"
    if fault == "down":
        relay.close()
    with co.engine():
        eventually(lambda: [item["kind"] for item in co.attention()] == ["relay"])
        relay.sender_reply = None
        if fault == "down":
            relay.start()
        assert reach(co, "finished")["accepted"] == 5
    assert relay.count() == dict.fromkeys(people(5), 1)


def test_a_crash_leaves_one_unknown_for_each_connection_at_most(co, relay):
    co.configure(mail=mail(relay, connections=3))
    co.vade(*creation(co, people(40)), *AT_NINE)
    co.travel(NINE)
    relay.stall_after = 10
    doomed = co.start("serve")
    eventually(lambda: len(relay.received) == 13)
    co.kill(doomed)
    assert len(relay.sessions) == 3, "connections are kept open"
    relay.stall_after = None
    with co.engine(), co.engine():
        counts = reach(co, "finished")
    assert (counts["accepted"], counts["unknown"], relay.count()) == (37, 3, dict.fromkeys(people(40), 1))


def test_a_long_list_is_made_ready_in_batches_and_nobody_is_lost_between_them(co, relay):
    co.configure(mail=mail(relay))
    co.vade(*creation(co, [f"p{n}@example.org" for n in range(4100)]), *AT_NINE)
    co.travel(NINE)
    relay.stall_after = 0
    with co.engine():
        eventually(lambda: co.sql("SELECT total FROM mailings WHERE listed_through IS NULL") == [(4100,)])
        co.vade("campaign", "cancel", "news", *BECAUSE)
        relay.stall_after = None
    assert (len(deliveries(co)), len(relay.received) <= 4) == (4100, True)


def test_the_rate_limit_books_a_slot_for_each_message(co, relay):
    co.configure(mail=mail(relay, max_per_minute=1))
    co.vade(*creation(co, people(3)), *AT_NINE)
    co.travel(NINE)
    with co.engine():
        eventually(lambda: show(co)["counts"]["accepted"])
        eventually(
            lambda: str(co.sql("SELECT next_slot_at > '2025-03-21 06:01:30+00' FROM mail_state")[0][0]) in ("1", "True")
        )
    assert len(relay.received) == 1


def test_a_value_is_never_a_header_markup_or_template_code(lite, relay):
    name = "<b>{{ 7*7 }}</b>\r\nBcc: spy@example.net\r\n.\r\n=?utf-8?q?x?="
    body = '<html><style>p {}</style><p>Hi {{ name|safe }}</p><a href="{{ unsubscribe_url }}">leave</a></html>'
    send(lite, relay, [{"email": "a@example.org", "name": name}], body=body, body_name="body.html")
    message = relay.message_to("a@example.org")
    assert (message["Bcc"], message["From"]) == (None, "Deneme Şirketi <news@example.com>")
    assert message["Subject"] == "Selam " + " ".join(name.split())
    assert "Hi &lt;b&gt;{{ 7*7 }}&lt;/b&gt;" in message.get_body(["html"]).get_content()
    text = message.get_body(["plain"]).get_content()
    assert text.startswith("Hi <b>{{ 7*7 }}</b> Bcc")
    assert "leave (mailto:news@example.com?subject=unsubscribe" in text


def test_dkim_covers_the_unsubscribe_headers_and_reports_are_asked_for(lite, relay):
    key, forms = rsa.generate_private_key(65537, 1024), serialization
    lite.write("dkim.pem", key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()))
    record = b"v=DKIM1; p=" + base64.b64encode(
        key.public_key().public_bytes(forms.Encoding.DER, forms.PublicFormat.SubjectPublicKeyInfo)
    )
    relay.offers_reports = True
    settings = {
        "dkim_domain": "example.com",
        "dkim_selector": "s1",
        "dkim_key_file": "dkim.pem",
        "unsubscribe_url": "https://example.com",
    }
    send(lite, relay, people(1), settings, body=".starts with a dot\n" + "uzun satır " * 200)
    raw = relay.received[0][1]
    assert dkim.verify(raw, dnsfunc=lambda *_, **__: record)
    assert not dkim.verify(raw.replace(b"=One-Click", b"=Two-Click"), dnsfunc=lambda *_, **__: record)
    assert dkim.verify(re.sub(rb"(?m)^(Date|Message-ID): .*", rb"\1: theirs\r", raw), dnsfunc=lambda *_, **__: record)
    assert {"RET=HDRS", "NOTIFY=FAILURE"} < relay.parameters, "nobody here collects reports of success"


@pytest.mark.filterwarnings("ignore:Requiring AUTH while not requiring TLS", "ignore:Session.login_data")
@pytest.mark.parametrize("tls", ["starttls", "tls"])
def test_tls_is_verified_and_the_login_is_used_and_never_shown(lite, monkeypatch, tls):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    lite.write("ca.pem", authority.cert_pem.bytes())
    options = {"tls_context": context} if tls == "starttls" else {"ssl_context": context, "auth_require_tls": False}

    def check_login(server, session, envelope, mechanism, login):
        return AuthResult(success=(login.login, login.password) == (b"vade", b"right-one"), handled=False)

    sample = "campaign", "test", "news", "--to", "me@example.com"
    with closing(Relay(authenticator=check_login, auth_required=True, **options)) as relay:
        lite.configure(mail=mail(relay, tls=tls, username="vade"))
        lite.vade(*creation(lite, people(1)), *AT_NINE)
        monkeypatch.setenv("VADE_SMTP_PASSWORD", "wrong-one")
        assert "CERTIFICATE_VERIFY_FAILED" in lite.refusal(*sample)
        lite.configure(mail=mail(relay, tls=tls, username="vade", ca_file="ca.pem"))
        refusal = lite.refusal(*sample)
        assert ("535" in refusal, "wrong-one" in refusal) == (True, False)
        monkeypatch.setenv("VADE_SMTP_PASSWORD", "right-one")
        lite.vade(*sample)
    assert list(relay.count()) == ["me@example.com"]


def test_starttls_is_the_default_and_is_never_given_up(lite, relay):
    lite.configure(mail=mail(relay, tls=None))
    lite.vade(*creation(lite, people(1)), *AT_NINE)
    assert "STARTTLS" in lite.refusal("campaign", "test", "news", "--to", "me@example.com")


def test_letters_go_despite_an_unsubscribe_but_not_once_reversed(co, relay):
    co.configure(mail=mail(relay, send_letters=True))
    co.vade("campaign", "suppress", "gul@example.org", *BECAUSE)
    both = (policy(key, email="Gul@example.org") for key in "AB")
    co.load(*both, policy("UNDONE", email="x@example.org"), policy("NONE"), policy("TYPO", email="x@@y"))
    co.run()
    co.vade("reverse", "--date", DAY, "--policy", "UNDONE", *BECAUSE)
    with co.engine():
        eventually(lambda: co.json("campaign", "list"))
        counts = reach(co, "finished", "letters")
    assert (relay.count(), counts["failed"]) == ({"Gul@example.org": 2}, 1)
    message = relay.message_to("Gul@example.org")
    assert ("Sayın Gül Işık" in message.get_content(), message["List-Unsubscribe"]) == (True, None)
    co.vade("verify")


def test_a_letter_that_missed_its_holder_is_an_item_until_it_goes_to_the_corrected_address(co, relay):
    co.configure(mail=mail(relay, send_letters=True))
    co.load(policy("TYPO", email="x@@y"), *(policy(key, email=f"{key}@example.org") for key in ("dead", "sold")))
    co.run()
    with co.engine():
        eventually(lambda: co.json("campaign", "list"))
        reach(co, "finished", "letters")
    bounces = [
        co.write(f"{key}.eml", report(address, "failed", "5.1.1", relay.message_to(address)["Message-ID"]))
        for key, address in (("dead", "dead@example.org"), ("sold", "sold@example.org"))
    ]
    co.vade("campaign", "feedback", *bounces)
    co.travel("2025-04-20T10:00:00Z")
    assert {item["kind"]: item["count"] for item in co.attention()} == {"failed": 1, "undelivered": 2}
    for key in ("TYPO", "dead", "sold"):
        co.vade("policy", "endorse", key, "--set", f"email={key}@example.net", *BECAUSE)
    co.vade("policy", "endorse", "sold", "--set", "holder_name=Another", *BECAUSE)
    for action in ("pause", "resume", "retry"):
        co.vade("campaign", action, "letters", *BECAUSE)
    with co.engine():
        reach(co, "finished", "letters")
    co.vade("campaign", "feedback", *bounces)
    assert deliveries(co) == {
        "TYPO@example.net": "accepted",
        "dead@example.net": "accepted",
        "sold@example.org": "bounced",
    }
    assert [(item["kind"], item["count"]) for item in co.attention()] == [("undelivered", 1)]
    co.vade("verify")


@pytest.mark.incidents
def test_a_config_without_mail_neither_drops_letters_unsaid_nor_clears_what_it_cannot_see(lite, relay):
    lite.configure(mail=mail(relay, send_letters=True))
    lite.load(policy("TYPO", email="x@@y"))
    lite.run()
    with lite.engine():
        eventually(lambda: lite.attention())
    lite.configure()
    assert "send_letters: true -> none" in lite.vade("rules", "adopt", "--dry-run").out
    for _ in range(2):
        assert "this config has no [mail]" in lite.attention()[0]["remedy"]
    with lite.engine():
        lite.hurry(lambda: not lite.attention())


def test_a_claim_that_was_given_up_does_not_go_back_into_a_finished_mailing(lite, relay):
    send(lite, relay, people(1))
    lite.sql("UPDATE deliveries SET state = 'unknown'")
    with lite.installation() as installation, installation.db.writing() as connection:
        delivery = connection.execute(tables.deliveries.select()).one()
        claims.record(
            connection,
            claims.Result(delivery, tables.DeliveryState.PENDING, "451", True),
            settles_doubts=False,
            marks_time=False,
        )
    assert [item["kind"] for item in lite.attention()] == ["unknown"]
    lite.vade("verify")
