"""The layout of a table's columns, for the console's small tables and the command line's alike."""

from collections.abc import Sequence
from decimal import Decimal

from rich.cells import cell_len


def paddings(rows: Sequence[Sequence[object]], texts: Sequence[Sequence[str]]) -> list[list[tuple[str, str]]]:
    """The spaces to put before and after each of `texts`, which are the headings, if any, and the rows as shown.

    A column with a number among its values in `rows` goes to the right.
    """
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    numeric = [any(isinstance(value, int | Decimal) for value in column) for column in zip(*rows, strict=True)]

    def padding(text: str, width: int, right: bool) -> tuple[str, str]:
        gap = " " * (width - cell_len(text))
        return (gap, "") if right else ("", gap)

    return [list(map(padding, line, widths, numeric)) for line in texts]
