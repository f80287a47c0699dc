"""What an invoice says for the VAT return."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

from engine import jsontext
from engine.invoicing.documents.totals import ZERO, Subtotal, TaxKind, amount_of
from engine.money import currency

FIELDS = "invoice_type", "net", "vat", "withheld", "exchange_rate", "base_try", "vat_try", "withheld_try", "taxes_try"
"""What messages and the export carry, in this order."""


@dataclass(frozen=True, slots=True)
class Figures:
    """Amounts are in the invoice's own currency."""

    invoice_type: str
    exchange_rate: Decimal
    net: Decimal
    subtotals: list[Subtotal]

    @property
    def is_return(self) -> bool:
        return self.invoice_type.endswith("IADE")

    def in_lira(self) -> list[Subtotal]:
        """Each subtotal is converted and rounded by itself."""
        rounded, rate = currency("TRY").round, self.exchange_rate
        return [
            Subtotal(each.kind, each.code, each.rate, rounded(each.base * rate), rounded(each.amount * rate))
            for each in self.subtotals
        ]

    def fields(self, currency_code: str) -> dict[str, object]:
        own, lira, in_lira = currency(currency_code).round, currency("TRY").round, self.in_lira()
        return {
            "invoice_type": self.invoice_type,
            "net": own(self.net),
            "vat": own(amount_of(self.subtotals, TaxKind.VAT)),
            "withheld": own(amount_of(self.subtotals, TaxKind.WITHHOLDING)),
            "exchange_rate": self.exchange_rate,
            "base_try": lira(sum((each.base for each in in_lira if each.kind is TaxKind.VAT), ZERO)),
            "vat_try": lira(amount_of(in_lira, TaxKind.VAT)),
            "withheld_try": lira(amount_of(in_lira, TaxKind.WITHHOLDING)),
            "taxes_try": [
                {
                    "kind": each.kind,
                    "code": each.code or None,
                    "rate": each.rate,
                    "base": each.base,
                    "amount": each.amount,
                }
                for each in in_lira
            ],
        }

    def stored(self) -> str:
        rows = [[each.kind, each.code, each.rate, each.base, each.amount] for each in self.subtotals]
        return jsontext.dumps([self.invoice_type, self.exchange_rate, self.net, rows])

    @classmethod
    def from_stored(cls, text: str) -> Self:
        invoice_type, exchange_rate, net, rows = jsontext.loads(text)
        return cls(invoice_type, Decimal(exchange_rate), Decimal(net), list(map(_subtotal, rows)))


def _subtotal(row: list[Any]) -> Subtotal:
    kind, code, rate, base, amount = row
    return Subtotal(TaxKind(kind), code, Decimal(rate), Decimal(base), Decimal(amount))
