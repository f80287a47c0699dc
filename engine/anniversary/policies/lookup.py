"""One policy's whole history, and who is due on a date."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection, select

from engine import jsontext
from engine.anniversary.book import Book, PaymentEvidence, read_policy
from engine.anniversary.ledger.postings import JournalLine, key_prefix, prefix_of
from engine.anniversary.policies.columns import AMOUNTS, EXTRA
from engine.anniversary.policies.terms import Endorsement, read_endorsements, true_on
from engine.anniversary.policy import Policy, PolicyRow, policy_of
from engine.anniversary.rules.adoption import check_fit
from engine.anniversary.runs.execution.due import due_policies
from engine.anniversary.runs.outcome import AnniversaryRow, Outcome
from engine.anniversary.runs.queries.grid import Mark, grid_row
from engine.anniversary.runs.request import Scope
from engine.anniversary.steps import letter
from engine.anniversary.tables import AnniversaryState, anniversaries, journal, policy_events
from engine.errors import Refusal
from engine.messaging.outbox import outbox
from engine.money import currency
from engine.store.clock import now


@dataclass(frozen=True, slots=True)
class StepView:
    name: str
    mark: Mark
    result: object

    @property
    def figures(self) -> str:
        return in_words(self.result)


@dataclass(frozen=True, slots=True)
class Posting:
    key: str
    posting_date: date
    account: str
    debit: Decimal
    credit: Decimal


@dataclass(frozen=True, slots=True)
class AnniversaryView:
    contract: int
    number: int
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
    journal: list[Posting]
    letter: dict[str, str] | None


@dataclass(frozen=True, slots=True)
class EventView:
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
    contract: int
    cut_over: date
    next_anniversary: NextAnniversary | None
    anniversaries: list[AnniversaryView]
    events: list[EventView]


@dataclass(frozen=True, slots=True)
class DuePolicy:
    policy_id: str
    product: str
    jurisdiction: str
    number: int
    state: str


def policy_history(book: Book, policy_id: str) -> PolicyHistory:
    with book.db.reading() as connection:
        row = read_policy(connection, policy_id)
        history = read_endorsements(connection, [policy_id])[policy_id]
        current = true_on(row, history, book.today(now(connection), row.jurisdiction))
        query = select(policy_events).where(policy_events.c.policy_id == policy_id).order_by(policy_events.c.id)
        events = [
            EventView(each.effective_date, each.kind, jsontext.loads(each.detail)) for each in connection.execute(query)
        ]
        events += [_endorsement(row, each) for each in history]
        return PolicyHistory(
            policy=policy_of(current, PaymentEvidence(connection).through(row)),
            contract=row.contract,
            cut_over=row.cut_over,
            next_anniversary=_next(book, row),
            anniversaries=_anniversaries(book, connection, policy_id),
            events=sorted(events, key=lambda event: event.effective_date),
        )


def view_of(book: Book, outcome: Outcome) -> AnniversaryView:
    """Presents a dry run's outcome in the same way as a stored anniversary."""
    letters = (message.payload for message in outcome.messages if message.topic == letter.TOPIC)
    return _view(book, outcome.anniversary, list(outcome.lines), next(letters, None))


def due_on(book: Book, day: date) -> list[DuePolicy]:
    """Lists the policies with an anniversary on `day`, both those still to run and those done."""
    wanted = anniversaries.c["policy_id", "product", "jurisdiction", "number", "state"]
    recorded = select(*wanted).where(anniversaries.c.effective_date == day)
    recorded = recorded.where((anniversaries.c.state == AnniversaryState.DONE.value) | anniversaries.c.outstanding)
    with book.db.reading() as connection:
        check_fit(book, connection)
        found = {
            due.policy_id: DuePolicy(
                policy_id=due.policy_id,
                product=due.product,
                jurisdiction=due.jurisdiction,
                number=due.number,
                state="due",
            )
            for due in due_policies(book, connection, day, Scope())
        }
        for row in connection.execute(recorded):
            if row.state == AnniversaryState.DONE or row.policy_id in found:
                found[row.policy_id] = DuePolicy(**row._asdict())
    return [found[policy_id] for policy_id in sorted(found)]


def in_words(result: object) -> str:
    if not isinstance(result, dict):
        return "" if result is None else str(result)
    shown = {name: value for name, value in result.items() if value not in (None, []) and name != "entries"}
    return ", ".join(f"{name.replace('_', ' ')} {_short(value)}" for name, value in shown.items())


def _short(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(str, value))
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


def _endorsement(row: PolicyRow, endorsement: Endorsement) -> EventView:
    money = currency(row.currency)
    changes = {
        column.removeprefix(EXTRA): money.from_minor_or_none(value) if column in AMOUNTS else value
        for column, value in endorsement.changes.items()
    }
    return EventView(endorsement.effective_date, "endorsed", changes)


def _anniversaries(book: Book, connection: Connection, policy_id: str) -> list[AnniversaryView]:
    query = select(*anniversaries.c[AnniversaryRow._fields]).where(anniversaries.c.policy_id == policy_id)
    lines = sorted(map(JournalLine._make, connection.execute(select(journal).where(journal.c.policy_id == policy_id))))
    letters = select(outbox.c.key, outbox.c.payload).where(
        outbox.c.policy_id == policy_id, outbox.c.topic == letter.TOPIC
    )
    payloads = {prefix_of(key): payload for key, payload in connection.execute(letters)}
    views = []
    for row in map(AnniversaryRow._make, connection.execute(query.order_by(*anniversaries.primary_key))):
        prefix = key_prefix(policy_id, row.effective_date, row.revision)
        own = [line for line in lines if line.key.startswith(prefix)]
        views.append(_view(book, row, own, payloads.get(prefix)))
    return views


def _view(book: Book, row: AnniversaryRow, lines: list[JournalLine], payload: str | None) -> AnniversaryView:
    shown, results, money = grid_row(book, row), jsontext.loads(row.results), currency(row.currency)
    inputs, why = jsontext.loads(row.inputs), ""
    with suppress(Refusal):  # its product may have left the config
        schedule = book.rules.calendar.schedule(row.product, row.jurisdiction, date.fromisoformat(inputs["issue_date"]))
        why = (
            schedule.moves(row.number)
            if schedule.effective_date(row.number) == row.effective_date
            else "by earlier rules"
        )
    return AnniversaryView(
        contract=row.contract,
        number=row.number,
        revision=row.revision,
        effective_date=row.effective_date,
        state=row.state,
        note=shown.note,
        why=why,
        policy_status=row.policy_status,
        rules=row.rules,
        inputs=inputs,
        steps=[StepView(name, mark, results.get(name)) for name, mark in shown.marks.items()],
        journal=[
            Posting(
                key=line.key,
                posting_date=line.posting_date,
                account=line.account,
                debit=money.from_minor(line.debit),
                credit=money.from_minor(line.credit),
            )
            for line in lines
        ],
        letter=jsontext.loads(payload)["data"] if payload else None,
    )
