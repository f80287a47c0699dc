"""An operator's change to one policy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from sqlalchemy import Connection

from engine import audit
from engine.anniversary.book import Book, unknown_policy
from engine.anniversary.commands.runs import Reverse
from engine.anniversary.loading import feeds
from engine.anniversary.policies import columns, takeover, terms
from engine.anniversary.policies.amendment import (
    Amendment,
    StoredPolicy,
    amend,
    read_known,
    write_amendments,
)
from engine.anniversary.policies.columns import CALENDAR, EXTRA, BadValue
from engine.anniversary.policies.corrections import opening_value
from engine.anniversary.policies.paid_to import BY_ENDORSEMENT, record_confirmations, record_payments, with_paid_to
from engine.anniversary.policy import PolicyStatus
from engine.anniversary.rules.adoption import use_rules
from engine.errors import Refusal
from engine.guarded import Guarded
from engine.money import currency
from engine.store.clock import now
from engine.tabular.cell_parser import CellParser
from engine.tabular.table import column_name
from engine.text import quoted

_NOT_BY_ENDORSEMENT = {
    "policy_id": "a policy keeps its id",
    "status": "use `vade policy terminate`, `paid-up` or `reinstate`",
    "notice_served_on": "use `vade policy served`",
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
    book: Book,
    policy_ids: Sequence[str],
    settings: Mapping[str, str],
    effective: date | None,
    actor: audit.Actor,
    *,
    correction: bool = False,
) -> list[Endorsed]:
    """Endorses all of the policies with the same settings, or none if one is refused."""
    with book.changing() as connection:
        use_rules(book, connection, actor)
        return [
            _endorse(book, connection, each, settings, effective, actor, correction)
            for each in dict.fromkeys(policy_ids)
        ]


def _endorse(
    book: Book,
    connection: Connection,
    policy_id: str,
    settings: Mapping[str, str],
    effective: date | None,
    actor: audit.Actor,
    correction: bool,
) -> Endorsed:
    known = read_known(connection, [policy_id], lock=True).get(policy_id)
    if known is None:
        raise unknown_policy(policy_id)
    today = book.today(now(connection), known.row.jurisdiction)
    effective = effective or today
    cells = {_column(book, known, name): value.strip() for name, value in settings.items()}
    try:
        changes = _stored_changes(book, known, cells)
        row, payment = with_paid_to(known.row, changes.get("paid_to", known.row.paid_to), today)  # it is not dated
        others = {column: value for column, value in changes.items() if column != "paid_to"}
        amendment = _amendment(book, replace(known, row=row), others, effective, correction)
    except BadValue as fault:
        column = fault.column.removeprefix(EXTRA)
        raise Refusal(
            "bad_value",
            f"{policy_id}, {column} = {quoted(cells.get(column, ''))}: {fault.cause}.",
            policy_id=policy_id,
            column=fault.column,
        ) from None
    # These columns can only ever be corrected, and so can a payment that is taken back.
    takes_back = (row.paid_to or date.min) < (known.row.paid_to or date.min)
    if correction or takes_back or changes.keys() & {*columns.OPENING, *columns.CONTRACT}:
        actor.require(Guarded.CORRECTION)
    write_amendments(book, connection, [amendment])
    record_payments(book.rules, connection, [payment] if payment else [], BY_ENDORSEMENT, today)
    if correction and "paid_to" in changes and payment is None:
        record_confirmations(connection, [row], BY_ENDORSEMENT, today)
    if "product" in changes or "jurisdiction" in changes:
        feeds.note_part(connection, feeds.BookPart(amendment.row.jurisdiction, amendment.row.product))
    result = Endorsed(policy_id, effective, _described(known, changes, effective))
    audit.record(
        connection,
        actor,
        "policy endorse",
        policy_id,
        effective=effective,
        changes=result.changes,
        correction=correction,
    )
    return result


def _column(book: Book, known: StoredPolicy, name: str) -> str:
    column = column_name(name.removeprefix(EXTRA))
    if column in CALENDAR:
        return name if name == EXTRA + column else column
    if column in _NOT_BY_ENDORSEMENT:
        raise Refusal("not_endorsable", f"{column} cannot be endorsed: {_NOT_BY_ENDORSEMENT[column]}.", column=column)
    of_plans = {each for plan in book.rules.plans.values() for each in plan.columns}
    if column and (
        column in (*columns.LAYOUT.columns, *of_plans)
        or name.startswith(EXTRA)
        or EXTRA + column in terms.terms_of(known.row)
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
    of_files = {column.removeprefix(EXTRA): cell for column, cell in cells.items() if column not in CALENDAR}
    parser = columns.Parser(book.config, CellParser())
    values, faults = parser.parse(of_files)
    plan = book.rules.plans.get(values.get("product", known.row.product))
    for fault in faults + (parser.read_for_plan(plan, of_files, values) if plan else []):
        raise BadValue(fault.column, f"{fault.cause}; write it like 1234.50 or 2027-01-31") if fault.advice else fault
    if plan is None:
        raise Refusal(
            "unknown_product",
            f"The policy's product, {known.row.product}, is no longer in the config.",
            product=known.row.product,
        )
    changes = takeover.stored_values(values, plan)
    for column in CALENDAR.keys() & cells.keys():
        try:
            changes[column] = CALENDAR[column](columns.one_of(list(CALENDAR[column]), "its rules")(cells[column]))
        except ValueError as error:
            raise BadValue(column, str(error)) from None
    if "term_years" in values.keys() - changes.keys():
        raise BadValue(
            "term_years", f"{plan.settings.plan.replace('_', ' ')} has no term; premium_years limits its premiums"
        )
    return changes | ({"bonus": 0} if changes.get("bonus", 0) is None else {})


def _amendment(
    book: Book, known: StoredPolicy, changes: dict[str, Any], effective: date, correction: bool
) -> Amendment:
    row, done = known.row, known.last_valued
    if (
        "sum_assured" in changes
        and row.status == PolicyStatus.PAID_UP
        and (row.paid_up_sum is not None or not correction)
    ):
        way_out = "it can only be corrected" if row.paid_up_sum is None else "reinstate the policy first"
        raise BadValue("sum_assured", f"it was fixed when the policy went paid-up; {way_out}")
    if done and done >= effective and not correction and changes.keys() - columns.OPENING:
        raise Refusal(
            "event_done",
            f"Its event of {done} is done, and this change would apply to it. Reverse it first with "
            f"`{Reverse(date=done, policy=(row.policy_id,))}`,",
            advice="or give a later $effective.",
            policy_id=row.policy_id,
            date=done,
        )
    return amend(book.rules, known, changes, effective, effective, correction=correction)


def _described(known: StoredPolicy, changes: dict[str, Any], effective: date) -> list[TermChange]:
    then, money = terms.terms_of(terms.true_on(known.row, known.history, effective)), currency(known.row.currency)
    described = []
    for column, after in changes.items():
        before = (
            then.get(column)
            if column in (*then, *CALENDAR) or column.startswith(EXTRA)
            else opening_value(known.row, column)
        )
        if column in columns.AMOUNTS:
            before, after = money.from_minor_or_none(before), money.from_minor_or_none(after)
        described.append(TermChange(column.removeprefix(EXTRA), before, after))
    return described
