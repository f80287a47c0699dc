"""Correcting how a policy was taken over: its contract, its opening figures and its cost basis."""

from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

from sqlalchemy import Connection

from engine.anniversary.book import Book, BookState
from engine.anniversary.event import EventKind
from engine.anniversary.history.recording import record_event
from engine.anniversary.history.records import IS_DONE, read_events
from engine.anniversary.policies import takeover, terms
from engine.anniversary.policies.columns import BadValue
from engine.anniversary.policies.cover import policy_on
from engine.anniversary.policies.terms import Endorsement
from engine.anniversary.policy import PolicyRow, PolicyState, PolicyStatus
from engine.anniversary.rules.rulebook import RuleBook
from engine.anniversary.steps.tax import cost_basis_from
from engine.anniversary.steps.work import entry
from engine.anniversary.tables import events
from engine.calendars.anniversaries import day_key
from engine.errors import Refusal
from engine.money import currency
from engine.store import bulk

_STORED_AS = {"bonus": "opening_bonus", "opening_reserve": "given_reserve", "cost_basis": "given_cost_basis"}


class Reserves(NamedTuple):
    """What the ledger has for a policy, and under which product."""

    product: str
    opening: int | None
    present: int | None


def opening_value(row: PolicyRow, column: str) -> Any:
    """What the former system gave in one of a file's columns."""
    return getattr(row, _STORED_AS.get(column, column))


def ended_by_term(rules: RuleBook, row: PolicyRow, history: Sequence[Endorsement]) -> bool:
    """Tells whether a policy's import made it matured or expired, because its term was over."""
    term, product = terms.true_on(row, history, date.min).term_years, rules.config.products.get(row.product)
    if not (term and product and row.status in (PolicyStatus.MATURED, PolicyStatus.EXPIRED)):
        return False
    return (row.first_number - 1) * product.cycle.months >= term * 12


def taken_over_again(
    rules: RuleBook, row: PolicyRow, history: Sequence[Endorsement], values: dict[str, Any], *, was_ended_by_term: bool
) -> PolicyRow:
    """The policy as its import would have left it, with these values in the file."""
    if was_ended_by_term:  # so a corrected date or term may revive it
        row = row._replace(status=PolicyStatus.IN_FORCE.value)
    row = row._replace(**{_STORED_AS.get(column, column): value for column, value in values.items()})
    product, issued = rules.config.products[row.product], row.issue_date
    if currency(product.currency).digits != currency(row.currency).digits:
        raise BadValue("product", f"its amounts are in {row.currency}; terminate it and import a new one")
    row = row._replace(
        currency=product.currency,
        day_key=day_key(product.cycle, issued.month, issued.day),
        term_years=row.term_years if rules.plans[row.product].ends_as else None,
        bonus=row.opening_bonus,
    )
    first = takeover.first_number(rules, row.product, row.jurisdiction, issued, row.cut_over, row.own_calendar)
    row = row._replace(first_number=first)
    return takeover.opened(rules, row, terms.true_on(row, history, row.cut_over))


def book_new_reserve(
    book: Book, connection: Connection, state: BookState, row: PolicyRow, before: Reserves
) -> PolicyRow:
    """Accounts for a corrected reserve, and returns the row to store.

    While the month in which the policy entered is open, its opening reserve moves. Later, the difference is posted.
    """
    is_closed = state.has_closed(row.entered_on)
    if is_closed and row.product != before.product:
        raise Refusal(
            "month_closed",
            f"{row.policy_id} entered the ledger under {before.product} in {row.entered_on:%Y-%m}, which is closed. "
            "Reopen that month, or terminate the policy and import a new one.",
            policy_id=row.policy_id,
        )
    if row.reserve is None:  # it cannot be worked out, so it stays as the ledger has it
        return (
            row._replace(opening_reserve=before.opening, reserve=before.present)
            if is_closed or before.opening != before.present
            else row
        )
    difference = row.reserve - (before.present or 0)
    if not is_closed:
        return row._replace(opening_reserve=(before.opening or 0) + difference)
    row, accounts, money = (
        row._replace(opening_reserve=before.opening or 0),
        book.config.accounts,
        currency(row.currency),
    )
    if difference:
        detail: dict[str, object] = {"reserve": money.from_minor_or_none(row.reserve), "currency": row.currency}
        posted = entry("correction", accounts.reserve_movement, accounts.reserve, money.from_minor(difference))
        record_event(book, connection, row, EventKind.CORRECTED, row.cut_over, detail, entries=[posted])
    return row


def with_cost_basis(rules: RuleBook, row: PolicyRow, history: Sequence[Endorsement], given: int | None) -> PolicyRow:
    """The policy with this cost basis at its cut-over, and with what has been paid since."""
    if given is None:
        raise BadValue("cost_basis", "give an amount, even if that is 0")
    months = takeover.months_paid_at_cut_over(rules, terms.true_on(row, history, row.cut_over))
    row = row._replace(given_cost_basis=given, given_months=months)
    return row.with_state(_restated(rules, row, history, row.state))


def restate_history(rules: RuleBook, connection: Connection, rows: Sequence[PolicyRow]) -> None:
    """Puts new cost bases into the states that reversing these policies' events would restore."""
    by_id = {row.policy_id: row for row in rows}
    history, restated = terms.read_endorsements(connection, by_id), []
    for key, theirs in read_events(connection, by_id, IS_DONE).items():
        for each in theirs:
            if each.state_before:
                state = _restated(rules, by_id[key], history[key], PolicyState.from_json(each.state_before))
                restated.append((each.effective_date, key, each.kind, each.revision, state.to_json()))
    key_columns = events.primary_key.columns.keys()
    bulk.update(connection, events, (*key_columns, "state_before"), restated, key_columns=len(key_columns))


def _restated(rules: RuleBook, row: PolicyRow, history: Sequence[Endorsement], state: PolicyState) -> PolicyState:
    product_terms = rules.terms(row.product, row.jurisdiction)
    while_paying = row.with_state(state._replace(status=PolicyStatus.IN_FORCE.value, paid_up_sum=None))
    given, policy = (
        product_terms.money.from_minor(row.given_cost_basis or 0),
        policy_on(rules, while_paying, history, date.max),
    )
    return state._replace(cost_basis=product_terms.money.to_minor(cost_basis_from(given, policy, product_terms)))
