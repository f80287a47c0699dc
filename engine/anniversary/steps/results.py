"""What each built-in step returns. Later steps and letters read these, and they are stored with the anniversary."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import NotRequired, TypedDict

from engine.anniversary.plans.plan import Bonus
from engine.anniversary.policy import PolicyStatus


@dataclass(frozen=True)
class Lapse:
    status: PolicyStatus
    sum_assured: Decimal
    grace_ended: date | None = None


@dataclass(frozen=True)
class Valuation:
    reserve: Decimal
    status: PolicyStatus
    brought_forward: Decimal
    assurance: Decimal
    net_premium: Decimal
    premium_months: int
    figures: Mapping[str, object]
    """What else the plan needs to write its sum."""


@dataclass(frozen=True)
class Tax:
    cost_basis: Decimal
    band: str | None
    rate: Decimal
    gain: Decimal
    withheld: Decimal


@dataclass(frozen=True)
class Posted:
    movement: Decimal
    released: Decimal
    benefit: Decimal
    carried_forward: Decimal


class StepResults(TypedDict):
    """The results that built-in steps read, by step. A product may leave out the optional ones, and add its own."""

    lapse: NotRequired[Lapse]
    valuation: Valuation
    bonus: NotRequired[Bonus | None]
    tax: NotRequired[Tax]
    journal: Posted
