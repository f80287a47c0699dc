"""A request for an invoice, checked for everything that could be refused once a number is at stake."""

import hashlib
import json
import re
from datetime import date
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, WithJsonSchema

from engine import jsontext
from engine.config import describe_fault
from engine.config.invoicing import Invoicing, LongText, Party, xml_text
from engine.invoicing.documents import codes
from engine.invoicing.documents.totals import InvoiceTotals, add_up
from engine.money import LARGEST_AMOUNT, currency
from engine.text import printable, quoted

MAX_MESSAGE_BYTES = 2**20
MAX_LINES = 1000
MAX_ID_BYTES = 100
_FAULTS_SHOWN = 5


class BadRequest(Exception):
    def __init__(self, reason: str, request_id: str | None = None) -> None:
        super().__init__(printable(reason))
        self.request_id = request_id and printable(request_id)[:MAX_ID_BYTES]


def _number(places: int, whole_digits: int) -> tuple[Any, ...]:
    pattern = rf"^[0-9]{{1,{whole_digits}}}(\.[0-9]{{1,{places}}}0*)?$"

    def exactly(value: object) -> Decimal:
        if isinstance(value, Decimal) and abs(value.adjusted()) < 40:
            value = f"{value:f}"
        if isinstance(value, bool) or not isinstance(value, str | int) or not re.fullmatch(pattern, str(value)):
            limits = f"up to {whole_digits} digits, then a point and up to {places}"
            raise ValueError(f"{quoted(value)} is not a number like 1234.50, of {limits}")
        # One spelling for each value, so that 100 and "100.00" are the same request.
        return Decimal(str(value).rstrip("0").rstrip(".") or 0) if "." in str(value) else Decimal(value)

    forms = [
        {"type": "string", "pattern": pattern},
        {"type": "number", "minimum": 0, "exclusiveMaximum": 10**whole_digits},
    ]
    return BeforeValidator(exactly), WithJsonSchema({"anyOf": forms})


def _iso_date(value: object) -> object:
    if not (isinstance(value, str) and re.fullmatch(r"20\d\d-\d\d-\d\d", value)):
        raise ValueError(f"{quoted(value)} is not a date like 2027-01-04")
    return value


def _code(value: object) -> object:
    return str(value) if type(value) is int else value


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Line(_Part):
    name: LongText
    quantity: Annotated[Decimal, *_number(6, 9)]
    unit: str = Field(default="C62", description="A UN/ECE Recommendation 20 code. C62 is a piece.")
    unit_price: Annotated[Decimal, *_number(8, 12)] = Field(description="Without VAT.")
    discount: Annotated[Decimal, *_number(2, 12)] = Field(
        default=Decimal(0), description="An amount off the whole line."
    )
    vat_rate: Annotated[Decimal, *_number(2, 2)] = Field(description="In per cent: 0, 1, 10 or 20.")
    exemption_code: Annotated[str, BeforeValidator(_code)] | None = Field(
        default=None, description="Required at 0% VAT."
    )
    exemption_reason: LongText | None = None


class InvoiceRequest(_Part):
    request_id: Annotated[str, *xml_text(MAX_ID_BYTES), BeforeValidator(_code)] = Field(
        description="The producer's own, unique for good. Sending the same request again does nothing."
    )
    currency: Annotated[str, Field(pattern="^[A-Z]{3}$")]
    exchange_rate: Annotated[Decimal, *_number(6, 9)] | None = Field(
        default=None, description="Lira for one unit. Required unless the currency is TRY."
    )
    series: str | None = Field(default=None, description="By default, the first of the kind that the buyer needs.")
    delivered_on: Annotated[date, BeforeValidator(_iso_date)] | None = None
    note: Annotated[str, *xml_text(4000)] | None = None
    buyer: Party
    lines: Annotated[list[Line], Field(min_length=1, max_length=MAX_LINES)]

    def totals(self) -> InvoiceTotals:
        return add_up(self.lines, currency(self.currency))

    def stored(self) -> str:
        return jsontext.canonical(self.model_dump(exclude_defaults=True))


