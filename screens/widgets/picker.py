"""A form's line of what could go in the box that has the cursor. One key takes each in turn."""

from collections.abc import Callable, Sequence
from functools import partial

from textual.widgets import Input

from engine.text import folded
from screens.literal import KEY, MUTED, joined, plain
from screens.widgets.fetcher import Fetcher
from screens.widgets.view import Text

Options = Callable[[], Sequence[str]]


class Picker(Text):
    def __init__(self) -> None:
        super().__init__(id="picker")
        self.is_picking = False
        self._box: Input | None = None
        self._options: Sequence[str] = ()
        self._picked: str | None = None
        self._fetcher = Fetcher(self, lambda _: self._arrived(None, ()))

    def offer(self, box: Input | None, options: Options) -> None:
        if not (self.is_picking or self._is_stepping(box)):
            self._fetcher.fetch(options, partial(self._arrived, box))

    def pick(self, box: Input, options: Options) -> None:
        if self._is_stepping(box):
            self._take(self._options[(self._options.index(box.value) + 1) % len(self._options)])
        else:
            self.is_picking = True
            self._fetcher.fetch(options, partial(self._arrived, box))

    def _is_stepping(self, box: Input | None) -> bool:
        """Whether the box has one of several that were offered. After a lone one, such as a folder, it looks again."""
        return box is not None and box is self._box and box.value == self._picked and len(self._options) > 1

    def _arrived(self, box: Input | None, options: Sequence[str]) -> None:
        typed = folded(box.value) if box else ""
        begun = [each for each in options if folded(each).startswith(typed) and folded(each) != typed]
        others = [each for each in options if folded(each) != typed]
        self._box, self._options, self._picked = box, begun or others, None
        was_picking, self.is_picking = self.is_picking, False
        self._take(self._options[0]) if was_picking and self._options else self._list(0)

    def _take(self, option: str) -> None:
        assert self._box
        self._box.value = self._picked = option
        self._box.cursor_position = len(option)
        self._list(self._options.index(option) + 1)

    def _list(self, start: int) -> None:
        coming = [*self._options[start:], *self._options[:start]][:20]
        names = (each.rstrip("/").rpartition("/")[2] if each.count("/") > 1 else each or "(empty)" for each in coming)
        self.show(joined(plain("^n ", KEY), plain(" · ".join(names), MUTED)) if coming else plain(""))
