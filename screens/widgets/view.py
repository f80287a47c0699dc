"""A view fills the space between the header and the footer."""

from collections.abc import Callable
from datetime import date
from typing import TypeVar

from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Input, Static

from screens.actions import Action
from screens.host import Host, host_of
from screens.literal import plain
from screens.widgets.fetcher import Fetcher

T = TypeVar("T")


class View(Vertical):
    effective_date: date | None = None
    """The date that it is about, for the header's todays."""

    def __init__(self) -> None:
        super().__init__()
        self.fetcher = Fetcher(self)
        self.last_focused: Widget | None = None

    @property
    def host(self) -> Host:
        return host_of(self)

    def actions(self) -> list[Action]:
        return []

    def reload(self, *, routine: bool = False) -> None:
        """Fetches its data again: when it comes into view, after each action, and as routine every second."""

    def leave(self) -> bool:
        """Answers Escape. Returns False if the view stays, because it had something of its own to undo first."""
        return not any(box.cancel() for box in self.query(Filter))

    def load(self, query: Callable[[], T], show: Callable[[T], object], *, routine: bool) -> None:
        (self.fetcher.poll if routine else self.fetcher.fetch)(query, show)

    def take_focus(self) -> None:
        candidates = (widget for widget in self.query("*") if widget.focusable and not isinstance(widget, Input))
        remembered = self.last_focused if self.last_focused and self.last_focused.focusable else None
        self.screen.set_focus(remembered or next(candidates, None))

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if not isinstance(event.widget, Input):
            self.last_focused = event.widget
        self.host.redraw_frame()

    def on_rows_moved(self) -> None:
        self.host.redraw_frame()


class Text(Static):
    """A piece of text. It takes Content only, so it cannot be handed markup by mistake."""

    def __init__(self, content: Content | None = None, *, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(content or Content(), id=id, classes=classes, markup=False)
        self._shown = content

    def show(self, content: Content) -> None:
        if self._shown is None or not content.is_same(self._shown):
            self._shown = content
            self.update(content)


class Panel(Vertical):
    def __init__(self, title: str, *children: Widget, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(*children, id=id, classes=classes)
        self.retitle(title)

    def retitle(self, title: object, subtitle: object = None) -> None:
        # Setting either repaints the whole panel.
        wanted = plain(title), plain(subtitle)
        if [each.markup for each in wanted] != [self.border_title or "", self.border_subtitle or ""]:
            self.border_title, self.border_subtitle = wanted


class Scroller(VerticalScroll):
    BINDINGS = [("j", "scroll_down"), ("k", "scroll_up")]  # noqa: RUF012


class Filter(Input):
    """A view's own filter. It applies as it is typed, and shows only while it is in use."""

    def __init__(self, hint: str, apply: Callable[[str], object]) -> None:
        super().__init__(placeholder=f"filter by {hint}", compact=True, max_length=100, select_on_focus=False)
        self._hint, self._apply, self._applied = hint, apply, ""
        self.display = False
        self.cursor_blink = False

    def action(self) -> Action:
        return Action("/", "filter", f"Filter by {self._hint}", self._begin)

    def cancel(self) -> bool:
        """Clears the filter, and returns whether there was one."""
        was_on = self.display
        self.value = ""
        self._finish()
        return was_on

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        if event.value != self._applied:
            self._applied = event.value
            self._apply(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self._finish()

    def key_down(self) -> None:
        self._finish()

    def _begin(self) -> None:
        self.display = True
        self.screen.set_focus(self)

    def _finish(self) -> None:
        self.query_ancestor(View).take_focus()
        self.display = bool(self.value)


class Page(View):
    """A view with one long text to scroll through."""

    def __init__(self, title: str, load: Callable[[], Content]) -> None:
        super().__init__()
        self._title, self._load, self._text = title, load, Text(plain("Loading…"))
        self.fetcher = Fetcher(self, lambda error: self._text.show(plain(error)))

    def compose(self) -> ComposeResult:
        yield Panel(self._title, Scroller(self._text))

    def reload(self, *, routine: bool = False) -> None:
        if not routine:
            self.fetcher.fetch(self._load, self._text.show)
