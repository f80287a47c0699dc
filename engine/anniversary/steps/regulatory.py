"""Step 5: flags for those who see to compliance."""

from engine.anniversary.policy import PolicyStatus
from engine.anniversary.steps.bonus import payout
from engine.anniversary.steps.results import Flags
from engine.anniversary.steps.work import Work
from engine.config.anniversary import Event


def regulatory(work: Work) -> Flags:
    policy, rules, lapse = work.policy, work.terms.regulatory, work.results.get("lapse")
    events = []
    if lapse and lapse.status is not policy.status:
        events.append(Event.LAPSE if lapse.status is PolicyStatus.LAPSED else Event.PAID_UP)
    if work.posting_date != work.effective_date:
        events.append(Event.PRIOR_PERIOD)
    raised = [event.value for event in events if event in rules.events]
    if (paid := payout(work)) and paid >= rules.large_payout.get(policy.currency, paid + 1):
        raised.append("large_payout")
    if rules.age_limit is not None and policy.issue_age + work.months // 12 >= rules.age_limit:
        raised.append("age_limit")
    for name in raised:
        work.flag(name)
    return Flags(tuple(raised))
