"""Reading a UBL invoice, whoever wrote it. No entity is expanded, and nothing is fetched."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from lxml import etree

from engine.clock.zones import zone
from engine.errors import Refusal
from engine.invoicing.documents import codes
from engine.invoicing.documents.figures import Figures
from engine.invoicing.documents.totals import ZERO, Subtotal, TaxKind
from engine.text import quoted

_OASIS = "urn:oasis:names:specification:ubl:schema:xsd:"
NAMESPACES = {
    None: _OASIS + "Invoice-2",
    "cac": _OASIS + "CommonAggregateComponents-2",
    "cbc": _OASIS + "CommonBasicComponents-2",
    "ext": _OASIS + "CommonExtensionComponents-2",
}
INVOICE = f"{{{NAMESPACES[None]}}}Invoice"
CAC, CBC, EXT = (f"{{{NAMESPACES[prefix]}}}" for prefix in ("cac", "cbc", "ext"))

_TAX_CODE = "TaxCategory/TaxScheme/TaxTypeCode"
_FOR_ROUNDING = 1

Element = etree._Element


@dataclass(frozen=True, slots=True)
class DocumentSummary:
    """What a finished document says of itself."""

    number: str
    uuid: str
    issued_at: datetime
    profile: str
    buyer_tax_id: str
    buyer_name: str
    currency: str
    payable: Decimal
    figures: Figures | None


def parse(xml: bytes | str) -> Element:
    """Raises ValueError unless it is a UBL invoice. Text has been decoded already, whatever encoding it declares."""
    parser = etree.XMLParser(
        resolve_entities=False, no_network=True, encoding="utf-8" if isinstance(xml, str) else None
    )
    try:
        invoice = etree.fromstring(xml.lstrip("\ufeff \t\r\n").encode() if isinstance(xml, str) else xml, parser)
    except etree.XMLSyntaxError as error:
        raise ValueError(f"it is not XML: {error}") from None
    if invoice.getroottree().docinfo.doctype:  # type: ignore[union-attr,unused-ignore]
        raise ValueError("it has a DOCTYPE, which no UBL invoice needs")
    if invoice.tag != INVOICE:
        raise ValueError("its root is not UBL's Invoice")
    return invoice


def path(steps: str) -> str:
    """Turns `Delivery/ActualDeliveryDate` into a path for lxml. The last step is a basic element, the rest groups."""
    *groups, last = steps.split("/")
    return "/".join([*(CAC + name for name in groups), CBC + last])


def text_at(element: Element, steps: str) -> str:
    return (element.findtext(path(steps)) or "").strip()


def number_at(element: Element, steps: str, usual: Decimal | None = None) -> Decimal:
    if not (text := text_at(element, steps)) and usual is not None:
        return usual
    if not re.fullmatch(r"[+-]?(\d{1,13}(\.\d{0,12})?|\.\d{1,12})", text, re.ASCII):
        raise ValueError(f"its {steps} is {f'{quoted(text)}, and not a number like 1234.50' if text else 'missing'}")
    return Decimal(text)


def tax_id_of(invoice: Element, party: str) -> str:
    """A party may have other numbers too, such as its trade register's."""
    ids = invoice.iterfind(path(f"{party}/Party/PartyIdentification/ID"))
    return next(((each.text or "").strip() for each in ids if each.get("schemeID") in ("VKN", "TCKN")), "")


def buyer_name_of(invoice: Element) -> str:
    party = "AccountingCustomerParty/Party"
    person = (text_at(invoice, f"{party}/Person/{name}") for name in ("FirstName", "FamilyName"))
    return text_at(invoice, f"{party}/PartyName/Name") or " ".join(filter(None, person))


def figures_of(invoice: Element) -> Figures:
    is_in_lira = text_at(invoice, "DocumentCurrencyCode") == "TRY"
    net = number_at(invoice, "LegalMonetaryTotal/TaxExclusiveAmount")
    return Figures(
        invoice_type=text_at(invoice, "InvoiceTypeCode"),
        exchange_rate=Decimal(1) if is_in_lira else number_at(invoice, "PricingExchangeRate/CalculationRate"),
        net=net,
        subtotals=sorted(_subtotals(invoice, net), key=lambda each: (each.kind, each.rate, each.code)),
    )


