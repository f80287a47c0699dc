"""Campaigns as an operator sees them. Scheduled, started, accepted and delivered are separate counts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, exists, func, or_, select, text

from engine.campaigns.composing import addresses
from engine.campaigns.context import MailContext, read_campaign
from engine.campaigns.records import HEADINGS, CampaignHeading, heading_from
from engine.campaigns.scheduling import timetable
from engine.campaigns.tables import (
    EVERY_DELIVERY,
    OPEN,
    DeliveryState,
    MailingStage,
    campaign_files,
    campaign_zones,
    campaigns,
    mailings,
)
from engine.clock.zones import zone
from engine.store.clock import now
from engine.store.paging import AnyRow, Listing, QueryListing

_OCCURRENCES_SHOWN = 50


@dataclass(frozen=True, slots=True)
class Counts:
    """How many of a campaign's recipients have reached each stage.

    `delivered` and `bounced` are None while no reports are collected.
    """

    scheduled: int
    started: int
    accepted: int
    delivered: int | None
    bounced: int | None
    failed: int
    unknown: int
    suppressed: int


@dataclass(frozen=True, slots=True)
class OccurrenceView:
    id: int
    occurrence: str
    zone: str
    due_at: datetime
    state: str
    recipients: int
    is_listed: bool
    """It has deliveries."""


@dataclass(frozen=True, slots=True)
class CampaignSummary:
    """A campaign as a list of campaigns shows it.

    The times are the next occurrence's, or the last one's if there is no next.
    """

    id: int
    name: str
    state: MailingStage
    zone: str
    send_at_utc: datetime | None
    send_at_local: datetime | None
    seconds_until_due: int | None
    held_seconds: int | None
    """How late its oldest held occurrence is."""
    schedule: str
    recipient_local: bool
    subject: str
    sender: str | None
    """None for the configured one."""
    reply_to: str | None
    from_book: str | None
    refusing: str | None
    """The relay's reply, while it is being waited out as an outage."""


@dataclass(frozen=True, slots=True)
class CampaignDetail:
    campaign: CampaignSummary
    counts: Counts
    occurrences: list[OccurrenceView]
    alignment: addresses.Alignment
    enclosures: list[str]


def stage_of(connection: Connection, campaign: CampaignHeading) -> MailingStage:
    if campaign.cancelled or campaign.paused:
        return MailingStage.CANCELLED if campaign.cancelled else MailingStage.PAUSED
    open_stages = set(
        connection.scalars(select(mailings.c.stage).where(mailings.c.campaign_id == campaign.id, text(OPEN)).distinct())
    )
    if open_stages:
        return MailingStage.HELD if MailingStage.HELD in open_stages else MailingStage.SENDING
    to_come = connection.execute(timetable.UPCOMING.where(campaign_zones.c.campaign_id == campaign.id).limit(1)).first()
    return MailingStage.SCHEDULED if to_come else MailingStage.FINISHED


def listed(context: MailContext, words: str) -> Listing[CampaignSummary]:
    """The campaigns whose names contain `words`, newest first."""

    def records(connection: Connection, rows: list[AnyRow]) -> list[CampaignSummary]:
        instant = now(connection)
        return [summary(connection, heading_from(row), instant) for row in rows]

    query = HEADINGS.where(campaigns.c.name.icontains(words, autoescape=True)) if words else HEADINGS
    return QueryListing(context.db, query, campaigns.c.id, records, descending=True)


def campaign_detail(context: MailContext, name: str) -> CampaignDetail:
    with context.db.reading() as connection:
        campaign = read_campaign(connection, name)
        wanted = mailings.c["id", "wall", "zone", "due_at", "stage", "total"]
        latest = (
            select(
                *wanted,
                or_(*(exists().where(each.c.mailing_id == mailings.c.id) for each in EVERY_DELIVERY)).label(
                    "is_listed"
                ),
            )
            .where(mailings.c.campaign_id == campaign.id)
            .order_by(mailings.c.due_at.desc(), mailings.c.id.desc())
        )
        found = [
            OccurrenceView(
                id=row.id,
                occurrence=row.wall,
                zone=row.zone,
                due_at=row.due_at,
                state=row.stage,
                recipients=row.total,
                is_listed=row.is_listed,
            )
            for row in connection.execute(latest.limit(_OCCURRENCES_SHOWN))
        ]
        files = select(campaign_files.c.name).where(campaign_files.c.campaign_id == campaign.id)
        return CampaignDetail(
            campaign=summary(connection, campaign, now(connection)),
            counts=_counts(context, connection, campaign.id, recurring=bool(campaign.cron)),
            occurrences=found,
            alignment=addresses.alignment(context.settings, campaign.sender),
            enclosures=list(connection.scalars(files.order_by(campaign_files.c.place))),
        )


