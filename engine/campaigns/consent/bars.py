"""Addresses that get no more mail. The bars are checked as each message goes, so no list can undo them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from engine.campaigns.composing.tokens import Tokens
from engine.campaigns.context import MailContext
from engine.campaigns.tables import SuppressionReason, consents, suppressions
from engine.store import bulk
from engine.store.clock import NOW, clock_state

_UNSUBSCRIBED = suppressions.c.bar == SuppressionReason.UNSUBSCRIBED.value


class Word(NamedTuple):
    """A consent that was given or withdrawn: a row of `consents`."""

    address: str
    said_at: datetime
    granted: bool
    has_time: bool
    source: str

    @property
    def rank(self) -> tuple[datetime, bool]:
        """Orders an address's words. Where it is not known which came later, the refusal did."""
        is_all_day = not (self.has_time or self.granted)
        return self.said_at + (timedelta(days=1, microseconds=-1) if is_all_day else timedelta()), not self.granted


class BarChanges(NamedTuple):
    barred: list[str]
    lifted: list[str]


def bar_address(connection: Connection, address: str, bar: SuppressionReason, detail: str | None) -> None:
    """Bars an address from now on. An unsubscribe also goes into its history, even if it is barred already."""
    since = _time_of_a_refusal(connection, address) if bar is SuppressionReason.UNSUBSCRIBED else None
    if since:
        word = Word(address, since, granted=False, has_time=True, source=detail or "")
        bulk.insert_if_new(connection, consents, **word._asdict())
    # The lock keeps a load of older consents, which has not seen this word, from lifting the bar.
    bulk.insert_or_lock(connection, suppressions, address=address, bar=bar.value, since=since or NOW, detail=detail)


def unsubscribe(connection: Connection, text: str, how: str) -> bool:
    """Unsubscribes the address that a token in `text` names, and returns whether `text` held a token of ours."""
    if address := Tokens(connection).unsubscriber(connection, text):
        bar_address(connection, address, SuppressionReason.UNSUBSCRIBED, how)
    return address is not None


def is_ours(context: MailContext, token: str) -> bool:
    with context.db.reading() as connection:
        return Tokens(connection).unsubscriber(connection, token) is not None


def add_words(connection: Connection, words: Sequence[Word], *, dry_run: bool = False) -> BarChanges:
    """Adds a batch of words to their addresses' histories, and bars or frees each address by its latest.

    A dry run only says which addresses that would move.
    """
    addresses = {word.address for word in words}
    theirs = select(suppressions.c.address).where(
        bulk.among(connection, suppressions.c.address, addresses), _UNSUBSCRIBED
    )
    was_barred = set(connection.scalars(theirs if dry_run else theirs.with_for_update()))
    histories = histories_of(connection, addresses)
    known = {word[:3] for history in histories.values() for word in history}
    new = [word for word in words if word[:3] not in known]
    for word in new:
        histories[word.address].append(word)
    refusals = {address: found for address in addresses if (found := standing_refusal(histories[address]))}
    moved = BarChanges(barred=sorted(refusals.keys() - was_barred), lifted=sorted(was_barred - refusals.keys()))
    if not dry_run:
        bulk.insert(connection, consents, Word._fields, new)
        # Those that stay barred are written again, since their refusal may now date from another day.
        stale = was_barred & {word.address for word in new} | set(moved.lifted)
        connection.execute(
            suppressions.delete().where(bulk.among(connection, suppressions.c.address, stale), _UNSUBSCRIBED)
        )
        bulk.insert_those_new(connection, suppressions, [_bar_for(each) for each in refusals.values()])
    return moved


def histories_of(connection: Connection, addresses: Collection[str]) -> defaultdict[str, list[Word]]:
    found = defaultdict[str, list[Word]](list)
    query = select(*consents.c[Word._fields]).where(bulk.among(connection, consents.c.address, addresses))
    for word in map(Word._make, connection.execute(query)):
        found[word.address].append(word)
    return found


def standing_refusal(history: Iterable[Word]) -> Word | None:
    """The first refusal that no consent has followed."""
    standing = None
    for word in sorted(history, key=lambda word: word.rank):
        standing = None if word.granted else standing or word
    return standing


def _time_of_a_refusal(connection: Connection, address: str) -> datetime:
    """Now, but never before a time that is known to have passed, or the address's last consent.

    An unsubscribe is taken on any clock. Dated by one that is behind, an older consent would outrank it.
    """
    agreed_at = select(func.max(consents.c.said_at)).where(consents.c.address == address, consents.c.granted)
    times: Sequence[datetime | None] = connection.execute(
        select(NOW, clock_state.c.latest, agreed_at.scalar_subquery())
    ).one()
    return max(filter(None, times))


def _bar_for(refusal: Word) -> Mapping[str, object]:
    bar = SuppressionReason.UNSUBSCRIBED.value
    return {"address": refusal.address, "bar": bar, "since": refusal.said_at, "detail": refusal.source}
