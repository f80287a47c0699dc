"""Keys that come faster than the screen changes. Each waits its turn, so that it reaches what it was typed for."""

from collections import deque
from collections.abc import Callable
from string import punctuation
from types import SimpleNamespace
from typing import Any, cast

from textual._ansi_sequences import ANSI_SEQUENCES_KEYS
from textual.events import Key
from textual.keys import Keys

_ALT = "alt+"
_SAME_BURST_SECONDS = 0.01


def keep_escape_before_punctuation() -> None:
    """Makes Textual read Escape and then `/`, Enter or the like as both keys. By itself it drops the Escape."""
    then: dict[str, Any] = {each: SimpleNamespace(value=each) for each in punctuation if each not in "[]"}
    for character, key in (then | {"\r": Keys.Enter, " ": Keys.Space, "\t": Keys.Tab}).items():
        cast(dict[str, Any], ANSI_SEQUENCES_KEYS)[f"\x1b{character}"] = Keys.Escape, key


class TypeAhead:
    def __init__(self, is_ready_for: Callable[[Key], bool]) -> None:
        self._is_ready_for = is_ready_for
        self._keys: deque[Key] = deque()
        self._last_at = 0.0
        self._is_dropping = False

    @property
    def is_waiting(self) -> bool:
        return bool(self._keys)

    def add(self, key: Key) -> None:
        self._is_dropping &= key.time - self._last_at < _SAME_BURST_SECONDS
        self._last_at = key.time
        if self._is_dropping:
            return
        if key.key.startswith(_ALT) and key.character:  # a terminal sends Escape and then a key just as it sends Alt
            self._keys += Key("escape", None), Key(key.character, key.character)
        else:
            self._keys.append(key)

    def take(self) -> Key | None:
        """The next key, if the screen is ready for it."""
        return self._keys.popleft() if self._keys and self._is_ready_for(self._keys[0]) else None

    def drop(self) -> None:
        """Forgets what was typed for a form that will not come, or it would be taken for commands."""
        self._keys.clear()
        self._is_dropping = True
