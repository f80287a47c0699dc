"""Applies a file's row to a policy already in the book. It endorses, and never rewinds what the engine has done."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple

from engine.anniversary.arrears import next_arrears_event
from engine.anniversary.event import EventKind
from engine.anniversary.plans.plan import Plan
from engine.anniversary.plans.traditional import mortality_rules
from engine.anniversary.policies import corrections, takeover, terms
from engine.anniversary.policies.amendment import Amendment, StoredPolicy, amend
from engine.anniversary.policies.columns import (
    AMOUNTS,
    CONTACT,
    CONTRACT,
    EXTRA,
    OPENING,
    TERMS,
    BadValue,
    Values,
    opening_columns,
)
from engine.anniversary.policies.paid_to import with_paid_to
from engine.anniversary.policy import LIVE, PolicyRow, PolicyStatus, policy_of
from engine.anniversary.rules.rulebook import RuleBook
from engine.calendars.business_days import DAY
from engine.money import currency

_NOT_CLEARED_BY_A_BLANK = ("premium", "premium_years", "premium_frequency", "term_years")


class ColumnDifference(NamedTuple):
    """One column in which a file differs from the book."""

    policy_id: str
    column: str
    old: object
    new: object


class Newer(NamedTuple):
    """What files of a later day have said of a policy."""

    columns: Collection[str]
    has_corrected_paid_to: bool


class Reimport(NamedTuple):
    amendment: Amendment
    changes: list[ColumnDifference]
    kept: list[ColumnDifference]
    """Where Vade's value stands against the file's."""
    contradicting_status: str | None
    """The file's status, if it calls a live policy ended or paid-up and the owed events do not explain that."""
    has_higher_bonus: bool


def reimport(
    rules: RuleBook, known: StoredPolicy, values: Values, as_of: date, newer: Newer, *, correction: bool = False
) -> Reimport:
    row = known.row
    plan = rules.plans.get(values.get("product", row.product))
    if plan is None:
        raise BadValue("policy_id", f"its product, {row.product}, is no longer in the config")
    stored = takeover.stored_values(values, plan)
    before = _differing(known, stored, as_of, correction=correction)
    of_plan = [column for column in opening_columns(plan) if column in before]
    for column in of_plan:  # the file may give them as they were at the cut-over, or as they are now
        before[column] = policy_of(row).extra.get(column.removeprefix(EXTRA)) or None
        if stored[column] in (None, before[column]):
            del before[column]
    kept = [
        column
        for column in before
        if (column.removeprefix(EXTRA) in newer.columns and not correction)
        or (stored[column] is None and not _is_cleared_by_a_blank(plan, column))
        or not _may_change(known, column, as_of, correction=correction)
    ]
    kept += [] if correction else [column for column in of_plan if column in before and column not in kept]
    if "status" in kept and "sum_assured" in before.keys() - kept:  # reduced for a status that we have not taken
        kept.append("sum_assured")
    changes = {column: stored[column] for column in before if column not in kept}
    if known.last_valued and known.last_valued > as_of:
        for column in changes.keys() - {*CONTACT, *CONTRACT, *OPENING}:
            cause = f"its event of {known.last_valued} is done with the old value"
            raise BadValue(column.removeprefix(EXTRA), cause, "Reverse that event, or use a later $as_of.")
    paid_to = stored.get("paid_to")
    if repaid := correction and known.untouched and as_of == row.cut_over and paid_to not in (None, row.given_paid_to):
        known = replace(known, row=row._replace(given_paid_to=paid_to))
    corrected = changes | ({"bonus": changes.get("bonus", row.opening_bonus)} if repaid else {})  # which opens it again
    amendment = (
        amend(rules, known, corrected, as_of + DAY, as_of, correction=correction) if corrected else Amendment(row)
    )
    new, payment = amendment.row, None
    if paid_to:
        is_newest = as_of >= max(row.last_file, row.advanced_on or as_of)
        goes_back = row.paid_to is not None and paid_to < row.paid_to and not (repaid and is_newest)
        stands = goes_back or (newer.has_corrected_paid_to and paid_to != row.paid_to)
        kept += ["paid_to"] if stands else []
        new, payment = (new, None) if stands else with_paid_to(new, paid_to, as_of)
        new = new._replace(paid_known_through=max(row.paid_known_through, as_of))
        takeover.check_terms(new, plan)
    if as_of >= row.last_file and "paid_to" not in kept:
        new = takeover.with_given_notice(rules, new, stored.get("notice_served_on"), as_of)
    new = new._replace(last_file=max(row.last_file, as_of))
    before |= {"paid_to": row.paid_to, "notice_served_on": row.served_on}
    changed = [
        *changes,
        *(["paid_to"] if payment else []),
        *(["notice_served_on"] if new.served_on not in (None, row.served_on) else []),
    ]
    disputed = set(kept).difference(newer.columns)
    is_current = as_of >= known.last_events.get(EventKind.REINSTATED, as_of) and new.status in LIVE
    status = stored["status"] if is_current and "status" in disputed else PolicyStatus.IN_FORCE
    return Reimport(
        amendment=amendment._replace(row=new, payment=payment),
        changes=[_difference(row, column, before[column], stored[column]) for column in changed],
        kept=[_difference(row, column, before[column], stored[column]) for column in kept],
        contradicting_status=None if status in _statuses_by(rules, new, as_of, status) else status,
        has_higher_bonus=is_current
        and "bonus" in disputed
        and stored["bonus"] > row.bonus
        and as_of < (new.next_date or as_of),
    )


