"""Turns a finished chain into its rows: the event, its journal entries, messages and flags, and the policy's state."""

from collections.abc import Sequence
from datetime import date

from engine import jsontext
from engine.anniversary.arrears import with_arrears_dates
from engine.anniversary.event import EventKind
from engine.anniversary.history.records import EventRow, FlagRow
from engine.anniversary.ledger import postings
from engine.anniversary.ledger.postings import JournalEntry
from engine.anniversary.policy import LIVE, PolicyRow, PolicyState, PolicyStatus
from engine.anniversary.rules.rulebook import RuleBook
from engine.anniversary.runs.outcome import Outcome
from engine.anniversary.steps.bonus import bonus_of
from engine.anniversary.steps.lapse import unpaid
from engine.anniversary.steps.tax import withheld
from engine.anniversary.steps.work import Work
from engine.messaging import outbox

COMPLETED = "anniversary.completed"
ARREARS_TOPICS = {
    EventKind.NOTICE: "policy.notice",
    EventKind.LAPSE: "policy.lapsed",
    EventKind.PAID_UP: "policy.paid_up",
}


def outcome_of(rules: RuleBook, before: PolicyRow, work: Work, event: EventRow, key_tag: str) -> Outcome:
    """`event` is the row as it would be stored if the chain had not finished."""
    keys, terms, arrears = postings.Keys(event, key_tag), work.terms, work.occasion.arrears
    policy_id, day, is_anniversary = event.policy_id, event.effective_date, work.is_anniversary
    entries = postings.entries_of(work.entries, keys, work.posting_date, terms.money, terms.accounts.reserve)
    data = _notice(work, event) if work.occasion.kind is EventKind.NOTICE else _figures(work, event, entries)
    messages = [outbox.message(keys.next("completed"), COMPLETED, policy_id, day, data)] if is_anniversary else []
    if arrears:  # on an anniversary, the first message has the entries, so that no consumer books them twice
        data = data | {"grace_ended": arrears.grace_ended} | ({"entries": []} if is_anniversary else {})
        kind = arrears.kind.value if is_anniversary else "completed"
        messages.append(outbox.message(keys.next(kind), ARREARS_TOPICS[arrears.kind], policy_id, day, data))
    by_mail = bool(work.policy.email) and rules.sources.mails_letters
    for kind, topic, content in work.emissions:
        messages.append(
            outbox.message(keys.next(kind), topic, policy_id, day, content, by_mail=by_mail and kind == "letter")
        )
    done = _done(event, before, work, len(messages))
    taken = (*work.receipts.new, *work.receipts.in_opening_balance)
    return Outcome(
        event=done,
        policy_state=_state_after(rules, before, work, done),
        leaves_receipts=work.receipts.any_later and work.status not in LIVE,
        reads=work.reads.found or None,
        entries=entries,
        messages=messages,
        flags=[FlagRow(policy_id, day, event.kind, event.revision, flag) for flag in work.flags] if work.flags else (),
        receipts=[each.receipt_id for each in taken] if taken and is_anniversary else (),
    )


def _notice(work: Work, event: EventRow) -> dict[str, object]:
    return {
        "revision": event.revision,
        "product": event.product,
        "currency": event.currency,
        "paid_to": work.policy.paid_to,
        "unpaid": unpaid(work),
        "notice_days": work.terms.jurisdiction.notice_days,
    }


def _figures(work: Work, event: EventRow, entries: Sequence[JournalEntry]) -> dict[str, object]:
    money, valuation = work.terms.money, work.results["valuation"]
    vested = {} if work.value.unvested is None else {"vested": work.vested}
    return {
        "number": event.number if work.is_anniversary else None,
        "revision": event.revision,
        "product": event.product,
        "previous_status": str(work.policy.status),
        "status": str(valuation.status),
        "currency": money.code,
        "sum_assured": work.sum_assured,
        "reserve": valuation.reserve,
        **vested,
        "bonus_added": money.round(bonus_of(work).amount),
        "benefit": money.round(work.results["journal"].benefit),
        "withheld": money.round(withheld(work)),
        "flags": work.flags,
        "entries": postings.entries_for_message(entries, money),
    }


def _done(event: EventRow, before: PolicyRow, work: Work, messages: int) -> EventRow:
    status, state_before = str(work.status), before.state.to_json()
    if work.occasion.kind is EventKind.NOTICE:
        return event.as_done(
            policy_status=status,
            messages=messages,
            posting_date=work.posting_date,
            state_before=state_before,
            arrears=event.kind,
        )
    to_minor, posted, bonus, lapse = (
        work.terms.money.to_minor,
        work.results["journal"],
        bonus_of(work),
        work.results.get("lapse"),
    )
    return event.as_done(
        policy_status=status,
        messages=messages,
        posting_date=work.posting_date,
        state_before=state_before,
        arrears=str(lapse.status) if lapse and lapse.grace_ended else None,
        reserve=to_minor(work.results["valuation"].reserve),
        bonus_added=to_minor(bonus.amount),
        bonus_cost=to_minor(bonus.cost),
        released=to_minor(posted.released),
        benefit=to_minor(posted.benefit),
        withheld=to_minor(withheld(work)),
    )


def _state_after(rules: RuleBook, before: PolicyRow, work: Work, done: EventRow) -> PolicyState:
    if work.occasion.kind is EventKind.NOTICE:
        work.carried["notice_days"] = work.terms.jurisdiction.notice_days
        noticed = before._replace(
            notice_on=done.effective_date, notice_advances=before.paid_to_advances, carried=_carried(work)
        )
        return with_arrears_dates(work.terms, noticed).state
    to_minor, valuation, tax = work.terms.money.to_minor, work.results["valuation"], work.results.get("tax")
    is_anniversary, lapse = work.is_anniversary, work.results.get("lapse")
    next_number, opening = work.number + is_anniversary, before.opening_reserve
    went_paid_up = lapse and lapse.status is not work.policy.status and lapse.status is PolicyStatus.PAID_UP
    state = PolicyState(
        status=str(valuation.status),
        next_number=next_number,
        next_date=rules.schedule(before).effective_date(next_number) if valuation.status in LIVE else None,
        bonus=before.bonus + (done.bonus_added or 0),
        paid_up_sum=to_minor(work.sum_assured) if went_paid_up else before.paid_up_sum,
        opening_reserve=to_minor(valuation.brought_forward) if opening is None else opening,
        reserve=to_minor(work.results["journal"].carried_forward),
        cost_basis=to_minor(tax.cost_basis) if tax else before.cost_basis,
        tax_band=tax.band if tax else before.tax_band,
        premium_months=valuation.premium_months,
        last_anniversary=done.effective_date if is_anniversary else before.last_anniversary,
        notice_on=before.notice_on,
        notice_advances=before.notice_advances,
        carried=_carried(work) if work.carried else before.carried,
        arrears_date=before.arrears_date,
        unserved_since=before.unserved_since,
        basis_needed_on=before.basis_needed_on if valuation.status in LIVE else None,
    )
    is_far_off = before.notice_on is None and (before.arrears_date or date.max) > done.effective_date
    if is_far_off and state.status == before.status:  # as for most policies, so the dates stand
        return state
    after = before.with_state(state)
    return with_arrears_dates(work.terms, after).state


def _carried(work: Work) -> str | None:
    kept = {name: each for name, each in {**work.policy.carried, **work.carried}.items() if each is not None}
    return jsontext.dumps_ours(kept) if kept else None
