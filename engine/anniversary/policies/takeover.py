"""A policy as it arrives from the former system."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import Any

from engine.anniversary.plans.plan import ZERO, BadColumn, Plan, StepFailure
from engine.anniversary.policies.columns import AMOUNTS, EXTRA, BadValue, Values
from engine.anniversary.policies.terms import extra_of, terms_of
from engine.anniversary.policy import LIVE, Policy, PolicyRow, PolicyState, PolicyStatus, policy_of
from engine.anniversary.premiums import months_due, months_paid_in_all
from engine.anniversary.rules.rulebook import RuleBook
from engine.anniversary.steps.tax import premiums_between
from engine.calendars.anniversaries import day_key
from engine.calendars.business_days import DAY
from engine.clock.walltime import local_date
from engine.errors import Refusal
from engine.tabular.cell_parser import CellParser
from engine.text import folded

_GIVEN_MONTHS_AT, _OPENING_MONTHS_AT = map(PolicyRow._fields.index, ("given_months", "opening_months"))


def stored_values(values: Values, plan: Plan[Any]) -> dict[str, Any]:
    """Converts a file's values to storage's units, leaving out those that the plan has no use for."""
    money, stored = plan.money, dict(values)
    if stored.pop("currency", None) not in (None, money.code):
        raise BadValue("currency", f"the policy's product is in {money.code}")
    for column in AMOUNTS:
        if (amount := values.get(column)) is not None:
            if amount != amount.quantize(money.unit):
                raise BadValue(column, f"{money.code} has {money.digits} decimal places")
            stored[column] = money.to_minor(amount)
    if plan.ends_as is None:
        stored.pop("term_years", None)
    return stored


def check_terms(row: PolicyRow, plan: Plan[Any]) -> None:
    """Raises BadValue unless the policy's terms go together, and suit its plan."""
    if row.term_years is None and plan.needs_term:
        raise BadValue("term_years", f"a policy of plan {plan.settings.plan} needs a term")
    if row.term_years and (row.premium_years or 0) > row.term_years:
        raise BadValue("premium_years", f"longer than the term of {row.term_years} years")
    if not row.sum_assured and not plan.carries_balance and row.status == PolicyStatus.IN_FORCE:
        raise BadValue("sum_assured", "it must be more than zero")
    if row.paid_to and row.paid_to < row.issue_date:
        raise BadValue("paid_to", f"before the issue date, {row.issue_date}")


def check_with_plan(row: PolicyRow, plan: Plan[Any]) -> Sequence[str]:
    """Has a live policy's plan check it, with the opening figures that it was given. Returns the plan's remarks."""
    if row.status not in LIVE:
        return ()
    if row.carried or row.reserve != row.given_reserve:
        row = row._replace(reserve=row.given_reserve, carried=None)
    with _FAULTS_OF_THE_PLAN:
        return plan.check(policy_of(row)) or ()


def remarks_on(row: PolicyRow, plan: Plan[Any]) -> Sequence[str]:
    try:
        return check_with_plan(row, plan)
    except BadValue:
        return ()


def check_kept_columns(row: PolicyRow, plan: Plan[Any]) -> None:
    """Checks that a plan would have kept a policy's columns as they are. Its former plan did not read them."""
    for name, column in plan.columns.items():
        if text := terms_of(row).get(EXTRA + name):
            try:
                is_as_kept = column.read(text, CellParser().measure) == text
            except Exception as error:  # noqa: BLE001 (the plan may be the user's own)
                raise BadValue(name, str(error)) from None
            if not is_as_kept:
                raise BadValue(name, "give it again in this correction, since the new product reads it")


def why_unvalued(rules: RuleBook, row: PolicyRow) -> str | None:
    """What keeps a policy that has just been taken over from being valued, such as a table that lacks its age."""
    terms = rules.terms(row.product, row.jurisdiction)
    if row.status in LIVE and (row.reserve is None or row.given_reserve is not None):
        with _FAULTS_OF_THE_PLAN:
            try:
                terms.plan.opening_reserve(policy_of(row), (row.first_number - 1) * terms.cycle_months)
            except StepFailure as failure:
                return str(failure)
    return None


