"""Clocks: the doctor's findings, live."""

from functools import partial

from textual.app import ComposeResult
from textual.content import Content

from engine.campaigns.job import CampaignJob
from engine.forensics.doctor import ClockReport
from engine.oversight.ahead import DayAhead, day_ahead
from engine.oversight.commands import AcceptClock
from engine.oversight.status import doctor
from engine.scheduler.attention import JobStatus, Severity
from screens.actions import Action
from screens.ahead import timeline
from screens.commands import action_for
from screens.literal import BAD, GOOD, MUTED, WARN, columns, joined, lines, plain
from screens.widgets.fetcher import Fetcher
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Panel, Scroller, Text, View

_LATE_ITEMS_SHOWN = 2


def _seconds(job: JobStatus) -> Content:
    if job.paused:
        return plain("paused", WARN)
    if job.seconds_until_due is None:
        return Content()
    return plain(f"{job.seconds_until_due:,}", WARN if job.seconds_until_due < 0 else "")


class ClocksView(View):
    def __init__(self) -> None:
        super().__init__()
        self._clocks, self._findings = Text(plain("Loading…", MUTED)), Text()
        self._ahead, self._aheads = Text(), Fetcher(self)
        self._pending = Rows[JobStatus](
            [
                Column("job", lambda job: job.job, stretch=True),
                Column("stored instant, UTC", lambda job: job.next_utc and f"{job.next_utc:%Y-%m-%d %H:%M:%S}"),
                Column("local", lambda job: job.next_local and f"{job.next_local:%m-%d %H:%M}"),
                Column("", lambda job: plain(job.zone, MUTED), 32),
                Column("seconds", _seconds, right=True),
            ],
            lambda job: (job.job, job.zone, job.next_utc),
            "Nothing is scheduled.",
        )

    def compose(self) -> ComposeResult:
        with Scroller(can_focus=True):
            yield Panel("Findings", self._findings, classes="fitted")
            yield Panel("The next 24 hours", self._ahead, classes="fitted")
            yield Panel("Clocks", self._clocks, classes="fitted")
            yield Panel("Pending", self._pending, id="pending")

    def reload(self, *, routine: bool = False) -> None:
        self.load(partial(doctor, self.host.installation), self._arrived, routine=routine)
        self._aheads.poll(partial(day_ahead, self.host.installation), self._draw)

    def show_what_is_live(self) -> None:
        if self.host.is_stale:
            self._findings.show(plain("✗ Not known: the database does not answer.", BAD))

    def _draw(self, ahead: DayAhead) -> None:
        home = self.host.installation.config.business.zone
        self._ahead.show(timeline(ahead, home, self.app.size.width - 6, self.app.size.height // 4))

    def actions(self) -> list[Action]:
        return [action_for(self.host, AcceptClock())]

    def _arrived(self, found: ClockReport) -> None:
        rows = [
            (
                "database",
                f"{found.db_utc_now:%Y-%m-%d %H:%M:%S} UTC",
                f"session {found.session_zone}, server {found.server_zone}",
            ),
            (
                "this host",
                f"{found.host_utc_now:%Y-%m-%d %H:%M:%S} UTC",
                f"{found.host_local_now:%H:%M} {found.host_zone}, which Vade ignores",
            ),
            ("skew", f"{found.skew_seconds + 0:+.1f} s", ""),
            ("zone rules", found.zone_rules, found.zone_rules_age),
        ]
        self._clocks.show(
            lines(columns([(plain(name, MUTED), value, plain(note, MUTED)) for name, value, note in rows]))
        )
        said = [(each.summary, each.remedy) for each in found.findings]
        status = self.host.status
        if status and status.paused:
            paused = ", ".join(each.job for each in status.paused)
            said.append((f"Paused: {paused}.", "None of that fires until it is resumed."))
        items = [*status.attention, *status.acknowledged] if status else []
        late = [item for item in items if item.severity is Severity.LATE and item.job != CampaignJob.name]
        said += [(item.summary, "") for item in late[:_LATE_ITEMS_SHOWN]]
        if rest := late[_LATE_ITEMS_SHOWN:]:
            said.append((f"{len(rest):,} more late or waiting.", "The Overview lists them."))
        findings = [joined(plain(f"! {summary}", WARN), plain(remedy, MUTED), between=" ") for summary, remedy in said]
        self._findings.show(lines(findings or [plain("✓ The clocks agree, and nothing is overdue.", GOOD)]))
        self._pending.show(sorted(found.pending, key=lambda job: (job.next_utc is None, job.next_utc)))
        self.query_one("#pending").styles.min_height = 3 + max(min(len(found.pending), 10), 1)
