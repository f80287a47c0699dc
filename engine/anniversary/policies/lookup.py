"""One policy's whole history."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection, select

from engine import jsontext
from engine.anniversary.book import Book, read_policy
from engine.anniversary.event import RUN_KINDS, EventKind
from engine.anniversary.history.announcements import Announced, read_announcements
from engine.anniversary.history.packing import unpack_results
from engine.anniversary.history.records import EventRow, select_events
from engine.anniversary.history.working import Working
from engine.anniversary.ledger.postings import JournalEntry, kind_of, prefix_of, read_entries
from engine.anniversary.loading.feeds import Evidence
from engine.anniversary.policies import contradictions
from engine.anniversary.policies.arrears_list import Behind, behind
from engine.anniversary.policies.attention import OpenContradiction, explained
from engine.anniversary.policies.columns import AMOUNTS, EXTRA
from engine.anniversary.policies.cover import policy_on
from engine.anniversary.policies.terms import read_endorsements, recorded_endorsements, true_on
from engine.anniversary.policy import Policy, PolicyRow, policy_of
from engine.anniversary.runs.outcome import Outcome
from engine.anniversary.runs.queries.grid import Mark, grid_row
from engine.anniversary.steps import letter
from engine.anniversary.steps.state import restored_state
from engine.anniversary.steps.table_reads import ValueKey, values_in
from engine.anniversary.tables import events, policy_notes, receipts
from engine.errors import Refusal
from engine.messaging.outbox import outbox
from engine.messaging.payloads import data_in
from engine.money import currency
from engine.store.clock import now


@dataclass(frozen=True, slots=True)
class StepView:
    name: str
    mark: Mark
    result: object
    working: list[str]
    """Its sum and any further lines, if it can explain itself."""

    @property
    def lines(self) -> list[str]:
        """Its working, or else its figures."""
        return self.working or [in_words(self.result)]


@dataclass(frozen=True, slots=True)
class ValueRead:
    key: ValueKey
    value: Decimal


@dataclass(frozen=True, slots=True)
class Posting:
    key: str
    posting_date: date
    account: str
    debit: Decimal
    credit: Decimal


@dataclass(frozen=True, slots=True)
class EventDetail:
    """One event of a policy, with all that it did."""

    kind: str
    contract: int
    number: int | None
    """An anniversary's."""
    revision: int
    effective_date: date
    state: str
    note: str
    why: str
    """What moved the anniversary's date off the day of issue, if anything did."""
    policy_status: str | None
    rules: str
    inputs: dict[str, Any]
    steps: list[StepView]
    values_read: list[ValueRead]
    """From dated tables."""
    journal: list[Posting]
    letter: dict[str, str] | None
    detail: dict[str, Any]
    """What an operator's event announced, such as the cause of a termination."""
    letter_is_archived: bool = False

    @property
    def title(self) -> str:
        name = self.kind.replace("_", "-") + (f" {self.number}" if self.number else "")
        return f"{name} r{self.revision}" if self.revision > 1 else name


@dataclass(frozen=True, slots=True)
class TimelineNote:
    """Something on a policy's timeline that is no event: an endorsement, a payment, a receipt or a service."""

    effective_date: date
    kind: str
    detail: dict[str, Any]


@dataclass(frozen=True, slots=True)
class NextAnniversary:
    number: int
    effective_date: date
    rule: str


@dataclass(frozen=True, slots=True)
class PolicyHistory:
    policy: Policy
    state: dict[str, Any]
    """What custom steps keep for it."""
    contract: int
    cut_over: date
    next_anniversary: NextAnniversary | None
    arrears: Behind | None
    contradictions: list[OpenContradiction]
    anniversaries: list[EventDetail]
    events: list[EventDetail | TimelineNote]
    """All else on its timeline."""

    @property
    def timeline(self) -> list[EventDetail | TimelineNote]:
        """Oldest first. On one day, a notice comes before an anniversary, and all else after it."""
        moments: list[EventDetail | TimelineNote] = [*self.anniversaries, *self.events]
        return sorted(moments, key=lambda each: (each.effective_date, each.kind != EventKind.NOTICE))


def policy_history(book: Book, policy_id: str) -> PolicyHistory:
    with book.db.reading() as connection:
        row = read_policy(connection, policy_id)
        instant, evidence = now(connection), Evidence(connection)
        today, history = book.today(instant, row.jurisdiction), read_endorsements(connection, [policy_id])[policy_id]
        policy, arrears = policy_of(true_on(row, history, today), evidence.payments_through(row)), None
        with suppress(Refusal):  # its product may have left the config
            book.rules.schedule(row)
            policy = policy._replace(increases=policy_on(book.rules, row, history, today).increases)
            arrears = behind(book, row, evidence, instant)
        done = _events(book, connection, row)
        others: list[EventDetail | TimelineNote] = [
            *_entries(connection, row),
            *(each for each in done if each.kind != EventKind.ANNIVERSARY),
        ]
        return PolicyHistory(
            policy=policy,
            state=restored_state(policy.carried.get("state", {})),
            contract=row.contract,
            cut_over=row.cut_over,
            next_anniversary=_next(book, row),
            arrears=arrears,
            contradictions=list(map(explained, contradictions.read_open(connection, [policy_id]).get(policy_id, ()))),
            anniversaries=[each for each in done if each.kind == EventKind.ANNIVERSARY],
            events=sorted(others, key=lambda each: each.effective_date),
        )


