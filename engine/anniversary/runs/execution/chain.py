"""Runs events through their steps, in memory. A dry run and a real one both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from engine import jsontext
from engine.anniversary import arrears
from engine.anniversary.book import BookState
from engine.anniversary.event import EventKind, EventState, MissingFact, Obstacle
from engine.anniversary.history import packing
from engine.anniversary.history.records import EventRow
from engine.anniversary.lost import checksum_of_all
from engine.anniversary.plans.plan import ZERO, StepFailure
from engine.anniversary.policies.cover import policy_on
from engine.anniversary.policy import PolicyRow
from engine.anniversary.rules.rulebook import RuleBook, Step
from engine.anniversary.runs.execution.cases import Case
from engine.anniversary.runs.execution.custom_steps import StepWatch, as_users_code, call_custom_step, cause_of
from engine.anniversary.runs.execution.outputs import outcome_of
from engine.anniversary.runs.outcome import Outcome
from engine.anniversary.steps.work import Occasion, Receipts, Work

_PENDING = EventState.PENDING.value


def next_occasion(rules: RuleBook, row: PolicyRow) -> Occasion | None:
    """The next event of a live policy, if no more is paid.

    On an anniversary, that chain does a lapse or a conversion. A notice goes before it, and a request after.
    """
    if row.next_date is None:
        return None
    terms, number = rules.terms(row.product, row.jurisdiction), row.next_number
    day = rules.schedule(row).effective_date(number)
    if (arrears.next_arrears_date(terms, row) or date.max) > day:
        return Occasion(EventKind.ANNIVERSARY, day, number)
    event = arrears.next_arrears_event(terms, row)
    assert event
    is_notice = event.kind is EventKind.NOTICE
    if event.day < day or (is_notice and not terms.plan.status_at_term(row.term_years, number * terms.cycle_months)):
        return Occasion(event.kind, event.day, number, event)
    return Occasion(EventKind.ANNIVERSARY, day, number, event if event.grace_ended and not is_notice else None)


class _Stop(NamedTuple):
    cause: str
    obstacle: Obstacle | None = None
    step: str | None = None


@dataclass(slots=True)
class _Chain:
    """One event on its way through its steps."""

    case: Case
    work: Work
    steps: Sequence[Step]
    of_custom_steps: dict[str, object] = field(default_factory=dict)
    """Their results, as JSON."""
    stop: _Stop | None = None


def run_chain(rules: RuleBook, state: BookState, case: Case, occasion: Occasion, watch: StepWatch) -> Outcome:
    """Works out a policy's next event."""
    return run_chains(rules, state, [(case, occasion)], watch)[0]


def run_chains(
    rules: RuleBook, state: BookState, due: Sequence[tuple[Case, Occasion]], watch: StepWatch
) -> list[Outcome]:
    """Works out the next event of each of these policies.

    All take their first step, and then all their second. That is a fifth quicker than one policy after another, since
    each step's code stays in the processor's cache.
    """
    chains = [
        _Chain(case, _work(rules, state, case, occasion), rules.steps(case.row.product, occasion.kind))
        for case, occasion in due
    ]
    for chain in chains:
        if chain.case.holds:
            chain.stop = _Stop(f"it {chain.case.holds[0].description}", Obstacle.CONTRADICTED)
    for place in range(max((len(chain.steps) for chain in chains), default=0)):
        for chain in chains:
            if chain.stop is None and place < len(chain.steps):
                _take_step(chain, chain.steps[place], watch)
    events = [_event(rules, state, chain.case, chain.work, chain.of_custom_steps) for chain in chains]
    return [
        Outcome(event).stopped(*chain.stop) if chain.stop else _done(rules, chain, event, state.key_tag)
        for chain, event in zip(chains, events, strict=True)
    ]


