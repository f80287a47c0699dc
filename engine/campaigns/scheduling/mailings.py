"""A mailing's life: opened from its occurrence, listed a batch at a time, held if it is late, and finished."""

from collections.abc import Iterable
from contextlib import closing
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, false, func, literal, or_, select, text

from engine.campaigns.composing.holders import stage_holders
from engine.campaigns.composing.lists import Recipient
from engine.campaigns.context import MailContext, read_campaign
from engine.campaigns.delivery import outages
from engine.campaigns.records import AnyRow, Campaign, Mailing, mailing_from, read_mailings
from engine.campaigns.scheduling import timetable
from engine.campaigns.tables import (
    EVERY_DELIVERY,
    LETTERS,
    OPEN,
    PENDING,
    SENDING,
    DeliveryState,
    MailingStage,
    archived_deliveries,
    campaign_zones,
    campaigns,
    deliveries,
    mailings,
    recipients,
)
from engine.clock.walltime import Firing
from engine.errors import Refusal
from engine.scheduler import occurrences
from engine.store import bulk
from engine.store.clock import NOW, now
from engine.tabular.spool import Spool
from engine.text import duration

_LISTED_AT_ONCE = 2000

IS_SENDING = text(OPEN), mailings.c.stage == MailingStage.SENDING.value
_OF_RUNNING_CAMPAIGN = campaigns.c.id == mailings.c.campaign_id, ~campaigns.c.paused


def open_due(context: MailContext) -> bool:
    """Makes a mailing of each new occurrence. Returns whether there were any."""
    with context.db.reading() as connection:
        due = timetable.UPCOMING.where(campaign_zones.c.next_due_at <= now(connection), ~campaigns.c.paused)
        names = {row.name for row in connection.execute(due)}
    opened = False
    for name in sorted(names):
        with context.changing(name, wake=False) as connection:
            opened |= _open_owed(connection, read_campaign(connection, name), context.late_after)
    return opened


def open_overdue(connection: Connection, campaign: Campaign, late_after: timedelta) -> None:
    """Makes a mailing of each occurrence of a campaign that is already due.

    Call it before the schedule changes, so that what no engine has taken up yet is not dropped.
    """
    instant = now(connection)
    for each in timetable.timetables(connection, instant):
        if each.job == timetable.job_name(campaign.id):
            occurrences.create_due(connection, each, instant)
    _open_owed(connection, campaign, late_after)


def first_without_mailing(connection: Connection, campaign: Campaign, firings: Iterable[Firing]) -> Firing | None:
    """Returns the first of `firings` that has no mailing, since a wrong clock may already have sent some."""
    return next((firing for firing in firings if not _has_mailing(connection, campaign, firing)), None)


def _has_mailing(connection: Connection, campaign: Campaign, firing: Firing) -> bool:
    same = mailings.c.campaign_id == campaign.id, mailings.c.due_at == firing.instant, mailings.c.zone == firing.zone
    return connection.scalar(select(mailings.c.id).where(*same).limit(1)) is not None


def _open_owed(connection: Connection, campaign: Campaign, late_after: timedelta) -> bool:
    owed = occurrences.owed(connection, timetable.job_name(campaign.id), unstarted_only=True)
    held = set(
        connection.scalars(select(mailings.c.occurrence_id).where(mailings.c.campaign_id == campaign.id, text(OPEN)))
    )
    return sum(_open(connection, campaign, each, late_after) for each in owed if each.id not in held) > 0


def _open(
    connection: Connection, campaign: Campaign, occurrence: occurrences.Occurrence, late_after: timedelta
) -> bool:
    firing = occurrence.firing
    same = campaign_zones.c.campaign_id == campaign.id, campaign_zones.c.zone == firing.zone
    plan = connection.execute(select(campaign_zones).where(*same)).first()
    if plan is None or plan.next_due_at is None or firing.instant < plan.next_due_at:
        occurrences.drop(connection, [occurrence.id], "its campaign was moved or cancelled as it fell due")
        return False
    stage = (
        MailingStage.HELD if campaign.paused or now(connection) - firing.instant > late_after else MailingStage.SENDING
    )
    identity = {
        "campaign_id": campaign.id,
        "occurrence_id": occurrence.id,
        "zone": firing.zone,
        "wall": firing.wall.isoformat(" "),
    }
    progress = {"stage": stage.value, "total": plan.recipients, "listed_through": "", "active_at": firing.instant}
    connection.execute(mailings.insert().values(identity | progress | {"due_at": firing.instant, "progress_at": NOW}))
    if stage is MailingStage.SENDING:
        occurrences.mark_started(connection, [occurrence.id])
    else:
        why = "its campaign was paused" if campaign.paused else f"the limit is {duration(late_after.total_seconds())}"
        occurrences.set_wait(connection, occurrence.id, f"it was held for an operator: {why}")
    schedule = timetable.when_of(campaign).schedule(firing.zone)
    following = first_without_mailing(connection, campaign, timetable.following(schedule, firing))
    timetable.set_next(connection, campaign.id, firing.zone, following)
    return True


