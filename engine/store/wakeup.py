"""Tells the engines of new work at once. A wake-up may be lost: the sweep finds the work anyway."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from sqlalchemy import Engine

from engine.errors import Unavailable
from engine.store.failures import translated

_LOOK_EVERY_SECONDS = 0.05
_LISTEN_AGAIN_SECONDS = 10


class Wakeup(Protocol):
    def send(self) -> None:
        """Wakes every engine that is listening. Call it after the commit."""

    def listen(self, on_wakeup: Callable[[], object], stopping: threading.Event) -> None:
        """Waits for wake-ups and calls the given function when one arrives, until `stopping` is set."""


class NotifyWakeup:
    def __init__(self, engine: Engine, where: str) -> None:
        self._engine, self._where = engine.execution_options(isolation_level="AUTOCOMMIT"), where

    def send(self) -> None:
        with suppress(Unavailable), translated(self._where), self._engine.connect() as connection:
            connection.exec_driver_sql("NOTIFY vade")

    def listen(self, on_wakeup: Callable[[], object], stopping: threading.Event) -> None:
        while not stopping.is_set():
            with suppress(Unavailable), translated(self._where), self._engine.connect() as connection:
                driver: Any = connection.connection.driver_connection
                try:
                    asked_at = 0.0
                    while not stopping.is_set():
                        if time.monotonic() - asked_at > _LISTEN_AGAIN_SECONDS:  # or silence would go unnoticed
                            connection.exec_driver_sql("LISTEN vade")
                            asked_at = time.monotonic()
                        if list(driver.notifies(timeout=0.5, stop_after=1)):
                            on_wakeup()
                finally:
                    connection.invalidate()  # a listening connection must not go back to the pool
            stopping.wait(1)


class FileWakeup:
    def __init__(self, folder: Path) -> None:
        self._file = folder / "wakeup"

    def send(self) -> None:
        with suppress(OSError):
            descriptor = os.open(self._file, os.O_CREAT | os.O_WRONLY, 0o600)
            try:
                os.write(descriptor, os.urandom(8))
            finally:
                os.close(descriptor)

    def listen(self, on_wakeup: Callable[[], object], stopping: threading.Event) -> None:
        seen = self._read_token()
        while not stopping.wait(_LOOK_EVERY_SECONDS):
            if (token := self._read_token()) != seen:
                seen = token
                on_wakeup()

    def _read_token(self) -> bytes:
        try:
            return self._file.read_bytes()
        except OSError:
            return b""
