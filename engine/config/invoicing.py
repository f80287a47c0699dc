"""The seller, its series and its integrator."""

import ipaddress
import re
from decimal import Decimal
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, ConfigDict, Field, StringConstraints, model_validator

from engine.config.section import Count, Section

NUMBER = re.compile(r"([A-Z0-9]{3})(20[0-9]{2})([0-9]{9})")
UNREGISTERED = "11111111111", "2222222222"
"""The tax ids that stand for any consumer, and for any buyer abroad."""
TEST_COMPANY = "1234567801"
"""Nilvera's, on its test service."""

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Kind(StrEnum):
    EFATURA = "efatura"
    EARSIV = "earsiv"


def xml_text(most: int) -> tuple[Any, ...]:
    def check(text: str) -> str:
        if found := _NOT_XML.search(text):
            raise ValueError(f"XML cannot hold its character U+{ord(found[0]):04X}")
        if not text.strip():
            raise ValueError("it is blank")
        return text.strip()

    return StringConstraints(strict=True, min_length=1, max_length=most), AfterValidator(check)


def checked_tax_id(number: str) -> str:
    from stdnum.tr import tckimlik, vkn

    if not re.fullmatch("[0-9]{10,11}", number):
        raise ValueError("a tax id is a VKN of 10 digits or a TCKN of 11")
    if number not in (*UNREGISTERED, TEST_COMPANY) and not (vkn if len(number) == 10 else tckimlik).is_valid(number):
        raise ValueError(f"{number} has the wrong check digit for a {'VKN' if len(number) == 10 else 'TCKN'}")
    return number


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _url(url: str) -> str:
    parts = urlsplit(url)
    if not parts.hostname or not (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname))):
        raise ValueError("it must be https, or plain http to loopback: the key travels with every call")
    if parts.port == 0:  # reading it refuses any other that is no port
        raise ValueError("its port cannot be 0")
    return url.rstrip("/")


ShortText = Annotated[str, *xml_text(100)]
LongText = Annotated[str, *xml_text(500)]


class Party(Section):
    model_config = ConfigDict(title="Party")

    tax_id: Annotated[str, StringConstraints(strict=True, pattern="^[0-9]{10,11}$"), AfterValidator(checked_tax_id)] = (
        Field(
            description="A company's VKN or a person's TCKN, with its check digits right. A consumer who gives none is "
            "11111111111, and a buyer abroad 2222222222."
        )
    )
    name: LongText = Field(description="For a person, the last word is the family name.")
    tax_office: ShortText | None = Field(default=None, description="Required for a company.")
    street: LongText | None = None
    district: ShortText
    city: ShortText
    postal_code: ShortText | None = None
    country: ShortText = "Türkiye"
    email: ShortText | None = None

    @property
    def is_person(self) -> bool:
        return len(self.tax_id) == 11

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.is_person and len(self.name.split()) < 2:
            raise ValueError("a person's name needs a first name and a family name")
        if not self.is_person and self.tax_office is None and self.tax_id not in UNREGISTERED:
            raise ValueError("a company needs a tax_office")
        return self


class Seller(Party):
    mersis_no: Annotated[str, StringConstraints(strict=True, pattern="^[0-9]{16}$")] | None = None
    trade_registry_no: ShortText | None = None

    @model_validator(mode="after")
    def _is_registered(self) -> Self:
        if self.tax_id in UNREGISTERED:
            raise ValueError(f"{self.tax_id} stands for a buyer who has no tax id, and cannot sell")
        return self


class Series(Section):
    kind: Kind
    continue_after: str | None = None


class Invoicing(Section):
    integrator: Annotated[str, Field(pattern=r"^(nilvera|[\w.]+:\w+)$")] = "nilvera"
    url: Annotated[str, AfterValidator(_url)]
    workers: Annotated[Count, Field(ge=1, le=64)] = 8
    max_in_flight: Annotated[Count, Field(ge=1, le=1000)] = 8
    timeout_seconds: Annotated[float, Field(gt=0, le=600)] = 30
    vat_rates: tuple[Annotated[Decimal, Field(ge=0, lt=100)], ...] = tuple(map(Decimal, (0, 1, 10, 20)))
    extra_units: tuple[Annotated[str, Field(pattern="^[A-Z0-9]{1,3}$")], ...] = ()
    official_rules: Path | None = None
    seller: Seller
    series: Annotated[dict[str, Series], Field(min_length=1)]

    @property
    def address(self) -> str:
        """What tells one integrator from another: its URL in one spelling, with no login in it."""
        parts = urlsplit(self.url)
        host, port = parts.hostname or "", parts.port
        host = "127.0.0.1" if host == "localhost" else f"[{host}]" if ":" in host else host
        is_usual = port in (None, 443 if parts.scheme == "https" else 80)
        return f"{parts.scheme}://{host}{'' if is_usual else f':{port}'}{parts.path}"

    @model_validator(mode="after")
    def _series_are_legal(self) -> Self:
        for name, series in self.series.items():
            if not re.fullmatch("[A-Z0-9]{3}", name):
                raise ValueError(f"series.{name}: a series is named by three capital letters or digits")
            if (last := series.continue_after) and not (NUMBER.fullmatch(last) and last.startswith(name)):
                raise ValueError(f"series.{name}.continue_after: write it like {name}2026000000120")
        return self
