"""Runs: a calendar of effective dates."""

from calendar import Calendar
from datetime import date, timedelta
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from engine.anniversary.commands.periods import ClosePeriod, ReopenPeriod
from engine.anniversary.commands.runs import AdoptRules, Reverse, Run
from engine.anniversary.job import RUNNING, AnniversaryJob
from engine.anniversary.runs.queries import grid
from engine.anniversary.runs.queries.grid import DaySummary
from engine.calendars.months import add_months, last_day
from screens.actions import Action, Answers, Field, Form
from screens.anniversary.day import DayView, counts, progress
from screens.anniversary.month_reports import reserves_page, totals_page
from screens.anniversary.preview import PreviewView
from screens.commands import action_for, form_for
from screens.control.history import HistoryView
from screens.forms import pause_action
from screens.literal import BAD, BUSY, GOOD, MUTED, WARN, fitted, joined, lines, plain
from screens.widgets.view import Panel, Text, View

_LOOKS = {"✓ done": GOOD, "◐ partly done": BAD, "○ never run": WARN, "▸ running": BUSY, "· to come": MUTED}
_LEGEND = joined(*(plain(*look) for look in _LOOKS.items()), between="  ")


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

    def __init__(self) -> None:
        super().__init__()
        self.cursor = self.today = date.min
        self.days: dict[date, DaySummary] = {}
        self.running: set[date] = set()

    def move_to(self, day: date) -> None:
        if 1900 < day.year < 2199:
            self.cursor = day
            self.refresh()
            self.post_message(self.Moved())

    def action_move(self, days: int) -> None:
        if self.cursor != date.min:
            self.move_to(self.cursor + timedelta(days=days))

    def render(self) -> Content:
        if self.cursor == date.min:
            return plain(" Loading…", MUTED)
        weeks = Calendar().monthdatescalendar(self.cursor.year, self.cursor.month)
        width, height = self.size.width // 7, max(1, min((self.size.height - 1) // len(weeks), 7))
        drawn = [joined(*(fitted(plain(f" {day:%a}", MUTED), width) for day in weeks[0]))]
        for week in weeks:
            cells = [self._cell(day, width, height) for day in week]
            drawn += [Content().join(cell[line] for cell in cells) for line in range(height)]
        return lines(drawn)

    def _cell(self, day: date, width: int, height: int) -> list[Content]:
        if day.month != self.cursor.month:
            return [Content(" " * width)] * height
        found = self.days.get(day, DaySummary(day))
        glyph, style = self._look(found)
        number = plain(
            f"{day.day:>2}" + (" today" if day == self.today and height > 1 else ""),
            "bold" if day <= self.today else MUTED,
        )
        figure = plain(f"{glyph} {found.left if glyph == '◐' else found.due:,}" if found.due else "", style)
        if width >= 18 and height > 3:
            text = [
                number,
                plain(f"{glyph} {found.due:,} {'due' if found.left else 'done'}" if found.due else "", style),
                *(counts(found) if found.left and found.left != found.pending else []),
            ]
        else:
            text = [number, figure] if height > 1 else [joined(number, figure, between=" ")]
        rows = max(height - (height > 2), 1)
        padded = [fitted(Content(" ") + line, width - 1) for line in [*text, *[Content()] * rows][:rows]]
        if day == self.cursor:
            padded = [line.stylize("$block-cursor-foreground on $block-cursor-background") for line in padded]
        elif height > 2:
            padded = [line.stylize_before("on $foreground 6%") for line in padded]
        return [line + Content(" ") for line in padded] + [Content(" " * width)] * (height - rows)

    def _look(self, found: DaySummary) -> tuple[str, str]:
        if found.effective_date in self.running:
            return "▸", BUSY
        if found.effective_date > self.today:
            return "·", MUTED
        if not found.left:
            return "✓", GOOD
        return ("○", WARN) if found.pending == found.due else ("◐", BAD)


