"""Who is due on a date. The cost follows the day's policies, not the book."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from itertools import chain
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, select, text

from engine.anniversary.arrears import next_arrears_date, next_arrears_event
from engine.anniversary.book import Book
from engine.anniversary.event import EventKind
from engine.anniversary.history.records import IS_DONE, IS_OF_A_RUN
from engine.anniversary.policies.terms import Endorsement, effective_on
from engine.anniversary.policy import LIVE, PolicyRow, PolicyState
from engine.anniversary.rules.rulebook import RuleBook
from engine.anniversary.runs.request import Scope
from engine.anniversary.steps.work import Occasion
from engine.anniversary.tables import OWN_CALENDAR, events, policies
from engine.store import bulk
from engine.store.bulk import Query


class Due(NamedTuple):
    policy_id: str
    product: str
    jurisdiction: str
    number: int | None
    """That of its anniversary on the date, or None if it has only a notice, a lapse or a conversion."""


class _Candidate(NamedTuple):
    policy_id: str
    product: str
    jurisdiction: str
    issue_date: date
    own_calendar: str | None
    next_number: int
    term_years: int | None


_CANDIDATES = select(*policies.c[_Candidate._fields])


def due_policies(
    book: Book, connection: Connection, day: date, scope: Scope, carried: Mapping[str, PolicyState] | None = None
) -> Iterator[Due]:
    """Yields each policy that has an event on `day` which is not done.

    `carried` holds the states that a dry run has taken some of them to.
    """
    carried, calendar = carried or {}, book.rules.calendar
    in_arrears = {each.policy_id: each for each in _in_arrears(connection, day, scope, carried)}
    live = _CANDIDATES.where(policies.c.next_date.is_not(None))
    by_the_rules = live.where(policies.c.day_key.in_(calendar.day_keys(day)), policies.c.own_calendar.is_(None))
    # Given a range of ids, SQLite takes the small index of these policies, where otherwise it would read the book.
    by_their_own = _CANDIDATES.where(
        text(OWN_CALENDAR), policies.c.policy_id > "", policies.c.status.in_(sorted(map(str, LIVE)))
    )
    numbers: dict[tuple[str, str, date, str | None], int | None] = {}
    for policy_id, product, place, issued, own_calendar, next_number, term in chain(
        _rows(connection, by_the_rules, policies.c.policy_id, scope),
        _rows(connection, by_their_own, policies.c.policy_id, scope),
    ):
        if scope.jurisdictions and place not in scope.jurisdictions:
            continue
        if state := carried.get(policy_id):
            if state.next_date is None:
                continue
            next_number = state.next_number
        if (generation := (product, place, issued, own_calendar)) not in numbers:
            numbers[generation] = calendar.schedule(*generation).number_on(day)
        number = numbers[generation]
        if number == next_number or (
            number and number > next_number and _within_term(book.rules, product, number, term)
        ):
            in_arrears.pop(policy_id, None)
            yield Due(policy_id, product, place, number)
    yield from (Due(each.policy_id, each.product, each.jurisdiction, None) for each in in_arrears.values())


def occasion_on(rules: RuleBook, row: PolicyRow, history: Sequence[Endorsement], day: date) -> Occasion | None:
    """The event for which a policy is due on `day`: its anniversary, or else its notice, lapse or conversion."""
    if row.next_date is None:
        return None
    number = rules.schedule(row).number_on(day) or 0
    if number == row.next_number or (
        number > row.next_number
        and _within_term(rules, row.product, number, effective_on(row, history, day).term_years)
    ):
        return Occasion(EventKind.ANNIVERSARY, day, number)
    terms = rules.terms(row.product, row.jurisdiction)
    event = next_arrears_event(terms, row) if next_arrears_date(terms, row) == day else None
    return event and Occasion(event.kind, day, row.next_number, event)


def done_policies(connection: Connection, day: date, scope: Scope) -> set[str]:
    query = select(events.c.policy_id, events.c.jurisdiction).where(
        events.c.effective_date == day, IS_DONE, IS_OF_A_RUN
    )
    rows = _rows(connection, query, events.c.policy_id, scope)
    return {policy_id for policy_id, place in rows if not scope.jurisdictions or place in scope.jurisdictions}


def _in_arrears(
    connection: Connection, day: date, scope: Scope, carried: Mapping[str, PolicyState]
) -> Iterator[_Candidate]:
    if scope.arrears_through and day > scope.arrears_through:
        return
    stored = _rows(connection, _CANDIDATES.where(policies.c.arrears_date == day), policies.c.policy_id, scope)
    moved = {key for key, state in carried.items() if state.arrears_date == day}
    moved = moved.intersection(scope.policy_ids) if scope.policy_ids else moved
    in_memory = _rows(connection, _CANDIDATES, policies.c.policy_id, Scope(tuple(moved))) if moved else ()
    for each in map(_Candidate._make, chain((row for row in stored if row[0] not in carried), in_memory)):
        if not scope.jurisdictions or each.jurisdiction in scope.jurisdictions:
            yield each


def _within_term(rules: RuleBook, product: str, number: int, term_years: int | None) -> bool:
    return term_years is None or number * rules.config.products[product].cycle.months <= term_years * 12


def _rows(connection: Connection, query: Query, id_column: ColumnElement[str], scope: Scope) -> Iterator[Sequence[Any]]:
    if not scope.policy_ids:
        yield from bulk.stream(connection, query)
    for batch in bulk.batches(dict.fromkeys(scope.policy_ids)):
        yield from connection.execute(query.where(bulk.among(connection, id_column, batch)))
