"""Reads one mail from the feedback mailbox, and says what it reports. Anyone can send anything to that mailbox."""

import email
import json
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from email.errors import MessageError
from email.header import decode_header, make_header
from email.message import Message
from email.policy import Compat32
from email.utils import parseaddr
from enum import StrEnum
from typing import Any

from engine.campaigns.composing.html import as_text
from engine.messaging.replies import is_dead_address
from engine.text import folded, printable

_TEXT_WEIGHED = 20_000
_ADDRESS_WEIGHED = 400  # each nested comment is a level of recursion

_DAEMON = re.compile(r"mailer.?daemon|post_?master|mail delivery|mail administrator|system administrator", re.I)
_FAILURE_SUBJECT = re.compile(
    r"undeliver|returned mail|failure notice|delivery (?:status|fail|notif|report|problem|error)|mail system error"
    r"|(?:not|n't) be delivered|error (?:sending|delivering)|teslim edilemed|iletilemedi",
    re.I,
)
_DELAY = re.compile(
    r"warning (?:message )?only|(?:not|n't) yet been delivered|(?:has been|is) delayed|will be retried"
    r"|still being retried|will (?:keep|continue) trying|not need to re-?send",
    re.I,
)
_NO_FAILURE = re.compile(r"\bdelay|\bwarning|success|\brelay|automatic reply|out of office|otomatik yan", re.I)
_SUCCESS = re.compile(r"successfully (?:delivered|relayed)|(?:was|has been) (?:delivered|relayed) (?:to|success)", re.I)
_RETURNED_MESSAGE = re.compile(
    r"^(?:received|return-path|dkim-signature|x-received|delivered-to):(?! *>)"
    r"|^\W*(?:the )?(?:original|unsent|returned) message\W*(?:follows|headers)?\W*$|copy of the (?:original )?message",
    re.I | re.M,
)
_SENDER_REFUSED = re.compile(r"(?:after|reply to|>>>) (?:pipelined )?mail from|sender was rejected", re.I)
# Narrower than the causes that a server's reply is searched for, since a report's prose is full of general advice.
_OTHER_CAUSE = re.compile(r"(?:mail|in)box (?:is )?full|over quota|bl[ao]ck.?list|spamhaus|\bSPF (?:check|fail)", re.I)
_HOST_NOT_FOUND = re.compile(r"(?:Name server: |service error for name=)([a-z][\w.-]*\w)", re.I)
_UNSUBSCRIBE_SUBJECT = re.compile(
    r"\W*(?:(?:re|ynt|please|lutfen)\W+)*(?:unsubscribe(?: me)?|abonelikten cik\w*|ret)(?:\W+(?:please|lutfen))?\W*"
)
_COMPLAINTS = {"abuse": "reported it as spam", "opt-out": "opted out through the mail provider"}


class ReportKind(StrEnum):
    DELIVERED = "delivered"
    BOUNCED = "bounced"
    UNSUBSCRIBED = "unsubscribed"


@dataclass(frozen=True, slots=True, kw_only=True)
class RecipientReport:
    """What a mail says of one recipient. `address` is empty if it does not say whom."""

    kind: ReportKind
    address: str
    detail: str
    is_dead: bool = False
    is_readers_own: bool = False
    """It is the address's own mail, which needs no message of ours to be about."""
    missing_host: str | None = None
    """The host whose name could not be found. It may be the recipient's, or our own relay's next hop."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    subject: str
    verdicts: list[RecipientReport]
    whole_text: str
    """All of it, decoded, in which to look for the marks of our own message."""
    returns_a_message: bool
    """Whether it quotes the Message-ID of the message that it is about."""


class _HeadersAsText(Compat32):
    """The usual policy gives an object in place of a header that has raw UTF-8 in it, which flufl.bounce fails on."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value.encode(errors="surrogateescape").decode(errors="replace")


