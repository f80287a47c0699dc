"""Step 4: the cost basis and the band, and withholding on a payout's gain."""

from decimal import Decimal

from engine.anniversary.event import MissingFact, Obstacle
from engine.anniversary.plans.plan import ONE, ZERO
from engine.anniversary.policy import Policy
from engine.anniversary.premiums import ReceiptKind, instalments, price
from engine.anniversary.rules.product_terms import Terms
from engine.anniversary.steps.bonus import payout
from engine.anniversary.steps.results import Tax
from engine.anniversary.steps.work import Work


def tax(work: Work) -> Tax:
    policy, terms, paid_out = work.policy, work.terms, payout(work)
    is_unknown = not policy.cost_basis_given and policy.issue_date < policy.cut_over
    if paid_out and is_unknown and terms.needs_cost_basis(premiums_ended_unknown=policy.premiums_ended_unknown):
        raise MissingFact(Obstacle.COST_BASIS, "tax on its payout needs the cost_basis from before the cut-over")
    paid_in = _after_receipts(work) if terms.plan.takes_receipts else _after_instalments(work) + _single_premium(work)
    cost_basis = terms.money.round(paid_in)
    band = next((band for band in reversed(terms.jurisdiction.tax_bands) if band.from_years * 12 <= work.months), None)
    gain = terms.money.round(max(paid_out - max(cost_basis, ZERO), ZERO))
    withheld = terms.money.round(gain * (rate := band.rate if band else ZERO))
    has_singles = "single_premiums" in work.carried or "single_premiums" in policy.carried
    if withheld and (has_singles or (policy.premium is None and not (terms.plan.carries_balance and cost_basis))):
        work.flag("estimated_cost_basis")
    return Tax(cost_basis=cost_basis, band=band.name if band else None, rate=rate, gain=gain, withheld=withheld)


def withheld(work: Work) -> Decimal:
    result = work.results.get("tax")
    return result.withheld if result else ZERO


def premiums_between(policy: Policy, terms: Terms, first: int, last: int) -> Decimal:
    """The premiums for the months between two counts. The plan says what a policy with no `premium` pays."""
    if first >= last:
        return ZERO

    def priced(yearly: Decimal | None, first: int, last: int) -> Decimal:
        return price(terms.money, terms.plan.assumed_premium(policy, first) if yearly is None else yearly, first, last)

    if not (policy.earlier_premiums or policy.increases):
        return priced(policy.premium, first, last)
    return sum(
        (priced(each.yearly, each.first, each.last) for each in instalments(policy, terms.cycle_months, first, last)),
        ZERO,
    )


def cost_basis_from(given: Decimal, policy: Policy, terms: Terms) -> Decimal:
    """What a policy's cost basis would be now, if it had been `given` at the cut-over."""
    if not terms.plan.takes_receipts:
        since = premiums_between(policy, terms, policy.given_months, policy.premium_months)
        return terms.money.round(given + since + Decimal(policy.carried.get("single_premiums", 0)))
    kept, added = _since_cut_over(policy)
    return terms.money.round(given * kept + added)


def _after_instalments(work: Work) -> Decimal:
    policy, terms = work.policy, work.terms
    before = 0 if policy.cost_basis is None else max(policy.premium_months, policy.given_months)
    after = max(work.results["valuation"].premium_months, policy.given_months)
    if after < before:  # a payment has bounced
        return (policy.cost_basis or ZERO) - premiums_between(policy, terms, after, before)
    return (policy.cost_basis or ZERO) + premiums_between(policy, terms, before, after)


def _single_premium(work: Work) -> Decimal:
    """The net premium that buys, at this anniversary, a rise in cover that came after the last instalment."""
    policy = work.policy
    if not (policy.late_increases and work.is_anniversary and work.value.net_premium):
        return ZERO
    late, in_all = (
        sum(each.amount for each in rises if each.from_year * 12 == work.months)
        for rises in (policy.late_increases, policy.increases)
    )
    if not late:
        return ZERO
    premium = work.terms.money.round(work.value.net_premium * late / in_all)
    work.carried["single_premiums"] = premium + Decimal(policy.carried.get("single_premiums", 0))
    return premium


def _after_receipts(work: Work) -> Decimal:
    """Premiums add to the basis, and a withdrawal takes the same share of it as it took of the balance."""
    policy, shares = work.policy, iter(work.value.withdrawn)
    basis, (kept, added) = policy.cost_basis or ZERO, _since_cut_over(policy)
    for receipt in work.receipts.new if work.is_anniversary else ():
        left = 1 - next(shares) if receipt.kind is ReceiptKind.WITHDRAWAL else ONE
        paid = receipt.amount if receipt.kind is ReceiptKind.PREMIUM else ZERO
        if receipt.received_on > policy.cut_over:
            kept, added = kept * left, added * left + paid
        if receipt.received_on > policy.cut_over or not policy.cost_basis_given:
            basis = basis * left + paid
    work.carried["cost_basis"] = {"kept": kept, "added": added}
    return basis


def _since_cut_over(policy: Policy) -> tuple[Decimal, Decimal]:
    """The share of the cut-over's cost basis that withdrawals have left, and what receipts have added since."""
    carried = policy.carried.get("cost_basis", {"kept": ONE, "added": ZERO})
    return Decimal(carried["kept"]), Decimal(carried["added"])
