"""Handing the terminal to the console, and taking it back."""

import logging
import signal
import sys
import threading
from collections.abc import Callable

import typer

from console.app import Console
from console.output import remark
from console.session import Session
from console.signals import end_process_unless
from engine.config import Config
from engine.errors import Refusal
from screens.widgets.view import View


def require_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Refusal(
            "needs_terminal",
            "The console needs a terminal. For a script, try `vade status`, `vade serve` or `vade --help`.",
        )


def open_console(
    config: Config, *, engine: bool, read_only: bool = False, tour: Callable[[], View] | None = None
) -> None:
    """Runs the console until the operator quits. A `tour` makes it the demo."""
    require_terminal()
    # The engine's troubles are on the Overview; a log line would tear the screen.
    logging.basicConfig(handlers=[logging.NullHandler()], force=True)
    with Session(config, engine=engine, read_only=read_only, sealed=tour is not None) as session:
        app = Console(session, badge="DEMO" if tour else "", tour=tour)

        def end(*_: object) -> None:
            app.exit()
            end_process_unless(threading.Event(), 0)

        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, end)
        session.start()
        app.run()
        if session.tasks:
            remark("Finishing the work in hand…")
    if engine and not tour:
        remark("The embedded engine has stopped. Without `vade serve`, what falls due waits for the next start.")
    raise typer.Exit(app.return_code or 0)
