"""Runs one policy through its steps, in memory. A dry run and a real one both come through here."""

from dataclasses import dataclass
from datetime import date

from engine import jsontext
from engine.anniversary.book import BookState
from engine.anniversary.ledger import postings
from engine.anniversary.lost import checksum_of_all
from engine.anniversary.plans.plan import StepFailure
from engine.anniversary.policy import LIVE, PolicyRow, PolicyState, PolicyStatus
from engine.anniversary.rules.rulebook import RuleBook
from engine.anniversary.runs.execution.cases import Case
from engine.anniversary.runs.execution.custom_steps import StepWatch, call_custom_step, cause_of
from engine.anniversary.runs.outcome import AnniversaryRow, FlagRow, Outcome
from engine.anniversary.steps.bonus import bonus_of
from engine.anniversary.steps.lapse import AwaitingPayments
from engine.anniversary.steps.tax import withheld
from engine.anniversary.steps.work import Work
from engine.anniversary.tables import AnniversaryState, Obstacle
from engine.calendars.todays import posting_date
from engine.messaging import outbox

TOPIC = "anniversary.completed"

_DONE = AnniversaryState.DONE.value


@dataclass(slots=True)
class _Attempt:
    """What a run of the chain puts in the anniversary's row, whether or not it ends as done."""

    number: int
    revision: int
    effective_date: date
    seen: int
    inputs: str
    results: str


@dataclass(slots=True)
class _Stop:
    """Why an anniversary is not done, and the state that it is left in."""

    state: AnniversaryState
    error: str
    obstacle: Obstacle | None = None
    step: str | None = None


def run_chain(rules: RuleBook, state: BookState, case: Case, number: int, day: date, watch: StepWatch) -> Outcome:
    row = case.row
    terms = rules.terms(row.product, row.jurisdiction)
    policy = case.policy_on(day)
    work = Work(policy, number, day, posting_date(day, state.closed_through), terms)
    stored: dict[str, object] = {}
    stop: _Stop | None = None
    if number > row.next_number:
        earlier = rules.schedule(row).effective_date(row.next_number)
        stop = _Stop(AnniversaryState.WAITING, f"the anniversary of {earlier} must run first", Obstacle.EARLIER)
    else:
        try:
            for step in rules.chains[row.product]:
                if not step.custom:
                    result = step.perform(work)
                elif case.breakdown and case.breakdown.step == step.name:
                    raise StepFailure(case.breakdown.cause)
                else:
                    result, as_json = call_custom_step(step, work, watch)
                    stored[step.name] = jsontext.Verbatim(as_json)
                work.keep(step.name, result)
        except AwaitingPayments as waiting:
            stop = _Stop(AnniversaryState.WAITING, str(waiting), Obstacle.PAYMENTS)
        except Exception as error:  # noqa: BLE001 (whatever a step raises fails this policy alone)
            stop = _Stop(AnniversaryState.FAILED, cause_of(error), step=step.name)
    inputs = policy._asdict()
    inputs["extra"] = inputs["extra"].copy()
    attempt = _Attempt(
        number=number,
        revision=case.revision(number, day),
        effective_date=day,
        seen=row.version + state.version,
        inputs=jsontext.dumps_ours(inputs),
        results=jsontext.dumps_ours(work.results | stored),
    )
    if not stop:
        try:
            return _done_under_its_keys(rules, case, work, attempt, state.key_tag)
        except Exception as error:  # noqa: BLE001 (a custom step has meddled with the outputs)
            stop = _Stop(AnniversaryState.FAILED, f"its outputs cannot be stored: {cause_of(error)}", step="commit")
    pending = AnniversaryRow(
        policy_id=row.policy_id,
        contract=row.contract,
        number=number,
        revision=attempt.revision,
        effective_date=day,
        product=row.product,
        jurisdiction=row.jurisdiction,
        currency=row.currency,
        rules=rules.fingerprint,
        seen=attempt.seen,
        inputs=attempt.inputs,
        results=attempt.results,
        state=AnniversaryState.PENDING,
        outstanding=True,
    )
    return Outcome(pending, row.version).stopped(stop.state, stop.error, stop.obstacle, stop.step)


