"""The help and the palette, both from the list of actions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.command import DiscoveryHit, Hit, Hits, Provider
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


class Help(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,question_mark", "dismiss"), Binding("t", "tour")]

    def __init__(self, here: Sequence[Action], everywhere: Sequence[Action], tour: Callable[[], object] | None) -> None:
        super().__init__()
        self._here, self._everywhere, self._tour = here, everywhere, tour

    def compose(self) -> ComposeResult:
        text = (
            [_line("t", plain("Take a short tour of what is waiting in this demo", "bold")), Content()]
            if self._tour
            else []
        )
        text += [heading("Here"), *map(_described, self._here), Content()] if self._here else []
        text += [heading("Everywhere"), *(_line(*each) for each in _MOVING), *map(_described, self._everywhere)]
        yield Panel("Keys (esc closes)", Scroller(Text(lines(text))), id="help")

    def action_tour(self) -> None:
        if self._tour:
            self.dismiss()
            self._tour()


def _line(key: str, text: object) -> Content:
    return joined(fitted(plain(key, KEY), 11), text)


def _described(action: Action) -> Content:
    if action.why_not:
        return _line(key_name(action.key), joined(plain(action.description, MUTED), plain(f": {action.why_not}", WARN)))
    return _line(key_name(action.key), action.description)


def palette(actions: Callable[[], Sequence[Action]], run: Callable[[Action], object]) -> type[Provider]:
    class Palette(Provider):
        async def discover(self) -> Hits:
            for action in actions():
                yield DiscoveryHit(_described(action), partial(run, action), plain(action.description).plain)

        async def search(self, query: str) -> Hits:
            matcher = self.matcher(query)
            for action in actions():
                if score := matcher.match(f"{action.label} {action.description}"):
                    yield Hit(score, _described(action), partial(run, action), plain(action.description).plain)

    return Palette
