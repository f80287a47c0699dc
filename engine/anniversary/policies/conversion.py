"""Making a policy paid-up on request.

The request is kept as a fact, so the conversion is reversed and run again like any other event.
"""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from engine import audit
from engine.anniversary.book import Book, read_policy, read_state, write_policies
from engine.anniversary.commands.runs import Reverse
from engine.anniversary.event import EventKind
from engine.anniversary.history.records import read_done_from
from engine.anniversary.policies import contradictions
from engine.anniversary.policies.contradictions import ContradictionKind
from engine.anniversary.policies.ending import changing_to_end, refuse_if_owed
from engine.anniversary.policy import PolicyStatus
from engine.anniversary.runs.execution.cases import read_cases
from engine.anniversary.runs.execution.chain import next_occasion, run_chain
from engine.anniversary.runs.execution.commit import write_outcomes
from engine.anniversary.runs.execution.custom_steps import StepWatch
from engine.anniversary.runs.outcome import PolicyOutcome
from engine.calendars.business_days import DAY
from engine.errors import Refusal
from engine.money import currency
from engine.store.clock import now


@dataclass(frozen=True, slots=True)
class Converted:
    policy_id: str
    date: date
    sum_assured: Decimal
    reserve: Decimal
    currency: str


def make_paid_up(book: Book, policy_id: str, day: date, actor: audit.Actor) -> Converted:
    with changing_to_end(book, {policy_id: day}, actor) as connection:
        row = read_policy(connection, policy_id, lock=True)
        if row.status != PolicyStatus.IN_FORCE:
            raise Refusal(
                "not_in_force",
                f"{policy_id} is {row.status} by {day}, or is owed that, and only a policy in force goes paid-up.",
                policy_id=policy_id,
                status=row.status,
            )
        if day > (today := book.today(now(connection), row.jurisdiction)):
            raise Refusal("future_date", f"{day} is in the future; today is {today}.", today=today)
        if day < (earliest := max(row.cut_over, row.issue_date)):
            raise Refusal(
                "date_too_early",
                f"{day} is before {earliest}, when {policy_id} came to Vade. Import it as paid-up, as a correction.",
                earliest=earliest,
            )
        for later in read_done_from(connection, [policy_id], day + DAY).get(policy_id, [])[:1]:
            undo = Reverse(date=later.effective_date, policy=(policy_id,))
            raise Refusal(
                "event_done",
                f"Its {later.kind} of {later.effective_date} is done. Reverse it first with `{undo}`.",
                policy_id=policy_id,
                date=later.effective_date,
            )
        contradictions.resolve(
            connection,
            [
                each
                for each in contradictions.read(connection, [policy_id])[policy_id]
                if (each.kind, each.said) == (ContradictionKind.STATUS, PolicyStatus.PAID_UP)
            ],
        )
        write_policies(book, connection, [row._replace(paid_up_from=day)])
        tables = book.tables(state := read_state(connection))
        (case,) = read_cases(book.rules, connection, state, [policy_id], {}, tables.exact)
        occasion = next_occasion(book.rules, case.row)
        assert occasion
        if (occasion.kind, occasion.day) != (EventKind.PAID_UP, day):
            refuse_if_owed(book, row._replace(paid_up_from=None), day)
        outcome = run_chain(book.rules, state, case, occasion, StepWatch())
        tables.raise_any_outage()
        if (after := outcome.policy_state) is None:
            raise Refusal(
                "not_convertible",
                f"{policy_id} cannot go paid-up on {day}: {outcome.event.error}.",
                policy_id=policy_id,
                obstacle=outcome.event.obstacle,
            )
        if not (after.paid_up_sum or after.bonus or book.rules.plans[row.product].carries_balance):
            message = f"{policy_id} cannot go paid-up on {day}: too little is paid to leave any cover. Terminate it."
            raise Refusal("not_convertible", message, policy_id=policy_id, obstacle=None)
        write_outcomes(connection, [PolicyOutcome(policy_id, case.row.version, [outcome], after)])
        amount = currency(row.currency).from_minor
        audit.record(
            connection, actor, "policy paid-up", policy_id, date=day, sum_assured=amount(after.paid_up_sum or 0)
        )
    return Converted(
        policy_id=policy_id,
        date=day,
        sum_assured=amount(after.paid_up_sum or 0),
        reserve=amount(after.reserve or 0),
        currency=row.currency,
    )
