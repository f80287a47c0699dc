"""What an operator can tell the reader about a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"


class DecimalMark(StrEnum):
    COMMA = "comma"
    POINT = "point"


@dataclass(frozen=True, slots=True)
class ReadOptions:
    encoding: str = "utf-8"
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    sheet: str | None = None
    renames: Mapping[str, str] = field(default_factory=dict)
    """Our column, and the file's name for it."""
    constants: Mapping[str, str] = field(default_factory=dict)
    """A column, and its value for every row."""
