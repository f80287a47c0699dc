"""Step 7: the letter to the holder."""

from dataclasses import dataclass

from engine.anniversary.steps.bonus import bonus_of, payout
from engine.anniversary.steps.tax import withheld
from engine.anniversary.steps.work import Emission, Work

TOPIC = "anniversary.letter"


@dataclass(frozen=True)
class Letter:
    language: str


def letter(work: Work) -> Letter:
    policy, terms, lapse = work.policy, work.terms, work.results.get("lapse")
    language = policy.language or terms.language.value
    bonus, paid, tax, rounded = bonus_of(work).amount, payout(work), withheld(work), terms.money.round
    text = terms.render_letter(
        language,
        {
            "company": terms.company,
            "policy": policy,
            "policy_id": policy.policy_id,
            "holder_name": policy.holder_name or "",
            "plan": terms.product.plan,
            "currency": policy.currency,
            "effective_date": work.effective_date,
            "number": work.number,
            "status": work.status.value,
            "grace_ended": lapse and lapse.grace_ended,
            "sum_assured": work.sum_assured,
            "reserve": work.results["valuation"].reserve,
            "bonus_added": rounded(bonus),
            "bonus_total": policy.bonus + bonus,
            "payout": rounded(paid),
            "withheld": rounded(tax),
            "net_payout": rounded(paid - tax),
            "results": work.results,
        },
    )
    subject, _, body = text.partition("\n")
    data = {
        "language": language,
        "name": policy.holder_name,
        "email": policy.email,
        "subject": subject.strip(),
        "body": body.strip("\n") + "\n",
    }
    work.emissions.append(Emission("letter", TOPIC, data))
    return Letter(language)
