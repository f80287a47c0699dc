"""Runs: one effective date, policy by policy and step by step."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from typing import TypeVar

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content

from engine.anniversary.book import Book
from engine.anniversary.commands.loads import LoadPayments, LoadReceipts
from engine.anniversary.commands.runs import Reverse, Run
from engine.anniversary.event import EventKind, EventState, Obstacle
from engine.anniversary.job import AnniversaryJob
from engine.anniversary.policies.lookup import policy_history
from engine.anniversary.runs.queries import grid
from engine.anniversary.runs.queries.grid import GridFilter, GridRow, Mark
from engine.anniversary.runs.tally import FailureCause
from engine.errors import Refusal
from engine.exports import Selection
from engine.parameters import BLANK
from engine.progress import WorkKind
from engine.store.paging import Seek
from screens.actions import Action, Form, about
from screens.anniversary.details import MARKS, counts, kind_name
from screens.anniversary.mending import endorse_then_rerun
from screens.anniversary.policy import PolicyView, facts
from screens.anniversary.timeline import moments_of
from screens.commands import action_for, form_for
from screens.forms import InView, export_action, pause_action
from screens.literal import BAD, BUSY, MUTED, WARN, joined, lines, plain, state
from screens.widgets.ordering import every_row
from screens.widgets.rows import CUT_LINES, Column, Rows
from screens.widgets.view import Filter, Panel, Side, Text, View

T = TypeVar("T")

_SHORT = {"lapse": "lap", "valuation": "val", "bonus": "bon", "regulatory": "reg", "journal": "GL ", "letter": "ltr"}
_WIDE = 120
_BESIDE_A_CAUSE = 28
"""The columns that a cause's count and frame may take."""


def step_totals(totals: Sequence[grid.StepTotal], *, short: bool = False) -> Content:
    def total(each: grid.StepTotal) -> Content:
        name = _SHORT.get(each.step, each.step[:3]).strip() if short else each.step
        return joined(
            plain(name, MUTED), each.passed, plain(f"✗{each.stopped:,}" if each.stopped else "", BAD), between="\xa0"
        )

    return joined(*map(total, totals), between="  ")


