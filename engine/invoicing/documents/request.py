"""The two forms of a request for an invoice: its fields, or the producer's own document."""

import hashlib
import json
import re
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
)

from engine import jsontext
from engine.config import describe_fault
from engine.config.invoicing import LongText, Party, ShortText, xml_text
from engine.invoicing.documents import codes
from engine.invoicing.numbers import MAX_ID_BYTES
from engine.text import printable, quoted

MAX_MESSAGE_BYTES = 2**20
MAX_LINES = 1000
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


def _one_line(request_id: str) -> str:
    if printable(request_id) != request_id or len(request_id.encode()) > MAX_ID_BYTES:
        raise ValueError(f"it must be one line of at most {MAX_ID_BYTES} bytes")
    return request_id


def _iban(text: str) -> str:
    from stdnum import iban

    if not iban.is_valid(text, check_country=False):
        raise ValueError(f"{quoted(text)} is not an IBAN, or has the wrong check digits")
    return iban.compact(text)


Day = Annotated[date, BeforeValidator(_iso_date)]
Code = Annotated[str, BeforeValidator(_code)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Withholding(_Part):
    code: Code = Field(description="601 to 627, or 801 to 825.")
    percent: Annotated[Decimal, *_number(2, 3)] = Field(description="Of the VAT: 90 for nine tenths.")


class Tax(_Part):
    code: str = Field(description="Such as 0021, for BSMV.")
    rate: Annotated[Decimal, *_number(3, 3)] = Field(description="In per cent of the line.")


class Reference(_Part):
    number: Annotated[ShortText, BeforeValidator(_code)]
    date: Day


References = Annotated[
    list[Reference],
    Field(max_length=MAX_LINES),
    BeforeValidator(
        lambda value: [value] if isinstance(value, dict) else value, json_schema_input_type=Reference | list[Reference]
    ),
]


class Payment(_Part):
    iban: Annotated[ShortText, AfterValidator(_iban)] | None = Field(
        default=None, description="The seller's. A public body needs a Turkish one."
    )
    due_on: Day | None = None


class Buyer(Party):
    model_config = ConfigDict(title="Buyer")

    alias: LongText | None = Field(default=None, description="Which of its e-Fatura mailboxes. By default, the newest.")


class Line(_Part):
    name: LongText
    quantity: Annotated[Decimal, *_number(6, 9)]
    unit: str = Field(default="C62", description="A UN/ECE Recommendation 20 code. C62 is a piece.")
    unit_price: Annotated[Decimal, *_number(8, 12)] = Field(description="Without VAT, unless prices_include_vat.")
    discount: Annotated[Decimal, *_number(2, 12)] = Field(
        default=Decimal(0), description="An amount off the whole line."
    )
    vat_rate: Annotated[Decimal, *_number(2, 2)] = Field(description="In per cent: 0, 1, 10 or 20.")
    exemption_code: Code | None = Field(default=None, description="Required at 0% VAT.")
    exemption_reason: LongText | None = None
    withholding: Withholding | None = None
    taxes: list[Tax] = Field(default=[], max_length=len(codes.TAXES), description="Other than VAT.")

    @property
    def is_exempt(self) -> bool:
        return self.exemption_code not in (None, codes.NOT_AN_EXEMPTION)


class _EitherForm(_Part):
    request_id: Annotated[str, *xml_text(MAX_ID_BYTES), BeforeValidator(_code), AfterValidator(_one_line)] = Field(
        description="The producer's own, unique for good. Sending the same request again does nothing."
    )
    series: str | None = Field(default=None, description="By default, the first of the kind that the buyer needs.")
    alias: LongText | None = Field(default=None, description="Which of the buyer's e-Fatura mailboxes.")
    issue_date: Day | None = Field(
        default=None,
        description="Up to seven days back, and not before the series' last. By default, the day of issue.",
    )

    def stored(self) -> str:
        return jsontext.canonical(self.model_dump(exclude_defaults=True))


class InvoiceRequest(_EitherForm):
    """A sale, from which Vade writes the document."""

    currency: Annotated[str, Field(pattern="^[A-Z]{3}$")]
    exchange_rate: Annotated[Decimal, *_number(6, 9)] | None = Field(
        default=None, description="Lira for one unit. Required unless the currency is TRY."
    )
    delivered_on: Day | None = None
    note: Annotated[str, *xml_text(4000)] | None = None
    scenario: Literal["basic", "commercial"] = Field(
        default="basic", description="For e-Fatura. The buyer may reject a commercial invoice."
    )
    prices_include_vat: bool = Field(default=False, description="Then discounts include it too.")
    discount: Annotated[Decimal, *_number(2, 12)] = Field(
        default=Decimal(0), description="An amount off the whole invoice, spread over the lines after their own."
    )
    returns: References = Field(default=[], description="The invoices whose goods go back. This makes it a return.")
    order: Reference | None = None
    despatch: References = []
    payment: Payment | None = None
    buyer: Buyer
    lines: Annotated[list[Line], Field(min_length=1, max_length=MAX_LINES)]

    @property
    def invoice_type(self) -> str:
        if self.returns:
            return "IADE"
        if any(line.withholding for line in self.lines):
            return "TEVKIFAT"
        return "ISTISNA" if any(line.is_exempt for line in self.lines) else "SATIS"


class OwnDocument(_EitherForm):
    """A complete invoice, of which Vade sets only the number, UUID, date and time."""

    ubl: Annotated[str, StringConstraints(strict=True, min_length=1)] = Field(description="UBL-TR 1.2, unsigned.")


Request = InvoiceRequest | OwnDocument


def checksum(stored: str) -> str:
    return hashlib.sha256(stored.encode()).hexdigest()[:32]


def from_stored(stored: str) -> Request:
    return _validated(jsontext.loads(stored))


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **TypeAdapter(Request).json_schema()}


def parse_request(body: bytes) -> Request:
    """Reads a request's form. Whether it would make a valid invoice is for `faults` to say."""
    document = _json(body)
    try:
        return _validated(document)
    except ValidationError as error:
        request_id = str(document["request_id"]) if isinstance(document.get("request_id"), str | int) else None
        raise BadRequest("; ".join(map(describe_fault, error.errors()[:_FAULTS_SHOWN])), request_id) from None


def _validated(document: dict[str, Any]) -> Request:
    return (OwnDocument if "ubl" in document else InvoiceRequest).model_validate(document)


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
