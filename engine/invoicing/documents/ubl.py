"""The UBL-TR 1.2 document."""

from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal, InvalidOperation

from lxml import etree

from engine.clock.zones import zone
from engine.config.invoicing import Kind, Party
from engine.errors import Refusal
from engine.invoicing.documents.codes import NOT_AN_EXEMPTION
from engine.invoicing.documents.request import InvoiceRequest, Line
from engine.invoicing.documents.totals import Taxed

_OASIS = "urn:oasis:names:specification:ubl:schema:xsd:"
_NAMESPACES = {
    None: _OASIS + "Invoice-2",
    "cac": _OASIS + "CommonAggregateComponents-2",
    "cbc": _OASIS + "CommonBasicComponents-2",
    "ext": _OASIS + "CommonExtensionComponents-2",
}
CAC, CBC, EXT = (f"{{{_NAMESPACES[prefix]}}}" for prefix in ("cac", "cbc", "ext"))
_VAT_TYPE_CODE = "0015"

Element = etree._Element


@dataclass(frozen=True, slots=True)
class DocumentIdentity:
    """The kind, number, UUID and local time of a document, which the reservation fixed."""

    kind: Kind
    number: str
    uuid: str
    issued_local: datetime


@dataclass(frozen=True, slots=True)
class DocumentSummary:
    """What a finished document says of itself."""

    number: str
    uuid: str
    issued_at: datetime
    buyer_tax_id: str
    buyer_name: str
    currency: str
    payable: Decimal


def read_summary(xml: bytes, zone_name: str) -> DocumentSummary:
    """Reads a UBL document's summary, or raises a Refusal if it is no invoice.

    Its date and time are taken to be in that zone.
    """
    try:
        invoice = etree.fromstring(xml, etree.XMLParser(resolve_entities=False))
        day, time_of_day = invoice.findtext(CBC + "IssueDate", ""), invoice.findtext(CBC + "IssueTime") or "00:00:00"
        buyer = f"{CAC}AccountingCustomerParty/{CAC}Party/"
        names = f"{CAC}PartyName/{CBC}Name", f"{CAC}Person/{CBC}FirstName", f"{CAC}Person/{CBC}FamilyName"
        return DocumentSummary(
            number=invoice.findtext(CBC + "ID", ""),
            uuid=invoice.findtext(CBC + "UUID", "").lower(),
            issued_at=datetime.fromisoformat(f"{day[:10]}T{time_of_day[:8]}").replace(tzinfo=zone(zone_name)),
            buyer_tax_id=invoice.findtext(f"{buyer}{CAC}PartyIdentification/{CBC}ID", ""),
            buyer_name=" ".join(filter(None, (invoice.findtext(buyer + path) for path in names))),
            currency=invoice.findtext(CBC + "DocumentCurrencyCode", ""),
            payable=Decimal(invoice.findtext(f"{CAC}LegalMonetaryTotal/{CBC}PayableAmount", "")),
        )
    except (etree.XMLSyntaxError, ValueError, InvalidOperation):
        raise Refusal("bad_document", "The document is not a UBL invoice.") from None


def render(request: InvoiceRequest, seller: Party, seal: DocumentIdentity) -> bytes:
    """Returns the UBL as it is sent: without the two signature elements, which the integrator adds as it signs."""
    totals, money, issued = request.totals(), request.currency, seal.issued_local
    exempt = any(line.exemption_code not in (None, NOT_AN_EXEMPTION) for line in request.lines)
    invoice = etree.Element(f"{{{_NAMESPACES[None]}}}Invoice", nsmap=_NAMESPACES)  # type: ignore[arg-type]
    _fields(
        invoice,
        UBLVersionID="2.1",
        CustomizationID="TR1.2",
        ProfileID="TEMELFATURA" if seal.kind is Kind.EFATURA else "EARSIVFATURA",
        ID=seal.number,
        CopyIndicator="false",
        UUID=seal.uuid,
        IssueDate=issued.date(),
        IssueTime=f"{issued:%H:%M:%S}",
        InvoiceTypeCode="ISTISNA" if exempt else "SATIS",
        Note=request.note,
        DocumentCurrencyCode=money,
        LineCountNumeric=len(request.lines),
    )
    if seal.kind is Kind.EARSIV:
        reference = _group(invoice, "AdditionalDocumentReference")
        _fields(reference, ID="ELEKTRONIK", IssueDate=issued.date(), DocumentTypeCode="SEND_TYPE")
    _party(_group(invoice, "AccountingSupplierParty", "Party"), seller)
    _party(_group(invoice, "AccountingCustomerParty", "Party"), request.buyer)
    if request.delivered_on:
        _fields(_group(invoice, "Delivery"), ActualDeliveryDate=request.delivered_on)
    if money != "TRY":
        rate = _group(invoice, "PricingExchangeRate")
        _fields(rate, SourceCurrencyCode=money, TargetCurrencyCode="TRY", CalculationRate=request.exchange_rate)
    _taxes(invoice, money, totals.vat, totals.groups)
    _amounts(
        _group(invoice, "LegalMonetaryTotal"),
        money,
        LineExtensionAmount=totals.net,
        TaxExclusiveAmount=totals.net,
        TaxInclusiveAmount=totals.payable,
        PayableAmount=totals.payable,
    )
    for place, (line, taxed) in enumerate(zip(request.lines, totals.lines, strict=True), 1):
        _line(_group(invoice, "InvoiceLine"), money, place, line, taxed)
    return _serialised(invoice)


