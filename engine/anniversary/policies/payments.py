"""The premium feed: how far each policy is paid, and the evidence that a lapse needs."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection

from engine import audit
from engine.anniversary.book import Book, PaymentEvidence, read_policies, read_state
from engine.anniversary.policies.columns import policy_id
from engine.anniversary.tables import book_state, feeds, policies
from engine.errors import Refusal
from engine.store import bulk
from engine.tabular.cell_parser import advice_for
from engine.tabular.options import ReadOptions
from engine.tabular.spool import Spool
from engine.tabular.table import Layout, Table

_LAYOUT = Layout(("policy_id", "paid_to"), dates=("paid_to",))


class _Payment(NamedTuple):
    policy_id: str
    paid_to: date | None
    row: int


@dataclass(frozen=True, slots=True)
class RejectedRow:
    row: int
    policy_id: str
    problem: str


@dataclass(slots=True)
class FeedReport:
    file: str
    through: date
    advanced: int = 0
    unchanged: int = 0
    rejected: list[RejectedRow] = field(default_factory=list)


def load_payments(
    book: Book, path: Path, through: date, actor: audit.Actor, options: ReadOptions | None = None
) -> FeedReport:
    if through > (today := book.latest_today(book.db.now())):
        raise Refusal(
            "future_date",
            f"{through} is in the future; today is {today}.",
            advice="Give $through the last day that the file covers.",
            today=today,
        )
    report = FeedReport(path.name, through)
    with closing(Spool[_Payment]()) as spool:
        _stage(Table(path, _LAYOUT, options or ReadOptions()), spool)
        with book.changing() as connection:
            evidence, version = PaymentEvidence(connection), read_state(connection).version + 1
            for batch in bulk.batches(_latest(spool)):
                _apply(connection, batch, evidence, version, report)
            if report.advanced or report.unchanged:
                connection.execute(feeds.delete().where(feeds.c.through <= through))
                connection.execute(feeds.insert().values(book_version=version, through=through))
            else:
                # Most likely a failed export, or another book's file. It would lapse those who have paid.
                lacking = "no row could be used" if report.rejected else "it has no rows"
                report.rejected.append(RejectedRow(0, "", f"{lacking}, so the file does not count as evidence"))
            connection.execute(book_state.update().values(version=version))
            counts = {"through": through, "advanced": report.advanced, "rejected": len(report.rejected)}
            audit.record(connection, actor, "policy payments", path.name, **counts)
    report.rejected.sort(key=lambda each: each.row)
    return report


def _stage(table: Table, spool: Spool[_Payment]) -> None:
    table.require(_LAYOUT.columns)
    for number, cells in table.records():
        column = "policy_id"
        try:
            key, column = policy_id(cells[column]), "paid_to"
            paid_to = None if cells[column] == "" else table.cell_parser.day(cells[column])
            spool.add(f"{key}\x01{number}", number, _Payment(key, paid_to, number))
        except ValueError as error:
            table.faults.add(number, str(error), column, cells[column], advice=advice_for(error))
            table.faults.refuse_if_full()
    table.faults.refuse_if_any()


def _latest(spool: Spool[_Payment]) -> Iterator[_Payment]:
    """Yields each policy's payment with the latest paid-to date, since a policy that paid twice may be listed twice."""
    for _, payments in groupby(spool, lambda payment: payment.policy_id):
        yield max(payments, key=lambda payment: payment.paid_to or date.min)


def _apply(
    connection: Connection, batch: list[_Payment], evidence: PaymentEvidence, version: int, report: FeedReport
) -> None:
    rows = read_policies(connection, [payment.policy_id for payment in batch])
    advanced, unvouched = [], []
    for key, paid_to, number in batch:
        row = rows.get(key)
        if row is None:
            report.rejected.append(RejectedRow(number, key, "unknown policy"))
        elif paid_to is None:
            report.rejected.append(
                RejectedRow(number, key, "paid_to is blank, so this feed is no evidence for a lapse")
            )
            unvouched.append((key, evidence.through(row), version))
        elif paid_to < (floor := row.paid_to or row.issue_date):
            report.rejected.append(RejectedRow(number, key, f"paid_to would go back from {floor} to {paid_to}"))
        elif paid_to == row.paid_to:
            report.unchanged += 1
        else:
            advanced.append((key, paid_to))
    for lookalikes in bulk.batches(each for key, *_ in batch if key not in rows for each in _lookalikes(key)):
        for key, row in read_policies(connection, lookalikes).items():
            report.rejected.append(
                RejectedRow(0, key, "an unknown id may mean it, so this feed is no evidence for a lapse")
            )
            unvouched.append((key, evidence.through(row), version))
    report.advanced += len(advanced)
    bulk.update(connection, policies, ("policy_id", "paid_to"), advanced)
    bulk.update(
        connection, policies, ("policy_id", "paid_known_through", "paid_known_at_version"), list(set(unvouched))
    )


def _lookalikes(key: str) -> set[str]:
    """What an id may have been before a spreadsheet took its zeros, or someone changed its case."""
    padded = {key.lstrip("0").zfill(width) for width in range(1, 17)} if key.isdigit() else {key.upper(), key.lower()}
    return padded - {key}