def has_unread_tax(invoice: Element, figures: Figures) -> bool:
    """Whether a document states a tax that its figures lack: with no subtotal, or only in another currency."""
    codes_read = {codes.VAT if each.kind is TaxKind.VAT else each.code for each in figures.subtotals}
    for name, is_withholding in (("TaxTotal", False), ("WithholdingTaxTotal", True)):
        read = sum(each.amount for each in figures.subtotals if (each.kind is TaxKind.WITHHOLDING) == is_withholding)
        for total in invoice.iterfind(CAC + name):
            stated = (each for each in total.iterfind(CAC + "TaxSubtotal") if number_at(each, "TaxAmount", ZERO))
            if any(text_at(each, _TAX_CODE) not in codes_read for each in stated):
                return True
            amount = number_at(total, "TaxAmount", ZERO)
            if amount and (not read or (_is_in_own_currency(invoice, total) and amount > read + _FOR_ROUNDING)):
                return True
    return False


def _is_in_own_currency(invoice: Element, tax: Element) -> bool:
    money = text_at(invoice, "DocumentCurrencyCode")
    return all(amount.get("currencyID", money) == money for amount in tax.iterfind(CBC + "TaxAmount"))


def read_summary(xml: bytes, zone_name: str) -> DocumentSummary:
    """Reads a document's summary, or raises a Refusal if it is no invoice. Its date and time are in that zone."""
    try:
        invoice, figures = parse(xml), None
        with suppress(ValueError):
            figures = figures_of(invoice)
        day, time_of_day = text_at(invoice, "IssueDate"), text_at(invoice, "IssueTime") or "00:00:00"
        return DocumentSummary(
            number=text_at(invoice, "ID"),
            uuid=text_at(invoice, "UUID").lower(),
            issued_at=datetime.fromisoformat(f"{day[:10]}T{time_of_day[:8]}").replace(tzinfo=zone(zone_name)),
            profile=text_at(invoice, "ProfileID"),
            buyer_tax_id=tax_id_of(invoice, "AccountingCustomerParty"),
            buyer_name=buyer_name_of(invoice),
            currency=text_at(invoice, "DocumentCurrencyCode"),
            payable=number_at(invoice, "LegalMonetaryTotal/PayableAmount"),
            figures=figures,
        )
    except ValueError:
        raise Refusal("bad_document", "The document is not a UBL invoice.") from None


def _subtotals(invoice: Element, net: Decimal) -> Iterator[Subtotal]:
    """A document in another currency may repeat its taxes in lira. Those are left out."""

    def under(total: str) -> list[Element]:
        return [
            each for each in invoice.iterfind(f"{CAC}{total}/{CAC}TaxSubtotal") if _is_in_own_currency(invoice, each)
        ]

    taxes = under("TaxTotal")
    has_one_rate = sum(text_at(each, _TAX_CODE) == codes.VAT for each in taxes) == 1
    for each in taxes:
        code, amount = text_at(each, _TAX_CODE), number_at(each, "TaxAmount")
        if code == codes.VAT:
            is_known = text_at(each, "Percent") or not amount
            rate = number_at(each, "Percent", ZERO if is_known else _rate_of_the_lines(invoice))
            base = number_at(each, "TaxableAmount", net if has_one_rate else None)
            yield Subtotal(TaxKind.VAT, text_at(each, "TaxCategory/TaxExemptionReasonCode"), _plain(rate), base, amount)
        else:
            yield _as_given(each, TaxKind.OTHER, code)
    yield from (_as_given(each, TaxKind.WITHHOLDING, text_at(each, _TAX_CODE)) for each in under("WithholdingTaxTotal"))


def _rate_of_the_lines(invoice: Element) -> Decimal | None:
    """The VAT rate that all of them have, for a header that gives none."""
    taxes = invoice.iterfind(f"{CAC}InvoiceLine/{CAC}TaxTotal/{CAC}TaxSubtotal")
    vat = (each for each in taxes if text_at(each, _TAX_CODE) == codes.VAT)
    rates = {number_at(each, "Percent") for each in vat}
    return rates.pop() if len(rates) == 1 else None


def _as_given(element: Element, kind: TaxKind, code: str) -> Subtotal:
    rate, base = (number_at(element, name, ZERO) for name in ("Percent", "TaxableAmount"))
    return Subtotal(kind, code, _plain(rate), base, number_at(element, "TaxAmount"))


def _plain(rate: Decimal) -> Decimal:
    return Decimal(f"{rate.normalize():f}")
