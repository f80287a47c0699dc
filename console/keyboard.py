"""Keys that come faster than the screen changes. Each waits its turn, so that it reaches what it was typed for."""

import time
from collections import deque
from collections.abc import Callable
from string import digits, punctuation
from types import SimpleNamespace
from typing import Any, cast

from textual._ansi_sequences import ANSI_SEQUENCES_KEYS
from textual.events import Key
from textual.keys import Keys

_ALT = "alt+"
_SAME_BURST_SECONDS = 0.01
_SAME_WORD_SECONDS = 0.5


def keep_escape_before_punctuation() -> None:
    """Makes Textual read Escape and then `6`, `/`, Enter or the like as both keys. By itself it drops the Escape."""
    then: dict[str, Any] = {each: SimpleNamespace(value=each) for each in digits + punctuation if each not in "[]"}
    for character, key in (then | {"\r": Keys.Enter, " ": Keys.Space, "\t": Keys.Tab}).items():
        cast(dict[str, Any], ANSI_SEQUENCES_KEYS)[f"\x1b{character}"] = Keys.Escape, key


class TypeAhead:
    def __init__(self, is_ready_for: Callable[[Key], bool]) -> None:
        self._is_ready_for = is_ready_for
        self._keys: deque[Key] = deque()
        self._last_at = 0.0
        self._strays: int | None = None
        """How many keys have followed closely on one that was refused. It is None once there has been a pause."""
        self._not_before = 0.0

    @property
    def is_waiting(self) -> bool:
        return bool(self._keys)

    def add(self, key: Key) -> None:
        pause, self._last_at, self._not_before = key.time - self._last_at, key.time, 0.0
        is_typing = key.is_printable or (self._strays and key.key in ("backspace", "tab", "enter"))
        if self._strays is None or pause >= (_SAME_WORD_SECONDS if is_typing else _SAME_BURST_SECONDS):
            self._strays = None
        elif self._strays or pause < _SAME_BURST_SECONDS:
            self._keys.clear()
            self._strays += 1
            return
        else:  # alone it is a command, and with another behind it the start of a word
            self._strays, self._not_before = 1, time.monotonic() + _SAME_WORD_SECONDS
        if key.key.startswith(_ALT) and key.character:  # a terminal sends Escape and then a key just as it sends Alt
            self._keys += Key("escape", None), Key(key.character, key.character)
        else:
            self._keys.append(key)

    def take(self) -> Key | None:
        """The next key, if the screen is ready for it."""
        is_ready = self._keys and time.monotonic() >= self._not_before and self._is_ready_for(self._keys[0])
        return self._keys.popleft() if is_ready else None

    def clear(self) -> None:
        self._keys.clear()

    def drop(self) -> None:
        """Forgets what is typed for a form that will not come, or it would be taken for commands."""
        self._strays = len(self._keys)
        self.clear()
