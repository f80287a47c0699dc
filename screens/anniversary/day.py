"""Runs: one effective date, policy by policy and step by step."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from functools import partial

from textual.app import ComposeResult
from textual.content import Content

from engine.anniversary.commands.loads import LoadPayments, LoadReceipts
from engine.anniversary.commands.policies import Endorse
from engine.anniversary.commands.runs import Reverse, Run
from engine.anniversary.event import EventKind, Obstacle
from engine.anniversary.job import AnniversaryJob
from engine.anniversary.runs.queries import grid
from engine.anniversary.runs.queries.grid import DaySummary, GridFilter, GridRow, Mark
from engine.anniversary.runs.queries.live import LiveRun
from engine.anniversary.runs.tally import FailureCause
from engine.exports import Selection
from engine.parameters import BLANK
from engine.text import duration
from screens.actions import Action, Form, about
from screens.anniversary.details import MARKS, kind_name
from screens.anniversary.policy import PolicyView
from screens.anniversary.preview import PreviewView
from screens.commands import action_for, form_for
from screens.forms import export_action, pause_action
from screens.literal import MUTED, WARN, bar, joined, plain, state
from screens.widgets.fetcher import Fetcher
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Filter, Panel, Text, View

_SHORT = {"lapse": "lap", "valuation": "val", "bonus": "bon", "regulatory": "reg", "journal": "GL ", "letter": "ltr"}
_WIDE = 120


def counts(day: DaySummary) -> list[Content]:
    names = "done", "failed", "held", "waiting", "reversed", "pending"
    return [state(name, f"{count:,} {name}") for name in names if (count := getattr(day, name))]


def progress(run: LiveRun) -> Content:
    left = "–" if run.seconds_left is None else duration(run.seconds_left)
    figures = f"{run.settled:,} of {run.total:,}  {run.per_second:,.0f}/s  ETA {left}"
    return joined(bar(run.settled / run.total, 16), figures, between=" ")


def _mark(step: str, row: GridRow) -> Content:
    return Content(" ") + MARKS[row.marks.get(step, Mark.ABSENT)]


def _outcome(row: GridRow) -> Content:
    """A row's state and note. An event that is no anniversary is named."""
    name, note = kind_name(row.kind), row.note
    if row.kind != EventKind.ANNIVERSARY and Mark.FAILED in row.marks.values():  # its note names just the step
        note = f"{name} {note}"
    return joined(state(row.state), note, between=" ")


