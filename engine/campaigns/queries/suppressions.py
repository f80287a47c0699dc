"""Who is barred now, why and since when, and what each address has said."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select, tuple_

from engine.campaigns.consent.bars import Word, histories_of
from engine.campaigns.context import MailContext
from engine.campaigns.tables import SuppressionReason, consents, suppressions
from engine.exports import Export, Selection
from engine.store.paging import Listing, QueryListing, by_name, one_by_one, or_blank, split_filter
from engine.store.selecting import selected
from engine.text import folded


@dataclass(frozen=True, slots=True, kw_only=True)
class Suppression:
    address: str
    reason: SuppressionReason
    since: datetime
    detail: str | None


def listed(context: MailContext, words: str) -> Listing[Suppression]:
    """The bars whose address contains `words`, or whose reason is that word."""
    words, conditions = split_filter(words, {"reason": suppressions.c.bar})
    query = select(suppressions).where(*conditions)
    if wanted := folded(words):
        query = query.where(suppressions.c.address.contains(wanted, autoescape=True) | (suppressions.c.bar == wanted))
    records = one_by_one(
        lambda row: Suppression(
            address=row.address, reason=SuppressionReason(row.bar), since=row.since, detail=row.detail
        )
    )
    orders = by_name(*suppressions.c["address", "bar", "since"]) | {"detail": or_blank(suppressions.c.detail)}
    return QueryListing(context.db, query, tuple_(suppressions.c.address, suppressions.c.bar), records, orders=orders)


def history(context: MailContext, address: str) -> list[Word]:
    """What an address has said, the latest word first."""
    with context.db.reading() as connection:
        return sorted(histories_of(connection, [address])[address], key=lambda word: word.rank, reverse=True)


def _bars(connection: Connection, selection: Selection) -> Iterator[Sequence[object]]:
    query = select(*suppressions.c["address", "bar", "since", "detail"]).order_by(*suppressions.c["address", "bar"])
    return selected(connection, query, selection, suppressions.c.since)


def _words(connection: Connection, selection: Selection) -> Iterator[Sequence[object]]:
    query = select(consents).order_by(*consents.c["address", "said_at", "granted"])
    for row in selected(connection, query, selection, consents.c.said_at):
        yield row.address, "granted" if row.granted else "withdrawn", row.said_at, row.source


EXPORTS = {
    "suppressions": Export(columns=("email", "reason", "since", "detail"), rows=_bars, by_policy=False),
    "consents": Export(columns=("email", "status", "date", "source"), rows=_words, by_policy=False),
}
