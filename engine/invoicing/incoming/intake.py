"""Validating requests for invoices and queuing them. No number is at stake yet."""

import hashlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, select

from engine import audit
from engine.errors import Refusal
from engine.invoicing.context import InvoicingContext
from engine.invoicing.documents.faults import Invalid
from engine.invoicing.documents.request import (
    MAX_MESSAGE_BYTES,
    BadRequest,
    Request,
    checksum,
    parse_request,
)
from engine.invoicing.documents.sale import Sale, sale_of
from engine.invoicing.incoming.checking import check_officially, checked_sale
from engine.invoicing.numbers import reissue_id, uuid_for
from engine.invoicing.series import ownership
from engine.invoicing.tables import InvoiceState, invoice_handovers, invoices, parked_messages
from engine.messaging import outbox
from engine.messaging.restores import key_tag
from engine.money import currency
from engine.store import bulk
from engine.store.clock import now
from engine.store.locks import enter_gate
from engine.tabular.faults import FileFaults
from engine.tabular.spool import Spool
from engine.text import folded

MAX_REQUESTS_PER_FILE = 1_000_000
_OTHER_CONTENT = "request_id: it is known already, with other content"
_KNOWN = select(*invoices.c["request_id", "state", "first_checksum", "request"])

Content = dict[str, Any]
"""The columns of `invoices` that follow from the request."""


@dataclass(slots=True)
class Submitted:
    dry_run: bool
    queued: int = 0
    already_known: int = 0
    payable: dict[str, Decimal] = field(default_factory=dict)


def content_of(request: Request, sale: Sale) -> Content:
    return {
        "request_id": request.request_id,
        "request": request.stored(),
        "buyer_name": sale.buyer_name,
        "buyer_tax_id": sale.buyer_tax_id,
        "search_name": folded(f"{request.request_id} {sale.buyer_name} {sale.buyer_tax_id}"),
        "currency": sale.currency,
        "payable": currency(sale.currency).to_minor(sale.payable),
        "delivered_on": sale.delivered_on,
        "figures": sale.figures.stored(),
        "wanted_date": request.issue_date,
        "profile": None,
        "checked": False,
    }


def checked_content(context: InvoicingContext, request: Request, today: date) -> Content:
    """Checks a request, or raises Invalid. The official rules judge it as the kind that its buyer most likely takes."""
    sale = checked_sale(context, request, today)
    kind = sale.likely_kind
    check_officially(context, request, kind, profile := sale.profile(kind), today)
    return content_of(request, sale) | {"profile": profile, "checked": bool(context.official_rules)}


def submit_file(context: InvoicingContext, path: Path, actor: audit.Actor, *, dry_run: bool = False) -> Submitted:
    """Queues all the requests in a JSON Lines file, or none of them."""
    faults, result = FileFaults(str(path), "line"), Submitted(dry_run)
    with context.db.reading() as connection:
        ownership.require_ours(context, connection)
        today = context.day_of(now(connection))
    if path.is_file():  # a pipe can be read only once
        deque(_lines(path), maxlen=0)  # so that a file past a limit is refused before any of it is parsed
    with closing(Spool[tuple[int, Content]]()) as spool:
        for number, body in _lines(path):
            if (content := content_or_fault(context, body, today)) is None:
                result.already_known += 1
            elif isinstance(content, BadRequest):
                faults.add(number, str(content))
                faults.refuse_if_full()
            else:
                spool.add(f"{number:09}", number, (number, content))
        faults.refuse_if_any()
        with context.db.reading() if dry_run else context.db.writing(wake=True) as connection:
            seen: dict[str, set[str]] = {}
            for batch in bulk.batches(spool):
                verdicts = _admit(context, connection, [content for _, content in batch], seen, write=not dry_run)
                for (number, content), verdict in zip(batch, verdicts, strict=True):
                    _count(result, content, verdict)
                    if verdict is None:
                        faults.add(number, f"{_OTHER_CONTENT} ({content['request_id']})")
                faults.refuse_if_full()
                seen = seen if dry_run else {}
            faults.refuse_if_any()
            if not (result.queued or result.already_known):
                raise Refusal("empty_file", f"{path} has no requests.", path=path)
            if result.queued and not dry_run:
                audit.record(
                    connection, actor, "invoice submit", path.name, queued=result.queued, payable=result.payable
                )
    return result


