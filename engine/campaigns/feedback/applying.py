"""Matching reports to the deliveries that they are about. Only a report can say that a message was delivered."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select

from engine.campaigns.composing.tokens import Tokens
from engine.campaigns.consent.bars import bar_address
from engine.campaigns.feedback.reports import RecipientReport, Report, ReportKind, read_report
from engine.campaigns.records import Sent
from engine.campaigns.tables import (
    DeliveryState,
    SuppressionReason,
    archived_deliveries,
    deliveries,
    every_delivery,
    feedback_read,
    suppressions,
)
from engine.store import bulk
from engine.store.clock import NOW

OUTCOMES = ("delivered", "bounced", "unsubscribed", "unmatched", "ignored")
BYTES_READ = 2**20
"""A report comes before the message that it returns, so its start is enough."""
MAILS_AT_ONCE = 100

_MAY_HAVE_GONE = [
    DeliveryState.SENDING.value,
    DeliveryState.UNKNOWN.value,
    DeliveryState.ACCEPTED.value,
    DeliveryState.DELIVERED.value,
    DeliveryState.BOUNCED.value,
]


class Received(NamedTuple):
    """One mail, read. `report` is None if it could not be."""

    digest: str
    report: Report | None


def read_all(mails: Iterable[bytes]) -> list[Received]:
    """Reads a batch of mails. It is the slow part, so it is done before the transaction."""
    found = []
    for raw in mails:
        try:
            report = read_report(raw)
        except Exception:  # noqa: BLE001 (anyone can send anything to this mailbox, and one mail must not stop the rest)
            report = None
        found.append(Received(hashlib.sha256(_identity(raw)).hexdigest()[:32], report))
    return found


def apply_all(connection: Connection, mails: Sequence[Received]) -> Counter[str]:
    """Applies each mail, and counts the outcomes. Applying one again changes nothing."""
    tokens = Tokens(connection)
    return Counter(_apply(connection, tokens, digest, report) if report else "ignored" for digest, report in mails)


def _identity(raw: bytes) -> bytes:
    """What stays the same of a mail, whether it comes from an mbox, a Maildir or IMAP."""
    head, _, body = raw.replace(b"\r\n", b"\n").partition(b"\n\n")
    own = (
        line for line in head.split(b"\n") if line.lower().startswith((b"message-id:", b"date:", b"from:", b"subject:"))
    )
    return b"\n".join([*own, body.rstrip()])


def _apply(connection: Connection, tokens: Tokens, digest: str, report: Report) -> str:
    if not report.verdicts:
        if address := tokens.unsubscriber(connection, report.subject):
            _bar_once(connection, digest, address, SuppressionReason.UNSUBSCRIBED, "by e-mail")
        return "unsubscribed" if address else "ignored"
    named = tokens.delivery(connection, report.whole_text)
    # The unsubscribe link still tells the address if a restore has lost the delivery.
    address = named.address if named else tokens.unsubscriber(connection, report.whole_text)
    outcome = "unmatched"
    if address:
        verdict = _verdict_on(address, report.verdicts)
        # By the time that a bounce is read again, its letter may have gone to a new address.
        if (
            named
            and verdict.kind is ReportKind.BOUNCED
            and not _is_first_reading(connection, f"{digest} of {named.id}")
        ):
            return verdict.kind.value
        outcome = _record(connection, digest, address, named, verdict)
    elif (own := report.verdicts[0]).is_readers_own and own.address:
        outcome = _record(connection, digest, own.address, None, own)
    elif not report.returns_a_message:  # or else it is about somebody else's message
        for verdict in report.verdicts:
            if latest := _latest_to(connection, verdict.address):
                # By the time that it is read again, another message may be the latest.
                is_new = _is_first_reading(connection, f"{digest} to {latest.address}")
                outcome = _record(connection, digest, latest.address, latest if is_new else None, verdict)
    if outcome == "unmatched":
        bulk.insert_if_new(connection, feedback_read, digest=digest, read_at=NOW, unmatched=report.subject[:200])
    return outcome


def _verdict_on(address: str, verdicts: Sequence[RecipientReport]) -> RecipientReport:
    """The verdict that counts for our one recipient. If it is an alias for several, one that lives is enough."""
    own = [each for each in verdicts if each.address == address]
    return min(own or verdicts, key=lambda each: (each.kind is ReportKind.BOUNCED, each.is_dead))


def _latest_to(connection: Connection, address: str) -> Sent | None:
    """Returns the latest delivery that may have gone to an address, for a report that does not return our headers."""
    made = every_delivery(*Sent._fields, "state", "changed_at").c
    latest = select(*made[Sent._fields]).where(made.address == address, made.state.in_(_MAY_HAVE_GONE))
    latest = latest.order_by(made.changed_at.desc().nulls_last(), made.id.desc())
    row = connection.execute(latest.limit(1)).first()
    return Sent._make(row) if row else None


def _record(connection: Connection, digest: str, address: str, delivery: Sent | None, verdict: RecipientReport) -> str:
    if verdict.kind is ReportKind.UNSUBSCRIBED:
        _bar_once(connection, digest, address, SuppressionReason.UNSUBSCRIBED, verdict.detail)
        return verdict.kind.value
    if verdict.is_dead and not (delivery and _is_our_next_hop(connection, delivery, verdict)):
        _bar_once(connection, digest, address, SuppressionReason.BOUNCED, verdict.detail)
    if delivery:
        state = DeliveryState(verdict.kind.value).value
        said = {"state": state, "started": True, "reply": verdict.detail, "changed_at": NOW}
        for table, values in ((deliveries, said | {"claimed_by": None, "doubt": None}), (archived_deliveries, said)):
            # A bounce is the last word, whichever report is read first.
            not_yet = table.c.id == delivery.id, table.c.state.not_in([state, DeliveryState.BOUNCED.value])
            connection.execute(table.update().where(*not_yet).values(values))
    return verdict.kind.value


def _is_our_next_hop(connection: Connection, delivery: Sent, verdict: RecipientReport) -> bool:
    """Whether the host that was not found has failed another domain's mail too. If so, it lifts those bars."""
    if not verdict.missing_host:
        return False
    said = f"{verdict.missing_host} was not found"
    bounced = every_delivery("address", "mailing_id", "state", "reply")
    alike = select(bounced.c.address).where(
        bounced.c.mailing_id == delivery.mailing_id,
        bounced.c.state == DeliveryState.BOUNCED.value,
        bounced.c.reply.startswith(said, autoescape=True),
    )
    domain = delivery.address[delivery.address.rfind("@") :]
    if not connection.scalar(alike.where(~bounced.c.address.endswith(domain, autoescape=True)).limit(1)):
        return False
    theirs = suppressions.c.address.in_(alike), suppressions.c.detail.startswith(said, autoescape=True)
    connection.execute(suppressions.delete().where(*theirs, suppressions.c.bar == SuppressionReason.BOUNCED.value))
    return True


def _bar_once(connection: Connection, digest: str, address: str, bar: SuppressionReason, detail: str) -> None:
    """Bars an address unless this very mail has done so before, since that bar may have been lifted since."""
    if _is_first_reading(connection, f"{digest} {address}"):
        bar_address(connection, address, bar, detail)


def _is_first_reading(connection: Connection, digest: str) -> bool:
    return bool(bulk.insert_if_new(connection, feedback_read, digest=digest, read_at=NOW))
