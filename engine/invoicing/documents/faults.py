"""All that is known to make an invoice invalid. It is checked as a request arrives, and again before it is numbered."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import islice

from engine.config.invoicing import TEST_COMPANY, Invoicing, checked_tax_id
from engine.invoicing.documents import codes, reading
from engine.invoicing.documents.request import InvoiceRequest, Line, OwnDocument, Request
from engine.invoicing.documents.sale import Sale, sale_of
from engine.invoicing.documents.totals import TaxKind, prices_of
from engine.money import LARGEST_AMOUNT, currency
from engine.text import quoted

DAYS_TO_ISSUE = 7
"""After a delivery. It is also how far back an invoice may be dated."""

_SIGNATURE = "{http://www.w3.org/2000/09/xmldsig#}Signature"


class Invalid(ValueError):
    """Names the field of a request that would make its invoice invalid, and why."""


@dataclass(frozen=True, slots=True)
class Checker:
    settings: Invoicing
    today: date
    production: bool = False

    def sale(self, request: Request) -> Sale:
        """Returns what a request sells, or raises Invalid."""
        if isinstance(request, OwnDocument):
            try:
                sale = sale_of(request)
                faults = list(islice(self._of_document(request, sale), 1))
            except ValueError as error:
                raise Invalid(f"ubl: {error}") from None
            _refuse(f"ubl: {fault}" for fault in faults)
        else:
            _refuse(self._of_fields(request))
            _refuse(_of_sums(request, sale := sale_of(request)))
        _refuse(self._of_either(request, sale))
        return sale

    def _of_either(self, request: Request, sale: Sale) -> Iterator[str]:
        buyer, dated, invoice_type = sale.buyer_tax_id, request.issue_date or self.today, sale.figures.invoice_type
        if request.series is not None and request.series not in self.settings.series:
            yield f"series: there is no {quoted(request.series)}; the config has {', '.join(self.settings.series)}"
        if not (earliest := self.today - timedelta(days=DAYS_TO_ISSUE)) <= dated <= self.today:
            yield f"issue_date: it must be from {earliest} to {self.today}"
        if sale.delivered_on and sale.delivered_on > dated:
            yield f"delivered_on: {sale.delivered_on} is after the invoice's date, {dated}"
        if sale.currency != "TRY" and sale.figures.exchange_rate == 1:
            yield f"exchange_rate: 1 is not a rate for {sale.currency}; give the lira for one unit"
        if buyer == TEST_COMPANY and self.production:
            yield f"buyer.tax_id: {buyer} is the integrator's test company, and production is true"
        if buyer == codes.CUSTOMS and sale.own_profile not in codes.PROFILES_FOR_CUSTOMS:
            yield f"buyer.tax_id: {buyer} is the customs' own, for exports; send an export as your own document, in ubl"
        if buyer == codes.SOCIAL_SECURITY and invoice_type not in ("SGK", "TEVKIFAT"):
            yield f"buyer.tax_id: {buyer} is SGK's, which takes only withholding, or your own document of type SGK"

    def _of_fields(self, request: InvoiceRequest) -> Iterator[str]:
        if request.currency not in codes.currencies():
            yield f"currency: {request.currency} is not a current currency with at most two decimal places"
        if request.currency != "TRY" and not request.exchange_rate:
            yield f"exchange_rate: an invoice in {request.currency} needs one above zero"
        if request.currency == "TRY" and request.exchange_rate not in (None, 1):
            yield "exchange_rate: an invoice in TRY has none"
        if request.alias and request.buyer.alias not in (None, request.alias):
            yield "alias: it differs from buyer.alias"
        if request.returns and request.scenario == "commercial":
            yield "scenario: the tax authority takes a return only as basic"
        yield from _of_references(request, request.issue_date or self.today)
        money, prices = currency(request.currency), prices_of(request)
        if sum(prices) >= LARGEST_AMOUNT:
            yield f"lines: the total must be below {LARGEST_AMOUNT:,f}"
        for place, (line, price) in enumerate(zip(request.lines, prices, strict=True), 1):
            yield from (f"lines[{place}].{fault}" for fault in self._of_line(request, line))
            if line.discount > price or line.discount != money.round(line.discount):
                yield f"lines[{place}].discount: it must be in whole minor units, and no more than the line's {price}"
        left = sum(prices) - sum(line.discount for line in request.lines)
        if request.discount > left or request.discount != money.round(request.discount):
            yield f"discount: it must be in whole minor units, and no more than the lines' {left}"

    def _of_line(self, request: InvoiceRequest, line: Line) -> Iterator[str]:
        settings = self.settings
        if not line.quantity:
            yield "quantity: it must be above zero"
        if line.unit not in codes.UNITS and line.unit not in settings.extra_units:
            yield f"unit: {quoted(line.unit)} is not a known unit code, such as C62 (piece), KGM, HUR or MON"
        if line.vat_rate not in settings.vat_rates:
            yield f"vat_rate: {line.vat_rate} is not one of {', '.join(map(str, settings.vat_rates))}"
        if line.vat_rate and (line.exemption_code or line.exemption_reason):
            yield "exemption_code: it goes with a vat_rate of 0"
        if line.exemption_code in codes.INCENTIVE_CODES:
            yield f"exemption_code: {line.exemption_code} is for investment incentives; send your own document, in ubl"
        if not line.vat_rate and line.exemption_code not in codes.EXEMPTION_CODES:
            yield "exemption_code: a line without VAT needs one of the tax authority's VAT exemption codes, or 351"
        if line.is_exempt and request.invoice_type == "TEVKIFAT":
            yield "exemption_code: an invoice with withholding cannot have exempt lines; make two invoices"
        if withheld := line.withholding:
            if not (percents := codes.WITHHOLDING.get(withheld.code)):
                yield f"withholding.code: {quoted(withheld.code)} is not one of 601 to 627, or 801 to 825"
            elif withheld.percent not in percents:
                yield f"withholding.percent: for code {withheld.code} it is {' or '.join(map(str, percents))}"
            if not line.vat_rate:
                yield "withholding: the line has no VAT to withhold"
        for tax in line.taxes:
            if tax.code not in codes.TAXES:
                yield f"taxes: {quoted(tax.code)} is not one of {', '.join(codes.TAXES)}; send your own document"
            if not tax.rate or sum(other.code == tax.code for other in line.taxes) > 1:
                yield f"taxes: give {tax.code} once, with a rate above zero"
            if request.prices_include_vat:
                yield f"taxes: a price that includes VAT may or may not include {tax.code}, so give it without either"

    def _of_document(self, request: OwnDocument, sale: Sale) -> Iterator[str]:
        invoice, ours, figures = reading.parse(request.ubl), self.settings.seller.tax_id, sale.figures
        if (seller := reading.tax_id_of(invoice, "AccountingSupplierParty")) != ours:
            yield f"its seller's tax id is {quoted(seller)}, and not {ours}"
        if not (sale.own_profile and figures.invoice_type):
            yield "it needs a ProfileID and an InvoiceTypeCode"
        try:
            checked_tax_id(sale.buyer_tax_id)
        except ValueError as error:
            yield f"its buyer: {error}"
        if next(invoice.iter(_SIGNATURE), None) is not None:
            yield "it is signed, and numbering it would break that signature; send it unsigned"
        if sale.currency not in codes.currencies():
            yield f"{quoted(sale.currency)} is not a current currency with at most two decimal places"
        if sale.payable < 0 or sale.payable != currency(sale.currency).round(sale.payable):
            yield f"its PayableAmount, {sale.payable}, is not an amount in {sale.currency}"
        for total in invoice.iterfind(f"{reading.CAC}LegalMonetaryTotal/*[@currencyID]"):
            if total.get("currencyID") != sale.currency:
                yield f"it is in {sale.currency}, and one of its totals is in {quoted(total.get('currencyID'))}"
        between = [reading.text_at(invoice, f"PricingExchangeRate/{end}CurrencyCode") for end in ("Source", "Target")]
        if sale.currency != "TRY" and between != [sale.currency, "TRY"]:
            yield f"its PricingExchangeRate must be from {sale.currency} to TRY"
        if reading.has_unread_tax(invoice, figures):
            yield f"each of its taxes needs a TaxSubtotal in {sale.currency}, or the VAT report would lack it"
        if figures.invoice_type == "IADE" and sale.own_profile == codes.COMMERCIAL:
            yield "the tax authority takes no return under a commercial profile"
        if not 0 < figures.exchange_rate < 10**9:
            yield "its CalculationRate must be above zero, and below 1,000,000,000"
        if sale.own_profile == codes.PUBLIC and not is_turkish_iban(sale.iban):
            yield "an invoice to a public body needs a Turkish IBAN in PaymentMeans"
        is_incentive = sale.own_profile == "YATIRIMTESVIK" or figures.invoice_type.startswith("YTB")
        for each in () if is_incentive else figures.subtotals:
            if each.kind is TaxKind.VAT and each.code in codes.INCENTIVE_CODES:
                yield f"the exemption {each.code} is only for an investment incentive's invoice"


def is_turkish_iban(iban: str | None) -> bool:
    return re.fullmatch(r"TR\d{7}[A-Z0-9]{17}", iban or "") is not None


def _refuse(faults: Iterator[str]) -> None:
    """Only the first fault is looked for, so each check may rely on those before it."""
    for fault in faults:
        raise Invalid(fault)


def _of_references(request: InvoiceRequest, dated: date) -> Iterator[str]:
    orders = [request.order] if request.order else []
    references = {"returns": request.returns, "despatch": request.despatch, "order": orders}
    for name, theirs in references.items():
        for each in theirs:
            if not date(2005, 1, 1) <= each.date <= dated:
                yield f"{name}.date: it must be from 2005 to the invoice's date, {dated}"
            if name == "returns" and len(each.number) != 16:
                yield "returns.number: an invoice's number has 16 characters, like ABC2027000000120"


def _of_sums(request: InvoiceRequest, sale: Sale) -> Iterator[str]:
    if sale.payable >= LARGEST_AMOUNT:
        yield f"lines: the total must be below {LARGEST_AMOUNT:,f}"
    for group in sale.figures.subtotals:
        if group.kind is TaxKind.VAT and not (group.amount or group.code):
            yield f"lines: the VAT at {group.rate}% comes to zero, which the authority refuses with no exemption_code"
