"""Dates and numbers as people write them.

What could be read two ways is settled by the rest of the file, or refused.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property

from engine.clock.walltime import YEARS
from engine.tabular.cells import Cell
from engine.tabular.options import DateOrder, DecimalMark
from engine.text import folded

_TIME = r"(?:[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?)?"
_YEAR_FIRST = re.compile(rf"(\d{{4}})([-/.]?)(\d\d?)\2(\d\d?){_TIME}")
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(\d{{4}}){_TIME}")
_WITH_TIME = re.compile(r"(.+?)[T ](\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?(?: ?([AaPp])[Mm])? ?(Z|[-+]\d\d(?::?\d\d)?)?")
_NAMED_MONTH = re.compile(r"(?:(\d\d?)[ -]([a-z]+)\.?|([a-z]+)\.? (\d\d?)),?[ -](\d{4})")
_MONTH_NAMES = (
    "january february march april may june july august september october november december",
    "ocak subat mart nisan mayis haziran temmuz agustos eylul ekim kasim aralik",
)
_MONTHS = {
    name[:length]: number
    for names in _MONTH_NAMES
    for number, name in enumerate(names.split(), 1)
    for length in (3, 4, None)
}

_PLAIN_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]{1,2})?")
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:\d+|[1-9]\d{{0,2}}([{grouping} '’])\d{{3}}(?:\1\d{{3}})*|(?=[{point}]\d))"
        rf"(?:[{point}]\d+)?(?:[eE][-+]?\d\d?)?",
        re.ASCII,
    )
    for mark, point, grouping in ((DecimalMark.POINT, ".", ","), (DecimalMark.COMMA, ",", "."))
}

Samples = Callable[[], Iterable[Cell]]


class AmbiguousCell(ValueError):
    """A cell that could be read in two ways. Its text says which, and `advice` is for a file's refusal."""

    def __init__(self, doubt: str, advice: str) -> None:
        super().__init__(doubt)
        self.advice = advice


def advice_for(error: Exception) -> str:
    """How a command's fields can settle a cell that could not be read, if they can."""
    return error.advice if isinstance(error, AmbiguousCell) else ""


