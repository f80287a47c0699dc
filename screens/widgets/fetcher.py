"""Queries run off the UI thread, one at a time for each asker, and only the latest question is answered."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from textual.dom import DOMNode

from engine.errors import VadeError

T = TypeVar("T")

# A slow query is repeated less often, so that watching never takes more than this share of a core.
_BUSY_SHARE = 0.1


class Fetcher:
    def __init__(self, owner: DOMNode, on_error: Callable[[VadeError], object] | None = None) -> None:
        self._owner, self._on_error = owner, on_error
        self._busy = False
        self._next: tuple[Callable[[], Any], Callable[[Any], object]] | None = None
        self._rested_at = 0.0

    def fetch(self, query: Callable[[], T], show: Callable[[T], object]) -> None:
        if self._busy:
            self._next = query, show
            return
        self._busy = True
        self._owner.app.run_worker(partial(self._work, query, show), thread=True, group="fetch")

    def poll(self, query: Callable[[], T], show: Callable[[T], object]) -> None:
        """Runs a query for a routine refresh, which can be left out."""
        if not self._busy and time.monotonic() >= self._rested_at:
            self.fetch(query, show)

    def _work(self, query: Callable[[], T], show: Callable[[T], object]) -> None:
        started = time.monotonic()
        try:
            deliver = partial(show, query())
            self._rested_at = started + (time.monotonic() - started) / _BUSY_SHARE
        except VadeError as error:
            # The app's own query puts up the banner for a lost database.
            deliver = partial(self._on_error or str, error)
        self._owner.app.call_later(self._finish, deliver)

    def _finish(self, deliver: Callable[[], object]) -> None:
        following, self._next, self._busy = self._next, None, False
        if not self._owner.is_attached:
            return
        if following:
            self.fetch(*following)
        else:
            deliver()
