"""The anniversary job's tables as `vade export` shows them. A dry run's files go through the same functions."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from decimal import Decimal

from sqlalchemy import ColumnElement, Connection, and_, select

from engine import jsontext
from engine.anniversary.book import Book
from engine.anniversary.event import EventKind
from engine.anniversary.history.as_of import as_they_stood
from engine.anniversary.history.records import IS_ANNIVERSARY, IS_DONE, EventRow, select_events
from engine.anniversary.ledger.postings import JournalEntry
from engine.anniversary.plans.unit_linked import UnitLinked
from engine.anniversary.policies.terms import read_endorsements, true_on
from engine.anniversary.policy import LIVE, PolicyRow, policy_of
from engine.anniversary.steps.state import restored_state
from engine.anniversary.tables import events, flags, journal, policies, receipts, table_loads, table_values
from engine.errors import Refusal
from engine.exports import Export, Json, Selection
from engine.money import currency
from engine.store.bulk import batches
from engine.store.clock import now
from engine.store.selecting import each_value_of, selected

_POLICY_COLUMNS = (
    "policy_id", "product", "jurisdiction", "issue_date", "issue_age", "term_years", "sum_assured", "premium",
    "premium_years", "paid_to", "bonus", "status", "holder_name", "email", "language", "currency", "reserve",
    "opening_reserve", "cost_basis", "tax_band", "contract", "next_anniversary", "extra", "premium_frequency",
    "net_premium", *UnitLinked.columns, "state",
)  # fmt: skip
ANNIVERSARY_COLUMNS = (
    "policy_id", "number", "revision", "effective_date", "state", "step", "error", "policy_status", "reserve",
    "bonus_added", "bonus_cost", "released", "benefit", "withheld", "currency", "product", "jurisdiction", "contract",
    "rules",
)  # fmt: skip
JOURNAL_COLUMNS = (
    "key", "policy_id", "effective_date", "posting_date", "account", "debit", "credit", "currency", "kind",
    "prior_period", "product", "jurisdiction",
)  # fmt: skip
EVENT_COLUMNS = (
    "policy_id", "kind", "effective_date", "revision", "state", "step", "error", "policy_status", "reserve", "released",
    "currency", "posting_date", "product", "jurisdiction", "contract",
)  # fmt: skip
_RECEIPT_COLUMNS = ("receipt_id", "policy_id", "received_on", "amount", "kind", "currency", "taken_on")


def anniversary_cells(row: EventRow) -> Sequence[object]:
    figures = row.reserve, row.bonus_added, row.bonus_cost, row.released, row.benefit, row.withheld
    return (
        row.policy_id, row.number, row.revision, row.effective_date, row.state, row.step, row.error, row.policy_status,
        *map(currency(row.currency).from_minor_or_none, figures),
        row.currency, row.product, row.jurisdiction, row.contract, row.rules,
    )  # fmt: skip


def event_cells(row: EventRow) -> Sequence[object]:
    amount = currency(row.currency).from_minor_or_none
    return (
        row.policy_id, row.kind, row.effective_date, row.revision, row.state, row.step, row.error, row.policy_status,
        amount(row.reserve), amount(row.released), row.currency, row.posting_date, row.product, row.jurisdiction,
        row.contract,
    )  # fmt: skip


def journal_cells(entry: JournalEntry, product: str, jurisdiction: str) -> Iterator[Sequence[object]]:
    """Yields a row for each of an entry's lines."""
    amount, is_prior = currency(entry.currency).from_minor, entry.posting_date != entry.effective_date
    for line in entry.lines:
        yield (
            entry.key, entry.policy_id, entry.effective_date, entry.posting_date, line.account, amount(line.debit),
            amount(line.credit), entry.currency, entry.kind, is_prior, product, jurisdiction,
        )  # fmt: skip


def _policy_cells(row: PolicyRow) -> Sequence[object]:
    amount, extra, state = currency(row.currency).from_minor_or_none, row.extra, None
    own: Mapping[str, str] = jsontext.loads(extra) if extra else {}
    if row.carried:
        policy = policy_of(row)
        own, state = policy.extra, restored_state(policy.carried.get("state"))
        extra = jsontext.canonical(own) if own else None
    held = own if row.status in LIVE or row.reserve else {}
    return (
        row.policy_id, row.product, row.jurisdiction, row.issue_date, row.issue_age, row.term_years,
        amount(row.sum_assured if row.paid_up_sum is None else row.paid_up_sum), amount(row.premium),
        row.premium_years, row.paid_to, amount(row.bonus), row.status, row.holder_name, row.email, row.language,
        row.currency, amount(row.reserve), amount(row.opening_reserve), amount(row.cost_basis), row.tax_band,
        row.contract, row.next_date, extra and Json(extra), row.premium_frequency, amount(row.net_premium),
        *(held.get(column) or None for column in UnitLinked.columns), state and Json(jsontext.dumps(state)),
    )  # fmt: skip


