"""The kinds of contract that a product can be. Each is one class, in one file, and is listed here."""

from typing import Any

from engine.anniversary.plans.endowment import Endowment
from engine.anniversary.plans.plan import Plan
from engine.anniversary.plans.savings import Savings
from engine.anniversary.plans.term import TermCover
from engine.anniversary.plans.whole_life import WholeLife

PLANS: dict[str, type[Plan[Any]]] = {
    "whole_life": WholeLife,
    "endowment": Endowment,
    "term": TermCover,
    "savings": Savings,
}
"""Each plan, by the name that a product's `plan` key gives it."""
