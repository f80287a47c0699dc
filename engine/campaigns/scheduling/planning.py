"""Creating a campaign, and changing what has not been sent."""

from contextlib import closing
from dataclasses import asdict, dataclass, fields, replace
from datetime import datetime
from itertools import islice
from typing import Any

from sqlalchemy import Connection, func, select

from engine import audit, jsontext
from engine.campaigns.commands.planning import UpdateCampaign
from engine.campaigns.composing import addresses
from engine.campaigns.composing.files import Bodies, check_size, store_enclosures, stored_enclosures
from engine.campaigns.composing.holders import specimen_fields, stage_holders
from engine.campaigns.composing.lists import SAMPLE_LINK, ListFile, ListReport, Recipient, stage_list
from engine.campaigns.composing.template import MessageTemplate, TemplateRenderer
from engine.campaigns.context import MailContext, read_campaign
from engine.campaigns.queries.lookup import stage_of
from engine.campaigns.records import Campaign
from engine.campaigns.scheduling import mailings, replanning, timetable
from engine.campaigns.scheduling.timetable import When
from engine.campaigns.tables import LETTERS, campaigns, recipients, suppressions
from engine.clock.walltime import Firing
from engine.errors import Refusal
from engine.messaging.mail import Composer, Content, Enclosure
from engine.progress import Watcher, unwatched
from engine.store import bulk
from engine.store.clock import now
from engine.tabular.spool import Spool
from engine.text import printable, quoted

FIRINGS_SHOWN = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class Draft:
    """What a campaign says, and who it is from if not the configured sender."""

    subject: str
    bodies: Bodies
    attachments: tuple[Enclosure, ...] = ()
    sender: str | None = None
    reply_to: str | None = None

    @property
    def template(self) -> MessageTemplate:
        return MessageTemplate(subject=self.subject, text=self.bodies.text, html=self.bodies.html)

    @property
    def enclosures(self) -> tuple[Enclosure, ...]:
        return self.bodies.pictures + self.attachments

    @property
    def columns(self) -> dict[str, object]:
        return asdict(self.template) | {"sender": self.sender, "reply_to": self.reply_to}


@dataclass(frozen=True, slots=True)
class FromBook:
    """Recipients who are taken from the policies at each occurrence, by a filter."""

    wanted: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Planned:
    name: str
    dry_run: bool
    recipients: int
    repeated: int
    suppressed: int
    marked_gone: int
    without_address: int
    bad_rows: list[str]
    zones: dict[str, int]
    firings: list[Firing]
    alignment: str
    enclosures: list[str]
    sample_to: str
    sample: Content | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Changes:
    """The changes that an operator asks for in a campaign. None leaves a thing as it is."""

    subject: str | None = None
    bodies: Bodies | None = None
    attachments: tuple[Enclosure, ...] | None = None
    sender: str | None = None
    reply_to: str | None = None
    recipients: ListFile | FromBook | None = None
    zone: str | None = None
    at: str | None = None
    at_once: bool | None = None
    cron: str | None = None
    gap: str | None = None
    fold: str | None = None

    @property
    def given(self) -> dict[str, Any]:
        return {each.name: value for each in fields(self) if (value := getattr(self, each.name)) is not None}