class CellParser:
    """Reads one file's cells as dates and numbers, and raises ValueError with the cause if it cannot.

    The samples are read only if some value is ambiguous.
    """

    def __init__(
        self,
        date_order: DateOrder | None = None,
        decimal: DecimalMark | None = None,
        date_samples: Samples = tuple,
        number_samples: Samples = tuple,
        *,
        point_is_usual: bool = True,
    ) -> None:
        self._point_is_usual = point_is_usual
        self._date_order, self._decimal = date_order, decimal
        self._date_samples, self._number_samples = date_samples, number_samples
        self._dates: dict[Cell, date] = {}

    def day(self, cell: Cell) -> date:
        if cell not in self._dates:
            found = cell if isinstance(cell, date) else self._date(_ascii(str(cell)))
            if found.year not in YEARS:
                raise ValueError(f"the year must be from {YEARS[0]} to {YEARS[-1]}")
            if len(self._dates) > 100_000:
                self._dates.clear()
            self._dates[cell] = found
        return self._dates[cell]

    def moment(self, cell: Cell) -> date | datetime:
        """Reads a date, with its time of day and its offset if it has them."""
        if isinstance(cell, date) or not (found := _WITH_TIME.fullmatch(_ascii(str(cell)))):
            return self.day(cell)
        day, hour, minute, second, half, offset = found.groups()
        hours = int(hour) % 12 + (12 if half in "Pp" else 0) if half else int(hour)
        try:
            clock = time.fromisoformat(f"{hours:02}:{minute}:{second or '00'}{offset or ''}")
        except ValueError:
            raise ValueError("there is no such time of day") from None
        return datetime.combine(self.day(day), clock)

    def number(self, cell: Cell) -> Decimal:
        if isinstance(cell, Decimal):
            return cell
        if isinstance(cell, date):
            raise ValueError("a date, where a number belongs")
        if self._decimal is not DecimalMark.COMMA and _PLAIN_NUMBER.fullmatch(cell):
            return Decimal(cell)
        readings = _readings(_ascii(cell))
        if not readings:
            raise ValueError("not a number")
        if self._decimal:
            if self._decimal not in readings:
                raise ValueError(f"not a number with a decimal {self._decimal}")
            return readings[self._decimal]
        if len(values := set(readings.values())) == 1:
            return values.pop()
        marks = {mark for mark, _ in self._marks_seen}
        # Beside amounts with two decimals, 100.000 is more likely another convention than a hundred.
        if len(marks) != 1 or (
            readings[min(marks)] == min(values, key=abs) and (min(marks), 3) not in self._marks_seen
        ):
            raise _either(readings)
        return readings[marks.pop()]

    def measure(self, cell: Cell, *, may_be_grouped: bool = True) -> Decimal:
        """Reads a number that may well have three decimals, such as a price or a count of units.

        A lone mark is the decimal one if the file's other numbers agree. If they tell nothing, only a point is. It
        marks thousands only on the operator's word, and if none of those numbers says otherwise.
        """
        readings = _readings(_ascii(cell)) if isinstance(cell, str) else {}
        if len(values := set(readings.values())) < 2:
            return values.pop() if values else self.number(cell)
        mark = DecimalMark.POINT if "." in str(cell) else DecimalMark.COMMA
        seen = {each for each, _ in self._marks_seen}
        usual = {DecimalMark.POINT} if self._point_is_usual else set()
        if self._decimal is mark or (not self._decimal and (seen or usual) == {mark}):
            return readings[mark]
        if self._decimal and may_be_grouped and mark not in seen:
            return readings[self._decimal]
        if self._decimal or (seen and not may_be_grouped):
            raise ValueError(f"{_either(readings)}; write it as {cell}0 or as {max(values, key=abs)}")
        raise _either(readings)

    def whole_number(self, cell: Cell) -> int:
        if isinstance(cell, str) and cell.isascii() and cell.isdigit() and len(cell) < 10:
            return int(cell)
        number = self.number(cell)
        if number != number.to_integral_value():
            raise ValueError("not a whole number")
        return int(number)

    def _date(self, text: str) -> date:
        if (found := _YEAR_FIRST.fullmatch(text)) and (found[2] or len(text) == 8):
            return _existing(int(found[1]), int(found[3]), int(found[4]))
        if found := _YEAR_LAST.fullmatch(text):
            first, second, year = int(found[1]), int(found[3]), int(found[4])
            order = self._date_order or _order_shown_by(first, second) or self._order_for(first, second, found[2])
            return _existing(year, second, first) if order is DateOrder.DMY else _existing(year, first, second)
        if (found := _NAMED_MONTH.fullmatch(folded(text))) and (month := _MONTHS.get(found[2] or found[3])):
            return _existing(int(found[5]), month, int(found[1] or found[4]))
        if re.fullmatch(r"\d{5}([.,]\d+)?", text):
            raise ValueError("a spreadsheet's day number, not a date; format the column as dates and save again")
        if re.fullmatch(r"\d\d?[-/. ]\w+[-/. ]\d\d", text):
            raise ValueError("the century is missing; save the dates with four-digit years")
        raise ValueError("not a date; write it like 2020-01-31 or 31.01.2020")

    def _order_for(self, first: int, second: int, separator: str) -> DateOrder:
        if first == second:
            return DateOrder.DMY
        seen = {order for other, order in self._orders_seen if (other == ".") == (separator == ".")}
        if len(seen) == 1:
            return seen.pop()
        # Nobody writes the month first with dots.
        if separator == "." and not seen:
            return DateOrder.DMY
        raise AmbiguousCell("the day could be either number", "Pass $date_order dmy or $date_order mdy.")

    @cached_property
    def _orders_seen(self) -> set[tuple[str, DateOrder]]:
        matches = (_YEAR_LAST.fullmatch(_ascii(cell)) for cell in self._date_samples() if isinstance(cell, str))
        return {
            (found[2], order) for found in matches if found and (order := _order_shown_by(int(found[1]), int(found[3])))
        }

    @cached_property
    def _marks_seen(self) -> set[tuple[DecimalMark, int]]:
        """The decimal mark, and how many decimals follow it, of each sample number that has only one reading."""
        readings = (_readings(_ascii(cell)) for cell in self._number_samples() if isinstance(cell, str))
        sure = (each.popitem() for each in readings if len(each) == 1)
        return {(mark, -int(number.as_tuple().exponent)) for mark, number in sure}


def _either(readings: dict[DecimalMark, Decimal]) -> AmbiguousCell:
    either = " or ".join(f"{value.normalize():f}" for value in readings.values())
    return AmbiguousCell(f"could be {either}", "Pass $decimal point or $decimal comma.")


def _ascii(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text).replace("\u2212", "-")


def _existing(year: int, month: int, day: int) -> date:
    try:
        return date(year, month, day)
    except ValueError:
        raise ValueError("there is no such date") from None


def _order_shown_by(first: int, second: int) -> DateOrder | None:
    return DateOrder.DMY if first > 12 else DateOrder.MDY if second > 12 else None


def _readings(text: str) -> dict[DecimalMark, Decimal]:
    readings = {}
    for mark, pattern in _NUMBER.items():
        if found := pattern.fullmatch(text):
            readings[mark] = Decimal((text.replace(found[1], "") if found[1] else text).replace(",", "."))
    return readings
