"""Applies a file's row to a policy already in the book. It endorses, and never rewinds what the engine has done."""

from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple

from engine.anniversary.policies import takeover, terms
from engine.anniversary.policies.amendment import Amendment, StoredPolicy, amend, opening_value
from engine.anniversary.policies.columns import CONTRACT, EXTRA, OPENING, TERMS, BadValue, Values
from engine.anniversary.policy import LIVE, PolicyRow, PolicyStatus
from engine.anniversary.rules.rulebook import RuleBook
from engine.calendars.business_days import DAY

# These reach no figure, so an anniversary that is done need not be reversed for them.
_CONTACT = ("holder_name", "email", "language")
_NOT_CLEARED_BY_A_BLANK = ("premium", "premium_years", "term_years")


class Reimport(NamedTuple):
    amendment: Amendment
    changed: bool
    kept: list[str]
    """The columns where Vade's value stands against the file's."""
    conflict: str | None
    """Something that the file knows and Vade does not, and that an import may not do."""


def reimport(rules: RuleBook, known: StoredPolicy, values: Values, as_of: date) -> Reimport:
    row = known.row
    plan = rules.plans.get(values.get("product", row.product))
    if plan is None:
        raise BadValue("policy_id", f"its product, {row.product}, is no longer in the config")
    stored = takeover.stored_values(values, plan)
    differing = _differing(known, stored, as_of)
    kept = [column for column, value in differing.items() if not _may_change(known, column, value, as_of)]
    if "status" in kept and "sum_assured" in differing.keys() - kept:  # reduced for a status that we have not taken
        kept.append("sum_assured")
    changes = {column: value for column, value in differing.items() if column not in kept}
    if known.last_done and known.last_done > as_of:
        for column in changes.keys() - {*_CONTACT, *CONTRACT}:
            cause = f"the anniversary of {known.last_done} is done with the old value"
            raise BadValue(column.removeprefix(EXTRA), cause, "Reverse that anniversary, or use a later $as_of.")
    corrects_cut_over = known.untouched and as_of == row.last_file == row.cut_over
    if repaid := corrects_cut_over and stored.get("paid_to") not in (None, row.given_paid_to):
        known = replace(known, row=row._replace(given_paid_to=stored["paid_to"]))
    amendment = amend(rules, known, changes, as_of + DAY, as_of) if changes or repaid else Amendment(row)
    new = amendment.row._replace(last_file=max(row.last_file, as_of))
    if paid_to := stored.get("paid_to"):
        kept += ["paid_to"] if row.paid_to and paid_to < row.paid_to else []
        new = new._replace(
            paid_to=max(paid_to, row.paid_to or paid_to), paid_known_through=max(row.paid_known_through, as_of)
        )
        takeover.check_terms(new, plan)
    superseded = known.last_event is not None and as_of <= known.last_event
    conflict = (
        None
        if superseded
        else _conflict(row, {column: differing[column] for column in kept if column in differing}, as_of)
    )
    return Reimport(amendment._replace(row=new), bool(changes) or new.paid_to != row.paid_to, kept, conflict)


def _differing(known: StoredPolicy, stored: dict[str, Any], as_of: date) -> dict[str, Any]:
    row = known.row
    then = terms.terms_of(terms.true_on(row, known.history, as_of))
    differing = {}
    for column, value in stored.items():
        if column in TERMS or column.startswith(EXTRA):
            same = value == (then.get(column) if then.get(column) != "" else None)
            same |= column == "sum_assured" and value == row.paid_up_sum
        elif column in OPENING:
            present = row.reserve if column == "opening_reserve" else getattr(row, column)
            same = value is None or value == present or (known.untouched and value == opening_value(row, column))
        else:
            same = column not in CONTRACT or value == getattr(row, column)
        if not same:
            differing[column] = value
    return differing


def _may_change(known: StoredPolicy, column: str, value: object, as_of: date) -> bool:
    row = known.row
    if as_of < row.last_file or (value is None and column in _NOT_CLEARED_BY_A_BLANK):
        return False
    if column in OPENING:
        # A later file's figures may include anniversaries that Vade has yet to run.
        nothing_since = as_of == row.cut_over or (column != "status" and as_of < (row.next_date or date.max))
        return known.untouched and nothing_since
    if column in ("issue_date", "issue_age") and row.contract > 1:
        return False
    return column != "sum_assured" or row.paid_up_sum is None


def _conflict(row: PolicyRow, kept: dict[str, Any], as_of: date) -> str | None:
    if as_of < row.last_file or row.next_date is None:
        return None
    if row.next_date <= as_of and kept.get("status") != PolicyStatus.TERMINATED:  # an owed anniversary may explain it
        return None
    if row.status in LIVE and kept.get("status", PolicyStatus.IN_FORCE) != PolicyStatus.IN_FORCE:
        return f"{kept['status']} in the file and {row.status} here; if it has ended, use `vade policy terminate`"
    return "its bonus is higher in the file than here" if kept.get("bonus", 0) > row.bonus else None