def _in_full(book: Book, policy_id: str, day: date) -> Content:
    found = policy_history(book, policy_id)
    shown = next((moment.in_full() for moment in moments_of(found) if moment.event and moment.day == day), None)
    return lines([facts(found), "", shown or ""])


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
        self._filter = Filter("id or cause, or state:held, product:, step:", lambda text: self._narrow(text=text))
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
        self._side, self._follows = Side("The policy"), False

    def compose(self) -> ComposeResult:
        yield self._summary
        yield self._cause_panel
        with Horizontal():
            yield self._panel
            yield self._side

    def on_mount(self) -> None:
        self.on_resize()
        self._narrow()

    def on_resize(self) -> None:
        wide = self.app.size.width >= _WIDE and not self._side.display
        steps = grid.step_names(self.host.installation.book)
        self._grid.columns = [
            Column("policy", lambda row: row.policy_id, 24, order="policy"),
            Column("product", lambda row: row.product, 16 if wide else 10, order="product"),
            *(
                Column(step if wide else _SHORT.get(step, step[:3]), partial(_mark, step), 12, order=f"step {step}")
                for step in steps
            ),
            Column("state", _outcome, stretch=True, order="state"),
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
        row = self._grid.current
        self._side.describe(partial(_in_full, self.host.installation.book, row.policy_id, self._day) if row else None)
        marked, hidden = len(self._grid.marks), self._grid.hidden_marks
        note = joined(
            f"{marked:,} marked" if marked else "",
            plain(f", {hidden:,} hidden by the filter" if hidden else "", WARN),
            plain("following" if self._follows else "", BUSY),
        )
        only = "one cause" if self._wanted.cause else "unfinished only" if self._wanted.unfinished_only else ""
        recovery = self._found and self._day < self._found.today
        self._panel.retitle(
            " › ".join(filter(None, ["Runs", f"{self._day}{' (recovery)' if recovery else ''}", only])), note
        )

    def actions(self) -> list[Action]:
        host, day, found, row = self.host, self._day, self._found, self._grid.current
        cause = self._causes.current if self._causes.has_focus else None
        whom = "the marked policies" if self._grid.marks and not cause else "these policies"
        whom = whom if self._is_narrowed else "the date"
        held = found and any(each.obstacle == Obstacle.MASS_LAPSE for each in found.causes)
        chosen = self._chosen()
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
                partial(self._with_chosen, lambda ids: form_for(host, Run(date=day, policy=ids)), host.ask),
                writes=True,
            ).unless(found and day > found.today, "it is in the future; p previews it"),
            Action(
                "n",
                "endorse",
                f"Endorse {whom if self._is_narrowed else 'the policy'}, to mend the cause",
                partial(self._with_chosen, self._endorse_form, host.ask),
                writes=True,
            ).unless(not (cause or row), "there is no policy"),
            Action(
                "p",
                "preview",
                f"Preview {whom}",
                partial(self._with_chosen, lambda ids: Run(date=day, policy=ids), host.preview),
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
            Action("space", "mark", "Mark the policy; esc clears the marks", self._grid.toggle_mark).unless(
                not self._grid.has_focus, "tab goes to the policies"
            ),
            Action("w", "stay" if self._follows else "follow", "Keep the cursor where a run has come to", self._follow),
            Action(
                "u",
                "reverse",
                f"Reverse {whom}",
                partial(
                    self._with_chosen,
                    lambda ids: form_for(host, Reverse(date=day, policy=ids)),
                    host.ask,
                    EventState.DONE,
                ),
                writes=True,
            ).unless(not (found and found.day.done), "nothing is done on it"),
            action_for(host, LoadPayments(file=BLANK, through=BLANK)),
            action_for(host, LoadReceipts(file=BLANK, through=BLANK)),
            export_action(
                host,
                "anniversaries",
                Selection(day, day),
                InView(["policy_id"], lambda: zip(chosen())) if self._is_narrowed else None,
            ),
            pause_action(host, AnniversaryJob.name),
        ]

    def show_what_is_live(self) -> None:
        if found := self._found:
            figures: list[object] = [f"{found.day.due:,} due", *counts(found.day)]
            if busy := next((each for each in self.host.activities if each.changes(self._day)), None):
                figures = [
                    plain(f"▸ {busy.doing.kind} under way", BUSY),
                    *(figures if busy.doing.kind == WorkKind.RUN else ()),
                ]
            ahead = plain("in the future", MUTED) if self._day > found.today else ""
            first = joined(plain(f"{self._day:%a} {self._day}", "bold"), *figures, ahead, between="  ")
            totals = [step_totals(found.steps, short=self.app.size.width < _WIDE)] if found.steps else []
            self._summary.show(lines([first, *totals]))

    @property
    def _is_narrowed(self) -> bool:
        return bool(self._causes.has_focus or self._grid.marks or self._wanted != GridFilter())

    def _chosen(self, state: EventState | None = None) -> Callable[[], list[str]]:
        """A way to list what is chosen now: the cause under the cursor, else the marks, else all in the list."""
        book, cause, marked = self.host.installation.book, self._causes.current, list(self._grid.marks.values())
        wanted = GridFilter(cause=cause) if cause and self._causes.has_focus else None if marked else self._wanted

        def ids() -> list[str]:
            if wanted:
                rows = list(every_row(grid.Grid(book, self._day, wanted).page, lambda row: row.policy_id))
            else:  # as they are now, and not as they were when they were marked
                found = (
                    grid.Grid(book, self._day, GridFilter()).page(Seek(each.policy_id, limit=1)) for each in marked
                )
                rows = [
                    row
                    for each, now in zip(marked, found, strict=True)
                    for row in now
                    if row.policy_id == each.policy_id
                ]
            return [row.policy_id for row in rows if state in (None, row.state)]

        return ids

    def _with_chosen(
        self, make: Callable[[tuple[str, ...]], T], use: Callable[[T], object], state: EventState | None = None
    ) -> None:
        """Makes something for the chosen policies, or with no ids for the whole date, and uses it."""
        chosen = self._chosen(state) if self._is_narrowed else None

        def made() -> T:
            ids = tuple(chosen()) if chosen else ()
            if chosen and not ids:
                raise Refusal(
                    "nothing_chosen", f"None of the chosen policies is {state}." if state else "No policy is chosen."
                )
            return make(ids)

        self.host.once_found(made, use)

    def _endorse_form(self, ids: Sequence[str]) -> Form:
        """With none chosen it takes the row under the cursor, since nobody endorses a whole date."""
        row, cause = self._grid.current, self._causes.current if self._causes.has_focus else self._wanted.cause
        ids = ids or [row.policy_id if row else ""]
        rows = (each for each in (*self._grid.marks.values(), *self._grid.rows) if each.policy_id in ids)
        failed = next((each.note.partition(": ")[2] for each in rows if each.state is EventState.FAILED), "")
        return endorse_then_rerun(self.host, self._day, ids, cause.error if cause else failed)

    def _follow(self) -> None:
        self._follows = not self._follows
        self.screen.set_focus(self._grid)
        self.reload()

    def _show_cause(self, cause: FailureCause) -> None:
        self._narrow(cause=cause)
        self.screen.set_focus(self._grid)

    def _narrow(self, **changes: object) -> None:
        self._wanted = replace(self._wanted, **changes)  # type: ignore[arg-type]
        if self._wanted != GridFilter():
            way_back = "Esc clears the filter" if self._wanted.text else "f shows them all"
            self._grid.empty = f"No policy is left here. {way_back}."
        self._grid.restart(grid.Grid(self.host.installation.book, self._day, self._wanted))

    def _arrived(self, found: grid.DayDetail) -> None:
        first, self._found = self._found is None, found
        self._causes.show(found.causes)
        if not found.causes and self._causes.has_focus:
            self._grid.focus()
        self._cause_panel.display = self._causes.can_focus = bool(found.causes)
        longest = max((len(f"{each.step} {each.error}") for each in found.causes), default=0)
        for_the_rest = CUT_LINES if longest > self.app.size.width - _BESIDE_A_CAUSE else 0
        self._cause_panel.styles.height = 2 + min(len(found.causes), max(self.size.height // 5, 1)) + for_the_rest
        if first and found.causes and not self._filter.has_focus and self.display:
            self.screen.set_focus(self._causes)
        if self._follows and found.furthest:
            self._grid.go_to(found.furthest)
            self._grid.reload()
        self.on_rows_moved()
        self.host.redraw_frame()
