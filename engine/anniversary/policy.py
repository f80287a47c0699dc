"""A policy, as it is stored and as a step sees it."""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from enum import StrEnum
from types import MappingProxyType
from typing import NamedTuple

from engine import jsontext
from engine.calendars.months import whole_months
from engine.money import currency


class PolicyStatus(StrEnum):
    IN_FORCE = "in_force"
    PAID_UP = "paid_up"
    LAPSED = "lapsed"
    MATURED = "matured"
    EXPIRED = "expired"
    TERMINATED = "terminated"


LIVE = frozenset({PolicyStatus.IN_FORCE, PolicyStatus.PAID_UP})

_STATUSES = {status.value: status for status in PolicyStatus}
_NO_EXTRA: Mapping[str, str] = MappingProxyType({})


class PolicyState(NamedTuple):
    """The fields of a policy that an anniversary changes, in storage's units."""

    status: str
    next_number: int
    next_date: date | None
    bonus: int
    paid_up_sum: int | None
    opening_reserve: int | None
    reserve: int | None
    cost_basis: int | None
    tax_band: str | None
    premium_months: int


class PolicyRow(NamedTuple):
    """A row of `policies`. It ends with the fields of PolicyState."""

    policy_id: str
    version: int
    contract: int
    product: str
    jurisdiction: str
    currency: str
    issue_date: date
    day_key: int
    issue_age: int
    term_years: int | None
    sum_assured: int
    premium: int | None
    premium_years: int | None
    holder_name: str | None
    email: str | None
    language: str | None
    extra: str | None
    endorsed_from: date | None
    search_name: str
    paid_to: date | None
    paid_known_through: date
    paid_known_at_version: int
    cut_over: date
    first_number: int
    opening_bonus: int
    given_reserve: int | None
    given_cost_basis: int | None
    given_paid_to: date | None
    given_months: int
    last_file: date
    status: str
    next_number: int = 0
    next_date: date | None = None
    bonus: int = 0
    paid_up_sum: int | None = None
    opening_reserve: int | None = None
    reserve: int | None = None
    cost_basis: int | None = None
    tax_band: str | None = None
    premium_months: int = 0

    def with_state(self, policy_state: PolicyState) -> "PolicyRow":
        return PolicyRow._make(self[: -len(policy_state)] + policy_state)


class Policy(NamedTuple):
    """The policy as it stood on the effective date. The file's other columns are attributes too."""

    policy_id: str
    product: str
    jurisdiction: str
    currency: str
    issue_date: date
    issue_age: int
    term_years: int | None
    sum_assured: Decimal
    premium: Decimal | None
    premium_years: int | None
    holder_name: str | None
    email: str | None
    language: str | None
    extra: Mapping[str, str]
    paid_to: date | None
    paid_known_through: date
    status: PolicyStatus
    bonus: Decimal
    reserve: Decimal | None
    """What the ledger carries, or a savings plan's balance. None if it could not be worked out at cut-over."""
    cost_basis: Decimal | None
    tax_band: str | None
    premium_months: int
    """Months of premium already counted into `cost_basis` and a savings plan's balance."""
    given_months: int
    """Months of premium in the cost basis that the former system gave."""

    def __getattr__(self, column: str) -> str:
        if column not in self.extra:
            raise AttributeError(f"the policy has no column {column}")
        return self.extra[column]

    @property
    def payable_months(self) -> int | None:
        """The number of months for which premiums are payable, or None if they are payable for life."""
        years = self.premium_years or self.term_years
        return years and years * 12

    def months_paid(self, at_most: int) -> int:
        paid = at_most if self.paid_to is None else whole_months(self.issue_date, self.paid_to)
        return max(0, min(paid, at_most, self.payable_months or at_most))


def policy_of(row: PolicyRow, paid_known_through: date | None = None) -> Policy:
    money = currency(row.currency)
    return Policy(
        policy_id=row.policy_id,
        product=row.product,
        jurisdiction=row.jurisdiction,
        currency=row.currency,
        issue_date=row.issue_date,
        issue_age=row.issue_age,
        term_years=row.term_years,
        sum_assured=money.from_minor(row.sum_assured if row.paid_up_sum is None else row.paid_up_sum),
        premium=money.from_minor_or_none(row.premium),
        premium_years=row.premium_years,
        holder_name=row.holder_name,
        email=row.email,
        language=row.language,
        extra=MappingProxyType(jsontext.loads(row.extra)) if row.extra else _NO_EXTRA,
        paid_to=row.paid_to,
        paid_known_through=paid_known_through or row.paid_known_through,
        status=_STATUSES[row.status],
        bonus=money.from_minor(row.bonus),
        reserve=money.from_minor_or_none(row.reserve),
        cost_basis=money.from_minor_or_none(row.cost_basis),
        tax_band=row.tax_band,
        premium_months=row.premium_months,
        given_months=row.given_months,
    )
