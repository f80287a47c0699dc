"""How many people a release or a retry would really be sent to."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, select, text

from engine.campaigns.composing.holders import stage_holders
from engine.campaigns.composing.lists import Recipient
from engine.campaigns.context import MailContext
from engine.campaigns.records import Campaign, Mailing
from engine.campaigns.scheduling.mailings import has_had_it
from engine.campaigns.tables import (
    DEAD_ADDRESS,
    LETTERS,
    PENDING,
    TROUBLED,
    UNLISTED,
    SuppressionReason,
    deliveries,
    recipients,
    suppressions,
)
from engine.store import bulk
from engine.tabular.spool import Spool


@dataclass(frozen=True, slots=True)
class Reach:
    """Someone who is to get two occurrences counts twice in `messages`, and once in `people`."""

    people: int
    messages: int
    suppressed: int

    def __str__(self) -> str:
        said = "1 person" if self.people == 1 else f"{self.people:,} people"
        said += f" in {self.messages:,} messages" if self.messages > self.people else ""
        return f"{said} ({self.suppressed:,} more suppressed)" if self.suppressed else said


def of_unsent(context: MailContext, connection: Connection, campaign: Campaign, going: Sequence[Mailing]) -> Reach:
    """The reach of all that these mailings have yet to send."""
    return _reach(
        connection,
        (each for mailing in going for each in _unsent(context, connection, campaign, mailing)),
        _bars(campaign),
    )


def of_retry(
    connection: Connection,
    campaign: Campaign,
    found: Sequence[Mailing],
    allowed: Sequence[ColumnElement[bool]],
    readdressed: Mapping[int, str],
) -> Reach:
    again = select(deliveries.c.id, deliveries.c.address).where(
        deliveries.c.campaign_id == campaign.id,
        deliveries.c.mailing_id.in_([mailing.id for mailing in found]),
        text(TROUBLED),
        *allowed,
        deliveries.c.fields != UNLISTED,
    )
    going = {key: address for key, address in connection.execute(again)} | {
        key: email.lower() for key, email in readdressed.items()
    }
    # A retry overrules the relay's refusals.
    return _reach(connection, list(going.values()), _bars(campaign) - {SuppressionReason.REFUSED})


def _bars(campaign: Campaign) -> frozenset[SuppressionReason]:
    return DEAD_ADDRESS if campaign.name == LETTERS else frozenset(SuppressionReason)


def _unsent(context: MailContext, connection: Connection, campaign: Campaign, mailing: Mailing) -> Iterator[str]:
    waiting = deliveries.c.mailing_id == mailing.id, text(PENDING), deliveries.c.fields != UNLISTED
    yield from (row.address for row in bulk.stream(connection, select(deliveries.c.address).where(*waiting)))
    if campaign.from_book and mailing.listed_through == "":
        with closing(Spool[Recipient]()) as holders:
            stage_holders(context, campaign.from_book, campaign.zone, None, holders)
            yield from (each.address for each in holders)
    elif mailing.listed_through is not None:
        unlisted = select(recipients.c.address).where(
            recipients.c.campaign_id == campaign.id,
            recipients.c.zone == (mailing.zone if campaign.recipient_local else campaign.zone),
            ~has_had_it(connection, campaign, mailing),
        )
        yield from (row.address for row in bulk.stream(connection, unlisted))


def _reach(connection: Connection, addresses: Iterable[str], bars: frozenset[SuppressionReason]) -> Reach:
    messages, barred = Counter(addresses), 0
    for batch in bulk.batches(list(messages)):
        theirs = bulk.among(connection, suppressions.c.address, batch), suppressions.c.bar.in_(sorted(map(str, bars)))
        for address in set(connection.scalars(select(suppressions.c.address).where(*theirs))):
            del messages[address]
            barred += 1
    return Reach(people=len(messages), messages=messages.total(), suppressed=barred)
