"""`vade demo`."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from console import output
from console.demo.seed import install, seed
from console.terminal import open_console, require_terminal
from engine.errors import Refusal
from screens.literal import plain
from screens.widgets.view import Page


def run_demo(folder: Path | None) -> None:
    require_terminal()
    if folder and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Refusal(f"{folder} is not an empty folder. Name a new one.")
    with ExitStack() as stack:
        folder = folder or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vade-demo-")))
        folder.mkdir(parents=True, exist_ok=True)
        config = install(folder)
        with output.progress() as watcher:
            seed(config, watcher=watcher)
        open_console(config, engine=True, tour=lambda: Page("Tour", lambda: plain("")))
