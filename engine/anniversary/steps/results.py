"""What each built-in step returns. Later steps and letters read these, and they are stored with the anniversary."""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from typing import NamedTuple, NotRequired, TypedDict

from engine.anniversary.plans.plan import Bonus
from engine.anniversary.policy import PolicyStatus


class Lapse(NamedTuple):
    status: PolicyStatus
    sum_assured: Decimal
    grace_ended: date | None = None


class Valuation(NamedTuple):
    reserve: Decimal
    status: PolicyStatus
    brought_forward: Decimal
    assurance: Decimal
    net_premium: Decimal
    premium_months: int
    figures: Mapping[str, object]
    """What else the plan needs to write its sum."""


class Tax(NamedTuple):
    cost_basis: Decimal
    band: str | None
    rate: Decimal
    gain: Decimal
    withheld: Decimal


class Flags(NamedTuple):
    flags: tuple[str, ...]


class Posted(NamedTuple):
    movement: Decimal
    released: Decimal
    benefit: Decimal
    carried_forward: Decimal


class Letter(NamedTuple):
    language: str


class StepResults(TypedDict):
    """The results that built-in steps read, by step. A product may leave out the optional ones, and add its own."""

    lapse: NotRequired[Lapse]
    valuation: Valuation
    bonus: NotRequired[Bonus | None]
    tax: NotRequired[Tax]
    journal: Posted
