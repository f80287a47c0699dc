"""The console's shell: the tabs, the keys, the banner and the work that goes on in the background."""

import threading
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from rich.text import Text as RichText
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.widgets import Input

from console.session import BackgroundTask, Session
from engine.anniversary.job import RUNNING
from engine.audit import ENGINE_PREFIX
from engine.errors import Unavailable, VadeError, explain_os_error
from engine.installation import Installation
from engine.oversight.status import StatusReport, status
from engine.progress import Progress, RunControl, WorkerOptions
from engine.text import duration, printable, printable_lines
from screens.actions import Action, Form
from screens.anniversary.month import RunsView
from screens.anniversary.policies import PoliciesView
from screens.audit import AuditView
from screens.campaigns.campaigns import CampaignsView
from screens.clocks import ClocksView
from screens.invoicing.invoices import InvoicesView
from screens.literal import plain
from screens.overview import OverviewView
from screens.widgets import frame
from screens.widgets.dialog import Dialog
from screens.widgets.fetcher import Fetcher
from screens.widgets.help import Help, palette
from screens.widgets.view import Text, View

TABS: dict[str, Callable[[], View]] = {
    "Overview": OverviewView,
    "Runs": RunsView,
    "Policies": PoliciesView,
    "Campaigns": CampaignsView,
    "Invoices": InvoicesView,
    "Clocks": ClocksView,
    "Audit": AuditView,
}
_STALE_AFTER_SECONDS = 8
_SLOW = "The database is slow to answer."
_DARK, _LIGHT = "textual-dark", "textual-light"


