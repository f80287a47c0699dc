"""The console's shell: the tabs, the keys, and the lines that every screen has."""

import time
import traceback
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar

from rich.text import Text as RichText
from textual import events
from textual.app import App, ComposeResult
from textual.command import CommandPalette
from textual.containers import Container
from textual.widgets import Input

from console import themes
from console.background import Background
from console.keyboard import TypeAhead, keep_escape_before_punctuation
from console.session import Session
from engine.anniversary.commands.runs import Run
from engine.errors import VadeError
from engine.installation import Installation
from engine.oversight.status import StatusReport, status
from engine.progress import Doing, Progress, RunControl
from engine.scheduler.attention import Severity
from engine.text import duration, printable_lines
from screens.actions import Action, Form, about
from screens.activity import Activity, activity_lines
from screens.anniversary.month import RunsView
from screens.anniversary.policies import PoliciesView
from screens.anniversary.preview import PreviewView
from screens.audit import AuditView
from screens.campaigns.campaigns import CampaignsView
from screens.clocks import ClocksView
from screens.host import host_of
from screens.invoicing.invoices import InvoicesView
from screens.literal import lines, plain
from screens.messages import ConsoleMessage, Tone, message_history
from screens.overview import OverviewView
from screens.palette import palette
from screens.widgets import frame
from screens.widgets.dialog import Dialog
from screens.widgets.fetcher import Fetcher
from screens.widgets.help import Help
from screens.widgets.list_keys import list_actions
from screens.widgets.rows import Rows
from screens.widgets.view import Clickable, Page, Text, View

T = TypeVar("T")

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
_STATUS_RESTS_SECONDS = 3
"""At most, so that on a large book it does not go stale by resting."""
_SLOW = "The database is slow to answer."
_KEY_WAITS_FOR_ROWS_SECONDS = 1.0
_GOOD_NEWS_SECONDS = 10
_MESSAGES_KEPT = 500
_PASTE = "paste"


