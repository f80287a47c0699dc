import mailbox
import re
from contextlib import closing
from urllib.parse import unquote

import httpx
import pytest

from tests.conftest import started
from tests.support.campaigns import creation, deliveries, mail, people, reach, report, send, show
from tests.support.company import BECAUSE
from tests.support.mail_servers import Dovecot
from tests.support.servers import accepts, eventually, free_port


def second_campaign(co, rows):
    co.vade(*creation(co, rows, name="second"), "--zone", "UTC", "--at", "2025-03-22 09:00")
    co.travel("2025-03-22T09:00Z")
    with co.engine():
        reach(co, "finished", "second")
    return [
        row["email"] for row in co.export("deliveries") if (row["campaign"], row["state"]) == ("second", "suppressed")
    ]


def test_reports_are_matched_to_their_deliveries_and_only_a_bad_address_is_suppressed(co, relay):
    arrived, dead, blocked, slow, unnamed, foreign, wordy = people(7)
    send(co, relay, people(7))
    ids = {address: relay.message_to(address)["Message-ID"] for address in people(7)}
    files = [
        report(arrived, "delivered", "2.0.0", ids[arrived]),
        report("forwarded-to@example.net", "failed", "5.1.1", ids[dead]),
        report(dead, "delivered", "2.0.0", ids[dead]),
        report(blocked, "failed", "5.7.26", ids[blocked]),
        report(slow, "delayed", "4.4.1", ids[slow]),
        report(unnamed.upper(), "failed", "5.2.2"),
        report(foreign, "failed", "5.1.1", "<someone-elses@example.net>"),
        "From: MAILER-DAEMON@example.org\nSubject: failure notice\n\nHi. This is the qmail-send program at "
        f"example.org.\n\n<{wordy}>:\nSorry, no mailbox here. (#5.1.1)\n\n"
        f"--- Below this line is a copy of the message.\n\nMessage-ID: {ids[wordy]}\n",
        b"\xff\xfe not mail at all",
    ]
    for number, content in enumerate(files):
        co.write(f"reports/{number}.eml", content)
    for _ in range(2):
        assert co.json("campaign", "feedback", "reports")["unmatched"] == 1
        assert deliveries(co) == dict.fromkeys(people(7), "bounced") | {
            arrived: "delivered",
            slow: "accepted",
            foreign: "accepted",
        }
    assert [show(co)["counts"][name] for name in ("accepted", "delivered", "bounced")] == [7, 1, 4]
    assert second_campaign(co, people(7)) == [dead, wordy]


def test_the_engine_reads_its_maildir_for_reports_and_unsubscribe_mails(co, relay):
    box, (stays, leaves) = mailbox.Maildir(co.folder / "returns"), people(2)
    assert send(co, relay, people(2), {"feedback_maildir": "returns"})["delivered"] == 0
    subject = unquote(re.search(r"subject=(.*)>", relay.message_to(leaves)["List-Unsubscribe"])[1])
    box.add(f"From: another-address@example.net\nSubject: {subject}\n\n")
    box.add(report(stays, "delivered", "2.0.0", relay.message_to(stays)["Message-ID"]))
    with co.engine():
        eventually(lambda: len(list((co.folder / "returns/cur").iterdir())) == 2)
    assert deliveries(co)[stays] == "delivered"
    assert second_campaign(co, people(2)) == [leaves]


@pytest.mark.connects_afresh
def test_a_restore_reads_again_what_the_maildir_had_since_the_backup(lite, relay):
    box, (dead, leaves) = mailbox.Maildir(lite.folder / "returns"), people(2)
    send(lite, relay, people(2), {"feedback_maildir": "returns"})
    lite.vade("backup", "copy.db")
    subject = unquote(re.search(r"subject=(.*)>", relay.message_to(leaves)["List-Unsubscribe"])[1])
    box.add(f"From: {leaves}\nSubject: {subject}\n\n")
    box.add(report(dead, "failed", "5.1.1", relay.message_to(dead)["Message-ID"]))
    with lite.engine():
        eventually(lambda: len(list((lite.folder / "returns/cur").iterdir())) == 2)
    lite.write("data/vade.db", "what a failed disk left")
    assert "Maildir: 2 mails" in lite.vade("restore", "copy.db", *BECAUSE).out
    assert (deliveries(lite)[dead], sorted(row["email"] for row in lite.export("suppressions"))) == (
        "bounced",
        people(2),
    )
    (lite.folder / "returns").rename(lite.folder / "elsewhere")
    assert "vade campaign feedback" in lite.vade("restore", "copy.db", *BECAUSE).out


def test_a_report_without_our_headers_is_not_taken_for_a_later_message_when_it_is_read_again(lite, relay):
    (full,) = people(1)
    send(lite, relay, [full])
    file = lite.write("full.eml", report(full, "failed", "5.2.2"))
    lite.vade("campaign", "feedback", file)
    second_campaign(lite, [full])
    lite.vade("campaign", "feedback", file)
    assert [row["state"] for row in lite.export("deliveries")] == ["bounced", "accepted"]


