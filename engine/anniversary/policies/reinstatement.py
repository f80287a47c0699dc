"""Undoing a lapse, a conversion or a termination: as if cover had never stopped, or as a new contract."""

from dataclasses import dataclass
from datetime import date
from itertools import dropwhile

from sqlalchemy import Connection

from engine import audit, jsontext
from engine.anniversary.book import Book, read_policy, write_policies
from engine.anniversary.commands.policies import Endorse, Reinstate
from engine.anniversary.event import EventKind
from engine.anniversary.history.recording import record_event
from engine.anniversary.history.records import IS_ANNIVERSARY, IS_DONE, EventRow, read_events
from engine.anniversary.ledger import reversal
from engine.anniversary.policies import contradictions
from engine.anniversary.policies.columns import BadValue
from engine.anniversary.policies.contradictions import Contradiction, ContradictionKind
from engine.anniversary.policies.paid_to import add_notes
from engine.anniversary.policies.takeover import check_with_plan
from engine.anniversary.policy import PolicyRow, PolicyState, PolicyStatus, policy_of
from engine.anniversary.rules.adoption import use_rules
from engine.anniversary.tables import events
from engine.calendars.anniversaries import day_key
from engine.calendars.months import add_months, whole_months
from engine.errors import Refusal
from engine.store.clock import now


@dataclass(frozen=True, slots=True)
class Reinstated:
    policy_id: str
    new_contract: date | None
    anniversaries_reversed: int
    next_anniversary: date
    today: date
    first_owed: date
    """The date of its next event of any kind."""
    status: str
    still_in_arrears: bool
    """Whether, on the payments known so far, it is already owed another notice or lapse."""
    status_is_unknown: bool
    """If so, its events are held until someone says whether it was paid-up."""


def reinstate(book: Book, policy_id: str, actor: audit.Actor, new_contract: date | None = None) -> Reinstated:
    with book.changing() as connection:
        use_rules(book, connection, actor)
        row = read_policy(connection, policy_id, lock=True)
        to_undo, anniversaries = _from_its_end(connection, row), 0
        _refuse_if_nothing_to_undo(row, to_undo)
        if new_contract:
            _refuse_if_far_ahead(new_contract, book.today(now(connection), row.jurisdiction))
            lapsed_on = to_undo[0].effective_date if to_undo else None
            write_policies(book, connection, [_renewed(book, _less_refunds(connection, row), new_contract, lapsed_on)])
            contradictions.resolve_kinds(connection, [policy_id], ContradictionKind.PAID_AFTER_LAPSE)
        elif to_undo or row.status == PolicyStatus.IN_FORCE:
            anniversaries = reversal.undo_events(book, connection, row, to_undo, actor.reason).anniversaries
            if row.paid_up_from and row.status != PolicyStatus.TERMINATED:
                write_policies(book, connection, [read_policy(connection, policy_id)._replace(paid_up_from=None)])
        else:
            write_policies(book, connection, [_resumed(book, row)])
        contradictions.revive(connection, [policy_id])
        contradictions.resolve_kinds(connection, [policy_id], ContradictionKind.STATUS)
        if status_is_unknown := _has_lost_its_status(connection, row, to_undo):
            doubt = Contradiction(policy_id, ContradictionKind.STATUS_UNKNOWN.value, "", "", row.cut_over, holds=True)
            contradictions.add(connection, [doubt])
        after, today = read_policy(connection, policy_id), book.today(now(connection), row.jurisdiction)
        assert after.next_date
        if after.paid_to != row.paid_to:
            moved = {"paid_to": after.paid_to, "was": row.paid_to, "source": "the new contract"}
            add_notes(connection, "paid", [(policy_id, new_contract or today, moved)])
        detail: dict[str, object] = {
            "continuous": new_contract is None,
            "contract": after.contract,
            "next_anniversary": after.next_date,
        }
        former = {"issue_date": row.issue_date, "issue_age": row.issue_age, "bonus": policy_of(row).bonus}
        has_moved = new_contract is not None or not (to_undo or row.status == PolicyStatus.IN_FORCE)
        record_event(
            book,
            connection,
            after,
            EventKind.REINSTATED,
            new_contract or today,
            detail | ({"former": former} if new_contract else {}),
            before=row.state if has_moved else None,
        )
        audit.record(connection, actor, "policy reinstate", policy_id, **detail, before=former)
    return Reinstated(
        policy_id=policy_id,
        new_contract=new_contract,
        anniversaries_reversed=anniversaries,
        next_anniversary=after.next_date,
        today=today,
        first_owed=min(after.next_date, after.arrears_date or date.max),
        status=after.status,
        still_in_arrears=(after.arrears_date or date.max) <= today and not after.paid_up_from,
        status_is_unknown=status_is_unknown,
    )


def _from_its_end(connection: Connection, row: PolicyRow) -> list[EventRow]:
    """The events to undo: its termination, or else the one that stopped its premiums and all since."""
    done = read_events(connection, [row.policy_id], IS_DONE, events.c.contract == row.contract)[row.policy_id]
    done = [each for each in done if each.is_reversible]
    if row.status == PolicyStatus.TERMINATED:
        return [each for each in done if each.kind == EventKind.TERMINATED]
    return list(dropwhile(lambda each: not each.stopped_premiums, done))


