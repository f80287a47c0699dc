"""The help, from the list of actions."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import ModalScreen

from screens.actions import Action
from screens.literal import KEY, MUTED, WARN, fitted, heading, joined, lines, plain
from screens.widgets.frame import key_name
from screens.widgets.view import Panel, Scroller, Text

_MOVING = (
    ("j k ↑ ↓", "Move"),
    ("PgUp PgDn", "A page at a time; Home and End go all the way"),
    ("tab", "The next list"),
)
_IN_A_FORM = (
    ("^s", "Confirm; esc or ^c discards it"),
    ("^l", "Confirm, with your last reason"),
    ("^n", "Take the next choice, column, file or recent reason"),
    ("^o", "Every option of the command"),
    ("^r", "Preview a run first"),
)


class Help(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,question_mark", "close"), Binding("t", "tour")]
    AUTO_FOCUS = "Scroller"

    def __init__(self, here: Sequence[Action], everywhere: Sequence[Action], tour: Callable[[], object] | None) -> None:
        super().__init__()
        self._here, self._everywhere, self._tour = here, everywhere, tour

    def compose(self) -> ComposeResult:
        text = (
            [_line("t", plain("Take a short tour of what is waiting in this demo", "bold")), Content()]
            if self._tour
            else []
        )
        text += [heading("Here"), *map(described, self._here), Content()] if self._here else []
        text += [heading("Everywhere"), *(_line(*each) for each in _MOVING), *map(described, self._everywhere)]
        text += [Content(), heading("In a form"), *(_line(*each) for each in _IN_A_FORM)]
        yield Panel("Keys (esc closes)", Scroller(Text(lines(text))), id="help")

    def action_close(self) -> None:
        self.dismiss()

    def action_tour(self) -> None:
        if self._tour:
            self.dismiss()
            self._tour()


def _line(key: str, text: object) -> Content:
    return joined(fitted(plain(key, KEY), 11), text)


def described(action: Action) -> Content:
    if action.why_not:
        return _line(key_name(action.key), joined(plain(action.description, MUTED), plain(f": {action.why_not}", WARN)))
    return _line(key_name(action.key), action.description)
