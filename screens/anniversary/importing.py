"""Policies: an import or its dry run as it goes, and then how the file differs from the book."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from textual.app import ComposeResult
from textual.content import Content

from engine.anniversary.commands.loads import ImportPolicies
from engine.anniversary.commands.runs import Run
from engine.anniversary.loading.import_report import ImportReport
from engine.anniversary.runs.queries.next_steps import next_due
from engine.audit import Actor
from engine.errors import Refusal, VadeError, option_flag
from engine.execution import execute
from engine.progress import RunControl
from engine.text import counted
from screens.actions import Action
from screens.anniversary.mapping import mapping_form
from screens.commands import action_for, handing_over, outcome_of
from screens.host import Host
from screens.literal import BAD, MUTED, WARN, columns, heading, lines, plain
from screens.looks import look_of
from screens.messages import ConsoleMessage, Tone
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
        self._headings: Sequence[str] = ()
        self._summary, self._text = Text(plain("Reading it…", MUTED), classes="summary"), Text()

    def compose(self) -> ComposeResult:
        yield self._summary
        what = "Preview of an import" if self._command.dry_run else "Import"
        yield Panel(f"Policies › {what} › {self._command.source.name}", Scroller(self._text))

    def on_mount(self) -> None:
        host, installation, command, reports = self.host, self.host.installation, self._command, list[ImportReport]()

        def work(control: RunControl) -> None:
            reports.append(execute(command, installation, self._actor, control))

        def ended(error: VadeError | None) -> None:
            self._working = False
            if self.is_attached:
                self._refused(error) if error else self._arrived(reports[0])
            if command.writes and not (self.is_attached and self.display):
                host.say(ConsoleMessage(str(error), Tone.BAD) if error else outcome_of(command, reports[0]))

        host.start(command.doing, work, str, ended)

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

        def map_columns() -> None:
            host.ask(mapping_form(command, self._headings, lambda mapped: instead(mapped, self._actor)))

        def preview_next() -> None:
            host.once_found(partial(next_due, host.installation.book), lambda day: host.preview(Run(date=day)))

        mapping = Action("m", "map columns", "Say which of the file's columns is which", map_columns)
        actions = [
            Action("l", "load", "Load it for real", load, writes=True)
            if command.dry_run
            else Action("p", "preview a date", "Preview the next date that has policies due", preview_next)
        ]
        return [
            *(
                each.unless(self._working, "it is still going").unless(not self._report, "it was refused")
                for each in actions
            ),
            mapping.unless(not self._headings, "its columns have not been read"),
            again.unless(self._working, "it is still going"),
        ]

    def _arrived(self, report: ImportReport) -> None:
        self._report, self._headings = report, report.headings
        said = plain(self._command.summary(report), f"bold {WARN}" if report.needs_attention else "bold")
        next_step = (
            "Nothing is loaded yet: l loads it."
            if report.dry_run
            else "p previews the next date that has policies due."
        )
        self._summary.show(lines([said, plain(next_step, MUTED)]))
        sections = [section for section in _sections(report) if section[1:]]
        if self._command.out:
            sections.append([plain(f"The full lists are in {self._command.out}/.", MUTED)])
        self._text.show(Content("\n\n").join(map(lines, sections)))
        self.host.redraw_frame()

    def _refused(self, error: VadeError) -> None:
        look = look_of(self._command)

        def box(name: str) -> str:
            return f"“{name.replace('_', ' ')}”" if name in look.edit else f"{option_flag(name)} (ctrl+o in the form)"

        said = error.explain(box) if isinstance(error, Refusal) else str(error)
        headings = error.facts.get("headings") if isinstance(error, Refusal) else None
        self._headings = headings if isinstance(headings, list) else ()
        way_on = f"m maps its columns, and {look.key}" if self._headings else look.key
        self._summary.show(plain(f"✗ Nothing was loaded. {way_on} opens the form again.", BAD))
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