def test_one_click_unsubscribes_and_a_get_or_a_forged_token_does_not(co, relay):
    port = free_port()
    settings = {"unsubscribe_url": f"http://127.0.0.1:{port}/mail"}
    send(co, relay, people(3), settings)
    looked, clicked, forged = (relay.message_to(address)["List-Unsubscribe"].strip("<>") for address in people(3))
    co.configure(mail=mail(relay, **settings), http={"listen": f"127.0.0.1:{port}"})
    click = {"List-Unsubscribe": "One-Click"}
    with co.engine(), httpx.Client(trust_env=False, timeout=60) as client:
        eventually(lambda: accepts(port))
        assert "<form" in client.get(looked).text
        assert [client.post(clicked, data=click).status_code for _ in range(2)] == [200, 200]
        assert client.post(forged[:-20] + clicked[-20:], data=click).status_code == 404
        assert client.post(forged, content=b"x" * 20_000).status_code == 413
    assert second_campaign(co, people(3)) == [people(3)[1]]


def test_a_vague_status_is_read_by_its_diagnostic_and_a_complaint_unsubscribes(lite, relay):
    coded, worded, blocked, annoyed = people(4)
    send(lite, relay, people(4))
    for address, said in {
        coded: "550-5.1.1 gone",
        worded: "550 No such user",
        blocked: "550 5.7.1 user unknown",
    }.items():
        lite.write(f"reports/{address}.eml", report(address, "failed", f"5.0.0\nDiagnostic-Code: smtp; {said}"))
    lite.write(
        "reports/complaint.eml",
        "Content-Type: multipart/report; report-type=feedback-report; boundary=b\n\n"
        "--b\nContent-Type: message/feedback-report\n\nFeedback-Type: abuse\nVersion: 1\n\n"
        f"--b\nContent-Type: text/rfc822-headers\n\nMessage-ID: {relay.message_to(annoyed)['Message-ID']}\n\n--b--\n",
    )
    lite.vade("campaign", "feedback", "reports")
    assert second_campaign(lite, people(4)) == [coded, worded, annoyed]


def barred(co):
    return [row["email"] for row in co.export("suppressions")]


def test_a_report_is_matched_although_the_relay_replaced_our_message_id(lite, relay):
    send(lite, relay, people(2))
    mark = relay.message_to(people(2)[0])["X-Vade-Message"]
    bounce = report("forwarded@example.net", "failed", "5.1.1", f"<theirs@example.net>\nX-Vade-Message: {mark}")
    lite.vade("campaign", "feedback", lite.write("r.eml", bounce))
    assert deliveries(lite) == dict(zip(people(2), ["bounced", "accepted"], strict=True))


def test_an_mbox_is_read_and_reading_it_again_does_not_undo_a_lifting(co, relay):
    send(co, relay, people(3))
    with closing(mailbox.mbox(co.folder / "returns")) as box:
        for address in people(2):
            box.add(report(address, "failed", "5.1.1", relay.message_to(address)["Message-ID"]))
    assert co.json("campaign", "feedback", "returns")["bounced"] == 2
    co.vade("campaign", "unsuppress", people(2)[0], *BECAUSE)
    co.vade("campaign", "feedback", "returns")
    assert barred(co) == [people(2)[1]]


def test_a_host_that_is_missing_for_several_domains_is_our_own_next_hop(co, relay):
    send(co, relay, everyone := ["a@one.example.org", "b@two.example.org", "c@three.example.org"])
    for place, address in enumerate(everyone):
        host = "smart.example.com" if place < 2 else "three.example.org"
        said = f"5.1.2\nDiagnostic-Code: smtp; 550 Host unknown (Name server: {host}: host not found)"
        co.write(f"reports/{place}.eml", report(address, "failed", said))
    assert co.json("campaign", "feedback", "reports")["bounced"] == 3
    assert barred(co) == everyone[2:]


def test_many_reports_that_match_nothing_are_an_item(co, relay):
    co.configure(mail=mail(relay))
    for count, kinds in ((9, []), (9, []), (10, ["unmatched"])):
        for address in people(count):
            co.write(f"reports/{address}.eml", report(address, "failed", "5.1.1", "<theirs@example.net>"))
        co.vade("campaign", "feedback", "reports")
        assert [item["kind"] for item in co.attention()] == kinds


def test_the_engine_polls_an_imap_mailbox_and_says_when_it_cannot(lite, relay, monkeypatch):
    dead, leaves, arrived = people(3)
    with started(Dovecot) as server:
        authority = lite.write("ca.pem", server.authority.cert_pem.bytes())
        imap = {
            "host": "127.0.0.1",
            "port": server.port,
            "username": "returns",
            "ca_file": authority.name,
            "poll_seconds": 1,
        }
        monkeypatch.setenv("VADE_IMAP_PASSWORD", Dovecot.PASSWORD)
        relay.offers_reports = True
        assert send(lite, relay, people(3), {"feedback_imap": imap})["delivered"] == 0
        assert "NOTIFY=SUCCESS,FAILURE" in relay.parameters
        server.receive(report(dead, "failed", "5.1.1", relay.message_to(dead)["Message-ID"]), opened=True)
        server.receive(f"From: {leaves}\nSubject: Unsubscribe\n\n")
        with lite.engine():
            eventually(lambda: barred(lite) == [dead, leaves])
            server.receive(report(arrived, "delivered", "2.0.0"))
            eventually(lambda: deliveries(lite)[arrived] == "delivered")
        assert len(list((server.folder / "mail").glob("*/*:2,S"))) == 1, "it marks nothing as read"
        monkeypatch.setenv("VADE_IMAP_PASSWORD", "wrong-one")
        with lite.engine():
            (item,) = eventually(lite.attention)
        assert ("Authentication failed" in item["summary"], "wrong-one" in item["summary"]) == (True, False)
