"""Loading policies and their payments, and changing, ending and reinstating them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from engine.anniversary.commands import book_of
from engine.anniversary.commands.runs import Run
from engine.command import Command
from engine.errors import Refusal
from engine.parameters import About, Day, DryRunField
from engine.progress import RunControl
from engine.tabular.file_fields import Constants, DateOrderField, DecimalField, FileFields
from engine.text import counted

if TYPE_CHECKING:
    from engine.anniversary.policies.endorsement import Endorsed
    from engine.anniversary.policies.importing import ImportReport
    from engine.anniversary.policies.payments import FeedReport
    from engine.anniversary.policies.reinstatement import Reinstated
    from engine.anniversary.policies.termination import Terminated
    from engine.audit import Actor
    from engine.job import BaseInstallation

File = Annotated[Path, About("CSV or xlsx.", positional=True)]


@dataclass(frozen=True, kw_only=True)
class ImportPolicies(FileFields, Command["ImportReport"]):
    """Load a policy file: all of its rows, or none."""

    words = "policy import"
    reason_is_optional = shows_progress = True

    file: File
    as_of: Annotated[date, About("The day on which the file was true.")]
    set: Constants = field(default_factory=dict)
    date_order: DateOrderField = None
    decimal: DecimalField = None
    dry_run: DryRunField = False

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["New policies enter the book. For known ones, the file's columns are an endorsement."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> ImportReport:
        from engine.anniversary.policies.importing import import_policies

        return import_policies(
            book_of(installation),
            self.file,
            self.as_of,
            actor,
            self.read_options,
            dry_run=self.dry_run,
            watcher=control.watcher,
        )

    def summary(self, result: ImportReport) -> str:
        verb = "would load" if result.dry_run else "loaded"
        known = f", {result.changed:,} changed, {result.unchanged:,} unchanged" if result.new < result.rows else ""
        return (
            f"{result.file} as of {result.as_of}: {counted(result.rows, 'policy')} {verb} ({result.new:,} new{known})"
        )

    def needs_attention(self, result: ImportReport) -> bool:
        return bool(result.conflicts)


@dataclass(frozen=True, kw_only=True)
class LoadPayments(FileFields, Command["FeedReport"]):
    """Load the premium feed: policy_id and paid_to."""

    words = "policy payments"
    reason_is_optional = True

    file: File
    through: Annotated[date, About("The file has every payment up to and on this day.")]
    date_order: DateOrderField = None

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["Policies that wait for it are then tried again by the engine."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> FeedReport:
        from engine.anniversary.policies.payments import load_payments

        return load_payments(book_of(installation), self.file, self.through, actor, self.read_options)

    def summary(self, result: FeedReport) -> str:
        counts = f"{result.advanced:,} advanced, {result.unchanged:,} unchanged, {len(result.rejected):,} not loaded"
        first = f"; such as row {result.rejected[0].row}: {result.rejected[0].problem}" if result.rejected else ""
        return f"{result.file} through {self.through}: {counts}{first}"

    def needs_attention(self, result: FeedReport) -> bool:
        return bool(result.rejected)


@dataclass(frozen=True, kw_only=True)
class Endorse(Command[list["Endorsed"]]):
    """Change a policy for its anniversaries from a date on."""

    words = "policy endorse"

    policy_ids: Annotated[tuple[str, ...], About(metavar="ID...", positional=True)]
    set: Annotated[Mapping[str, str], About("A change, such as to sum_assured.", "COLUMN=VALUE")]
    effective: Annotated[date | None, About("From this date on; today by default.")] = None

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["The change applies to anniversaries from the effective date on."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> list[Endorsed]:
        from engine.anniversary.policies.endorsement import endorse

        return endorse(book_of(installation), self.policy_ids, dict(self.set), self.effective, actor)

    def summary(self, result: list[Endorsed]) -> str:
        return f"Endorsed {counted(len(result), 'policy')}."


@dataclass(frozen=True, kw_only=True)
class Terminate(FileFields, Command[list["Terminated"]]):
    """End a policy: reverse its later anniversaries for good, and release its reserve."""

    words = "policy terminate"

    policy_id: Annotated[str | None, About(metavar="[ID]", positional=True)] = None
    date: Annotated[Day | None, About("The day on which it ended.")] = None
    cause: Annotated[Literal["death", "surrender"] | None, About("Why it ended.")] = None
    file: Annotated[Path | None, About("Many at once: policy_id, date, cause.")] = None
    set: Constants = field(default_factory=dict)
    date_order: DateOrderField = None

    def check_values(self) -> None:
        one = self.policy_id, self.date, self.cause
        if any(one) if self.file else not all(one):
            raise Refusal("conflicting_options", advice="Give either ID with $date and $cause, or $file alone.")

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["Anniversaries after the date are reversed for good, and the reserve is released."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> list[Terminated]:
        from engine.anniversary.policies.termination import TerminationCause, terminate, terminate_file

        if self.file:
            return terminate_file(book_of(installation), self.file, actor, self.read_options)
        assert self.policy_id and self.date and self.cause  # noqa: PT018
        return [terminate(book_of(installation), self.policy_id, self.date, TerminationCause(self.cause), actor)]

    def summary(self, result: list[Terminated]) -> str:
        released = "" if self.file else f" Released {result[0].reserve_released:,} {result[0].currency}."
        return f"Terminated {counted(len(result), 'policy')}.{released}"


@dataclass(frozen=True, kw_only=True)
class Reinstate(Command["Reinstated"]):
    """Undo a lapse, as continuous cover or as a new contract."""

    words = "policy reinstate"

    policy_id: Annotated[str, About(metavar="ID", positional=True)]
    new_contract: Annotated[date | None, About("Start afresh on this date; otherwise cover is continuous.")] = None

    def preview(self, installation: BaseInstallation) -> list[str]:
        if self.new_contract:
            return ["The lapse stands. Anniversaries count from the new date, with no bonuses."]
        return ["Cover counts as continuous: the lapse is reversed, and its anniversary is owed again."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Reinstated:
        from engine.anniversary.policies.reinstatement import reinstate

        return reinstate(book_of(installation), self.policy_id, actor, self.new_contract)

    def summary(self, result: Reinstated) -> str:
        how = f"under a new contract from {self.new_contract}" if self.new_contract else "with continuous cover"
        said = [f"{self.policy_id} is in force again, {how}."]
        if result.still_in_arrears:
            said.append(
                "On the payments known, it would lapse again. Load its payment first with `vade policy payments`."
            )
        if result.next_anniversary <= result.today:
            said.append(
                f"To run what it is owed: {Run.between(result.next_anniversary, result.today, (self.policy_id,))}"
            )
        else:
            said.append(f"Its next anniversary is {result.next_anniversary}.")
        return "\n".join(said)
