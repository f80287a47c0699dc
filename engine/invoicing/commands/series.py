"""The operator's commands on a whole series."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from engine.command import Command
from engine.errors import Refusal
from engine.guarded import Guarded
from engine.invoicing.commands import context_of
from engine.parameters import About, DryRunField
from engine.progress import RunControl
from engine.text import counted

if TYPE_CHECKING:
    from engine.audit import Actor
    from engine.invoicing.series.moving import Moved
    from engine.job import BaseInstallation


@dataclass(frozen=True, kw_only=True)
class ResumeSeries(Command[str]):
    """Restart a series that is stopped, or that a wrong clock has dated in the future."""

    words = "invoice resume"
    guarded_as = (Guarded.VOID,)

    series: Annotated[str, About(metavar="SERIES", positional=True)]
    continue_after: Annotated[str | None, About("The other system's last number, if it has used any.", "NUMBER")] = None
    use: Annotated[str | None, About("Takes its invoices while it is dated ahead.", "SERIES")] = None

    @property
    def actions(self) -> tuple[Guarded, ...]:
        return self.guarded_as if self.continue_after else ()

    def preview(self, installation: BaseInstallation) -> list[str]:
        said = [f"{self.use} takes its invoices until the date of its last." if self.use else "It takes numbers again."]
        return [*said, f"Numbers up to {self.continue_after} are given up for good."] if self.continue_after else said

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> str:
        from engine.invoicing.series.series_control import resume_series

        return resume_series(context_of(installation), self.series, actor, self.continue_after, self.use)

    def summary(self, result: str) -> str:
        return result


@dataclass(frozen=True, kw_only=True)
class CatchUp(Command[list[str]]):
    """After a restore, learn which numbers the integrator has, and send nothing. A running engine does so too."""

    words = "invoice catch-up"
    reason_is_optional = True

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["Each series that is behind takes in the integrator's list. Nothing is sent."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> list[str]:
        from engine.invoicing.series.catch_up import catch_up_now

        return catch_up_now(context_of(installation), actor)

    def summary(self, result: list[str]) -> str:
        return f"Caught up with the integrator: {', '.join(result)}." if result else "No series is behind."


@dataclass(frozen=True, kw_only=True)
class MoveSeries(Command["Moved"]):
    """Give the series to the integrator that the config now names, or start them afresh after a trial."""

    words = "invoice move"
    guarded_as = actions = (Guarded.MOVE_SERIES,)

    afresh: Annotated[bool, About("Its numbers were a trial: set its invoices aside, and count from 1.")] = False
    keep_numbers: Annotated[bool, About("Its numbers are real, though they look like a trial's.")] = False
    issued: Annotated[tuple[str, ...], About("An unanswered number that the former one has.", "NUMBER")] = ()
    not_issued: Annotated[tuple[str, ...], About("An unanswered number that it has not.", "NUMBER")] = ()
    dry_run: DryRunField = False

    def check_values(self) -> None:
        if self.afresh and (self.keep_numbers or self.issued or self.not_issued):
            raise Refusal(
                "conflicting_options", advice="With $afresh, leave out $keep_numbers, $issued and $not_issued."
            )

    def preview(self, installation: BaseInstallation) -> list[str]:
        from engine.audit import Actor

        return self._said(self._move(installation, Actor(), dry_run=True), would=True)

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Moved:
        return self._move(installation, actor, dry_run=self.dry_run)

    def summary(self, result: Moved) -> str:
        return "\n".join(self._said(result, would=self.dry_run))

    def _move(self, installation: BaseInstallation, actor: Actor, *, dry_run: bool) -> Moved:
        from engine.invoicing.series.moving import move_series

        return move_series(
            context_of(installation),
            actor,
            afresh=self.afresh,
            keep_numbers=self.keep_numbers,
            issued=self.issued,
            not_issued=self.not_issued,
            dry_run=dry_run,
        )

    @staticmethod
    def _said(moved: Moved, *, would: bool) -> list[str]:
        names, be = ", ".join(moved.series), "would be" if would else "now"
        if moved.afresh:
            return [
                f"{names}: {be} counting from 1 again, for {moved.seller} through {moved.integrator}.",
                f"Set aside as a trial: {counted(moved.set_aside, 'invoice')}, queued ones too. Send real ones anew.",
            ]
        said = [f"{names}: {be} issued through {moved.integrator}. The numbers go on."]
        if moved.unanswered and would:
            said.append(f"Unanswered, so look in the former one's portal: {', '.join(moved.unanswered)}.")
        if moved.unidentified:
            said.append("What it issued after the backup cannot be recognised: the producer must not send that again.")
        if moved.not_followed:
            said.append(
                f"Only the former one's portal will have the last word on {counted(moved.not_followed, 'invoice')}."
            )
        return said
