"""Endowment: the cover is paid on death, or at the end of the term."""

from decimal import Decimal

from engine.anniversary.plans.plan import ONE
from engine.anniversary.plans.traditional import TraditionalPlan
from engine.anniversary.policy import Policy, PolicyStatus


class Endowment(TraditionalPlan):
    needs_term = True
    ends_as = PolicyStatus.MATURED
    survival_benefit = ONE

    def paid_up_sum(self, policy: Policy, months: int) -> Decimal:
        """The sum assured, in proportion to the premiums that were paid."""
        assert policy.payable_months
        return policy.sum_assured * policy.months_paid(policy.payable_months) / policy.payable_months
