"""The premium feed: how far each policy is paid, and the evidence that a lapse needs."""

from collections.abc import Collection, Iterator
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
from engine.anniversary.policies.columns import lookalikes, policy_id
from engine.anniversary.policies.paid_to import record_payments, with_paid_to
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
            for batch in bulk.batches(each.ids.get("policy_id", "") for each in list(table.faults.found)):
                feed.withhold_evidence(batch)
            for rows_of_feed in bulk.batches(_latest(spool)):
                feed.apply(rows_of_feed)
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
        self.listed: set[str] = set()
        """The jurisdictions in which it has a row that could be used."""

    def apply(self, batch: list[_Row]) -> None:
        rows, report = read_policies(self._connection, [each.policy_id for each in batch]), self._report
        changed, payments = list[PolicyRow](), []
        for key, paid_to, number in batch:
            row = rows.get(key)
            if problem := self._problem(row, paid_to):
                self._faults.add(number, problem, cells={"policy_id": key})
                continue
            assert row
            self.listed.add(row.jurisdiction)
            after, payment = with_paid_to(row, paid_to, report.through)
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
        report.after_lapse += record_payments(self._connection, payments, report.file, report.through)
        self.withhold_evidence([key for key, paid_to, _ in batch if key not in rows or paid_to is None])

    def withhold_evidence(self, ids: Collection[str]) -> None:
        """Keeps the feed from vouching for these policies, or for any that an unknown id among them may mean."""
        rows = read_policies(self._connection, ids)
        meant = read_policies(self._connection, {each for key in ids if key not in rows for each in lookalikes(key)})
        for key in meant:
            self._faults.add(
                0, "an unknown id may mean it, so this feed is no evidence for a lapse", cells={"policy_id": key}
            )
        known = [(key, self._evidence.payments_through(row), self.version) for key, row in (rows | meant).items()]
        bulk.update(self._connection, policies, ("policy_id", "paid_known_through", "paid_known_at_version"), known)

    def _problem(self, row: PolicyRow | None, paid_to: date | None) -> str | None:
        if row is None:
            return "unknown policy"
        if paid_to is None:
            return "paid_to is blank, so this feed is no evidence for a lapse"
        if paid_to < row.issue_date:
            return f"paid_to is before the issue date, {row.issue_date}"
        if row.paid_to and paid_to < row.paid_to and not self._correction:
            return f"paid_to would go back from {row.paid_to} to {paid_to}"
        return None
