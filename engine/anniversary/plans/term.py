"""Term cover: it is paid on death within the term, and nothing is paid at the end."""

from engine.anniversary.plans.plan import ZERO
from engine.anniversary.plans.traditional import TraditionalPlan
from engine.anniversary.policy import Policy, PolicyStatus


class TermCover(TraditionalPlan):
    needs_term = True
    ends_as = PolicyStatus.EXPIRED
    survival_benefit = ZERO

    def paid_up_sum(self, policy: Policy, months: int) -> None:
        """Term cover cannot go paid-up, so it lapses."""