def create(
    context: MailContext,
    name: str,
    draft: Draft,
    source: ListFile | FromBook,
    when: When,
    actor: audit.Actor,
    *,
    at_once: bool = False,
    recipient_local: bool = False,
    dry_run: bool = False,
    watcher: Watcher = unwatched,
) -> Planned:
    """Checks and schedules a campaign. With `at_once`, `when` gives only the zone."""
    if not 0 < len(name) <= 60 or printable(name).strip() != name or name == LETTERS:
        raise Refusal("bad_value", f"A campaign's name is one line of up to 60 characters, other than {LETTERS}.")
    if not at_once:
        when.schedule()
    if context.config.business.production and (fault := context.unsubscribing_fault):
        raise Refusal("no_unsubscribing", f"This is production, and readers could not unsubscribe: {fault}.")
    _check_draft(context, draft)
    Composer(context.config)
    with closing(Spool[Recipient]()) as spool:
        listing = _stage(context, source, None if recipient_local else when.zone, draft, spool, watcher)
        with context.db.reading() if dry_run else context.changing(name) as connection:
            if connection.scalar(select(campaigns.c.id).where(campaigns.c.name == name)):
                raise Refusal(
                    "campaign_exists",
                    f"There is a campaign {quoted(name)} already. Pick another name, or use `vade campaign update`.",
                    campaign=name,
                )
            when, since = when.at_once(now(connection)) if at_once else (when, now(connection))
            first = {place: timetable.first_firing(when, place, since) for place in listing.by_zone}
            barred = sum(_count_suppressed(connection, batch) for batch in bulk.batches(spool))
            if not dry_run:
                wanted = source.wanted if isinstance(source, FromBook) else None
                settings = {"name": name, "version": 1, "recipient_local": recipient_local, "from_book": wanted}
                settings |= {"paused": False, "cancelled": False}
                campaign_id = bulk.insert_if_new(connection, campaigns, **settings, **draft.columns, **asdict(when))
                store_enclosures(connection, campaign_id, draft.enclosures)
                count = mailings.store_list(connection, campaign_id, spool)
                for place, firing in first.items():
                    timetable.add_zone(connection, campaign_id, place, listing.by_zone[place], firing)
                audit.record(
                    connection, actor, "campaign create", name, **asdict(when), recipients=count, from_book=wanted
                )
    return Planned(
        name=name,
        dry_run=dry_run,
        recipients=listing.by_zone.total(),
        repeated=listing.repeated,
        suppressed=barred,
        marked_gone=listing.marked_gone,
        without_address=listing.without_address,
        bad_rows=listing.bad_rows,
        zones=dict(sorted(listing.by_zone.items())),
        firings=_first_firings(when, list(listing.by_zone), since),
        alignment=addresses.alignment(context.settings, draft.sender).explanation,
        enclosures=[each.name for each in draft.enclosures],
        sample_to=listing.sample_to,
        sample=listing.sample,
    )


def update(
    context: MailContext, name: str, changes: Changes, actor: audit.Actor, watcher: Watcher = unwatched
) -> ListReport | None:
    """Changes what has not been sent, and returns what came of reading the new recipients, if there are any."""
    if not (given := changes.given):
        raise Refusal(
            "missing_value", "Nothing is to change.", advice="Give $subject, $body, $recipients, $at, $cron or $zone."
        )
    with context.db.reading() as connection:
        before = _changeable(connection, name)
        draft = replace(_draft_of(connection, before), **{key: given[key] for key in given if key in Draft.__slots__})
    _check_fits(before, changes)
    _check_draft(context, draft)
    timing = {key: value for key, value in given.items() if key in When.__slots__}
    when, source, listing = replace(timetable.when_of(before), **timing), changes.recipients, None
    when.schedule()
    with closing(Spool[Recipient]()) as spool:
        if source:
            listing = _stage(context, source, None if before.recipient_local else when.zone, draft, spool, watcher)
        else:
            _check_stored_list(context, before, TemplateRenderer(draft.template))
        with context.changing(name) as connection:
            if _changeable(connection, name).version != before.version:
                raise Refusal(
                    "changed_meanwhile",
                    "The campaign was changed by someone else meanwhile. Look at it, and try again.",
                    campaign=name,
                )
            when, since = when.at_once(now(connection)) if changes.at_once else (when, now(connection))
            moved = when != timetable.when_of(before)
            if before.cron and (moved or source):
                mailings.open_overdue(connection, read_campaign(connection, name), context.late_after)
            values = {"version": before.version + 1, **draft.columns, **asdict(when)}
            if source:
                values["from_book"] = source.wanted if isinstance(source, FromBook) else None
                mailings.store_list(connection, before.id, spool)
                replanning.refresh_fields(connection, before, spool)
            elif not before.recipient_local and when.zone != before.zone:
                connection.execute(
                    recipients.update().where(recipients.c.campaign_id == before.id).values(zone=when.zone)
                )
            connection.execute(campaigns.update().where(campaigns.c.id == before.id).values(values))
            store_enclosures(connection, before.id, draft.enclosures)
            if source or moved:
                after = read_campaign(connection, name)
                replanning.replan(connection, after, moved=moved, relisted=bool(source), since=since)
            audit.record(connection, actor, "campaign update", name, changed=list(given), **timing)
    return listing