def list_some(context: MailContext) -> bool:
    """Makes one more batch of deliveries for each mailing that lacks some. Returns whether there were any."""
    unlisted = *IS_SENDING, mailings.c.listed_through.is_not(None)
    query = select(*mailings.c["id", "listed_through"], *campaigns.c["name", "from_book", "zone"])
    with context.db.reading() as connection:
        wanted = connection.execute(query.where(*unlisted, *_OF_RUNNING_CAMPAIGN)).all()
    for each in wanted:
        with closing(Spool[Recipient]()) as holders:
            # The book is read first, so that no writer waits for it.
            is_from_book = each.from_book and each.listed_through == ""
            trouble = _read_book(context, each.from_book, each.zone, holders) if is_from_book else None
            with context.changing(each.name, wake=False) as connection:
                found = read_mailings(connection, select(mailings).where(mailings.c.id == each.id, *unlisted))
                campaign = read_campaign(connection, each.name)
                if not found or (campaign.from_book, campaign.zone) != (each.from_book, each.zone):
                    continue
                if trouble:
                    set_stage(connection, found[0], MailingStage.HELD, trouble=trouble)
                    continue
                if is_from_book and found[0].listed_through == "":
                    _take_holders(connection, campaign, found[0], holders)
                list_batch(connection, campaign, found[0], _LISTED_AT_ONCE)
    return bool(wanted)


def _read_book(context: MailContext, wanted: str, zone: str, holders: Spool[Recipient]) -> str | None:
    """Fills `holders` from the book as it is now, or says why it cannot, as when a product has left the config."""
    try:
        stage_holders(context, wanted, zone, None, holders)
    except Refusal as refusal:
        return f"Its recipients cannot be taken from the book. {refusal}"
    return None


def _take_holders(connection: Connection, campaign: Campaign, mailing: Mailing, holders: Spool[Recipient]) -> None:
    count = store_list(connection, campaign.id, holders)
    connection.execute(mailings.update().where(mailings.c.id == mailing.id).values(total=count, trouble=None))
    connection.execute(
        campaign_zones.update().where(campaign_zones.c.campaign_id == campaign.id).values(recipients=count)
    )


def store_list(connection: Connection, campaign_id: int, spool: Spool[Recipient]) -> int:
    """Replaces a campaign's list, and returns its length."""
    connection.execute(recipients.delete().where(recipients.c.campaign_id == campaign_id))
    count, columns = 0, ("campaign_id", *Recipient._fields)
    for batch in bulk.batches(spool):
        bulk.insert(connection, recipients, columns, [(campaign_id, *each) for each in batch])
        count += len(batch)
    bulk.refresh_statistics(connection, recipients)
    return count


def list_batch(connection: Connection, campaign: Campaign, mailing: Mailing, size: int | None) -> None:
    """Makes a mailing's deliveries for the next `size` recipients, or with no `size` for the whole list.

    The whole list is taken from its start.
    """
    place = mailing.zone if campaign.recipient_local else campaign.zone  # which may have changed since it fell due
    theirs = [recipients.c.campaign_id == campaign.id, recipients.c.zone == place]
    last = None
    if size:
        theirs.append(recipients.c.address > mailing.listed_through)
        last = connection.scalar(
            select(recipients.c.address).where(*theirs).order_by(recipients.c.address).offset(size - 1).limit(1)
        )
        theirs += [recipients.c.address <= last] if last else []
    source = select(
        literal(mailing.id), literal(campaign.id), recipients.c.address.label("item"),
        *recipients.c["address", "email", "fields"],
        literal(DeliveryState.PENDING.value), false(), literal(0), literal(mailing.due_at, deliveries.c.due_at.type),
    ).where(*theirs, ~has_had_it(connection, campaign, mailing))  # fmt: skip
    columns = "mailing_id", "campaign_id", "item", "address", "email", "fields", "state", "started", "attempt", "due_at"
    connection.execute(deliveries.insert().from_select(columns, source.order_by(recipients.c.address)))
    connection.execute(mailings.update().where(mailings.c.id == mailing.id).values(listed_through=last))
    if last is None:
        recount(connection, mailing.id)


