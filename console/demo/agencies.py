"""The demo company's own step: the selling agency's renewal commission. It is copied beside the demo's config."""

from decimal import Decimal
from typing import Any

RATES = {"IST-01": "0.04", "IST-02": "0.04", "ANK-01": "0.035", "IZM-01": "0.035", "BRS-01": "0.03"}
MERGED_INTO = {"ANK-09": "ANK-01"}


def commission(work: Any) -> dict[str, Decimal] | None:
    agency = work.policy.agency
    if agency not in RATES:
        advice = f"; endorse agency to {MERGED_INTO[agency]}" if agency in MERGED_INTO else ""
        raise ValueError(f"agency {agency} is closed{advice}")
    if work.status != "in_force":
        return None
    amount = work.terms.money.round(work.policy.premium * Decimal(RATES[agency]))
    work.post("commission", "agencies_payable", amount)
    return {"amount": amount}
