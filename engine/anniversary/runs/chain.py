"""One policy through its steps, in memory. A dry run and a real one both come through here."""

from datetime import date

from engine import jsontext
from engine.anniversary.book import BookState
from engine.anniversary.ledger import postings
from engine.anniversary.policy import LIVE, Standing, Status
from engine.anniversary.rules.rulebook import RuleBook
from engine.anniversary.runs.cases import Case
from engine.anniversary.runs.outcome import AnniversaryRow, FlagRow, Outcome
from engine.anniversary.steps.basis import StepFailure
from engine.anniversary.steps.bonus import bonus_of
from engine.anniversary.steps.lapse import AwaitingPayments
from engine.anniversary.steps.tax import withheld
from engine.anniversary.steps.work import Work
from engine.anniversary.tables import Obstacle, State
from engine.calendars.todays import posting_date
from engine.messaging import outbox

TOPIC = "anniversary.completed"


def run_chain(rules: RuleBook, state: BookState, case: Case, number: int, day: date) -> Outcome:
    row = case.row
    terms = rules.terms(row.product, row.jurisdiction)
    work = Work(case.policy_on(day), number, day, posting_date(day, state.closed_through), terms)
    if number > row.next_number:
        earlier = rules.schedule(row).effective_date(row.next_number)
        cause = f"the anniversary of {earlier} must run first"
        return _begun(rules, state, case, work).stopped(State.WAITING, cause, Obstacle.EARLIER)
    for step in rules.chains[row.product]:
        try:
            result = step.perform(work)
            work.keep(step.name, _storable(result) if step.custom else result)
        except AwaitingPayments as waiting:
            return _begun(rules, state, case, work).stopped(State.WAITING, str(waiting), Obstacle.PAYMENTS)
        except (Exception, SystemExit) as error:  # noqa: BLE001 (whatever a step raises fails this policy alone)
            return _begun(rules, state, case, work).stopped(State.FAILED, _cause(error), step=step.name)
    return _done(rules, state, case, work)


def _storable(result: object) -> object:
    """A custom step's result is kept with the anniversary, so one that cannot be stored is that step's failure."""
    jsontext.dumps(result)
    return result


def _cause(error: BaseException) -> str:
    if isinstance(error, StepFailure | ValueError) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _identity(rules: RuleBook, state: BookState, case: Case, work: Work) -> tuple[object, ...]:
    row, day = case.row, work.effective_date
    return (
        row.policy_id, row.contract, work.number, case.revision(work.number, day), day,
        row.product, row.jurisdiction, row.currency,
        rules.fingerprint, row.version + state.version,
        jsontext.dumps(work.policy._asdict()), jsontext.dumps(work.results),
    )  # fmt: skip


def _begun(rules: RuleBook, state: BookState, case: Case, work: Work) -> Outcome:
    row = AnniversaryRow._make((*_identity(rules, state, case, work), State.PENDING.value, True, *[None] * 11))
    return Outcome(row, case.row.version)


def _done(rules: RuleBook, state: BookState, case: Case, work: Work) -> Outcome:
    policy_id, day, money, results = case.row.policy_id, work.effective_date, work.terms.money, work.results
    valuation, posted, lapse, bonus = results["valuation"], results["journal"], results.get("lapse"), bonus_of(work)
    arrears = lapse.status.value if lapse and lapse.grace_ended else None
    figures = valuation.reserve, bonus.amount, bonus.cost, posted.released, posted.benefit, withheld(work)
    row = AnniversaryRow._make(
        (
            *_identity(rules, state, case, work),
            *(State.DONE.value, False, None, None, None, valuation.status.value, arrears),
            *map(money.to_minor, figures),
        )
    )
    keys = postings.Keys(policy_id, day, row.revision)
    lines = postings.lines_of(work.entries, keys, work.posting_date, money, work.terms.accounts.reserve)
    data = {
        "number": work.number,
        "revision": row.revision,
        "product": row.product,
        "previous_status": case.row.status,
        "status": row.policy_status,
        "currency": money.code,
        "sum_assured": work.sum_assured,
        "reserve": valuation.reserve,
        "bonus_added": money.round(bonus.amount),
        "benefit": money.round(posted.benefit),
        "withheld": money.round(withheld(work)),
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
    return Outcome(row, case.row.version, _standing(rules, case, work, row), lines, messages, flags)


def _standing(rules: RuleBook, case: Case, work: Work, done: AnniversaryRow) -> Standing:
    row, money, valuation, tax = case.row, work.terms.money, work.results["valuation"], work.results.get("tax")
    return Standing(
        valuation.status.value,
        work.number + 1,
        rules.schedule(row).effective_date(work.number + 1) if valuation.status in LIVE else None,
        row.bonus + (done.bonus_added or 0),
        money.to_minor(work.sum_assured) if done.arrears == Status.PAID_UP else row.paid_up_sum,
        money.to_minor(valuation.brought_forward) if row.opening_reserve is None else row.opening_reserve,
        money.to_minor(work.results["journal"].carried_forward),
        money.to_minor(tax.cost_basis) if tax else row.cost_basis,
        tax.band if tax else row.tax_band,
        valuation.premium_months,
    )