class Console(App[None]):
    CSS_PATH = "app.tcss"
    AUTO_FOCUS = None
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (140, "wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "short"), (36, "tall")]  # noqa: RUF012

    def __init__(self, session: Session, *, badge: str = "", tour: Callable[[], View] | None = None) -> None:
        super().__init__()
        self.session, self._badge, self._tour = session, badge or ("READ-ONLY" if session.read_only else ""), tour
        self.animation_level = "none"
        few_colours = self.console.color_system in ("standard", "windows")
        for theme in themes.themes(colours=0 if self.no_color else 16 if few_colours else 256):
            self.register_theme(theme)
        self.theme = themes.DARK
        self.status: StatusReport | None = None
        self.last_looked = session.last_looked
        keep_escape_before_punctuation()
        self.keys = TypeAhead(self._is_ready_for)
        self._status_at = self._acted_at = time.monotonic()
        self._trouble: VadeError | None = None
        self._has_told_an_outcome = False
        """Of this console's own work, since the last status. What that work left needs no announcing."""
        self._is_preparing_form = self._is_choosing = self._keys_are_due = self._is_quitting = False
        self._palette_has_hits_for: str | None = None
        self._stacks: list[list[View]] = [[] for _ in TABS]
        self._tab = 0
        self._messages: deque[tuple[datetime, ConsoleMessage]] = deque(maxlen=_MESSAGES_KEPT)
        self._good_news_ends: float | None = None
        self._header, self._banner, self._activity, self._message = (
            Text(id=name) for name in ("header", "banner", "activity", "message")
        )
        self._tabs, self._footer = Clickable(id="tabs"), Clickable(id="footer")
        self._views = Container(id="views")
        self._statuses = Fetcher(self, self._lost, longest_rest_seconds=_STATUS_RESTS_SECONDS)
        self._background = Background(self, session, self._work_changed)
        self.COMMANDS = {palette(host_of(self), self._actions, self._run_action, self._searched)}  # type: ignore[misc]

    @property
    def installation(self) -> Installation:
        return self.session.installation

    @property
    def view(self) -> View:
        return self._stacks[self._tab][-1]

    @property
    def is_stale(self) -> bool:
        return self._trouble is not None or time.monotonic() - self._status_at > _STALE_AFTER_SECONDS

    @property
    def activities(self) -> list[Activity]:
        return self._background.activities()

    def compose(self) -> ComposeResult:
        yield from (self._header, self._tabs, self._banner, self._activity, self._views, self._message, self._footer)

    def on_mount(self) -> None:
        self.switch_tab(0)
        self._refresh(routine=False)
        self.set_interval(1, partial(self._refresh, routine=True))
        self.set_interval(0.5, self._background.look)

    def on_resize(self) -> None:
        self.call_after_refresh(self.redraw_frame)

    # Keys. Each is dealt with whole before the next is looked at, which Textual's own queues do not promise.

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Paste) and not event.is_forwarded:
            await self.on_event(events.Key(_PASTE, "".join(event.text.splitlines()[:1])))
        elif not isinstance(event, events.Key) or event.is_forwarded:
            await super().on_event(event)
        elif event.key in ("ctrl+c", "ctrl+q"):
            self.keys.clear()
            await self.action_quit()
        else:
            self.app_focus = True
            self.keys.add(event)
            await self._take_keys()

    async def _take_keys(self) -> None:
        while key := self.keys.take():
            await self._press(key)
        if self.keys.is_waiting and not self._keys_are_due:
            self._keys_are_due = True
            self.set_timer(0.01, self._take_waiting_keys)

    async def _take_waiting_keys(self) -> None:
        self._keys_are_due = False
        await self._take_keys()

    def _is_ready_for(self, key: events.Key) -> bool:
        if not self._has_view or self._is_quitting:
            return False
        screen = self.screen
        is_soon = time.monotonic() - self._acted_at < _KEY_WAITS_FOR_ROWS_SECONDS
        if isinstance(screen, Dialog):
            return screen.takes_keys
        if self._is_choosing and is_soon:
            return False
        if (
            isinstance(screen, CommandPalette)
            and isinstance(screen.focused, Input)
            and key.key in ("enter", "up", "down")
        ):
            is_searching = any(worker.node is screen and not worker.is_finished for worker in self.workers)
            return self._palette_has_hits_for == screen.focused.value.strip() and not is_searching
        if len(self.screen_stack) > 1:
            return screen.is_mounted and (isinstance(screen, Help) or screen.focused is not None)
        if self._is_preparing_form or not self.view.has_entered:
            return False
        # A list hears that it has the focus a moment after it gets it.
        is_settled = all(rows.has_focus == (rows is self.focused) for rows in self.view.query(Rows))
        is_loading = self.status is None or not is_settled or Fetcher.is_awaited_in(self.view)
        needs_rows = not (isinstance(self.focused, Input) or key.key.isdigit() or key.key == "escape")
        return not (is_loading and needs_rows and is_soon)

    async def _press(self, key: events.Key) -> None:
        box = self.focused if isinstance(self.focused, Input) else None
        name = key.character if key.is_printable and key.key != "space" else key.key
        is_shell = len(self.screen_stack) == 1
        if key.key == _PASTE or (box and key.is_printable):
            if box and key.character:  # what is pasted is never a command
                box.replace(key.character, *box.selection)
        elif isinstance(self.screen, CommandPalette):
            self._is_choosing, self._acted_at = key.key == "enter", time.monotonic()
            await super().on_event(key)
        elif is_shell and (name == "escape" or not box) and (action := self._action_of(name)):
            self._run_action(action)
        elif found := self.screen.active_bindings.get(key.key):
            self._acted_at = time.monotonic() if box or "tab" in key.key else self._acted_at
            await self.run_action(found.binding.action, found.node)
        elif is_shell and key.is_printable:  # it may have been meant to open a form, on another screen
            self.keys.drop()

    def _searched(self, text: str) -> None:
        self._palette_has_hits_for = text

    def _action_of(self, key: str | None) -> Action | None:
        return next((action for action in self._actions() if action.key == key), None)

    def _run_action(self, action: Action) -> None:
        self.clear_message()
        self._is_choosing, self._palette_has_hits_for, self._acted_at = False, None, time.monotonic()
        if action.why_not:
            self.keys.drop()
            self.say(ConsoleMessage(f"Cannot {action.label}: {action.why_not}.", Tone.WARN))
        else:
            action.run()

    # What the screens ask of their host.

    def switch_tab(self, tab: int) -> None:
        if self._stacks[self._tab]:
            self.view.display = False
        while tab == self._tab and self._stacks[tab][1:]:  # its number again goes back to its top
            self._stacks[tab].pop().remove()
        self._tab = tab
        self._enter() if self._stacks[tab] else self.open(list(TABS.values())[tab]())

    def open(self, view: View, *, under: str | None = None) -> None:
        if under and (tab := list(TABS).index(under)) != self._tab:
            self.switch_tab(tab)
        if self._stacks[self._tab]:
            self.view.display = False
        self._stacks[self._tab].append(view)
        self.call_next(self._mount, view)

    def back(self) -> None:
        if self._stacks[self._tab][1:]:
            self._stacks[self._tab].pop().remove()
            self._enter()

    def ask(self, form: Form) -> None:
        self.push_screen(Dialog(host_of(self), form))

    def once_found(self, query: Callable[[], T], use: Callable[[T], object]) -> None:
        def found(result: T) -> None:
            self._is_preparing_form = False
            use(result)

        def failed(error: VadeError) -> None:
            self._is_preparing_form = False
            self.refuse_typed_ahead()
            self.say(ConsoleMessage(str(error), Tone.BAD))

        self._is_preparing_form = True
        Fetcher(self, failed).fetch(query, found)

    def refuse_typed_ahead(self) -> None:
        if self.keys.is_waiting:
            self.keys.drop()

    def preview(self, run: Run) -> None:
        self.open(PreviewView(run))

    def start(
        self,
        doing: Doing,
        work: Callable[[RunControl], ConsoleMessage | str | None],
        on_progress: Callable[[Progress], object],
        on_end: Callable[[VadeError | None], object],
    ) -> Callable[[], None]:
        def ended(said: ConsoleMessage | str | None, error: VadeError | None) -> None:
            on_end(error)
            if said:
                self.say(said if isinstance(said, ConsoleMessage) else ConsoleMessage(said))
                self._has_told_an_outcome = True
            self._refresh(routine=False)

        return self._background.start(doing, work, on_progress, ended, self._handle_exception)

    def say(self, message: ConsoleMessage) -> None:
        self._messages.append((self.status.now if self.status else datetime.now(UTC), message))
        self._good_news_ends = time.monotonic() + _GOOD_NEWS_SECONDS if message.tone is Tone.GOOD else None
        self._message.show(message.shown(self.size.width - 2))
        self._message.display = True

    def clear_message(self) -> None:
        self._message.display = False

    def redraw_frame(self) -> None:
        if not self._has_view:
            return
        width, stale, config = self.size.width, self.is_stale, self.installation.config
        day = self.view.effective_date
        self._header.show(frame.header(config, self.status, day, self._badge, stale=stale, width=width))
        self._tabs.offer(frame.tabs(list(TABS), self._tab, self.status, self.switch_tab, width))
        always = [action for action in self._everywhere() if action.in_footer and not action.why_not]
        self._footer.offer(frame.footer(self._here(), always, self._run_action, width))
        silent = [engine for engine in self.status.engines if engine.silent] if self.status else []
        if stale:
            age = duration(time.monotonic() - self._status_at)
            banner = f"What you see is {age} old; trying again. {self._trouble or _SLOW}"
        else:
            banner = f"The engine {silent[0].pid} on {silent[0].host} has gone silent." if silent else ""
        self._banner.show(plain(banner))
        self._banner.display = bool(banner)
        self._banner.set_class(not stale, "mild")
        self._show_what_is_live()

    # The rest is the shell's own.

    async def action_quit(self) -> None:
        screen, self._is_quitting = self.screen, False
        if isinstance(screen, Dialog) and screen.form.title != "Quit" and not screen.is_working:
            screen.action_cancel()
        elif isinstance(screen, Dialog) and screen.form.title == "Quit":
            self._quit()
        elif text := self._background.what_quitting_means():
            self.ask(
                Form("Quit", "Quit", None, lambda *_: "", lambda _: text, writes=False, then=lambda _: self._quit())
            )
        else:
            self._quit()

    def _ask_to_quit(self) -> None:
        self._is_quitting = True
        self.call_next(self.action_quit)

    def _quit(self) -> None:
        """No key that follows is taken, since what it opened would be closed half-built."""
        self._is_quitting = True
        self.exit()

    @property
    def _has_view(self) -> bool:
        """It has none as it starts and ends, when a timer or an answer may still come."""
        return bool(self.screen_stack and self._stacks[self._tab])

    def _actions(self) -> list[Action]:
        return [*self._here(), *self._everywhere()]

    def _here(self) -> list[Action]:
        actions = [*self.view.actions(), *list_actions(self, self.focused)] if self.view.is_mounted else []
        return [
            action.unless(action.writes and self.session.read_only, "this console is read-only") for action in actions
        ]

    def _everywhere(self) -> list[Action]:
        def hidden(key: str, label: str, description: str, run: Callable[[], object]) -> Action:
            return Action(key, label, description, run, in_footer=False)

        is_deep, zone = bool(self._stacks[self._tab][1:]), self.installation.config.business.zone
        history = partial(Page, "Messages", lambda: message_history(list(self._messages), zone))
        stop = next((each.stop for each in self.activities if each.stop), None)
        return [
            Action("escape", "back", "Clear the filter or the marks, or go back", self._escape, in_footer=is_deep),
            *(hidden(str(at + 1), name, f"Go to {name}", partial(self.switch_tab, at)) for at, name in enumerate(TABS)),
            hidden("0", "messages", "All that the console has said", lambda: self.open(history())),
            about(stop, "x", "stop", "Stop what is running", lambda stop: stop(), "nothing is running").unlisted(),
            hidden("ctrl+p", "palette", "Find a command, a policy, an invoice or a date", self.action_command_palette),
            hidden("L", "reload", "Read the config again, and restart the embedded engine", self._reload_config),
            hidden("D", "theme", "Switch between light and dark", self._switch_theme),
            Action("?", "help", "List the keys", self._help),
            Action("q", "quit", "Quit", self._ask_to_quit, in_footer=not is_deep),
        ]

    def _escape(self) -> None:
        if self.view.leave():
            self.back()

    def _help(self) -> None:
        tour = self._tour
        self.push_screen(Help(self._here(), self._everywhere(), (lambda: self.open(tour())) if tour else None))

    def _switch_theme(self) -> None:
        self.theme = themes.LIGHT if self.current_theme.dark else themes.DARK

    def _reload_config(self) -> None:
        def work(_: RunControl) -> str:
            self.session.reload_config()
            return "The config is read again."

        def ended(error: VadeError | None) -> None:
            if error:
                self.say(ConsoleMessage(str(error), Tone.BAD))
                return
            for stack in self._stacks:  # they hold the old rules
                while stack:
                    stack.pop().remove()
            self.switch_tab(self._tab)

        self.start(Doing("reading the config"), work, str, ended)

    async def _mount(self, view: View) -> None:
        view.display = False
        await self._views.mount(view)
        if view is self.view:
            self._enter()

    def _enter(self) -> None:
        view = self.view
        view.display = True
        if view.is_mounted:
            view.take_focus()
            view.reload()
            view.has_entered = True
        self.redraw_frame()

    def _show_what_is_live(self) -> None:
        activities = self.activities
        self._activity.show(lines(activity_lines(activities, self.size.width)))
        self._activity.display = bool(activities)
        if self._has_view and self.view.has_entered:
            self.view.show_what_is_live()

    def _work_changed(self, began_or_ended: bool) -> None:
        if began_or_ended:
            self._refresh(routine=False)
            return
        self._show_what_is_live()
        if self.activities and self._has_view and self.view.has_entered:  # the status is at its slowest just then
            self.view.reload(routine=True)

    def _refresh(self, *, routine: bool) -> None:
        (self._statuses.poll if routine else self._statuses.fetch)(
            partial(status, self.installation), partial(self._arrived, routine)
        )
        if self._good_news_ends and time.monotonic() > self._good_news_ends:
            self.clear_message()
        self.redraw_frame()

    def _arrived(self, routine: bool, found: StatusReport) -> None:
        before, routine = self.status, routine and self.status is not None and self._trouble is None
        is_news = routine or (self._trouble is None and not self._has_told_an_outcome)
        self._has_told_an_outcome = False
        self.status, self._status_at, self._trouble = found, time.monotonic(), None
        self.session.looked_at = found.now
        known = {item.id for item in (before or found).attention}
        new = [item for item in found.attention if item.id not in known and item.severity is Severity.FAILED]
        if new and is_news:
            self.say(ConsoleMessage(f"New: {new[0].summary}", Tone.BAD))
        if self._has_view and self.view.is_mounted:
            self.view.reload(routine=routine)
        self.redraw_frame()

    def _lost(self, error: VadeError) -> None:
        self._trouble = error
        self.redraw_frame()

    def _handle_exception(self, error: Any) -> None:
        super()._handle_exception(error)
        # Textual's own report prints local variables, and ours hold customers' data.
        report = "".join(traceback.format_exception(getattr(error, "error", error)))
        self._exit_renderables[:] = [RichText(printable_lines(report))]
