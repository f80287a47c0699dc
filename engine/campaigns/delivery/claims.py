"""Claiming the next recipient to send to, and recording what came of it.

A claim commits before its message is offered, so a crash leaves that one recipient unknown.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, literal_column, select, text

from engine.campaigns.context import JOB, MailContext
from engine.campaigns.delivery.consent import bar_address
from engine.campaigns.records import Delivery, delivery_from
from engine.campaigns.scheduling.mailings import IS_SENDING
from engine.campaigns.tables import (
    LETTERS,
    PENDING,
    SENDING,
    DeliveryState,
    SuppressionReason,
    campaigns,
    deliveries,
    mail_state,
    mailings,
    suppressions,
)
from engine.scheduler import presence
from engine.scheduler.pauses import brakes
from engine.store.bulk import plan_by_index_order
from engine.store.clock import HELD, NOW, now


@dataclass(frozen=True, slots=True)
class Turn:
    """A mailing with someone due."""

    mailing_id: int
    campaign_id: int
    version: int
    name: str


@dataclass(frozen=True, slots=True)
class Claim:
    """A delivery that one sender has taken to send, with the reason why its address is suppressed, if it is."""

    delivery: Delivery
    bar: str | None


class Result(NamedTuple):
    delivery: Delivery
    state: DeliveryState
    reply: str | None
    offered: bool
    wait: timedelta = timedelta()
    bar: SuppressionReason | None = None


def turns(connection: Connection, context: MailContext) -> list[Turn]:
    plan_by_index_order(connection)
    query = select(mailings.c.id, campaigns.c.id.label("campaign_id"), *campaigns.c["version", "name"]).where(
        *_MAY_SEND, _FIRST_DUE.where(deliveries.c.mailing_id == mailings.c.id).scalar_subquery().is_not(None)
    )
    return [
        Turn(mailing_id=row.id, campaign_id=row.campaign_id, version=row.version, name=row.name)
        for row in connection.execute(query.order_by(mailings.c.id), {"stale": now(connection) - context.late_after})
    ]


def claim(context: MailContext, connection: Connection, turn: Turn, engine_id: str, stale: datetime) -> Claim | None:
    """Claims the next delivery that is due in a mailing.

    Returns None if nobody is due, or if the campaign has been paused, cancelled or rewritten since `turn` was read.
    """
    arguments = {"mailing": turn.mailing_id, "known": turn.version, "claimed_by": engine_id, "stale": stale}
    plan_by_index_order(connection)
    if row := connection.execute(_CLAIM, arguments).first():
        context.db.clock.check(row.changed_at, held=row.held)
        return Claim(delivery_from(row), row.bar)
    return None


def record(connection: Connection, result: Result, *, mark_active: bool) -> None:
    delivery = result.delivery
    assert delivery.changed_at  # its claim set it
    values = {"state": result.state.value, "reply": result.reply, "started": delivery.started or result.offered}
    connection.execute(
        _PUT_BACK if result.state is DeliveryState.PENDING else _RECORD,
        values | {"delivery": delivery.id, "ours": delivery.attempt, "due_at": delivery.changed_at + result.wait},
    )
    if result.bar:
        bar_address(connection, delivery.address, result.bar, result.reply)
    if mark_active:
        connection.execute(mailings.update().where(mailings.c.id == delivery.mailing_id).values(active_at=NOW))


def give_up_orphans(context: MailContext) -> None:
    """Marks as unknown the claimed deliveries whose engine has died or has taken too long.

    Nobody will ever record what came of these, and they may have gone.
    """
    longest = timedelta(seconds=12 * context.settings.timeout_seconds + 60)
    with context.db.reading(dated=True) as connection:
        dead = presence.dead_among(context.db, connection, select(deliveries.c.claimed_by).where(text(SENDING)))
        orphaned = (
            text(SENDING),
            deliveries.c.claimed_by.in_(dead) | (deliveries.c.changed_at < now(connection) - longest),
        )
        if connection.scalar(select(deliveries.c.id).where(*orphaned).limit(1)) is None:
            return
    with context.db.writing() as connection:
        values = {"state": DeliveryState.UNKNOWN.value, "started": True, "reply": "its engine died while sending it"}
        connection.execute(deliveries.update().where(*orphaned).values(values))


def seconds_to_next_slot(context: MailContext) -> float:
    """Books a place under the rate limit, which all engines share."""
    assert context.settings.max_per_minute
    spacing = timedelta(minutes=1) / context.settings.max_per_minute
    with context.db.writing() as connection:
        booked = connection.scalar(select(mail_state.c.next_slot_at).with_for_update())
        instant = now(connection)
        slot: datetime = min(max(booked or instant, instant), instant + 1000 * spacing)  # in case the clock went back
        connection.execute(mail_state.update().values(next_slot_at=slot + spacing))
    return (slot - instant).total_seconds()


def set_relay_trouble(context: MailContext, trouble: str | None) -> None:
    with context.db.writing() as connection:
        connection.execute(
            mail_state.update()
            .where(mail_state.c.relay_trouble.is_distinct_from(trouble))
            .values(relay_trouble=trouble)
        )


_MAY_SEND = (
    *IS_SENDING,
    campaigns.c.id == mailings.c.campaign_id,
    ~campaigns.c.paused,
    (mailings.c.active_at >= bindparam("stale", type_=mailings.c.active_at.type)) | (campaigns.c.name == LETTERS),
    ~select(brakes.c.job).where(brakes.c.job == JOB).exists(),
)
_FIRST_DUE = (
    select(deliveries.c.id)
    .where(text(PENDING), deliveries.c.due_at <= select(NOW).scalar_subquery())
    .order_by(deliveries.c.due_at, deliveries.c.id)
    .limit(1)
)
_NEXT = _FIRST_DUE.where(deliveries.c.mailing_id == bindparam("mailing"))
_STILL_AS_READ = select(mailings.c.id).where(
    *_MAY_SEND, mailings.c.id == bindparam("mailing"), campaigns.c.version == bindparam("known")
)
# The least of an address's bars, so "unsubscribed" only if there is no other.
_BAR = select(func.min(suppressions.c.bar)).where(suppressions.c.address == literal_column("deliveries.address"))
_CLAIM = (
    deliveries.update()
    .where(
        deliveries.c.id == _NEXT.with_for_update(skip_locked=True).correlate(None).scalar_subquery(),
        _STILL_AS_READ.exists(),
    )
    .values(state=DeliveryState.SENDING.value, attempt=deliveries.c.attempt + 1, changed_at=NOW)
    .returning(deliveries, _BAR.scalar_subquery().label("bar"), HELD.label("held"))
)
# An engine that lost only its connection may find its claim given up as unknown. It does know, so it may say.
_RECORD = (
    deliveries.update()
    .where(
        deliveries.c.id == bindparam("delivery"),
        deliveries.c.attempt == bindparam("ours"),
        text("state IN ('sending', 'unknown')"),
    )
    .values(claimed_by=None, changed_at=NOW)
)
# But not that it is pending again: its mailing may have finished meanwhile, and nobody would ever send it.
_PUT_BACK = _RECORD.where(text(SENDING))
