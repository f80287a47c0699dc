"""The commands that stop a campaign, let it go on, or send some of it again."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, NamedTuple

from engine.campaigns.commands.fields import Name, context_of, if_over, is_letters
from engine.command import Command
from engine.errors import Refusal
from engine.guarded import Guarded
from engine.parameters import About
from engine.progress import RunControl
from engine.text import counted

if TYPE_CHECKING:
    from engine.audit import Actor
    from engine.job import BaseInstallation

OneZone = Annotated[str | None, About("Just this zone's.")]
_NONE_HELD = "nothing of it is held"


@dataclass(frozen=True, kw_only=True)
class PauseCampaign(Command[None]):
    """Stop sending it, until it is resumed."""

    words = "campaign pause"
    is_urgent = True

    name: Name

    def why_not(self, stage: str) -> str | None:
        if stage == "paused":
            return "it is paused"
        return None if is_letters(self.name) else if_over(stage)  # more letters come with every run

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["No more of it goes until it is resumed."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> None:
        from engine.campaigns import controls

        controls.pause(context_of(installation), self.name, actor)

    def summary(self, result: None) -> str:
        return f"{self.name} is paused."


@dataclass(frozen=True, kw_only=True)
class ResumeCampaign(Command[None]):
    """Let a paused campaign go on."""

    words = "campaign resume"

    name: Name

    def why_not(self, stage: str) -> str | None:
        return None if stage == "paused" else f"it is {stage}"

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["What was being sent goes on. What fell due meanwhile is held if it is now too late."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> None:
        from engine.campaigns import controls

        controls.resume(context_of(installation), self.name, actor)

    def summary(self, result: None) -> str:
        return f"{self.name} is resumed."


@dataclass(frozen=True, kw_only=True)
class CancelCampaign(Command[None]):
    """Send no more of it, for good."""

    words = "campaign cancel"

    name: Name
    held: Annotated[bool, About("Only its held occurrences; the schedule goes on.")] = False
    zone: OneZone = None

    def check_values(self) -> None:
        if self.zone and not self.held:
            raise Refusal("conflicting_options", advice="$zone goes with $held.")

    def why_not(self, stage: str, *, any_held: bool) -> str | None:
        if is_letters(self.name):
            return "letters are owed to their holders"
        return _NONE_HELD if self.held and not any_held else if_over(stage)

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["What is held will never go. The schedule goes on." if self.held else "No more of it is ever sent."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> None:
        from engine.campaigns import controls

        controls.cancel(context_of(installation), self.name, actor, held_only=self.held, zone=self.zone)

    def summary(self, result: None) -> str:
        return f"What was held of {self.name} is cancelled." if self.held else f"{self.name} is cancelled."


class Released(NamedTuple):
    released: int
    still_held: int


@dataclass(frozen=True, kw_only=True)
class ReleaseCampaign(Command[Released]):
    """Send what was held for lateness."""

    words = "campaign release"

    name: Name
    zone: OneZone = None
    occurrence: Annotated[str | None, About("Just this one, by its wall time or date.", "WALL")] = None
    all: Annotated[bool, About("Every held one, not just each zone's latest.")] = False

    def why_not(self, *, any_held: bool) -> str | None:
        """The stage does not tell: a paused campaign may have held occurrences too."""
        return None if any_held else _NONE_HELD

    def preview(self, installation: BaseInstallation) -> list[str]:
        from engine.campaigns import controls

        people = controls.release_reach(
            context_of(installation), self.name, zone=self.zone, occurrence=self.occurrence, everything=self.all
        )
        return [f"It goes now, late as it is, to {people}.", "Nobody who has had it gets it again."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Released:
        from engine.campaigns.controls import release

        return Released(
            *release(
                context_of(installation),
                self.name,
                actor,
                zone=self.zone,
                occurrence=self.occurrence,
                everything=self.all,
            )
        )

    def summary(self, result: Released) -> str:
        said = f"Released {counted(result.released, 'occurrence')} of {self.name}."
        if result.still_held:
            release, drop = ReleaseCampaign(name=self.name, all=True), CancelCampaign(name=self.name, held=True)
            said += f"\n{result.still_held:,} older still held: send them with `{release}`, or drop them with `{drop}`."
        return said


@dataclass(frozen=True, kw_only=True)
class RetryCampaign(Command[int]):
    """Send again to those who failed."""

    words = "campaign retry"
    guarded_as = (
        Guarded.RESEND_UNKNOWN,
        Guarded.UNSUPPRESS,
    )

    name: Name
    unknown: Annotated[bool, About("Also those who may have had it already.")] = False

    def preview(self, installation: BaseInstallation) -> list[str]:
        from engine.campaigns import controls

        people = controls.retry_reach(context_of(installation), self.name, unknown_too=self.unknown)
        whom = "those who failed, and the unknown, who may get it twice" if self.unknown else "only those who failed"
        return [f"It goes again to {people}: {whom}."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> int:
        from engine.campaigns import controls

        return controls.retry(context_of(installation), self.name, actor, unknown_too=self.unknown)

    def summary(self, result: int) -> str:
        return f"{counted(result, 'recipient')} will be sent it again."


@dataclass(frozen=True, kw_only=True)
class AcceptRefusals(Command[int]):
    """Say that the refusals that a campaign is waiting out are real, and not the relay's fault."""

    words = "campaign accept-refusals"

    name: Name

    def why_not(self, *, in_outage: bool) -> str | None:
        return None if in_outage else "it is waiting out no refusals"

    def preview(self, installation: BaseInstallation) -> list[str]:
        from engine.campaigns import controls

        return controls.refusals_to_accept(context_of(installation), self.name)

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> int:
        from engine.campaigns import controls

        return controls.accept_refusals(context_of(installation), self.name, actor)

    def summary(self, result: int) -> str:
        return f"{counted(result, 'recipient')} failed, and {self.name} goes on."
