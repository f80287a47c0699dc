"""Endowment: the cover is paid on death, or at the end of the term."""

from decimal import Decimal

from engine.anniversary.plans.plan import ONE, ZERO
from engine.anniversary.plans.traditional import Part, TraditionalPlan, TraditionalSettings
from engine.anniversary.policy import Policy, PolicyStatus


class Endowment(TraditionalPlan[TraditionalSettings]):
    settings_type = TraditionalSettings
    needs_term = True
    ends_as = PolicyStatus.MATURED
    survival_benefit = ONE

    def death_benefit(self, year: int, term_years: int | None) -> Decimal:
        return ONE

    def paid_up_part(self, policy: Policy, part: Part, months_paid: int) -> Decimal:
        """The part's cover, in proportion to those of its own premiums that were paid."""
        assert policy.payable_months
        start = part.from_year * 12
        return part.amount * (months_paid - start) / (policy.payable_months - start) if months_paid > start else ZERO
