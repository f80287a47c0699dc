"""Writing the figures in a sum, such as `2% × (500,000 + 52,040) = 11,040.80`."""

from collections.abc import Iterable
from decimal import Decimal


def figure(value: Decimal | str | int, places: int = 8) -> str:
    """A factor, a price or a number of units, with no more decimals than it needs."""
    return _signed(f"{round(Decimal(value), places).normalize() + 0:,f}")


def amount(value: Decimal | str) -> str:
    """An amount that goes into a sum. A whole one has no decimals."""
    exact = Decimal(value)
    return figure(exact) if exact == exact.to_integral_value() or -int(exact.as_tuple().exponent) > 4 else result(exact)


def result(value: Decimal | str) -> str:
    """An amount that a sum comes to, with all of its currency's decimals."""
    return _signed(f"{Decimal(value):,f}")


def percent(rate: Decimal | str) -> str:
    return f"{figure(Decimal(rate) * 100)}%"


def added(terms: Iterable[str]) -> str:
    """Joins terms with plus signs, and subtracts those that are negative."""
    return " + ".join(terms).replace("+ −", "− ")


def bracketed(*amounts: Decimal) -> str:
    """The sum of those amounts that are not zero, ready to be multiplied."""
    terms = [amount(each) for each in amounts if each] or ["0"]
    return f"({added(terms)})" if terms[1:] else terms[0]


def _signed(text: str) -> str:
    return text.replace("-", "−")
