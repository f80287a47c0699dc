"""What a new list or a new time does to a campaign that may be part sent."""

from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import Connection, bindparam, func, select, text

from engine.campaigns.composing.lists import Recipient
from engine.campaigns.records import Campaign, Mailing, read_mailings
from engine.campaigns.scheduling import timetable
from engine.campaigns.scheduling.mailings import count_made, has_had_it, list_batch, recount, set_stage
from engine.campaigns.tables import (
    PENDING,
    SENDING,
    TROUBLED,
    UNLISTED,
    MailingStage,
    campaign_zones,
    deliveries,
    mailings,
    recipients,
)
from engine.clock.walltime import Firing
from engine.store.clock import NOW


def replan(connection: Connection, campaign: Campaign, *, moved: bool, relisted: bool, since: datetime) -> None:
    """Brings a campaign's mailings and zones into line with its new time or list.

    A one-off campaign's new time takes over all that is unsent. A recurring one's is for occurrences to come,
    which are those later than `since`.
    """
    once = campaign.at is not None
    stages = [MailingStage.HELD, MailingStage.SENDING]
    if once:
        stages.append(MailingStage.FINISHED)
    ours = select(mailings).where(mailings.c.campaign_id == campaign.id, mailings.c.stage.in_(stages))
    begun = read_mailings(connection, ours.order_by(mailings.c.due_at)) if once or relisted else []
    for mailing in begun:
        unsent = deliveries.delete().where(deliveries.c.mailing_id == mailing.id, text(PENDING))
        connection.execute(unsent if once and moved else unsent.where(~deliveries.c.started))
    stored = _take_zones(connection, campaign)
    current = _current(campaign, begun, stored) if once else begun
    for mailing in begun:
        if once and moved:
            _wind_up(connection, mailing)
        elif mailing not in current:
            recount(connection, mailing.id)
        else:
            list_batch(connection, campaign, mailing, None)
            # Newcomers to a zone that has had its turn go now, or are held as late.
            if mailing.stage == MailingStage.FINISHED:
                set_stage(connection, mailing, MailingStage.SENDING)
    # The book may select nobody today, and somebody at the next occurrence.
    goes_on = campaign.from_book and (moved or stored)
    _plan_zones(connection, campaign, {} if moved else stored, since, {campaign.zone: 0} if goes_on else {})


def refresh_fields(connection: Connection, campaign: Campaign, listed: Iterable[Recipient]) -> None:
    """Gives deliveries that may be tried again the new list's values, or nothing if it no longer has them."""
    theirs = select(deliveries.c.id, deliveries.c.address).where(
        deliveries.c.campaign_id == campaign.id, deliveries.c.attempt > 0
    )
    unsettled = [row for state in (PENDING, SENDING, TROUBLED) for row in connection.execute(theirs.where(text(state)))]
    addresses = {row.address for row in unsettled}
    fields = {each.address: each.fields for each in listed if each.address in addresses}
    if changes := [{"delivery": row.id, "fields": fields.get(row.address, UNLISTED)} for row in unsettled]:
        connection.execute(deliveries.update().where(deliveries.c.id == bindparam("delivery")), changes)


def _take_zones(connection: Connection, campaign: Campaign) -> dict[str, Firing]:
    removed = campaign_zones.delete().where(campaign_zones.c.campaign_id == campaign.id).returning(campaign_zones)
    return {row.zone: timetable.stored_firing(row) for row in connection.execute(removed).all() if row.next_due_at}


def _current(campaign: Campaign, begun: Iterable[Mailing], to_come: Iterable[str]) -> list[Mailing]:
    """Returns those of a one-off campaign's mailings, given oldest first, that no new time has taken over from."""

    def audience(zone: str) -> str:
        return zone if campaign.recipient_local else ""

    latest, waiting = {audience(mailing.zone): mailing for mailing in begun}, set(map(audience, to_come))
    return [mailing for key, mailing in latest.items() if key not in waiting]


def _wind_up(connection: Connection, mailing: Mailing) -> None:
    """Ends a mailing that a new time has taken over from.

    A message that is with the relay just now is seen through here, and those who failed can still be retried.
    """
    recount(connection, mailing.id)
    theirs = select(deliveries.c.id).where(deliveries.c.mailing_id == mailing.id).limit(1)
    if connection.scalar(theirs.where(text(SENDING))):
        set_stage(connection, mailing, MailingStage.SENDING, active_at=NOW)
    else:
        has_begun = connection.scalar(select(count_made(mailing.id)))
        set_stage(connection, mailing, MailingStage.FINISHED if has_begun else MailingStage.CANCELLED)


def _plan_zones(
    connection: Connection, campaign: Campaign, kept: dict[str, Firing], instant: datetime, at_least: dict[str, int]
) -> None:
    unsent = select(recipients.c.zone, func.count()).where(recipients.c.campaign_id == campaign.id)
    unsent = unsent.where(~has_had_it(connection, campaign)) if campaign.at else unsent
    when = timetable.when_of(campaign)
    counts = {place: count for place, count in connection.execute(unsent.group_by(recipients.c.zone))}
    for place, count in (at_least | counts).items():
        firing = kept.get(place) or timetable.first_firing(when, place, instant)
        timetable.add_zone(connection, campaign.id, place, count, firing)