def read_report(raw: bytes) -> Report:
    message = email.message_from_bytes(raw, policy=_HeadersAsText())
    subject = printable(_decoded(message.get("Subject", "")))
    encoded = (part for part in message.walk() if part.get("Content-Transfer-Encoding") and not part.is_multipart())
    whole_text = "\n".join([raw.decode("latin-1"), *map(_text_of, encoded)])
    words = _own_words(message)
    verdicts = _from_amazon(words) or _complaint(message, subject)
    if not verdicts and not any(part["Feedback-Type"] for part in message.walk()):  # such as a DMARC report
        verdicts = _failure_or_delivery(message, subject, words)
    return Report(
        subject=subject,
        verdicts=verdicts,
        whole_text=whole_text,
        returns_a_message=len(re.findall(rb"(?im)^[> \t]*message-id:", raw)) > ("Message-ID" in message),
    )


def _decoded(header: str) -> str:
    try:
        return str(make_header(decode_header(header)))
    except (MessageError, LookupError, ValueError):  # its plain words may still count
        return header


def _complaint(message: Message, subject: str) -> list[RecipientReport]:
    """An abuse or opt-out report, in the standard form or Hotmail's, or a reader's own mail that asks to leave."""

    def field(name: str) -> str:
        return next((str(part[name]).strip() for part in message.walk() if part[name]), "")

    if how := _COMPLAINTS.get(field("Feedback-Type").lower()):
        address = field("Removal-Recipient") or field("Original-Rcpt-To")
    elif subject.strip().lower().startswith("complaint about message from") and message.is_multipart():
        how, address = _COMPLAINTS["abuse"], field("X-HmXmrOriginalRecipient")
    elif _UNSUBSCRIBE_SUBJECT.fullmatch(folded(subject)):
        sender = _address(str(message.get("From", "")))
        return [RecipientReport(kind=ReportKind.UNSUBSCRIBED, address=sender, detail="by e-mail", is_readers_own=True)]
    else:
        return []
    return [RecipientReport(kind=ReportKind.UNSUBSCRIBED, address=_address(address), detail=how)]


def _failure_or_delivery(message: Message, subject: str, words: str) -> list[RecipientReport]:
    if blocks := list(_status_blocks(message, words)):
        return [verdict for block in blocks if (verdict := _from_status(block, words))]
    is_from_a_server = _DAEMON.search(str(message.get("From", ""))) or "X-Failed-Recipients" in message
    if not (is_from_a_server or _FAILURE_SUBJECT.search(subject)) or _NO_FAILURE.search(subject.partition(": ")[0]):
        return []
    if _DELAY.search(words) or _SUCCESS.search(words):
        return []
    return [_bounce(address, _telling_line(words), words, words) for address in _failed_addresses(message) or [""]]


def _failed_addresses(message: Message) -> list[str]:
    """flufl.bounce finds the addresses well, but calls most delays and full mailboxes permanent."""
    from flufl.bounce import all_failures

    logging.getLogger("flufl.bounce").disabled = True  # it logs the traceback of whatever it raises
    try:
        return sorted({each.decode(errors="replace") for found in all_failures(message) for each in found})
    except Exception:  # noqa: BLE001 (the message that the report returns may still tell whose it is)
        return []


def _status_blocks(message: Message, words: str) -> Iterator[Message]:
    """The fields for each recipient of a standard delivery report. Gateways often flatten one into plain text."""
    for part in message.walk():
        if part.get_content_type() in ("message/delivery-status", "message/global-delivery-status"):
            yield from (block for block in part.walk() if block["Action"])
    for paragraph in re.split(r"\n\s*\n", words):
        if (block := email.message_from_string(paragraph.strip()))["Action"] and block["Final-Recipient"]:
            yield block


def _from_status(block: Message, words: str) -> RecipientReport | None:
    action, diagnostic = str(block["Action"]).strip().lower(), str(block.get("Diagnostic-Code", ""))
    address = str(block.get("Original-Recipient") or block.get("Final-Recipient", "")).rpartition(";")[2]
    said = f"{block.get('Status', '')} {diagnostic}"
    if action.startswith("deliver"):
        return RecipientReport(kind=ReportKind.DELIVERED, address=_address(address), detail=_one_line(said))
    if action.startswith(("fail", "expired")):
        return _bounce(address, said, said if diagnostic.strip() else f"{said} {words}", words)
    return None  # delayed, or passed on to a server that will not report


