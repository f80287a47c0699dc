"""Invoice numbers, and the UUIDs and request ids that Vade derives."""

import hashlib
import uuid
from typing import NamedTuple, Self

from engine.config.invoicing import NUMBER
from engine.errors import Refusal
from engine.text import quoted

LAST_SEQUENCE = 999_999_999
MAX_ID_BYTES = 100

_NAMESPACE = uuid.UUID("6f1c9c0e-52d7-4b7a-9a53-0b1de0a7ade0")


class Number(NamedTuple):
    series: str
    year: int
    sequence: int

    def __str__(self) -> str:
        return f"{self.series}{self.year}{self.sequence:09}"

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := NUMBER.fullmatch(text)):
            raise Refusal("bad_value", f"{quoted(text)} is not an invoice number. Write it like EFT2027000000120.")
        return cls(found[1], int(found[2]), int(found[3]))


def uuid_for(seller_tax_id: str, request_id: str, corrections: int) -> str:
    """Returns the UUID for one version of a request.

    It is derived, not drawn, so a restored database offers the same one again, and the integrator knows it.
    """
    return str(uuid.uuid5(_NAMESPACE, f"{seller_tax_id}/{corrections}/{request_id}"))


def reissue_id(request_id: str, void_number: str) -> str:
    """The id of the request that takes the place of a void invoice.

    It follows from the sale's first id and that number, however often it has been reissued. No other sale has it.
    """
    first = request_id.rpartition("~")[0] if is_a_reissue(request_id) else request_id
    if len(f"{first}~{void_number}".encode()) > MAX_ID_BYTES:
        first = f"{first[:12]}.{hashlib.sha256(first.encode()).hexdigest()[:16]}"
    return f"{first}~{void_number}"


def is_a_reissue(request_id: str) -> bool:
    _, mark, void_number = request_id.rpartition("~")
    return bool(mark and NUMBER.fullmatch(void_number))


def may_be_ours(document_uuid: str) -> bool:
    """Whether a UUID is of the derived kind. Most systems draw theirs at random."""
    return document_uuid[14:15] == "5"