def _difference(row: PolicyRow, column: str, old: Any, new: Any) -> ColumnDifference:
    if column in AMOUNTS:
        old, new = map(currency(row.currency).from_minor_or_none, (old, new))
    return ColumnDifference(row.policy_id, column.removeprefix(EXTRA), old, new)


def _differing(known: StoredPolicy, stored: dict[str, Any], as_of: date, *, correction: bool) -> dict[str, Any]:
    """The book's value in each column where the file has another."""
    row = known.row
    then = terms.terms_of(terms.true_on(row, known.history, as_of))
    differing = {}
    for column, value in stored.items():
        if column in TERMS or column.startswith(EXTRA):
            ours = then.get(column) if then.get(column) != "" else None
            ours = row.paid_up_sum if column == "sum_assured" and row.paid_up_sum is not None else ours
            same = value in (ours, then.get(column))
        elif column in OPENING:
            given = corrections.opening_value(row, column)
            present = row.reserve if column == "opening_reserve" else getattr(row, column)
            # To give an estimate's own value as a correction still settles it.
            ours = given if correction and column == "cost_basis" else present
            same = value in (None, ours, given)
        else:
            ours = getattr(row, column) if column in CONTRACT else value
            same = value == ours
        if not same:
            differing[column] = ours
    return differing


def _is_cleared_by_a_blank(plan: Plan[Any], column: str) -> bool:
    """A blank is too often a mere gap to be let move a figure."""
    is_rated_on = any(column.removeprefix(EXTRA) in rule.conditions for rule in mortality_rules(plan.settings))
    return not (is_rated_on or column in _NOT_CLEARED_BY_A_BLANK)


def _may_change(known: StoredPolicy, column: str, as_of: date, *, correction: bool) -> bool:
    row = known.row
    if column in OPENING:
        return correction and (column != "status" or (known.untouched and as_of == row.cut_over))
    if column in ("issue_date", "issue_age") and row.contract > 1:
        return False
    return column != "sum_assured" or (row.paid_up_sum is None and (correction or row.status != PolicyStatus.PAID_UP))


def _statuses_by(rules: RuleBook, row: PolicyRow, as_of: date, claimed: str) -> set[str]:
    """The statuses that a file may give a live policy: those that it has had, and those that its owed events reach."""
    reached = {PolicyStatus.IN_FORCE.value, row.status}
    if claimed in reached:
        return reached
    product_terms, ends = rules.terms(row.product, row.jurisdiction), date.max
    if row.term_years and product_terms.plan.ends_as:
        ends = rules.schedule(row).effective_date(row.term_years * 12 // product_terms.cycle_months)
    event = next_arrears_event(product_terms, row)
    if event and event.day <= min(as_of, ends) and event.kind is not EventKind.NOTICE:
        if event.kind is EventKind.LAPSE:
            return reached | {PolicyStatus.LAPSED.value}
        reached.add(PolicyStatus.PAID_UP.value)
    return reached | ({str(product_terms.plan.ends_as)} if ends <= as_of else set())
