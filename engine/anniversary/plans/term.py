"""Term cover: it is paid on death within the term, and nothing is paid at the end."""

from decimal import Decimal

from engine.anniversary.plans.plan import ONE, ZERO
from engine.anniversary.plans.traditional import Part, TraditionalPlan, TraditionalSettings
from engine.anniversary.policy import Policy, PolicyStatus


class TermCover(TraditionalPlan[TraditionalSettings]):
    settings_type = TraditionalSettings
    needs_term = True
    ends_as = PolicyStatus.EXPIRED
    survival_benefit = ZERO

    def death_benefit(self, year: int, term_years: int | None) -> Decimal:
        return ONE

    def goes_paid_up(self, policy: Policy) -> bool:
        return False

    def paid_up_part(self, policy: Policy, part: Part, months_paid: int) -> None:
        """Term cover cannot go paid-up, so it lapses."""
