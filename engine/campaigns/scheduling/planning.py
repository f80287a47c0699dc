"""Creating a campaign, and changing what has not been sent."""

from contextlib import closing
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from itertools import islice
from pathlib import Path

from sqlalchemy import Connection, func, select

from engine import audit, jsontext
from engine.campaigns.commands import UpdateCampaign
from engine.campaigns.composing import addresses
from engine.campaigns.composing.lists import SAMPLE_LINK, Listing, Recipient, stage_list
from engine.campaigns.composing.template import MessageTemplate, TemplateRenderer
from engine.campaigns.context import MailContext, read_campaign
from engine.campaigns.queries.lookup import stage_of
from engine.campaigns.records import Campaign
from engine.campaigns.scheduling import mailings, replanning, timetable
from engine.campaigns.scheduling.timetable import When
from engine.campaigns.tables import LETTERS, campaigns, recipients, suppressions
from engine.clock.walltime import Firing
from engine.errors import Refusal
from engine.messaging.mail import Composer, Content
from engine.progress import Watcher, unwatched
from engine.store import bulk
from engine.store.clock import now
from engine.tabular.options import ReadOptions
from engine.tabular.spool import Spool
from engine.text import printable, quoted

FIRINGS_SHOWN = 5


@dataclass(frozen=True, slots=True)
class ListFile:
    path: Path
    options: ReadOptions


@dataclass(frozen=True, slots=True)
class Planned:
    name: str
    dry_run: bool
    recipients: int
    repeated: int
    suppressed: int
    zones: dict[str, int]
    firings: list[Firing]
    alignment: str
    sample_to: str
    sample: Content | None


@dataclass(frozen=True, slots=True)
class Changes:
    """The changes that an operator asks for in a campaign. None leaves a thing as it is."""

    subject: str | None = None
    bodies: tuple[str | None, str | None] | None = None
    recipients: ListFile | None = None
    zone: str | None = None
    at: str | None = None
    cron: str | None = None
    gap: str | None = None
    fold: str | None = None


def create(
    context: MailContext,
    name: str,
    template: MessageTemplate,
    file: ListFile,
    when: When,
    actor: audit.Actor,
    *,
    recipient_local: bool = False,
    dry_run: bool = False,
    watcher: Watcher = unwatched,
) -> Planned:
    if not 0 < len(name) <= 60 or printable(name).strip() != name or name == LETTERS:
        raise Refusal("bad_value", f"A campaign's name is one line of up to 60 characters, other than {LETTERS}.")
    when.schedule()
    if not (alignment := addresses.alignment(context.settings)).aligned:
        raise Refusal(
            "bad_config",
            f"{alignment.explanation}. Set mail.envelope_from, dkim_domain or relay_signs_as to its domain.",
        )
    Composer(context.config)
    with closing(Spool[Recipient]()) as spool:
        listing = stage_list(
            file.path, file.options, None if recipient_local else when.zone, TemplateRenderer(template), spool, watcher
        )
        with context.db.reading() if dry_run else context.changing(name) as connection:
            if connection.scalar(select(campaigns.c.id).where(campaigns.c.name == name)):
                raise Refusal(
                    "campaign_exists",
                    f"There is a campaign {quoted(name)} already. Pick another name, or use `vade campaign update`.",
                    campaign=name,
                )
            instant = now(connection)
            first = {place: timetable.first_firing(when, place, instant) for place in listing.by_zone}
            barred = sum(_count_suppressed(connection, batch) for batch in bulk.batches(spool))
            if not dry_run:
                settings = {
                    "name": name,
                    "version": 1,
                    "recipient_local": recipient_local,
                    "paused": False,
                    "cancelled": False,
                }
                campaign_id = bulk.insert_if_new(connection, campaigns, **settings, **asdict(template), **asdict(when))
                _store_list(connection, campaign_id, spool)
                for place, firing in first.items():
                    timetable.add_zone(connection, campaign_id, place, listing.by_zone[place], firing)
                audit.record(
                    connection, actor, "campaign create", name, **asdict(when), recipients=listing.by_zone.total()
                )
    return _planned(name, dry_run, listing, barred, when, instant, alignment.explanation)