def _has_lost_its_status(connection: Connection, row: PolicyRow, undone: list[EventRow]) -> bool:
    """A termination by Vade 0.1.0 kept no status. An anniversary tells it, and so do premiums that were being paid."""
    is_by_first_release = row.status == PolicyStatus.TERMINATED and undone and not undone[0].rules
    if not is_by_first_release or (row.paid_to or date.min) >= row.cut_over:
        return False
    return not read_events(connection, [row.policy_id], IS_ANNIVERSARY)[row.policy_id]


def _refuse_if_nothing_to_undo(row: PolicyRow, to_undo: list[EventRow]) -> None:
    # A policy that is still in force may have a request to go paid-up, which was reversed and is owed again.
    was_requested = row.status == PolicyStatus.IN_FORCE and row.paid_up_from
    came_paid_up = row.status == PolicyStatus.PAID_UP and not to_undo
    if came_paid_up or (Reinstate(policy_id=row.policy_id).why_not(row.status) and not was_requested):
        raise Refusal(
            "not_lapsed",
            f"{row.policy_id} is {row.status}, with no lapse or termination to undo. "
            f"See `vade policy show {row.policy_id}`.",
            policy_id=row.policy_id,
            status=row.status,
        )


def _refuse_if_far_ahead(start: date, today: date) -> None:
    if start > add_months(today, 12):
        message = (
            f"{start} is more than a year ahead; today is {today}. Check the date: a new contract cannot be undone."
        )
        raise Refusal("future_date", message, today=today)


def _resumed(book: Book, row: PolicyRow) -> PolicyRow:
    """A policy that had ended in the former system, in force again from its cut-over."""
    schedule, policy_id = book.rules.schedule(row), row.policy_id
    if row.term_years and row.next_number * schedule.cycle_months > row.term_years * 12:
        raise Refusal(
            "term_ended",
            f"The term of {policy_id} ended before the cut-over.",
            advice="Reinstate it with $new_contract.",
            policy_id=policy_id,
        )
    if book.rules.plans[row.product].carries_balance and row.given_reserve is None:
        raise Refusal(
            "missing_balance",
            f"{policy_id} was imported with no balance. Give it one first, even if that is 0: "
            f"`{Endorse(policy_ids=(policy_id,), set={'opening_reserve': 'AMOUNT'})}`.",
            policy_id=policy_id,
        )
    resumed = row._replace(status=PolicyStatus.IN_FORCE.value, next_date=schedule.effective_date(row.next_number))
    try:
        check_with_plan(resumed, book.rules.plans[row.product])
    except BadValue as fault:
        message = f"{policy_id} needs its {fault.column} corrected first: {fault.cause}."
        raise Refusal("bad_value", message, policy_id=policy_id, column=fault.column) from None
    return resumed


def _less_refunds(connection: Connection, row: PolicyRow) -> PolicyRow:
    """A lapsed policy, paid no further than before any payment that has been refunded since."""
    theirs = contradictions.read(connection, [row.policy_id])[row.policy_id]
    before = [each.subject for each in theirs if each.dismissed and each.kind == ContradictionKind.PAID_AFTER_LAPSE]
    return row._replace(paid_to=date.fromisoformat(min(before))) if before else row


def _renewed(book: Book, row: PolicyRow, start: date, lapsed_on: date | None) -> PolicyRow:
    """The same sum and term from `start`, at the age then reached.

    The lapse stands, and the old bonuses went with it. What custom steps have kept, such as a loan, stays.
    """
    if row.status != PolicyStatus.LAPSED:
        raise Refusal(
            "not_lapsed",
            f"{row.policy_id} is {row.status}, so its contract has not lapsed.",
            advice="Leave out $new_contract.",
            policy_id=row.policy_id,
            status=row.status,
        )
    if start < (earliest := lapsed_on or row.cut_over):
        raise Refusal(
            "date_too_early",
            f"The new contract cannot start before {earliest}.",
            advice="For unbroken cover, leave out $new_contract.",
            earliest=earliest,
        )
    renewed = row._replace(
        contract=row.contract + 1,
        issue_date=start,
        day_key=day_key(book.config.products[row.product].cycle, start.month, start.day),
        issue_age=row.issue_age + max(whole_months(row.issue_date, start), 0) // 12,
        paid_to=row.paid_to and max(row.paid_to, start),
        first_number=1,
        opening_bonus=0,
        opening_months=0,
        net_premium=None,
        given_cost_basis=None,
        given_months=0,
        served_on=None,
    )
    return renewed.with_state(
        PolicyState(
            status=PolicyStatus.IN_FORCE.value,
            next_number=1,
            next_date=book.rules.schedule(renewed).effective_date(1),
            opening_reserve=row.opening_reserve,
            reserve=row.reserve,
            cost_basis=0,
            carried=jsontext.dumps({"state": kept}) if (kept := policy_of(row).carried.get("state")) else None,
        )
    )
