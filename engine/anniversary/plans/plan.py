"""What every plan must be able to say about a policy. Nothing outside a plan asks which plan a policy has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Generic, NamedTuple, TypeVar, final

from engine.anniversary.policy import Policy, PolicyStatus
from engine.anniversary.premiums import Deposit
from engine.config.anniversary import Product
from engine.money import currency

ZERO, ONE = Decimal(0), Decimal(1)

DeathRates = dict[int, Decimal]
"""A mortality table: the chance of dying within a year, by age."""

SettingsT = TypeVar("SettingsT", bound=Product)


class StepFailure(Exception):
    """The policy cannot get past this step until someone mends the cause."""


class Deposits(NamedTuple):
    """The money of a plan that carries a balance, in the order in which it came."""

    new: Sequence[Deposit] = ()
    """What this event takes in."""
    earlier: Sequence[Deposit] = ()
    """What the balance has already had in this policy year. It is given only while the plan has carried nothing."""


@dataclass(slots=True)
class Value:
    """What a policy is worth at an event, before its bonus. Nothing here is rounded."""

    reserve: Decimal
    assurance: Decimal
    """What one unit of paid-up cover is worth."""
    net_premium: Decimal
    withdrawn: Sequence[Decimal] = ()
    """For each new deposit that is a withdrawal, the share of the balance that it took."""
    carried: object = None
    """JSON that the policy's next event finds in `policy.carried["plan"]`."""


@dataclass(frozen=True)
class Bonus:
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

    def __init__(self, settings: SettingsT, mortality: Mapping[str, DeathRates]) -> None:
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
    def takes_receipts(self) -> bool:
        """Whether its money is the receipts that are loaded. No premium then falls due, so none is in arrears."""

    @abstractmethod
    def opening_reserve(self, policy: Policy, months: int) -> Decimal:
        """The reserve to start from, where the former system gave none for its last anniversary."""

    @abstractmethod
    def value(self, policy: Policy, months: int, deposits: Deposits) -> Value:
        """The policy's value at an anniversary, just before any premium that is then due."""

    @abstractmethod
    def value_at_paid_to(self, policy: Policy, months_paid: int, deposits: Deposits) -> Value:
        """The policy's value where its premiums stopped, for a lapse or a conversion between anniversaries."""

    @abstractmethod
    def assumed_premium(self, policy: Policy, months: int) -> Decimal:
        """The yearly premium that tax counts at that month, for a policy whose file gave none."""

    @abstractmethod
    def bonus(self, policy: Policy, day: date, months: int, value: Value) -> Bonus:
        """The rounded bonus for the policy year that ends on `day`. `value` is the plan's own, for that day."""

    @abstractmethod
    def goes_paid_up(self, policy: Policy) -> bool:
        """Whether a policy in arrears goes paid-up, where otherwise it would lapse."""

    @abstractmethod
    def paid_up_sum(self, policy: Policy, months_paid: int) -> Decimal | None:
        """The sum assured that a policy keeps when its premiums stop, or None if it can only lapse."""

    @abstractmethod
    def maturity_benefit(self, *, cover: Decimal, reserve: Decimal) -> Decimal:
        """What a matured policy pays, before its last bonus and tax. `cover` is the sum assured with its bonuses."""

    @final
    def status_at_term(self, term_years: int | None, months: int) -> PolicyStatus | None:
        """The status that ends a policy whose term is over by then, or None if it goes on."""
        return self.ends_as if term_years and months >= term_years * 12 else None