def update(context: MailContext, name: str, changes: Changes, actor: audit.Actor, watcher: Watcher = unwatched) -> None:
    if changes == Changes():
        raise Refusal(
            "missing_value", "Nothing is to change.", advice="Give $subject, $body, $recipients, $at, $cron or $zone."
        )
    with context.db.reading() as connection:
        before = _changeable(connection, name)
    text, html = changes.bodies or (before.text, before.html)
    subject = before.subject if changes.subject is None else changes.subject
    template = MessageTemplate(subject=subject, text=text, html=html)
    timing = {key: value for key, value in asdict(changes).items() if key in When.__slots__ and value is not None}
    if ("at" in timing and before.cron) or ("cron" in timing and before.at):
        raise Refusal(
            "schedule_kind_fixed",
            "A campaign stays one-off or recurring. Cancel it, and create another.",
            campaign=name,
        )
    when = replace(timetable.when_of(before), **timing)
    when.schedule()
    with closing(Spool[Recipient]()) as spool:
        if file := changes.recipients:
            stage_list(
                file.path,
                file.options,
                None if before.recipient_local else when.zone,
                TemplateRenderer(template),
                spool,
                watcher,
            )
        else:
            _check_stored_list(context, before, TemplateRenderer(template))
        with context.changing(name) as connection:
            if _changeable(connection, name).version != before.version:
                raise Refusal(
                    "changed_meanwhile",
                    "The campaign was changed by someone else meanwhile. Look at it, and try again.",
                    campaign=name,
                )
            moved = when != timetable.when_of(before)
            if before.cron and (moved or file):
                mailings.open_overdue(connection, read_campaign(connection, name), context.late_after)
            values = {"version": before.version + 1, **asdict(template), **asdict(when)}
            connection.execute(campaigns.update().where(campaigns.c.id == before.id).values(values))
            if file:
                connection.execute(recipients.delete().where(recipients.c.campaign_id == before.id))
                _store_list(connection, before.id, spool)
                replanning.refresh_fields(connection, before, spool)
            elif not before.recipient_local and when.zone != before.zone:
                connection.execute(
                    recipients.update().where(recipients.c.campaign_id == before.id).values(zone=when.zone)
                )
            if file or moved:
                replanning.replan(connection, read_campaign(connection, name), moved=moved, relisted=bool(file))
            changed = [key for key, value in asdict(changes).items() if value is not None]
            audit.record(connection, actor, "campaign update", name, changed=changed, **timing)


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
    with context.db.reading() as connection:
        for email, fields in bulk.stream(
            connection, select(recipients.c.email, recipients.c.fields).where(recipients.c.campaign_id == campaign.id)
        ):
            try:
                writer.write(jsontext.loads(fields), SAMPLE_LINK, just_check=True)
            except ValueError as error:
                raise Refusal("bad_template", f"For {email}, {error}.", campaign=campaign.name) from None


def _store_list(connection: Connection, campaign_id: int, spool: Spool[Recipient]) -> None:
    for batch in bulk.batches(spool):
        bulk.insert(
            connection, recipients, ("campaign_id", *Recipient._fields), [(campaign_id, *each) for each in batch]
        )
    bulk.refresh_statistics(connection, recipients)


def _count_suppressed(connection: Connection, batch: list[Recipient]) -> int:
    listed = bulk.among(connection, suppressions.c.address, [each.address for each in batch])
    return connection.scalar(select(func.count(suppressions.c.address.distinct())).where(listed)) or 0


def _planned(
    name: str, dry_run: bool, listing: Listing, barred: int, when: When, instant: datetime, alignment: str
) -> Planned:
    firings = [
        firing for place in listing.by_zone for firing in islice(when.schedule(place).after(instant), FIRINGS_SHOWN)
    ]
    firings = sorted(firings, key=lambda firing: (firing.instant, firing.zone))[
        : max(FIRINGS_SHOWN, len(listing.by_zone))
    ]
    return Planned(
        name=name,
        dry_run=dry_run,
        recipients=listing.by_zone.total(),
        repeated=listing.repeated,
        suppressed=barred,
        zones=dict(sorted(listing.by_zone.items())),
        firings=firings,
        alignment=alignment,
        sample_to=listing.sample_to,
        sample=listing.sample,
    )
