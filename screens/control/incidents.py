"""The register of incidents, and the shift's hand-over."""

from functools import partial
from pathlib import Path

from textual.app import ComposeResult
from textual.content import Content

from engine.errors import Refusal
from engine.exports import write_private
from engine.logbook import incidents
from engine.logbook.incidents import Incident
from engine.oversight.handover import Handover, handover
from engine.progress import RunControl
from engine.text import duration, printable
from screens.actions import Action, Answers, Field, Form
from screens.boxes import expand_home
from screens.forms import export_action, in_view
from screens.literal import MUTED, both_clocks, heading, labelled, lines, plain, state
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Filter, Panel, Scroller, Text, View

_SHOWN = ("all", "open", "reportable")
_COMMANDS_SHOWN = 3


def _state(incident: Incident) -> Content:
    if incident.reportable:
        return state("held", "reportable")
    if incident.cleared_at is None:
        return state("paused", "quieted") if incident.quieted_by else state("failed", "open")
    return state("done", f"after {duration((incident.cleared_at - incident.opened_at).total_seconds())}")


class IncidentsView(View):
    def __init__(self) -> None:
        super().__init__()
        self._shown, self._facts = _SHOWN[0], Text()
        self._filter = Filter("words, or job:, kind:", lambda _: self._narrow())
        self._rows = Rows[Incident](
            [
                Column("opened, UTC", lambda row: f"{row.opened_at:%m-%d %H:%M}", order="opened_at"),
                Column("state", _state),
                Column("what", lambda row: row.summary, stretch=True, order="summary"),
            ],
            lambda row: row.id,
            "There is none.",
        )
        self._panel, self._detail = Panel("", self._filter, self._rows), Panel("", self._facts, classes="fitted")

    def compose(self) -> ComposeResult:
        self._rows.shows_cut_cells = False  # the detail has them
        yield self._panel
        yield self._detail

    def on_mount(self) -> None:
        self._narrow()

    def reload(self, *, routine: bool = False) -> None:
        self._rows.reload(routine=routine)

    def on_rows_moved(self) -> None:
        row, home = self._rows.current, self.host.installation.config.business.zone
        self._detail.display = row is not None
        if row:
            cleared = None if row.reportable or not row.cleared_at else both_clocks(row.cleared_at, home)
            facts = [
                plain(row.summary),
                labelled("opened ", both_clocks(row.opened_at, home)),
                labelled("cleared", cleared),
                labelled("by     ", row.caused_by),
                labelled("quieted", row.quieted_by),
                *(labelled("mended ", command) for command in row.mended_by[-_COMMANDS_SHOWN:]),
            ]
            self._facts.show(lines(each for each in facts if each.plain))

    def actions(self) -> list[Action]:
        following = _SHOWN[(_SHOWN.index(self._shown) + 1) % len(_SHOWN)]
        return [
            self._filter.action(),
            Action("f", following, "Show all, the open or the reportable", partial(self._show, following)),
            export_action(
                self.host, "incidents", in_view=in_view(self._rows, self._filter.value or self._shown != "all", "id")
            ),
        ]

    def _show(self, which: str) -> None:
        self._shown = which
        self._narrow()

    def _narrow(self) -> None:
        self._panel.retitle("Incidents" if self._shown == "all" else f"Incidents › {self._shown}")
        self._rows.restart(
            incidents.listed(
                self.host.installation.db,
                self._filter.value,
                open_only=self._shown == "open",
                reportable_only=self._shown == "reportable",
            )
        )


class HandoverView(View):
    """It is read on entering and after an action, so that it stands still while it is being read."""

    def __init__(self) -> None:
        super().__init__()
        self._since: str | None = None
        self._found: Handover | None = None
        self._text = Text(plain("Loading…"))

    def compose(self) -> ComposeResult:
        yield Panel("Hand-over", Scroller(self._text))

    def reload(self, *, routine: bool = False) -> None:
        if not routine:
            self.fetcher.fetch(partial(handover, self.host.installation, self._since), self._arrived)

    def actions(self) -> list[Action]:
        def choose(answers: Answers, _: RunControl) -> str:
            handover(self.host.installation, answers["since"])  # which refuses what is no time
            self._since = answers["since"]
            return ""

        def save(answers: Answers, _: RunControl) -> str:
            if (path := Path(expand_home(answers["file"])).absolute()).exists():
                raise Refusal("file_exists", f"{path} exists already. Give a new name.", path=str(path))
            write_private(path, "".join(f"{printable(line)}\n" for line in page).encode())
            return f"Wrote {path}."

        page, chosen = self._found.lines() if self._found else [], ["--since", self._since] if self._since else []
        since = Form(
            "Choose the shift's start",
            "Show",
            lambda answers: ["handover", "--since", answers["since"]],
            choose,
            fields=[Field("since", "since", placeholder="8h, 2d, 20:00 or 2027-01-04")],
            writes=False,
        )
        export = Form(
            "Save the hand-over",
            "Save",
            lambda answers: ["handover", *chosen, ">", answers["file"]],
            save,
            fields=[Field("file", "file", "handover.txt")],
            writes=False,
        )
        return [
            Action("s", "since", "Choose when the shift began", lambda: self.host.ask(since)),
            Action("e", "export", "Save it as text", lambda: self.host.ask(export)).unless(not page, "it is loading"),
        ]

    def _arrived(self, found: Handover) -> None:
        self._found = found
        parts = (["", heading(section.title), *section.lines] for section in found.sections())
        self._text.show(lines([plain(found.title, MUTED), *(line for part in parts for line in part)]))
        self.host.redraw_frame()
