"""What every plan must be able to say about a policy. Nothing outside a plan asks which plan a policy has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Generic, NamedTuple, TypeVar, final

from engine.anniversary.policy import Policy, PolicyStatus
from engine.config.anniversary import Product
from engine.money import currency

ZERO, ONE = Decimal(0), Decimal(1)

DeathRates = dict[int, Decimal]
"""A mortality table: the chance of dying within a year, by age."""

SettingsT = TypeVar("SettingsT", bound=Product)


class StepFailure(Exception):
    """The policy cannot get past this step until someone mends the cause."""


class Value(NamedTuple):
    """What a policy is worth at an anniversary, before its bonus. Nothing here is rounded."""

    reserve: Decimal
    assurance: Decimal
    """What one unit of paid-up cover is worth."""
    net_premium: Decimal


@dataclass(frozen=True)
class Bonus:
    """What is added to a policy at the end of a policy year, and what that costs the ledger."""

    rate: Decimal
    amount: Decimal
    cost: Decimal


class Plan(ABC, Generic[SettingsT]):
    """The rules of one kind of contract, under one product's settings.

    Every rule is abstract, so a plan that leaves one out cannot be made. `months` counts from the policy's issue.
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

    @abstractmethod
    def opening_reserve(self, policy: Policy, months: int) -> Decimal:
        """The reserve to start from, where the former system gave none for its last anniversary."""

    @abstractmethod
    def value(self, policy: Policy, months: int, *, sum_assured: Decimal, paying: bool, months_paid: int) -> Value:
        """The policy's value just before any premium that is then due. `months_paid` counts its premiums so far."""

    @abstractmethod
    def assumed_premium(self, policy: Policy) -> Decimal:
        """The yearly premium that tax counts for a policy whose file gave none."""

    @abstractmethod
    def bonus(self, policy: Policy, day: date, *, sum_assured: Decimal, reserve: Decimal, assurance: Decimal) -> Bonus:
        """The rounded bonus for the policy year that ends on `day`."""

    @abstractmethod
    def paid_up_sum(self, policy: Policy, months: int) -> Decimal | None:
        """The sum assured that a policy keeps when its premiums stop, or None if it can only lapse."""

    @abstractmethod
    def maturity_benefit(self, *, cover: Decimal, reserve: Decimal) -> Decimal:
        """What a matured policy pays, before its last bonus and tax. `cover` is the sum assured with its bonuses."""

    @final
    def status_at_term(self, term_years: int | None, months: int) -> PolicyStatus | None:
        """The status that ends a policy whose term is over by then, or None if it goes on."""
        return self.ends_as if term_years and months >= term_years * 12 else None
