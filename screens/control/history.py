"""What has run, and when each scheduled job was due, noticed, started and finished."""

from textual.app import ComposeResult
from textual.content import Content

from engine.clock.zones import zone
from engine.logbook.runs import PastRun, RunOutcome
from engine.oversight import lateness
from engine.oversight.handover import describe_run
from engine.oversight.history import past_runs
from engine.oversight.lateness import PastOccurrence
from engine.progress import WorkKind
from engine.text import duration
from screens.actions import Action, about
from screens.anniversary.day import DayView
from screens.forms import export_action, in_view
from screens.literal import BAD, MUTED, WARN, both_clocks, fitted, joined, labelled, lines, plain, state
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Panel, Text, View

OF_A_DATE = (WorkKind.RUN, WorkKind.REVERSAL)


def _outcome(run: PastRun) -> Content:
    if run.outcome is not RunOutcome.FINISHED:
        return joined(state(run.outcome), run.stopped, between=": ")
    if run.counts["failed"]:
        return state("failed", f"{run.counts['failed']:,} failed")
    if left := run.counts["held"] + run.counts["waiting"]:
        return state("held", f"{left:,} left")
    return state("held", f"odd: {run.odd[0]}") if run.odd else state(run.outcome)


def _done(run: PastRun) -> int | str:
    """One that died may have done more than it had yet recorded."""
    return f"{run.counts['done']:,}+" if run.outcome is RunOutcome.DIED else run.counts["done"]


def run_rows(view: View, *, with_kinds: bool) -> Rows[PastRun]:
    def started(run: PastRun) -> str:
        return f"{run.started_at.astimezone(zone(view.host.installation.config.business.zone)):%m-%d %H:%M}"

    def lapsed(run: PastRun) -> str:
        return f"{run.counts['lapsed'] / run.counts['done']:.1%}" if run.counts["lapsed"] and run.counts["done"] else ""

    def outcome(run: PastRun) -> Content:
        is_named = with_kinds or run.kind is WorkKind.RUN
        return joined("" if is_named else state("reversed", run.kind), _outcome(run), between=" ")

    kind: Column[PastRun] = Column("kind", lambda run: run.kind.value, order="kind")
    return Rows[PastRun](
        [
            *([kind] if with_kinds else []),
            Column("date", lambda run: run.effective_date, order="effective_date"),
            Column("of", lambda run: run.subject or run.jurisdiction, 24, from_width=100),
            Column("by", lambda run: "engine" if run.by_engine else run.actor, 10, order="actor"),
            Column("local", started, order="started_at"),
            Column("UTC", lambda run: f"{run.started_at:%H:%M}", order="started_at"),
            Column("took", lambda run: duration(run.seconds), right=True),
            Column("done", _done, right=True),
            Column("lapsed", lapsed, right=True, from_width=100),
            Column("outcome", outcome, stretch=True),
        ],
        lambda run: run.id,
        "Nothing has run yet.",
    )


class HistoryView(View):
    def __init__(self) -> None:
        super().__init__()
        self._with_loads, self._facts = True, Text()
        self._rows = run_rows(self, with_kinds=True)
        self._detail = Panel("", self._facts, classes="fitted")

    @property
    def _home(self) -> str:
        return self.host.installation.config.business.zone

    def compose(self) -> ComposeResult:
        yield Panel("Runs › History", self._rows)
        yield self._detail

    def on_mount(self) -> None:
        self._narrow()

    def reload(self, *, routine: bool = False) -> None:
        self._rows.reload(routine=routine)

    def on_rows_moved(self) -> None:
        run = self._rows.current
        self._detail.display = run is not None
        if run:
            self._detail.retitle(" ".join(str(each) for each in (run.kind, run.effective_date, run.subject) if each))
            due = labelled("due", run.due_at and both_clocks(run.due_at, self._home))
            started = labelled("started", both_clocks(run.started_at, self._home))
            who = joined(labelled("by", f"{run.actor} on {run.host}"), labelled("why", run.reason), between="  ")
            money = labelled("posted", ", ".join(f"{amount:,} {code}" for code, amount in run.money.items()))
            style = BAD if run.outcome in (RunOutcome.STOPPED, RunOutcome.DIED) else WARN if run.odd else ""
            self._facts.show(
                lines(each for each in (plain(describe_run(run), style), due, started, who, money) if each.plain)
            )

    def actions(self) -> list[Action]:
        host, run = self.host, self._rows.current
        day = run.effective_date if run and run.kind in OF_A_DATE else None
        return [
            about(day, "enter", "open", "Open its date", lambda day: host.open(DayView(day)), "it is no date's run"),
            Action("f", "runs only" if self._with_loads else "loads too", "Show or hide the loads", self._toggle),
            export_action(host, "runs", in_view=in_view(self._rows, not self._with_loads, "id")),
        ]

    def _toggle(self) -> None:
        self._with_loads = not self._with_loads
        self._narrow()

    def _narrow(self) -> None:
        kinds = tuple(WorkKind) if self._with_loads else OF_A_DATE
        self._rows.restart(past_runs(self.host.installation.db, kinds))


def _lateness(each: PastOccurrence) -> Content:
    if each.dropped_at:
        return state("held", "not run")
    if each.is_late:
        return state("waiting", f"{duration(each.late_seconds)} late")
    return state("finished", "on time") if each.finished_at else state("running" if each.started_at else "pending")


class OccurrencesView(View):
    def __init__(self, job: str) -> None:
        super().__init__()
        self._job, self._facts = job, Text()
        self._rows = Rows[PastOccurrence](
            [
                Column("due, local", lambda each: f"{each.local(each.due_at):%Y-%m-%d %H:%M}"),
                Column("", lambda each: plain(each.zone, MUTED), 24),
                Column("UTC", lambda each: f"{each.due_at:%m-%d %H:%M}"),
                Column("start", _lateness, stretch=True),
            ],
            lambda each: (each.due_at, each.id),
            "It has not fallen due yet, or has no schedule.",
        )
        self._detail = Panel("", self._facts, classes="fitted")

    def compose(self) -> ComposeResult:
        yield Panel(f"Jobs › {self._job}", self._rows)
        yield self._detail

    def on_mount(self) -> None:
        self._rows.restart(lateness.listed(self.host.installation, self._job))

    def reload(self, *, routine: bool = False) -> None:
        self._rows.reload(routine=routine)

    def on_rows_moved(self) -> None:
        each = self._rows.current
        self._detail.display = each is not None
        if each:
            times = {"due": each.due_at, "noticed": each.noticed_at, "started": each.started_at}
            times |= {"dropped": each.dropped_at} if each.dropped_at else {"finished": each.finished_at}
            rows = (
                joined(
                    fitted(plain(name, MUTED), 10), both_clocks(instant, each.zone, seconds=True) if instant else "–"
                )
                for name, instant in times.items()
            )
            self._facts.show(lines([*rows, *(plain(why, WARN) for why in each.why_late)]))

    def actions(self) -> list[Action]:
        return [export_action(self.host, "occurrences", in_view=in_view(self._rows, True, "job"))]
