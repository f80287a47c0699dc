"""Who is due on a date. The cost follows the day's policies, not the book."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import date
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, func, select

from engine.anniversary.book import Book
from engine.anniversary.policy import PolicyState
from engine.anniversary.runs.request import Scope
from engine.anniversary.tables import AnniversaryState, anniversaries, policies
from engine.store import bulk
from engine.store.bulk import Query


class Due(NamedTuple):
    policy_id: str
    product: str
    jurisdiction: str
    number: int
    is_next: bool
    """Whether this is the policy's next anniversary, which is false while an earlier one is still to run."""
    paid_to: date | None


def due_policies(
    book: Book, connection: Connection, day: date, scope: Scope, carried: Mapping[str, PolicyState] | None = None
) -> Iterator[Due]:
    """Yields the policies whose anniversary on `day` is not done.

    `carried` holds the states that a dry run has taken some of them to.
    """
    calendar = book.rules.calendar
    wanted = policies.c["policy_id", "product", "jurisdiction", "issue_date", "next_number", "term_years", "paid_to"]
    query = select(*wanted).where(policies.c.day_key.in_(calendar.day_keys(day)), policies.c.next_date.is_not(None))
    numbers: dict[tuple[str, str, date], int | None] = {}
    for policy_id, product, place, issued, next_number, term, paid_to in _rows(
        connection, query, policies.c.policy_id, scope
    ):
        if scope.jurisdictions and place not in scope.jurisdictions:
            continue
        if carried and (policy_state := carried.get(policy_id)):
            if policy_state.next_date is None:
                continue
            next_number = policy_state.next_number
        if (product, place, issued) not in numbers:
            numbers[product, place, issued] = calendar.schedule(product, place, issued).number_on(day)
        number = numbers[product, place, issued]
        if number == next_number or (number and number > next_number and within_term(book, product, number, term)):
            is_next = number == next_number
            yield Due(policy_id, product, place, number or 0, is_next, paid_to)


def within_term(book: Book, product: str, number: int, term_years: int | None) -> bool:
    return term_years is None or number * book.config.products[product].cycle.months <= term_years * 12


def done_policies(connection: Connection, day: date, scope: Scope) -> list[str]:
    query = select(anniversaries.c.policy_id, anniversaries.c.jurisdiction)
    query = query.where(anniversaries.c.effective_date == day, anniversaries.c.state == AnniversaryState.DONE.value)
    rows = _rows(connection, query, anniversaries.c.policy_id, scope)
    return [policy_id for policy_id, place in rows if not scope.jurisdictions or place in scope.jurisdictions]


def count_done(connection: Connection, day: date, *, lapses_only: bool = False) -> Counter[str]:
    """Counts the anniversaries that are done on `day`, by jurisdiction."""
    query = select(anniversaries.c.jurisdiction, func.count()).group_by(anniversaries.c.jurisdiction)
    query = query.where(anniversaries.c.effective_date == day, anniversaries.c.state == AnniversaryState.DONE.value)
    query = query.where(anniversaries.c.arrears.is_not(None)) if lapses_only else query
    return Counter({place: count for place, count in connection.execute(query)})


def _rows(
    connection: Connection, query: Query, id_column: ColumnElement[str], scope: Scope
) -> Iterator[Row[*tuple[Any, ...]]]:
    if not scope.policy_ids:
        yield from bulk.stream(connection, query)
    for batch in bulk.batches(dict.fromkeys(scope.policy_ids)):
        yield from connection.execute(query.where(bulk.among(connection, id_column, batch)))