def _take_step(chain: _Chain, step: Step, watch: StepWatch) -> None:
    work, breakdown = chain.work, chain.case.breakdown
    try:
        if breakdown and breakdown.step == step.name:
            raise StepFailure(breakdown.cause)
        if step.custom:
            result, as_json = call_custom_step(step, work, watch)
        elif step.asks_own_plan:
            with as_users_code(step, work, watch):
                result = step.perform(work)
        else:
            result = step.perform(work)
        if work.reads.missing:  # whatever the step made of that
            raise work.reads.waiting()
        if step.custom:
            chain.of_custom_steps[step.name] = jsontext.Verbatim(as_json)
        work.keep(step.name, result)
    except Exception as error:  # noqa: BLE001 (whatever a step raises stops this policy alone)
        if isinstance(cause := work.reads.waiting() if work.reads.missing else error, MissingFact):
            chain.stop = _Stop(str(cause), cause.obstacle)
        else:
            chain.stop = _Stop(cause_of(error), step=step.name)


def waiting_for(rules: RuleBook, state: BookState, case: Case, occasion: Occasion, earlier: Occasion) -> Outcome:
    """The outcome of an event that is due, while an earlier one is not done."""
    what = "conversion" if earlier.kind is EventKind.PAID_UP else earlier.kind
    event = _event(rules, state, case, _work(rules, state, case, occasion), {})
    return Outcome(event).stopped(f"the {what} of {earlier.day} must run first", Obstacle.EARLIER)


def _work(rules: RuleBook, state: BookState, case: Case, occasion: Occasion) -> Work:
    row = case.row
    terms = rules.terms(row.product, row.jurisdiction)
    policy = policy_on(rules, row, case.history, occasion.day, case.paid_known_through)
    if policy.reserve is None and state.has_closed(row.entered_on):
        policy = policy._replace(reserve=terms.money.round(ZERO))  # it is too late to open with one, so all is posted
    work = Work(policy, occasion, state.posting_date(row, max(occasion.day, case.posts_from)), terms, case.tables)
    if case.attempts:
        work.replaces = case.replaced_letter(occasion)
    if terms.plan.takes_receipts:
        opened = rules.opening_date(row)
        work.receipts = Receipts(
            new=[each for each in case.receipts if opened <= each.dealt_on < occasion.day],
            in_opening_balance=[each for each in case.receipts if each.dealt_on < opened],
            any_later=any(each.dealt_on >= occasion.day for each in case.receipts),
            known_through=case.receipts_known_through,
        )
    return work


def _event(rules: RuleBook, state: BookState, case: Case, work: Work, stored: dict[str, object]) -> EventRow:
    """The event's row with its inputs and results so far, and none of its outputs."""
    row, occasion = case.row, work.occasion
    notes: dict[str, object] = {}
    if work.reads.missing:
        notes["awaits"] = sorted(map(tuple, work.reads.missing))
    elif work.reads.found:
        notes["tables"] = work.reads.recorded
    if work.revised:
        notes["revised"] = work.revised
    return EventRow(
        policy_id=row.policy_id,
        effective_date=occasion.day,
        kind=str(occasion.kind),
        revision=case.revision(occasion) if case.attempts else 1,
        contract=row.contract,
        number=occasion.number,
        product=row.product,
        jurisdiction=row.jurisdiction,
        currency=row.currency,
        rules=rules.fingerprint,
        seen=row.version + state.version,
        inputs=packing.pack_inputs(work.policy, notes),
        results=packing.pack_results(work.results, stored),
        state=_PENDING,
        outstanding=True,
    )


def _done(rules: RuleBook, chain: _Chain, event: EventRow, key_tag: str) -> Outcome:
    """Builds a done event's outcome, choosing the keys of its outputs.

    One that was announced before a restore keeps the keys that it had then, if it has come out the same.
    """
    case, work = chain.case, chain.work
    try:
        for lost in case.lost:
            if lost.key_prefix == event.key_prefix:
                as_before = outcome_of(rules, case.row, work, event, lost.key_tag)
                if checksum_of_all(as_before.messages) == lost.checksum:
                    return as_before
        return outcome_of(rules, case.row, work, event, key_tag)
    except Exception as error:  # noqa: BLE001 (a custom step has meddled with the outputs)
        return Outcome(event).stopped(f"its outputs cannot be stored: {cause_of(error)}", step="commit")
