"""A policy as a dry run of the future finds it: its premiums paid, and no more receipts than are loaded."""

from datetime import date

from engine.anniversary.book import BookState
from engine.anniversary.event import EventKind
from engine.anniversary.policies.cover import policy_on
from engine.anniversary.premiums import months_due
from engine.anniversary.rules.rulebook import RuleBook
from engine.anniversary.runs.execution.cases import Case
from engine.anniversary.runs.execution.chain import next_occasion, run_chain
from engine.anniversary.runs.execution.custom_steps import StepWatch
from engine.calendars.months import add_months


def projected(
    rules: RuleBook, state: BookState, case: Case, day: date, today: date, range_starts: date, watch: StepWatch
) -> Case:
    """Projects a policy to a future anniversary, doing those between today and the range on the way."""
    row, schedule = case.row, rules.schedule(case.row)
    months = schedule.first_after(day) * schedule.cycle_months
    if row.paid_to:
        payable = months_due(policy_on(rules, row, case.history, day), schedule.cycle_months, months)
        case = case._replace(row=row._replace(paid_to=max(row.paid_to, add_months(row.issue_date, payable))))
    case = case._replace(receipts_known_through=day)
    while (first := next_occasion(rules, case.row)) and first.kind is EventKind.ANNIVERSARY:
        if not today < first.day < range_starts or not (
            after := run_chain(rules, state, case, first, watch).policy_state
        ):
            break
        case = case.in_state(after)
    return case
