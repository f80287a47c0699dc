"""Results on stdout and progress on stderr. All text passes through `printable` on its way."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from typing import TypeVar

import typer

from engine.progress import Progress, Watcher
from engine.text import duration, printable, printable_lines

T = TypeVar("T")

_LOG_EVERY_SECONDS = 5


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def remark(line: str) -> None:
    print(printable(line), file=sys.stderr)


def print_json(result: object) -> None:
    from engine import jsontext

    document = jsontext.indented(result)
    print(printable_lines(document) if sys.stdout.isatty() else document)


def finish(result: T, as_json: bool, describe: Callable[[T], None], *, attention: bool = False) -> None:
    if as_json:
        print_json(result)
    else:
        describe(result)
    if attention:
        raise typer.Exit(1)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    """Prints aligned columns that are never cut or wrapped, so that they can be piped."""
    from screens.alignment import paddings

    rows = list(rows)
    if not rows:
        return
    lines = [[text(value) for value in row] for row in ([headings, *rows] if any(headings) else rows)]
    for line, spaces in zip(lines, paddings(rows, lines), strict=True):
        cells = (before + cell + after for cell, (before, after) in zip(line, spaces, strict=True))
        print((indent + "  ".join(cells)).rstrip())


def facts(pairs: Iterable[tuple[str, object]]) -> None:
    table(("", ""), ((name, text(value)) for name, value in pairs if value not in (None, "")))


def text(value: object) -> str:
    if isinstance(value, datetime):
        stamp = value.isoformat(timespec="seconds")
        return stamp.replace("+00:00", "Z") if value.tzname() == "UTC" else stamp
    return "" if value is None else printable(f"{value:f}" if isinstance(value, Decimal) else str(value))


@contextmanager
def progress() -> Iterator[Watcher]:
    """A bar on a terminal. In a log, a line every few seconds."""
    pace = _Pace()
    if not sys.stderr.isatty():
        logged_at = time.monotonic()

        def log(update: Progress) -> None:
            nonlocal logged_at
            figures = pace.figures(update)
            if time.monotonic() - logged_at > _LOG_EVERY_SECONDS:
                logged_at = time.monotonic()
                remark(f"{update.label}: {figures}")

        yield log
        return

    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TextColumn("{task.fields[pace]}"),
    )
    # It draws only when told to: a thread of its own would keep a run from forking its workers.
    with rich.Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
        auto_refresh=False,
    ) as bar:
        task = bar.add_task("Starting", total=None, pace="")
        yield lambda update: bar.update(
            task,
            description=update.label,
            completed=update.done,
            total=update.total,
            pace=pace.figures(update),
            refresh=True,
        )


class _Pace:
    def __init__(self) -> None:
        self._label, self._since = "", (time.monotonic(), 0)

    def figures(self, update: Progress) -> str:
        if update.label != self._label:
            self._label, self._since = update.label, (time.monotonic(), update.done)
        count = f"{update.done:,} of {update.total:,}"
        if update.done <= self._since[1]:
            return count
        rate = (update.done - self._since[1]) / max(time.monotonic() - self._since[0], 0.001)
        return f"{count}, {rate:,.0f}/s, ETA {duration(max(update.total - update.done, 0) / rate)}"
