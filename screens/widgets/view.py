"""A view fills the space between the header and the footer."""

from collections.abc import Callable, Sequence
from datetime import date
from typing import NamedTuple, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Input, Static

from screens.actions import Action
from screens.host import Host, host_of
from screens.literal import MUTED, joined, lines, plain
from screens.widgets.fetcher import Fetcher
from screens.widgets.rows import Rows

T = TypeVar("T")

_COUNTED_AT_A_GLANCE = 3


class View(Vertical):
    effective_date: date | None = None
    """The date that it is about, for the header's todays."""

    def __init__(self) -> None:
        super().__init__()
        self.fetcher = Fetcher(self)
        self.last_focused: Widget | None = None
        self.has_entered = False

    @property
    def host(self) -> Host:
        return host_of(self)

    def actions(self) -> list[Action]:
        return []

    def reload(self, *, routine: bool = False) -> None:
        """Fetches its data again: when it comes into view, after each action, and as routine every second."""

    def show_what_is_live(self) -> None:
        """Redraws what depends on the host's `activities` or `is_stale`. It is called often, and reads nothing."""

    def leave(self) -> bool:
        """Answers Escape. Returns False if the view stays, because it had something of its own to undo first."""
        if any(box.cancel() for box in self.query(Filter)):
            return False
        marked = [rows for rows in self.query(Rows) if rows.marks]
        for rows in marked:
            rows.clear_marks()
        return not marked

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


class Link(NamedTuple):
    text: Content
    click: Callable[[], object] | None = None


class Clickable(Text):
    """Lines whose parts each do something when they are clicked."""

    _links: Sequence[Sequence[Link]] = ()

    def offer(self, links: Sequence[Sequence[Link]]) -> None:
        self._links = links
        self.show(lines(joined(*(link.text for link in line)) for line in links))

    def on_click(self, event: events.Click) -> None:
        left = event.x
        for link in self._links[event.y] if event.y < len(self._links) else ():
            if (left := left - link.text.cell_length) < 0:
                if link.click:
                    self.app.call_next(link.click)
                return


class Panel(Vertical):
    """A frame. If it holds a list, its lower edge says where the cursor is in that."""

    def __init__(self, title: str, *children: Widget, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(*children, id=id, classes=classes)
        self._position = Content()
        self.retitle(title)

    def retitle(self, title: object, subtitle: object = None) -> None:
        # Setting either repaints the whole panel.
        self._titles = title, subtitle
        wanted = plain(title), joined(subtitle, self._position, between="  ")
        if [each.markup for each in wanted] != [self.border_title or "", self.border_subtitle or ""]:
            self.border_title, self.border_subtitle = wanted

    def on_rows_moved(self, event: Rows.Moved) -> None:
        if event.rows.parent is self:
            is_short = len(event.rows.rows) < _COUNTED_AT_A_GLANCE
            self._position = Content() if is_short and not self.has_focus_within else event.rows.position
            self.retitle(*self._titles)


class Side(Panel):
    """The detail of the thing under the cursor, beside its list, on a terminal that has the room."""

    def __init__(self, title: str) -> None:
        self._text = Text()
        self._read: Callable[[], Content] = Content
        super().__init__(title, Scroller(self._text, can_focus=False), classes="side")
        self._fetcher = Fetcher(self._text, lambda error: self._text.show(plain(error, MUTED)))

    def describe(self, read: Callable[[], Content] | None) -> None:
        """Shows what `read` returns, off the UI thread. No key waits for it."""
        self._read = read or Content
        if self.display:
            self._fetcher.fetch(self._read, self._text.show, is_awaited=False)
        else:  # or it would be about another row when the terminal is next widened
            self._text.show(Content())

    def on_show(self) -> None:
        self.describe(self._read)


class Scroller(VerticalScroll):
    BINDINGS = [("j", "scroll_down"), ("k", "scroll_up")]  # noqa: RUF012


class Filter(Input):
    """A view's own filter. It applies as it is typed, and shows only while it is in use."""

    BINDINGS = [("down,tab", "submit")]  # noqa: RUF012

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
        self._apply_if_changed()

    async def action_submit(self) -> None:
        self._finish()

    def _apply_if_changed(self) -> None:
        if self.value != self._applied:
            self._applied = self.value
            self._apply(self.value)

    def _begin(self) -> None:
        self.display = True
        self.screen.set_focus(self)

    def _finish(self) -> None:
        self._apply_if_changed()
        self.query_ancestor(View).take_focus()
        self.display = bool(self.value)


class Page(View):
    """A view with one long text to scroll through."""

    def __init__(self, title: str, load: Callable[[], Content], *, effective_date: date | None = None) -> None:
        super().__init__()
        self.effective_date = effective_date
        self._title, self._load, self._text = title, load, Text(plain("Loading…"))
        self.fetcher = Fetcher(self, lambda error: self._text.show(plain(error)))

    def compose(self) -> ComposeResult:
        yield Panel(self._title, Scroller(self._text))

    def reload(self, *, routine: bool = False) -> None:
        if not routine:
            self.fetcher.fetch(self._load, self._text.show)
