"""What is going on now, as the line that every screen shows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from textual.content import Content

from engine.progress import PREVIEW, Doing, Progress
from engine.text import duration
from screens.literal import BAD, BUSY, KEY, MUTED, bar, fitted, joined, plain

_SHOWN_AT_MOST = 3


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
    rate = (progress.earlier + progress.done) / max(activity.seconds, 0.001)
    eta = f"ETA {duration(max(progress.total - progress.done, 0) / rate)}" if rate else ""
    needed = [
        name,
        progress.phase,
        f"date {progress.part} of {progress.parts}" if progress.parts > 1 else "",
        f"{progress.done:,} of {progress.total:,}",
        plain(f"✗ {progress.failed:,}", BAD) if progress.failed else "",
        f"date's {eta}" if eta and progress.part < progress.parts else eta,  # nothing says how large the others are
    ]
    line = joined(*needed, between="  ")
    for extra in (f"{rate:,.0f}/s" if rate else "", by, bar(progress.share, 20)):
        if (longer := joined(line, extra, between="  ")).cell_length <= width:
            line = longer
    return line