def receive(context: InvoicingContext, bodies: Sequence[bytes]) -> None:
    """Stores each message, as a request or parked with its reason. Once this returns they can be acknowledged."""
    today = context.today()
    parsed = [content_or_fault(context, body, today) for body in bodies]
    with context.db.writing(wake=True) as connection:
        for body, fault in zip(bodies, admit_or_fault(context, connection, parsed), strict=True):
            if fault:
                _park(context, connection, body, fault)


def admit_or_fault(
    context: InvoicingContext, connection: Connection, parsed: Sequence[Content | BadRequest | None]
) -> list[BadRequest | None]:
    verdicts = iter(_admit(context, connection, [each for each in parsed if isinstance(each, dict)], {}, write=True))
    return [
        each
        if not isinstance(each, dict)
        else BadRequest(_OTHER_CONTENT, each["request_id"])
        if next(verdicts) is None
        else None
        for each in parsed
    ]


def as_reissue(request: Request, void_number: str, **changes: object) -> Request:
    """The request that takes the place of a void invoice."""
    return request.model_copy(
        update={"request_id": reissue_id(request.request_id, void_number), "series": None} | changes
    )


def queue_reissue(context: InvoicingContext, connection: Connection, content: Content) -> str:
    """Queues the sale of a void invoice again, and returns the new request's id."""
    again: str = content["request_id"]
    if fault := admit_or_fault(context, connection, [content])[0]:
        raise Refusal("bad_request", f"It cannot be reissued as {again}: {fault}", request_id=again)
    return again


def content_or_fault(context: InvoicingContext, body: bytes, today: date) -> Content | BadRequest | None:
    """Checks a message. It returns None for a repeat that would not pass today, which is still only a repeat."""
    try:
        request = parse_request(body)
    except BadRequest as unreadable:
        return unreadable
    try:
        return checked_content(context, request, today)
    except Invalid as invalid:
        fault = BadRequest(str(invalid), request.request_id)
    first_uuid = uuid_for(context.settings.seller.tax_id, request.request_id, 0)
    with context.db.reading() as connection:
        known = connection.execute(_KNOWN.where(invoices.c.request_id == request.request_id)).first()
        is_at_integrator = connection.scalar(
            select(invoice_handovers.c.uuid).where(invoice_handovers.c.uuid == first_uuid)
        )
    if known and known.state != InvoiceState.TRIAL and checksum(request.stored()) in _checksums(known):
        return None
    if is_at_integrator and not known:  # it was issued before a restore, and routing gives it that invoice
        with suppress(ValueError, ArithmeticError):
            return content_of(request, sale_of(request))
    return fault


def _checksums(row: Row[*tuple[Any, ...]]) -> set[str]:
    """Those of a request as it was first sent, and as it was corrected."""
    return {row.first_checksum, checksum(row.request)}


