"""Ending a policy by death or surrender. The claim itself is another system's work."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import StrEnum
from pathlib import Path

from sqlalchemy import Connection, func, select

from engine import audit
from engine.anniversary.book import Book, read_policy, read_state, write_policies
from engine.anniversary.commands.runs import Run
from engine.anniversary.ledger import postings, reversal
from engine.anniversary.policies.amendment import drop_unfinished
from engine.anniversary.policies.columns import policy_id as parse_id
from engine.anniversary.policies.events import record_event
from engine.anniversary.policy import PolicyRow, PolicyStatus
from engine.anniversary.rules.adoption import use_rules
from engine.anniversary.steps.work import entry
from engine.anniversary.tables import AnniversaryState, anniversaries
from engine.calendars.todays import posting_date
from engine.errors import Refusal
from engine.money import currency
from engine.store.clock import now
from engine.store.failures import RowRefused
from engine.tabular.cell_parser import advice_for
from engine.tabular.options import ReadOptions
from engine.tabular.table import Layout, Table
from engine.text import folded

MAX_ROWS = 50_000  # they are ended one by one, in one transaction

_LAYOUT = Layout(("policy_id", "date", "cause"), dates=("date",))


class TerminationCause(StrEnum):
    DEATH = "death"
    SURRENDER = "surrender"


@dataclass(frozen=True, slots=True)
class Terminated:
    policy_id: str
    date: date
    cause: TerminationCause
    anniversaries_reversed: int
    reserve_released: Decimal
    currency: str


def terminate(book: Book, policy_id: str, day: date, cause: TerminationCause, actor: audit.Actor) -> Terminated:
    with book.changing() as connection:
        use_rules(book, connection, actor)
        return _end(book, connection, policy_id, day, cause, actor)


def terminate_file(book: Book, path: Path, actor: audit.Actor, options: ReadOptions | None = None) -> list[Terminated]:
    """Terminates all of the policies that a file lists, or none if a row is refused."""
    table = Table(path, _LAYOUT, options or ReadOptions())
    requests, ended = _requests(table), []
    with book.changing() as connection:
        use_rules(book, connection, actor)
        for number, policy_id, day, cause in requests:
            try:
                ended.append(_end(book, connection, policy_id, day, cause, actor))
            except RowRefused:
                raise
            except Refusal as refusal:
                table.faults.add(number, str(refusal), "policy_id", policy_id)
                table.faults.refuse_if_full()
        table.faults.refuse_if_any()
    return ended


def _requests(table: Table) -> list[tuple[int, str, date, TerminationCause]]:
    table.require(_LAYOUT.columns)
    requests = []
    for number, cells in table.records():
        column = "policy_id"
        try:
            policy_id, column = parse_id(cells[column]), "date"
            day, column = table.cell_parser.day(cells[column]), "cause"
            if (cause := folded(str(cells[column]))) not in list(TerminationCause):
                raise ValueError(f"it must be {' or '.join(TerminationCause)}")
            requests.append((number, policy_id, day, TerminationCause(cause)))
        except ValueError as error:
            table.faults.add(number, str(error), column, cells[column], advice=advice_for(error))
            table.faults.refuse_if_full()
        if len(requests) > MAX_ROWS:
            raise Refusal(
                "limit_passed",
                f"{table.name} has more than the limit of {MAX_ROWS:,} terminations. Split it.",
                limit=MAX_ROWS,
            )
    table.faults.refuse_if_any()
    return requests


def _end(
    book: Book, connection: Connection, policy_id: str, day: date, cause: TerminationCause, actor: audit.Actor
) -> Terminated:
    row = read_policy(connection, policy_id, lock=True)
    if day > (today := book.today(now(connection), row.jurisdiction)):
        raise Refusal(
            "future_date",
            f"{day} is in the future; today is {today}. Terminate the policy once it has ended.",
            today=today,
        )
    if day < row.issue_date:
        raise Refusal(
            "date_too_early",
            f"{day} is before the policy's issue date, {row.issue_date}. Check the date.",
            earliest=row.issue_date,
        )
    if row.status == PolicyStatus.TERMINATED:
        raise Refusal("policy_ended", f"{policy_id} is terminated already.", policy_id=policy_id)
    undone = 0
    if first := _first_done_after(connection, row, day):
        undo = reversal.plan_undo(book, connection, {policy_id: row}, {policy_id: first}, actor.reason)
        reversal.write_undo(connection, undo)
        row, undone = read_policy(connection, policy_id), len(undo.dates)
    if row.next_date is None:
        raise Refusal(
            "policy_ended",
            f"{policy_id} had {row.status} by {day}, so there is nothing to end. See `vade policy show`.",
            policy_id=policy_id,
        )
    if row.next_date <= day:
        raise Refusal(
            "anniversaries_owed",
            f"{policy_id} is still owed its anniversary of {row.next_date}, from before it ended. Run that first: "
            f"`{Run(date=row.next_date, to=day, policy=(policy_id,))}`.",
            policy_id=policy_id,
            first=row.next_date,
        )
    money, accounts, state = currency(row.currency), book.config.accounts, read_state(connection)
    released = money.from_minor(row.reserve or 0)
    lines = postings.lines_of(
        [entry("release", accounts.reserve, accounts.reserve_release, released)] if released else [],
        postings.Keys(policy_id, day, postings.OUTSIDE_ANNIVERSARY, state.key_tag),
        posting_date(day, state.closed_through),
        money,
        accounts.reserve,
    )
    postings.post(connection, lines)
    ended = row._replace(
        status=PolicyStatus.TERMINATED.value, next_date=None, reserve=0, opening_reserve=row.opening_reserve or 0
    )
    write_policies(connection, [ended])
    drop_unfinished(connection, [policy_id])
    data = {"cause": cause, "released": released, "currency": row.currency}
    record_event(
        connection, policy_id, day, "terminated", data | {"entries": postings.entries_for_message(lines, money)}
    )
    audit.record(connection, actor, "policy terminate", policy_id, date=day, cause=cause, reversed=undone)
    return Terminated(
        policy_id=policy_id,
        date=day,
        cause=cause,
        anniversaries_reversed=undone,
        reserve_released=released,
        currency=row.currency,
    )


def _first_done_after(connection: Connection, row: PolicyRow, day: date) -> int | None:
    query = select(func.min(anniversaries.c.number)).where(
        anniversaries.c.policy_id == row.policy_id,
        anniversaries.c.contract == row.contract,
        anniversaries.c.state == AnniversaryState.DONE.value,
        anniversaries.c.effective_date > day,
    )
    number: int | None = connection.scalar(query)
    return number