def view_of(book: Book, outcome: Outcome) -> EventDetail:
    """Presents a dry run's outcome in the same way as a stored event."""
    letters = (message.data for message in outcome.messages if message.topic == letter.TOPIC)
    with book.db.reading() as connection:
        own_calendar = read_policy(connection, outcome.event.policy_id).own_calendar
    return _view(book, outcome.event, own_calendar, outcome.entries, next(letters, None))


def in_words(result: object) -> str:
    if not isinstance(result, dict):
        return "" if result is None else _short(result) if isinstance(result, list) else str(result)
    shown = {name: value for name, value in result.items() if value not in (None, [], {}) and name != "entries"}
    return ", ".join(f"{name.replace('_', ' ')} {_short(value)}" for name, value in shown.items())


def _short(value: object) -> str:
    if isinstance(value, dict):
        return f"({in_words(value)})"
    if isinstance(value, list):
        return " ".join(_short(each) if isinstance(each, dict) else str(each) for each in value)
    whole, point, fraction = str(value).partition(".")
    return f"{whole}.{fraction[:6]}" if point and fraction.isdigit() else str(value)


def _next(book: Book, row: PolicyRow) -> NextAnniversary | None:
    if row.next_date is None:
        return None
    try:
        schedule = book.rules.schedule(row)
    except Refusal as refusal:
        return NextAnniversary(row.next_number, row.next_date, str(refusal))
    return NextAnniversary(row.next_number, schedule.effective_date(row.next_number), schedule.explain(row.next_number))


def _entries(connection: Connection, row: PolicyRow) -> Iterator[TimelineNote]:
    money = currency(row.currency)
    for each in recorded_endorsements(connection, [row.policy_id]):
        changes = {
            column.removeprefix(EXTRA): money.from_minor_or_none(value) if column in AMOUNTS else value
            for column, value in each.changes.items()
        }
        yield TimelineNote(each.effective_date, "correction" if each.correction else "endorsed", changes)
    if row.given_notice_on:
        yield TimelineNote(row.given_notice_on, "served", {"by": "the former system"})
    notes = select(policy_notes).where(policy_notes.c.policy_id == row.policy_id).order_by(policy_notes.c.id)
    for note in connection.execute(notes):
        yield TimelineNote(note.day, note.kind, jsontext.loads(note.detail))
    for receipt in connection.execute(select(receipts).where(receipts.c.policy_id == row.policy_id)):
        detail = {
            receipt.kind: money.from_minor(receipt.amount),
            "id": receipt.receipt_id,
            "taken_on": receipt.taken_on,
        }
        yield TimelineNote(receipt.received_on, "receipt", detail)


def _events(book: Book, connection: Connection, policy: PolicyRow) -> list[EventDetail]:
    query = select_events(with_steps=True).where(events.c.policy_id == policy.policy_id)
    rows = sorted(map(EventRow._make, connection.execute(query)), key=lambda each: (each.order, each.revision))
    entries, days = read_entries(connection, rows), {row.effective_date for row in rows}
    theirs = outbox.c.effective_date.in_(days), outbox.c.policy_id == policy.policy_id, outbox.c.topic == letter.TOPIC
    letters = {
        prefix_of(key): data_in(key, stored)
        for key, stored in connection.execute(select(outbox.c.key, outbox.c.payload).where(*theirs))
    }
    others = [
        Announced(row.effective_date, row.policy_id, row.key_prefix) for row in rows if row.key_prefix not in letters
    ]
    keys = read_announcements(connection, others).keys
    return [
        replace(
            _view(book, row, policy.own_calendar, entries[row.key_prefix], letters.get(row.key_prefix)),
            letter_is_archived=row.key_prefix not in letters and "letter" in map(kind_of, keys[row.key_prefix]),
        )
        for row in rows
    ]


def _why_moved(book: Book, row: EventRow, issue_date: str, own_calendar: str | None) -> str:
    try:
        schedule = book.rules.calendar.schedule(
            row.product, row.jurisdiction, date.fromisoformat(issue_date), own_calendar
        )
    except Refusal:  # its product has left the config
        return ""
    return (
        schedule.moves(row.number) if schedule.effective_date(row.number) == row.effective_date else "by earlier rules"
    )


def _view(
    book: Book, row: EventRow, own_calendar: str | None, entries: Sequence[JournalEntry], letter: dict[str, str] | None
) -> EventDetail:
    inputs, results, money = row.read_inputs(), unpack_results(row.results), currency(row.currency)
    shown, is_anniversary = grid_row(book, row) if row.kind in RUN_KINDS else None, row.kind == EventKind.ANNIVERSARY
    marks, number = shown.marks if shown else {}, row.number if is_anniversary else None
    working = Working(book.rules.plans.get(row.product), row.effective_date, number, inputs, results)
    return EventDetail(
        kind=row.kind,
        contract=row.contract,
        number=number,
        revision=row.revision,
        effective_date=row.effective_date,
        state=row.state,
        note=shown.note if shown and is_anniversary else row.error or ("" if shown else in_words(results)),
        why=_why_moved(book, row, inputs["issue_date"], own_calendar) if is_anniversary else "",
        policy_status=row.policy_status,
        rules=row.rules,
        inputs=inputs,
        steps=[
            StepView(name, mark, results.get(name), working.of_step(name))
            for name, mark in marks.items()
            if is_anniversary or mark is not Mark.ABSENT
        ],
        values_read=[ValueRead(*each) for each in sorted(values_in(inputs.get("tables", {})).items())],
        journal=[
            Posting(
                key=entry.key,
                posting_date=entry.posting_date,
                account=line.account,
                debit=money.from_minor(line.debit),
                credit=money.from_minor(line.credit),
            )
            for entry in entries
            for line in entry.lines
        ],
        letter=letter,
        detail={} if shown else results,
    )
