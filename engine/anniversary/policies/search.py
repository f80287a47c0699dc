"""Finding policies among millions, by the start of the id or of any word of the holder's name."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, false, func, select, tuple_

from engine import jsontext
from engine.anniversary.book import Book
from engine.anniversary.tables import holder_names, policies
from engine.money import currency
from engine.store import bulk
from engine.store.bulk import Query
from engine.store.paging import Listing, Seek, by_name, page, split_filter, starts_with
from engine.text import folded

_SAMPLED = 500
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
_FILTERED = by_name(*policies.c["status", "product", "jurisdiction", "currency"])
ORDERS: dict[str, ColumnElement[Any]] = {
    **by_name(*policies.c["policy_id", "search_name", "product", "status", "issue_date", "bonus"]),
    "paid_to": func.coalesce(policies.c.paid_to, date.max),
    "next_date": func.coalesce(policies.c.next_date, date.max),
    "sum_assured": func.coalesce(policies.c.paid_up_sum, policies.c.sum_assured),
}


@dataclass(frozen=True, slots=True)
class PolicySummary:
    position: tuple[Any, str]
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


@dataclass(frozen=True, slots=True)
class PolicySearch(Listing[PolicySummary]):
    book: Book
    text: str

    def page(self, seek: Seek) -> list[PolicySummary]:
        return _search(self.book, self.text, None, seek)

    def count(self) -> int:
        with self.book.db.reading() as connection:
            query, prefix = _matching(connection, self.text)
            counted = func.count(policies.c.policy_id.distinct()) if prefix else func.count()
            return connection.scalar(query.with_only_columns(counted, maintain_column_froms=True)) or 0

    def ordered_by(self, name: str) -> Callable[[Seek], list[PolicySummary]]:
        return partial(_search, self.book, self.text, name)


def _search(book: Book, text: str, order: str | None, seek: Seek) -> list[PolicySummary]:
    """A page of the policies that match. They are in the order of the index that found them, or of one of `ORDERS`."""
    with book.db.reading() as connection:
        query, prefix = _matching(connection, text)
        if order:
            ids = query.with_only_columns(policies.c.policy_id).correlate(None)
            query = (_LISTED.where(policies.c.policy_id.in_(ids)) if prefix else query).add_columns(
                ORDERS[order].label("place")
            )
            return [
                _listed(row.place, row)
                for row in page(connection, query, tuple_(ORDERS[order], policies.c.policy_id), seek)
            ]
        if prefix:
            return _by_name(connection, query, prefix, seek)
        by_id = Seek(seek.start and seek.start[1], seek.backwards, seek.limit)
        return [_listed("", row) for row in page(connection, query, policies.c.policy_id, by_id)]


def own_columns(book: Book, ids: Sequence[str]) -> dict[str, list[str]]:
    """The columns that are none of Vade's, with their values, in these policies or else in the book's first."""
    query = select(policies.c.extra).order_by(policies.c.policy_id).limit(_SAMPLED)
    found: dict[str, set[str]] = {}
    with book.db.reading() as connection:
        for extra in connection.scalars(query.where(policies.c.policy_id.in_(ids[:_SAMPLED])) if ids else query):
            for name, value in jsontext.loads(extra or "{}").items():
                found.setdefault(name, set()).add(str(value))
    return {name: sorted(values) for name, values in found.items()}


def _matching(connection: Connection, text: str) -> tuple[Query, str | None]:
    """The query for a filter and, if it goes by the index of names, the prefix that it looks up there."""
    typed, conditions = split_filter(text, _FILTERED)
    listed, words = _LISTED.where(*conditions), folded(typed).split()
    for prefix in dict.fromkeys((typed, typed.upper())):
        query = listed.where(starts_with(policies.c.policy_id, prefix)) if prefix else listed
        if not words or _any(connection, query, policies.c.policy_id):
            return query, None
    # A name typed as it is filed narrows the index itself. Otherwise its longest word does.
    for prefix in dict.fromkeys((" ".join(words)[:_CHARACTERS_INDEXED], max(words, key=len))):
        query = listed.add_columns(holder_names.c.name).join(
            holder_names, holder_names.c.policy_id == policies.c.policy_id
        )
        query = query.where(starts_with(holder_names.c.name, prefix), *_named(words))
        if _any(connection, query, holder_names.c.name):
            return query, prefix
    # Only now read the whole book, for the middle of an id.
    if len(words) > 1 or not any(character.isdigit() for character in typed):
        return listed.where(false()), None
    return listed.where(policies.c.policy_id.icontains(typed, autoescape=True)), None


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


def _listed(place: object, columns: Sequence[object]) -> PolicySummary:
    row = _Listed._make(columns[: len(_Listed._fields)])
    amount = currency(row.currency).from_minor
    return PolicySummary(
        position=(place, row.policy_id),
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
