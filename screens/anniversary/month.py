"""Runs: a calendar of effective dates, and under it what has run."""

from datetime import date
from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content

from engine.anniversary.book import Book
from engine.anniversary.commands.periods import ClosePeriod, ReopenPeriod
from engine.anniversary.commands.runs import AdoptRules, Reverse, Run
from engine.anniversary.job import AnniversaryJob
from engine.anniversary.runs.queries import grid
from engine.anniversary.runs.queries.grid import DaySummary
from engine.calendars.months import add_months, last_day
from engine.logbook.nights import RecentNight, recent_nights
from engine.oversight.commands import ArchiveMonths
from engine.oversight.history import past_runs
from engine.parameters import BLANK
from screens.actions import Action, Answers, Field, Form, about
from screens.anniversary.calendar import LEGEND, Month
from screens.anniversary.day import DayView, step_totals
from screens.anniversary.details import counts
from screens.anniversary.month_reports import reserves_page, totals_page
from screens.charts import bars, sparkline
from screens.commands import action_for, form_for
from screens.control.history import OF_A_DATE, HistoryView, run_rows
from screens.forms import pause_action
from screens.literal import BUSY, MUTED, heading, joined, labelled, lines, plain, state
from screens.widgets.fetcher import Fetcher
from screens.widgets.view import Panel, Side, Text, View

NIGHTS = 30
_CHART_LINES = 6


def nights_line(nights: list[RecentNight]) -> Content:
    odd = [place for place, night in enumerate(nights) if night.odd]
    return labelled(f"last {NIGHTS} nights", sparkline([night.done for night in nights], odd))


