"""The kinds of contract that a product can be. Each is one class, in one file, and is listed here.

A user's own plan imports what it needs from here.
"""

from typing import Any

from engine.anniversary.plans.decreasing_term import DecreasingTerm
from engine.anniversary.plans.endowment import Endowment
from engine.anniversary.plans.plan import BadColumn, Bonus, Column, Facts, Plan, StepFailure, StoredEvent, Value
from engine.anniversary.plans.savings import Savings
from engine.anniversary.plans.term import TermCover
from engine.anniversary.plans.traditional import TraditionalPlan, TraditionalSettings
from engine.anniversary.plans.unit_linked import UnitLinked
from engine.anniversary.plans.whole_life import WholeLife
from engine.anniversary.policy import PolicyStatus
from engine.config.anniversary import Product

__all__ = [
    "PLANS", "BadColumn", "Bonus", "Column", "DecreasingTerm", "Endowment", "Facts", "Plan", "PolicyStatus", "Product",
    "Savings", "StepFailure", "StoredEvent", "TermCover", "TraditionalPlan", "TraditionalSettings", "UnitLinked",
    "Value", "WholeLife",
]  # fmt: skip

PLANS: dict[str, type[Plan[Any]]] = {
    "whole_life": WholeLife,
    "endowment": Endowment,
    "term": TermCover,
    "decreasing_term": DecreasingTerm,
    "savings": Savings,
    "unit_linked": UnitLinked,
}
"""Each plan, by the name that a product's `plan` key gives it."""
