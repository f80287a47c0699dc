"""Counting in months."""

import re
from calendar import monthrange
from datetime import date
from functools import lru_cache

from engine.clock.walltime import YEARS
from engine.errors import Refusal
from engine.text import quoted


def month_after(start: date, months: int) -> tuple[int, int]:
    year, month = divmod(start.year * 12 + start.month - 1 + months, 12)
    return year, month + 1


def last_day(year: int, month: int) -> date:
    return date(year, month, monthrange(year, month)[1])


@lru_cache(maxsize=65_536)
def add_months(start: date, months: int) -> date:
    """Returns the same day of the month that many months later, or the last day where the month is too short."""
    end = last_day(*month_after(start, months))
    return end.replace(day=min(start.day, end.day))


@lru_cache(maxsize=65_536)
def whole_months(start: date, end: date) -> int:
    months = (end.year - start.year) * 12 + end.month - start.month
    return months if add_months(start, months) <= end else months - 1


def parse_month(text: str) -> date:
    """Returns the last day of a month written like 2027-01."""
    if not (found := re.fullmatch(r"(\d{4})-(0[1-9]|1[0-2])", text)) or int(found[1]) not in YEARS:
        raise Refusal("bad_value", f"{quoted(text)} is not a month. Write it like 2027-01.")
    return last_day(int(found[1]), int(found[2]))
