"""What the Overview adds to `vade status`: what has happened since the operator last looked, and what is coming."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta

from textual.content import Content

from engine.anniversary.event import EventState
from engine.anniversary.job import AnniversaryJob
from engine.anniversary.runs.queries import next_steps
from engine.installation import Installation
from engine.logbook.nights import RecentNight, recent_nights
from engine.logbook.runs import RunOutcome
from engine.oversight.ahead import DayAhead, day_ahead
from engine.oversight.handover import Handover, handover_since
from engine.oversight.status import StatusReport
from engine.text import counted, duration
from screens.ahead import timeline
from screens.anniversary.month import NIGHTS
from screens.charts import bars
from screens.literal import BAD, BUSY, KEY, MUTED, WARN, fitted, heading, joined, lines, plain

_LONGEST_ABSENCE = timedelta(days=7)
_LINES_A_SECTION, _CHART_LINES, _JOBS_DRAWN, _DATES_CHECKED = 5, 4, 4, 10


@dataclass(frozen=True, slots=True, kw_only=True)
class Glance:
    shift: Handover
    is_first_look: bool
    nights: list[RecentNight]
    ahead: DayAhead
    is_empty: bool
    past_grace: int
    mended_dates: set[date]
    """The dates with failures that a rerun may now get through."""

    @property
    def has_a_run_in_hand(self) -> bool:
        return any(run.outcome is RunOutcome.RUNNING for run in self.shift.runs)

    def in_a_line(self) -> Content:
        shift = self.shift
        span = duration(max((shift.until - shift.since).total_seconds(), 0))
        broken = sum(run.outcome in (RunOutcome.DIED, RunOutcome.STOPPED) for run in shift.runs)
        incidents = sum(each.opened_at >= shift.since for each in shift.incidents)
        parts = (
            counted(len(shift.runs), "run"),
            plain(f"{broken} cut short" if broken else "", BAD),
            plain(counted(incidents, "incident") if incidents else "", WARN),
            counted(len(shift.deeds), "change"),
        )
        lead = plain(f"In the last {span}:" if self.is_first_look else f"Since you last looked, {span} ago:", MUTED)
        return joined(lead, joined(*parts, between=", "), plain("H", KEY), between=" ")

    def in_full(self, width: int) -> Content:
        text: list[object] = [self.in_a_line()]
        for section in self.shift.sections()[:-1]:  # what is still open stands beside it
            more = [plain("H has more.", MUTED)] if section.lines[_LINES_A_SECTION:] else []
            text += [
                "",
                heading(section.title),
                *(fitted(plain(line), width) for line in section.lines[:_LINES_A_SECTION]),
                *more,
            ]
        done, styles = [each.done for each in self.nights], [WARN if each.odd else BUSY for each in self.nights]
        if any(done):
            text += ["", heading(f"Policies in the last {NIGHTS} nights, up to {max(done):,}")]
            text += bars(done, _CHART_LINES, styles, gap=" " if width >= 2 * NIGHTS else "")
        return lines(
            [*text, "", heading("The next 24 hours"), timeline(self.ahead, self.shift.zone, width, _JOBS_DRAWN)]
        )


def glance(installation: Installation, status: StatusReport, last_looked: datetime | None) -> Glance:
    book, since = installation.book, last_looked and max(last_looked, status.now - _LONGEST_ABSENCE)
    failed = [
        item.effective_date for item in status.attention if item.kind == EventState.FAILED and item.effective_date
    ]
    return Glance(
        shift=handover_since(installation, status, since),
        is_first_look=since is None or since != last_looked,
        nights=recent_nights(installation.db, status.todays.calendar, NIGHTS),
        ahead=day_ahead(installation),
        is_empty=bool(installation.config.products) and next_steps.is_empty(book),
        past_grace=installation.job(AnniversaryJob).past_grace(),
        mended_dates={day for day in failed[:_DATES_CHECKED] if next_steps.may_be_mended(book, day)},
    )
