"""A month of effective dates, each with how far it has been run."""

from calendar import Calendar
from datetime import date, timedelta
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from engine.anniversary.runs.queries.grid import DaySummary
from screens.anniversary.details import counts
from screens.literal import BAD, BUSY, GOOD, MUTED, WARN, fitted, joined, lines, plain

_LOOKS = {"✓ done": GOOD, "◐ partly": BAD, "○ never run": WARN, "▸ in hand": BUSY, "· to come": MUTED}
LEGEND = joined(*(plain(*look) for look in _LOOKS.items()), between="  ")


def _short(count: int) -> str:
    return str(count) if count < 10_000 else f"{count // 1000}k"


class Month(Widget, can_focus=True):
    DEFAULT_CSS = "Month { height: 1fr; text-wrap: nowrap; text-overflow: clip; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "move(-1)"),
        Binding("right,l", "move(1)"),
        Binding("up,k", "move(-7)"),
        Binding("down,j", "move(7)"),
    ]

    class Moved(Message):
        pass

    class Opened(Message):
        """The day under the cursor has been clicked."""

    def __init__(self) -> None:
        super().__init__()
        self.cursor = self.today = date.min
        self.mark: date | None = None
        """One end of a range, whose other end is the cursor."""
        self.days: dict[date, DaySummary] = {}
        self.in_hand: set[date] = set()

    @property
    def chosen(self) -> tuple[date, date]:
        return min(self.cursor, self.mark or self.cursor), max(self.cursor, self.mark or self.cursor)

    @property
    def weeks(self) -> list[list[date]]:
        return Calendar().monthdatescalendar(self.cursor.year, self.cursor.month)

    def move_to(self, day: date) -> None:
        if 1900 < day.year < 2199:
            self.cursor = day
            self.refresh()
            self.post_message(self.Moved())

    def toggle_mark(self) -> None:
        self.mark = None if self.mark else self.cursor
        self.move_to(self.cursor)

    def action_move(self, days: int) -> None:
        if self.cursor != date.min:
            self.move_to(self.cursor + timedelta(days=days))

    def on_click(self, event: events.Click) -> None:
        if self.cursor == date.min or event.y < 1:
            return
        width, height = self._cell_size
        week, weekday = (event.y - 1) // height, event.x // width
        if week < len(self.weeks) and weekday < 7 and (day := self.weeks[week][weekday]).month == self.cursor.month:
            self.post_message(self.Opened()) if day == self.cursor else self.move_to(day)

    def render(self) -> Content:
        if self.cursor == date.min:
            return plain(" Loading…", MUTED)
        width, height = self._cell_size
        drawn = [joined(*(fitted(plain(f" {day:%a}", MUTED), width) for day in self.weeks[0]))]
        for week in self.weeks:
            cells = [self._cell(day, width, height) for day in week]
            drawn += [Content().join(cell[line] for cell in cells) for line in range(height)]
        return lines(drawn)

    def look(self, found: DaySummary) -> tuple[str, str]:
        if found.effective_date in self.in_hand:
            return "▸", BUSY
        if found.effective_date > self.today:
            return "·", MUTED
        if not found.left:
            return "✓", GOOD
        return ("○", WARN) if found.pending == found.due else ("◐", BAD)

    @property
    def _cell_size(self) -> tuple[int, int]:
        return max(self.size.width // 7, 2), max(1, min((self.size.height - 1) // len(self.weeks), 7))

    def _cell(self, day: date, width: int, height: int) -> list[Content]:
        if day.month != self.cursor.month:
            return [Content(" " * width)] * height
        found, (first, last) = self.days.get(day, DaySummary(day)), self.chosen
        glyph, style = self.look(found)
        is_today, is_marked = day == self.today, self.mark is not None and first <= day <= last
        number = plain(
            f"{day.day:>2}" + (" today" if is_today and height > 1 else ""),
            "bold underline" if is_today else "bold" if day < self.today else MUTED,
        )
        count = found.left if glyph == "◐" else found.due
        if height == 1:
            text = [joined(number, plain(f"{glyph} {_short(count)}" if found.due else "", style), between=" ")]
        else:
            text = [number, plain(f"{glyph} {count:,}" if found.due else "", style)]
            text += counts(found)[:1] if glyph == "◐" else []
        rows = max(height - (height > 3), 1)
        lead = plain("●", BUSY) if is_marked else Content(" ")
        padded = [
            fitted((Content(" ") if at else lead) + line, width - 1)
            for at, line in enumerate([*text, *[Content()] * rows][:rows])
        ]
        if day == self.cursor:
            padded = [line.stylize("$block-cursor-foreground on $block-cursor-background") for line in padded]
        elif height > 2:
            padded = [line.stylize_before("on $cell") for line in padded]
        return [line + Content(" ") for line in padded] + [Content(" " * width)] * (height - rows)
