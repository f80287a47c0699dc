"""What every plan must be able to say about a policy. Nothing outside a plan asks which plan a policy has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar, final

from engine.anniversary.plans.life_table import LifeTables
from engine.anniversary.policy import Increase, Policy, PolicyStatus
from engine.anniversary.premiums import Deposit, Receipt, ReceiptKind
from engine.calendars.business_days import BusinessDays
from engine.config.anniversary import Product
from engine.money import currency

ZERO, ONE = Decimal(0), Decimal(1)

ReadTable = Callable[[str, str, date], Decimal]
"""Takes a dated table's name, a name in that table, and a day."""

SettingsT = TypeVar("SettingsT", bound=Product)


class StepFailure(Exception):
    """The policy cannot get past this step until someone mends the cause."""


class BadColumn(StepFailure):
    """A policy's value in one column does not suit its plan. An import refuses the row."""

    def __init__(self, column: str, cause: str) -> None:
        super().__init__(cause)
        self.column = column


class Column(NamedTuple):
    """A column of the policy file that belongs to one plan. Its value is text, in `policy.extra`."""

    read: Callable[[str, Callable[[str], Decimal]], str]
    """Checks a cell, given the file's way to read a number, and returns the text to keep. It raises ValueError."""
    is_opening: bool = False
    """The file gives it once, and events then move it through `Value.columns`. Otherwise it can be endorsed."""


class Facts(NamedTuple):
    """What an event knows, beyond the policy."""

    day: date
    business_days: BusinessDays
    table: ReadTable
    """If it lacks a value, the event waits."""
    deposits: Sequence[Deposit] = ()
    """For a plan that carries a balance, the money that this event takes in, in the order in which it came."""
    earlier_deposits: Sequence[Deposit] = ()
    """What the balance has already had in this policy year. It is given only while the plan has carried nothing."""
    receipts: Sequence[Receipt] = ()
    """For a plan that takes receipts, those that the deposits were made from."""


class Holding(NamedTuple):
    fund: str
    units: Decimal
    price: Decimal
    value: Decimal
    is_state: bool
    """Whether the state's contributions bought it."""


@dataclass(slots=True)
class Value:
    """What a policy is worth at an event, before its bonus."""

    reserve: Decimal
    """Not yet rounded."""
    assurance: Decimal = ONE
    """What one unit of paid-up cover is worth."""
    net_premium: Decimal = ZERO
    withdrawn: Sequence[Decimal] = ()
    """For each new deposit that is a withdrawal, the share of the balance that it took."""
    carried: object = None
    """JSON that the policy's next event finds in `policy.carried["plan"]`."""
    figures: Mapping[str, object] = field(default_factory=dict)
    """JSON that is stored with the event, for `explain_value`."""
    columns: Mapping[str, str] | None = None
    """The plan's opening columns, as this event leaves them."""
    flags: Sequence[str] = ()
    unvested: Decimal | None = None
    """The part of the reserve that is not yet the holder's, if the plan has such a thing."""
    # The rest is for the letter.
    vested_share: Decimal | None = None
    cover: Decimal | None = None
    """What a death would pay from now on, where that is not the sum assured."""
    holdings: Sequence[Holding] = ()
    priced_on: date | None = None


@dataclass(frozen=True, slots=True)
class StoredEvent:
    """The figures of an event that has been valued, from which its plan writes the sums."""

    months: int
    sum_assured: Decimal
    bonus: Decimal
    """What was attached before the event."""
    increases: Sequence[Increase]
    columns: Mapping[str, str]
    """The policy's own columns before the event."""
    reserve: Decimal
    """As the plan gave it, even if a custom step then revised it."""
    assurance: Decimal
    net_premium: Decimal
    figures: Mapping[str, Any]
    """What `Value.figures` had. Decimals and dates come back as text."""
    table: ReadTable
    """Gives the values that the event read, even if they have been corrected since."""


class Bonus(NamedTuple):
    """What is added to a policy at the end of a policy year, and what that costs the ledger."""

    rate: Decimal
    amount: Decimal
    cost: Decimal


