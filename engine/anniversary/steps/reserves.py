"""Net premium reserves of whole life, endowment and term cover."""

from decimal import Decimal
from typing import NamedTuple

from engine.anniversary.policy import Policy
from engine.anniversary.steps.basis import ZERO, Basis, Factors


class Value(NamedTuple):
    """Unrounded. `assurance` is what one unit of paid-up cover is worth."""

    reserve: Decimal
    assurance: Decimal
    net_premium: Decimal


def net_premium(policy: Policy, basis: Basis) -> Decimal:
    at_issue = basis.factors(policy.issue_age, policy.term_years, policy.premium_years or policy.term_years)
    return policy.sum_assured * at_issue.assurance / at_issue.annuity


def value(policy: Policy, basis: Basis, months: int, cover: Decimal, *, paying: bool) -> Value:
    """`months` after issue, for `cover` (sum assured and bonuses), just before any premium then due."""
    years, extra_months = divmod(months, 12)
    now = _factors(policy, basis, years)
    premium = net_premium(policy, basis) if paying and now.annuity else ZERO
    reserve = cover * now.assurance - premium * now.annuity
    if not extra_months:
        return Value(reserve, now.assurance, premium)
    later, share = _factors(policy, basis, years + 1), Decimal(extra_months) / 12
    next_reserve = cover * later.assurance - premium * later.annuity
    return Value(
        (1 - share) * (reserve + premium) + share * next_reserve,
        (1 - share) * now.assurance + share * later.assurance,
        premium,
    )


def _factors(policy: Policy, basis: Basis, years: int) -> Factors:
    term, premium_term = policy.term_years, policy.premium_years or policy.term_years
    return basis.factors(
        policy.issue_age + years,
        None if term is None else max(term - years, 0),
        None if premium_term is None else max(premium_term - years, 0),
    )
