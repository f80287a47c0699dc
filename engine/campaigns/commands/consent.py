"""The commands that say who may be sent campaigns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from engine.campaigns.commands.fields import SkipBad, context_of, with_bad_rows
from engine.command import Command
from engine.errors import Refusal
from engine.guarded import Guarded
from engine.parameters import About, DryRunField
from engine.progress import RunControl
from engine.tabular.file_fields import Constants, DateOrderField, FileFields, Translations

if TYPE_CHECKING:
    from engine.audit import Actor
    from engine.campaigns.consent.loading import ConsentLoaded, Lifted, Suppressed
    from engine.job import BaseInstallation


@dataclass(frozen=True, kw_only=True)
class LoadConsent(FileFields, Command["ConsentLoaded"]):
    """Load who has given or withdrawn consent, and when. The latest word for an address counts."""

    words = "campaign consent"
    guarded_as = actions = (Guarded.CONSENT,)

    file: Annotated[Path, About("CSV or xlsx, with email, status and date.", positional=True)]
    date_order: DateOrderField = None
    set: Constants = field(default_factory=dict)
    value: Translations = ()
    skip_bad: SkipBad = False
    dry_run: DryRunField = False

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["A refusal bars an address, and a later consent lifts that. No consent lifts a bounce or your entry."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> ConsentLoaded:
        from engine.campaigns.composing.lists import ListFile
        from engine.campaigns.consent.loading import load_consents

        file = ListFile(self.file, self.read_options, self.skip_bad)
        return load_consents(context_of(installation), file, actor, dry_run=self.dry_run)

    def summary(self, result: ConsentLoaded) -> str:
        verb = "would be" if self.dry_run else "is" if result.barred == 1 else "are"
        said = (
            f"Of {result.addresses:,} in the file, {result.barred:,} {verb} newly barred and {result.lifted:,} freed."
        )
        if result.overruled:
            said += f" {result.overruled:,} who agreed stay barred, by a later refusal, a bounce or an operator."
        return with_bad_rows(said, result.bad_rows)

    def needs_attention(self, result: ConsentLoaded) -> bool:
        return bool(result.bad_rows)


@dataclass(frozen=True, kw_only=True)
class Suppress(FileFields, Command["Suppressed"]):
    """Send these addresses no more campaigns. No list undoes it."""

    words = "campaign suppress"

    emails: Annotated[tuple[str, ...], About(metavar="[EMAIL]...", positional=True)] = ()
    file: Annotated[Path | None, About("A list with a column email.")] = None
    skip_bad: SkipBad = False
    dry_run: DryRunField = False

    def check_values(self) -> None:
        if not (self.emails or self.file):
            raise Refusal("missing_value", advice="Give some addresses, or $file.")

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["No list or consent will undo it. Only an operator can."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Suppressed:
        from engine.campaigns.composing.lists import ListFile
        from engine.campaigns.consent.loading import suppress

        file = ListFile(self.file, self.read_options, self.skip_bad) if self.file else None
        return suppress(context_of(installation), self.emails, file, actor, dry_run=self.dry_run)

    def summary(self, result: Suppressed) -> str:
        return with_bad_rows(f"{result.new:,} {'would be ' if self.dry_run else ''}newly suppressed.", result.bad_rows)

    def needs_attention(self, result: Suppressed) -> bool:
        return bool(result.bad_rows)


@dataclass(frozen=True, kw_only=True)
class Unsuppress(Command["Lifted"]):
    """Lift a bounce, or an operator's own entry. A reader's refusal takes a later consent."""

    words = "campaign unsuppress"
    guarded_as = actions = (Guarded.UNSUPPRESS,)

    emails: Annotated[tuple[str, ...], About(metavar="EMAIL...", positional=True)]

    def preview(self, installation: BaseInstallation) -> list[str]:
        from engine.campaigns.consent.loading import liftable

        with installation.db.reading() as connection:
            found = liftable(connection, self.emails)
        return [*(f"{address}: {bar}" for address, bars in found.items() for bar in bars), "That is lifted."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Lifted:
        from engine.campaigns.consent.loading import unsuppress

        return unsuppress(context_of(installation), self.emails, actor)

    def summary(self, result: Lifted) -> str:
        refusing = ", ".join(result.still_unsubscribed)
        stays = f" The reader's own refusal of campaigns stands for {refusing}." if refusing else ""
        return f"Lifted for {result.addresses:,} {'address' if result.addresses == 1 else 'addresses'}.{stays}"


@dataclass(frozen=True, kw_only=True)
class ReadFeedback(Command[Mapping[str, int]]):
    """Read delivery reports, bounces and unsubscribe mails from .eml files, an mbox or a Maildir."""

    words = "campaign feedback"
    reason_is_optional = True

    paths: Annotated[tuple[Path, ...], About("Mails, an mbox or a folder.", "PATH...", positional=True)]

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["Each report updates its delivery. A dead address, a complaint or an unsubscribe is suppressed."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Mapping[str, int]:
        from engine.campaigns.feedback.files import read_paths

        return read_paths(context_of(installation), self.paths, actor)

    def summary(self, result: Mapping[str, int]) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in result.items())
