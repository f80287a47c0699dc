"""Telling a recipient's refusal from a relay that refuses everyone.

No refusal is believed at once. Its delivery stays pending, in doubt, until the relay takes a later message or there is
nobody else to try. Then it fails. But a reply that blames the relay, or a run of like refusals, is an outage of that
mailing: it tries only a few recipients now and then, and once one is accepted, all those in doubt are tried again.
"""

from datetime import datetime, timedelta
from itertools import takewhile

from sqlalchemy import ColumnElement, Connection, TextClause, func, select, text

from engine.campaigns.consent.bars import bar_address
from engine.campaigns.records import Delivery, Mailing
from engine.campaigns.tables import (
    EVERY_DELIVERY,
    IN_DOUBT,
    PENDING,
    SENDING,
    DeliveryState,
    SuppressionReason,
    deliveries,
    mailings,
    suppressions,
)
from engine.messaging.replies import blames_relay, is_dead_address, likeness
from engine.scheduler.backoff import LONGEST_WAIT_SECONDS, wait_seconds
from engine.store.clock import NOW, now

Condition = ColumnElement[bool] | TextClause

# Dead addresses and deferrals come in runs by chance more often than other refusals do.
_RUN, _LONG_RUN = 5, 10
_RUN_THAT_IS_EVERYONE = 3
_MAILINGS_LOOKED_BACK = 10

_FOR_GOOD = deliveries.c.doubt.startswith("5")
# Written so that the planner takes the small index of doubts, and not that of all who are pending.
_IS_PENDING = text("state || '' = 'pending'")


def weigh_refusal(connection: Connection, delivery: Delivery, reply: str, doubt: str) -> bool:
    """Begins or prolongs an outage if a refusal, just recorded as in doubt, calls for it. Returns whether it does."""
    mailing_id, state = delivery.mailing_id, select(mailings.c.outage_since, mailings.c.probe_at)
    since, probe_at = connection.execute(state.where(mailings.c.id == mailing_id).with_for_update()).one()
    if not since and probe_at and probe_at > delivery.changed_at:  # it was offered in an outage that has since ended
        again = deliveries.update().where(deliveries.c.id == delivery.id, _IS_PENDING)
        connection.execute(again.values(doubt=None, reply=None, due_at=now(connection)))
        return False
    run = _LONG_RUN if not reply.startswith("5") or is_dead_address(reply) else _RUN
    if since or blames_relay(reply) or _addresses_refused(connection, mailing_id, doubt) >= run:
        _wait_out(connection, mailing_id, reply, since)
        return True
    return False


def relay_works(connection: Connection, mailing_id: int, offered_at: datetime) -> None:
    """Settles what was in doubt when a message that the relay has now accepted was offered.

    One that was on its way already proves nothing.
    """
    since = connection.scalar(select(mailings.c.outage_since).where(mailings.c.id == mailing_id).with_for_update())
    if since is None:
        earlier = *_in_doubt(mailing_id), deliveries.c.changed_at <= offered_at
        fail(connection, *earlier, _FOR_GOOD)
        connection.execute(deliveries.update().where(*earlier).values(doubt=None))
    elif since <= offered_at:
        end_outage(connection, mailing_id)


def end_outage(connection: Connection, mailing_id: int) -> None:
    instant, ours = now(connection), mailings.update().where(mailings.c.id == mailing_id)
    connection.execute(ours.values(trouble=None, outage_since=None, probe_at=instant))
    connection.execute(deliveries.update().where(*_in_doubt(mailing_id)).values(doubt=None, due_at=instant))


def has_only_doubts_left() -> ColumnElement[bool]:
    """The condition that a mailing has refusals to settle, and no message to come that could settle them."""
    theirs = select(deliveries.c.id).where(deliveries.c.mailing_id == mailings.c.id)
    untried = theirs.where(
        text(PENDING), deliveries.c.doubt.is_(None), deliveries.c.due_at <= select(NOW).scalar_subquery()
    )
    return (
        mailings.c.outage_since.is_(None)
        & mailings.c.listed_through.is_(None)
        & theirs.where(text(IN_DOUBT), _IS_PENDING, _FOR_GOOD).exists()
        & ~untried.exists()
        & ~theirs.where(text(SENDING)).exists()
    )


