"""A policy, as it is stored and as a step sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import StrEnum
from types import MappingProxyType
from typing import Any, NamedTuple

from engine import jsontext
from engine.calendars.months import add_months, whole_months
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
_NOTHING: Mapping[str, Any] = MappingProxyType({})
_DATES_OF_STATE = ("next_date", "last_anniversary", "notice_on", "arrears_date", "unserved_since", "basis_needed_on")


class PolicyState(NamedTuple):
    """The fields of a policy that its events change and a reversal restores, in storage's units.

    `tables.policies` says what each one is.
    """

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
    last_anniversary: date | None = None
    notice_on: date | None = None
    notice_advances: int | None = None
    carried: str | None = None
    arrears_date: date | None = None
    unserved_since: date | None = None
    basis_needed_on: date | None = None

    def to_json(self) -> str:
        """How an event stores it: as an array, so later versions may add fields only at the end."""
        return jsontext.dumps_ours([*self])

    @classmethod
    def from_json(cls, text: str) -> "PolicyState":
        """An upgrade from Vade 0.1.0 stored an object."""
        found = jsontext.loads(text)
        values = list(cls(**found) if isinstance(found, dict) else cls(*found))
        for place in _PLACES_OF_DATES:
            values[place] = values[place] and date.fromisoformat(str(values[place]))
        return cls._make(values)


_PLACES_OF_DATES = [PolicyState._fields.index(name) for name in _DATES_OF_STATE]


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
    premium_frequency: str | None
    holder_name: str | None
    email: str | None
    language: str | None
    extra: str | None
    own_calendar: str | None
    earlier_premium_years: str | None
    endorsed_from: date | None
    search_name: str
    paid_to: date | None
    paid_known_through: date
    paid_known_at_version: int
    paid_to_advances: int
    advanced_on: date | None
    served_on: date | None
    served_days: int | None
    given_notice_on: date | None
    paid_up_from: date | None
    cut_over: date
    entered_on: date
    entered_at_version: int
    upgraded_on: date | None
    first_number: int
    opening_bonus: int
    opening_months: int
    net_premium: int | None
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
    last_anniversary: date | None = None
    notice_on: date | None = None
    notice_advances: int | None = None
    carried: str | None = None
    arrears_date: date | None = None
    unserved_since: date | None = None
    basis_needed_on: date | None = None

    @property
    def state(self) -> PolicyState:
        return PolicyState._make(self[-len(PolicyState._fields) :])

    def with_state(self, policy_state: PolicyState) -> "PolicyRow":
        return PolicyRow._make(self[: -len(policy_state)] + policy_state)


def with_dates_of(
    row: PolicyRow, arrears_date: date | None, unserved_since: date | None, basis_needed_on: date | None
) -> PolicyRow:
    """The row with these, which are its last three fields. It is the same row if it has them already."""
    dates = arrears_date, unserved_since, basis_needed_on
    return row if row[-len(dates) :] == dates else PolicyRow._make(row[: -len(dates)] + dates)


@dataclass(frozen=True, slots=True)
class Increase:
    """A part of the sum assured that was added after issue. It is valued as new cover, from that policy year on."""

    amount: Decimal
    from_year: int


@dataclass(frozen=True, slots=True)
class EarlierPremium:
    """The yearly premium and its frequency as they were before a change that took effect on `until`."""

    until: date
    premium: Decimal | None
    frequency: str | None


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
    premium_frequency: str | None
    net_premium: Decimal | None
    """What the former system gave for the cover that it handed over."""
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
    increases: tuple[Increase, ...]
    earlier_premiums: tuple[EarlierPremium, ...]
    # The rest follows from the policy's row and state, so an event does not store it among its inputs.
    cut_over: date
    cost_basis_given: bool
    opening_months: int
    """Months of premium that the former system had counted."""
    anniversaries_passed: int
    carried: Mapping[str, Any]
    """What the plan and the steps kept from the last event, each under a name of its own."""
    earlier_columns: tuple[tuple[date, Mapping[str, str]], ...] = ()
    """Each date on which one of its plan's columns was endorsed, with `extra` as it was before."""
    rise_years: Mapping[str, int] = _NOTHING
    """The `from_year` of each increase, by its date. Once an anniversary has used one, no calendar rule moves it."""
    premiums_ended_unknown: bool = False
    """Whether it came paid-up, with no word on when its premiums stopped."""
    came_paid_to: date | None = None
    """If it came paid-up, the day on which its premiums stopped, while more or less than that may be counted."""
    first_number: int = 1
    """That of its first anniversary in Vade."""
    paid_to_at_cut_over: date | None = None
    late_increases: tuple[Increase, ...] = ()
    """Those of `increases` that came after the last instalment, so that each was bought with a single one."""

    def __getattr__(self, column: str) -> str:
        if column not in self.extra:
            raise AttributeError(f"the policy has no column {column}")
        return self.extra[column]

    # A tuple's two methods would otherwise hide a file's columns of those names.
    @property
    def index(self) -> str:  # type: ignore[override]
        return self.__getattr__("index")

    @property
    def count(self) -> str:  # type: ignore[override]
        return self.__getattr__("count")

    def column_on(self, column: str, day: date) -> str:
        """One of its plan's columns, as it stood on an earlier day."""
        for until, extra in self.earlier_columns:
            if day < until:
                return extra.get(column, "")
        return self.extra.get(column, "")

    @property
    def payable_months(self) -> int | None:
        """The number of months for which premiums are payable, or None if they are payable for life."""
        years = self.premium_years or self.term_years
        return years and years * 12

    def months_paid(self, at_most: int) -> int:
        paid = at_most if self.paid_to is None else whole_months(self.issue_date, self.paid_to)
        return max(0, min(paid, at_most, self.payable_months or at_most))


