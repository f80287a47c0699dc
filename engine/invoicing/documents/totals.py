"""An invoice's sums. Each line is rounded half-up to the minor unit, then its taxes; every total is a sum of those."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal, localcontext
from enum import StrEnum

from engine.invoicing.documents import codes
from engine.invoicing.documents.request import InvoiceRequest, Line
from engine.money import Currency, currency

ZERO = Decimal(0)


class TaxKind(StrEnum):
    VAT = "vat"
    WITHHOLDING = "withholding"
    OTHER = "other"


@dataclass(frozen=True, slots=True)
class Subtotal:
    """One tax at one rate, on a line or on a whole invoice."""

    kind: TaxKind
    code: str
    """For VAT, the code of its exemption, if any. Otherwise that of the tax or of the withholding."""
    rate: Decimal
    base: Decimal
    """For withholding, the VAT that a share is withheld of."""
    amount: Decimal
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class LineTotals:
    """Every figure is without VAT, even if the request's prices include it."""

    unit_price: Decimal
    gross: Decimal
    net: Decimal
    taxes: list[Subtotal]


@dataclass(frozen=True, slots=True)
class InvoiceTotals:
    lines: list[LineTotals]
    subtotals: list[Subtotal]
    gross: Decimal
    net: Decimal
    with_taxes: Decimal
    payable: Decimal


def amount_of(subtotals: Iterable[Subtotal], *kinds: TaxKind) -> Decimal:
    return sum((each.amount for each in subtotals if each.kind in kinds), ZERO)


def prices_of(request: InvoiceRequest) -> list[Decimal]:
    """Each line's quantity times its price, rounded."""
    money = currency(request.currency)
    with localcontext(prec=60):  # that can be longer than the default 28 digits
        return [money.round(line.quantity * line.unit_price) for line in request.lines]


def add_up(request: InvoiceRequest) -> InvoiceTotals:
    money, prices = currency(request.currency), prices_of(request)
    with localcontext(prec=60):
        discounted = [money.round(price - line.discount) for price, line in zip(prices, request.lines, strict=True)]
        shares = _spread(money, request.discount, discounted)
        lines = [
            _line(money, line, price, left - share, includes_vat=request.prices_include_vat)
            for line, price, left, share in zip(request.lines, prices, discounted, shares, strict=True)
        ]
        subtotals = _grouped(tax for line in lines for tax in line.taxes)
        net = sum((line.net for line in lines), ZERO)
        with_taxes = net + amount_of(subtotals, TaxKind.VAT, TaxKind.OTHER)
        return InvoiceTotals(
            lines=lines,
            subtotals=subtotals,
            gross=sum((line.gross for line in lines), ZERO),
            net=net,
            with_taxes=with_taxes,
            payable=with_taxes - amount_of(subtotals, TaxKind.WITHHOLDING),
        )


def _spread(money: Currency, discount: Decimal, amounts: Sequence[Decimal]) -> list[Decimal]:
    """Shares a discount out in proportion. The minor units that are left go to the largest remainders."""
    if not discount:
        return [ZERO] * len(amounts)
    whole, weights = money.to_minor(discount), list(map(money.to_minor, amounts))
    shares, remainders = map(list, zip(*(divmod(whole * weight, sum(weights)) for weight in weights), strict=True))
    for place in sorted(range(len(shares)), key=lambda place: -remainders[place])[: whole - sum(shares)]:
        shares[place] += 1
    return list(map(money.from_minor, shares))


def _line(money: Currency, line: Line, price: Decimal, charged: Decimal, *, includes_vat: bool) -> LineTotals:
    """`price` and `charged` are the line's amounts before and after its discounts, in the request's terms."""
    unit_price, gross, net = line.unit_price, price, charged
    if includes_vat and line.vat_rate:
        gross, net = (money.round(each * 100 / (100 + line.vat_rate)) for each in (price, charged))
        # With places enough that the quantity times this comes to the line's amount again.
        unit_price = round(gross / line.quantity, max(8, line.quantity.adjusted() + 4)).normalize()
    taxes = [Subtotal(TaxKind.OTHER, tax.code, tax.rate, net, money.round(net * tax.rate / 100)) for tax in line.taxes]
    base = net + sum(tax.amount for tax in taxes if tax.code in codes.TAXES_UNDER_VAT)
    vat = charged - net if includes_vat else money.round(base * line.vat_rate / 100)
    taxes.append(Subtotal(TaxKind.VAT, line.exemption_code or "", line.vat_rate, base, vat, line.exemption_reason))
    if withheld := line.withholding:
        share = money.round(vat * withheld.percent / 100)
        taxes.append(Subtotal(TaxKind.WITHHOLDING, withheld.code, withheld.percent, vat, share))
    return LineTotals(unit_price=unit_price, gross=gross, net=net, taxes=taxes)


def _grouped(taxes: Iterable[Subtotal]) -> list[Subtotal]:
    """Adds up the lines' taxes by rate and code.

    The authority refuses VAT of zero with no reason. So a rate with only free lines is left out, unless all is free.
    """
    alike = defaultdict(list)
    for tax in taxes:
        alike[tax.kind, tax.rate, tax.code].append(tax)
    groups = [
        replace(
            parts[0],
            base=sum((part.base for part in parts), ZERO),
            amount=sum((part.amount for part in parts), ZERO),
            reason=next(filter(None, (part.reason for part in parts)), None),
        )
        for _, parts in sorted(alike.items())
    ]
    free = [group for group in groups if group.kind is TaxKind.VAT and not (group.base or group.code)]
    kept = [group for group in groups if group not in free]
    if any(group.kind is TaxKind.VAT for group in kept):
        return kept
    return [
        replace(group, code=codes.NOT_AN_EXEMPTION, reason="Bedelsiz") if group in free else group for group in groups
    ]
