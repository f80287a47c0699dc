"""Bringing campaigns back to the present, after a clock that was ahead has been put right."""

from datetime import datetime

from sqlalchemy import Connection, select, text

from engine.campaigns.context import enter_campaign, read_campaign
from engine.campaigns.records import Campaign, read_mailings
from engine.campaigns.scheduling import mailings as mailing_life
from engine.campaigns.scheduling import timetable
from engine.campaigns.tables import (
    LETTERS,
    OPEN,
    PENDING,
    MailingStage,
    archived_deliveries,
    campaign_zones,
    campaigns,
    deliveries,
    mailings,
)


def rewind(connection: Connection, instant: datetime) -> list[str]:
    """Brings every campaign back to `instant`, and returns the names of those that now fire sooner.

    Nothing that has gone will go again.
    """
    moved = []
    # Their occurrences are about to be forgotten, and SQLite would give the same ids to new ones.
    connection.execute(mailings.update().where(mailings.c.due_at > instant).values(occurrence_id=None))
    for name in connection.scalars(select(campaigns.c.name).where(~campaigns.c.cancelled)).all():
        enter_campaign(connection, name)
        campaign = read_campaign(connection, name)
        dropped = name != LETTERS and _drop_early_mailings(connection, campaign, instant)
        if (campaign.cron or dropped) and _plan_from_now(connection, campaign, instant):
            moved.append(name)
        _retry_now(connection, campaign, instant)
    return moved


def _drop_early_mailings(connection: Connection, campaign: Campaign, instant: datetime) -> bool:
    """Drops the mailings made ahead of their time that reached nobody, and returns whether there were any.

    They will be made again at their time. The rest of one that had begun is held.
    """
    early = mailings.c.campaign_id == campaign.id, mailings.c.due_at > instant
    dropped = False
    for mailing in read_mailings(connection, select(mailings).where(*early)):
        theirs, same = deliveries.c.mailing_id == mailing.id, mailings.c.id == mailing.id
        tried = select(deliveries.c.id).where(theirs, deliveries.c.attempt > 0)
        archived = select(archived_deliveries.c.id).where(archived_deliveries.c.mailing_id == mailing.id)
        if connection.scalar(tried.limit(1)) or connection.scalar(archived.limit(1)):
            connection.execute(mailings.update().where(same, text(OPEN)).values(stage=MailingStage.HELD.value))
        elif campaign.cron or mailing.stage != MailingStage.CANCELLED:
            connection.execute(deliveries.delete().where(theirs))
            connection.execute(mailings.delete().where(same))
            dropped = True
    return dropped


def _plan_from_now(connection: Connection, campaign: Campaign, instant: datetime) -> bool:
    moved = False
    for plan in connection.execute(select(campaign_zones).where(campaign_zones.c.campaign_id == campaign.id)).all():
        firings = timetable.when_of(campaign).schedule(plan.zone).after(instant)
        firing = mailing_life.first_without_mailing(connection, campaign, firings)
        if firing and (plan.next_due_at is None or firing.instant < plan.next_due_at):
            timetable.set_next(connection, campaign.id, plan.zone, firing)
            moved = True
    return moved


def _retry_now(connection: Connection, campaign: Campaign, instant: datetime) -> None:
    """Brings forward to `instant` the pending deliveries that are due later.

    A letter for a date that has yet to come is left out: that one waits, for its anniversary to be reversed.
    """
    theirs = select(mailings.c.id).where(mailings.c.campaign_id == campaign.id, text(OPEN))
    if campaign.name == LETTERS:
        theirs = theirs.where(mailings.c.wall <= str(instant.date()))
    later = deliveries.c.mailing_id.in_(theirs), text(PENDING), deliveries.c.due_at > instant
    connection.execute(deliveries.update().where(*later).values(due_at=instant))
