"""Overview: is anything wrong, what, and which key mends it."""

from functools import partial

from textual.app import ComposeResult
from textual.content import Content

from engine.anniversary.job import AnniversaryJob
from engine.audit import entries
from engine.oversight.approvals import attention as approvals
from engine.oversight.commands import Acknowledge
from engine.oversight.status import StatusReport
from engine.scheduler.attention import Attention, JobStatus, Severity
from engine.scheduler.presence import LiveEngine
from engine.text import counted, duration
from screens.actions import Action, about
from screens.audit import audit_rows
from screens.commands import action_for
from screens.control.history import OccurrencesView
from screens.control.keys import control_actions
from screens.literal import BAD, GOOD, KEY, MUTED, WARN, bar, joined, labelled, lines, plain
from screens.remedies import cause_of, fix_for
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Panel, Text, View

_GLYPHS = {
    Severity.FAILED: plain("✗", f"bold {BAD}"),
    Severity.HELD: plain("!", f"bold {WARN}"),
    Severity.LATE: plain("◷", WARN),
    Severity.NOTICE: plain("‖", MUTED),
}


def _last(job: JobStatus) -> Content:
    return (
        plain(job.last)
        if job.progress is None
        else joined(bar(job.progress, 6), f"{job.progress:.0%}", job.last, between=" ")
    )


class OverviewView(View):
    def __init__(self) -> None:
        super().__init__()
        self._attention = Rows[Attention](
            [
                Column("", lambda item: _GLYPHS[item.severity]),
                Column("", lambda item: item.summary, stretch=True),
                Column("", self._fix_hint, right=True),
            ],
            lambda item: item.id,
            "✓ Nothing needs attention.",
        )
        self._jobs = Rows[JobStatus](
            [
                Column("job", lambda job: job.job, 18),
                Column("local", lambda job: job.next_local and f"{job.next_local:%m-%d %H:%M}"),
                Column("", lambda job: plain(self._place(job), MUTED), 30),
                Column("UTC", lambda job: job.next_utc and f"{job.next_utc:%m-%d %H:%M}"),
                Column(
                    "due",
                    lambda job: plain(job.due_text, WARN if job.paused or (job.seconds_until_due or 0) < 0 else ""),
                ),
                Column("last", _last, stretch=True),
            ],
            lambda job: job.job,
            "No job is set up. Add a product to the config.",
        )
        self._detail, self._engines = Text(id="detail"), Text(classes="summary")
        self._attention_panel = Panel("Needs attention", self._attention, self._detail)
        self._jobs_panel = Panel("Jobs", self._jobs)
        self._changes = audit_rows()
        self._changes.can_focus = False
        self._changes_panel = Panel("Latest changes", self._changes, id="changes")
        self._past_grace = 0

    def compose(self) -> ComposeResult:
        yield self._attention_panel
        yield self._jobs_panel
        yield self._changes_panel
        yield self._engines

    def reload(self, *, routine: bool = False) -> None:
        if not (status := self.host.status):
            return
        self._attention.show(status.attention)
        self._jobs.show(status.jobs)
        self._attention_panel.retitle(
            f"Needs attention ({len(status.attention)})" if status.attention else "All is well"
        )
        self._attention_panel.set_class(bool(status.attention), "alarmed")
        self._jobs_panel.styles.height = 3 + min(max(len(status.jobs), 1), max(self.app.size.height // 4 - 1, 2))
        self._show_engines(status)
        if self._changes_panel.display:
            self._changes.restart(partial(entries, self.host.installation.db, ""))
        if not routine or status.now.second == 0:
            installation = self.host.installation
            self.fetcher.poll(installation.job(AnniversaryJob).past_grace, self._counted)

    def on_rows_moved(self) -> None:
        item = self._attention.current
        self._detail.display = item is not None
        self._detail.show(lines([item.summary, plain(f"→ {item.remedy}", MUTED)]) if item else Content())

    def actions(self) -> list[Action]:
        host, item = self.host, self._attention.current
        if self._jobs.has_focus and (job := self._jobs.current):
            past = Action(
                "enter",
                "occurrences",
                "When it was due, and why it was late",
                lambda: host.open(OccurrencesView(job.job)),
            )
            return [past, *control_actions(host)]
        if item is None or host.status is None or not self._attention.has_focus:
            return control_actions(host)
        cause, fix = cause_of(item), fix_for(host, item)
        go = about(
            cause, "enter", "go to the cause", "Go to the cause", lambda view: host.open(view()), "it has no screen"
        )
        quiet = Acknowledge(item_id=item.id, until=host.status.todays.calendar)
        ack = action_for(host, quiet, note=item.summary).unless(item.job == approvals.JOB, "only an approver ends it")
        return [go, *([fix] if fix else []), ack, *control_actions(host)]

    def _fix_hint(self, item: Attention) -> Content:
        fix = fix_for(self.host, item)
        return joined(plain(fix.key, KEY), fix.label, between=" ") if fix else Content()

    def _place(self, job: JobStatus) -> str:
        return (job.zone or "") if self.app.size.width >= 100 else (job.zone or "").rpartition("/")[2][:9]

    def _counted(self, count: int) -> None:
        self._past_grace = count
        if self.host.status:
            self._show_engines(self.host.status)

    def _show_engines(self, status: StatusReport) -> None:
        def heartbeat(engine: LiveEngine) -> Content:
            age = duration(max((status.now - engine.heartbeat_at).total_seconds(), 0))
            return joined(
                plain("✗", BAD) if engine.silent else plain("●", GOOD),
                f"{engine.host[:16]}:{engine.pid}",
                plain(f"beat {age} ago", MUTED),
                between=" ",
            )

        engines = joined(*map(heartbeat, status.engines), between="  ") or plain("○ none is running", WARN)
        late = plain(f"{counted(self._past_grace, 'policy')} past grace" if self._past_grace else "", MUTED)
        self._engines.show(joined(labelled("engines", engines), late, between="   "))
