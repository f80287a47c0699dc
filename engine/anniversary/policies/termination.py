"""Ending a policy before its term. The claim itself is another system's work."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import StrEnum
from pathlib import Path

from sqlalchemy import Connection

from engine import audit
from engine.anniversary.book import Book, read_policy, write_policies
from engine.anniversary.event import EventKind
from engine.anniversary.history.recording import record_event
from engine.anniversary.history.records import read_done_from
from engine.anniversary.ledger import reversal
from engine.anniversary.policies import contradictions
from engine.anniversary.policies.columns import one_of
from engine.anniversary.policies.columns import policy_id as parse_id
from engine.anniversary.policies.contradictions import ContradictionKind
from engine.anniversary.policies.ending import changing_to_end, refuse_if_owed
from engine.anniversary.policies.uncredited import settle_at_termination
from engine.anniversary.policy import PolicyStatus
from engine.anniversary.steps.work import entry
from engine.calendars.business_days import DAY
from engine.errors import Refusal
from engine.money import currency
from engine.store.clock import now
from engine.store.failures import RowRefused
from engine.tabular.options import ReadOptions
from engine.tabular.table import Layout, Table

MAX_ROWS = 50_000  # they are ended one by one, in one transaction

_LAYOUT = Layout(("policy_id", "date", "cause"), dates=("date",))


class TerminationCause(StrEnum):
    DEATH = "death"
    SURRENDER = "surrender"
    CANCELLED = "cancelled"
    TRANSFER = "transfer"


@dataclass(frozen=True, slots=True)
class Terminated:
    policy_id: str
    date: date
    cause: TerminationCause
    anniversaries_reversed: int
    reserve_released: Decimal
    uncredited: Decimal
    """What has been paid into its balance since its last anniversary, less withdrawals. The claim must add it."""
    currency: str


def terminate(book: Book, policy_id: str, day: date, cause: TerminationCause, actor: audit.Actor) -> Terminated:
    with changing_to_end(book, {policy_id: day}, actor) as connection:
        return _end(book, connection, policy_id, day, cause, actor)


def terminate_file(book: Book, path: Path, actor: audit.Actor, options: ReadOptions | None = None) -> list[Terminated]:
    """Terminates all of the policies that a file lists, or none if a row is refused."""
    table = Table(path, _LAYOUT, options or ReadOptions())
    table.require(_LAYOUT.columns)
    parsers = {
        "policy_id": parse_id,
        "date": table.cell_parser.day,
        "cause": one_of(list(TerminationCause), "the causes"),
    }
    requests = [
        (number, each["policy_id"], each["date"], TerminationCause(each["cause"]))
        for number, each in table.all_parsed(parsers, at_most=MAX_ROWS)
    ]
    ended = []
    with changing_to_end(book, {policy_id: day for _, policy_id, day, _ in requests}, actor) as connection:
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
    if day < row.cut_over and cause is not TerminationCause.DEATH:
        raise Refusal(
            "date_too_early",
            f"{day} is before the policy's cut-over, {row.cut_over}. Only a death can be reported from before then.",
            earliest=row.cut_over,
        )
    if row.status == PolicyStatus.TERMINATED:
        raise Refusal("policy_ended", f"{policy_id} is terminated already.", policy_id=policy_id)
    later = read_done_from(connection, [policy_id], day + DAY).get(policy_id, [])
    undo = reversal.undo_events(book, connection, row, later, actor.reason)
    row = read_policy(connection, policy_id)
    if row.next_date is None:
        raise Refusal(
            "policy_ended",
            f"{policy_id} had {row.status} by {day}, or is owed that, so there is nothing to end. "
            "See `vade policy show`.",
            policy_id=policy_id,
        )
    refuse_if_owed(book, row, day)
    accounts, released = book.config.accounts, currency(row.currency).from_minor(row.reserve or 0)
    ended = row._replace(
        status=PolicyStatus.TERMINATED.value, next_date=None, reserve=0, opening_reserve=row.opening_reserve or 0
    )
    write_policies(book, connection, [ended])
    answered = [ContradictionKind.STATUS, ContradictionKind.STATUS_UNKNOWN, ContradictionKind.BAD_ROW]
    if not book.rules.plans[row.product].carries_balance:  # otherwise the payment would be the holder's money
        answered += ContradictionKind.BAD_PAYMENT, ContradictionKind.PAYMENT_SETTLED
    contradictions.resolve_kinds(connection, [policy_id], *answered)
    uncredited = settle_at_termination(book.rules, connection, row, day)
    detail: dict[str, object] = {
        "cause": cause,
        "released": released,
        "uncredited": uncredited,
        "currency": row.currency,
    }
    entries = [entry("release", accounts.reserve, accounts.reserve_release, released)] if released else []
    record_event(book, connection, ended, EventKind.TERMINATED, day, detail, before=row.state, entries=entries)
    audit.record(connection, actor, "policy terminate", policy_id, date=day, cause=cause, reversed=len(undo.events))
    return Terminated(
        policy_id=policy_id,
        date=day,
        cause=cause,
        anniversaries_reversed=undo.anniversaries,
        reserve_released=released,
        uncredited=uncredited,
        currency=row.currency,
    )
