"""A deadline on every call to PostgreSQL, which tells a slow statement from a connection that has gone silent.

Keepalives cannot: a proxy answers them for a server that is gone. So when a call has heard nothing for a while, a new
connection asks the server whether it is still working on it.
"""

import time
from collections.abc import Callable, Generator
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

import psycopg

from engine.store.eviction import Evictor

T = TypeVar("T")

_ASK_EVERY_SECONDS = 4
# An answer may be on its way just as the server is seen to be idle, so once proves nothing.
_IDLE_SIGHTINGS = 2
_UNREACHABLE_FOR_SECONDS = 15
_OUR_SESSION = "FROM pg_stat_activity WHERE pid = %s AND backend_start = %s"


class _Watch(NamedTuple):
    session: tuple[int, datetime]
    """The server's process id and its start, which together are unique even across a failover."""
    open_another: Callable[[], "WatchedConnection"]
    evictor: Evictor


class WatchedConnection(psycopg.Connection[Any]):
    """A PostgreSQL connection that closes and raises an error when the server goes silent.

    Until `watch` is called, any call that takes as long as an unreachable server is given is taken for silence.
    """

    _watch: _Watch | None = None

    def value(self, query: Any, parameters: Any = None) -> Any:
        """Runs a query and returns the first column of its first row, or None if there is no row."""
        row = self.execute(query, parameters).fetchone()
        return row and row[0]

    def watch(self, open_another: Callable[[], "WatchedConnection"], evictor: Evictor) -> None:
        """Lets each later call last for as long as the server says that it is working on it."""
        session = self.execute("SELECT pid, backend_start FROM pg_stat_activity WHERE pid = pg_backend_pid()")
        self._watch = _Watch(next(session), open_another, evictor)

    def wait(self, gen: Generator[Any, Any, T], *arguments: Any, **options: Any) -> T:
        """Runs one exchange with the server under the deadline.

        Every exchange, COPY and COMMIT included, goes through this method of psycopg's.
        """
        return super().wait(self._with_deadline(gen), *arguments, **options)

    def _with_deadline(self, exchange: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        heard_at = asked_at = time.monotonic()
        idle_sightings = 0
        try:
            wanted = next(exchange)
            while True:
                ready = yield wanted  # nothing is ready when psycopg wakes to look for signals, ten times a second
                if ready:
                    heard_at, idle_sightings = time.monotonic(), 0
                elif time.monotonic() - max(heard_at, asked_at) > _ASK_EVERY_SECONDS:
                    working = self._server_is_working(end_if_idle=idle_sightings + 1 == _IDLE_SIGHTINGS)
                    asked_at, idle_sightings = time.monotonic(), idle_sightings + (working is False)
                    if working:
                        heard_at, idle_sightings = asked_at, 0
                    elif idle_sightings == _IDLE_SIGHTINGS or asked_at - heard_at > _UNREACHABLE_FOR_SECONDS:
                        self.pgconn.finish()
                        raise psycopg.OperationalError("its connection went silent")
                wanted = exchange.send(ready)
        except StopIteration as finished:
            result: T = finished.value
            return result

    def _server_is_working(self, *, end_if_idle: bool) -> bool | None:
        """Asks on a new connection whether the server is working on our call. Returns None if it cannot be asked.

        `end_if_idle` ends our abandoned session there, which frees its locks at once.
        """
        if self._watch is None:
            return None
        session, open_another, evictor = self._watch
        try:
            with open_another() as other:
                if other.value(f"SELECT wait_event_type IS DISTINCT FROM 'Client' {_OUR_SESSION}", session):
                    evictor.look(other)  # we may be waiting for a frozen process's lock
                    return True
                if end_if_idle:
                    other.execute(f"SELECT pg_terminate_backend(pid) {_OUR_SESSION}", session)
                return False
        except psycopg.Error:
            return None
