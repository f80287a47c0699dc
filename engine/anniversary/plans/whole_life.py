"""Whole life: the cover is paid on death, whenever that is."""

from decimal import Decimal

from engine.anniversary.plans.plan import ONE, ZERO
from engine.anniversary.plans.traditional import Part, TraditionalPlan, TraditionalSettings
from engine.anniversary.policy import Policy


class WholeLife(TraditionalPlan[TraditionalSettings]):
    settings_type = TraditionalSettings
    needs_term = False
    ends_as = None
    survival_benefit = ZERO

    def death_benefit(self, year: int, term_years: int | None) -> Decimal:
        return ONE

    def paid_up_part(self, policy: Policy, part: Part, months_paid: int) -> Decimal:
        """The cover that the part's own reserve buys.

        The bonuses stay attached, so their share of the reserve must not buy cover a second time.
        """
        own = self.value_of(policy, [part], ZERO, months_paid, premium_was_paid=False)
        return max(own.reserve / own.assurance, ZERO)
