"""Creating a campaign, and changing what has not been sent."""

from collections import Counter
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from itertools import islice
from pathlib import Path

from sqlalchemy import Connection, func, select, text

from engine import audit, jsontext
from engine.campaigns import addresses, mailings, timetable
from engine.campaigns.lists import SAMPLE_LINK, Listing, Recipient, stage_list
from engine.campaigns.lookup import stage_of
from engine.campaigns.post import Campaign, Post, read_campaign
from engine.campaigns.tables import (
    LETTERS,
    PENDING,
    Stage,
    campaign_zones,
    campaigns,
    deliveries,
    recipients,
    suppressions,
)
from engine.campaigns.tables import mailings as mailings_table
from engine.campaigns.timetable import When
from engine.campaigns.wording import Wording, Writer
from engine.clock.walltime import Firing, utc_text
from engine.errors import Refusal
from engine.messaging.mail import Composer, Content
from engine.progress import Watcher, unwatched
from engine.store import bulk
from engine.store.database import now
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
    """None leaves a thing as it is."""

    subject: str | None = None
    bodies: tuple[str | None, str | None] | None = None
    recipients: ListFile | None = None
    zone: str | None = None
    at: str | None = None
    cron: str | None = None
    gap: str | None = None
    fold: str | None = None


def create(
    post: Post,
    name: str,
    wording: Wording,
    file: ListFile,
    when: When,
    warrant: audit.Warrant,
    *,
    recipient_local: bool = False,
    dry_run: bool = False,
    watcher: Watcher = unwatched,
) -> Planned:
    if not 0 < len(name) <= 60 or printable(name).strip() != name or name == LETTERS:
        raise Refusal(f"A campaign's name is one line of up to 60 characters, other than {LETTERS}.")
    when.schedule()
    if not (alignment := addresses.alignment(post.settings)).aligned:
        raise Refusal(f"{alignment.explanation}. Set mail.envelope_from, dkim_domain or relay_signs_as to its domain.")
    Composer(post.config)
    with closing(Spool[Recipient]()) as spool:
        listing = stage_list(
            file.path, file.options, None if recipient_local else when.zone, Writer(wording), spool, watcher
        )
        with post.db.reading() if dry_run else post.changing(name) as connection:
            if connection.scalar(select(campaigns.c.id).where(campaigns.c.name == name)):
                raise Refusal(
                    f"There is a campaign {quoted(name)} already. Pick another name, or use `vade campaign update`."
                )
            instant = now(connection)
            first = {place: _first_firing(when, place, instant) for place in listing.by_zone}
            barred = sum(_count_suppressed(connection, batch) for batch in bulk.batches(spool))
            if not dry_run:
                settings = {
                    "name": name,
                    "version": 1,
                    "recipient_local": recipient_local,
                    "paused": False,
                    "cancelled": False,
                }
                campaign_id = bulk.insert_if_new(connection, campaigns, **settings, **asdict(wording), **asdict(when))
                _store_list(connection, campaign_id, spool)
                for place, firing in first.items():
                    _add_zone(connection, campaign_id, place, listing.by_zone[place], firing)
                audit.record(
                    connection, warrant, "campaign create", name, **asdict(when), recipients=listing.by_zone.total()
                )
    return _planned(name, dry_run, listing, barred, when, instant, alignment.explanation)


def update(post: Post, name: str, changes: Changes, warrant: audit.Warrant, watcher: Watcher = unwatched) -> None:
    if changes == Changes():
        raise Refusal("Nothing is to change. Give --subject, --body, --recipients, --at, --cron or --zone.")
    with post.db.reading() as connection:
        before = _changeable(connection, name)
    wording = Wording(
        before.subject if changes.subject is None else changes.subject, *(changes.bodies or (before.text, before.html))
    )
    timing = {key: value for key, value in asdict(changes).items() if key in When.__slots__ and value is not None}
    if ("at" in timing and before.cron) or ("cron" in timing and before.at):
        raise Refusal("A campaign stays one-off or recurring. Cancel it, and create another.")
    when = replace(timetable.when_of(before), **timing)
    when.schedule()
    with closing(Spool[Recipient]()) as spool:
        if file := changes.recipients:
            stage_list(
                file.path, file.options, None if before.recipient_local else when.zone, Writer(wording), spool, watcher
            )
        else:
            _check_stored_list(post, before, Writer(wording))
        with post.changing(name) as connection:
            if _changeable(connection, name).version != before.version:
                raise Refusal("The campaign was changed by someone else meanwhile. Look at it, and try again.")
            values = {"version": before.version + 1, **asdict(wording), **asdict(when)}
            connection.execute(campaigns.update().where(campaigns.c.id == before.id).values(values))
            if file:
                connection.execute(recipients.delete().where(recipients.c.campaign_id == before.id))
                _store_list(connection, before.id, spool)
            elif not before.recipient_local and when.zone != before.zone:
                connection.execute(
                    recipients.update().where(recipients.c.campaign_id == before.id).values(zone=when.zone)
                )
            if file or timing:
                _replan(post, connection, read_campaign(connection, name), moved=bool(timing), relisted=bool(file))
            changed = [key for key, value in asdict(changes).items() if value is not None]
            audit.record(connection, warrant, "campaign update", name, changed=changed, **timing)


