"""What Vade needs of a private integrator. Your own adapter imports from here."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import StrEnum
from typing import Protocol, Self, runtime_checkable

from engine.config.invoicing import Kind

__all__ = [
    "Archive", "Cancelling", "Document", "Duplicate", "Integrator", "Issued", "Kind", "Mailbox", "Refused", "Rejected",
    "Rendering", "Standing", "Verdict",
]  # fmt: skip


class Rejected(Exception):
    """This document was refused for a fault of its own, and nothing was stored."""


class Refused(Exception):
    """The integrator said no, and the fault may be the document's or its own.

    It counts as an outage until other documents get through.
    """


class Duplicate(Exception):
    """The integrator has the number or the UUID already. Vade finds out whose it is."""


@dataclass(frozen=True, slots=True)
class Document:
    kind: Kind
    number: str
    uuid: str
    alias: str | None
    xml: bytes


class Mailbox(str):
    """An alias, with what else the registry says of its buyer. `alias` may return this in place of plain text."""

    is_public: bool
    aliases: frozenset[str]
    """All that the buyer receives at."""

    def __new__(cls, alias: str, *, is_public: bool = False, others: Iterable[str] = ()) -> Self:
        mailbox = super().__new__(cls, alias)
        mailbox.is_public, mailbox.aliases = is_public, frozenset({alias, *others})
        return mailbox


class Verdict(StrEnum):
    PENDING = "pending"
    COMPLETE = "complete"
    FAILED = "failed"
    UNCLEAR = "unclear"
    """Only a person can say whether the tax authority has the document."""
    CANCELLED = "cancelled"
    REJECTED_BY_BUYER = "rejected by its buyer"


@dataclass(frozen=True, slots=True)
class Standing:
    verdict: Verdict
    text: str
    buyer_has_approved: bool = False
    """Until then, a commercial invoice is asked about for as long as its buyer may reject it."""


class Integrator(Protocol):
    """The calls that an adapter for a private integrator must offer.

    An adapter is made as `Class(url, key, timeout_seconds)`, and called from several threads. Any exception but
    Rejected, Refused and Duplicate counts as an outage: Vade keeps the number, and asks before it sends again.
    """

    def alias(self, tax_id: str) -> str | None:
        """Returns where to send this buyer's e-Fatura, or None if the buyer takes e-Arşiv. It may raise Rejected."""

    def send(self, document: Document) -> None:
        """Sends a document, and returns only if the integrator has stored this UUID under this number."""

    def find(self, kind: Kind, uuid: str) -> str | None:
        """Returns the number under which the integrator has this UUID, or None if it surely has not."""

    def status(self, kind: Kind, uuid: str) -> Standing:
        """Returns how a stored document stands with the tax authority."""

    def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Issued:
    """A document in the integrator's list."""

    number: str
    uuid: str
    issue_date: date
    failed: bool = False
    payable: Decimal | None = None
    currency: str | None = None
    cancelled: bool = False
    rejected_by_buyer: bool = False


@runtime_checkable
class Archive(Protocol):
    """The adapter's methods for reconciling a month, and for catching up after a restore. It may leave both out."""

    def issued(self, kind: Kind, first: date, last: date) -> Iterable[Issued]:
        """Lists every document of ours dated in that range, failed or not.

        It raises NotImplementedError if the account cannot list.
        """

    def document(self, kind: Kind, uuid: str) -> bytes:
        """Returns the UBL of a stored document, or raises NotImplementedError if it is not to be had."""


class Cancelling(Protocol):
    """The adapter's method for `vade invoice cancel` after issue. It may leave it out."""

    def cancel(self, kind: Kind, uuid: str) -> None:
        """Returns only if the document is cancelled. It raises Refused if the integrator will not do that."""


class Rendering(Protocol):
    """The adapter's method for saving an invoice as a PDF. It may leave it out."""

    def pdf(self, kind: Kind, uuid: str) -> bytes: ...
