"""Letters that have not reached their holders. A letter is owed, so a dead address is not the end of it."""

from contextlib import suppress

from sqlalchemy import Connection, select

from engine.campaigns.composing import addresses
from engine.campaigns.context import MailContext
from engine.campaigns.tables import DEAD_ADDRESS, LETTERS, DeliveryState, campaigns, deliveries, mailings
from engine.messaging.outbox import outbox, with_key
from engine.messaging.payloads import data_in
from engine.store import bulk

_OF_LETTERS = select(mailings.c.id).where(mailings.c.campaign_id == campaigns.c.id, campaigns.c.name == LETTERS)

AT_DEAD_ADDRESSES = (
    deliveries.c.mailing_id.in_(_OF_LETTERS),
    deliveries.c.state.in_([DeliveryState.BOUNCED.value, DeliveryState.SUPPRESSED.value]),
    (deliveries.c.state == DeliveryState.BOUNCED.value) | deliveries.c.reply.in_(sorted(map(str, DEAD_ADDRESS))),
)
_FAILED = deliveries.c.mailing_id.in_(_OF_LETTERS), deliveries.c.state == DeliveryState.FAILED.value


def new_addresses(context: MailContext, connection: Connection) -> dict[int, str]:
    """By delivery, the address that each undelivered letter's holder has been given since. Another holder gets none."""
    found, columns = {}, select(*deliveries.c["id", "item", "address"])
    for letter in (
        row for which in (_FAILED, AT_DEAD_ADDRESSES) for row in connection.execute(columns.where(*which)).all()
    ):
        stored = connection.execute(select(*outbox.c["policy_id", "payload"]).where(with_key(letter.item))).first()
        if stored is None:
            continue
        name = data_in(letter.item, stored.payload)["name"]
        for held in context.audience.contacts(connection, [stored.policy_id]):
            with suppress(ValueError):
                if (
                    held.holder_name == name
                    and (email := addresses.checked(held.email or "")).lower() != letter.address
                ):
                    found[letter.id] = email
    return found


def readdress(context: MailContext, connection: Connection) -> None:
    """Gives letters their new addresses, and leaves them as failed, for a retry to take."""
    rows = [
        (key, email, email.lower(), DeliveryState.FAILED.value)
        for key, email in new_addresses(context, connection).items()
    ]
    for batch in bulk.batches(rows):
        bulk.update(connection, deliveries, ("id", "email", "address", "state"), batch)
