"""A policy as a step sees it on a date: its terms then, and what its endorsements mean for its cover and premiums."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from itertools import compress

from engine import jsontext
from engine.anniversary.policies.columns import EXTRA
from engine.anniversary.policies.terms import Endorsement, effective_on
from engine.anniversary.policy import EarlierPremium, Increase, Policy, PolicyRow, PolicyStatus, policy_of
from engine.anniversary.premiums import instalments
from engine.anniversary.rules.rulebook import RuleBook
from engine.calendars.business_days import DAY
from engine.calendars.months import add_months
from engine.money import currency


def policy_on(
    rules: RuleBook, row: PolicyRow, history: Sequence[Endorsement], day: date, paid_known_through: date | None = None
) -> Policy:
    if not history:
        return policy_of(row, paid_known_through)
    money, policy = currency(row.currency), policy_of(effective_on(row, history, day), paid_known_through)
    earlier = tuple(
        EarlierPremium(since, money.from_minor_or_none(before.premium), before.premium_frequency)
        for since, before, _ in _changes(row, history, day, {"premium", "premium_frequency"})
    )
    if (plan := rules.plans.get(row.product)) and plan.columns:
        endorsed = _changes(row, history, day, {EXTRA + name for name in plan.columns})
        policy = policy._replace(
            earlier_columns=tuple((since, policy_of(before).extra) for since, before, _ in endorsed)
        )
    if policy.status is PolicyStatus.PAID_UP:
        return policy._replace(earlier_premiums=earlier)
    increases, net_premium, years = list[Increase](), policy.net_premium, dict(policy.carried.get("rise_years", {}))
    are_late = []
    for since, before, after in _changes(row, history, day, {"sum_assured"}):
        if since > row.issue_date and after.sum_assured > before.sum_assured:
            from_year = years.setdefault(str(since), _first_year_from(rules, row, since))
            increases.append(Increase(money.from_minor(after.sum_assured - before.sum_assured), from_year))
            are_late.append(
                since > _last_priced_on(policy._replace(earlier_premiums=earlier), rules.schedule(row).cycle_months)
            )
        elif since > row.issue_date and after.sum_assured < before.sum_assured:  # a fall scales every part alike
            share = Decimal(after.sum_assured) / before.sum_assured
            increases = [replace(each, amount=each.amount * share) for each in increases]
            net_premium = net_premium and net_premium * share
    return policy._replace(
        increases=tuple(increases),
        late_increases=tuple(compress(increases, are_late)),
        net_premium=net_premium,
        earlier_premiums=earlier,
        rise_years=years,
    )


def _last_priced_on(policy: Policy, cycle_months: int) -> date:
    """The day on which a policy's last instalment is priced. No premium can pay for a rise that comes later."""
    if not (months := policy.payable_months):
        return date.max
    *_, last = instalments(policy, cycle_months, months - 1, months)
    return add_months(policy.issue_date, last.due) + DAY


def _first_year_from(rules: RuleBook, row: PolicyRow, since: date) -> int:
    """The first whole policy year that starts on or after a day. A done anniversary keeps the date that it had."""
    schedule = rules.schedule(row)
    number = schedule.first_after(since - DAY)
    if row.last_anniversary and row.last_anniversary < since:
        number = max(number, row.next_number)
    return -(-number * schedule.cycle_months // 12)


def with_earlier_premium_years(row: PolicyRow, history: Sequence[Endorsement]) -> PolicyRow:
    """Puts on a policy's row what dating its arrears needs of its history, which is not read for that."""
    changes = _changes(row, history, date.max, {"premium_years", "term_years"})
    earlier = [[since, before.premium_years or before.term_years] for since, before, _ in changes]
    return row._replace(earlier_premium_years=jsontext.dumps(earlier) if earlier else None)


def _changes(
    row: PolicyRow, history: Sequence[Endorsement], last: date, columns: set[str]
) -> Iterator[tuple[date, PolicyRow, PolicyRow]]:
    """Yields each date up to `last` on which one of these columns changed, with the policy before and after."""
    for day in sorted({each.effective_date for each in history if columns & each.changes.keys()}):
        if day <= last:
            yield day, effective_on(row, history, day - DAY), effective_on(row, history, day)
