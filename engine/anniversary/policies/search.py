"""Finding policies among millions, by the start of the id or of any word of the holder's name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, select, tuple_

from engine.anniversary.book import Book
from engine.anniversary.tables import holder_names, policies
from engine.money import currency
from engine.store import bulk
from engine.store.bulk import Query
from engine.store.paging import Seek, page, starts_with
from engine.text import folded

_WORDS_INDEXED = 4
_CHARACTERS_INDEXED = 60


class _Listed(NamedTuple):
    policy_id: str
    holder_name: str | None
    product: str
    status: str
    issue_date: date
    next_date: date | None
    paid_to: date | None
    currency: str
    sum_assured: int
    paid_up_sum: int | None
    bonus: int
    search_name: str


_LISTED = select(*policies.c[_Listed._fields])


@dataclass(frozen=True, slots=True)
class PolicySummary:
    position: tuple[str, str]
    """The key by which this policy is ordered and paged in the search results."""
    policy_id: str
    holder_name: str | None
    product: str
    status: str
    issue_date: date
    next_date: date | None
    paid_to: date | None
    currency: str
    sum_assured: Decimal
    bonus: Decimal


def search(book: Book, text: str, seek: Seek) -> list[PolicySummary]:
    typed, words = text.strip(), folded(text).split()
    by_id = Seek(seek.start and seek.start[1], seek.backwards, seek.limit)
    with book.db.reading() as connection:
        for prefix in dict.fromkeys((typed, typed.upper())):
            query = _LISTED.where(starts_with(policies.c.policy_id, prefix)) if prefix else _LISTED
            if _any(connection, query, policies.c.policy_id) or not words:
                return [_listed("", row) for row in page(connection, query, policies.c.policy_id, by_id)]
        # A name typed as it is filed narrows the index itself. Otherwise its longest word does.
        for prefix in dict.fromkeys((" ".join(words)[:_CHARACTERS_INDEXED], max(words, key=len))):
            query = _LISTED.add_columns(holder_names.c.name).join(
                holder_names, holder_names.c.policy_id == policies.c.policy_id
            )
            query = query.where(starts_with(holder_names.c.name, prefix), *_named(words))
            if _any(connection, query, holder_names.c.name):
                return _by_name(connection, query, prefix, seek)
        # Only now read the whole book, for the middle of an id.
        if len(words) > 1 or not any(character.isdigit() for character in typed):
            return []
        query = _LISTED.where(policies.c.policy_id.icontains(typed, autoescape=True))
        return [_listed("", row) for row in page(connection, query, policies.c.policy_id, by_id)]


def index_names(connection: Connection, changes: Iterable[tuple[str, str, str]]) -> None:
    """Updates the index of holders' names, given each policy's id and its folded name before and after."""
    gone, new = [], []
    for policy_id, before, after in changes:
        if before != after:
            gone += [{"n": name, "p": policy_id} for name in _rotations(before)]
            new += [(name, policy_id) for name in _rotations(after)]
    if gone:
        same = holder_names.c.name == bindparam("n"), holder_names.c.policy_id == bindparam("p")
        connection.execute(holder_names.delete().where(*same), gone)
    bulk.insert(connection, holder_names, ("name", "policy_id"), sorted(new))


def _rotations(name: str) -> set[str]:
    words = name.split()
    starts = range(len(words))[: _WORDS_INDEXED - 1]
    return {" ".join(words[start:] + words[:start])[:_CHARACTERS_INDEXED] for start in (*starts, -1) if words}


def _named(words: list[str]) -> list[ColumnElement[bool]]:
    return [policies.c.search_name.contains(word, autoescape=True) for word in words]


def _any(connection: Connection, query: Query, order: ColumnElement[str]) -> bool:
    return connection.execute(query.order_by(order).limit(1)).first() is not None


def _by_name(connection: Connection, query: Query, prefix: str, seek: Seek) -> list[PolicySummary]:
    """Returns a page of policies found by holder's name.

    A holder with two words that match is listed once, under the first.
    """
    key = tuple_(holder_names.c.name, holder_names.c.policy_id)
    rows = page(connection, query, key, Seek(seek.start, seek.backwards, seek.limit * 2))
    first = [
        row
        for row in rows
        if row.name == min((each for each in _rotations(row.search_name) if each.startswith(prefix)), default=row.name)
    ]
    return [_listed(row.name, row) for row in (first[-seek.limit :] if seek.backwards else first[: seek.limit])]


def _listed(name: str, columns: Sequence[object]) -> PolicySummary:
    row = _Listed._make(columns[: len(_Listed._fields)])
    amount = currency(row.currency).from_minor
    return PolicySummary(
        position=(name, row.policy_id),
        policy_id=row.policy_id,
        holder_name=row.holder_name,
        product=row.product,
        status=row.status,
        issue_date=row.issue_date,
        next_date=row.next_date,
        paid_to=row.paid_to,
        currency=row.currency,
        sum_assured=amount(row.sum_assured if row.paid_up_sum is None else row.paid_up_sum),
        bonus=amount(row.bonus),
    )