class Plan(ABC, Generic[SettingsT]):
    """The rules of one kind of contract, under one product's settings.

    Every rule is abstract, so a plan that leaves one out cannot be made. `months` counts from the policy's issue. A
    policy that goes paid-up is valued with that status, and with its reduced sum assured.
    """

    settings_type: type[SettingsT]
    """The keys that a product of this plan has in the config."""
    columns: ClassVar[Mapping[str, Column]] = MappingProxyType({})

    def __init__(self, settings: SettingsT, mortality: LifeTables) -> None:
        self.settings, self.mortality, self.money = settings, mortality, currency(settings.currency)

    @property
    @abstractmethod
    def needs_term(self) -> bool:
        """Whether a policy without `term_years` is refused."""

    @property
    @abstractmethod
    def ends_as(self) -> PolicyStatus | None:
        """The status of a policy whose term is over. With None the plan has no term, and one in a file is dropped."""

    @property
    @abstractmethod
    def carries_balance(self) -> bool:
        """Whether the reserve is money paid in, which only the former system can give at cut-over.

        Otherwise it is worked out from the sum assured, which a policy in force must then have.
        """

    @property
    @abstractmethod
    def receipt_kinds(self) -> frozenset[ReceiptKind]:
        """The kinds of receipt that are its money. With any, no premium falls due, so none is in arrears."""

    @abstractmethod
    def dealing_day(self, received_on: date, business_days: BusinessDays) -> date:
        """The day on which a receipt counts. The first anniversary after that day takes it."""

    @abstractmethod
    def check(self, policy: Policy) -> Sequence[str]:
        """Raises BadColumn unless a live policy, with the opening figures of its file, suits the plan.

        Returns any remarks for the import's report. Each follows a count, as in "3 policies with no sex".
        """

    @abstractmethod
    def opening_reserve(self, policy: Policy, months: int) -> Decimal:
        """The reserve to start from, where the former system gave none for its last anniversary."""

    @abstractmethod
    def value(self, policy: Policy, months: int, facts: Facts) -> Value:
        """The policy's value at an anniversary, just before any premium that is then due."""

    @abstractmethod
    def value_at_paid_to(self, policy: Policy, months_paid: int, facts: Facts) -> Value:
        """The policy's value where its premiums stopped, for a lapse or a conversion between anniversaries."""

    @abstractmethod
    def assumed_premium(self, policy: Policy, months: int) -> Decimal:
        """The yearly premium that tax counts at that month, for a policy whose file gave none."""

    @abstractmethod
    def bonus(self, policy: Policy, day: date, months: int, value: Value) -> Bonus:
        """The bonus for the policy year that ends on `day`. `value` is the plan's own, for that day."""

    @abstractmethod
    def goes_paid_up(self, policy: Policy) -> bool:
        """Whether a policy in arrears goes paid-up, where otherwise it would lapse."""

    @abstractmethod
    def paid_up_sum(self, policy: Policy, months_paid: int) -> Decimal | None:
        """The sum assured that a policy keeps when its premiums stop, or None if it can only lapse."""

    @abstractmethod
    def maturity_benefit(self, *, cover: Decimal, reserve: Decimal) -> Decimal:
        """What a matured policy pays, before its last bonus and tax.

        `cover` is the sum assured with its bonuses, and `reserve` leaves out whatever has not vested.
        """

    def explain_value(self, event: StoredEvent) -> list[str]:
        """The sum that gave a stored reserve, and any further lines. With none, its figures are listed.

        It must not use the settings, which may have changed since.
        """
        return []

    def explain_bonus(self, event: StoredEvent, bonus: Bonus) -> list[str]:
        """The same for a stored bonus."""
        return []

    @final
    @cached_property
    def takes_receipts(self) -> bool:
        return bool(self.receipt_kinds)

    @final
    def status_at_term(self, term_years: int | None, months: int) -> PolicyStatus | None:
        """The status that ends a policy whose term is over by then, or None if it goes on."""
        return self.ends_as if term_years and months >= term_years * 12 else None