class Console(App[None]):
    CSS_PATH = "app.tcss"
    AUTO_FOCUS = None
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (140, "wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "short"), (36, "tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c,ctrl+q", "quit", priority=True)]

    def __init__(self, session: Session, *, badge: str = "", tour: Callable[[], View] | None = None) -> None:
        super().__init__()
        self.session, self._badge, self._tour = session, badge or ("READ-ONLY" if session.read_only else ""), tour
        self.animation_level = "none"
        self.status: StatusReport | None = None
        self._status_at = time.monotonic()
        self._trouble: VadeError | None = None
        self._stacks: list[list[View]] = [[] for _ in TABS]
        self._tab = 0
        self._header, self._tabs, self._banner, self._footer = (
            Text(id=name) for name in ("header", "tabs", "banner", "footer")
        )
        self._views = Container(id="views")
        self._statuses = Fetcher(self, self._lost)
        self.COMMANDS = {palette(lambda: [*self._here(), *self._everywhere()], self._run_action)}  # type: ignore[misc]

    @property
    def installation(self) -> Installation:
        return self.session.installation

    @property
    def view(self) -> View:
        return self._stacks[self._tab][-1]

    def compose(self) -> ComposeResult:
        yield from (self._header, self._tabs, self._banner, self._views, self._footer)

    def on_mount(self) -> None:
        self.switch_tab(0)
        self._refresh(routine=False)
        self.set_interval(1, partial(self._refresh, routine=True))

    def on_resize(self) -> None:
        self.call_after_refresh(self.redraw_frame)

    def on_key(self, event: events.Key) -> None:
        if isinstance(self.focused, Input) and event.character and event.is_printable:
            # Typed so soon after the key that opened this box that it was sent to what had the focus before.
            self.focused.insert_text_at_cursor(event.character)
        if len(self.screen_stack) > 1 or (isinstance(self.focused, Input) and event.key != "escape"):
            return
        key = event.character if event.is_printable and event.key != "space" else event.key
        if action := next((action for action in (*self._here(), *self._everywhere()) if action.key == key), None):
            event.prevent_default()
            self._run_action(action)

    # What the screens ask of their host.

    def switch_tab(self, tab: int) -> None:
        if self._stacks[self._tab]:
            self.view.display = False
        while tab == self._tab and self._stacks[tab][1:]:  # its number again goes back to its top
            self._stacks[tab].pop().remove()
        self._tab = tab
        self._enter() if self._stacks[tab] else self.open(list(TABS.values())[tab]())

    def open(self, view: View) -> None:
        if self._stacks[self._tab]:
            self.view.display = False
        self._stacks[self._tab].append(view)
        self.call_next(self._mount, view)

    def back(self) -> None:
        if self._stacks[self._tab][1:]:
            self._stacks[self._tab].pop().remove()
            self._enter()

    def ask(self, form: Form) -> None:
        self.push_screen(Dialog(form, production=self.installation.config.business.production))

    def start(
        self,
        label: str,
        work: Callable[[RunControl], str | None],
        on_progress: Callable[[Progress], object],
        on_end: Callable[[VadeError | None], object],
    ) -> Callable[[], None]:
        task = BackgroundTask(label)

        def watch(progress: Progress) -> None:
            task.progress = progress
            self.call_later(on_progress, progress)

        def run() -> None:
            try:
                ending = partial(
                    self._ended,
                    task,
                    on_end,
                    work(RunControl(WorkerOptions(beside_console=True), watch, lambda: not task.stop.is_set())),
                    None,
                )
            except VadeError as error:
                ending = partial(self._ended, task, on_end, None, error)
            except OSError as error:
                ending = partial(self._ended, task, on_end, None, Unavailable(explain_os_error(error)))
            except Exception as error:  # noqa: BLE001 (our own bug, which ends the app like any other)
                ending = partial(self._handle_exception, error)
            self.call_later(ending)

        task.thread = threading.Thread(target=run, name="vade-action")
        self.session.tasks.append(task)
        task.thread.start()
        return task.stop.set

    def redraw_frame(self) -> None:
        if not self._stacks[self._tab]:
            return
        width, age = self.size.width, time.monotonic() - self._status_at
        stale = self._trouble is not None or age > _STALE_AFTER_SECONDS
        self._header.show(
            frame.header(
                self.installation.config, self.status, self.view.effective_date, self._badge, stale=stale, width=width
            )
        )
        self._tabs.show(frame.tabs(list(TABS), self._tab, width))
        everywhere = self._everywhere()
        always = [action for action in everywhere if action.in_footer and not action.why_not]
        self._footer.show(frame.footer(self._here(), always, width))
        silent = [engine for engine in self.status.engines if engine.silent] if self.status else []
        if stale:
            banner = f"What you see is {duration(age)} old; trying again. {self._trouble or _SLOW}"
        else:
            banner = f"The engine {silent[0].pid} on {silent[0].host} has gone silent." if silent else ""
        self._banner.show(plain(banner))
        self._banner.display = bool(banner)
        self._banner.set_class(not stale, "mild")

    # The rest is the shell's own.

    async def action_quit(self) -> None:
        running = [task.label for task in self.session.tasks]
        if self.session.engine and self.status:
            running += [
                f"The engine's run of {run.effective_date}"
                for run in self.status.detail(RUNNING)
                if run.actor.startswith(ENGINE_PREFIX)
            ]
        if not running or isinstance(self.screen, Dialog):
            self.exit()
            return
        text = [
            *(f"{label} is still going." for label in running),
            "It stops after the work in hand commits. Nothing is lost: a rerun, or the next engine, does the rest.",
        ]
        self.ask(Form("Quit", "Quit", None, lambda *_: "", lambda _: text, writes=False, then=lambda _: self.exit()))

    def _here(self) -> list[Action]:
        actions = self.view.actions() if self.view.is_mounted else []
        return [
            action.unless(action.writes and self.session.read_only, "this console is read-only") for action in actions
        ]

    def _everywhere(self) -> list[Action]:
        tabs = (
            Action(str(place + 1), name, f"Go to {name}", partial(self.switch_tab, place), in_footer=False)
            for place, name in enumerate(TABS)
        )
        return [
            Action(
                "escape",
                "back",
                "Clear the filter, or go back",
                self._escape,
                in_footer=bool(self._stacks[self._tab][1:]),
            ),
            *tabs,
            Action("ctrl+p", "palette", "Search the actions by name", self.action_command_palette, in_footer=False),
            Action(
                "L",
                "reload",
                "Read the config again, and restart the embedded engine",
                self._reload_config,
                in_footer=False,
            ),
            Action("D", "theme", "Switch between light and dark", self._switch_theme, in_footer=False),
            Action("?", "help", "List the keys", self._help),
            Action(
                "q", "quit", "Quit", lambda: self.call_next(self.action_quit), in_footer=not self._stacks[self._tab][1:]
            ),
        ]

    def _run_action(self, action: Action) -> None:
        if action.why_not:
            self.notify(printable(f"Cannot {action.label}: {action.why_not}."), severity="warning", markup=False)
        else:
            action.run()

    def _escape(self) -> None:
        if self.view.leave():
            self.back()

    def _help(self) -> None:
        tour = self._tour
        self.push_screen(Help(self._here(), self._everywhere(), (lambda: self.open(tour())) if tour else None))

    def _switch_theme(self) -> None:
        self.theme = _LIGHT if self.current_theme.dark else _DARK

    def _reload_config(self) -> None:
        def work(_: RunControl) -> str:
            self.session.reload_config()
            return "The config is read again."

        def ended(error: VadeError | None) -> None:
            if error:
                self.notify(printable(str(error)), severity="error", timeout=20, markup=False)
                return
            for stack in self._stacks:  # they hold the old rules
                while stack:
                    stack.pop().remove()
            self.switch_tab(self._tab)

        self.start("Reading the config", work, str, ended)

    async def _mount(self, view: View) -> None:
        await self._views.mount(view)
        if view is self.view:
            self._enter()

    def _enter(self) -> None:
        self.view.display = True
        if self.view.is_mounted:
            self.view.take_focus()
            self.view.reload()
        self.redraw_frame()

    def _refresh(self, *, routine: bool) -> None:
        (self._statuses.poll if routine else self._statuses.fetch)(
            partial(status, self.installation), partial(self._arrived, routine)
        )
        self.redraw_frame()

    def _arrived(self, routine: bool, found: StatusReport) -> None:
        routine = routine and self.status is not None and self._trouble is None
        self.status, self._status_at, self._trouble = found, time.monotonic(), None
        if self.view.is_mounted:
            self.view.reload(routine=routine)
        self.redraw_frame()

    def _lost(self, error: VadeError) -> None:
        self._trouble = error
        self.redraw_frame()

    def _ended(
        self, task: BackgroundTask, on_end: Callable[[VadeError | None], Any], said: str | None, error: VadeError | None
    ) -> None:
        self.session.tasks.remove(task)
        on_end(error)
        if said:
            self.notify(printable_lines(said), timeout=6, markup=False)
        self._refresh(routine=False)

    def _handle_exception(self, error: Exception) -> None:
        super()._handle_exception(error)
        # Textual's own report prints local variables, and ours hold customers' data.
        report = "".join(traceback.format_exception(getattr(error, "error", error)))
        self._exit_renderables[:] = [RichText(printable_lines(report))]
