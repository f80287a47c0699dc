"""Writing the UBL-TR 1.2 document."""

import re
from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import islice

from lxml import etree

from engine.config.invoicing import Party, Seller
from engine.invoicing.documents import codes
from engine.invoicing.documents.reading import CAC, CBC, EXT, INVOICE, NAMESPACES, Element, parse, tax_id_of
from engine.invoicing.documents.request import InvoiceRequest, Line, OwnDocument, Request
from engine.invoicing.documents.totals import LineTotals, Subtotal, TaxKind, add_up, amount_of

_HEAD = "UBLExtensions UBLVersionID CustomizationID ProfileID ID CopyIndicator UUID IssueDate IssueTime".split()  # noqa: SIM905
_EMAIL = re.compile(r"[^\s@<>,;]+@[\w-]+(\.[\w-]+)+")
_TO_AN_ACCOUNT, _NOT_STATED = "42", "1"


@dataclass(frozen=True, slots=True)
class DocumentIdentity:
    """The profile, number, UUID and local time of a document, which routing and the reservation fixed."""

    profile: str
    number: str
    uuid: str
    issued_local: datetime

    def fields(self) -> dict[str, str]:
        issued = self.issued_local
        return {
            "ID": self.number,
            "UUID": self.uuid,
            "IssueDate": f"{issued:%Y-%m-%d}",
            "IssueTime": f"{issued:%H:%M:%S}",
        }


def render(request: Request, seller: Seller, identity: DocumentIdentity) -> bytes:
    """Returns the UBL as it is sent. Vade writes neither signature element: the integrator adds them as it signs."""
    invoice = parse(request.ubl) if isinstance(request, OwnDocument) else _written(request, seller, identity)
    for name, value in identity.fields().items():
        if (element := invoice.find(CBC + name)) is None:
            before = _HEAD[: _HEAD.index(name)]
            places = [
                at for at, each in enumerate(islice(invoice, 50), 1) if str(each.tag).rpartition("}")[2] in before
            ]
            invoice.insert(max(places, default=0), element := etree.Element(CBC + name))
        element.text = value
        del element[:]  # a comment inside it would keep the rest of the old value
    return _serialised(invoice)


def with_signature_slots(xml: bytes) -> bytes:
    """Adds any signature element that a document lacks. The official schema demands both, even before it is signed."""
    invoice = parse(xml)
    has_extensions, has_signature = (
        invoice.find(tag) is not None for tag in (EXT + "UBLExtensions", CAC + "Signature")
    )
    supplier = invoice.find(f"{CAC}AccountingSupplierParty/{CAC}Party")
    if (has_extensions and has_signature) or supplier is None:
        return xml
    if not has_extensions:
        extensions = content = etree.SubElement(invoice, EXT + "UBLExtensions")
        for tag in (EXT + "UBLExtension", EXT + "ExtensionContent", "{urn:vade:unsigned}Unsigned"):
            content = etree.SubElement(content, tag)
        invoice.insert(0, extensions)
    if not has_signature:
        next(supplier.iterancestors()).addprevious(signature := _group(invoice, "Signature"))
        _field(signature, "ID", tax_id_of(invoice, "AccountingSupplierParty"), schemeID="VKN_TCKN")
        _group(signature, "SignatoryParty").extend(deepcopy(part) for part in supplier)
        _fields(_group(signature, "DigitalSignatureAttachment", "ExternalReference"), URI="#Signature")
    etree.indent(invoice)  # type: ignore[attr-defined,unused-ignore]
    return _serialised(invoice) + b"\n"


def _written(request: InvoiceRequest, seller: Seller, identity: DocumentIdentity) -> Element:
    totals, money = add_up(request), request.currency
    invoice = etree.Element(INVOICE, nsmap=NAMESPACES)  # type: ignore[arg-type]
    _fields(invoice, UBLVersionID="2.1", CustomizationID="TR1.2", ProfileID=identity.profile)
    _fields(
        invoice,
        CopyIndicator="false",
        InvoiceTypeCode=request.invoice_type,
        Note=request.note,
        DocumentCurrencyCode=money,
        LineCountNumeric=len(request.lines),
    )
    _references(invoice, request, identity)
    registers = {"MERSISNO": seller.mersis_no, "TICARETSICILNO": seller.trade_registry_no}
    _party(_group(invoice, "AccountingSupplierParty", "Party"), seller, registers)
    _party(_group(invoice, "AccountingCustomerParty", "Party"), request.buyer, {})
    if request.delivered_on:
        _fields(_group(invoice, "Delivery"), ActualDeliveryDate=request.delivered_on)
    if payment := request.payment:
        means = _group(invoice, "PaymentMeans")
        _fields(means, PaymentMeansCode=_TO_AN_ACCOUNT if payment.iban else _NOT_STATED, PaymentDueDate=payment.due_on)
        if payment.iban:
            _fields(_group(means, "PayeeFinancialAccount"), ID=payment.iban, CurrencyCode=money)
    if money != "TRY":
        rate = _group(invoice, "PricingExchangeRate")
        _fields(rate, SourceCurrencyCode=money, TargetCurrencyCode="TRY", CalculationRate=request.exchange_rate)
    _taxes(invoice, money, totals.subtotals)
    _amounts(
        _group(invoice, "LegalMonetaryTotal"),
        money,
        LineExtensionAmount=totals.gross,
        TaxExclusiveAmount=totals.net,
        TaxInclusiveAmount=totals.with_taxes,
        **({"AllowanceTotalAmount": totals.gross - totals.net} if totals.gross != totals.net else {}),
        PayableAmount=totals.payable,
    )
    for place, (line, sums) in enumerate(zip(request.lines, totals.lines, strict=True), 1):
        _line(_group(invoice, "InvoiceLine"), money, place, line, sums)
    return invoice


