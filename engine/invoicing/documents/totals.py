"""An invoice's sums. Each line is rounded half-up to the minor unit, then its VAT; every total is a sum of those."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal, localcontext
from typing import Protocol

from engine.money import Currency


class Priced(Protocol):
    @property
    def quantity(self) -> Decimal: ...
    @property
    def unit_price(self) -> Decimal: ...
    @property
    def discount(self) -> Decimal: ...
    @property
    def vat_rate(self) -> Decimal: ...
    @property
    def exemption_code(self) -> str | None: ...
    @property
    def exemption_reason(self) -> str | None: ...


@dataclass(frozen=True, slots=True)
class Taxed:
    """The amounts and VAT of one invoice line, or of all the lines at one rate and exemption."""

    rate: Decimal
    exemption_code: str | None
    exemption_reason: str | None
    gross: Decimal
    net: Decimal
    vat: Decimal


@dataclass(frozen=True, slots=True)
class InvoiceTotals:
    lines: list[Taxed]
    groups: list[Taxed]
    net: Decimal
    vat: Decimal
    payable: Decimal


def add_up(lines: Sequence[Priced], money: Currency) -> InvoiceTotals:
    with localcontext(prec=60):  # quantity times price can be longer than the default 28 digits
        taxed, by_rate = [], defaultdict(list)
        for line in lines:
            gross = money.round(line.quantity * line.unit_price)
            net = money.round(gross - line.discount)
            vat = money.round(net * line.vat_rate / 100)
            taxed.append(
                Taxed(
                    rate=line.vat_rate,
                    exemption_code=line.exemption_code,
                    exemption_reason=line.exemption_reason,
                    gross=gross,
                    net=net,
                    vat=vat,
                )
            )
            by_rate[line.vat_rate, line.exemption_code or ""].append(taxed[-1])
        groups = [_sum(by_rate[key]) for key in sorted(by_rate)]
        whole = _sum(groups)
        return InvoiceTotals(lines=taxed, groups=groups, net=whole.net, vat=whole.vat, payable=whole.net + whole.vat)


def _sum(parts: Sequence[Taxed]) -> Taxed:
    reason = next(filter(None, (part.exemption_reason for part in parts)), None)
    gross, net, vat = (sum((getattr(part, name) for part in parts), Decimal(0)) for name in ("gross", "net", "vat"))
    return Taxed(
        rate=parts[0].rate,
        exemption_code=parts[0].exemption_code,
        exemption_reason=reason,
        gross=gross,
        net=net,
        vat=vat,
    )
