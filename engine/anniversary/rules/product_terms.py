"""The rules for one product in one jurisdiction, gathered for its policies' steps."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from engine.anniversary.plans.plan import Plan
from engine.calendars.business_days import BusinessDays
from engine.config.anniversary import Accounts, Jurisdiction, Language, Product, Regulatory
from engine.money import Currency


@dataclass(frozen=True, slots=True)
class Terms:
    """The rules for one product in one jurisdiction."""

    company: str
    product: Product
    jurisdiction: Jurisdiction
    business_days: BusinessDays
    money: Currency
    plan: Plan[Any]
    cycle_months: int
    can_lapse: bool
    """Whether its policies can be in arrears: premiums fall due, and the chain has the lapse step."""
    taxes_payouts: bool
    regulatory: Regulatory
    accounts: Accounts
    language: Language
    render_letter: Callable[[str, str, Mapping[str, object]], str]
    """Takes the template's name, the language and the template's values."""

    def needs_cost_basis(self, *, premiums_ended_unknown: bool) -> bool:
        """Whether tax on a payout must wait for the cost basis from before the cut-over."""
        return self.taxes_payouts and (premiums_ended_unknown or not self.product.level_premiums)