def _changeable(connection: Connection, name: str) -> Campaign:
    campaign = read_campaign(connection, name)
    if name == LETTERS or stage_of(connection, campaign) in (Stage.FINISHED, Stage.CANCELLED):
        raise Refusal(f"{name} has nothing left that can be changed. Create a new campaign.")
    return campaign


def _check_stored_list(post: Post, campaign: Campaign, writer: Writer) -> None:
    with post.db.reading() as connection:
        for email, fields in bulk.stream(
            connection, select(recipients.c.email, recipients.c.fields).where(recipients.c.campaign_id == campaign.id)
        ):
            try:
                writer.write(jsontext.loads(fields), SAMPLE_LINK, just_check=True)
            except ValueError as error:
                raise Refusal(f"For {email}, {error}.") from None


def _replan(post: Post, connection: Connection, campaign: Campaign, *, moved: bool, relisted: bool) -> None:
    """A one-off campaign's new time takes over all that is unsent. A recurring one's is for occurrences to come."""
    when, instant, once = timetable.when_of(campaign), now(connection), campaign.at is not None
    ours = mailings_table.c.campaign_id == campaign.id
    stages = [Stage.HELD, Stage.SENDING, *[Stage.FINISHED] * once]
    begun = (
        connection.execute(select(mailings_table).where(ours, mailings_table.c.stage.in_(stages))).all()
        if once or relisted
        else []
    )
    for mailing in begun:
        connection.execute(
            deliveries.delete().where(deliveries.c.mailing_id == mailing.id, text(PENDING), ~deliveries.c.started)
        )
    for mailing in begun:
        if once and moved:
            connection.execute(deliveries.delete().where(deliveries.c.mailing_id == mailing.id, text(PENDING)))
            mailings.recount(connection, mailing.id)
            mailings.set_stage(connection, mailing, Stage.CANCELLED)
        else:
            mailings.list_batch(connection, campaign, mailing, None)
            if mailing.stage == Stage.FINISHED:  # newcomers to a zone that has had its turn go now, or are held as late
                mailings.set_stage(connection, mailing, Stage.SENDING)
    unsent = select(recipients.c.zone, func.count()).where(recipients.c.campaign_id == campaign.id)
    unsent = unsent.where(~mailings.has_had_it(campaign, None)) if once else unsent
    by_zone = Counter({place: count for place, count in connection.execute(unsent.group_by(recipients.c.zone))})
    removed = campaign_zones.delete().where(campaign_zones.c.campaign_id == campaign.id).returning(campaign_zones)
    stored = {row.zone: row for row in connection.execute(removed).all() if row.next_due_at and not moved}
    for place, count in by_zone.items():
        firing = timetable.stored_firing(stored[place]) if place in stored else _first_firing(when, place, instant)
        _add_zone(connection, campaign.id, place, count, firing)


def _first_firing(when: When, place: str, instant: datetime) -> Firing:
    schedule = when.schedule(place)
    if firing := next(schedule.after(instant), None):
        return firing
    if past := next(schedule.after(instant.replace(year=1900, day=1)), None):
        raise Refusal(f"{when.at} in {place} is {utc_text(past.instant)}, which has passed: it is {utc_text(instant)}.")
    raise Refusal(
        f"The clocks skip {when.at} in {place}, so it would never go. Pick another time, or --gap next_valid."
    )


def _store_list(connection: Connection, campaign_id: int, spool: Spool[Recipient]) -> None:
    for batch in bulk.batches(spool):
        bulk.insert(
            connection, recipients, ("campaign_id", *Recipient._fields), [(campaign_id, *each) for each in batch]
        )
    bulk.refresh_statistics(connection, recipients)


def _add_zone(connection: Connection, campaign_id: int, place: str, count: int, firing: Firing) -> None:
    row = {"campaign_id": campaign_id, "zone": place, "recipients": count}
    connection.execute(campaign_zones.insert().values(row | timetable.next_columns(firing)))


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
    counts = listing.by_zone.total(), listing.repeated, barred
    return Planned(
        name,
        dry_run,
        *counts,
        dict(sorted(listing.by_zone.items())),
        firings,
        alignment,
        listing.sample_to,
        listing.sample,
    )