class _FaultsOfThePlan:
    """Turns whatever a plan raises in the block into a BadValue. The plan may be the user's own."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, BadColumn):
            raise BadValue(error.column, str(error)) from None
        if isinstance(error, Exception):
            raise BadValue("product", f"its plan failed: {type(error).__name__}: {error}") from None


_FAULTS_OF_THE_PLAN = _FaultsOfThePlan()


def new_policy(
    rules: RuleBook, values: Values, cut_over: date, upgraded_at: datetime | None
) -> tuple[PolicyRow, Sequence[str]]:
    """The row of a policy that is not yet in the book, from its values in a file, and its plan's remarks on it.

    The load itself says when it entered, and at which version of the book.
    """
    product, plan = rules.config.products[values["product"]], rules.plans[values["product"]]
    stored, issued = stored_values(values, plan), values["issue_date"]
    row = PolicyRow(
        policy_id=values["policy_id"],
        version=1,
        contract=1,
        product=values["product"],
        jurisdiction=values["jurisdiction"],
        currency=product.currency,
        issue_date=issued,
        day_key=day_key(product.cycle, issued.month, issued.day),
        issue_age=values["issue_age"],
        term_years=stored.get("term_years"),
        sum_assured=stored.get("sum_assured", 0),
        premium=stored.get("premium"),
        premium_years=stored.get("premium_years"),
        premium_frequency=stored.get("premium_frequency"),
        holder_name=stored.get("holder_name"),
        email=stored.get("email"),
        language=stored.get("language"),
        extra=extra_of(stored),
        own_calendar=None,
        earlier_premium_years=None,
        endorsed_from=None,
        search_name=folded(stored.get("holder_name") or ""),
        paid_to=stored.get("paid_to"),
        paid_known_through=cut_over,
        paid_known_at_version=0,
        paid_to_advances=0,
        advanced_on=None,
        served_on=None,
        served_days=None,
        given_notice_on=None,
        paid_up_from=None,
        cut_over=cut_over,
        entered_on=cut_over,
        entered_at_version=0,
        upgraded_on=upgraded_at and local_date(upgraded_at, rules.config.jurisdictions[values["jurisdiction"]].zone),
        first_number=first_number(rules, values["product"], values["jurisdiction"], issued, cut_over),
        opening_bonus=stored.get("bonus") or 0,
        opening_months=0,
        net_premium=stored.get("net_premium"),
        given_reserve=stored.get("opening_reserve"),
        given_cost_basis=stored.get("cost_basis"),
        given_paid_to=stored.get("paid_to"),
        given_months=0,
        last_file=cut_over,
        status=stored.get("status") or str(PolicyStatus.IN_FORCE),
        bonus=stored.get("bonus") or 0,
        reserve=stored.get("opening_reserve"),
    )
    check_terms(row, plan)
    is_over = plan.status_at_term(row.term_years, (row.first_number - 1) * product.cycle.months)
    policy = policy_of(row)
    remarks: Sequence[str] = ()
    if row.status in LIVE and not is_over:
        with _FAULTS_OF_THE_PLAN:
            remarks = plan.check(policy) or ()
    row = with_given_notice(rules, row, stored.get("notice_served_on"), cut_over)
    return rules.with_dates(_opened(rules, row, row, policy)), remarks


def with_given_notice(rules: RuleBook, row: PolicyRow, served_on: date | None, as_of: date) -> PolicyRow:
    """Takes a file's word that the former system served notice. Each date counts once, so a payment voids it for good.

    A notice from before the first unpaid premium fell due was about an earlier one, and one from before the last
    payment was reported may have been voided by it. Of two dates, the later is safe.
    """
    if served_on is None or served_on == row.given_notice_on:
        return row
    if served_on > as_of:
        raise BadValue("notice_served_on", f"it is after {as_of}, the day on which the file was true")
    if (
        row.paid_to is None
        or served_on < max(row.paid_to, row.served_on or date.min)
        or served_on <= (row.advanced_on or date.min)
    ):
        return row._replace(given_notice_on=served_on) if row.served_on is None else row
    days = rules.config.jurisdictions[row.jurisdiction].notice_days
    return row._replace(given_notice_on=served_on, served_on=served_on, served_days=days)


def first_number(
    rules: RuleBook, product: str, jurisdiction: str, issued: date, cut_over: date, own_calendar: str | None = None
) -> int:
    """The number of Vade's first anniversary. Those up to and on the cut-over were the former system's."""
    try:
        return rules.calendar.schedule(product, jurisdiction, issued, own_calendar).first_after(cut_over)
    except Refusal as refusal:
        raise BadValue("issue_date", str(refusal)) from None


def opened(rules: RuleBook, row: PolicyRow, then: PolicyRow) -> PolicyRow:
    """Returns a policy's row with the state that it starts from.

    `then` is the same policy with its terms at the cut-over.
    """
    if then.paid_to != then.given_paid_to:
        then = then._replace(paid_to=then.given_paid_to)
    return _opened(rules, row, then, policy_of(then))


def _opened(rules: RuleBook, row: PolicyRow, then: PolicyRow, policy: Policy) -> PolicyRow:
    cycle, state = rules.config.products[then.product].cycle, _opening_state(rules, then, policy)
    given = 0 if then.given_cost_basis is None else months_paid_in_all(policy, cycle.months, then.cut_over + DAY)
    values = [*row[: -len(state)], *state]  # quicker than `_replace`, for a row this wide and an import this long
    values[_GIVEN_MONTHS_AT], values[_OPENING_MONTHS_AT] = given, state.premium_months
    return PolicyRow._make(values)


def months_paid_at_cut_over(rules: RuleBook, then: PolicyRow) -> int:
    """The months of premium in a cost basis that the former system gave. `then` has the terms of the cut-over."""
    policy, cycle = policy_of(then._replace(paid_to=then.given_paid_to)), rules.config.products[then.product].cycle
    return months_paid_in_all(policy, cycle.months, then.cut_over + DAY)


def _opening_state(rules: RuleBook, row: PolicyRow, policy: Policy) -> PolicyState:
    terms, status = rules.terms(row.product, row.jurisdiction), row.status
    months = (row.first_number - 1) * terms.cycle_months
    if status in LIVE and (ended := terms.plan.status_at_term(row.term_years, months)):
        status = ended.value
    reserve, cost_basis = row.given_reserve, row.given_cost_basis
    counted = policy.months_paid(months_due(policy, terms.cycle_months, months))
    # Where the mortality table falls short, the first anniversary fails with the cause, and fixes these once mended.
    with _FAULTS_OF_THE_PLAN, suppress(StepFailure):
        if reserve is None:
            worth = terms.plan.opening_reserve(policy, months) if status in LIVE else ZERO
            reserve = terms.money.to_minor(terms.money.round(worth))
        if cost_basis is None:
            cost_basis = terms.money.to_minor(premiums_between(policy, terms, 0, counted))
    next_date = rules.schedule(row).effective_date(row.first_number) if status in LIVE else None
    return PolicyState(
        status=status,
        next_number=row.first_number,
        next_date=next_date,
        bonus=row.opening_bonus,
        opening_reserve=reserve,
        reserve=reserve,
        cost_basis=cost_basis,
        premium_months=counted,
    )
