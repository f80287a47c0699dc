"""Step 7: the letter to the holder."""

from engine.anniversary.event import EventKind
from engine.anniversary.steps.bonus import bonus_of, payout
from engine.anniversary.steps.lapse import unpaid
from engine.anniversary.steps.results import Letter
from engine.anniversary.steps.tax import withheld
from engine.anniversary.steps.work import Emission, Work

TOPIC = "anniversary.letter"


def letter(work: Work) -> Letter:
    policy, terms, lapse, kind = work.policy, work.terms, work.results.get("lapse"), work.occasion.kind
    language = policy.language or str(terms.language)
    values = {
        "company": terms.company,
        "policy": policy,
        "policy_id": policy.policy_id,
        "holder_name": policy.holder_name or "",
        "plan": terms.product.plan,
        "currency": policy.currency,
        "kind": str(kind),
        "effective_date": work.effective_date,
        "grace_ended": lapse and lapse.grace_ended,
        "replaces": work.replaces and work.replaces.effective_date,
    }
    if kind is EventKind.NOTICE:
        text = terms.render_letter("notice", language, values | _arrears(work))
    else:
        text = terms.render_letter("letter", language, values | _figures(work))
    subject, _, body = text.partition("\n")
    data = {
        "kind": str(kind),
        "language": language,
        "name": policy.holder_name,
        "email": policy.email,
        "subject": subject.strip(),
        "body": body.strip("\n") + "\n",
        "replaces": work.replaces and work.replaces.key,
    }
    work.emissions.append(Emission("letter", TOPIC, data))
    return Letter(language)


def _figures(work: Work) -> dict[str, object]:
    bonus, paid, tax, rounded = bonus_of(work).amount, payout(work), withheld(work), work.terms.money.round
    value = work.value
    return {
        "number": work.number,
        "has_balance": work.terms.plan.carries_balance,
        "cover": value.cover,
        "holdings": value.holdings,
        "priced_on": value.priced_on,
        "vested": work.vested,
        "vested_share": value.vested_share,
        "flags": work.flags,
        "status": str(work.status),
        "sum_assured": work.sum_assured,
        "reserve": work.results["valuation"].reserve,
        "bonus_added": rounded(bonus),
        "bonus_total": work.policy.bonus + bonus,
        "payout": rounded(paid),
        "withheld": rounded(tax),
        "net_payout": rounded(paid - tax),
        "results": work.results,
    }


def _arrears(work: Work) -> dict[str, object]:
    return {"paid_to": work.policy.paid_to, "unpaid": unpaid(work), "notice_days": work.terms.jurisdiction.notice_days}
