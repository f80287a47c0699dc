"""Clocks: the doctor's findings, live."""

from functools import partial

from textual.app import ComposeResult

from engine.forensics.doctor import ClockReport
from engine.oversight.commands import AcceptClock
from engine.oversight.status import doctor
from engine.scheduler.attention import JobStatus
from screens.actions import Action
from screens.commands import action_for
from screens.literal import GOOD, MUTED, WARN, columns, lines, plain
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Panel, Text, View


class ClocksView(View):
    def __init__(self) -> None:
        super().__init__()
        self._clocks, self._findings = Text(plain("Loading…", MUTED)), Text()
        self._pending = Rows[JobStatus](
            [
                Column("job", lambda job: job.job, stretch=True),
                Column("stored instant, UTC", lambda job: job.next_utc and f"{job.next_utc:%Y-%m-%d %H:%M:%S}"),
                Column("local", lambda job: job.next_local and f"{job.next_local:%m-%d %H:%M}"),
                Column("", lambda job: plain(job.zone, MUTED), 18),
                Column("seconds", lambda job: job.seconds_until_due, right=True),
            ],
            lambda job: (job.job, job.zone),
            "Nothing is scheduled.",
        )

    def compose(self) -> ComposeResult:
        yield Panel("Clocks", self._clocks, classes="fitted")
        yield Panel("Findings", self._findings, classes="fitted")
        yield Panel("Pending", self._pending)

    def reload(self, *, routine: bool = False) -> None:
        self.load(partial(doctor, self.host.installation), self._arrived, routine=routine)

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
        findings = [
            line
            for each in found.findings
            for line in (plain(f"! {each.summary}", WARN), plain(f"→ {each.remedy}", MUTED))
        ]
        self._findings.show(lines(findings or [plain("✓ The clocks agree, and nothing is overdue.", GOOD)]))
        self._pending.show(found.pending)
