"""The premium feed: how far each policy is paid, and the evidence that a lapse needs."""

from collections.abc import Collection, Iterable, Iterator, Sequence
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
from engine.anniversary.policies import contradictions
from engine.anniversary.policies.columns import lookalikes, policy_id
from engine.anniversary.policies.contradictions import Contradiction, ContradictionKind
from engine.anniversary.policies.paid_to import later_bounces, record_payments, with_paid_to
from engine.anniversary.policy import LIVE, PolicyRow
from engine.anniversary.rules.adoption import use_rules
from engine.anniversary.tables import policies
from engine.config.anniversary import DailyInput
from engine.store import bulk
from engine.tabular.spool import Spool
from engine.tabular.table import Layout, Table
from engine.text import printable

_LAYOUT = Layout(("policy_id", "paid_to"), dates=("paid_to",))
_CHANGED = "policy_id", "paid_to", "paid_to_advances", "advanced_on", "served_on", "arrears_date", "unserved_since"


class _Row(NamedTuple):
    policy_id: str
    paid_to: date | None
    row: int


class _Unusable(NamedTuple):
    """A row that is not loaded."""

    policy_id: str
    problem: str
    may_pay_to: date
    """The furthest that it may have meant. For a date that is unreadable or impossible, that is any."""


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
                skipped = [_Unusable(each.ids.get("policy_id", ""), each.text, date.max) for each in batch]
                feed.pass_over(skipped, holds=True)
            for rows_of_feed in bulk.batches(_latest(spool)):
                feed.apply(rows_of_feed)
            feed.withhold_where_in_doubt()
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
        self._doubted: set[str] = set()
        self.listed: set[str] = set()
        """The jurisdictions in which it has a row that could be used."""

    def apply(self, batch: list[_Row]) -> None:
        rows, report = read_policies(self._connection, [each.policy_id for each in batch]), self._report
        changed, payments, usable, unusable = list[PolicyRow](), [], [], []
        advancing = [key for key, paid_to, _ in batch if key in rows and paid_to != rows[key].paid_to]
        bounces = later_bounces(self._connection, advancing, report.through)
        for key, paid_to, number in batch:
            row = rows.get(key)
            if problem := self._problem(row, paid_to, bounces.get(key)):
                self._faults.add(number, problem, cells={"policy_id": key})
                if row and paid_to and row.issue_date <= paid_to < (row.paid_to or date.min):
                    continue  # it says that no more has been paid
                is_impossible = row and paid_to and paid_to < row.issue_date
                may_pay_to = date.max if is_impossible else date.min if row else paid_to or date.min
                unusable.append(_Unusable(key, problem, may_pay_to))
                continue
            assert row
            self.listed.add(row.jurisdiction)
            usable.append(key)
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
        self._mend(set(usable) - self._doubted)
        self.pass_over(unusable, holds=False)

    def pass_over(self, unusable: Sequence[_Unusable], *, holds: bool) -> None:
        """Keeps the feed from vouching for these rows' policies, or for any that an unknown id among them may mean.

        The next feed may well not repeat a payment. So a row that may have been one is a contradiction.
        """
        by_id = {each.policy_id: each for each in unusable}
        rows = read_policies(self._connection, by_id)
        unknown = {key: each for each in unusable if each.policy_id not in rows for key in lookalikes(each.policy_id)}
        meant = read_policies(self._connection, unknown)
        for key in meant:
            self._faults.add(
                0, "an unknown id may mean it, so this feed is no evidence for a lapse", cells={"policy_id": key}
            )
            by_id[key] = unknown[key]._replace(problem=f"the unknown id {unknown[key].policy_id} may mean it")
        rows |= meant
        self._withhold_evidence(rows.values())
        kind, file, through = ContradictionKind.BAD_PAYMENT.value, self._report.file, self._report.through
        doubts = [
            Contradiction(key, kind, printable(by_id[key].problem), file, through, holds)
            for key, row in rows.items()
            if row.status in LIVE and row.paid_to and by_id[key].may_pay_to > row.paid_to
        ]
        contradictions.add(self._connection, doubts)
        self._doubted.update(each.policy_id for each in doubts)

    def withhold_where_in_doubt(self) -> None:
        """Keeps the feed from vouching for the policies whose rows in earlier feeds have yet to be mended."""
        for ids in bulk.batches(contradictions.policies_with(self._connection, ContradictionKind.BAD_PAYMENT)):
            self._withhold_evidence(read_policies(self._connection, ids).values())

    def _withhold_evidence(self, rows: Iterable[PolicyRow]) -> None:
        known = [(row.policy_id, self._evidence.payments_through(row), self.version) for row in rows]
        bulk.update(self._connection, policies, ("policy_id", "paid_known_through", "paid_known_at_version"), known)

    def _mend(self, ids: Collection[str]) -> None:
        """A usable row answers those of feeds that are no newer."""
        theirs = (each for found in contradictions.read(self._connection, ids).values() for each in found)
        doubts = (each for each in theirs if each.kind == ContradictionKind.BAD_PAYMENT)
        contradictions.resolve(self._connection, [each for each in doubts if each.as_of <= self._report.through])

    def _problem(self, row: PolicyRow | None, paid_to: date | None, bounced_on: date | None) -> str | None:
        if row is None:
            return "unknown policy"
        if paid_to is None:
            return "paid_to is blank, so this feed is no evidence for a lapse"
        if paid_to < row.issue_date:
            return f"paid_to is before the issue date, {row.issue_date}"
        if row.paid_to and paid_to < row.paid_to and not self._correction:
            return f"paid_to would go back from {row.paid_to} to {paid_to}"
        if row.paid_to and paid_to < row.paid_to and (row.advanced_on or date.min) > self._report.through:
            return f"a newer file, of {row.advanced_on}, has a payment"
        if bounced_on:
            return f"a newer file, of {bounced_on}, took a payment back"
        return None
