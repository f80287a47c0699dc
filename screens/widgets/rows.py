"""A list of any length. It holds a few pages around the cursor, which follows its row's key across refreshes."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from engine.store.paging import Seek
from screens.literal import KEY, MUTED, fitted, joined, lines, plain
from screens.widgets.fetcher import Fetcher

T = TypeVar("T")

_PAGE_ROWS = 120
_MARKS_CHECKED = 100


@dataclass(frozen=True, slots=True)
class Column(Generic[T]):
    title: str
    cell: Callable[[T], object]
    most: int = 40
    right: bool = False
    stretch: bool = False
    """It takes the room that is left."""
    from_width: int = 0
    """It is left out of a list narrower than this."""


@dataclass(frozen=True, slots=True)
class _Window(Generic[T]):
    before: list[T]
    after: list[T]
    hidden_marks: int


class Rows(Widget, Generic[T], can_focus=True):
    DEFAULT_CSS = "Rows { height: 1fr; text-wrap: nowrap; text-overflow: clip; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)"),
        Binding("up,k", "move(-1)"),
        Binding("pagedown,ctrl+d", "page(1)"),
        Binding("pageup,ctrl+u", "page(-1)"),
        Binding("home", "edge(False)"),
        Binding("end,G", "edge(True)"),
    ]

    class Moved(Message):
        """The cursor, the marks or the rows have changed."""

    def __init__(
        self,
        columns: Sequence[Column[T]],
        key: Callable[[T], Hashable],
        empty: str,
        source: Callable[[Seek], list[T]] | None = None,
        id: str | None = None,
    ) -> None:
        """Without a `source`, give it all of its rows with `show`."""
        super().__init__(id=id)
        self.columns, self.empty, self._key, self._source = columns, empty, key, source
        self.rows: list[T] = []
        self.marks: dict[Hashable, T] = {}
        self.hidden_marks = 0
        self.has_loaded = False
        self._cursor = self._top = 0
        self._more_before = self._more_after = False
        self._wanted: Hashable | None = None
        self._widths: dict[int, int] = {}
        self._fetcher = Fetcher(self)

    @property
    def current(self) -> T | None:
        return self.rows[self._cursor] if self.rows else None

    def show(self, rows: Sequence[T], fallback: int | None = None) -> None:
        wanted = self._wanted if self._wanted is not None else self._current_key()
        line = self._cursor - self._top
        found = (place for place, row in enumerate(rows) if self._key(row) == wanted)
        self._cursor = max(0, min(next(found, self._cursor if fallback is None else fallback), len(rows) - 1))
        changed = list(rows) != self.rows or not self.has_loaded or self._wanted is not None
        if self._top == 0 and self._cursor < self._height:  # rows that arrive above come into view
            line = self._cursor
        self.rows, self._top, self._wanted, self.has_loaded = list(rows), self._cursor - line, None, True
        if changed:
            self._moved()

    def go_to(self, key: Hashable) -> None:
        """Puts the cursor on the row with this key, when the rows next arrive."""
        self._wanted = key

    def reload(self, *, routine: bool = False) -> None:
        self._load(self._wanted if self._wanted is not None else self._current_key(), routine)

    def restart(self, source: Callable[[Seek], list[T]], *, keep_place: bool = False) -> None:
        """Shows another list, by default from its top."""
        self._source, self._wanted = source, None if keep_place else _TOP
        self.reload()

    def toggle_mark(self) -> None:
        if (row := self.current) is not None:
            if self.marks.pop(self._key(row), None) is None:
                self.marks[self._key(row)] = row
            self.action_move(1)

    def clear_marks(self) -> None:
        self.marks, self.hidden_marks = {}, 0
        self._moved()

    def action_move(self, by: int) -> None:
        self._cursor = max(0, min(self._cursor + by, len(self.rows) - 1))
        self._moved()
        margin = _PAGE_ROWS // 2
        if (self._more_before and self._cursor < margin) or (
            self._more_after and len(self.rows) - self._cursor < margin
        ):
            self.reload()

    def action_page(self, by: int) -> None:
        self._top += by * self._height
        self.action_move(by * self._height)

    def action_edge(self, end: bool) -> None:
        if self._more_after if end else self._more_before:
            self._wanted = _END if end else _TOP
            self._load(self._wanted, routine=False)
        else:
            self.action_move(len(self.rows) if end else -len(self.rows))

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) and offset.y >= self._heading_lines:
            self.action_move(self._top + offset.y - self._heading_lines - self._cursor)

    def on_mouse_scroll_down(self) -> None:
        self.action_move(3)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-3)

    def on_focus(self) -> None:
        self._moved()

    def render(self) -> Content:
        if not self.rows:
            return plain(f" {self.empty if self.has_loaded else 'Loading…'}", MUTED)
        self._top = max(0, min(self._top, self._cursor, len(self.rows) - self._height), self._cursor - self._height + 1)
        visible = self.rows[self._top : self._top + self._height]
        shown = [(place, column) for place, column in enumerate(self.columns) if column.from_width <= self.size.width]
        cells = [[plain(column.cell(row)) for _, column in shown] for row in visible]
        widths, gap = self._fit(shown, cells)

        def line(lead: Content, contents: list[Content]) -> Content:
            parts = (
                fitted(cell, width, right=column.right)
                for cell, width, (_, column) in zip(contents, widths, shown, strict=True)
            )
            return fitted(lead + gap.join(parts), self.size.width)

        drawn = [line(Content("  "), [plain(column.title, MUTED) for _, column in shown])] * self._heading_lines
        for place, (row, contents) in enumerate(zip(visible, cells, strict=True), self._top):
            at_cursor = place == self._cursor
            lead = joined("▸" if at_cursor else " ", plain("●", KEY) if self._key(row) in self.marks else " ")
            text = line(lead, contents)
            drawn.append(
                text.stylize("$block-cursor-foreground on $block-cursor-background")
                if at_cursor and self.has_focus
                else text
            )
        return lines(drawn)

    @property
    def _heading_lines(self) -> int:
        return int(any(column.title for column in self.columns))

    @property
    def _height(self) -> int:
        return max(1, self.size.height - self._heading_lines)

    def _fit(self, shown: list[tuple[int, Column[T]]], cells: list[list[Content]]) -> tuple[list[int], Content]:
        """The widths, and the gap between them. Columns only ever widen, so that scrolling does not make them jump."""
        for index, (place, column) in enumerate(shown):
            needed = max(len(column.title), self._widths.get(place, 0), *(row[index].cell_length for row in cells))
            self._widths[place] = needed if column.stretch else min(needed, column.most)
        widths = [0 if column.stretch else self._widths[place] for place, column in shown]
        spare = self.size.width - 2 - sum(widths) - len(shown)
        wanted = sum(self._widths[place] for place, column in shown if column.stretch)
        extra = max(0, min((spare - max(wanted, 30)) // len(shown), 2))
        spare = max(spare - extra * len(shown), 6)
        stretched = [spare if column.stretch else width for width, (_, column) in zip(widths, shown, strict=True)]
        return stretched, Content(" " * (1 + extra))

    def _current_key(self) -> Hashable | None:
        return self._key(self.rows[self._cursor]) if self.rows else None

    def _moved(self) -> None:
        self.refresh()
        self.post_message(self.Moved())

    def _load(self, around: Any, routine: bool) -> None:
        if (source := self._source) is None:
            return
        marks = list(self.marks)[:_MARKS_CHECKED]

        def query() -> _Window[T]:
            start = None if around in (_TOP, _END) else around
            before = source(Seek(start, True, _PAGE_ROWS)) if start is not None or around is _END else []
            after = [] if around is _END else source(Seek(start, False, _PAGE_ROWS))
            loaded = {self._key(row) for row in before + after}
            unseen = (key for key in marks if key not in loaded)
            return _Window(
                before, after, sum([self._key(row) for row in source(Seek(key, False, 1))] != [key] for key in unseen)
            )

        (self._fetcher.poll if routine else self._fetcher.fetch)(query, self._arrived)

    def _arrived(self, window: _Window[T]) -> None:
        self._more_before, self._more_after = len(window.before) == _PAGE_ROWS, len(window.after) == _PAGE_ROWS
        if window.hidden_marks != self.hidden_marks:
            self.hidden_marks = window.hidden_marks
            self._moved()
        self.show(window.before + window.after, len(window.before))


_TOP, _END = object(), object()