def _dated(book: Book, row: PolicyRow) -> PolicyRow:
    """Vade 0.1.0's terminations did not keep the date of the policy's next anniversary."""
    if row.next_date is None and row.status in LIVE:
        with suppress(Refusal):  # its product has left the config
            return row._replace(next_date=book.rules.schedule(row).effective_date(row.next_number))
    return row


def exports(book: Book) -> dict[str, Export]:
    def policy_rows(connection: Connection, selection: Selection) -> Iterator[Sequence[object]]:
        instant, query = now(connection), select(policies).order_by(policies.c.policy_id)
        earliest: date = min(book.today(instant, place) for place in ("", *book.config.jurisdictions))
        if selection.last:  # the book as it stood then
            query = query.where(policies.c.entered_on <= selection.last)
        rows = selected(connection, query, replace(selection, last=None), policies.c.issue_date, policies.c.policy_id)
        for batch in batches(map(PolicyRow._make, rows)):
            if selection.last:
                yield from (
                    _policy_cells(_dated(book, row)) for row in as_they_stood(connection, batch, selection.last)
                )
                continue
            ahead = [row.policy_id for row in batch if row.endorsed_from and row.endorsed_from > earliest]
            history = read_endorsements(connection, ahead)
            for row in batch:
                later = history.get(row.policy_id)
                yield _policy_cells(true_on(row, later, book.today(instant, row.jurisdiction)) if later else row)

    return {
        "policies": Export(_POLICY_COLUMNS, policy_rows),
        "anniversaries": Export(ANNIVERSARY_COLUMNS, _anniversary_rows),
        "events": Export(EVENT_COLUMNS, _event_rows),
        "receipts": Export(_RECEIPT_COLUMNS, _receipt_rows),
        "tables": Export(("table", "date", "name", "value", "version", "loaded_at"), _table_rows),
        "flags": Export(("policy_id", "effective_date", "flag"), _flag_rows),
        "journal": Export(JOURNAL_COLUMNS, _journal_rows),
    }


def _anniversary_rows(connection: Connection, selection: Selection) -> Iterator[Sequence[object]]:
    return map(anniversary_cells, _events(connection, selection, IS_ANNIVERSARY))


def _event_rows(connection: Connection, selection: Selection) -> Iterator[Sequence[object]]:
    """A corrected reserve is no event in a policy's life. The journal has it."""
    return map(event_cells, _events(connection, selection, events.c.kind != EventKind.CORRECTED.value))


def _events(connection: Connection, selection: Selection, condition: ColumnElement[bool]) -> Iterator[EventRow]:
    query = select_events().where(condition).order_by(*events.c["effective_date", "policy_id", "kind", "revision"])
    return map(EventRow._make, selected(connection, query, selection, events.c.effective_date, events.c.policy_id))


def _receipt_rows(connection: Connection, selection: Selection) -> Iterator[Sequence[object]]:
    query = select(receipts, policies.c.currency).join(policies, policies.c.policy_id == receipts.c.policy_id)
    query = query.order_by(receipts.c.received_on, receipts.c.receipt_id)
    for row in selected(connection, query, selection, receipts.c.received_on, receipts.c.policy_id):
        amount = currency(row.currency).from_minor(row.amount)
        yield row.receipt_id, row.policy_id, row.received_on, amount, row.kind, row.currency, row.taken_on


def _table_rows(connection: Connection, selection: Selection) -> Iterator[Sequence[object]]:
    """Every version of every value."""
    query = select(*table_values.c["table_name", "day", "name", "value"], *table_loads.c["version", "loaded_at"])
    query = query.join(table_loads, table_loads.c.load == table_values.c.load)
    query = query.order_by(*table_values.c["table_name", "day", "name", "load"])
    for table, day, name, value, *load in selected(connection, query, selection, table_values.c.day, None):
        yield table, day, name, Decimal(value), *load


def _flag_rows(connection: Connection, selection: Selection) -> Iterator[Sequence[object]]:
    same = (column == flags.c[column.name] for column in events.primary_key)
    query = select(*flags.c["policy_id", "effective_date", "flag"]).order_by(
        *flags.c["effective_date", "policy_id", "flag"]
    )
    return selected(
        connection, query.join(events, and_(*same, IS_DONE)), selection, flags.c.effective_date, flags.c.policy_id
    )


def _journal_rows(connection: Connection, selection: Selection) -> Iterator[Sequence[object]]:
    query = select(journal, *policies.c["product", "jurisdiction"]).outerjoin(
        policies, policies.c.policy_id == journal.c.policy_id
    )
    query = query.order_by(journal.c.posting_date, journal.c.key)
    if selection.policy_id is not None:
        query = query.where(journal.c.effective_date.in_(each_value_of(connection, journal.c.effective_date)))
    for *entry, product, place in selected(connection, query, selection, journal.c.posting_date, journal.c.policy_id):
        yield from journal_cells(JournalEntry._make(entry), product, place)
