"""Money is Decimal in code and whole minor units in storage."""

from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal
from functools import cache

# Leaves room to add up a large book in a 64-bit column.
LARGEST_AMOUNT = Decimal(10) ** 13

_ZERO = Decimal(0)


@dataclass(frozen=True, slots=True)
class Currency:
    code: str
    digits: int
    unit: Decimal
    per_major: Decimal

    def round(self, amount: Decimal) -> Decimal:
        # Adding zero turns -0.00 into 0.00.
        return amount.quantize(self.unit, ROUND_HALF_UP) + _ZERO

    def to_minor(self, amount: Decimal) -> int:
        """Of an amount that has been rounded."""
        return int(amount * self.per_major)

    def from_minor(self, minor: int) -> Decimal:
        return self.unit * minor

    def to_minor_or_none(self, amount: Decimal | None) -> int | None:
        return None if amount is None else int(amount * self.per_major)

    def from_minor_or_none(self, minor: int | None) -> Decimal | None:
        return None if minor is None else self.unit * minor


@cache
def currency(code: str) -> Currency:
    from babel.numbers import get_currency_precision, is_currency

    if not is_currency(code):
        raise ValueError(f'"{code}" is not an ISO 4217 currency code, such as TRY or EUR')
    digits = get_currency_precision(code)
    return Currency(code, digits, Decimal(1).scaleb(-digits), Decimal(10**digits))
