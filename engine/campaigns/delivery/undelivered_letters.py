"""Letters that have not reached their holders. A letter is owed, so a dead address is not the end of it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, select, text

from engine.campaigns.composing import addresses
from engine.campaigns.context import MailContext
from engine.campaigns.tables import (
    DEAD_ADDRESS,
    LETTERS,
    READDRESSED,
    TROUBLED,
    DeliveryState,
    archived_deliveries,
    campaigns,
    deliveries,
    mailings,
    suppressions,
)
from engine.messaging.outbox import outbox, with_key
from engine.messaging.payloads import data_in
from engine.store import bulk
from engine.store.paging import or_blank

_OF_LETTERS = select(mailings.c.id).where(mailings.c.campaign_id == campaigns.c.id, campaigns.c.name == LETTERS)

MET_A_DEAD_ADDRESS = and_(
    deliveries.c.state.in_([DeliveryState.BOUNCED.value, DeliveryState.SUPPRESSED.value]),
    (deliveries.c.state == DeliveryState.BOUNCED.value)
    | or_blank(deliveries.c.reply).in_(sorted(map(str, DEAD_ADDRESS))),
)
AT_DEAD_ADDRESSES = deliveries.c.mailing_id.in_(_OF_LETTERS), MET_A_DEAD_ADDRESS
BOUNCED_IN_THE_ARCHIVE = (
    archived_deliveries.c.reply.is_not(None),
    archived_deliveries.c.state == DeliveryState.BOUNCED.value,
    archived_deliveries.c.mailing_id.in_(_OF_LETTERS),
)
_TROUBLED = deliveries.c.mailing_id.in_(_OF_LETTERS), text(TROUBLED)
_IS_STILL_BARRED = (
    select(suppressions.c.address)
    .where(suppressions.c.address == deliveries.c.address, suppressions.c.bar.in_(sorted(map(str, DEAD_ADDRESS))))
    .exists()
)


class Addressed(NamedTuple):
    email: str
    fields: str
    """It is `READDRESSED` if this is not the address that the letter first had."""


def present_addresses(
    context: MailContext, connection: Connection, allowed: Sequence[ColumnElement[bool]]
) -> dict[int, Addressed]:
    """By delivery, where each undelivered letter can go now: to its holder's new address, or one that is unbarred."""
    query = select(*deliveries.c["id", "item", "email", "address", "fields"]).where(*allowed)
    unbarred = connection.execute(query.where(*AT_DEAD_ADDRESSES, ~_IS_STILL_BARRED))
    found = {letter.id: Addressed(letter.email, letter.fields) for letter in unbarred}
    for which in (_TROUBLED, AT_DEAD_ADDRESSES):
        for letter in connection.execute(query.where(*which)).all():
            if (email := _holders_address(context, connection, letter.item)) and email.lower() != letter.address:
                found[letter.id] = Addressed(email, READDRESSED)
    return found


def readdress(context: MailContext, connection: Connection, allowed: Sequence[ColumnElement[bool]]) -> None:
    """Gives letters their present addresses, and leaves them as failed, for a retry to take."""
    rows = [
        (key, email, email.lower(), fields, DeliveryState.FAILED.value)
        for key, (email, fields) in present_addresses(context, connection, allowed).items()
    ]
    for batch in bulk.batches(rows):
        bulk.update(connection, deliveries, ("id", "email", "address", "fields", "state"), batch)


def _holders_address(context: MailContext, connection: Connection, key: str) -> str | None:
    """The good address that a letter's policy has now. If it has another holder by now, there is none."""
    if stored := connection.execute(select(*outbox.c["policy_id", "payload"]).where(with_key(key))).first():
        for held in context.audience.contacts(connection, [stored.policy_id]):
            with suppress(ValueError):
                if held.holder_name == data_in(key, stored.payload)["name"]:
                    return addresses.checked(held.email or "")
    return None