def with_signature_slots(xml: bytes) -> bytes:
    """Adds the two signature elements, which the official schema demands even of a document that is not signed yet."""
    invoice = etree.fromstring(xml, etree.XMLParser(resolve_entities=False))
    if invoice.find(EXT + "UBLExtensions") is not None:  # it came back from the integrator, signed
        return xml
    supplier = next(invoice.iter(CAC + "AccountingSupplierParty"))
    extensions = content = etree.SubElement(invoice, EXT + "UBLExtensions")
    for tag in (EXT + "UBLExtension", EXT + "ExtensionContent", "{urn:vade:unsigned}Unsigned"):
        content = etree.SubElement(content, tag)
    invoice.insert(0, extensions)
    signature = _group(invoice, "Signature")
    supplier.addprevious(signature)
    _field(signature, "ID", supplier.findtext(f".//{CBC}ID"), schemeID="VKN_TCKN")
    _group(signature, "SignatoryParty").extend(deepcopy(part) for part in supplier[0])
    _fields(_group(signature, "DigitalSignatureAttachment", "ExternalReference"), URI="#Signature")
    etree.indent(invoice)  # type: ignore[attr-defined,unused-ignore]
    return _serialised(invoice) + b"\n"


def _party(element: Element, party: Party) -> None:
    _field(_group(element, "PartyIdentification"), "ID", party.tax_id, schemeID="TCKN" if party.is_person else "VKN")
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


def _line(element: Element, money: str, place: int, line: Line, taxed: Taxed) -> None:
    _fields(element, ID=place)
    _field(element, "InvoicedQuantity", line.quantity, unitCode=line.unit)
    _amounts(element, money, LineExtensionAmount=taxed.net)
    if line.discount:
        allowance = _group(element, "AllowanceCharge")
        _fields(allowance, ChargeIndicator="false")
        _amounts(allowance, money, Amount=taxed.gross - taxed.net, BaseAmount=taxed.gross)
    _taxes(element, money, taxed.vat, [taxed])
    _fields(_group(element, "Item"), Name=line.name)
    _amounts(_group(element, "Price"), money, PriceAmount=line.unit_price)


def _taxes(parent: Element, money: str, vat: Decimal, parts: list[Taxed]) -> None:
    total = _group(parent, "TaxTotal")
    _amounts(total, money, TaxAmount=vat)
    for part in parts:
        subtotal = _group(total, "TaxSubtotal")
        _amounts(subtotal, money, TaxableAmount=part.net, TaxAmount=part.vat)
        _fields(subtotal, Percent=part.rate)
        category = _group(subtotal, "TaxCategory")
        if code := part.exemption_code:
            usual = "KDV hesaplanmayan işlem" if code == NOT_AN_EXEMPTION else "KDV istisnası"
            _fields(
                category, TaxExemptionReasonCode=code, TaxExemptionReason=part.exemption_reason or f"{usual} ({code})"
            )
        _fields(_group(category, "TaxScheme"), Name="KDV", TaxTypeCode=_VAT_TYPE_CODE)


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
    return etree.tostring(invoice, encoding="UTF-8", xml_declaration=True)