def _stage(
    context: MailContext,
    source: ListFile | FromBook,
    only_zone: str | None,
    draft: Draft,
    spool: Spool[Recipient],
    watcher: Watcher,
) -> ListReport:
    writer = TemplateRenderer(draft.template)
    if isinstance(source, ListFile):
        return stage_list(source, only_zone, writer, spool, watcher)
    if only_zone is None:
        raise Refusal(
            "conflicting_options",
            "The book has no zone for each holder.",
            advice="Make one campaign for each jurisdiction, with $from_book jurisdiction=NAME and its $zone.",
        )
    return stage_holders(context, source.wanted, only_zone, writer, spool)


def _check_draft(context: MailContext, draft: Draft) -> None:
    check_size(draft.enclosures)
    if not (alignment := addresses.alignment(context.settings, draft.sender)).aligned:
        raise Refusal(
            "bad_config",
            f"{alignment.explanation}. Set mail.envelope_from, dkim_domain or relay_signs_as to its domain.",
        )


def _check_fits(campaign: Campaign, changes: Changes) -> None:
    if ((changes.at or changes.at_once) and campaign.cron) or (changes.cron and campaign.at):
        raise Refusal(
            "schedule_kind_fixed",
            "A campaign stays one-off or recurring. Cancel it, and create another.",
            campaign=campaign.name,
        )
    if changes.at_once and campaign.recipient_local:
        raise Refusal("conflicting_options", "It goes at a wall time in each recipient's zone.", advice="Give $at.")


def _draft_of(connection: Connection, campaign: Campaign) -> Draft:
    enclosures = stored_enclosures(connection, campaign.id)
    return Draft(
        subject=campaign.subject,
        bodies=Bodies(
            text=campaign.text, html=campaign.html, pictures=tuple(each for each in enclosures if each.content_id)
        ),
        attachments=tuple(each for each in enclosures if not each.content_id),
        sender=campaign.sender,
        reply_to=campaign.reply_to,
    )


def _changeable(connection: Connection, name: str) -> Campaign:
    campaign = read_campaign(connection, name)
    if UpdateCampaign(name=name).why_not(stage := stage_of(connection, campaign)):
        raise Refusal(
            "wrong_campaign_state",
            f"{name} has nothing left that can be changed. Create a new campaign.",
            campaign=name,
            state=stage,
        )
    return campaign


def _check_stored_list(context: MailContext, campaign: Campaign, writer: TemplateRenderer) -> None:
    def check(whose: str, values: str) -> None:
        try:
            writer.write(jsontext.loads(values), SAMPLE_LINK, just_check=True)
        except ValueError as error:
            raise Refusal("bad_template", f"For {whose}, {error}.", campaign=campaign.name) from None

    email = None
    with context.db.reading() as connection:
        listed = select(recipients.c.email, recipients.c.fields).where(recipients.c.campaign_id == campaign.id)
        for email, values in bulk.stream(connection, listed):
            check(email, values)
    if email is None and campaign.from_book:
        check("a made-up holder", jsontext.dumps(specimen_fields(context)))


def _count_suppressed(connection: Connection, batch: list[Recipient]) -> int:
    listed = bulk.among(connection, suppressions.c.address, [each.address for each in batch])
    return connection.scalar(select(func.count(suppressions.c.address.distinct())).where(listed)) or 0


def _first_firings(when: When, zones: list[str], since: datetime) -> list[Firing]:
    firings = [firing for place in zones for firing in islice(when.schedule(place).after(since), FIRINGS_SHOWN)]
    return sorted(firings, key=lambda firing: (firing.instant, firing.zone))[: max(FIRINGS_SHOWN, len(zones))]