def _from_amazon(words: str) -> list[RecipientReport]:
    """A notification from Amazon SES, which is JSON, and may itself be wrapped in JSON."""
    if not words.lstrip().startswith("{"):
        return []
    try:
        # A mail server breaks an overlong line with an exclamation mark.
        found = json.JSONDecoder().raw_decode(re.sub(r"!\r?\n ", "", words.lstrip()))[0]
        return _amazons_verdicts(json.loads(found["Message"]) if "Message" in found else found)
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):  # it is not of that shape
        return []


def _amazons_verdicts(found: Any) -> list[RecipientReport]:
    verdicts = [
        _bounce(each["emailAddress"], said := f"{each.get('status', '')} {each.get('diagnosticCode', '')}", said, "")
        for each in found.get("bounce", {}).get("bouncedRecipients", ())
    ]
    complaint = found.get("complaint", {})
    if how := _COMPLAINTS.get(complaint.get("complaintFeedbackType") or "abuse"):
        for each in complaint.get("complainedRecipients", ()):
            verdicts.append(
                RecipientReport(kind=ReportKind.UNSUBSCRIBED, address=_address(each["emailAddress"]), detail=how)
            )
    for address in found.get("delivery", {}).get("recipients", ()):
        verdicts.append(RecipientReport(kind=ReportKind.DELIVERED, address=_address(address), detail="delivered"))
    return verdicts


def _bounce(address: str, detail: str, evidence: str, words: str) -> RecipientReport:
    prose, host = " ".join(words.split()), _HOST_NOT_FOUND.search(f"{evidence} {words}")
    # A status alone is outweighed by the prose. A reply that says so in words is not.
    is_outweighed = _OTHER_CAUSE.search(prose) and not is_dead_address(re.sub(r"\d", "", evidence))
    return RecipientReport(
        kind=ReportKind.BOUNCED,
        address=_address(address),
        detail=_one_line(f"{host[1]} was not found: {detail}" if host else detail),
        is_dead=is_dead_address(evidence) and not (is_outweighed or _SENDER_REFUSED.search(prose)),
        missing_host=host[1] if host else None,
    )


def _own_words(message: Message) -> str:
    """The report's text, without the message that it returns, whose words are ours and prove nothing."""
    parts = list(_own_parts(message))
    plain = [_text_of(part) for part in parts if part.get_content_type() != "text/html"]
    text = "\n".join(plain or [as_text(_text_of(part)) for part in parts])[:_TEXT_WEIGHED]
    return _RETURNED_MESSAGE.split(text, maxsplit=1)[0]


def _own_parts(part: Message) -> Iterator[Message]:
    payload = part.get_payload()
    if part.get_content_maintype() == "multipart" and isinstance(payload, list):
        for each in payload:
            yield from _own_parts(each) if isinstance(each, Message) else ()
    elif part.get_content_type() in ("text/plain", "text/html") or part.get_content_maintype() == "multipart":
        yield part  # a multipart whose boundary is broken has all of its text in one piece


def _text_of(part: Message) -> str:
    payload = part.get_payload(decode=True)
    try:
        return payload.decode(part.get_content_charset() or "utf-8", "replace") if isinstance(payload, bytes) else ""
    except (LookupError, ValueError):  # a made-up charset; the codes and English words that count are ASCII
        return payload.decode("latin-1") if isinstance(payload, bytes) else ""


def _telling_line(words: str) -> str:
    """The part of a report that an operator would want to see: from the server's reply on, if it quotes one."""
    reply = re.search(r"(?<![\d.])(?:[45]\d\d[- :]|[45]\.\d\.\d{1,3}\b(?!\.\d))", words)
    return words[reply.start() :] if reply else words[-300:]


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))[:300] or "bounced"


def _address(text: str) -> str:
    return printable(parseaddr(text.strip()[:_ADDRESS_WEIGHED])[1].lower())[:254]
