"""What an operator can tell the reader about a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"


class DecimalMark(StrEnum):
    COMMA = "comma"
    POINT = "point"


class HiddenRows(StrEnum):
    SKIP = "skip"
    KEEP = "keep"


@dataclass(frozen=True, slots=True)
class ReadOptions:
    encoding: str = "utf-8"
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    sheet: str | None = None
    hidden_rows: HiddenRows | None = None
    renames: Mapping[str, str] = field(default_factory=dict)
    """The file's own heading for a column, by our name for that column."""
    constants: Mapping[str, str] = field(default_factory=dict)
    """The value to give every row in a column, by the column's name."""
    translations: Sequence[tuple[str, str, str]] = ()
    """Each is a column, a value that the file has in it, and what that stands for."""
