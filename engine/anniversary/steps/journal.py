"""Step 6: the double entry."""

from engine.anniversary.plans.plan import ZERO
from engine.anniversary.policy import LIVE
from engine.anniversary.steps.bonus import bonus_of, payout
from engine.anniversary.steps.results import Posted
from engine.anniversary.steps.tax import withheld
from engine.anniversary.steps.work import Work


def journal(work: Work) -> Posted:
    accounts, valuation, bonus_cost = work.terms.accounts, work.results["valuation"], bonus_of(work).cost
    movement, benefit = valuation.reserve - valuation.brought_forward, payout(work)
    held = valuation.reserve + bonus_cost
    released = ZERO if valuation.status in LIVE else held
    work.enter("reserve", accounts.reserve_movement, accounts.reserve, movement)
    work.enter("bonus", accounts.bonus_cost, accounts.reserve, bonus_cost)
    work.enter("release", accounts.reserve, accounts.reserve_release, released)
    work.enter("benefit", accounts.benefits, accounts.benefits_payable, benefit)
    work.enter("withholding", accounts.benefits_payable, accounts.tax_payable, withheld(work))
    return Posted(movement=movement, released=released, benefit=benefit, carried_forward=held - released)
