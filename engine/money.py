"""Money is Decimal in code and whole minor units in storage."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import cache

# Leaves room to add up a large book in a 64-bit column.
LARGEST_AMOUNT = Decimal(10) ** 13
SUMS = Context()
"""The decimal context of Vade's own sums: Python's default, as it was before any of the user's code ran."""

# ISO 4217's minor units, where they are not two.
_ISO_DIGITS = {
    code: digits
    for digits, codes in {
        0: "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF",
        3: "BHD IQD JOD KWD LYD OMR TND",
        4: "CLF UYW",
    }.items()
    for code in codes.split()
}
_stored_digits: dict[str, int] = {}


@dataclass(frozen=True, slots=True)
class Currency:
    code: str
    digits: int
    unit: Decimal
    per_major: Decimal
    zero: Decimal

    def round(self, amount: Decimal) -> Decimal:
        return amount.quantize(self.unit, ROUND_HALF_UP) or self.zero  # and never -0.00

    def to_minor(self, amount: Decimal) -> int:
        """Converts an amount, which must have been rounded already, to whole minor units."""
        return int(amount * self.per_major)

    def from_minor(self, minor: int) -> Decimal:
        return self.unit * minor

    def from_minor_or_none(self, minor: int | None) -> Decimal | None:
        return None if minor is None else self.unit * minor


def use_scales(digits: Mapping[str, int]) -> None:
    """Takes each currency's decimal places from the database that this process has opened."""
    global _stored_digits
    if digits != _stored_digits:
        _stored_digits = dict(digits)
        currency.cache_clear()


@cache
def currency(code: str) -> Currency:
    """Returns the currency with this code, with the database's decimal places for it or else ISO 4217's."""
    if code not in _stored_digits:
        from babel.numbers import is_currency

        if not is_currency(code):
            raise ValueError(f'"{code}" is not an ISO 4217 currency code, such as TRY or EUR')
    digits = _stored_digits.get(code, _ISO_DIGITS.get(code, 2))
    return Currency(code, digits, Decimal(1).scaleb(-digits), Decimal(10**digits), Decimal(0).scaleb(-digits))
