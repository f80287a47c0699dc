"""Loading the daily inputs: the book, the premium feed and receipts."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

from engine.anniversary.commands import book_in_force, book_of
from engine.command import Command
from engine.errors import Refusal
from engine.guarded import Guarded
from engine.parameters import About, DryRunField
from engine.progress import Figures, HistoryHeading, RunControl, WorkKind
from engine.tabular.file_fields import Constants, DateOrderField, DecimalField, FileFields, Translations
from engine.text import counted

if TYPE_CHECKING:
    from engine.anniversary.loading.import_report import ImportReport
    from engine.anniversary.loading.inputs import Input, RejectedRow
    from engine.anniversary.loading.payments import FeedReport
    from engine.anniversary.loading.receipts import ReceiptsReport
    from engine.audit import Actor
    from engine.job import BaseInstallation

NobodyPaid = Annotated[bool, About("The file is empty on purpose.")]


@dataclass(frozen=True, kw_only=True)
class InputFields(FileFields):
    """The fields of a command that reads a daily input."""

    file: Annotated[Path | None, About("CSV or xlsx.", "FILE", positional=True)] = None
    query: Annotated[Path | None, About("In place of a file: a SELECT to run on your own database.")] = None
    url: Annotated[str | None, About("That database; or set VADE_SOURCE_URL.", "URL")] = None
    value: Translations = ()
    date_order: DateOrderField = None
    jurisdiction: Annotated[tuple[str, ...], About("It covers just this one; repeatable.")] = ()
    product: Annotated[tuple[str, ...], About("It covers just this one; repeatable.")] = ()
    skip_bad: Annotated[bool, About("Load the good rows, even if some are bad.")] = False
    out: Annotated[Path | None, About("Write its reports here.", "DIR")] = None

    def check_values(self) -> None:
        if bool(self.file) == bool(self.query) or (self.url and not self.query):
            raise Refusal("conflicting_options", advice="Give either FILE, or $query with its $url.")

    def to_be_kept(self, *, is_done: bool) -> Self:
        if self.query and not is_done:
            advice = "This needs approval, and a $query may give other rows by then. Save its rows as a file."
            raise Refusal("query_needs_file", advice=advice)
        return replace(self, out=None, url=None)

    @property
    def source(self) -> Input:
        from engine.anniversary.loading.inputs import Input

        return Input(
            file=self.file,
            url=self.url,
            query=self.query,
            options=self.read_options,
            skip_bad=self.skip_bad,
            out=self.out,
            jurisdictions=self.jurisdiction,
            products=self.product,
        )


@dataclass(frozen=True, kw_only=True)
class ImportPolicies(InputFields, Command["ImportReport"]):
    """Load the book, or the day's changes to it: all of the rows, or none."""

    words = "policy import"
    guarded_as = (Guarded.CORRECTION,)
    reason_is_optional = shows_progress = True

    as_of: Annotated[date, About("The day on which the file was true.")]
    set: Constants = field(default_factory=dict)
    decimal: DecimalField = None
    complete: Annotated[bool, About("Name the live policies that it lacks.")] = False
    no_changes: Annotated[bool, About("The file is empty on purpose.")] = False
    correction: Annotated[bool, About("Its terms and opening figures were always so.")] = False
    dry_run: DryRunField = False

    @property
    def actions(self) -> tuple[Guarded, ...]:
        return self.guarded_as if self.correction else ()

    def preview(self, installation: BaseInstallation) -> list[str]:
        how = "a correction, as if they had always been so" if self.correction else "an endorsement from the day after"
        return [f"New policies enter the book. For known ones, the file's columns are {how}."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> ImportReport:
        from engine.anniversary.loading.importing import import_policies

        return import_policies(
            book_of(installation),
            self.source,
            self.as_of,
            actor,
            correction=self.correction,
            complete=self.complete,
            may_be_empty=self.no_changes,
            dry_run=self.dry_run,
            watcher=control.watcher,
        )

    @property
    def work(self) -> HistoryHeading:
        return HistoryHeading(kind=WorkKind.IMPORT, day=self.as_of, subject=self.source.name)

    def figures(self, result: ImportReport) -> Figures:
        return Figures({"done": result.rows, "failed": result.skipped, "new": result.new, "changed": result.changed})

    def particulars(self, result: ImportReport) -> list[str]:
        return [f"{policy_id} {column}: {old} -> {new}" for policy_id, column, old, new in result.changes]

    def summary(self, result: ImportReport) -> str:
        verb = "would load" if result.dry_run else "loaded"
        known = f", {result.changed:,} changed, {result.unchanged:,} unchanged" if result.new < result.rows else ""
        left = {"skipped": result.skipped, "in conflict": result.conflict_count, "missing": result.missing_count}
        left["cannot be valued"] = result.unvalued
        trouble = "".join(f"; {count:,} {name}" for name, count in left.items() if count)
        rows = counted(result.rows, "policy")
        return f"{result.file} as of {result.as_of}: {rows} {verb} ({result.new:,} new{known}){trouble}"

    def needs_attention(self, result: ImportReport) -> bool:
        return result.needs_attention


@dataclass(frozen=True, kw_only=True)
class LoadPayments(InputFields, Command["FeedReport"]):
    """Load the premium feed: policy_id and paid_to."""

    words = "policy payments"
    guarded_as = (Guarded.CORRECTION,)
    reason_is_optional = True

    through: Annotated[date, About("The file has every payment up to and on this day.")]
    nobody_paid: NobodyPaid = False
    correction: Annotated[bool, About("Let paid_to go back, as after a payment that bounced.")] = False

    @property
    def actions(self) -> tuple[Guarded, ...]:
        return self.guarded_as if self.correction else ()

    @property
    def needs_reason(self) -> bool:
        return self.correction

    def preview(self, installation: BaseInstallation) -> list[str]:
        back = ["A paid_to may go back. The policy's next event takes back what was credited for it."]
        return ["Policies that wait for it are then tried again by the engine.", *(back if self.correction else ())]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> FeedReport:
        from engine.anniversary.loading.payments import load_payments

        book = book_in_force(installation)
        return load_payments(
            book, self.source, self.through, actor, correction=self.correction, nobody_paid=self.nobody_paid
        )

    @property
    def work(self) -> HistoryHeading:
        return HistoryHeading(kind=WorkKind.PAYMENTS, day=self.through, subject=self.source.name)

    def figures(self, result: FeedReport) -> Figures:
        return Figures(
            {
                "done": result.advanced + result.corrected,
                "already_done": result.unchanged,
                "failed": len(result.rejected),
            }
        )

    def summary(self, result: FeedReport) -> str:
        corrected = f"{result.corrected:,} taken back, " if result.corrected else ""
        counts = f"{result.advanced:,} advanced, {corrected}{result.unchanged:,} unchanged"
        return f"{result.file} through {self.through}: {counts}, {_not_loaded(result.rejected)}"

    def needs_attention(self, result: FeedReport) -> bool:
        return bool(result.rejected)


@dataclass(frozen=True, kw_only=True)
class LoadReceipts(InputFields, Command["ReceiptsReport"]):
    """Load receipts: receipt_id, policy_id, received_on, amount and kind."""

    words = "policy receipts"
    guarded_as = (Guarded.CORRECTION,)
    reason_is_optional = True

    through: Annotated[date, About("The file has every receipt up to and on this day.")]
    set: Constants = field(default_factory=dict)
    decimal: DecimalField = None
    nobody_paid: NobodyPaid = False
    correction: Annotated[bool, About("Replace known receipts that no anniversary has taken.")] = False

    @property
    def actions(self) -> tuple[Guarded, ...]:
        return self.guarded_as if self.correction else ()

    @property
    def needs_reason(self) -> bool:
        return self.correction

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["Each policy's next anniversary takes them. One that is known already does nothing."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> ReceiptsReport:
        from engine.anniversary.loading.receipts import load_receipts

        return load_receipts(
            book_in_force(installation),
            self.source,
            self.through,
            actor,
            correction=self.correction,
            nobody_paid=self.nobody_paid,
        )

    @property
    def work(self) -> HistoryHeading:
        return HistoryHeading(kind=WorkKind.RECEIPTS, day=self.through, subject=self.source.name)

    def figures(self, result: ReceiptsReport) -> Figures:
        return Figures(
            {"done": result.new + result.corrected, "already_done": result.known, "failed": len(result.rejected)}
        )

    def summary(self, result: ReceiptsReport) -> str:
        corrected = f"{result.corrected:,} corrected, " if result.corrected else ""
        counts = f"{result.new:,} new, {corrected}{result.known:,} known, {_not_loaded(result.rejected)}"
        return f"{result.file} through {self.through}: {counts}"

    def needs_attention(self, result: ReceiptsReport) -> bool:
        return bool(result.rejected)


def _not_loaded(rejected: list[RejectedRow]) -> str:
    first = f"; such as row {rejected[-1].row}: {rejected[-1].problem}" if rejected else ""
    return f"{len(rejected):,} not loaded{first}"
