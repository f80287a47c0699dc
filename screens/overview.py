"""Overview: is anything wrong, what, and which key mends it."""

import time
from dataclasses import replace
from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content

from engine.anniversary.commands.loads import ImportPolicies
from engine.anniversary.event import EventState
from engine.anniversary.job import AnniversaryJob
from engine.oversight.approvals import attention as approvals
from engine.oversight.commands import Acknowledge
from engine.oversight.status import StatusReport
from engine.parameters import BLANK
from engine.scheduler.attention import Attention, JobStatus, Severity
from engine.scheduler.presence import LiveEngine
from engine.text import counted, duration
from screens.actions import Action, about
from screens.anniversary.importing import import_action
from screens.anniversary.mending import mend_action
from screens.commands import action_for
from screens.control.history import OccurrencesView
from screens.control.keys import control_actions
from screens.glance import Glance, glance
from screens.literal import BAD, GOOD, KEY, MUTED, WARN, bar, joined, labelled, lines, plain
from screens.remedies import cause_of, fix_for
from screens.verdict import verdict
from screens.widgets.fetcher import Fetcher
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Panel, Side, Text, View

_GLANCE_SECONDS = 30
_GLYPHS = {
    Severity.FAILED: plain("✗", BAD),
    Severity.HELD: plain("!", f"bold {WARN}"),
    Severity.LATE: plain("◷", WARN),
    Severity.NOTICE: plain("‖", MUTED),
}


class OverviewView(View):
    def __init__(self) -> None:
        super().__init__()
        self._attention = Rows[Attention](
            [
                Column("", lambda item: plain("z", MUTED) if self._is_quieted(item) else _GLYPHS[item.severity]),
                Column("", self._summary_of, stretch=True),
                Column("", self._fix_hint, right=True),
            ],
            lambda item: item.id,
            "",
        )
        self._attention.shows_cut_cells = False
        self._jobs = Rows[JobStatus](
            [
                Column("job", lambda job: job.job, 18),
                Column("local", lambda job: job.next_local and f"{job.next_local:%m-%d %H:%M}"),
                Column("", lambda job: plain(self._place(job), MUTED), 30),
                Column("UTC", lambda job: job.next_utc and f"{job.next_utc:%H:%M}"),
                Column(
                    "due",
                    lambda job: plain(job.due_text, WARN if job.paused or (job.seconds_until_due or 0) < 0 else ""),
                ),
                Column("last", self._last, stretch=True),
            ],
            lambda job: job.job,
            "No job is set up. Add a product to the config.",
        )
        self._detail, self._engines = Text(id="detail"), Text(classes="summary")
        self._attention_panel = Panel("Needs attention", self._attention, self._detail)
        self._jobs_panel = Panel("Jobs", self._jobs)
        self._since, self._side = Text(classes="summary"), Side("Since you last looked")
        self._glance: Glance | None = None
        self._glances, self._glanced_at = Fetcher(self), 0.0

    def compose(self) -> ComposeResult:
        with Horizontal():
            with Panel("", classes="plain"):
                yield self._attention_panel
                yield self._jobs_panel
            yield self._side
        yield self._since
        yield self._engines

    def reload(self, *, routine: bool = False) -> None:
        if not (status := self.host.status):
            return
        self._attention.show([*status.attention, *status.acknowledged])
        self._jobs.show(status.jobs)
        self._jobs_panel.styles.height = 3 + min(max(len(status.jobs), 1), max(self.app.size.height // 4 - 3, 2))
        self._show_engines(status)
        last = self._glance
        is_unsure = last is None or last.is_empty or (last.has_a_run_in_hand and not self.host.activities)
        if not routine or is_unsure or time.monotonic() - self._glanced_at > _GLANCE_SECONDS:
            self._glanced_at = time.monotonic()
            query = partial(glance, self.host.installation, status, self.host.last_looked)
            self._glances.fetch(query, self._glanced, is_awaited=self._glance is None and not status.attention)

    def show_what_is_live(self) -> None:
        host = self.host
        found = verdict(
            host.status,
            host.activities,
            is_stale=host.is_stale,
            is_empty=self._glance.is_empty if self._glance else None,
        )
        self._attention_panel.retitle(plain(found.title, found.style))
        self._attention_panel.set_class(found.style == BAD, "alarmed")
        if self._attention.empty != found.explanation:
            self._attention.empty = found.explanation
            self._attention.refresh()

    def on_resize(self) -> None:
        self.call_after_refresh(self._show_glance)

    def on_show(self) -> None:
        self.call_after_refresh(self._show_glance)  # while it is hidden, it has no width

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
        first_book = ImportPolicies(file=BLANK, as_of=BLANK, dry_run=True)
        always = (
            [replace(import_action(host, first_book), key="I", label="import a book")]
            if self._glance and self._glance.is_empty
            else []
        )
        always += control_actions(host)
        if item is None or host.status is None or not self._attention.has_focus:
            return always
        cause, fixes = cause_of(item), self._fixes(item)
        go = about(
            cause, "enter", "go to the cause", "Go to the cause", lambda view: host.open(view()), "it has no screen"
        )
        quiet = Acknowledge(item_id=item.id, until=host.status.todays.calendar)
        ack = action_for(host, quiet, note=item.summary).unless(item.job == approvals.JOB, "only an approver ends it")
        return [*fixes, go, ack, *always]

    def _fixes(self, item: Attention) -> list[Action]:
        """Its keys, the first of which stands beside it. Until a failure's cause is mended, a rerun can only fail."""
        fixes = [fix] if (fix := fix_for(self.host, item)) else []
        if item.job == AnniversaryJob.name and item.kind == EventState.FAILED and item.effective_date:
            is_mended = self._glance and item.effective_date in self._glance.mended_dates
            fixes.insert(1 if is_mended else 0, mend_action(self.host, item.effective_date, item.subject))
        return fixes

    def _is_quieted(self, item: Attention) -> bool:
        return bool(self.host.status and item in self.host.status.acknowledged)

    def _summary_of(self, item: Attention) -> Content:
        if self._is_quieted(item):
            return plain(f"quieted: {item.summary}", MUTED)
        return plain(item.summary, BAD if item.severity is Severity.FAILED else "")

    def _fix_hint(self, item: Attention) -> Content:
        fix = next(iter(self._fixes(item)), None)
        return joined(plain(fix.key, KEY), fix.label, between=" ") if fix else Content()

    def _last(self, job: JobStatus) -> Content:
        if job.progress is None:
            return plain(job.last)
        drawn = bar(job.progress, 6) if self.app.size.width >= 100 else ""
        return joined(drawn, f"{job.progress:.0%}", job.last, between=" ")

    def _place(self, job: JobStatus) -> str:
        return (job.zone or "") if self.app.size.width >= 100 else (job.zone or "").rpartition("/")[2]

    def _glanced(self, found: Glance) -> None:
        self._glance = found
        self._show_glance()
        self._attention.refresh()
        if self.host.status:
            self._show_engines(self.host.status)
        self.host.redraw_frame()

    def _show_glance(self) -> None:
        if self._glance:
            self._since.show(self._glance.in_a_line())
            self._since.display = not self._side.display
            self._side.describe(partial(self._glance.in_full, max(self._side.size.width - 3, 40)))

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
        past_grace = self._glance and self._glance.past_grace
        late = plain(f"{counted(past_grace, 'policy')} past grace" if past_grace else "", MUTED)
        self._engines.show(joined(labelled("engines", engines), late, between="   "))