def premiums_ended_unknown(row: PolicyRow) -> bool:
    return row.given_paid_to is None and row.paid_up_sum is None and row.status == PolicyStatus.PAID_UP


def _came_paid_to(row: PolicyRow) -> date | None:
    given, now = row.given_paid_to or date.max, row.paid_to or date.max
    if row.paid_up_sum is not None or given > row.cut_over:
        return None
    if row.next_number <= row.first_number:
        return min(given, now)
    return min(now, add_months(row.issue_date, row.premium_months)) if now < given else None  # a payment has bounced


def policy_of(row: PolicyRow, paid_known_through: date | None = None) -> Policy:
    """A policy with no history of endorsements. `policies.terms.policy_on` takes one into account."""
    money, carried = currency(row.currency), jsontext.loads(row.carried) if row.carried else None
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
        premium_frequency=row.premium_frequency,
        net_premium=money.from_minor_or_none(row.net_premium),
        holder_name=row.holder_name,
        email=row.email,
        language=row.language,
        extra=_own_columns(row.extra, carried),
        paid_to=row.paid_to,
        paid_known_through=paid_known_through or row.paid_known_through,
        status=_STATUSES[row.status],
        bonus=money.from_minor(row.bonus),
        reserve=money.from_minor_or_none(row.reserve),
        cost_basis=money.from_minor_or_none(row.cost_basis),
        tax_band=row.tax_band,
        premium_months=row.premium_months,
        given_months=row.given_months,
        increases=(),
        earlier_premiums=(),
        cut_over=row.cut_over,
        cost_basis_given=row.given_cost_basis is not None,
        opening_months=row.opening_months,
        anniversaries_passed=row.next_number - 1,
        carried=MappingProxyType(carried) if carried else _NOTHING,
        premiums_ended_unknown=premiums_ended_unknown(row),
        first_number=row.first_number,
        paid_to_at_cut_over=row.given_paid_to,
        came_paid_to=_came_paid_to(row) if row.status == PolicyStatus.PAID_UP else None,
    )


def _own_columns(extra: str | None, carried: Mapping[str, Any] | None) -> Mapping[str, str]:
    """The row keeps a plan's opening columns as they were given. Where events have moved them, that is carried."""
    given = jsontext.loads(extra) if extra else {}
    found = given | carried["columns"] if carried and "columns" in carried else given
    return MappingProxyType(found) if found else _NOTHING
