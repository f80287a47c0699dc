"""Loading dated tables, and answering for the work that a corrected value contradicts."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from engine.anniversary.commands import book_of
from engine.command import Command
from engine.guarded import Guarded
from engine.parameters import BLANK, About, Day, DryRunField
from engine.progress import Figures, HistoryHeading, RunControl, WorkKind
from engine.tabular.file_fields import Constants, DateOrderField, DecimalField, FileFields
from engine.text import counted

if TYPE_CHECKING:
    from engine.anniversary.dated_tables.loading import TableReport
    from engine.audit import Actor
    from engine.job import BaseInstallation

_CORRECTIONS_SHOWN = 5

TableName = Annotated[str, About("The table, such as prices.", "NAME", positional=True)]


@dataclass(frozen=True, kw_only=True)
class LoadTable(FileFields, Command["TableReport"]):
    """Load values by date and name into a table. Every version is kept."""

    words = "table load"
    guarded_as = (Guarded.CORRECTION,)
    reason_is_optional = True

    name: TableName
    file: Annotated[Path, About("CSV or xlsx: date, name, value.", "FILE", positional=True)]
    set: Constants = field(default_factory=dict)
    date_order: DateOrderField = None
    decimal: DecimalField = None
    dry_run: DryRunField = False

    def preview(self, installation: BaseInstallation) -> list[str]:
        from engine.audit import Actor

        if BLANK in (self.name, self.file) or not self.file.is_file():
            return ["Events that wait for its values are then tried again by the engine."]
        trial = replace(self, dry_run=True)
        return trial.summary(trial.apply(installation, Actor(), RunControl())).split("\n")

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> TableReport:
        from engine.anniversary.dated_tables.loading import load_table

        return load_table(book_of(installation), self.name, self.file, actor, self.read_options, dry_run=self.dry_run)

    @property
    def work(self) -> HistoryHeading:
        return HistoryHeading(kind=WorkKind.TABLE, subject=f"{self.name} {self.file.name}")

    def figures(self, result: TableReport) -> Figures:
        return Figures({"done": result.added + result.corrected, "already_done": result.unchanged})

    def summary(self, result: TableReport) -> str:
        from engine.anniversary.steps.table_reads import lacking

        counts = f"{result.added:,} new, {result.corrected:,} corrected, {result.unchanged:,} unchanged"
        verb = (
            "stays at" if not (result.added or result.corrected) else "would be at" if result.dry_run else "is now at"
        )
        said = [f"{result.file}: {counts}. {result.table} {verb} version {result.version}."]
        said += [
            f"  {each.date} {each.name}: {each.old:f} -> {each.new:f}"
            for each in result.corrections[:_CORRECTIONS_SHOWN]
        ]
        if (more := result.corrected - _CORRECTIONS_SHOWN) > 0:
            said.append(f"  ... and {more:,} more")
        if days := list(result.contradicted):
            when = f"of {days[0]}" if len(days) == 1 else f"from {days[0]} to {days[-1]}"
            events = counted(sum(result.contradicted.values()), "done event")
            said.append(f"{events} {when} used a value that this corrects. `vade status` has the remedies.")
        if result.still_awaited:
            said.append(f"Events are still waiting: {lacking(result.still_awaited)}.")
        return "\n".join(said)


@dataclass(frozen=True, kw_only=True)
class DismissCorrections(Command[int]):
    """Let done events stand on values of a table that have since been corrected."""

    words = "table dismiss"

    name: TableName
    date: Annotated[Day | None, About("Just the events of this date.")] = None

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["Their figures stay as they are, and they are no longer an item."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> int:
        from engine.anniversary.dated_tables.loading import dismiss_corrections

        return dismiss_corrections(book_of(installation), self.name, self.date, actor)

    def summary(self, result: int) -> str:
        return f"Left {counted(result, 'event')} as done."

    def document(self, result: int) -> object:
        return {"events": result}
