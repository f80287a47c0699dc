"""The operator's commands on campaigns and their recipients.

A command's `why_not` says what rules it out for a campaign. The engine refuses by it, and the console dims keys by it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from engine.command import Command, fields_of
from engine.errors import Refusal
from engine.parameters import About, DryRunField
from engine.progress import RunControl
from engine.tabular.file_fields import Constants, FileFields
from engine.text import counted

if TYPE_CHECKING:
    from engine.audit import Actor
    from engine.campaigns.context import MailContext
    from engine.campaigns.queries.lookup import CampaignSummary
    from engine.campaigns.scheduling.planning import Planned
    from engine.job import BaseInstallation

Name = Annotated[str, About(positional=True)]
Html = Annotated[Path | None, About("An HTML version, beside a text body.")]
OneZone = Annotated[str | None, About("Just this zone's.")]
At = Annotated[str | None, About('Once, such as "2027-01-04 09:00".', "WALL")]
Cron = Annotated[str | None, About('Five fields, such as "0 9 * * 1-5".', "EXPR")]
_GAP, _FOLD = About("For a wall time that the clocks skip."), About("For a wall time that the clocks repeat.")
_NONE_HELD = "nothing of it is held"


def _context(installation: BaseInstallation) -> MailContext:
    from engine.campaigns.job import CampaignJob

    return installation.job(CampaignJob).context


def _is_letters(name: str) -> bool:
    from engine.campaigns.tables import LETTERS

    return name == LETTERS


def _if_over(stage: str) -> str | None:
    return f"it is {stage}" if stage in ("finished", "cancelled") else None


@dataclass(frozen=True, kw_only=True)
class CreateCampaign(FileFields, Command["Planned"]):
    """Schedule a campaign, once every recipient's message has been checked."""

    words = "campaign create"
    reason_is_optional = shows_progress = True

    name: Name
    subject: Annotated[str, About("A Jinja template over the list's columns.", "TEXT")]
    body: Annotated[Path, About("A template in a file; HTML if its name ends in .html.")]
    recipients: Annotated[Path, About("CSV or xlsx, with a column email.")]
    zone: Annotated[str, About("An IANA zone, such as Europe/Istanbul.")]
    at: At = None
    cron: Cron = None
    recipient_local: Annotated[bool, About("At that time in each row's zone.")] = False
    html: Html = None
    gap: Annotated[Literal["next_valid", "skip"], _GAP] = "next_valid"
    fold: Annotated[Literal["first", "second"], _FOLD] = "first"
    set: Constants = field(default_factory=dict)
    dry_run: DryRunField = False

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["Nothing is scheduled unless every recipient's message can be made."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Planned:
        from engine.campaigns.composing.template import MessageTemplate, read_bodies
        from engine.campaigns.scheduling import planning
        from engine.campaigns.scheduling.timetable import When

        return planning.create(
            _context(installation),
            self.name,
            MessageTemplate(self.subject, *read_bodies(self.body, self.html)),
            planning.ListFile(self.recipients, self.read_options),
            When(zone=self.zone, at=self.at, cron=self.cron, gap=self.gap, fold=self.fold),
            actor,
            recipient_local=self.recipient_local,
            dry_run=self.dry_run,
            watcher=control.watcher,
        )

    def summary(self, result: Planned) -> str:
        counts = {"repeated, counted once": result.repeated, "suppressed": result.suppressed}
        notes = "".join(f"; {count:,} {what}" for what, count in counts.items() if count)
        verb = "would be" if self.dry_run else "is"
        return f"{self.name} {verb} scheduled for {counted(result.recipients, 'recipient')}{notes}."

    def document(self, result: Planned) -> object:
        firings = [
            {"utc": each.instant, "local": each.local, "zone": each.zone, "recipients": result.zones[each.zone]}
            for each in result.firings
        ]
        return fields_of(result) | {"firings": firings}


@dataclass(frozen=True, kw_only=True)
class UpdateCampaign(FileFields, Command["CampaignSummary"]):
    """Change the list, text or time of what has not been sent."""

    words = "campaign update"
    shows_progress = True

    name: Name
    subject: Annotated[str | None, About("A new subject.", "TEXT")] = None
    body: Annotated[Path | None, About("A file with a new body.")] = None
    html: Html = None
    recipients: Annotated[Path | None, About("A file that replaces the list.")] = None
    zone: Annotated[str | None, About("A new IANA zone.")] = None
    at: At = None
    cron: Cron = None
    gap: Annotated[Literal["next_valid", "skip"] | None, _GAP] = None
    fold: Annotated[Literal["first", "second"] | None, _FOLD] = None
    set: Constants = field(default_factory=dict)

    def check_values(self) -> None:
        if self.html and not self.body:
            raise Refusal(
                "conflicting_options", advice="$html goes with $body, so that the two versions cannot drift apart."
            )

    def why_not(self, stage: str) -> str | None:
        return "letters have no list, text or time to change" if _is_letters(self.name) else _if_over(stage)

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["It applies to all that is unsent. What is not given stays as it is."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> CampaignSummary:
        from engine.campaigns.composing.template import read_bodies
        from engine.campaigns.queries.lookup import campaign_detail
        from engine.campaigns.scheduling import planning

        changes = planning.Changes(
            subject=self.subject,
            bodies=read_bodies(self.body, self.html) if self.body else None,
            recipients=planning.ListFile(self.recipients, self.read_options) if self.recipients else None,
            zone=self.zone,
            at=self.at,
            cron=self.cron,
            gap=self.gap,
            fold=self.fold,
        )
        planning.update(_context(installation), self.name, changes, actor, control.watcher)
        return campaign_detail(_context(installation), self.name).campaign

    def summary(self, result: CampaignSummary) -> str:
        local, utc = result.send_at_local, result.send_at_utc
        when = f", for {local.isoformat(timespec='seconds')} ({utc:%Y-%m-%dT%H:%M:%SZ})" if local and utc else ""
        return f"{self.name} is updated. It is {result.state}{when}."


@dataclass(frozen=True, kw_only=True)
class SendSample(Command[str]):
    """Send one sample now. It counts as no delivery."""

    words = "campaign test"
    reason_is_optional = True

    name: Name
    to: Annotated[str, About("An address of your own.", "EMAIL")]

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["One sample goes now. It counts as no delivery."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> str:
        from engine.campaigns.composing.messages import send_test

        return send_test(_context(installation), self.name, self.to, actor)

    def summary(self, result: str) -> str:
        return f"The relay accepted the sample: {result}"


@dataclass(frozen=True, kw_only=True)
class PauseCampaign(Command[None]):
    """Stop sending it, until it is resumed."""

    words = "campaign pause"

    name: Name

    def why_not(self, stage: str) -> str | None:
        return "it is paused" if stage == "paused" else _if_over(stage)

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["No more of it goes until it is resumed."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> None:
        from engine.campaigns import controls

        controls.pause(_context(installation), self.name, actor)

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

        controls.resume(_context(installation), self.name, actor)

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
        if _is_letters(self.name):
            return "letters are owed to their holders"
        return _NONE_HELD if self.held and not any_held else _if_over(stage)

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["What is held will never go. The schedule goes on." if self.held else "No more of it is ever sent."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> None:
        from engine.campaigns import controls

        controls.cancel(_context(installation), self.name, actor, held_only=self.held, zone=self.zone)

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
        return ["It goes now, late as it is. Nobody who has had it gets it again."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Released:
        from engine.campaigns.controls import release

        return Released(
            *release(
                _context(installation),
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

    name: Name
    unknown: Annotated[bool, About("Also those who may have had it already.")] = False

    def preview(self, installation: BaseInstallation) -> list[str]:
        return [
            "Those who failed, and the unknown, who may get it twice." if self.unknown else "Only those who failed."
        ]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> int:
        from engine.campaigns import controls

        return controls.retry(_context(installation), self.name, actor, unknown_too=self.unknown)

    def summary(self, result: int) -> str:
        return f"{counted(result, 'recipient')} will be sent it again."


@dataclass(frozen=True, kw_only=True)
class Suppress(FileFields, Command[int]):
    """Send these addresses no more campaigns. No list undoes it."""

    words = "campaign suppress"

    emails: Annotated[tuple[str, ...], About(metavar="[EMAIL]...", positional=True)] = ()
    file: Annotated[Path | None, About("A list with a column email.")] = None

    def check_values(self) -> None:
        if not (self.emails or self.file):
            raise Refusal("missing_value", advice="Give some addresses, or $file.")

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["No list will undo it."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> int:
        from engine.campaigns.delivery.consent import suppress

        return suppress(_context(installation), self.emails, self.file, actor, self.read_options)

    def summary(self, result: int) -> str:
        return f"{result:,} newly suppressed."


@dataclass(frozen=True, kw_only=True)
class ReadFeedback(Command[Mapping[str, int]]):
    """Read delivery reports, bounces and unsubscribe mails from .eml files or a Maildir."""

    words = "campaign feedback"
    reason_is_optional = True

    paths: Annotated[tuple[Path, ...], About(metavar="PATH...", positional=True)]

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["Each report updates its delivery. A bounce, a complaint or an unsubscribe suppresses the address."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Mapping[str, int]:
        from engine.campaigns.delivery.feedback import read_paths

        return read_paths(_context(installation), self.paths, actor)

    def summary(self, result: Mapping[str, int]) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in result.items())
