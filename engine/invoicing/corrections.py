"""An operator's correction to the request of an invoice that was rejected."""

from collections.abc import Mapping
from datetime import date
from functools import reduce
from typing import Any

from engine import jsontext
from engine.errors import Refusal
from engine.invoicing.context import Invoice, InvoicingContext
from engine.invoicing.documents.faults import Invalid
from engine.invoicing.documents.request import BadRequest, Request, from_stored, parse_request
from engine.invoicing.incoming import intake
from engine.text import quoted

Correction = bytes | Mapping[str, str]
"""A whole request, or values by paths like `buyer.tax_id` and `lines.2.vat_rate`. A blank value removes a field."""


def corrected_request(invoice: Invoice, correction: Correction) -> Request:
    """An invoice's request with a correction, if there is one."""
    if correction == {}:
        return from_stored(invoice.request)
    try:
        request = parse_request(
            correction if isinstance(correction, bytes) else _with_changes(invoice.request, correction)
        )
    except BadRequest as fault:
        raise Refusal("bad_correction", f"The correction cannot be used: {fault}.") from None
    if request.request_id != invoice.request_id:
        raise Refusal(
            "bad_correction",
            f"The correction is for {request.request_id}, not {invoice.request_id}. Keep its request_id.",
        )
    return request


def checked_content(context: InvoicingContext, invoice: Invoice, request: Request, day: date) -> intake.Content:
    """Refuses a request, corrected or not, that would be invalid if it were issued on that day."""
    try:
        return intake.checked_content(context, request, day)
    except Invalid as fault:
        message = f"{invoice.request_id} cannot be issued like that: {fault}."
        raise Refusal("bad_correction", message, advice="Correct it with $set or $corrected.") from None


def _with_changes(stored: str, changes: Mapping[str, str]) -> bytes:
    request = jsontext.loads(stored)
    for path, value in changes.items():
        *parents, field = path.replace("[", ".").replace("]", "").split(".")
        try:
            part = reduce(_inside, parents, request)
            if value:
                part[field] = value
            else:
                del part[_place(part, field)]
        except (LookupError, TypeError, ValueError, AttributeError):
            raise Refusal(
                "bad_value", f"The request has no {quoted(path)}. Name a field like buyer.tax_id or lines.1.vat_rate."
            ) from None
    return jsontext.dumps(request).encode(errors="replace")


def _place(part: Any, key: str) -> Any:
    """The items of a list count from 1."""
    return range(1, len(part) + 1).index(int(key)) if isinstance(part, list) else key


def _inside(part: Any, key: str) -> Any:
    """A group of fields that the request lacks, such as `payment`, is added."""
    return part[_place(part, key)] if isinstance(part, list) else part.setdefault(key, {})