def has_had_it(connection: Connection, campaign: Campaign, mailing: Mailing | None = None) -> Any:
    """Returns the condition, for a query on `recipients`, that a recipient already has a delivery.

    However time, zones and list are changed, nobody gets a one-off campaign twice, or a recurring one twice for the
    same wall time in two zones.
    """
    same: tuple[ColumnElement[bool], ...]
    if campaign.cron and mailing:
        elsewhere = (
            mailings.c.campaign_id == campaign.id,
            mailings.c.wall == mailing.wall,
            mailings.c.zone != mailing.zone,
        )
        ids = [mailing.id, *connection.scalars(select(mailings.c.id).where(*elsewhere))]
        same = deliveries.c.mailing_id.in_(ids), deliveries.c.item == recipients.c.address
    else:
        ids = list(connection.scalars(select(mailings.c.id).where(mailings.c.campaign_id == campaign.id)))
        same = deliveries.c.campaign_id == campaign.id, deliveries.c.address == recipients.c.address
    # As a subquery for each row: a planner that thinks the table is still empty would read all of it for every batch.
    has_one = select(deliveries.c.id).where(*same).limit(1).scalar_subquery().is_not(None)
    moved = archived_deliveries.c.mailing_id.in_(ids), archived_deliveries.c.item == recipients.c.address
    return has_one | select(archived_deliveries.c.id).where(*moved).limit(1).scalar_subquery().is_not(None)


def count_made(mailing_id: int | ColumnElement[int]) -> ColumnElement[int]:
    """How many deliveries a mailing has, with those that have been archived."""
    stored, archived = (
        select(func.count()).where(each.c.mailing_id == mailing_id).scalar_subquery() for each in EVERY_DELIVERY
    )
    return stored + archived


def recount(connection: Connection, mailing_id: int) -> None:
    total = count_made(mailing_id)
    connection.execute(mailings.update().where(mailings.c.id == mailing_id).values(total=total, listed_through=None))


def finish_or_hold(context: MailContext) -> None:
    _settle_last_doubts(context)
    with context.db.reading() as connection:
        names = {row.name for row in _to_settle(context, connection, now(connection))}
    for name in names:
        with context.changing(name, wake=False) as connection:
            for row in _to_settle(context, connection, now(connection)):
                if row.name == name:
                    stage = MailingStage.FINISHED if row.is_done else MailingStage.HELD
                    set_stage(connection, mailing_from(row), stage)


def set_stage(connection: Connection, mailing: Mailing, stage: MailingStage, **columns: object) -> None:
    if stage is MailingStage.SENDING:
        columns["progress_at"] = NOW
    elif stage is not MailingStage.HELD:
        columns |= {"trouble": None, "outage_since": None, "probe_at": None}
    connection.execute(mailings.update().where(mailings.c.id == mailing.id).values(stage=stage.value, **columns))
    if stage is MailingStage.SENDING and mailing.occurrence_id:
        occurrences.mark_started(connection, [mailing.occurrence_id])
    if stage is MailingStage.FINISHED and mailing.occurrence_id:
        occurrences.mark_finished(connection, [mailing.occurrence_id])
    if stage is MailingStage.CANCELLED and mailing.occurrence_id:
        occurrences.drop(connection, [mailing.occurrence_id], "it was cancelled")


def _settle_last_doubts(context: MailContext) -> None:
    query = select(mailings, campaigns.c.name).where(*IS_SENDING, *_OF_RUNNING_CAMPAIGN, outages.has_only_doubts_left())
    with context.db.reading() as connection:
        names = {row.name for row in connection.execute(query)}
    for name in names:
        with context.changing(name, wake=False) as connection:
            for mailing in read_mailings(
                connection, query.where(campaigns.c.name == name).with_for_update(of=mailings)
            ):
                outages.settle_last_doubts(connection, mailing)


def _to_settle(context: MailContext, connection: Connection, instant: datetime) -> list[AnyRow]:
    """Returns a row for each sending mailing that is done or late, with its campaign's `name` and `is_done`."""
    unsent = (
        select(deliveries.c.id).where(deliveries.c.mailing_id == mailings.c.id, text(state)).exists()
        for state in (PENDING, SENDING)
    )
    is_done = mailings.c.listed_through.is_(None) & ~or_(*unsent)
    # A letter is owed however late it is.
    is_late = (mailings.c.active_at < instant - context.late_after) & (campaigns.c.name != LETTERS)
    query = select(mailings, campaigns.c.name, is_done.label("is_done"))
    return list(connection.execute(query.where(*IS_SENDING, *_OF_RUNNING_CAMPAIGN, is_done | is_late)))
