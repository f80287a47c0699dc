"""Numbers by fund, as a cell holds them: `AAA:60 BBB:40`."""

import re
from collections.abc import Callable, Mapping
from decimal import Decimal

from engine.text import quoted

UNIT = Decimal("0.000001")
"""Units are held to six places."""
MAX_FUNDS = 100
_MOST_UNITS = Decimal(10) ** 15

_ONE_FUND = re.compile(r"([^\s:=;,|]{1,100})\s*[:=]\s*%?([-+]?\d+(?:[.,]\d+)?)\s*%?(?:[\s;,|]+|$)")

ReadNumber = Callable[[str], Decimal]


def parsed(text: str) -> dict[str, Decimal]:
    """Reads what `written` wrote."""
    return {fund: Decimal(number) for fund, _, number in (each.partition(":") for each in text.split())}


def written(by_fund: Mapping[str, Decimal]) -> str:
    return " ".join([f"{fund}:{plain(by_fund[fund])}" for fund in sorted(by_fund) if by_fund[fund]])


def plain(number: Decimal) -> str:
    return f"{number.normalize():f}"


def read_allocation(text: str, number: ReadNumber) -> str:
    shares = _as_people_write_it(text, number, "AAA:60 BBB:40")
    if (total := sum(shares.values(), Decimal(0))) != 100:
        raise ValueError(f"it totals {plain(total)}, and must total 100")
    return written(shares)


def read_units(text: str, number: ReadNumber) -> str:
    return "" if text == "0" else written(_as_people_write_it(text, number, "AAA:1000.5 BBB:20"))


def read_state_units(text: str, number: ReadNumber) -> str:
    return plain(_checked(number(text)))


def _as_people_write_it(text: str, number: ReadNumber, example: str) -> dict[str, Decimal]:
    found: dict[str, Decimal] = {}
    place = 0
    while place < len(text):
        if not (one := _ONE_FUND.match(text, place)):
            raise ValueError(f"write each fund with its number, like {example}")
        if one[1] in found:
            raise ValueError(f"it names {quoted(one[1])} twice")
        if len(found) == MAX_FUNDS:
            raise ValueError(f"it has more than the limit of {MAX_FUNDS} funds")
        found[one[1]], place = _checked(number(one[2])), one.end()
    return found


def _checked(number: Decimal) -> Decimal:
    if not 0 <= number < _MOST_UNITS:
        raise ValueError("it cannot be negative" if number < 0 else f"units must be below {_MOST_UNITS:,f}")
    if number != number.quantize(UNIT):
        raise ValueError("it has more than six decimal places")
    return number
