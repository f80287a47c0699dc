"""What is going on now, as the line that every screen shows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from textual.content import Content

from engine.anniversary.commands.runs import Run
from engine.command import Command
from engine.progress import Progress, WorkKind
from engine.text import duration
from screens.literal import BAD, BUSY, KEY, MUTED, bar, fitted, joined, plain

PREVIEW = "preview"
_SHOWN_AT_MOST = 3


@dataclass(frozen=True, slots=True)
class Doing:
    """A piece of work: its kind, and the dates or the file that it is about."""

    kind: str
    first: date | None = None
    last: date | None = None
    subject: str | None = None

    @classmethod
    def of(cls, command: Command[Any]) -> "Doing":
        if isinstance(command, Run):
            return cls(WorkKind.RUN if command.writes else PREVIEW, command.date, command.to)
        if (work := command.work) is None:
            return cls(command.words)
        kind = work.kind if command.writes else PREVIEW
        return cls(kind, work.day) if work.kind is WorkKind.REVERSAL else cls(kind, subject=work.subject)

    @property
    def is_long(self) -> bool:
        return self.kind == PREVIEW or self.kind in tuple(WorkKind)

    def covers(self, day: date) -> bool:
        return self.first is not None and self.first <= day <= (self.last or self.first)

    def __str__(self) -> str:
        is_range = self.first and self.last and self.last != self.first
        what = f"{self.first:%m-%d}→{self.last:%m-%d}" if is_range else self.first or self.subject or ""
        return f"{self.kind} {what}".strip()


@dataclass(frozen=True, slots=True, kw_only=True)
class Activity:
    doing: Doing
    by: str | None = None
    """None for this console's own."""
    progress: Progress | None
    seconds: float
    """How long it has taken to come as far as `progress`, in its present phase."""
    stop: Callable[[], object] | None

    def changes(self, day: date) -> bool:
        """Whether it is running or reversing that date, or has yet to come to it."""
        reached = self.progress.day if self.progress and not self.progress.phase else None
        return self.doing.kind != PREVIEW and self.doing.covers(day) and day >= (reached or day)


def activity_lines(activities: Sequence[Activity], width: int) -> Iterator[Content]:
    stoppable = next((each for each in activities if each.stop), None)
    for each in activities[:_SHOWN_AT_MOST]:
        key = joined(plain(" x", KEY), " stop ") if each is stoppable else Content()
        yield fitted(_line(each, width - key.cell_length), width - key.cell_length) + key
    if more := len(activities[_SHOWN_AT_MOST:]):
        yield plain(f"   and {more} more; see the history on Runs", MUTED)


def _line(activity: Activity, width: int) -> Content:
    name, by, progress = plain(f" ▸ {activity.doing}", f"bold {BUSY}"), plain(activity.by, MUTED), activity.progress
    if progress is None:
        return joined(name, "under way" if activity.by else "starting…", by, between="  ")
    share, seconds = progress.share, max(activity.seconds, 0.001)
    needed = [
        name,
        progress.phase,
        f"date {progress.part} of {progress.parts}" if progress.parts > 1 else "",
        f"{progress.done:,} of {progress.total:,}",
        plain(f"✗ {progress.failed:,}", BAD) if progress.failed else "",
        f"ETA {duration(seconds * (1 - share) / share)}" if share else "",
    ]
    rate = f"{(progress.earlier + progress.done) / seconds:,.0f}/s" if share else ""
    line = joined(*needed, between="  ")
    for extra in (rate, by, bar(share, 20)):
        if (longer := joined(line, extra, between="  ")).cell_length <= width:
            line = longer
    return line
