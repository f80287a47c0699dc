"""Validating requests for invoices and queuing them. No number is at stake yet."""

import hashlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, select

from engine import audit
from engine.errors import Refusal
from engine.invoicing.context import Invoice, InvoicingContext
from engine.invoicing.documents.request import (
    MAX_MESSAGE_BYTES,
    BadRequest,
    InvoiceRequest,
    checksum,
    from_stored,
    parse_request,
)
from engine.invoicing.numbers import reissue_id
from engine.invoicing.tables import InvoiceState, invoices, parked_messages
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

Content = dict[str, Any]
"""The columns of `invoices` that follow from the request."""


@dataclass(slots=True)
class Submitted:
    dry_run: bool
    queued: int = 0
    already_known: int = 0
    payable: dict[str, Decimal] = field(default_factory=dict)


def content_of(request: InvoiceRequest) -> Content:
    return {
        "request_id": request.request_id,
        "request": request.stored(),
        "buyer_name": request.buyer.name,
        "buyer_tax_id": request.buyer.tax_id,
        "search_name": folded(f"{request.request_id} {request.buyer.name} {request.buyer.tax_id}"),
        "currency": request.currency,
        "payable": currency(request.currency).to_minor(request.totals().payable),
        "delivered_on": request.delivered_on,
    }


def submit_file(context: InvoicingContext, path: Path, actor: audit.Actor, *, dry_run: bool = False) -> Submitted:
    """Queues all the requests in a JSON Lines file, or none of them."""
    faults, result = FileFaults(str(path), "line"), Submitted(dry_run)
    if path.is_file():  # a pipe can be read only once
        deque(_lines(path), maxlen=0)  # so that a file past a limit is refused before any of it is parsed
    with closing(Spool[tuple[int, Content]]()) as spool:
        for number, body in _lines(path):
            try:
                spool.add(f"{number:09}", number, (number, content_of(parse_request(body, context.settings))))
            except BadRequest as fault:
                faults.add(number, str(fault))
                faults.refuse_if_full()
        faults.refuse_if_any()
        with context.db.reading() if dry_run else context.db.writing(wake=True) as connection:
            seen: dict[str, set[str]] = {}
            for batch in bulk.batches(spool):
                verdicts = _admit(connection, [content for _, content in batch], seen, write=not dry_run)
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
    parsed = [content_or_fault(context, body) for body in bodies]
    with context.db.writing(wake=True) as connection:
        for body, fault in zip(bodies, admit_or_fault(connection, parsed), strict=True):
            if fault:
                _park(context, connection, body, fault)


def admit_or_fault(connection: Connection, parsed: Sequence[Content | BadRequest]) -> list[BadRequest | None]:
    verdicts = iter(_admit(connection, [each for each in parsed if isinstance(each, dict)], {}, write=True))
    return [
        each
        if isinstance(each, BadRequest)
        else BadRequest(_OTHER_CONTENT, each["request_id"])
        if next(verdicts) is None
        else None
        for each in parsed
    ]


def queue_reissue(connection: Connection, invoice: Invoice, void_number: str) -> str:
    """Queues the sale of a void invoice again, and returns the new request's id."""
    again = reissue_id(invoice.request_id, void_number)
    copy = from_stored(invoice.request).model_copy(update={"request_id": again, "series": None})
    if fault := admit_or_fault(connection, [content_of(copy)])[0]:
        raise Refusal("bad_request", f"It cannot be reissued as {again}: {fault}", request_id=again)
    return again


def content_or_fault(context: InvoicingContext, body: bytes) -> Content | BadRequest:
    try:
        return content_of(parse_request(body, context.settings))
    except BadRequest as fault:
        return fault


def _admit(
    connection: Connection, batch: Sequence[Content], seen: dict[str, set[str]], *, write: bool
) -> list[bool | None]:
    """Queues a batch's new requests if `write` is set, and returns a verdict on each request.

    The verdict is True if it is new, False if it is a repeat, and None if its id has other content.
    """
    if write:
        enter_gate(connection, "invoice intake", alone=True)
    known = select(*invoices.c["request_id", "first_checksum", "request"])
    ids = [content["request_id"] for content in batch]
    for row in connection.execute(known.where(bulk.among(connection, invoices.c.request_id, ids))):
        seen[row.request_id] = {row.first_checksum, checksum(row.request)}  # as first sent, or as corrected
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
    if new and write:
        bulk.insert(connection, invoices, list(new[0]), [tuple(row.values()) for row in new])
    return verdicts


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