class DayView(View):
    def __init__(self, day: date, *, unfinished_only: bool = False) -> None:
        super().__init__()
        self.effective_date = self._day = day
        self._wanted = GridFilter(unfinished_only=unfinished_only)
        self._found: grid.DayDetail | None = None
        self._summary = Text(classes="summary")
        self._filter = Filter("id, product, event or cause", lambda text: self._narrow(text=text))
        self._causes = Rows[FailureCause](
            [
                Column("", lambda cause: state(cause.state, f"{cause.policies:,} {cause.state}")),
                Column(
                    "", lambda cause: joined(cause.step and f"at {cause.step}", cause.error, between=": "), stretch=True
                ),
            ],
            lambda cause: (cause.state, cause.step, cause.error),
            "",
        )
        self._cause_panel = Panel("By cause", self._causes, id="causes")
        self._cause_panel.display = False
        self._grid = Rows[GridRow]([], lambda row: row.policy_id, "No policy is due. Esc goes back to the calendar.")
        self._panel = Panel("", self._filter, self._grid)
        self._ids = Fetcher(self)

    def compose(self) -> ComposeResult:
        yield self._summary
        yield self._cause_panel
        yield self._panel

    def on_mount(self) -> None:
        self.on_resize()
        self._narrow()

    def on_resize(self) -> None:
        wide = self.app.size.width >= _WIDE
        steps = grid.step_names(self.host.installation.book)
        self._grid.columns = [
            Column("policy", lambda row: row.policy_id, 24),
            Column("product", lambda row: row.product, 16 if wide else 10),
            *(Column(step if wide else _SHORT.get(step, step[:3]), partial(_mark, step), 12) for step in steps),
            Column("state", _outcome, stretch=True),
        ]

    def reload(self, *, routine: bool = False) -> None:
        self.load(partial(grid.day_view, self.host.installation.book, self._day), self._arrived, routine=routine)
        self._grid.reload(routine=routine)

    def leave(self) -> bool:
        if not super().leave():
            return False
        if self._wanted.cause:
            self._narrow(cause=None)
            return False
        return True

    def on_rows_moved(self) -> None:
        marked, hidden = len(self._grid.marks), self._grid.hidden_marks
        note = joined(
            f"{marked:,} marked" if marked else "", plain(f", {hidden:,} hidden by the filter" if hidden else "", WARN)
        )
        only = "one cause" if self._wanted.cause else "unfinished only" if self._wanted.unfinished_only else ""
        recovery = self._found and self._day < self._found.today
        self._panel.retitle(
            " › ".join(filter(None, ["Runs", f"{self._day}{' (recovery)' if recovery else ''}", only])), note
        )

    def actions(self) -> list[Action]:
        host, day, found, row = self.host, self._day, self._found, self._grid.current
        cause = self._causes.current if self._causes.has_focus else None
        whom = "these policies" if cause else "the marked policies" if self._grid.marks else "the date"
        held = found and any(each.obstacle == Obstacle.MASS_LAPSE for each in found.causes)
        waits = bool(host.installation.config.anniversary.wait_for)
        anyway = action_for(host, Run(date=day, without_inputs=True)).unless(not waits, "runs wait for no input")
        if cause:
            enter = Action("enter", "list", "List these policies", partial(self._show_cause, cause))
        else:
            enter = about(
                row,
                "enter",
                "open",
                "Open the policy",
                lambda row: host.open(PolicyView(row.policy_id, day)),
                "there is none",
            )
        return [
            Action(
                "r",
                "rerun",
                f"Rerun {whom}",
                self._with_ids(lambda ids: form_for(host, Run(date=day, policy=tuple(ids)))),
                writes=True,
            ).unless(found and day > found.today, "it is in the future; p previews it"),
            Action(
                "n", "endorse", "Endorse them, to mend the cause", self._with_ids(self._endorse_form), writes=True
            ).unless(not (cause or row), "there is no policy"),
            Action(
                "p",
                "preview",
                "Preview the date",
                lambda: host.open(PreviewView(day, [str(key) for key in self._grid.marks])),
            ),
            self._filter.action(),
            Action(
                "f",
                "all" if self._wanted.unfinished_only else "failures",
                "Show all, or only what is unfinished",
                lambda: self._narrow(unfinished_only=not self._wanted.unfinished_only, cause=None),
            ),
            enter,
            Action(
                "a",
                "allow lapses",
                "Let the held lapses through",
                lambda: host.ask(form_for(host, Run(date=day, allow_lapses=True))),
                writes=True,
                in_footer=bool(held),
            ).unless(not held, "no lapse is held"),
            replace(anyway, in_footer=waits),
            Action("space", "mark", "Mark the policy; x clears the marks", self._grid.toggle_mark).unless(
                not self._grid.has_focus, "tab goes to the policies"
            ),
            Action("x", "unmark", "Clear the marks", self._grid.clear_marks, in_footer=False),
            Action(
                "u",
                "reverse",
                "Reverse the marked policies, or the date",
                lambda: host.ask(form_for(host, Reverse(date=day, policy=tuple(map(str, self._grid.marks))))),
                writes=True,
            ).unless(not (found and found.day.done), "nothing is done on it"),
            action_for(host, LoadPayments(file=BLANK, through=BLANK)),
            action_for(host, LoadReceipts(file=BLANK, through=BLANK)),
            export_action(host, "anniversaries", Selection(day, day)),
            pause_action(host, AnniversaryJob.name),
        ]

    def _with_ids(self, form: Callable[[Sequence[str]], Form]) -> Callable[[], None]:
        """A way to open a form for the policies of the cause in view, or else for the marked ones."""

        def ask() -> None:
            cause = self._causes.current if self._causes.has_focus else None if self._grid.marks else self._wanted.cause
            if cause:
                self._ids.fetch(
                    partial(grid.policies_with, self.host.installation.book, cause),
                    lambda ids: self.host.ask(form(ids)) if ids else None,
                )
            else:
                self.host.ask(form([str(key) for key in self._grid.marks]))

        return ask

    def _endorse_form(self, ids: Sequence[str]) -> Form:
        row, cause = self._grid.current, self._causes.current if self._causes.has_focus else self._wanted.cause
        command = Endorse(policy_ids=tuple(ids or [row.policy_id if row else ""]), set=BLANK, effective=self._day)
        return form_for(self.host, command, note=cause.error if cause else "")

    def _show_cause(self, cause: FailureCause) -> None:
        self._narrow(cause=cause)
        self._grid.focus()

    def _narrow(self, **changes: object) -> None:
        self._wanted = replace(self._wanted, **changes)  # type: ignore[arg-type]
        if self._wanted != GridFilter():
            self._grid.empty = "No policy is left here. f shows them all."
        self._grid.restart(partial(grid.grid, self.host.installation.book, self._day, self._wanted))

    def _arrived(self, found: grid.DayDetail) -> None:
        first, self._found = self._found is None, found
        self._causes.show(found.causes)
        if not found.causes and self._causes.has_focus:
            self._grid.focus()
        self._cause_panel.display = self._causes.can_focus = bool(found.causes)
        self._cause_panel.styles.height = 2 + min(len(found.causes), max(self.size.height // 5, 1))
        if first and found.causes:
            self._causes.focus()
        figures = [progress(found.running)] if found.running else [f"{found.day.due:,} due", *counts(found.day)]
        ahead = plain("in the future", MUTED) if self._day > found.today else ""
        self._summary.show(joined(plain(f"{self._day:%a} {self._day}", "bold"), *figures, ahead, between="  "))
        self.on_rows_moved()
        self.host.redraw_frame()
