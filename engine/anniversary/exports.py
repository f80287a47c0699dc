"""The anniversary job's tables as `vade export` shows them. A dry run's files go through the same functions."""

from collections.abc import Iterator, Sequence
from datetime import date

from sqlalchemy import Connection, and_, select

from engine.anniversary.book import Book
from engine.anniversary.ledger.postings import JournalLine
from engine.anniversary.policies.terms import read_endorsements, true_on
from engine.anniversary.policy import PolicyRow
from engine.anniversary.runs.outcome import AnniversaryRow
from engine.anniversary.tables import AnniversaryState, anniversaries, flags, journal, policies
from engine.exports import Export, Json, Selection
from engine.money import currency
from engine.store.bulk import batches
from engine.store.clock import now
from engine.store.selecting import selected

_POLICY_COLUMNS = (
    "policy_id", "product", "jurisdiction", "issue_date", "issue_age", "term_years", "sum_assured", "premium",
    "premium_years", "paid_to", "bonus", "status", "holder_name", "email", "language", "currency", "reserve",
    "opening_reserve", "cost_basis", "tax_band", "contract", "next_anniversary", "extra",
)  # fmt: skip
ANNIVERSARY_COLUMNS = (
    "policy_id", "number", "revision", "effective_date", "state", "step", "error", "policy_status", "reserve",
    "bonus_added", "bonus_cost", "released", "benefit", "withheld", "currency", "product", "jurisdiction", "contract",
    "rules",
)  # fmt: skip
JOURNAL_COLUMNS = (
    "key", "policy_id", "effective_date", "posting_date", "account", "debit", "credit", "currency", "kind",
    "prior_period",
)  # fmt: skip


def anniversary_cells(row: AnniversaryRow) -> Sequence[object]:
    figures = row.reserve, row.bonus_added, row.bonus_cost, row.released, row.benefit, row.withheld
    return (
        row.policy_id, row.number, row.revision, row.effective_date, row.state, row.step, row.error, row.policy_status,
        *map(currency(row.currency).from_minor_or_none, figures),
        row.currency, row.product, row.jurisdiction, row.contract, row.rules,
    )  # fmt: skip


def journal_cells(line: JournalLine) -> Sequence[object]:
    amount = currency(line.currency).from_minor
    return (
        line.key, line.policy_id, line.effective_date, line.posting_date, line.account, amount(line.debit),
        amount(line.credit), line.currency, line.kind, line.posting_date != line.effective_date,
    )  # fmt: skip


def _policy_cells(row: PolicyRow) -> Sequence[object]:
    amount = currency(row.currency).from_minor_or_none
    return (
        row.policy_id, row.product, row.jurisdiction, row.issue_date, row.issue_age, row.term_years,
        amount(row.sum_assured if row.paid_up_sum is None else row.paid_up_sum), amount(row.premium),
        row.premium_years, row.paid_to, amount(row.bonus), row.status, row.holder_name, row.email, row.language,
        row.currency, amount(row.reserve), amount(row.opening_reserve), amount(row.cost_basis), row.tax_band,
        row.contract, row.next_date, row.extra and Json(row.extra),
    )  # fmt: skip


def exports(book: Book) -> dict[str, Export]:
    def policy_rows(connection: Connection, selection: Selection) -> Iterator[Sequence[object]]:
        instant, query = now(connection), select(policies).order_by(policies.c.policy_id)
        earliest: date = min(book.today(instant, place) for place in ("", *book.config.jurisdictions))
        for batch in batches(
            map(PolicyRow._make, selected(connection, query, selection, policies.c.issue_date, policies.c.policy_id))
        ):
            ahead = [row.policy_id for row in batch if row.endorsed_from and row.endorsed_from > earliest]
            history = read_endorsements(connection, ahead)
            for row in batch:
                later = history.get(row.policy_id)
                yield _policy_cells(true_on(row, later, book.today(instant, row.jurisdiction)) if later else row)

    return {
        "policies": Export(_POLICY_COLUMNS, policy_rows),
        "anniversaries": Export(ANNIVERSARY_COLUMNS, _anniversary_rows),
        "flags": Export(("policy_id", "effective_date", "flag"), _flag_rows),
        "journal": Export(JOURNAL_COLUMNS, _journal_rows),
    }


def _anniversary_rows(connection: Connection, selection: Selection) -> Iterator[Sequence[object]]:
    table = anniversaries.c
    # The two large JSON columns are not exported, so they are not fetched either.
    wanted = (
        table.rules.label(name) if name in ("inputs", "results") else table[name] for name in AnniversaryRow._fields
    )
    query = select(*wanted).order_by(table.effective_date, table.policy_id, table.revision)
    rows = selected(connection, query, selection, table.effective_date, table.policy_id)
    return (anniversary_cells(AnniversaryRow._make(row)) for row in rows)


def _flag_rows(connection: Connection, selection: Selection) -> Iterator[Sequence[object]]:
    same = (anniversaries.c[name] == flags.c[name] for name in ("policy_id", "effective_date", "revision"))
    query = select(*flags.c["policy_id", "effective_date", "flag"]).order_by(
        *flags.c["effective_date", "policy_id", "flag"]
    )
    query = query.join(anniversaries, and_(*same, anniversaries.c.state == AnniversaryState.DONE.value))
    return selected(connection, query, selection, flags.c.effective_date, flags.c.policy_id)


def _journal_rows(connection: Connection, selection: Selection) -> Iterator[Sequence[object]]:
    query = select(journal).order_by(journal.c.posting_date, journal.c.key, journal.c.line)
    rows = selected(connection, query, selection, journal.c.posting_date, journal.c.policy_id)
    return (journal_cells(JournalLine._make(row)) for row in rows)
