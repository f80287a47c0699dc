"""The next 24 hours of all jobs on one line of time, with both clocks."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from textual.content import Content

from engine.clock.zones import zone
from engine.oversight.ahead import SPAN, DayAhead
from screens.literal import BUSY, FAINT, MUTED, WARN, fitted, joined, lines, plain

_NAME_WIDTH = 16
_CELLS_FOR_A_LABEL = 5


def timeline(ahead: DayAhead, home: str, width: int, jobs_at_most: int) -> Content:
    cells = max(width - _NAME_WIDTH - 1, 12)

    def cell_of(instant: datetime) -> int:
        return max(0, min(int((instant - ahead.start) / SPAN * cells), cells - 1))

    def row(name: object, marks: dict[int, Content], rest: Content) -> Content:
        return joined(fitted(plain(name), _NAME_WIDTH), " ", *(marks.get(cell, rest) for cell in range(cells)))

    def scale(name: str) -> Content:
        every = next((hours for hours in (1, 2, 3, 4, 6) if hours * cells / 24 >= _CELLS_FOR_A_LABEL), 12)
        text = [" "] * cells
        for hour in range(0, 24, every):
            local = (ahead.start + timedelta(hours=hour)).astimezone(zone(name))
            label, at = f"{local:%H:%M}".removesuffix(":00"), cell_of(ahead.start + timedelta(hours=hour))
            text[at : at + len(label)] = label
        return joined(fitted(plain(name.rpartition("/")[2], MUTED), _NAME_WIDTH), " ", "".join(text[:cells]))

    def jobs() -> Iterator[Content]:
        for name, instants in list(ahead.firings.items())[:jobs_at_most]:
            marks = {cell_of(ahead.now): plain("┼", MUTED)} | {
                cell_of(each.at): plain("!", WARN) for each in ahead.shifts
            }
            firing = plain("○", WARN) if name in ahead.paused else plain("●", f"bold {BUSY}")
            yield row(name, marks | dict.fromkeys(map(cell_of, instants), firing), plain("─", FAINT))
        if (more := len(ahead.firings) - jobs_at_most) > 0:
            yield plain(f"and {more} more, in the list", MUTED)
        if not ahead.firings:
            yield plain("Nothing falls due.", MUTED)

    shifts = (
        plain(f"! {each.zone} goes from UTC{each.before} to UTC{each.after} at {each.at:%H:%M} UTC", WARN)
        for each in ahead.shifts
    )
    return lines([scale(home), scale("UTC"), *jobs(), *shifts])