class RunsView(View):
    def __init__(self) -> None:
        super().__init__()
        self._month, self._summary, self._history = Month(), Text(classes="summary"), run_rows(self, with_kinds=False)
        self._panel, self._side = Panel("Runs", self._month), Side("The date and its month")
        self._history_panel = Panel("History", self._history, id="history")
        self._nights = Fetcher(self)

    def compose(self) -> ComposeResult:
        with Horizontal(id="month"):
            yield self._panel
            yield self._side
        yield self._summary
        yield self._history_panel

    def on_mount(self) -> None:
        self._history.restart(past_runs(self.host.installation.db, OF_A_DATE))

    def reload(self, *, routine: bool = False) -> None:
        if not (status := self.host.status):
            return
        month, installation = self._month, self.host.installation
        month.today = status.todays.calendar
        if month.cursor == date.min:
            month.cursor = month.today
        first, last = month.cursor.replace(day=1), last_day(month.cursor.year, month.cursor.month)
        self.load(partial(grid.days, installation.book, first, last), self._arrived, routine=routine)
        self._history.reload(routine=routine)
        (self._nights.poll if routine else partial(self._nights.fetch, is_awaited=False))(
            partial(recent_nights, installation.db, month.today, NIGHTS),
            lambda nights: self._history_panel.retitle(joined("History", nights_line(nights), between="  ")),
        )
        self._describe()

    def show_what_is_live(self) -> None:
        month, activities = self._month, self.host.activities
        if month.cursor != date.min:
            in_hand = {day for week in month.weeks for day in week if any(each.changes(day) for each in activities)}
            if in_hand != month.in_hand:
                month.in_hand = in_hand
                month.refresh()
                self._describe()

    def leave(self) -> bool:
        if self._month.mark:
            self._month.toggle_mark()
        return False

    def on_month_moved(self) -> None:
        same_month = self.effective_date and self.effective_date.replace(day=1) == self._month.cursor.replace(day=1)
        self._describe() if same_month else self.reload()

    def on_month_opened(self) -> None:
        self.host.open(DayView(self._month.cursor))

    def actions(self) -> list[Action]:
        host, month, book = self.host, self._month, self.host.installation.book
        day, (first, last) = month.cursor, month.chosen
        if day == date.min:
            return []
        history = Action("H", "history", "Every run, reversal and load, in full", lambda: host.open(HistoryView()))
        if self._history.has_focus:
            its_day = self._history.current.effective_date if self._history.current else None
            return [
                about(
                    its_day, "enter", "open", "Open its date", lambda day: host.open(DayView(day)), "nothing has run"
                ),
                history,
            ]
        found, closed = month.days.get(day, DaySummary(day)), self._is_closed(day)

        def go(answers: Answers, _: object) -> str:
            answers.day("date")
            return ""

        def launched(answers: Answers) -> None:
            month.mark = None
            if not answers["to"]:
                host.open(DayView(answers.day("date")))

        box = Field("date", "date", placeholder=str(day))
        jump = Form(
            "Go to a date",
            "Go",
            None,
            go,
            fields=[box],
            writes=False,
            then=lambda answers: month.move_to(answers.day("date")),
        )
        run, what = Run.between(first, last), "range" if first != last else "date"
        period = ReopenPeriod(month=f"{day:%Y-%m}") if closed else ClosePeriod(month=f"{day:%Y-%m}")
        return [
            Action("enter", "open", "Open the date, policy by policy", lambda: host.open(DayView(day))),
            Action(
                "r",
                "run",
                f"Run or rerun the {what}",
                lambda: host.ask(form_for(host, run, then=launched)),
                writes=True,
            ).unless(last > month.today, "it is in the future; p previews it"),
            Action("p", "preview", f"Preview the {what}", lambda: host.preview(run)),
            Action("space", "unmark" if month.mark else "mark a range", "Mark one end of a range", month.toggle_mark),
            action_for(host, Reverse(date=day))
            .unless(first != last, "a reversal starts from one date; esc drops the range")
            .unless(month.days and not found.done, "nothing is done on it"),
            history,
            Action("[", "month", "The month before", lambda: month.move_to(add_months(day, -1)), in_footer=False),
            Action("]", "month", "The month after ([ is the one before)", lambda: month.move_to(add_months(day, 1))),
            action_for(host, period),
            pause_action(host, AnniversaryJob.name),
            Action("m", "money", "The month's totals by account", lambda: host.open(totals_page(book, day))),
            Action(
                "v", "reserves", "The month's reserves, rolled forward", lambda: host.open(reserves_page(book, day))
            ),
            Action("t", "today", "Go to today", lambda: month.move_to(month.today)),
            Action("g", "go to", "Go to a date", lambda: host.ask(jump)),
            action_for(host, AdoptRules()),
            action_for(host, ArchiveMonths(before=f"{add_months(day, 1):%Y-%m}", to=BLANK)).unless(
                not closed, "this month is not closed"
            ),
        ]

    def _arrived(self, days: dict[date, DaySummary]) -> None:
        self._month.days = days
        self._month.refresh()
        self._describe()

    def _is_closed(self, day: date) -> bool:
        closed_through = self.host.status and self.host.status.closed_through
        return bool(closed_through and day <= closed_through)

    def _describe(self) -> None:
        month, (first, last) = self._month, self._month.chosen
        day = self.effective_date = month.cursor
        self._panel.retitle(f"Runs › {day:%B %Y}" + (" (closed)" if self._is_closed(day) else ""), LEGEND)
        found = month.days.get(day)
        figures = (
            [f"{found.due:,} due", *counts(found)] if found and found.due else [plain("no policy's next event", MUTED)]
        )
        if busy := next((each for each in self.host.activities if each.changes(day)), None):
            figures = [plain(f"▸ its {busy.doing.kind} is under way", BUSY)]
        if first != last:
            self._summary.show(plain(f"{first} to {last}: {(last - first).days + 1} dates. p previews them.", "bold"))
        else:
            self._summary.show(joined(plain(f"{day:%a} {day}", "bold"), *figures, between="  "))
        self._side.describe(partial(_in_detail, self.host.installation.book, day, self._volume()))
        self.host.redraw_frame()

    def _volume(self) -> list[Content]:
        month = self._month
        days = [
            month.days.get(day, DaySummary(day))
            for week in month.weeks
            for day in week
            if day.month == month.cursor.month
        ]
        most = max(each.due for each in days)
        styles = [month.look(each)[1] for each in days]
        scale = "".join(f"{each.effective_date.day:<10}" for each in days[::5])
        cursor = " " * 2 * (month.cursor.day - 1) + "▲"
        chart = bars([each.due for each in days], _CHART_LINES, styles, gap=" ")
        return [heading(f"Policies by day, up to {most:,}"), *chart, plain(cursor), plain(scale, MUTED)]


def _in_detail(book: Book, day: date, volume: list[Content]) -> Content:
    found = grid.day_view(book, day)
    causes = [
        joined(state(each.state, f"{each.policies:,} {each.state}"), each.error, between=": ") for each in found.causes
    ]
    steps = [heading("Past each step"), step_totals(found.steps)] if found.steps else []
    return lines(
        [*volume, "", heading(f"{day:%A} {day}"), joined(*counts(found.day), between="  "), *causes[:6], "", *steps]
    )