def recent_counts(context: MailContext, connection: Connection, instant: datetime) -> dict[str, Counts]:
    """Returns the counts of each campaign that is to come, is open, or was active in the last week."""
    recent = select(mailings.c.campaign_id).where(or_(text(OPEN), mailings.c.active_at > instant - timedelta(days=7)))
    to_come = select(campaign_zones.c.campaign_id).where(campaign_zones.c.next_due_at.is_not(None))
    query = select(*campaigns.c["id", "name", "cron"]).where(campaigns.c.id.in_(recent.union(to_come)))
    return {
        row.name: _counts(context, connection, row.id, recurring=bool(row.cron))
        for row in connection.execute(query).all()
    }


def summary(connection: Connection, campaign: CampaignHeading, instant: datetime) -> CampaignSummary:
    upcoming = select(campaign_zones.c.next_due_at, campaign_zones.c.zone).where(
        campaign_zones.c.campaign_id == campaign.id
    )
    upcoming = upcoming.where(campaign_zones.c.next_due_at.is_not(None)).order_by(campaign_zones.c.next_due_at)
    last = (
        select(mailings.c.due_at, mailings.c.zone)
        .where(mailings.c.campaign_id == campaign.id)
        .order_by(mailings.c.due_at.desc())
    )
    due_at, place = (
        connection.execute(upcoming.limit(1)).first()
        or connection.execute(last.limit(1)).first()
        or (None, campaign.zone)
    )
    held = mailings.c.campaign_id == campaign.id, text(OPEN), mailings.c.stage == MailingStage.HELD.value
    held_since = connection.scalar(select(func.min(mailings.c.due_at)).where(*held))
    late = round((instant - held_since).total_seconds()) if held_since else None
    in_outage = mailings.c.campaign_id == campaign.id, text(OPEN), mailings.c.outage_since.is_not(None)
    schedule = campaign.cron or campaign.at or "as they are made"
    return CampaignSummary(
        id=campaign.id,
        name=campaign.name,
        state=stage_of(connection, campaign),
        zone=place,
        send_at_utc=due_at,
        send_at_local=due_at.astimezone(zone(place)) if due_at else None,
        seconds_until_due=round((due_at - instant).total_seconds()) if due_at else None,
        held_seconds=late,
        schedule=schedule,
        recipient_local=campaign.recipient_local,
        subject=campaign.subject,
        sender=campaign.sender,
        reply_to=campaign.reply_to,
        from_book=campaign.from_book,
        refusing=connection.scalar(select(func.max(mailings.c.trouble)).where(*in_outage)),
    )


def state_counts(
    connection: Connection, mailing_ids: Sequence[int] | None, campaign_id: int
) -> tuple[Counter[str], int]:
    """Counts the deliveries of some mailings, or of a whole campaign, by state, and how many have been started."""
    theirs = select(mailings.c.id).where(mailings.c.campaign_id == campaign_id) if mailing_ids is None else mailing_ids
    states, started = Counter[str](), 0
    for table in EVERY_DELIVERY:
        query = select(table.c.state, table.c.started, func.count()).where(table.c.mailing_id.in_(theirs))
        for state, was_started, count in connection.execute(query.group_by(table.c.state, table.c.started)):
            states[state] += count
            started += count if was_started or state == DeliveryState.SENDING else 0
    return states, started


def _counts(context: MailContext, connection: Connection, campaign_id: int, *, recurring: bool) -> Counts:
    states, started = state_counts(connection, None, campaign_id)
    begun = connection.scalar(select(func.sum(mailings.c.total)).where(mailings.c.campaign_id == campaign_id))
    unfired = campaign_zones.c.zone.not_in(select(mailings.c.zone).where(mailings.c.campaign_id == campaign_id))
    to_come = unfired if recurring else campaign_zones.c.next_due_at.is_not(None) | unfired
    later = connection.scalar(
        select(func.sum(campaign_zones.c.recipients)).where(campaign_zones.c.campaign_id == campaign_id, to_come)
    )
    delivered, bounced = states[DeliveryState.DELIVERED], states[DeliveryState.BOUNCED]
    reported = delivered or bounced or context.settings.collects_feedback
    return Counts(
        scheduled=int(begun or 0) + int(later or 0),
        started=started,
        accepted=states[DeliveryState.ACCEPTED] + delivered + bounced,
        delivered=delivered if reported else None,
        bounced=bounced if reported else None,
        failed=states[DeliveryState.FAILED],
        unknown=states[DeliveryState.UNKNOWN],
        suppressed=states[DeliveryState.SUPPRESSED],
    )