def checksum(stored: str) -> str:
    return hashlib.sha256(stored.encode()).hexdigest()[:32]


def from_stored(stored: str) -> InvoiceRequest:
    return InvoiceRequest.model_validate(jsontext.loads(stored))


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **InvoiceRequest.model_json_schema()}


def parse_request(body: bytes, settings: Invoicing) -> InvoiceRequest:
    document = _json(body)
    request_id = str(document["request_id"]) if isinstance(document.get("request_id"), str | int) else None
    try:
        request = InvoiceRequest.model_validate(document)
    except ValidationError as error:
        raise BadRequest("; ".join(map(describe_fault, error.errors()[:_FAULTS_SHOWN])), request_id) from None
    if fault := _header_fault(request, settings) or _lines_fault(request, settings):
        raise BadRequest(fault, request_id)
    return request


def _json(body: bytes) -> dict[str, Any]:
    if len(body) > MAX_MESSAGE_BYTES:
        raise BadRequest(f"it is larger than the limit of {MAX_MESSAGE_BYTES:,} bytes")

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError("an object has one key twice")
        # Many serialisers write null for a field that was not set.
        return {key: value for key, value in found.items() if value is not None}

    try:
        document = json.loads(
            body.decode("utf-8-sig"), parse_float=Decimal, parse_constant=str, object_pairs_hook=unique
        )
    except (ValueError, RecursionError, ArithmeticError) as error:
        raise BadRequest(f"it is not JSON in UTF-8: {error}") from None
    if not isinstance(document, dict):
        raise BadRequest("it is not a JSON object")
    return document


def _header_fault(request: InvoiceRequest, settings: Invoicing) -> str | None:
    if printable(request.request_id) != request.request_id or len(request.request_id.encode()) > MAX_ID_BYTES:
        return f"request_id: it must be one line of at most {MAX_ID_BYTES} bytes"
    if request.currency not in codes.currencies():
        return f"currency: {request.currency} is not a current currency with at most two decimal places"
    if request.currency != "TRY" and not request.exchange_rate:
        return f"exchange_rate: an invoice in {request.currency} needs one above zero"
    if request.currency == "TRY" and request.exchange_rate not in (None, 1):
        return "exchange_rate: an invoice in TRY has none"
    if request.series is not None and request.series not in settings.series:
        return f"series: there is no {quoted(request.series)}; the config has {', '.join(settings.series)}"
    return None


def _lines_fault(request: InvoiceRequest, settings: Invoicing) -> str | None:
    totals, money = request.totals(), currency(request.currency)
    for place, (line, amounts) in enumerate(zip(request.lines, totals.lines, strict=True), 1):
        if fault := _line_fault(line, settings):
            return f"lines[{place}].{fault}"
        if amounts.net < 0 or line.discount != money.round(line.discount):
            return (
                f"lines[{place}].discount: it must be in whole minor units, and no more than the line's {amounts.gross}"
            )
    if totals.payable >= LARGEST_AMOUNT:
        return f"lines: the total must be below {LARGEST_AMOUNT:,f}"
    for group in totals.groups:
        if group.rate and not group.vat:
            return (
                f"lines: the VAT at {group.rate}% comes to zero, which the tax authority "
                "refuses without an exemption_code"
            )
    return None


def _line_fault(line: Line, settings: Invoicing) -> str | None:
    if not line.quantity:
        return "quantity: it must be above zero"
    if line.unit not in codes.UNITS and line.unit not in settings.extra_units:
        return f"unit: {quoted(line.unit)} is not a known unit code, such as C62 (piece), KGM, HUR or MON"
    if line.vat_rate not in settings.vat_rates:
        return f"vat_rate: {line.vat_rate} is not one of {', '.join(map(str, settings.vat_rates))}"
    if line.vat_rate and (line.exemption_code or line.exemption_reason):
        return "exemption_code: it goes with a vat_rate of 0"
    if not line.vat_rate and line.exemption_code not in codes.EXEMPTION_CODES:
        return "exemption_code: a line without VAT needs one of the tax authority's VAT exemption codes, or 351"
    return None
