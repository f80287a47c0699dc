"""Whom a campaign goes to, and what has become of each one's message."""

from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import false, func, literal, select

from engine.campaigns.context import MailContext
from engine.campaigns.queries.lookup import OccurrenceView
from engine.campaigns.tables import DeliveryState, MailingStage, campaign_zones, deliveries, recipients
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
    words, conditions = split_filter(text, by_name(deliveries.c.state))
    conditions += [deliveries.c.state.in_(_TROUBLED)] * troubled_only
    if mailing and mailing.is_listed:
        query = select(*deliveries.c["item", "email", "state", "changed_at", "reply"])
        query = query.where(deliveries.c.mailing_id == mailing.id, *conditions)
        query = query.where(deliveries.c.address.contains(words.lower(), autoescape=True)) if words else query
        orders = by_name(*deliveries.c["address", "state"]) | {"reply": or_blank(deliveries.c.reply)}
        orders["changed_at"] = func.coalesce(deliveries.c.changed_at, literal(_NEVER, deliveries.c.changed_at.type))
        records = one_by_one(lambda row: RecipientView(**row._asdict()))
        return QueryListing(context.db, query, deliveries.c.item, records, orders=orders)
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
