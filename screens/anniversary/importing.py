"""Policies: an import or its dry run as it goes, and then how the file differs from the book."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from textual.app import ComposeResult
from textual.content import Content

from engine.anniversary.commands.loads import ImportPolicies
from engine.anniversary.loading.import_report import ImportReport
from engine.audit import Actor
from engine.errors import Refusal, VadeError, option_flag
from engine.execution import execute
from engine.progress import Progress, RunControl
from engine.text import counted
from screens.actions import Action
from screens.commands import action_for, handing_over
from screens.host import Host
from screens.literal import BAD, MUTED, WARN, bar, columns, heading, joined, lines, plain
from screens.looks import look_of
from screens.widgets.view import Panel, Scroller, Text, View

_CHANGES_SHOWN = 20


def import_action(host: Host, command: ImportPolicies) -> Action:
    """The key for an import or its dry run, whose form leads to its report."""
    form = handing_over(host, command, lambda edited, actor: host.open(ImportView(edited, actor)))
    return replace(action_for(host, command), run=lambda: host.ask(form))


class ImportView(View):
    """Executes an import as it opens. Leaving it does not stop the import."""

    def __init__(self, command: ImportPolicies, actor: Actor) -> None:
        super().__init__()
        self._command, self._actor = command, actor
        self._report: ImportReport | None = None
        self._working = True
        self._summary, self._text = Text(plain("Reading it…", MUTED), classes="summary"), Text()

    def compose(self) -> ComposeResult:
        yield self._summary
        what = "Preview of an import" if self._command.dry_run else "Import"
        yield Panel(f"Policies › {what} › {self._command.source.name}", Scroller(self._text))

    def on_mount(self) -> None:
        app, installation, command, reports = self.app, self.host.installation, self._command, list[ImportReport]()

        def work(control: RunControl) -> None:
            reports.append(execute(command, installation, self._actor, control))

        def ended(error: VadeError | None) -> None:
            self._working = False
            if self.is_attached:
                self._refused(error) if error else self._arrived(reports[0])
            elif command.writes:
                said = plain(error or command.summary(reports[0])).plain
                app.notify(said, severity="error" if error else "information", timeout=20, markup=False)

        self.host.start(f"The import of {command.source.name}", work, self._progressed, ended)

    def actions(self) -> list[Action]:
        host, command = self.host, self._command
        for_real = replace(command, dry_run=False)

        def instead(edited: ImportPolicies, actor: Actor) -> None:
            host.back()
            host.open(ImportView(edited, actor))

        def load() -> None:
            title = f"Import {command.source.name} for real"
            look = replace(look_of(for_real), title=title, edit=(), start_at_top=False)
            host.ask(handing_over(host, for_real, instead, look=look))

        again = replace(
            action_for(host, command),
            label="again",
            description="Open its form again, as it was filled in",
            run=lambda: host.ask(handing_over(host, command, instead)),
        )
        actions = [Action("l", "load", "Load it for real", load, writes=True)] if command.dry_run else []
        return [
            *(
                each.unless(self._working, "it is still going").unless(not self._report, "it was refused")
                for each in actions
            ),
            again.unless(self._working, "it is still going"),
        ]

    def _progressed(self, progress: Progress) -> None:
        if self.is_attached and self._working:
            share = progress.done / max(progress.total, 1)
            self._summary.show(joined(bar(share, 20), progress.label, progress.done, between=" "))

    def _arrived(self, report: ImportReport) -> None:
        self._report = report
        self._summary.show(plain(self._command.summary(report), f"bold {WARN}" if report.needs_attention else "bold"))
        sections = [section for section in _sections(report) if section[1:]]
        if self._command.out:
            sections.append([plain(f"The full lists are in {self._command.out}/.", MUTED)])
        self._text.show(Content("\n\n").join(map(lines, sections)))
        self.host.redraw_frame()

    def _refused(self, error: VadeError) -> None:
        look = look_of(self._command)

        def box(name: str) -> str:
            return f"“{name.replace('_', ' ')}”" if name in look.edit else option_flag(name)

        said = error.explain(box) if isinstance(error, Refusal) else str(error)
        self._summary.show(plain(f"✗ Nothing was loaded. {look.key} opens the form again.", f"bold {BAD}"))
        self._text.show(lines(said.split("\n")))
        self.host.redraw_frame()


def _sections(report: ImportReport) -> Iterator[list[object]]:
    """Each part of the report as a heading and its lines, of which it may have none. What needs an answer is first."""
    rejected = columns(
        [(each.row or None, each.policy_id, each.problem) for each in report.rejected], ("row", "policy", "problem")
    )
    yield [heading(f"Rejected ({report.skipped:,})"), *rejected, *_more(report.skipped, report.rejected)]
    yield [
        heading(f"In conflict, and not changed ({report.conflict_count:,})"),
        *report.conflicts,
        *_more(report.conflict_count, report.conflicts),
    ]
    yield [
        heading(f"Live, and missing from the file ({report.missing_count:,})"),
        *([", ".join(report.missing)] if report.missing else []),
        *_more(report.missing_count, report.missing),
    ]
    yield [heading("Control totals"), *_totals(report)]
    by_column, changes = report.changes_by_column, report.changes[:_CHANGES_SHOWN]
    yield [
        heading("Changes"),
        *([", ".join(f"{count:,} to {name}" for name, count in by_column.most_common())] if by_column else []),
        *columns([tuple(map(_as_text, each)) for each in changes], ("policy", "column", "old", "new")),
        *_more(by_column.total(), changes),
    ]
    yield [heading("Notes"), *_notes(report)]


def _totals(report: ImportReport) -> list[Content]:
    """Two tables, since a large book's five figures do not fit across 80 columns."""
    cover = [(each.product, each.currency, each.policies, each.sum_assured, each.premium) for each in report.totals]
    held = [(each.product, each.currency, each.bonus, each.shown_reserve) for each in report.totals]
    return [
        *columns(cover, ("product", "", "policies", "sum assured", "premium")),
        *(columns(held, ("product", "", "bonus", "opening reserve")) if any(any(row[2:]) for row in held) else []),
    ]


def _notes(report: ImportReport) -> Iterator[str]:
    """The engine's notes, which count the values that Vade kept against the file's, and two more."""
    yield from report.notes
    if report.after_lapse:
        yield f"{counted(report.after_lapse, 'policy')} paid after a lapse; c on Policies has the remedies."
    if report.other_columns:
        yield f"Other columns, kept for custom steps and letters: {', '.join(report.other_columns)}."


def _as_text(value: object) -> str:
    return "–" if value is None else str(value)


def _more(count: int, listed: Sequence[object]) -> list[Content]:
    left = count - len(listed)
    return [plain(f"And {left:,} more. A folder in “out” gets the full lists.", MUTED)] if left > 0 else []
