"""An operator's change to one policy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from sqlalchemy import Connection

from engine import audit
from engine.anniversary.book import Book, unknown_policy
from engine.anniversary.commands.runs import Reverse
from engine.anniversary.policies import columns, takeover, terms
from engine.anniversary.policies.amendment import (
    Amendment,
    StoredPolicy,
    amend,
    opening_value,
    read_known,
    write_amendments,
)
from engine.anniversary.policies.columns import EXTRA, BadValue
from engine.anniversary.rules.adoption import use_rules
from engine.errors import Refusal
from engine.money import currency
from engine.store.clock import now
from engine.tabular.cell_parser import CellParser
from engine.tabular.table import column_name
from engine.text import quoted

_NOT_BY_ENDORSEMENT = {
    "policy_id": "a policy keeps its id",
    "status": "use `vade policy terminate` or `vade policy reinstate`",
    "currency": "it follows the product",
}


@dataclass(frozen=True, slots=True)
class TermChange:
    column: str
    before: object
    after: object


@dataclass(frozen=True, slots=True)
class Endorsed:
    policy_id: str
    effective_date: date
    changes: list[TermChange]


def endorse(
    book: Book, policy_ids: Sequence[str], settings: Mapping[str, str], effective: date | None, actor: audit.Actor
) -> list[Endorsed]:
    """Endorses all of the policies with the same settings, or none if one is refused."""
    with book.changing() as connection:
        use_rules(book, connection, actor)
        return [_endorse(book, connection, each, settings, effective, actor) for each in dict.fromkeys(policy_ids)]


def _endorse(
    book: Book,
    connection: Connection,
    policy_id: str,
    settings: Mapping[str, str],
    effective: date | None,
    actor: audit.Actor,
) -> Endorsed:
    known = read_known(connection, [policy_id], lock=True).get(policy_id)
    if known is None:
        raise unknown_policy(policy_id)
    effective = effective or book.today(now(connection), known.row.jurisdiction)
    cells = {_column(known, name): value.strip() for name, value in settings.items()}
    try:
        changes = _stored_changes(book, known, cells)
        amendment = _amendment(book, known, changes, effective)
    except BadValue as fault:
        raise Refusal(
            "bad_value",
            f"{policy_id}, {fault.column} = {quoted(cells.get(fault.column, ''))}: {fault.cause}.",
            policy_id=policy_id,
            column=fault.column,
        ) from None
    write_amendments(connection, [amendment])
    result = Endorsed(policy_id, effective, _described(known, changes, effective))
    audit.record(connection, actor, "policy endorse", policy_id, effective=effective, changes=result.changes)
    return result


def _column(known: StoredPolicy, name: str) -> str:
    column = column_name(name.removeprefix(EXTRA))
    if column in _NOT_BY_ENDORSEMENT:
        raise Refusal("not_endorsable", f"{column} cannot be endorsed: {_NOT_BY_ENDORSEMENT[column]}.", column=column)
    if column and (
        column in columns.LAYOUT.columns or name.startswith(EXTRA) or EXTRA + column in terms.terms_of(known.row)
    ):
        return column
    has = ", ".join(each.removeprefix(EXTRA) for each in terms.terms_of(known.row))
    raise Refusal(
        "unknown_column",
        f"The policy has no column {quoted(name)}. Its terms are {has}. "
        f"To add a column of your own, write {EXTRA}{column}.",
        column=column,
    )


def _stored_changes(book: Book, known: StoredPolicy, cells: dict[str, str]) -> dict[str, Any]:
    values, faults = columns.Parser(book.config, CellParser()).parse(cells)
    for fault in faults:
        raise BadValue(fault.column, f"{fault.cause}; write it like 1234.50 or 2027-01-31") if fault.advice else fault
    plan = book.rules.plans.get(values.get("product", known.row.product))
    if plan is None:
        raise Refusal(
            "unknown_product",
            f"The policy's product, {known.row.product}, is no longer in the config.",
            product=known.row.product,
        )
    changes = takeover.stored_values(values, plan)
    if "term_years" in values.keys() - changes.keys():
        raise BadValue(
            "term_years", f"{plan.settings.plan.replace('_', ' ')} has no term; premium_years limits its premiums"
        )
    if "sum_assured" in changes and known.row.paid_up_sum is not None:
        raise BadValue("sum_assured", "it was fixed when the policy went paid-up; reinstate the policy first")
    return changes | ({"bonus": 0} if changes.get("bonus", 0) is None else {})


def _amendment(book: Book, known: StoredPolicy, changes: dict[str, Any], effective: date) -> Amendment:
    if "paid_to" in changes:  # it is not dated
        known = replace(known, row=known.row._replace(paid_to=changes["paid_to"]))
    dated = {column: value for column, value in changes.items() if column != "paid_to"}
    if dated and known.last_done and known.last_done >= effective:
        raise Refusal(
            "anniversary_done",
            f"The anniversary of {known.last_done} is done, and this change would apply to it. Reverse it first with "
            f"`{Reverse(date=known.last_done, policy=(known.row.policy_id,))}`,",
            advice="or give a later $effective.",
            policy_id=known.row.policy_id,
            date=known.last_done,
        )
    return amend(book.rules, known, dated, effective, effective)


def _described(known: StoredPolicy, changes: dict[str, Any], effective: date) -> list[TermChange]:
    then, money = terms.terms_of(terms.true_on(known.row, known.history, effective)), currency(known.row.currency)
    described = []
    for column, after in changes.items():
        before = then.get(column) if column in then or column.startswith(EXTRA) else opening_value(known.row, column)
        if column in columns.AMOUNTS:
            before, after = money.from_minor_or_none(before), money.from_minor_or_none(after)
        described.append(TermChange(column.removeprefix(EXTRA), before, after))
    return described