def settle_last_doubts(connection: Connection, mailing: Mailing) -> None:
    """Believes the refusals that a mailing ends with, unless they make a run in which the relay has accepted nobody.

    A campaign's mailings may be small, such as a zone's or a day's letters, so a run may reach back into earlier ones.
    """
    ours = *_in_doubt(mailing.id), _FOR_GOOD
    refused = {
        address: reply for address, reply in connection.execute(select(*deliveries.c["address", "reply"]).where(*ours))
    }
    latest = select(mailings.c.id).where(mailings.c.campaign_id == mailing.campaign_id, mailings.c.id <= mailing.id)
    ids = connection.scalars(latest.order_by(mailings.c.id.desc()).limit(_MAILINGS_LOOKED_BACK)).all()
    fruitless = list(takewhile(lambda each: not _has_accepted(connection, each), ids))
    failed = select(deliveries.c.address).where(
        deliveries.c.mailing_id.in_(fruitless), deliveries.c.state == DeliveryState.FAILED.value, deliveries.c.started
    )
    is_run = fruitless and len(refused.keys() | set(connection.scalars(failed))) >= _RUN_THAT_IS_EVERYONE
    if refused and is_run and not mailing.real_refusal:
        by_the_relay = suppressions.c.bar == SuppressionReason.REFUSED.value
        connection.execute(suppressions.delete().where(by_the_relay, suppressions.c.address.in_(failed)))
        _wait_out(connection, mailing.id, min(refused.values()), None)
    else:
        fail(connection, *ours)


def _has_accepted(connection: Connection, mailing_id: int) -> bool:
    gone = [DeliveryState.ACCEPTED.value, DeliveryState.DELIVERED.value, DeliveryState.BOUNCED.value]
    accepted = (
        select(table.c.id).where(table.c.mailing_id == mailing_id, table.c.state.in_(gone)).limit(1)
        for table in EVERY_DELIVERY
    )
    return any(map(connection.scalar, accepted))


def believe_refusals(connection: Connection, mailing: Mailing) -> int:
    """Ends an outage on an operator's word. Those refused like that fail, now and later. Returns how many do now."""
    real = likeness(mailing.trouble or "")
    connection.execute(mailings.update().where(mailings.c.id == mailing.id).values(real_refusal=real))
    failed = fail(connection, *_in_doubt(mailing.id), deliveries.c.doubt == real)
    end_outage(connection, mailing.id)
    return failed


def count_refused(connection: Connection, mailing: Mailing) -> int:
    """How many recipients have had the refusal that keeps a mailing in an outage."""
    alike = deliveries.c.doubt == likeness(mailing.trouble or "")
    return connection.scalar(select(func.count()).where(*_in_doubt(mailing.id), alike)) or 0


def fail(connection: Connection, *conditions: Condition) -> int:
    """Fails these deliveries by their last replies, bars the addresses that do not exist, and counts the former."""
    failing = deliveries.update().where(*conditions).values(state=DeliveryState.FAILED.value, doubt=None)
    failed = connection.execute(failing.returning(deliveries.c.address, deliveries.c.reply)).all()
    for address, reply in sorted(map(tuple, failed)):
        if reply.startswith("5") and is_dead_address(reply):
            bar_address(connection, address, SuppressionReason.REFUSED, reply)
    return len(failed)


def _in_doubt(mailing_id: int) -> tuple[Condition, ...]:
    return deliveries.c.mailing_id == mailing_id, text(IN_DOUBT), _IS_PENDING


def _addresses_refused(connection: Connection, mailing_id: int, doubt: str) -> int:
    alike = *_in_doubt(mailing_id), deliveries.c.doubt == doubt
    return connection.scalar(select(func.count(deliveries.c.address.distinct())).where(*alike)) or 0


def _wait_out(connection: Connection, mailing_id: int, reply: str, since: datetime | None) -> None:
    """Puts off a mailing's next try by as long as its outage has lasted, within the usual bounds."""
    instant = now(connection)
    lasted = (instant - (since or instant)).total_seconds()
    wait = timedelta(seconds=min(max(lasted, wait_seconds(1)), LONGEST_WAIT_SECONDS))
    outage = {"trouble": reply, "outage_since": func.coalesce(mailings.c.outage_since, NOW), "probe_at": instant + wait}
    connection.execute(mailings.update().where(mailings.c.id == mailing_id).values(outage))
