"""Whom a campaign goes to, and what has become of each one's message."""

from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import FromClause, false, func, literal, select

from engine.campaigns.context import MailContext
from engine.campaigns.queries.lookup import OccurrenceView
from engine.campaigns.tables import (
    DeliveryState,
    MailingStage,
    archived_deliveries,
    campaign_zones,
    deliveries,
    recipients,
)
from engine.store.paging import Listing, QueryListing, by_name, one_by_one, or_blank, split_filter

_NEVER = datetime(9999, 1, 1, tzinfo=UTC)
_TROUBLED = (DeliveryState.FAILED.value, DeliveryState.UNKNOWN.value, DeliveryState.BOUNCED.value)


@dataclass(frozen=True, slots=True, kw_only=True)
class RecipientView:
    item: str
    email: str
    state: str
    changed_at: datetime | None
    reply: str | None


def recipients_of(
    context: MailContext, campaign_id: int, mailing: OccurrenceView | None, text: str, *, troubled_only: bool = False
) -> Listing[RecipientView]:
    """A mailing's recipients or, before it has any deliveries, those on the campaign's list."""
    made = _deliveries_of(context, mailing.id) if mailing and mailing.is_listed else deliveries
    words, conditions = split_filter(text, by_name(made.c.state))
    if troubled_only:
        conditions.append(made.c.state.in_(_TROUBLED))
    if mailing and mailing.is_listed:
        query = select(*made.c["item", "email", "state", "changed_at", "reply"])
        query = query.where(made.c.mailing_id == mailing.id, *conditions)
        query = query.where(made.c.address.contains(words.lower(), autoescape=True)) if words else query
        orders = by_name(*made.c["address", "state"]) | {"reply": or_blank(made.c.reply)}
        orders["changed_at"] = func.coalesce(made.c.changed_at, literal(_NEVER, made.c.changed_at.type))
        records = one_by_one(lambda row: RecipientView(**row._asdict()))
        return QueryListing(context.db, query, made.c.item, records, orders=orders)
    zones = (
        [mailing.zone] if mailing else select(campaign_zones.c.zone).where(campaign_zones.c.campaign_id == campaign_id)
    )
    listed = select(*recipients.c["address", "email"]).where(
        recipients.c.campaign_id == campaign_id, recipients.c.zone.in_(zones)
    )
    listed = listed.where(recipients.c.address.contains(words.lower(), autoescape=True)) if words else listed
    records = one_by_one(
        lambda row: RecipientView(
            item=row.address, email=row.email, state=MailingStage.SCHEDULED, changed_at=None, reply=None
        )
    )
    key = recipients.c.address
    return QueryListing(context.db, listed.where(false()) if conditions else listed, key, records, orders=by_name(key))


def _deliveries_of(context: MailContext, mailing_id: int) -> FromClause:
    """The table of deliveries or, if some of this mailing's are archived, it and what is kept of those."""
    kept = archived_deliveries.c
    said = kept.changed_at, func.coalesce(kept.reply, "archived")
    moved = select(*kept["mailing_id", "item", "address", "state"], kept.address, *said)
    with context.db.reading() as connection:
        if connection.execute(moved.where(kept.mailing_id == mailing_id).limit(1)).first() is None:
            return deliveries
    stored = select(*deliveries.c["mailing_id", "item", "address", "state", "email", "changed_at", "reply"])
    return stored.union_all(moved).subquery()
