"""What the console keeps open: the installation, the embedded engine, and the actions in progress."""

import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from multiprocessing import resource_tracker

from console.last_look import last_look, note_look
from engine.config import Config
from engine.config_file import load_config
from engine.errors import Refusal
from engine.installation import Installation
from engine.progress import Doing, Progress
from engine.scheduler.engine import Engine
from engine.service import build_engine, open_for_reading, open_for_writing


@dataclass(eq=False)
class BackgroundTask:
    doing: Doing
    stop: threading.Event = field(default_factory=threading.Event)
    thread: threading.Thread | None = None
    progress: Progress | None = None
    phase_began: float = field(default_factory=time.monotonic)

    def note(self, progress: Progress) -> None:
        if self.progress and self.progress.phase != progress.phase:
            self.phase_began = time.monotonic()
        self.progress = progress


class Session(ExitStack):
    def __init__(self, config: Config, *, engine: bool, read_only: bool, sealed: bool = False) -> None:
        """Opens the installation, and builds the engine. A `sealed` config takes nothing from the environment."""
        super().__init__()
        self.read_only, self._sealed = read_only, sealed
        self.tasks: list[BackgroundTask] = []
        self.installation = self.enter_context((open_for_reading if read_only else open_for_writing)(config))
        self.engine: Engine | None = None
        try:
            if self.installation.is_blank:
                raise Refusal(
                    "blank_database", "Nothing has been written to this database yet, so there is nothing to watch."
                )
            _ = self.installation.book
            self.engine = build_engine(self.installation, beside_console=True) if engine else None
        except BaseException:
            self.close()
            raise
        self.last_looked = None if sealed else last_look(self.installation.db)
        self.looked_at: datetime | None = None
        self.callback(self._finish)

    def start(self) -> None:
        # It inherits stderr, which has no file behind it once Textual has the terminal.
        resource_tracker.ensure_running()
        if self.engine:
            self.engine.start()

    def reload_config(self) -> None:
        """Reads the config again, and restarts the engine. One that cannot be used leaves everything as it was."""
        config = load_config(self.installation.config.path, use_environment=not self._sealed)
        if self._sealed:
            config = config.model_copy(update={"secrets": self.installation.config.secrets})
        if config.database != self.installation.config.database:
            raise Refusal("database_changed", "The config now names another database. Quit, and start again.")
        installation = Installation(config, self.installation.db)
        installation.book.rules.check()
        successor = build_engine(installation, beside_console=True) if self.engine else None
        if self.engine:
            self.engine.stop()
        self.installation.close()
        self.installation, self.engine = installation, successor
        self.start()

    def _finish(self) -> None:
        if self.looked_at and not self._sealed:
            note_look(self.installation.db, self.looked_at)
        for task in list(self.tasks):
            task.stop.set()
        if self.engine:
            self.engine.stop()
        for task in list(self.tasks):
            if task.thread:
                task.thread.join()
        self.installation.close()
