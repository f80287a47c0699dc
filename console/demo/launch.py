"""`vade demo`."""

import tempfile
import threading
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from console import output
from console.demo.sales import keep_selling
from console.demo.seed import demo_company
from console.demo.tour import tour
from console.terminal import open_console, require_terminal
from engine.errors import Refusal
from engine.service import open_for_writing


def run_demo(folder: Path | None) -> None:
    require_terminal()
    if folder and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Refusal("folder_not_empty", f"{folder} is not an empty folder. Name a new one.", path=folder)
    with ExitStack() as stack:
        folder = folder or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vade-demo-")))
        with output.progress() as watcher:
            demo = stack.enter_context(demo_company(folder, watcher=watcher))
        stop, installation = threading.Event(), stack.enter_context(open_for_writing(demo.config))
        seller = threading.Thread(target=keep_selling, args=(installation.invoicing, demo.integrator, stop))
        seller.start()
        stack.callback(seller.join)
        stack.callback(stop.set)
        open_console(demo.config, engine=True, tour=partial(tour, demo.dates, demo.config.folder))
