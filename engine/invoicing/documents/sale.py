"""What Vade must know of a sale, from either form of request."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from engine.config.invoicing import UNREGISTERED, Kind
from engine.invoicing.documents import codes, reading
from engine.invoicing.documents.figures import Figures
from engine.invoicing.documents.request import InvoiceRequest, OwnDocument, Request, from_stored
from engine.invoicing.documents.totals import add_up
from engine.money import currency
from engine.text import quoted


@dataclass(frozen=True, slots=True)
class Sale:
    buyer_tax_id: str
    buyer_name: str
    alias: str | None
    currency: str
    payable: Decimal
    delivered_on: date | None
    iban: str | None
    figures: Figures
    own_profile: str | None = None
    """That of a producer's own document, which Vade does not change."""
    is_commercial: bool = False

    @property
    def own_kind(self) -> Kind | None:
        if self.own_profile is None:
            return None
        return Kind.EARSIV if self.own_profile == codes.EARSIV else Kind.EFATURA

    @property
    def likely_kind(self) -> Kind:
        """For a draft. Only the registry can say for certain."""
        is_company = len(self.buyer_tax_id) == 10 and self.buyer_tax_id not in UNREGISTERED
        return self.own_kind or (Kind.EFATURA if is_company else Kind.EARSIV)

    def profile(self, kind: Kind, *, to_public_body: bool = False) -> str:
        """The scenario that its document gets. The authority takes a return only under the basic one."""
        if self.own_profile or kind is Kind.EARSIV:
            return self.own_profile or codes.EARSIV
        if self.figures.is_return:
            return codes.BASIC
        return codes.PUBLIC if to_public_body else codes.COMMERCIAL if self.is_commercial else codes.BASIC


class SoldLine(NamedTuple):
    """A line as its document has it, for showing."""

    name: str
    quantity: str
    price: str
    net: str


def lines_of(request: Request) -> list[SoldLine]:
    if isinstance(request, OwnDocument):
        paths = "Item/Name", "InvoicedQuantity", "Price/PriceAmount", "LineExtensionAmount"
        found = reading.parse(request.ubl).iterfind(reading.CAC + "InvoiceLine")
        return [SoldLine._make(reading.text_at(line, each) for each in paths) for line in found]
    in_minor_units = currency(request.currency).from_minor(0)  # adding it writes 5 as 5.00
    return [
        SoldLine(line.name, f"{line.quantity:f}", f"{sums.unit_price + in_minor_units:f}", f"{sums.net:f}")
        for line, sums in zip(request.lines, add_up(request).lines, strict=True)
    ]


def sale_of(request: Request) -> Sale:
    """Raises ValueError if a producer's own document lacks any of it."""
    return _of_document(request) if isinstance(request, OwnDocument) else _of_fields(request)


def figures_of(stored_figures: str | None, stored_request: str) -> Figures:
    """An invoice's figures. Vade 0.1.0 stored none, and its sums were the same."""
    return Figures.from_stored(stored_figures) if stored_figures else sale_of(from_stored(stored_request)).figures


def _of_fields(request: InvoiceRequest) -> Sale:
    totals = add_up(request)
    return Sale(
        buyer_tax_id=request.buyer.tax_id,
        buyer_name=request.buyer.name,
        alias=request.buyer.alias or request.alias,
        currency=request.currency,
        payable=totals.payable,
        delivered_on=request.delivered_on,
        iban=request.payment.iban if request.payment else None,
        figures=Figures(request.invoice_type, request.exchange_rate or Decimal(1), totals.net, totals.subtotals),
        is_commercial=request.scenario == "commercial",
    )


def _of_document(request: OwnDocument) -> Sale:
    invoice = reading.parse(request.ubl)
    delivered = reading.text_at(invoice, "Delivery/ActualDeliveryDate")
    try:
        delivered_on = date.fromisoformat(delivered[:10]) if delivered else None
    except ValueError:
        raise ValueError(f"its ActualDeliveryDate, {quoted(delivered)}, is not a date") from None
    return Sale(
        buyer_tax_id=reading.tax_id_of(invoice, "AccountingCustomerParty"),
        buyer_name=reading.buyer_name_of(invoice)[:500],
        alias=request.alias,
        currency=reading.text_at(invoice, "DocumentCurrencyCode"),
        payable=reading.number_at(invoice, "LegalMonetaryTotal/PayableAmount"),
        delivered_on=delivered_on,
        iban=reading.text_at(invoice, "PaymentMeans/PayeeFinancialAccount/ID") or None,
        figures=reading.figures_of(invoice),
        own_profile=reading.text_at(invoice, "ProfileID"),
    )
