"""A policy as it arrives from the former system."""

from contextlib import suppress
from datetime import date
from typing import Any

from engine.anniversary.policies.columns import AMOUNTS, BadValue, Values
from engine.anniversary.policies.terms import extra_of
from engine.anniversary.policy import LIVE, PolicyRow, PolicyState, PolicyStatus, policy_of
from engine.anniversary.rules.rulebook import RuleBook
from engine.anniversary.steps.basis import StepFailure
from engine.anniversary.steps.tax import premiums_between
from engine.anniversary.steps.valuation import opening_reserve
from engine.calendars.anniversaries import day_key
from engine.calendars.months import whole_months
from engine.config.anniversary import Plan, Product
from engine.errors import Refusal
from engine.money import currency
from engine.text import folded


def stored_values(values: Values, product: Product) -> dict[str, Any]:
    """In storage's units, and without what the product has no use for."""
    money, stored = currency(product.currency), dict(values)
    if stored.pop("currency", None) not in (None, money.code):
        raise BadValue("currency", f"the policy's product is in {money.code}")
    for column in AMOUNTS:
        if (amount := values.get(column)) is not None:
            if amount != amount.quantize(money.unit):
                raise BadValue(column, f"{money.code} has {money.digits} decimal places")
            stored[column] = money.to_minor(amount)
    if product.plan is Plan.WHOLE_LIFE:
        stored.pop("term_years", None)
    return stored


def check_terms(row: PolicyRow, product: Product) -> None:
    if row.term_years is None and product.plan in (Plan.ENDOWMENT, Plan.TERM):
        raise BadValue("term_years", f"a policy of plan {product.plan} needs a term")
    if row.term_years and (row.premium_years or 0) > row.term_years:
        raise BadValue("premium_years", f"longer than the term of {row.term_years} years")
    if not row.sum_assured and product.plan is not Plan.SAVINGS and row.status == PolicyStatus.IN_FORCE:
        raise BadValue("sum_assured", "it must be more than zero")
    if row.paid_to and row.paid_to < row.issue_date:
        raise BadValue("paid_to", f"before the issue date, {row.issue_date}")


def new_policy(rules: RuleBook, values: Values, cut_over: date) -> PolicyRow:
    product = rules.config.products[values["product"]]
    stored, issued = stored_values(values, product), values["issue_date"]
    bonus, given = stored.get("bonus") or 0, stored.get
    row = PolicyRow(
        values["policy_id"], 1, 1, values["product"], values["jurisdiction"], product.currency, issued,
        day_key(product.cycle, issued.month, issued.day),
        values["issue_age"], given("term_years"), stored["sum_assured"], given("premium"), given("premium_years"),
        given("holder_name"), given("email"), given("language"), extra_of(stored), None,
        folded(given("holder_name") or ""),
        given("paid_to"), cut_over, 0,
        cut_over, first_number(rules, values["product"], values["jurisdiction"], issued, cut_over),
        bonus, given("opening_reserve"), given("cost_basis"), given("paid_to"), 0, cut_over,
        given("status") or PolicyStatus.IN_FORCE.value, 0, None, bonus, None, None, None, None, None, 0,
    )  # fmt: skip
    check_terms(row, product)
    return opened(rules, row, row)


def first_number(rules: RuleBook, product: str, jurisdiction: str, issued: date, cut_over: date) -> int:
    """Anniversaries effective up to and on the cut-over were the former system's."""
    try:
        return rules.calendar.schedule(product, jurisdiction, issued).first_after(cut_over)
    except Refusal as refusal:
        raise BadValue("issue_date", str(refusal)) from None


def opened(rules: RuleBook, row: PolicyRow, then: PolicyRow) -> PolicyRow:
    """With the standing that it starts from. `then` is the same policy with its terms at the cut-over."""
    if then.paid_to != then.given_paid_to:
        then = then._replace(paid_to=then.given_paid_to)
    if then.given_cost_basis is not None or row.given_months:
        row = row._replace(given_months=0 if then.given_cost_basis is None else _months_paid_at_cut_over(rules, then))
    return row.with_state(_opening_state(rules, then))


def _months_paid_at_cut_over(rules: RuleBook, row: PolicyRow) -> int:
    current = row.first_number * rules.config.products[row.product].cycle.months
    return whole_months(row.issue_date, row.paid_to) if row.paid_to else current


def _opening_state(rules: RuleBook, row: PolicyRow) -> PolicyState:
    terms, status = rules.terms(row.product, row.jurisdiction), row.status
    months = (row.first_number - 1) * terms.cycle_months
    if status in LIVE and row.term_years and months >= row.term_years * 12:
        status = (PolicyStatus.EXPIRED if terms.product.plan is Plan.TERM else PolicyStatus.MATURED).value
    policy, reserve, cost_basis = policy_of(row), row.given_reserve, row.given_cost_basis
    counted = policy.months_paid(months)
    # Where the mortality table falls short, the first anniversary fails with the cause, and fixes these once mended.
    with suppress(StepFailure):
        if reserve is None:
            reserve = terms.money.to_minor(opening_reserve(policy, terms, months)) if status in LIVE else 0
        if cost_basis is None:
            cost_basis = terms.money.to_minor(premiums_between(policy, terms, 0, counted))
    next_date = rules.schedule(row).effective_date(row.first_number) if status in LIVE else None
    return PolicyState(
        status, row.first_number, next_date, row.opening_bonus, None, reserve, reserve, cost_basis, None, counted
    )