def _references(invoice: Element, request: InvoiceRequest, identity: DocumentIdentity) -> None:
    if request.order:
        _fields(_group(invoice, "OrderReference"), ID=request.order.number, IssueDate=request.order.date)
    for each in request.returns:
        original = _group(invoice, "BillingReference", "InvoiceDocumentReference")
        _fields(original, ID=each.number, IssueDate=each.date, DocumentTypeCode="IADE")
    for each in request.despatch:
        _fields(_group(invoice, "DespatchDocumentReference"), ID=each.number, IssueDate=each.date)
    if identity.profile == codes.EARSIV:
        sent_as = "ELEKTRONIK" if _EMAIL.fullmatch(request.buyer.email or "") else "KAGIT"
        reference = _group(invoice, "AdditionalDocumentReference")
        _fields(reference, ID=sent_as, IssueDate=identity.issued_local.date(), DocumentTypeCode="SEND_TYPE")


def _party(element: Element, party: Party, other_numbers: dict[str, str | None]) -> None:
    for scheme, number in {"TCKN" if party.is_person else "VKN": party.tax_id, **other_numbers}.items():
        if number:
            _field(_group(element, "PartyIdentification"), "ID", number, schemeID=scheme)
    if not party.is_person:
        _fields(_group(element, "PartyName"), Name=party.name)
    address = _group(element, "PostalAddress")
    _fields(
        address,
        StreetName=party.street,
        CitySubdivisionName=party.district,
        CityName=party.city,
        PostalZone=party.postal_code,
    )
    _fields(_group(address, "Country"), Name=party.country)
    if party.tax_office:
        _fields(_group(element, "PartyTaxScheme", "TaxScheme"), Name=party.tax_office)
    if party.email:
        _fields(_group(element, "Contact"), ElectronicMail=party.email)
    if party.is_person:
        first, family = party.name.rsplit(maxsplit=1)
        _fields(_group(element, "Person"), FirstName=first, FamilyName=family)


def _line(element: Element, money: str, place: int, line: Line, sums: LineTotals) -> None:
    _fields(element, ID=place)
    _field(element, "InvoicedQuantity", line.quantity, unitCode=line.unit)
    _amounts(element, money, LineExtensionAmount=sums.net)
    if sums.gross != sums.net:
        allowance = _group(element, "AllowanceCharge")
        _fields(allowance, ChargeIndicator="false")
        _amounts(allowance, money, Amount=sums.gross - sums.net, BaseAmount=sums.gross)
    _taxes(element, money, sums.taxes)
    _fields(_group(element, "Item"), Name=line.name)
    _amounts(_group(element, "Price"), money, PriceAmount=sums.unit_price)


def _taxes(parent: Element, money: str, taxes: list[Subtotal]) -> None:
    for name, kinds in (("TaxTotal", (TaxKind.OTHER, TaxKind.VAT)), ("WithholdingTaxTotal", (TaxKind.WITHHOLDING,))):
        if parts := [each for each in taxes if each.kind in kinds]:
            total = _group(parent, name)
            _amounts(total, money, TaxAmount=amount_of(parts, *kinds))
            for part in parts:
                _subtotal(_group(total, "TaxSubtotal"), money, part)


def _subtotal(element: Element, money: str, tax: Subtotal) -> None:
    _amounts(element, money, TaxableAmount=tax.base, TaxAmount=tax.amount)
    _fields(element, Percent=tax.rate)
    category = _group(element, "TaxCategory")
    if tax.kind is not TaxKind.VAT:
        _fields(_group(category, "TaxScheme"), Name=codes.TAXES.get(tax.code, "KDV tevkifatı"), TaxTypeCode=tax.code)
        return
    if tax.code:
        usual = "KDV hesaplanmayan işlem" if tax.code == codes.NOT_AN_EXEMPTION else "KDV istisnası"
        _fields(category, TaxExemptionReasonCode=tax.code, TaxExemptionReason=tax.reason or f"{usual} ({tax.code})")
    _fields(_group(category, "TaxScheme"), Name="KDV", TaxTypeCode=codes.VAT)


def _group(parent: Element, *path: str) -> Element:
    for name in path:
        parent = etree.SubElement(parent, CAC + name)
    return parent


def _field(parent: Element, name: str, value: object, **attributes: str) -> None:
    if value is not None:
        etree.SubElement(parent, CBC + name, attributes).text = (
            f"{value:f}" if isinstance(value, Decimal) else str(value)
        )


def _fields(parent: Element, **values: object) -> None:
    for name, value in values.items():
        _field(parent, name, value)


def _amounts(parent: Element, money: str, **values: Decimal) -> None:
    for name, value in values.items():
        _field(parent, name, value, currencyID=money)


def _serialised(invoice: Element) -> bytes:
    return etree.tostring(invoice.getroottree(), encoding="UTF-8", xml_declaration=True)
