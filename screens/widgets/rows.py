"""A list of any length. It holds a few pages around the cursor, which follows its row's key across refreshes."""

import textwrap
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from engine.errors import Refusal, VadeError
from engine.store.paging import Listing, Seek
from screens.host import host_of
from screens.literal import FAINT, KEY, MUTED, WARN, fitted, joined, lines, plain
from screens.messages import ConsoleMessage, Tone
from screens.widgets import ordering
from screens.widgets.fetcher import Fetcher

T = TypeVar("T")

_PAGE_ROWS = 120
_MARKS_CHECKED = 100
CUT_LINES, _ROOM_FOR_CUT_LINES = 2, 6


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
    order: str | None = None
    """Its name for the listing's `ordered_by`, if the database can sort by it."""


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

        def __init__(self, rows: "Rows[Any]") -> None:
            super().__init__()
            self.rows = rows

    def __init__(
        self,
        columns: Sequence[Column[T]],
        key: Callable[[T], Hashable],
        empty: str,
        id: str | None = None,
    ) -> None:
        """Give it a listing with `restart`, or else all of its rows with `show`."""
        super().__init__(id=id)
        self.columns, self.empty, self._key = columns, empty, key
        self._source: Listing[T] | None = None
        self.rows: list[T] = []
        self.marks: dict[Hashable, T] = {}
        self.hidden_marks = 0
        self.has_loaded = False
        self._cursor = self._top = 0
        self._more_before = self._more_after = False
        self._wanted: Hashable | None = None
        self._widths: dict[int, int] = {}
        self._fetcher = Fetcher(self, self._refused)
        self._counted: int | None = None
        self._counter = Fetcher(self)
        self.shows_cut_cells = True
        self._given: Sequence[T] = ()
        self._offset: int | None = 0
        self._sorted_by: int | None = None
        self._is_reversed = self._has_moved = False
        self._was_at_head = True
        self._unseen_above = 0

    @property
    def current(self) -> T | None:
        return self.rows[self._cursor] if self.rows else None

    @property
    def position(self) -> Content:
        """Where the cursor is in the whole list, and how many new rows are out of sight above it."""
        if not self.rows:
            return Content()
        total, known = self._total, (self._offset or 0) + len(self.rows)
        place = "some way into" if self._offset is None else f"{self._offset + self._cursor + 1:,} of"
        if self._offset is None and not self._more_after and self._cursor == len(self.rows) - 1:
            place = "the last of"
        news = plain(f"↑ {self._unseen_above:,} new" if self._unseen_above else "", f"bold {WARN}")
        return joined(news, joined(place, f"{known:,}+" if total is None else total, between=" "), between="  ")

    def every_row(self) -> Iterator[T]:
        """All of the list as it is filtered now. Read it off the UI thread."""
        return ordering.every_row(self._source.page, self._key) if self._source else iter(list(self.rows))

    def as_text(self) -> str:
        rows = list(self.marks.values()) or self.rows[self._cursor : self._cursor + 1]
        return "\n".join("\t".join(plain(column.cell(row)).plain.strip() for column in self.columns) for row in rows)

    def show(self, rows: Sequence[T], fallback: int | None = None) -> None:
        """Shows a list that has no source."""
        self._given = rows
        if self._sorted_by is not None:
            cell = self.columns[self._sorted_by].cell
            rows = sorted(rows, key=lambda row: ordering.rank(cell(row)))
        self._show(rows[::-1] if self._is_reversed else rows, fallback)

    def sort_by_next(self) -> None:
        named = [at for at, column in enumerate(self.columns) if column.title and column.from_width <= self.size.width]
        later = (at for at in named if self._sorted_by is None or at > self._sorted_by)
        self._sorted_by, self._is_reversed = next(later, None), False
        self._reorder()

    def reverse(self) -> None:
        self._is_reversed = not self._is_reversed
        self._reorder()

    def go_to(self, key: Hashable) -> None:
        """Puts the cursor on the row with this key, when the rows next arrive."""
        self._wanted = key

    def reload(self, *, routine: bool = False) -> None:
        self._load(self._anchor, routine)

    def restart(self, source: Listing[T], *, keep_place: bool = False) -> None:
        """Shows another list, by default from its top."""
        self._source, self._wanted = source, None if keep_place else _TOP
        self._has_moved &= keep_place
        self._counted = self._counted if keep_place else None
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
        self._has_moved = self._cursor > 0 or self._more_before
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
            self._wanted, self._has_moved = _END if end else _TOP, end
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
        shown = [(place, column) for place, column in enumerate(self.columns) if column.from_width <= self.size.width]
        self._scroll(self._height)
        widths, gap = self._fit(shown, [self._cells(row, shown) for row in self.rows[self._top :][: self._height]])
        in_full = self._cut_cells(self._cells(self.rows[self._cursor], shown), widths)
        height = self._height - len(in_full)
        self._scroll(height)

        def line(lead: Content, contents: list[Content]) -> Content:
            parts = (
                fitted(cell, width, right=column.right)
                for cell, width, (_, column) in zip(contents, widths, shown, strict=True)
            )
            return fitted(lead + gap.join(parts), self.size.width - 1)

        drawn = [line(Content("  "), [plain(self._title(place), MUTED) for place, _ in shown])] * self._heading_lines
        for (place, row), edge in zip(
            enumerate(self.rows[self._top :][:height], self._top), self._bar(height), strict=False
        ):
            at_cursor = place == self._cursor
            lead = joined("▸" if at_cursor else " ", plain("●", KEY) if self._key(row) in self.marks else " ")
            text = line(lead, self._cells(row, shown))
            is_lit = at_cursor and self.has_focus
            drawn.append(
                (text.stylize("$block-cursor-foreground on $block-cursor-background") if is_lit else text) + edge
            )
        return lines([*drawn, *[""] * (self.size.height - len(drawn) - len(in_full)), *in_full] if in_full else drawn)

    def _cells(self, row: T, shown: list[tuple[int, Column[T]]]) -> list[Content]:
        return [plain(column.cell(row)) for _, column in shown]

    def _title(self, place: int) -> str:
        arrow = "↓" if self._is_reversed else "↑"
        is_marked = place == self._sorted_by or (self._is_reversed and self._sorted_by is None and place == 0)
        return self.columns[place].title + arrow * is_marked

    def _cut_cells(self, cells: list[Content], widths: list[int]) -> list[Content]:
        """What does not fit in the cursor's row, in full, for the foot of the list."""
        cut = [cell.plain for cell, width in zip(cells, widths, strict=True) if cell.cell_length > width]
        has_room = self._height >= min(_ROOM_FOR_CUT_LINES, len(self.rows) + CUT_LINES)
        if not (cut and self.shows_cut_cells and self.has_focus and has_room):
            return []
        wrapped = textwrap.wrap(" · ".join(cut), max(self.size.width - 3, 20), max_lines=CUT_LINES, placeholder="…")
        return [joined(plain("↳ " if place == 0 else "  ", MUTED), text) for place, text in enumerate(wrapped)]

    def _scroll(self, height: int) -> None:
        self._top = max(0, min(self._top, self._cursor, len(self.rows) - height), self._cursor - height + 1)

    def _bar(self, height: int) -> list[Content]:
        """The scrollbar, a cell for each line."""
        offset = len(self.rows) * self._more_before if self._offset is None else self._offset
        total = self._total or offset + len(self.rows) * (1 + self._more_after)
        if total <= height:
            return [Content(" ")] * height
        length = max(height * height // total, 1)
        start = round((height - length) * min((offset + self._top) / (total - height), 1))
        return [plain("┃", MUTED) if start <= at < start + length else plain("│", FAINT) for at in range(height)]

    @property
    def _total(self) -> int | None:
        return self._counted if self._more_after or self._offset is None else self._offset + len(self.rows)

    @property
    def _anchor(self) -> Hashable | None:
        """The row that the cursor should be on when rows arrive. Until it has been moved, that is the first."""
        return self._wanted if self._wanted is not None else self._current_key() if self._has_moved else _TOP

    def _show(self, rows: Sequence[T], fallback: int | None) -> None:
        anchor, line, known = self._anchor, self._cursor - self._top, set(map(self._key, self.rows))
        found = (place for place, row in enumerate(rows) if self._key(row) == anchor)
        otherwise = 0 if anchor is _TOP else self._cursor if fallback is None else fallback
        self._cursor = max(0, min(next(found, otherwise), len(rows) - 1))
        self._has_moved |= self._cursor > 0
        changed = list(rows) != self.rows or not self.has_loaded or self._wanted is not None
        if self._top == 0 and self._cursor < self._height:  # rows that arrive above come into view
            line = self._cursor
        self._top = self._cursor - line
        if self._wanted is None and self._offset == 0 and self.has_loaded and self._was_at_head:
            self._unseen_above += sum(self._key(row) not in known for row in rows[: max(self._top, 0)])
        self.rows, self._wanted, self.has_loaded = list(rows), None, True
        if changed:
            self._moved()

    def _reorder(self) -> None:
        self._wanted, self._has_moved = _TOP, False
        self.reload() if self._source else self.show(self._given)

    def _in_order(self, listing: Listing[T]) -> ordering.Source[T]:
        source: ordering.Source[T] = listing.page
        if self._sorted_by is not None:
            column = self.columns[self._sorted_by]
            by_database = listing.ordered_by(column.order) if column.order else None
            source = by_database or ordering.by_cell(source, self._key, column.cell)
        return ordering.backwards(source, self._key) if self._is_reversed else source

    def _refused(self, error: VadeError) -> None:
        if isinstance(error, Refusal) and self._sorted_by is not None:
            host_of(self).say(ConsoleMessage(str(error), Tone.WARN))
            self._sorted_by = None
            self._reorder()

    @property
    def _heading_lines(self) -> int:
        return int(any(column.title for column in self.columns))

    @property
    def _height(self) -> int:
        return max(1, self.size.height - self._heading_lines)

    def _fit(self, shown: list[tuple[int, Column[T]]], cells: list[list[Content]]) -> tuple[list[int], Content]:
        """The widths, and the gap between them. Columns only ever widen, so that scrolling does not make them jump."""
        for index, (place, column) in enumerate(shown):
            needed = max(
                len(self._title(place)), self._widths.get(place, 0), *(row[index].cell_length for row in cells)
            )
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
        if self._cursor == 0 or self._top <= 0 == self._offset:
            self._unseen_above = 0
        self.refresh()
        self.post_message(self.Moved(self))

    def _load(self, around: Any, routine: bool) -> None:
        if self._source is None:
            return
        source = self._in_order(self._source)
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
        rows, self._was_at_head = window.before + window.after, not self._more_before
        self._more_before, self._more_after = len(window.before) == _PAGE_ROWS, len(window.after) == _PAGE_ROWS
        places = {self._key(row): place for place, row in enumerate(self.rows)} if self._offset is not None else {}
        shared = ((places[key] - at) for at, row in enumerate(rows) if (key := self._key(row)) in places)
        if not self._more_before:
            self._offset = 0
        elif not self._more_after and self._counted is not None:
            self._offset = self._counted - len(rows)
        else:
            shift = next(shared, None)
            self._offset = None if shift is None or self._offset is None else self._offset + shift
        if window.hidden_marks != self.hidden_marks:
            self.hidden_marks = window.hidden_marks
            self._moved()
        self._show(rows, len(window.before))
        if (listing := self._source) and (self._more_before or self._more_after):
            if self._counted is None:
                self._counter.fetch(listing.count, partial(self._count_arrived, listing), is_awaited=False)
            else:
                self._counter.poll(listing.count, partial(self._count_arrived, listing))

    def _count_arrived(self, listing: Listing[T], count: int) -> None:
        if listing is self._source and count != self._counted:
            self._counted = count
            self._moved()


_TOP, _END = object(), object()
