"""Delivery reports, complaints and unsubscribe mails. Only a report can say that a message was delivered."""

import email
import email.message
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from email.header import decode_header, make_header
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, select

from engine import audit
from engine.campaigns.composing.tokens import Tokens
from engine.campaigns.context import MailContext
from engine.campaigns.delivery.consent import bar_address, unsubscribe
from engine.campaigns.records import Delivery, delivery_from
from engine.campaigns.tables import DeliveryState, SuppressionReason, deliveries
from engine.errors import Refusal, Unavailable
from engine.messaging.smtp import is_bad_address
from engine.store import bulk
from engine.store.clock import NOW
from engine.text import printable

# A report comes before the message that it returns, so its start is enough.
_BYTES_READ = 2**20
_ACTIONS = {"delivered": DeliveryState.DELIVERED, "failed": DeliveryState.BOUNCED}
_MAY_HAVE_GONE = [
    DeliveryState.SENDING.value,
    DeliveryState.UNKNOWN.value,
    DeliveryState.ACCEPTED.value,
    DeliveryState.DELIVERED.value,
    DeliveryState.BOUNCED.value,
]
OUTCOMES = ("delivered", "bounced", "unsubscribed", "unmatched", "ignored")


class _Verdict(NamedTuple):
    address: str
    state: DeliveryState
    detail: str


def read_paths(context: MailContext, paths: Sequence[Path], actor: audit.Actor) -> Counter[str]:
    """Applies the feedback in these files and folders, and counts the outcomes.

    The files are left as they are. Reading one again changes nothing.
    """
    counts = Counter(dict.fromkeys(OUTCOMES, 0))
    files = [file for path in paths for file in _files(path)]
    with context.db.writing() as connection:
        counts.update(_apply(connection, file) for file in files)
        audit.record(connection, actor, "campaign feedback", " ".join(path.name for path in paths[:20]), **counts)
    return counts


def read_maildir(context: MailContext, goes_on: Callable[[], bool]) -> None:
    """Applies the new mail in the feedback maildir. What has been read moves from new to cur, after its commit."""
    assert context.settings.feedback_maildir
    maildir = context.config.folder / context.settings.feedback_maildir
    try:
        for batch in bulk.batches(sorted((maildir / "new").iterdir()), 100):
            if not goes_on():
                return
            files = [file for file in batch if file.is_file() and not file.name.startswith(".")]
            if files:
                with context.db.writing() as connection:
                    for file in files:
                        _apply(connection, file)
                (maildir / "cur").mkdir(exist_ok=True)
            for file in files:
                file.rename(maildir / "cur" / f"{file.name}:2,S")
    except OSError as error:
        raise Unavailable(f"mail.feedback_maildir cannot be used: {error.strerror}: {error.filename}") from None


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise Refusal("unreadable_file", f"There is no {path}.", path=path)
    if not path.is_dir():
        return [path]
    found = [*path.glob("new/*"), *path.glob("cur/*"), *path.glob("*.[eE][mM][lL]")]
    return sorted(file for file in found if file.is_file() and not file.name.startswith("."))


def _apply(connection: Connection, file: Path) -> str:
    try:
        with file.open("rb") as opened:
            raw = opened.read(_BYTES_READ)
    except OSError as error:
        raise Refusal("unreadable_file", f"{file} cannot be read: {error.strerror}", path=file) from None
    try:
        message = email.message_from_bytes(raw)
        verdicts, subject = list(_verdicts(message)), str(make_header(decode_header(message.get("Subject", ""))))
        returned = raw.decode("latin-1") + "".join(_decoded(part) for part in message.walk())
        is_complaint = any(str(part.get("Feedback-Type")).strip().lower() == "abuse" for part in message.walk())
    except Exception:  # noqa: BLE001 (anyone can send anything to this mailbox)
        return "ignored"
    named = Tokens(connection).delivery(connection, returned)
    if named and is_complaint:
        bar_address(connection, named.address, SuppressionReason.UNSUBSCRIBED, "reported it as spam")
        return "unsubscribed"
    if is_complaint and unsubscribe(connection, returned, "reported it as spam"):  # a restore has lost its delivery
        return "unsubscribed"
    if not verdicts:
        return "unsubscribed" if unsubscribe(connection, subject, "by e-mail") else "ignored"
    names_another = len(re.findall(r"(?im)^message-id:", raw.decode("latin-1"))) > ("Message-ID" in message)
    outcome = "unmatched"
    for verdict in verdicts:
        if delivery := named or (None if names_another else _latest_to(connection, verdict.address)):
            outcome = _record(connection, delivery, verdict)
    return outcome


def _decoded(part: email.message.Message) -> str:
    payload = part.get_payload(decode=True) if part.get("Content-Transfer-Encoding") else None
    return payload.decode("latin-1") if isinstance(payload, bytes) else ""


def _verdicts(message: email.message.Message) -> Iterator[_Verdict]:
    reports = [part for part in message.walk() if part.get_content_type() == "message/delivery-status"]
    for block in (block for report in reports for block in report.walk()):
        if state := _ACTIONS.get(str(block.get("Action", "")).strip().lower().partition(" ")[0]):
            address = str(block.get("Original-Recipient") or block.get("Final-Recipient", "")).rpartition(";")[2]
            detail = f"{block.get('Status', '')} {block.get('Diagnostic-Code', '')}"
            yield _Verdict(address.strip(" <>").lower(), state, " ".join(detail.split()))
    if not reports:  # a bounce in some mail server's own words
        from flufl.bounce import all_failures

        text = next((part.as_string() for part in message.walk() if part.get_content_type() == "text/plain"), "")
        status = re.search(r"(?<![\d.])5\.\d\.\d{1,3}\b(?!\.\d).*", text)
        for failed in all_failures(message)[1]:
            yield _Verdict(
                failed.decode(errors="replace").lower(), DeliveryState.BOUNCED, status[0] if status else "bounced"
            )


def _latest_to(connection: Connection, address: str) -> Delivery | None:
    """Returns the latest delivery that may have gone to an address, for a report that does not return our headers."""
    query = select(deliveries).where(deliveries.c.address == printable(address), deliveries.c.state.in_(_MAY_HAVE_GONE))
    row = connection.execute(query.order_by(deliveries.c.changed_at.desc()).limit(1)).first()
    return delivery_from(row) if row else None


def _record(connection: Connection, delivery: Delivery, verdict: _Verdict) -> str:
    detail = printable(verdict.detail)[:300]
    if verdict.state is DeliveryState.BOUNCED and is_bad_address(detail):
        bar_address(connection, delivery.address, SuppressionReason.BOUNCED, detail)
    # A bounce is the last word, whichever report is read first.
    not_yet = (
        deliveries.c.id == delivery.id,
        deliveries.c.state.not_in([verdict.state.value, DeliveryState.BOUNCED.value]),
    )
    values = {"state": verdict.state.value, "started": True, "claimed_by": None, "reply": detail, "changed_at": NOW}
    connection.execute(deliveries.update().where(*not_yet).values(values))
    return verdict.state.value
