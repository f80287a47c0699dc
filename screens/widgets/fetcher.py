"""Queries run off the UI thread, one at a time for each asker, and only the latest question is answered."""

import time
from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any, ClassVar, TypeVar
from weakref import WeakSet

from textual.app import App
from textual.dom import DOMNode

from engine.errors import VadeError

T = TypeVar("T")

# A slow query is repeated less often, so that watching never takes more than this share of a core.
_BUSY_SHARE = 0.1


class Fetcher:
    _awaited: ClassVar["WeakSet[Fetcher]"] = WeakSet()

    @classmethod
    def is_awaited_in(cls, node: DOMNode) -> bool:
        """Whether anything in a part of the screen waits for an answer, other than a routine refresh."""
        return any(node in each._owner.ancestors_with_self for each in cls._awaited)

    def __init__(
        self,
        owner: DOMNode,
        on_error: Callable[[VadeError], object] | None = None,
        *,
        longest_rest_seconds: float = inf,
    ) -> None:
        self._owner, self._on_error, self._longest_rest_seconds = owner, on_error, longest_rest_seconds
        self._busy = False
        self._next: tuple[Callable[[], Any], Callable[[Any], object]] | None = None
        self._rested_at = 0.0

    def fetch(self, query: Callable[[], T], show: Callable[[T], object], *, is_awaited: bool = True) -> None:
        if is_awaited:
            self._awaited.add(self)
        if self._busy:
            self._next = query, show
            return
        self._busy = True
        app = self._owner.app  # now, since its owner may have gone by the time that the answer comes
        app.run_worker(partial(self._work, app, query, show), thread=True, group="fetch")

    def poll(self, query: Callable[[], T], show: Callable[[T], object]) -> None:
        """Runs a query for a routine refresh, which can be left out."""
        if not self._busy and time.monotonic() >= self._rested_at:
            self.fetch(query, show, is_awaited=False)

    def _work(self, app: App[Any], query: Callable[[], T], show: Callable[[T], object]) -> None:
        started = time.monotonic()
        try:
            deliver = partial(show, query())
            ended = time.monotonic()
            self._rested_at = min(started + (ended - started) / _BUSY_SHARE, ended + self._longest_rest_seconds)
        except VadeError as error:
            # The app's own query puts up the banner for a lost database.
            deliver = partial(self._on_error or str, error)
        app.call_later(self._finish, deliver)

    def _finish(self, deliver: Callable[[], object]) -> None:
        following, self._next, self._busy = self._next, None, False
        if following and self._owner.is_attached:
            self.fetch(*following, is_awaited=False)
            return
        self._awaited.discard(self)
        if self._owner.is_attached:
            deliver()