class RunsView(View):
    def __init__(self) -> None:
        super().__init__()
        self._month, self._summary = Month(), Text(classes="summary")
        self._panel = Panel("Runs", self._month)

    def compose(self) -> ComposeResult:
        yield self._panel
        yield self._summary

    def reload(self, *, routine: bool = False) -> None:
        if not (status := self.host.status):
            return
        month = self._month
        month.today, month.running = status.todays.calendar, {run.effective_date for run in status.detail(RUNNING)}
        if month.cursor == date.min:
            month.cursor = month.today
        book, first, last = (
            self.host.installation.book,
            month.cursor.replace(day=1),
            last_day(month.cursor.year, month.cursor.month),
        )
        self.load(lambda: grid.days(book, first, last), self._arrived, routine=routine)
        self._describe()

    def on_month_moved(self) -> None:
        same_month = self.effective_date and self.effective_date.replace(day=1) == self._month.cursor.replace(day=1)
        self._describe() if same_month else self.reload()

    def actions(self) -> list[Action]:
        host, month, book = self.host, self._month, self.host.installation.book
        day = month.cursor
        if day == date.min:
            return []
        found, closed = month.days.get(day, DaySummary(day)), self._is_closed(day)

        def go(answers: Answers, _: object) -> str:
            answers.day("date")
            return ""

        jump = Form(
            "Go to a date",
            "Go",
            None,
            go,
            fields=[Field("date", "date", placeholder=str(day))],
            writes=False,
            then=lambda answers: month.move_to(answers.day("date")),
        )
        run = form_for(host, Run(date=day), then=lambda answers: host.open(DayView(answers.day("date"))))
        period = ReopenPeriod(month=f"{day:%Y-%m}") if closed else ClosePeriod(month=f"{day:%Y-%m}")
        return [
            Action("enter", "open", "Open the date, policy by policy", lambda: host.open(DayView(day))),
            Action("r", "run", "Run or rerun the date", lambda: host.ask(run), writes=True).unless(
                day > month.today, "it is in the future; p previews it"
            ),
            Action("p", "preview", "Preview the date", lambda: host.open(PreviewView(day))),
            action_for(host, Reverse(date=day)).unless(not found.done, "nothing is done on it"),
            Action("H", "history", "Every run, reversal and load", lambda: host.open(HistoryView())),
            Action("[", "month", "The month before", lambda: month.move_to(add_months(day, -1)), in_footer=False),
            Action("]", "month", "The month after ([ is the one before)", lambda: month.move_to(add_months(day, 1))),
            action_for(host, period),
            pause_action(host, AnniversaryJob.name),
            Action("m", "money", "The month's totals by account", lambda: host.open(totals_page(book, day))),
            Action(
                "v", "reserves", "The month's reserves, rolled forward", lambda: host.open(reserves_page(book, day))
            ),
            action_for(host, AdoptRules()),
            Action("t", "today", "Go to today", lambda: month.move_to(month.today)),
            Action("g", "go to", "Go to a date", lambda: host.ask(jump)),
        ]

    def _arrived(self, days: dict[date, DaySummary]) -> None:
        self._month.days = days
        self._month.refresh()
        self._describe()

    def _is_closed(self, day: date) -> bool:
        closed_through = self.host.status and self.host.status.closed_through
        return bool(closed_through and day <= closed_through)

    def _describe(self) -> None:
        day = self.effective_date = self._month.cursor
        self._panel.retitle(f"Runs › {day:%B %Y}" + (" (closed)" if self._is_closed(day) else ""), _LEGEND)
        found = self._month.days.get(day)
        running = next(
            (
                run
                for run in (self.host.status.detail(RUNNING) if self.host.status else ())
                if run.effective_date == day
            ),
            None,
        )
        figures = (
            [f"{found.due:,} due", *counts(found)] if found and found.due else [plain("no policy's next event", MUTED)]
        )
        self._summary.show(
            joined(plain(f"{day:%a} {day}", "bold"), *([progress(running)] if running else figures), between="  ")
        )
        self.host.redraw_frame()