def _admit(
    context: InvoicingContext,
    connection: Connection,
    batch: Sequence[Content],
    seen: dict[str, set[str]],
    *,
    write: bool,
) -> list[bool | None]:
    """Queues a batch's new requests if `write` is set, and returns a verdict on each request.

    The verdict is True if it is new, False if it is a repeat, and None if its id has other content.
    """
    if write:
        enter_gate(connection, "invoice intake", alone=True)
        ownership.claim(context, connection)
    ids, from_a_trial = [content["request_id"] for content in batch], set[str]()
    for row in connection.execute(_KNOWN.where(bulk.among(connection, invoices.c.request_id, ids))):
        if row.state == InvoiceState.TRIAL:
            from_a_trial.add(row.request_id)
        else:
            seen[row.request_id] = _checksums(row)
    verdicts: list[bool | None] = []
    new = []
    fresh = {"state": InvoiceState.QUEUED.value, "received_at": now(connection)}
    fresh |= dict.fromkeys(("corrections", "attempt", "failures", "duplicates", "announced"), 0)
    for content in batch:
        ours = checksum(content["request"])
        if is_new := content["request_id"] not in seen:
            seen[content["request_id"]] = {ours}
            new.append(content | fresh | {"first_checksum": ours})
        verdicts.append(is_new if ours in seen[content["request_id"]] else None)
    if write:
        for content in new:
            if content["request_id"] in from_a_trial:
                _queue_after_a_trial(connection, content)
        if rows := [row for row in new if row["request_id"] not in from_a_trial]:
            bulk.insert(connection, invoices, list(rows[0]), [tuple(row.values()) for row in rows])
    return verdicts


def _queue_after_a_trial(connection: Connection, row: Content) -> None:
    """Its row is used again, as a new version, so that it shares no UUID or message key with the trial's."""
    counts = {name: invoices.c[name] + 1 for name in ("corrections", "attempt")} | {"announced": invoices.c.announced}
    cleared = dict.fromkeys(("kind", "alias", "error", "gib_status", "sent_at", "refused_at")) | {"confirmed": False}
    connection.execute(
        invoices.update().where(invoices.c.request_id == row["request_id"]).values(row | counts | cleared)
    )


def _count(result: Submitted, content: Content, is_new: bool | None) -> None:
    result.already_known += is_new is False
    if is_new:
        code = content["currency"]
        result.queued += 1
        result.payable[code] = result.payable.get(code, 0) + currency(code).from_minor(content["payable"])


def _park(context: InvoicingContext, connection: Connection, body: bytes, fault: BadRequest) -> None:
    instant, digest = now(connection), hashlib.sha256(body).hexdigest()[:32]
    # One byte past the limit, so that a replay refuses it for its size and not as broken JSON.
    row = {
        "checksum": digest,
        "request_id": fault.request_id,
        "reason": str(fault)[:2000],
        "body": body[: MAX_MESSAGE_BYTES + 1],
    }
    parked_id = bulk.insert_if_new(connection, parked_messages, **row, received_at=instant, dealt_with=False)
    if parked_id is not None:
        data = {"request_id": fault.request_id, "reason": row["reason"]}
        message = outbox.message(
            f"invoice:{digest}:parked:{parked_id}{key_tag(connection)}",
            "invoice.parked",
            None,
            context.day_of(instant),
            data,
        )
        outbox.add(connection, [message], instant)


def read_one(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_MESSAGE_BYTES + 1)
    except OSError as error:
        raise Refusal("unreadable_file", f"{path} cannot be read: {error.strerror}", path=path) from None


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    try:
        with path.open("rb") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_MESSAGE_BYTES + 3), b""), 1):
                if len(line) > MAX_MESSAGE_BYTES + 2:
                    raise Refusal(
                        "limit_passed",
                        f"{path}, line {number}: it is larger than the limit of {MAX_MESSAGE_BYTES:,} bytes.",
                        path=path,
                        line=number,
                        limit=MAX_MESSAGE_BYTES,
                    )
                if number > MAX_REQUESTS_PER_FILE:
                    raise Refusal(
                        "limit_passed",
                        f"{path} has more than the limit of {MAX_REQUESTS_PER_FILE:,} lines. Split it.",
                        path=path,
                        limit=MAX_REQUESTS_PER_FILE,
                    )
                if line.strip() in (b"{", b"["):
                    raise Refusal(
                        "unreadable_file",
                        f"{path} is indented JSON. It must be JSON Lines: one whole request on each line.",
                        path=path,
                    )
                if line.strip():
                    yield number, line.strip()
    except OSError as error:
        raise Refusal("unreadable_file", f"{path} cannot be read: {error.strerror}", path=path) from None
