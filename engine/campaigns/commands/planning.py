"""Creating a campaign, changing it, and sending a sample of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from engine.campaigns.commands.fields import Name, SkipBad, context_of, if_over, is_letters, with_bad_rows
from engine.command import Command, fields_of
from engine.errors import Refusal
from engine.parameters import About, DryRunField
from engine.progress import RunControl
from engine.tabular.file_fields import Constants, FileFields
from engine.text import counted

if TYPE_CHECKING:
    from engine.audit import Actor
    from engine.campaigns.composing.lists import ListFile, ListReport
    from engine.campaigns.queries.lookup import CampaignSummary
    from engine.campaigns.scheduling.planning import FromBook, Planned
    from engine.job import BaseInstallation

_GAP, _FOLD = About("For a wall time that the clocks skip."), About("For a wall time that the clocks repeat.")


@dataclass(frozen=True, kw_only=True)
class _CampaignFields(FileFields):
    """The fields that creating and updating have in common."""

    recipients: Annotated[Path | None, About("CSV or xlsx, with a column email.")] = None
    from_book: Annotated[str | None, About("Or holders, such as product=term,arrears=yes or all.", "FILTER")] = None
    at: Annotated[str | None, About('Once, such as "2027-01-04 09:00".', "WALL")] = None
    cron: Annotated[str | None, About('Five fields, such as "0 9 * * 1-5".', "EXPR")] = None
    now: Annotated[bool, About("Once, as soon as an engine sees it.")] = False
    html: Annotated[Path | None, About("An HTML version, beside a text body.")] = None
    attach: Annotated[tuple[Path, ...], About("A file for everyone; repeatable.")] = ()
    from_: Annotated[str | None, About("A sender other than the config's.", "MAILBOX")] = None
    reply_to: Annotated[str | None, About("Where replies go.", "MAILBOX")] = None
    skip_bad: SkipBad = False
    set: Constants = field(default_factory=dict)

    def _check_choices(self) -> None:
        if self.recipients and self.from_book is not None:
            raise Refusal("conflicting_options", advice="Give either $recipients or $from_book.")
        if self.now and (self.at or self.cron):
            raise Refusal("conflicting_options", advice="$now goes with neither $at nor $cron.")

    def _source(self) -> ListFile | FromBook | None:
        from engine.campaigns.composing.lists import ListFile
        from engine.campaigns.scheduling.planning import FromBook

        if self.recipients:
            return ListFile(self.recipients, self.read_options, self.skip_bad)
        return None if self.from_book is None else FromBook(self.from_book)


@dataclass(frozen=True, kw_only=True)
class CreateCampaign(_CampaignFields, Command["Planned"]):
    """Schedule a campaign, once every recipient's message has been checked."""

    words = "campaign create"
    reason_is_optional = shows_progress = True

    name: Name
    subject: Annotated[str, About("A Jinja template over the list's columns.", "TEXT")]
    body: Annotated[Path, About("A template in a file; HTML if its name ends in .html.")]
    zone: Annotated[str | None, About("An IANA zone, such as Europe/Istanbul.")] = None
    recipient_local: Annotated[bool, About("At that time in each row's zone.")] = False
    gap: Annotated[Literal["next_valid", "skip"], _GAP] = "next_valid"
    fold: Annotated[Literal["first", "second"], _FOLD] = "first"
    dry_run: DryRunField = False

    def check_values(self) -> None:
        self._check_choices()
        if not self.recipients and self.from_book is None:
            raise Refusal("missing_value", advice="Give $recipients or $from_book.")
        if not (self.now or self.at or self.cron):
            raise Refusal("missing_value", advice="Give $at, $cron or $now.")
        if not (self.now or self.zone):
            raise Refusal("missing_value", advice="Give $zone, such as Europe/Istanbul: a wall time needs one.")
        if self.now and self.recipient_local:
            raise Refusal("conflicting_options", advice="$recipient_local needs a wall time, so not $now.")

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["Nothing is scheduled unless every recipient's message can be made."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Planned:
        from engine.campaigns.composing.addresses import mailbox
        from engine.campaigns.composing.files import read_attachments, read_bodies
        from engine.campaigns.scheduling import planning
        from engine.campaigns.scheduling.timetable import When
        from engine.clock.zones import zone

        context, source = context_of(installation), self._source()
        assert source
        draft = planning.Draft(
            subject=self.subject,
            bodies=read_bodies(self.body, self.html),
            attachments=read_attachments(self.attach),
            sender=self.from_ and mailbox(self.from_),
            reply_to=self.reply_to and mailbox(self.reply_to),
        )
        place = zone(self.zone or installation.config.business.zone).key
        return planning.create(
            context,
            self.name,
            draft,
            source,
            When(zone=place, at=self.at, cron=self.cron, gap=self.gap, fold=self.fold),
            actor,
            at_once=self.now,
            recipient_local=self.recipient_local,
            dry_run=self.dry_run,
            watcher=control.watcher,
        )

    def summary(self, result: Planned) -> str:
        verb, as_of = "would be" if self.dry_run else "is", ", as the book is now" if self.from_book else ""
        barred = f"; {result.suppressed:,} suppressed" if result.suppressed else ""
        said = f"{self.name} {verb} scheduled for {counted(result.recipients, 'recipient')}{as_of}"
        return with_bad_rows(f"{said}{_not_listed(result)}{barred}.", result.bad_rows)

    def document(self, result: Planned) -> object:
        firings = [
            {"utc": each.instant, "local": each.local, "zone": each.zone, "recipients": result.zones[each.zone]}
            for each in result.firings
        ]
        return fields_of(result) | {"firings": firings}

    def needs_attention(self, result: Planned) -> bool:
        return bool(result.bad_rows)


class Updated(NamedTuple):
    campaign: CampaignSummary
    listing: ListReport | None


@dataclass(frozen=True, kw_only=True)
class UpdateCampaign(_CampaignFields, Command[Updated]):
    """Change the list, text or time of what has not been sent."""

    words = "campaign update"
    shows_progress = True

    name: Name
    subject: Annotated[str | None, About("A new subject.", "TEXT")] = None
    body: Annotated[Path | None, About("A file with a new body.")] = None
    zone: Annotated[str | None, About("A new IANA zone.")] = None
    gap: Annotated[Literal["next_valid", "skip"] | None, _GAP] = None
    fold: Annotated[Literal["first", "second"] | None, _FOLD] = None
    detach: Annotated[bool, About("Take its attachments off.")] = False

    def check_values(self) -> None:
        self._check_choices()
        if self.html and not self.body:
            raise Refusal(
                "conflicting_options", advice="$html goes with $body, so that the two versions cannot drift apart."
            )

    def why_not(self, stage: str) -> str | None:
        return "letters have no list, text or time to change" if is_letters(self.name) else if_over(stage)

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["It applies to all that is unsent. What is not given stays as it is."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Updated:
        from engine.campaigns.composing.addresses import mailbox
        from engine.campaigns.composing.files import read_attachments, read_bodies
        from engine.campaigns.queries.lookup import campaign_detail
        from engine.campaigns.scheduling import planning
        from engine.clock.zones import zone

        changes = planning.Changes(
            subject=self.subject,
            bodies=read_bodies(self.body, self.html) if self.body else None,
            attachments=read_attachments(self.attach) if self.attach or self.detach else None,
            sender=self.from_ and mailbox(self.from_),
            reply_to=self.reply_to and mailbox(self.reply_to),
            recipients=self._source(),
            zone=self.zone and zone(self.zone).key,
            at=self.at,
            at_once=self.now or None,
            cron=self.cron,
            gap=self.gap,
            fold=self.fold,
        )
        listing = planning.update(context_of(installation), self.name, changes, actor, control.watcher)
        return Updated(campaign_detail(context_of(installation), self.name).campaign, listing)

    def summary(self, result: Updated) -> str:
        campaign, listing = result
        local, utc = campaign.send_at_local, campaign.send_at_utc
        when = f", for {local.isoformat(timespec='seconds')} ({utc:%Y-%m-%dT%H:%M:%SZ})" if local and utc else ""
        said = f"{self.name} is updated. It is {campaign.state}{when}."
        if listing is None:
            return said
        listed = f"It has {counted(listing.by_zone.total(), 'recipient')}{_not_listed(listing)}."
        return with_bad_rows(f"{said} {listed}", listing.bad_rows)

    def document(self, result: Updated) -> object:
        counts = ("repeated", "marked_gone", "without_address", "bad_rows") if result.listing else ()
        return fields_of(result.campaign) | {name: getattr(result.listing, name) for name in counts}

    def needs_attention(self, result: Updated) -> bool:
        return bool(result.listing and result.listing.bad_rows)


@dataclass(frozen=True, kw_only=True)
class SendSample(Command[str]):
    """Send one sample now. It counts as no delivery."""

    words = "campaign test"
    reason_is_optional = True

    name: Name
    to: Annotated[str, About("An address of your own.", "EMAIL")]

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["One sample goes now. It counts as no delivery, but its link really unsubscribes that address."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> str:
        from engine.campaigns.composing.messages import send_test

        return send_test(context_of(installation), self.name, self.to, actor)

    def summary(self, result: str) -> str:
        return f"The relay accepted the sample: {result}"


def _not_listed(found: Planned | ListReport) -> str:
    counts = {
        "repeated, counted once": found.repeated,
        "left out by their status": found.marked_gone,
        "left out for a policy with no address": found.without_address,
    }
    return "".join(f"; {count:,} {what}" for what, count in counts.items() if count)
