"""What a mail to the feedback mailbox says. Every example is made up."""

import json

import pytest

from engine.campaigns.feedback.reports import read_report
from engine.messaging.replies import is_dead_address

RETURNED = "Received: from relay\nMessage-ID: <m1.x@example.com>\nSubject: User unknown? Our spam policy\n\n550 5.1.1\n"


def verdicts(text):
    return [(each.kind, each.is_dead) for each in read_report(text.encode()).verdicts]


def notice(words, subject="Mail delivery failed", sender="MAILER-DAEMON@example.net"):
    return f"From: {sender}\nSubject: {subject}\n\n{words}\n\n{RETURNED}"


def standard(fields, words="About your message."):
    return (
        "From: postmaster@example.net\nContent-Type: multipart/report; boundary=b\n\n"
        f"--b\nContent-Type: text/plain\n\n{words}\n--b\nContent-Type: message/delivery-status\n\n"
        f"Reporting-MTA: dns; example.net\n\nFinal-Recipient: rfc822; a@example.org\n{fields}\n\n"
        f"--b\nContent-Type: message/rfc822\n\n{RETURNED}--b--\n"
    )


@pytest.mark.parametrize(
    "header",
    [
        {"sender": "Posta Yöneticisi <MAILER-DAEMON@example.net>"},
        {"sender": ""},
        {"subject": "=?no-such-charset?q?=FF?= Mail delivery failed"},
        {"subject": "=?utf-8?q?=FF?= Mail delivery failed"},
    ],
)
def test_an_odd_header_does_not_hide_a_bounce(header):
    assert verdicts(notice("a@example.org: 550 5.1.1 no such user", **header)) == [("bounced", True)]


@pytest.mark.parametrize(
    "said",
    [
        "550 5.1.1 gone",
        "5.1.10 the domain takes no mail",
        "550 5.4.1 Recipient address rejected: Access denied",
        "550 5.2.1 <full.quota@spam.example.org>... User Unknown",
        "554 this user doesn't have an example.org account",
        "550 #5.1.0 Address rejected",
        "550 5.7.1 No such user!",
        "5.4.4 Host or domain name not found",
        "550 Böyle bir kullanıcı yok",
    ],
)
def test_these_show_a_dead_address(said):
    assert is_dead_address(said)


@pytest.mark.parametrize(
    "said",
    [
        "5.1.1 552 5.2.2 no room",
        "5.1.1 550 mailbox is full",
        "5.1.1 550 192.0.2.1 is on our blocklist",
        "5.1.3 553 see https://www.spamhaus.org/",
        "5.1.0 550 SPF says no",
        "5.1.90 550 enough for today",
        "5.1.1 550 you have sent too many this hour",
        "553 5.1.8 Domain of sender address does not exist",
        "550 5.1.0 unknown user as sender",
        "450 4.1.1 User unknown",
        "550 5.2.1 this account is suspended",
        "550 mailbox unavailable",
        "550 5.1.1 Relaying is not permitted",
        "554 5.5.1 Error: no valid recipients",
        "535 Invalid username or password",
        "550 Invalid email address in From header",
        "554 Unknown host [192.0.2.1]",
        "550 no MX record for the sending domain",
        "550 5.1.1 posta kutusu dolu",
        "450 user unknown",
        "550 see 10.5.1.1 for help",
    ],
)
def test_these_do_not(said):
    assert not is_dead_address(said)


@pytest.mark.parametrize(
    ("mail", "expected"),
    [
        (notice("a@example.org: 550 no such user"), [("bounced", True)]),
        (notice("a@example.org: 554 go away"), [("bounced", False)]),
        (notice("SMTP error after MAIL FROM:<n@example.com>: 550 user unknown"), [("bounced", False)]),
        (notice("It has not yet been delivered: 550 user unknown"), []),
        (notice("550 user unknown", "Warning: message delayed"), []),
        (notice("It was successfully delivered to a@example.org", "Delivery report"), []),
        (notice("My old account does not exist: user unknown.", "Re: Selam", "a@example.org"), []),
        (notice("I am away.", "Automatic reply: undeliverable parcels", "a@example.org"), []),
        (notice("Final-Recipient: rfc822; a@example.org\nAction: failed\nStatus: 5.1.1"), [("bounced", True)]),
        (standard("Action: failed\nStatus: 5.0.0", "Address not found."), [("bounced", True)]),
        (standard("Action: failed\nStatus: 5.0.0"), [("bounced", False)]),
        (standard("Action: failed\nStatus: 5.1.1", "No (in reply to MAIL FROM command)"), [("bounced", False)]),
        (
            standard("Action: failed\nStatus: 5.1.1\nDiagnostic-Code: smtp; 550 no", "Mailbox is full"),
            [("bounced", False)],
        ),
        (standard("Action: delayed\nStatus: 5.1.1"), []),
        (standard("Action: relayed\nStatus: 2.0.0"), []),
        (standard("Action: delivered\nStatus: 2.0.0"), [("delivered", False)]),
        (standard("Action: failed\nStatus: 5.1.1").replace("boundary=b", "boundary=c"), [("bounced", True)]),
    ],
)
def test_only_a_reports_own_words_count_and_a_delay_is_no_bounce(mail, expected):
    assert verdicts(mail) == expected


@pytest.mark.parametrize(("kind", "counts"), [("abuse", 1), ("opt-out", 1), ("auth-failure", 0), ("not-spam", 0)])
def test_a_complaint_is_an_unsubscribe(kind, counts):
    report = (
        standard(f"Feedback-Type: {kind}")
        .replace("delivery-status", "feedback-report")
        .replace("net\n\nFinal", "net\nFinal")
    )
    assert verdicts(report) == [("unsubscribed", False)] * counts


def test_hotmails_form_names_its_reader():
    report = (
        "From: staff@example.net\nSubject: complaint about message from 192.0.2.1\n"
        "Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: message/rfc822\n\n"
        f"X-HmXmrOriginalRecipient: <A@example.org>\n{RETURNED}--b--\n"
    )
    assert [(each.kind, each.address) for each in read_report(report.encode()).verdicts] == [
        ("unsubscribed", "a@example.org")
    ]


def test_amazons_notifications_are_read_plain_or_wrapped():
    bounce = json.dumps({"bounce": {"bouncedRecipients": [{"emailAddress": "a@example.org", "status": "5.1.1"}]}})
    complaint = json.dumps({"complaint": {"complainedRecipients": [{"emailAddress": "a@example.org"}]}})
    assert verdicts(f"Subject: AWS\n\n{bounce}\n\n--\nfooter") == [("bounced", True)]
    assert verdicts(f"Subject: AWS\n\n{json.dumps({'Message': complaint})}") == [("unsubscribed", False)]
