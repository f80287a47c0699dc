"""Receipts: the money of the products that take what was received, and not what fell due."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

from sqlalchemy import Connection, select

from engine import audit
from engine.anniversary.book import Book, read_policies, touch_policies
from engine.anniversary.loading import feeds
from engine.anniversary.loading.inputs import Input, RejectedRow, open_input, refuse_future, rejected_rows
from engine.anniversary.policies import contradictions
from engine.anniversary.policies.columns import Parser, lookalikes, one_of, policy_id
from engine.anniversary.policies.contradictions import Contradiction, ContradictionKind
from engine.anniversary.policies.uncredited import doubt_about, is_before_opening
from engine.anniversary.policy import LIVE, PolicyRow, PolicyStatus
from engine.anniversary.premiums import ReceiptKind
from engine.anniversary.rules.adoption import use_rules
from engine.anniversary.tables import receipts
from engine.config.anniversary import DailyInput
from engine.money import currency
from engine.store import bulk
from engine.store.clock import now
from engine.tabular.cells import Cell
from engine.tabular.faults import Fault
from engine.tabular.spool import Spool
from engine.tabular.table import Layout, Table
from engine.text import printable

_REQUIRED = "receipt_id", "policy_id", "received_on", "amount"
_LAYOUT = Layout((*_REQUIRED, "kind"), dates=("received_on",), numbers=("amount",))
_NOT_COUNTED = (
    ContradictionKind.RECEIPT_AFTER_END,
    ContradictionKind.RECEIPT_NOT_CREDITED,
    ContradictionKind.RECEIPT_SETTLED,
)


class _Row(NamedTuple):
    receipt_id: str
    policy_id: str
    received_on: date
    amount: Decimal
    kind: str
    row: int


class _Stored(NamedTuple):
    receipt_id: str
    policy_id: str
    received_on: date
    amount: int
    kind: str
    taken_on: date | None = None


@dataclass(slots=True)
class ReceiptTotal:
    """What a load has added, of one kind and in one currency."""

    kind: str
    currency: str
    receipts: int
    amount: Decimal


@dataclass(slots=True)
class ReceiptsReport:
    file: str
    through: date
    new: int = 0
    known: int = 0
    corrected: int = 0
    after_end: int = 0
    """Receipts for policies that have ended. Each is now an item."""
    before_opening: int = 0
    """Receipts from before an opening balance that may lack them. Each is now an item."""
    totals: list[ReceiptTotal] = field(default_factory=list)
    covers: list[str] = field(default_factory=list)
    rejected: list[RejectedRow] = field(default_factory=list)


def load_receipts(
    book: Book, source: Input, through: date, actor: audit.Actor, *, correction: bool = False, nobody_paid: bool = False
) -> ReceiptsReport:
    refuse_future(book, through, "Give $through the last day that the file covers.")
    report = ReceiptsReport(source.name, through)
    with open_input(book, source, _LAYOUT, may_be_empty=nobody_paid) as table, closing(Spool[_Row]()) as spool:
        rows = _stage(book, table, spool)
        feeds.check_nobody_paid(rows + len(table.faults.found), nobody_paid=nobody_paid)
        with book.changing() as connection:
            use_rules(book, connection, actor)
            load = _Load(book, connection, table, report, correction=correction)
            for batch in bulk.batches(_once_each(table, spool)):
                load.add(batch)
                table.faults.refuse_if_full()
            if not source.skip_bad:
                table.faults.refuse_if_any()
            for faults in bulk.batches(table.faults.found):
                load.hold(faults)
            if report.new > 10 * bulk.BATCH_ROWS:
                bulk.refresh_statistics(connection, receipts)
            parts = feeds.vouched_for(book, source, load.listed, table.faults, nobody_paid=nobody_paid)
            feeds.record_feed(connection, DailyInput.RECEIPTS, parts, feeds.next_version(connection), through)
            report.covers, report.rejected = list(map(str, parts)), rejected_rows(table.faults.found)
            counts = {
                "new": report.new,
                "totals": report.totals,
                "replaced": load.replaced,
                "rejected": len(report.rejected),
            }
            audit.record(
                connection, actor, "policy receipts", source.name, through=through, covers=report.covers, **counts
            )
    return report


def _stage(book: Book, table: Table, spool: Spool[_Row]) -> int:
    table.require(_REQUIRED)
    count, kind = 0, one_of([each.value for each in ReceiptKind], "the kinds")

    def an_id(cell: Cell) -> str:
        if cell == "":
            raise ValueError("it is blank")
        return policy_id(cell)

    parsers = {
        "receipt_id": an_id,
        "policy_id": an_id,
        "received_on": table.cell_parser.day,
        "amount": Parser(book.config, table.cell_parser).signed_amount,
        "kind": lambda cell: kind(cell) if cell != "" else ReceiptKind.PREMIUM.value,
    }
    for number, values in table.parsed(parsers):
        spool.add(f"{values['receipt_id']}\x01{number:09}", number, _Row(**values, row=number))
        count += 1
    return count


def _once_each(table: Table, spool: Spool[_Row]) -> Iterator[_Row]:
    """A receipt may be listed twice, but not with other content: then neither row can be believed."""
    for _, group in groupby(spool, lambda row: row.receipt_id):
        first, *others = group
        if all(each._replace(row=first.row) == first for each in others):
            yield first
            continue
        for each in (first, *others):
            cause = "another row has this id, with other content"
            table.faults.add(each.row, cause, "receipt_id", each.receipt_id, cells=each._asdict())


class _Load:
    """One file of receipts on its way into the book."""

    def __init__(
        self, book: Book, connection: Connection, table: Table, report: ReceiptsReport, *, correction: bool
    ) -> None:
        self._book, self._connection, self._faults, self._report = book, connection, table.faults, report
        self._correction, self._today = correction, book.latest_today(now(connection))
        self.listed: set[str] = set()
        self.replaced: list[_Stored] = []

    def add(self, batch: Sequence[_Row]) -> None:
        connection, report = self._connection, self._report
        owners = read_policies(connection, {each.policy_id for each in batch})
        theirs = bulk.among(connection, receipts.c.receipt_id, [each.receipt_id for each in batch])
        stored = {row[0]: _Stored._make(row) for row in connection.execute(select(receipts).where(theirs))}
        new, replaced, good, raised = list[_Stored](), list[_Stored](), set[str](), list[Contradiction]()
        reported = self._reported_by_terminations(stored.values()) if self._correction else set()
        for each in batch:
            owner, old = owners.get(each.policy_id), stored.get(each.receipt_id)
            if problem := self._problem(each, owner):
                self._faults.add(each.row, problem[1], problem[0], getattr(each, problem[0]), cells=each._asdict())
                continue
            assert owner
            row = _Stored(
                each.receipt_id,
                each.policy_id,
                each.received_on,
                currency(owner.currency).to_minor(each.amount),
                each.kind,
            )
            is_known = old is not None and old._replace(taken_on=None) == row
            if old and not is_known and (old.taken_on or old.receipt_id in reported or not self._correction):
                self._refuse_change(each, old)
                continue
            self.listed.add(owner.jurisdiction)
            good.add(each.receipt_id)
            report.known += is_known
            if not is_known:
                new.append(row)
                replaced += [old] if old else []
                self._count(each, owner)
                raised += filter(None, [self._doubt(each, owner)])
        self._remove(replaced)
        bulk.insert(connection, receipts, _Stored._fields, new)
        contradictions.resolve(
            connection, contradictions.about_receipts(connection, good, ContradictionKind.BAD_RECEIPT)
        )
        contradictions.add(connection, raised)
        report.new, report.corrected = report.new + len(new) - len(replaced), report.corrected + len(replaced)
        report.after_end += sum(each.kind == ContradictionKind.RECEIPT_AFTER_END for each in raised)
        report.before_opening += sum(each.kind == ContradictionKind.RECEIPT_NOT_CREDITED for each in raised)

    def _reported_by_terminations(self, stored: Collection[_Stored]) -> set[str]:
        """The ids of the receipts that a claim has been told of. Any that came too late for that is a contradiction."""
        owners = read_policies(self._connection, {each.policy_id for each in stored})
        ids = {
            each.receipt_id
            for each in stored
            if each.amount and owners[each.policy_id].status == PolicyStatus.TERMINATED
        }
        return ids - {each.subject for each in contradictions.about_receipts(self._connection, ids, *_NOT_COUNTED)}

    def _doubt(self, receipt: _Row, owner: PolicyRow) -> Contradiction | None:
        """The contradiction for a new receipt that may end in no balance."""
        if not receipt.amount:
            return None
        if owner.status not in LIVE and self._is_after_end(receipt, owner):
            return self._contradiction(
                owner.policy_id, ContradictionKind.RECEIPT_AFTER_END, owner.status, receipt.receipt_id
            )
        return doubt_about(self._book.rules, owner, receipt.receipt_id, receipt.received_on, self._report.file)

    def _is_after_end(self, receipt: _Row, owner: PolicyRow) -> bool:
        """Whether an ended policy's figures lack it. One that came ended has all from before its cut-over."""
        came_ended = owner.next_number == owner.first_number and owner.status != PolicyStatus.TERMINATED
        return receipt.received_on > owner.cut_over or (
            not came_ended and not is_before_opening(self._book.rules, owner, receipt.received_on)
        )

    def _refuse_change(self, receipt: _Row, old: _Stored) -> None:
        cause = "it was loaded before with other content"
        advice = "To replace a receipt that is wrong, add $correction and a $reason."
        if old.taken_on and self._correction:
            cause, advice = f"the anniversary of {old.taken_on} has taken it; reverse that first", ""
        elif self._correction:
            cause, advice = f"the termination of {old.policy_id} has counted it; reinstate that policy first", ""
        self._faults.add(receipt.row, cause, "receipt_id", receipt.receipt_id, advice=advice, cells=receipt._asdict())

    def _remove(self, replaced: Sequence[_Stored]) -> None:
        """Makes way for corrected receipts. A chain in flight that has read one starts again."""
        if replaced:
            connection, ids = self._connection, [each.receipt_id for each in replaced]
            connection.execute(receipts.delete().where(bulk.among(connection, receipts.c.receipt_id, ids)))
            contradictions.resolve(connection, contradictions.about_receipts(connection, ids, *_NOT_COUNTED))
            touch_policies(connection, {each.policy_id for each in replaced})
            self.replaced += replaced

    def hold(self, faults: Collection[Fault]) -> None:
        """Holds the policies whose rows were skipped, and any that an unknown id may mean, until those rows load."""
        ids = {each.ids.get("policy_id", "") for each in faults}
        rows = read_policies(self._connection, ids)
        meant = read_policies(self._connection, {other for key in ids - rows.keys() for other in lookalikes(key)})
        held = {}
        for fault in faults:
            key, receipt_id = fault.ids.get("policy_id", ""), fault.ids.get("receipt_id", "")
            for row in [rows[key]] if key in rows else [meant[each] for each in lookalikes(key) & meant.keys()]:
                if (plan := self._book.rules.plans.get(row.product)) and plan.takes_receipts:
                    found = self._contradiction(
                        row.policy_id, ContradictionKind.BAD_RECEIPT, printable(fault.text), receipt_id
                    )
                    held[row.policy_id, receipt_id] = found._replace(holds=True)
        contradictions.add(self._connection, list(held.values()))

    def _contradiction(self, key: str, kind: ContradictionKind, said: str, receipt_id: str) -> Contradiction:
        return Contradiction(key, kind.value, said, self._report.file, self._report.through, subject=receipt_id)

    def _problem(self, receipt: _Row, owner: PolicyRow | None) -> tuple[str, str] | None:
        """The column at fault, and the cause."""
        if owner is None:
            return "policy_id", "unknown policy"
        if not (plan := self._book.rules.plans.get(owner.product)) or not plan.takes_receipts:
            return "policy_id", f'its product, {owner.product}, does not have premiums = "received"'
        if receipt.kind not in plan.receipt_kinds:
            advice = "; give it a state_fund" if receipt.kind == ReceiptKind.STATE else ""
            return "kind", f"its product, {owner.product}, takes no such receipts{advice}"
        if receipt.received_on > self._today:
            return "received_on", f"it is in the future; today is {self._today}"
        if receipt.amount != receipt.amount.quantize(plan.money.unit):
            return "amount", f"{plan.money.code} has {plan.money.digits} decimal places"
        if receipt.kind == ReceiptKind.WITHDRAWAL and receipt.amount < 0:
            return "amount", "a withdrawal is written as a positive amount"
        return None

    def _count(self, receipt: _Row, owner: PolicyRow) -> None:
        totals, money = self._report.totals, currency(owner.currency)
        total = next((each for each in totals if (each.kind, each.currency) == (receipt.kind, owner.currency)), None)
        if total is None:
            totals.append(total := ReceiptTotal(receipt.kind, owner.currency, 0, Decimal(0)))
        total.receipts, total.amount = total.receipts + 1, money.round(total.amount + receipt.amount)
