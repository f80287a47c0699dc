"""Small charts, drawn in block characters."""

from collections.abc import Collection, Sequence

from textual.content import Content

from screens.literal import BAD, BUSY, MUTED, WARN, joined, plain

_EIGHTHS = " ▁▂▃▄▅▆▇█"
# With few colours a failure has a ground of its own, which would fill its whole column.
_INK = {BAD: "$text-error"}


def sparkline(values: Sequence[float], odd: Collection[int] = ()) -> Content:
    """A character for each value. The places in `odd` are followed by a mark."""
    most = max(values, default=0) or 1
    return joined(
        *(
            plain(f"{_EIGHTHS[_eighths(value, most, 1)]}!", WARN)
            if place in odd
            else plain(_EIGHTHS[_eighths(value, most, 1)], BUSY)
            if value
            else plain("·", MUTED)
            for place, value in enumerate(values)
        )
    )


def bars(values: Sequence[float], height: int, styles: Sequence[str] = (), *, gap: str = "") -> list[Content]:
    """A column for each value, as lines from the top down."""
    most = max(values, default=0) or 1
    tall = [_eighths(value, most, height) for value in values]
    return [
        joined(
            *(
                plain(
                    _EIGHTHS[max(0, min(each - 8 * level, 8))] + gap,
                    _INK.get(styles[place], styles[place]) if styles else BUSY,
                )
                for place, each in enumerate(tall)
            )
        )
        for level in reversed(range(height))
    ]


def _eighths(value: float, most: float, height: int) -> int:
    """Anything but nothing shows."""
    return max(round(8 * height * value / most), 1) if value else 0