def _done_under_its_keys(rules: RuleBook, case: Case, work: Work, attempt: _Attempt, key_tag: str) -> Outcome:
    """Builds a done anniversary's outcome, choosing the keys of its outputs.

    One that was announced before a restore keeps the keys that it had then, if it has come out the same.
    """
    row, day = case.row, work.effective_date
    for lost in case.lost:
        if lost.key_prefix == postings.key_prefix(row.policy_id, day, case.revision(work.number, day)):
            as_before = _done(rules, row, work, attempt, lost.key_tag)
            if checksum_of_all(as_before.messages) == lost.checksum:
                return as_before
    return _done(rules, row, work, attempt, key_tag)


def _done(rules: RuleBook, before: PolicyRow, work: Work, attempt: _Attempt, key_tag: str) -> Outcome:
    policy_id, day, money, results = before.policy_id, work.effective_date, work.terms.money, work.results
    valuation, posted, lapse, bonus = results["valuation"], results["journal"], results.get("lapse"), bonus_of(work)
    status = str(valuation.status)
    arrears = str(lapse.status) if lapse and lapse.grace_ended else None
    tax, to_minor = withheld(work), money.to_minor
    row = AnniversaryRow(
        policy_id=policy_id,
        contract=before.contract,
        number=attempt.number,
        revision=attempt.revision,
        effective_date=attempt.effective_date,
        product=before.product,
        jurisdiction=before.jurisdiction,
        currency=before.currency,
        rules=rules.fingerprint,
        seen=attempt.seen,
        inputs=attempt.inputs,
        results=attempt.results,
        state=_DONE,
        outstanding=False,
        policy_status=status,
        arrears=arrears,
        reserve=to_minor(valuation.reserve),
        bonus_added=to_minor(bonus.amount),
        bonus_cost=to_minor(bonus.cost),
        released=to_minor(posted.released),
        benefit=to_minor(posted.benefit),
        withheld=to_minor(tax),
        messages=1 + len(work.emissions),
    )
    keys = postings.Keys(policy_id, day, row.revision, key_tag)
    lines = postings.lines_of(work.entries, keys, work.posting_date, money, work.terms.accounts.reserve)
    data = {
        "number": work.number,
        "revision": row.revision,
        "product": row.product,
        "previous_status": before.status,
        "status": status,
        "currency": money.code,
        "sum_assured": work.sum_assured,
        "reserve": valuation.reserve,
        "bonus_added": money.round(bonus.amount),
        "benefit": money.round(posted.benefit),
        "withheld": money.round(tax),
        "flags": work.flags,
        "entries": postings.entries_for_message(lines, money),
    }
    messages = [outbox.message(keys.next("completed"), TOPIC, policy_id, day, data)]
    by_mail = bool(work.policy.email and rules.config.mail and rules.config.mail.send_letters)
    for kind, topic, content in work.emissions:
        messages.append(
            outbox.message(keys.next(kind), topic, policy_id, day, content, by_mail=by_mail and kind == "letter")
        )
    flags = [FlagRow(policy_id, day, row.revision, flag) for flag in work.flags]
    policy_state = _policy_state(rules, before, work, row)
    return Outcome(row, before.version, policy_state, lines, messages, flags)


def _policy_state(rules: RuleBook, before: PolicyRow, work: Work, done: AnniversaryRow) -> PolicyState:
    to_minor, valuation, tax = work.terms.money.to_minor, work.results["valuation"], work.results.get("tax")
    return PolicyState(
        status=str(valuation.status),
        next_number=work.number + 1,
        next_date=rules.schedule(before).effective_date(work.number + 1) if valuation.status in LIVE else None,
        bonus=before.bonus + (done.bonus_added or 0),
        paid_up_sum=to_minor(work.sum_assured) if done.arrears == PolicyStatus.PAID_UP else before.paid_up_sum,
        opening_reserve=to_minor(valuation.brought_forward)
        if before.opening_reserve is None
        else before.opening_reserve,
        reserve=to_minor(work.results["journal"].carried_forward),
        cost_basis=to_minor(tax.cost_basis) if tax else before.cost_basis,
        tax_band=tax.band if tax else before.tax_band,
        premium_months=valuation.premium_months,
    )
