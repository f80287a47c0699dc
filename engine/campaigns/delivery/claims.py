"""Claiming the next recipient to send to, and recording what came of it.

A claim commits before its message is offered, so a crash leaves that one recipient unknown.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Boolean, Connection, Executable, Select, bindparam, func, literal_column, select, text

from engine.campaigns.consent.bars import bar_address
from engine.campaigns.context import JOB, MailContext
from engine.campaigns.delivery import outages
from engine.campaigns.records import Delivery, delivery_from
from engine.campaigns.scheduling.mailings import IS_SENDING
from engine.campaigns.tables import (
    IN_DOUBT,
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
    in_outage: bool
    has_doubts: bool
    real_refusal: str | None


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
    doubt: str | None = None
    """The likeness of a refusal that is not believed yet."""
    was_probe: bool = False


def turns(connection: Connection, context: MailContext) -> list[Turn]:
    plan_by_index_order(connection)
    theirs = deliveries.c.mailing_id == mailings.c.id
    in_outage = mailings.c.outage_since.is_not(None)
    query = select(
        mailings.c.id.label("mailing_id"),
        campaigns.c.id.label("campaign_id"),
        *campaigns.c["version", "name"],
        in_outage.label("in_outage"),
        select(deliveries.c.id).where(theirs, text(IN_DOUBT)).exists().label("has_doubts"),
        mailings.c.real_refusal,
    ).where(*_MAY_SEND, in_outage | _FIRST_DUE.where(theirs).scalar_subquery().is_not(None))
    rows = connection.execute(query.order_by(mailings.c.id), {"stale": now(connection) - context.late_after})
    return [Turn(**row._asdict()) for row in rows]


def claim(
    context: MailContext, connection: Connection, turn: Turn, engine_id: str, stale: datetime, *, probes_untried: bool
) -> Claim | None:
    """Claims the next delivery that is due in a mailing.

    Returns None if nobody is due, or if `turn` is out of date: the campaign has been paused, cancelled or rewritten, or
    an outage has begun or ended. In an outage it takes someone who has not been tried or, without `probes_untried`,
    someone who has.
    """
    arguments = {"mailing": turn.mailing_id, "known": turn.version, "claimed_by": engine_id, "stale": stale}
    arguments |= {"is_marketing": turn.name != LETTERS, "in_outage": turn.in_outage}
    plan_by_index_order(connection)
    statement = _CLAIM if not turn.in_outage else _CLAIM_UNTRIED if probes_untried else _CLAIM_TRIED
    if row := connection.execute(statement, arguments).first():
        context.db.clock.check(row.changed_at, held=row.held)
        return Claim(delivery_from(row), row.bar)
    return None


def record(connection: Connection, result: Result, *, settles_doubts: bool, marks_time: bool) -> bool:
    """Records what came of a claim, and returns whether that leaves its mailing in an outage.

    With `marks_time`, it also notes that the mailing is getting on. That is too costly to do for every message.
    """
    delivery, is_pending = result.delivery, result.state is DeliveryState.PENDING
    assert delivery.changed_at  # its claim set it
    values = {"state": result.state.value, "reply": result.reply, "started": delivery.started or result.offered}
    ours = {"delivery": delivery.id, "ours": delivery.attempt, "due_at": delivery.changed_at + result.wait}
    if settles_doubts and result.state is DeliveryState.ACCEPTED:
        outages.relay_works(connection, delivery.mailing_id, delivery.changed_at)
    connection.execute(_PUT_BACK if is_pending else _RECORD, {**values, **ours, "doubt": result.doubt})
    if result.bar:
        bar_address(connection, delivery.address, result.bar, result.reply)
    doubt = result.doubt if result.offered else None
    if doubt and outages.weigh_refusal(connection, delivery, result.reply or "", doubt):
        return True
    if marks_time:
        times = dict.fromkeys(["active_at"] if is_pending else ["active_at", "progress_at"], now(connection))
        connection.execute(mailings.update().where(mailings.c.id == delivery.mailing_id).values(times))
    return False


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
        connection.execute(deliveries.update().where(*orphaned).values(doubt=None, **values))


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
    mailings.c.probe_at.is_(None) | (mailings.c.probe_at <= NOW),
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
    *_MAY_SEND,
    mailings.c.id == bindparam("mailing"),
    campaigns.c.version == bindparam("known"),
    mailings.c.outage_since.is_not(None) == bindparam("in_outage", type_=Boolean),
)
# A letter is not marketing: only a dead address stops it.
_BAR = select(func.min(suppressions.c.bar)).where(
    suppressions.c.address == literal_column("deliveries.address"),
    bindparam("is_marketing", type_=Boolean) | text("bar IN ('bounced', 'refused')"),
)


def _claiming(*choices: Select[int]) -> Executable:
    """The statement that claims the delivery that the first of these queries to find one gives."""
    found = [each.with_for_update(skip_locked=True).correlate(None).scalar_subquery() for each in choices]
    return (
        deliveries.update()
        .where(deliveries.c.id == (func.coalesce(*found) if found[1:] else found[0]), _STILL_AS_READ.exists())
        .values(state=DeliveryState.SENDING.value, attempt=deliveries.c.attempt + 1, changed_at=NOW)
        .returning(deliveries, _BAR.scalar_subquery().label("bar"), HELD.label("held"))
    )


_CLAIM = _claiming(_NEXT)
_WAITING = select(deliveries.c.id).where(text(PENDING), deliveries.c.mailing_id == bindparam("mailing")).limit(1)
_IN_TURN = _WAITING.order_by(deliveries.c.due_at, deliveries.c.id)
# Lists are in order of address, where dead ones cluster, so an outage is probed from the far end.
_CLAIM_UNTRIED = _claiming(
    _WAITING.where(deliveries.c.attempt == 0).order_by(deliveries.c.due_at.desc(), deliveries.c.id.desc()), _IN_TURN
)
_CLAIM_TRIED = _claiming(_IN_TURN.where(deliveries.c.attempt > 0), _IN_TURN)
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
