"""The premium feed: how far each policy is paid, and the evidence that a lapse needs."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import Connection

from engine import audit
from engine.anniversary.book import Book, read_policies
from engine.anniversary.history.unfinished import clear_if_not_owed
from engine.anniversary.loading import feeds
from engine.anniversary.loading.feeds import Evidence
from engine.anniversary.loading.inputs import Input, RejectedRow, open_input, refuse_future, rejected_rows
from engine.anniversary.loading.unusable_payments import Unusable, UnusablePayments
from engine.anniversary.policies.columns import policy_id
from engine.anniversary.policies.paid_to import (
    Correction,
    later_corrections,
    record_confirmations,
    record_payments,
    with_paid_to,
)
from engine.anniversary.policy import PolicyRow
from engine.anniversary.rules.adoption import use_rules
from engine.anniversary.tables import policies
from engine.config.anniversary import DailyInput
from engine.store import bulk
from engine.tabular.spool import Spool
from engine.tabular.table import Layout, Table

_LAYOUT = Layout(("policy_id", "paid_to"), dates=("paid_to",))
_CHANGED = "policy_id", "paid_to", "paid_to_advances", "advanced_on", "served_on", "arrears_date", "unserved_since"


class _Row(NamedTuple):
    policy_id: str
    paid_to: date | None
    row: int


@dataclass(slots=True)
class FeedReport:
    file: str
    through: date
    advanced: int = 0
    unchanged: int = 0
    corrected: int = 0
    after_lapse: int = 0
    """Payments for policies that Vade has lapsed or made paid-up. Each is now an item."""
    covers: list[str] = field(default_factory=list)
    """The parts of the book for which it is evidence."""
    rejected: list[RejectedRow] = field(default_factory=list)


def load_payments(
    book: Book, source: Input, through: date, actor: audit.Actor, *, correction: bool = False, nobody_paid: bool = False
) -> FeedReport:
    refuse_future(book, through, "Give $through the last day that the file covers.")
    report = FeedReport(source.name, through)
    with open_input(book, source, _LAYOUT, may_be_empty=nobody_paid) as table, closing(Spool[_Row]()) as spool:
        rows = _stage(table, spool, skip_bad=source.skip_bad)
        feeds.check_nobody_paid(rows + len(table.faults.found), nobody_paid=nobody_paid)
        with book.changing() as connection:
            use_rules(book, connection, actor)
            feed = _Feed(book, connection, table, report, correction=correction)
            for batch in bulk.batches(list(table.faults.found)):
                skipped = [Unusable(each.ids.get("policy_id", ""), each.text, date.max) for each in batch]
                feed.unusable.pass_over(skipped, holds=True)
            for rows_of_feed in bulk.batches(_latest(spool)):
                feed.apply(rows_of_feed)
            feed.unusable.withhold_where_in_doubt()
            parts = feeds.vouched_for(book, source, feed.listed, table.faults, nobody_paid=nobody_paid)
            feeds.record_feed(connection, DailyInput.PAYMENTS, parts, feed.version, through)
            report.covers, report.rejected = list(map(str, parts)), rejected_rows(table.faults.found)
            counts = {"advanced": report.advanced, "corrected": report.corrected, "rejected": len(report.rejected)}
            audit.record(
                connection, actor, "policy payments", source.name, through=through, covers=report.covers, **counts
            )
    return report


def _stage(table: Table, spool: Spool[_Row], *, skip_bad: bool) -> int:
    table.require(_LAYOUT.columns)
    count = 0
    for number, values in table.parsed(
        {"policy_id": policy_id, "paid_to": lambda cell: table.cell_parser.day(cell) if cell != "" else None}
    ):
        spool.add(f"{values['policy_id']}\x01{number}", number, _Row(values["policy_id"], values["paid_to"], number))
        count += 1
    if not skip_bad:
        table.faults.refuse_if_any()
    return count


def _latest(spool: Spool[_Row]) -> Iterator[_Row]:
    """Yields each policy's row with the latest paid-to date, since a policy that paid twice may be listed twice."""
    for _, rows in groupby(spool, lambda row: row.policy_id):
        yield max(rows, key=lambda row: row.paid_to or date.min)


class _Feed:
    """One feed on its way into the book."""

    def __init__(
        self, book: Book, connection: Connection, table: Table, report: FeedReport, *, correction: bool
    ) -> None:
        self._book, self._connection, self._faults, self._report = book, connection, table.faults, report
        self._correction, self._evidence = correction, Evidence(connection)
        self.version = feeds.next_version(connection)
        self.unusable = UnusablePayments(
            connection, self._evidence, table.faults, report.file, report.through, self.version
        )
        self.listed: set[str] = set()
        """The jurisdictions in which it has a row that could be used."""

    def apply(self, batch: list[_Row]) -> None:
        rows, report = read_policies(self._connection, [each.policy_id for each in batch]), self._report
        changed, payments, usable, unusable = list[PolicyRow](), [], [], []
        differing = [key for key, paid_to, _ in batch if key in rows and paid_to != rows[key].paid_to]
        corrections = later_corrections(self._connection, differing, report.through)
        for key, paid_to, number in batch:
            row, correction = rows.get(key), corrections.get(key)
            if problem := self._problem(row, paid_to, correction):
                self._faults.add(number, problem, cells={"policy_id": key})
                if row and paid_to and row.issue_date <= paid_to < (row.paid_to or date.min):
                    continue  # it says that no more has been paid
                is_impossible = row and paid_to and paid_to < row.issue_date
                is_answered = row and not (correction and correction.may_lack_payments)
                may_pay_to = date.max if is_impossible else date.min if is_answered else paid_to or date.min
                unusable.append(Unusable(key, problem, may_pay_to))
                continue
            assert row
            self.listed.add(row.jurisdiction)
            after, payment = with_paid_to(row, paid_to, report.through)
            usable.append(after)
            if payment:
                changed.append(self._book.rules.with_dates(after))
                payments.append(payment)
        back = sum(each.before is not None and not each.is_advance for each in payments)
        report.advanced, report.corrected = report.advanced + len(payments) - back, report.corrected + back
        report.unchanged += sum(
            key in rows and paid_to is not None and paid_to == rows[key].paid_to for key, paid_to, _ in batch
        )
        bulk.update(self._connection, policies, _CHANGED, [attrgetter(*_CHANGED)(row) for row in changed])
        clear_if_not_owed(self._connection, {row.policy_id: row.state for row in changed})
        report.after_lapse += record_payments(self._book.rules, self._connection, payments, report.file, report.through)
        if self._correction:
            record_confirmations(self._connection, usable, report.file, report.through)
        self.unusable.mend([row.policy_id for row in usable])
        self.unusable.pass_over(unusable, holds=False)

    def _problem(self, row: PolicyRow | None, paid_to: date | None, correction: Correction | None) -> str | None:
        if row is None:
            return "unknown policy"
        if paid_to is None:
            return "paid_to is blank, so this feed is no evidence for a lapse"
        if paid_to < row.issue_date:
            return f"paid_to is before the issue date, {row.issue_date}"
        if row.paid_to and paid_to < row.paid_to and not self._correction:
            return f"paid_to would go back from {row.paid_to} to {paid_to}"
        known_through = max(self._evidence.payments_through(row), row.advanced_on or date.min)
        if row.paid_to and paid_to < row.paid_to and known_through > self._report.through:
            return f"payments are known through {known_through}; if it is still unpaid, correct that day's feed"
        return str(correction) if correction else None
