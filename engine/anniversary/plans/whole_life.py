"""Whole life: the cover is paid on death, whenever that is."""

from decimal import Decimal

from engine.anniversary.plans.plan import ZERO
from engine.anniversary.plans.traditional import TraditionalPlan
from engine.anniversary.policy import Policy


class WholeLife(TraditionalPlan):
    needs_term = False
    ends_as = None
    survival_benefit = ZERO

    def paid_up_sum(self, policy: Policy, months: int) -> Decimal:
        """The cover that the reserve for the sum assured buys.

        The bonuses stay attached, so their share of the reserve must not buy cover a second time.
        """
        own = self.value_of_cover(policy, months, policy.sum_assured, paying=True)
        return max(own.reserve / own.assurance, ZERO)
