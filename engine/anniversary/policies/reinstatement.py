"""Undoing a lapse: as if cover had never stopped, or as a new contract."""

from dataclasses import dataclass
from datetime import date

from sqlalchemy import Connection, Row, select

from engine import audit
from engine.anniversary.book import Book, read_policy, write_policies
from engine.anniversary.commands.policies import Endorse
from engine.anniversary.ledger import reversal
from engine.anniversary.policies.events import record_event
from engine.anniversary.policy import PolicyRow, PolicyStatus, policy_of
from engine.anniversary.rules.adoption import use_rules
from engine.anniversary.steps.lapse import grace_ended
from engine.anniversary.tables import AnniversaryState, anniversaries
from engine.calendars.anniversaries import day_key
from engine.calendars.months import whole_months
from engine.errors import Refusal
from engine.store.clock import now


@dataclass(frozen=True, slots=True)
class Reinstated:
    policy_id: str
    new_contract: date | None
    anniversaries_reversed: int
    next_anniversary: date
    today: date
    still_in_arrears: bool
    """Whether, on the payments known so far, the policy's next anniversary would lapse it again."""


def reinstate(book: Book, policy_id: str, actor: audit.Actor, new_contract: date | None = None) -> Reinstated:
    with book.changing() as connection:
        use_rules(book, connection, actor)
        row = read_policy(connection, policy_id, lock=True)
        lapse, undone = _lapsing_anniversary(connection, row), 0
        if not (row.status == PolicyStatus.LAPSED or (row.status == PolicyStatus.PAID_UP and lapse)):
            raise Refusal(
                "not_lapsed",
                f"{policy_id} is {row.status}, with no lapse to undo. See `vade policy show {policy_id}`.",
                policy_id=policy_id,
                status=row.status,
            )
        schedule = book.rules.schedule(row)
        if new_contract:
            write_policies(connection, [_renewed(book, row, new_contract, lapse.effective_date if lapse else None)])
        elif lapse:
            undo = reversal.plan_undo(book, connection, {policy_id: row}, {policy_id: lapse.number}, actor.reason)
            reversal.write_undo(connection, undo)
            undone = len(undo.dates)
        elif row.term_years and row.next_number * schedule.cycle_months > row.term_years * 12:
            raise Refusal(
                "term_ended",
                f"The term of {policy_id} ended before the cut-over.",
                advice="Reinstate it with $new_contract.",
                policy_id=policy_id,
            )
        elif book.rules.plans[row.product].carries_balance and row.given_reserve is None:
            raise Refusal(
                "missing_balance",
                f"{policy_id} was imported with no balance. Give it one first, even if that is 0: "
                f"`{Endorse(policy_ids=(policy_id,), set={'opening_reserve': 'AMOUNT'})}`.",
                policy_id=policy_id,
            )
        else:  # it lapsed in the former system
            resumed = row._replace(
                status=PolicyStatus.IN_FORCE.value, next_date=schedule.effective_date(row.next_number)
            )
            write_policies(connection, [resumed])
        after, today = read_policy(connection, policy_id), book.today(now(connection), row.jurisdiction)
        assert after.next_date
        data = {"continuous": new_contract is None, "contract": after.contract, "next_anniversary": after.next_date}
        record_event(connection, policy_id, new_contract or today, "reinstated", dict(data))
        before = {"issue_date": row.issue_date, "issue_age": row.issue_age, "bonus": policy_of(row).bonus}
        audit.record(connection, actor, "policy reinstate", policy_id, **data, before=before)
    in_arrears = grace_ended(policy_of(after), book.config.products[row.product], after.next_date) is not None
    return Reinstated(
        policy_id=policy_id,
        new_contract=new_contract,
        anniversaries_reversed=undone,
        next_anniversary=after.next_date,
        today=today,
        still_in_arrears=in_arrears and after.next_date <= today,
    )


def _lapsing_anniversary(connection: Connection, row: PolicyRow) -> Row[int, date] | None:
    query = select(anniversaries.c.number, anniversaries.c.effective_date).where(
        anniversaries.c.policy_id == row.policy_id,
        anniversaries.c.contract == row.contract,
        anniversaries.c.state == AnniversaryState.DONE.value,
        anniversaries.c.arrears.is_not(None),
    )
    return connection.execute(query).first()


def _renewed(book: Book, row: PolicyRow, start: date, lapsed_on: date | None) -> PolicyRow:
    """The same sum and term from `start`, at the age then reached.

    The lapse stands, and the old bonuses went with it.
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
        given_months=0,
    )
    first = book.rules.schedule(renewed).effective_date(1)
    return renewed._replace(
        status=PolicyStatus.IN_FORCE.value,
        next_number=1,
        next_date=first,
        bonus=0,
        paid_up_sum=None,
        cost_basis=0,
        tax_band=None,
        premium_months=0,
    )
