"""How new values change a policy that is already in the book, whether a file or an operator brings them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select, text

from engine.anniversary.book import read_policies, write_policies
from engine.anniversary.policies import takeover, terms
from engine.anniversary.policies.columns import CONTRACT, OPENING, BadValue
from engine.anniversary.policies.search import index_names
from engine.anniversary.policies.terms import Endorsement
from engine.anniversary.policy import PolicyRow, PolicyStatus
from engine.anniversary.rules.rulebook import RuleBook
from engine.anniversary.tables import NOT_DONE, AnniversaryState, anniversaries, policy_events
from engine.calendars.anniversaries import day_key
from engine.calendars.business_days import DAY
from engine.money import currency
from engine.store import bulk

_STORED_AS = {"bonus": "opening_bonus", "opening_reserve": "given_reserve", "cost_basis": "given_cost_basis"}


@dataclass(frozen=True, slots=True)
class StoredPolicy:
    row: PolicyRow
    history: list[Endorsement]
    last_done: date | None
    last_event: date | None

    @property
    def untouched(self) -> bool:
        """Whether nothing that Vade did rests on how the policy was taken over, so that this can still be corrected."""
        return self.last_done is None and self.last_event is None


class Amendment(NamedTuple):
    row: PolicyRow
    endorsement: Endorsement | None = None
    rescheduled: bool = False
    name_before: str | None = None


def read_known(connection: Connection, ids: Collection[str], *, lock: bool = False) -> dict[str, StoredPolicy]:
    """Reads what the book holds about up to a batch of policies, leaving out the ids that it does not have."""
    rows = read_policies(connection, ids, lock=lock)
    if not rows:
        return {}
    history = terms.read_endorsements(connection, [row.policy_id for row in rows.values() if row.endorsed_from])
    done = bulk.among(connection, anniversaries.c.policy_id, rows), anniversaries.c.state == AnniversaryState.DONE.value
    latest = select(anniversaries.c.policy_id, func.max(anniversaries.c.effective_date)).where(*done)
    last_done = {policy_id: day for policy_id, day in connection.execute(latest.group_by(anniversaries.c.policy_id))}
    events = select(policy_events.c.policy_id, func.max(policy_events.c.effective_date))
    events = events.where(bulk.among(connection, policy_events.c.policy_id, rows)).group_by(policy_events.c.policy_id)
    last_event = {policy_id: day for policy_id, day in connection.execute(events)}
    return {key: StoredPolicy(row, history[key], last_done.get(key), last_event.get(key)) for key, row in rows.items()}


def opening_value(row: PolicyRow, column: str) -> Any:
    return getattr(row, _STORED_AS.get(column, column))


def amend(rules: RuleBook, known: StoredPolicy, changes: dict[str, Any], effective: date, true_from: date) -> Amendment:
    """Works out a policy after `changes`, with its terms changing from `effective`.

    The contract and the opening figures are corrected as if they had always been so.
    """
    row, history, endorsement = known.row, known.history, None
    corrections = {column: value for column, value in changes.items() if column in (*CONTRACT, *OPENING)}
    if corrections and not known.untouched:
        way_out = "terminate it and import a new one" if known.last_event else "reverse its anniversaries first"
        raise BadValue(next(iter(corrections)), f"Vade has already worked from the present value; {way_out}")
    if (undated := corrections.keys() - {"issue_date"}) and row.next_date and row.next_date < effective:
        way_out = f"date it {row.next_date} or earlier, or terminate the policy and import a new one"
        raise BadValue(min(undated), f"it would change the anniversary of {row.next_date} too; {way_out}")
    if dated := {column: value for column, value in changes.items() if column not in corrections}:
        before = terms.terms_of(terms.true_on(row, history, true_from))
        endorsement = Endorsement(
            policy_id=row.policy_id,
            effective_date=effective,
            true_from=true_from,
            changes=dated,
            previous={key: before.get(key) for key in dated},
        )
        row, history = terms.endorsed(row, history, endorsement), [*history, endorsement]
    if corrections or (known.untouched and true_from <= row.cut_over):
        row = _taken_over_again(rules, row, history, corrections)
    product = rules.config.products[row.product]
    for day in {true_from, *(each.true_from for each in history if each.true_from > true_from)}:
        takeover.check_terms(terms.true_on(row, history, day), rules.plans[row.product])
    if row.next_date and (term := dated.get("term_years")):
        first_affected = max(row.next_number, rules.schedule(row).first_after(effective - DAY))
        if term * 12 < first_affected * product.cycle.months:
            raise BadValue("term_years", "that term ends before this change takes effect; terminate the policy instead")
    rescheduled = (row.next_date, row.next_number) != (known.row.next_date, known.row.next_number)
    return Amendment(
        row, endorsement, rescheduled or any(column in CONTRACT for column in corrections), known.row.search_name
    )


def _taken_over_again(
    rules: RuleBook, row: PolicyRow, history: Sequence[Endorsement], corrections: dict[str, Any]
) -> PolicyRow:
    if row.status in (PolicyStatus.MATURED, PolicyStatus.EXPIRED) and _ended_by_term(rules, row, history):
        row = row._replace(status=PolicyStatus.IN_FORCE.value)
    row = row._replace(**{_STORED_AS.get(column, column): value for column, value in corrections.items()})
    product, issued = rules.config.products[row.product], row.issue_date
    if currency(product.currency).digits != currency(row.currency).digits:
        raise BadValue("product", f"its amounts are in {row.currency}; terminate it and import a new one")
    row = row._replace(
        currency=product.currency,
        day_key=day_key(product.cycle, issued.month, issued.day),
        first_number=takeover.first_number(rules, row.product, row.jurisdiction, issued, row.cut_over),
        term_years=row.term_years if rules.plans[row.product].ends_as else None,
        bonus=row.opening_bonus,
    )
    return takeover.opened(rules, row, terms.true_on(row, history, row.cut_over))


def _ended_by_term(rules: RuleBook, row: PolicyRow, history: Sequence[Endorsement]) -> bool:
    """Tells whether the import made the policy matured or expired, so that a corrected date or term may revive it."""
    term = terms.true_on(row, history, date.min).term_years
    months = (row.first_number - 1) * rules.config.products[row.product].cycle.months
    return term is not None and months >= term * 12


def write_amendments(connection: Connection, amendments: Sequence[Amendment]) -> None:
    write_policies(connection, [each.row for each in amendments])
    renamed = (each for each in amendments if each.name_before is not None)
    index_names(connection, ((each.row.policy_id, each.name_before or "", each.row.search_name) for each in renamed))
    terms.add_endorsements(connection, [each.endorsement for each in amendments if each.endorsement])
    drop_unfinished(connection, [each.row.policy_id for each in amendments if each.rescheduled])


def drop_unfinished(connection: Connection, ids: Collection[str]) -> None:
    """Clears the failed, waiting, held or reversed anniversaries of policies that are no longer owed them.

    None of them has postings.
    """
    for batch in bulk.batches(ids):
        theirs = bulk.among(connection, anniversaries.c.policy_id, batch), text(NOT_DONE)
        connection.execute(
            anniversaries.delete().where(*theirs, anniversaries.c.state != AnniversaryState.REVERSED.value)
        )
        connection.execute(anniversaries.update().where(*theirs).values(outstanding=False))
