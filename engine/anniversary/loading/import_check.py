"""The pass that checks and stages every row of a policy file, holding no lock."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

from sqlalchemy import select

from engine.anniversary.book import Book, read_state
from engine.anniversary.loading.import_report import DifferenceReport, ImportReport
from engine.anniversary.loading.inputs import Input
from engine.anniversary.loading.overtaken import OvertakenColumns
from engine.anniversary.loading.reimport import Newer, reimport
from engine.anniversary.loading.unchanged import UnchangedRows, product_of
from engine.anniversary.policies import columns, contradictions, takeover
from engine.anniversary.policies.amendment import Amendment, StoredPolicy, read_known
from engine.anniversary.policies.columns import EXTRA, BadValue, Values
from engine.anniversary.policies.contradictions import Contradiction, ContradictionKind
from engine.anniversary.policies.paid_to import Correction, later_corrections
from engine.anniversary.policy import LIVE
from engine.anniversary.tables import policies
from engine.money import currency
from engine.progress import Progress, Watcher
from engine.store import bulk
from engine.tabular.cells import Cell
from engine.tabular.spool import Spool
from engine.tabular.table import Table
from engine.text import folded

_TOTALS_LABELS = ("total", "totals", "grand total", "sum", "toplam", "genel toplam")
# In batches. A daily file has a few changed rows in each, whose histories then share their queries.
_CHECKED_AT_ONCE = 4


class Known(NamedTuple):
    """What a row does to a policy that is in the book."""

    amendment: Amendment | None
    raised: Sequence[Contradiction] = ()
    resolved: Sequence[Contradiction] = ()


Staged = tuple[object, ...] | Known | None
"""A new policy's row or an unchanged one's `Listed`, as plain tuples; what is to happen to a known one; or nothing."""


class _Row(NamedTuple):
    number: int
    cells: dict[str, Cell]
    values: Values
    faults: list[BadValue]


class ImportCheck:
    def __init__(
        self,
        book: Book,
        table: Table,
        spool: Spool[Staged],
        report: ImportReport,
        differences: DifferenceReport,
        *,
        correction: bool,
        listed_twice: Collection[str] = (),
    ) -> None:
        self._book, self._table, self._spool, self._report, self._differences = book, table, spool, report, differences
        self._correction, self._listed_twice = correction, listed_twice
        self._parser = columns.Parser(book.config, table.cell_parser)
        self._unchanged = UnchangedRows(book.rules, table.columns, report.as_of)
        self._may_add = all(column in table.columns for column in (*columns.REQUIRED, "sum_assured"))
        with book.db.reading() as connection:
            self._upgraded_at = read_state(connection).upgraded_at
            self._overtaken = OvertakenColumns(connection, table.columns, report.as_of)
        self.parts: set[tuple[str, str]] = set()
        """Each jurisdiction and product in which the file has a good row."""
        self.duplicates: set[str] = set()

    def run(self, watcher: Watcher) -> None:
        table, report = self._table, self._report
        for batch in bulk.batches(table.records(), _CHECKED_AT_ONCE * bulk.BATCH_ROWS):
            self._stage_all([_Row(number, cells, *self._parser.parse(cells)) for number, cells in batch])
            table.faults.refuse_if_full()
            watcher(Progress("Checking", batch[-1][0], round(batch[-1][0] / (table.fraction_read or 1))))
        report.round_totals()
        report.rows, report.skipped = (
            report.new + report.changed + report.unchanged,
            len({each.row for each in table.faults.found}),
        )

    def find_missing(self, source: Input) -> None:
        """Notes the live policies that the file does not list, in the part of the book that it was said to cover."""
        query = select(policies.c.policy_id).where(
            policies.c.next_date.is_not(None), policies.c.cut_over <= self._report.as_of
        )
        for column, names in ((policies.c.jurisdiction, source.jurisdictions), (policies.c.product, source.products)):
            query = query.where(column.in_(names)) if names else query
        skipped = {each.ids.get("policy_id") for each in self._table.faults.found}
        with self._book.db.reading() as connection:
            for (policy_id,) in bulk.stream(connection, query.order_by(policies.c.policy_id)):
                if policy_id not in self._spool and policy_id not in skipped:
                    self._differences.add_missing(policy_id)

    def _stage_all(self, batch: Sequence[_Row]) -> None:
        with self._book.db.reading() as connection:
            stored = self._unchanged.read(
                connection, [row.values["policy_id"] for row in batch if "policy_id" in row.values]
            )
            contradicted = contradictions.read(connection, stored) if contradictions.any_stored(connection) else {}
            rows = [row for row in batch if self._is_about_a_policy(row, stored)]
            staged = self._stage_unchanged(rows, stored, contradicted)
            others = [row for row in rows if row.number not in staged and not row.faults]
            known = read_known(connection, [key for row in others if (key := row.values["policy_id"]) in stored])
            corrected = later_corrections(connection, known, self._report.as_of) if known else {}
        for number, _, values, faults in others:
            try:
                policy = known.get(key := values["policy_id"])
                staged[number] = (
                    self._known(policy, values, contradicted.get(key, ()), corrected.get(key))
                    if policy
                    else self._new(values)
                )
            except BadValue as fault:
                faults.append(fault)
        keyed = [(key, row.number, staged.get(row.number)) for row in rows if (key := row.values.get("policy_id"))]
        earlier = self._spool.add_all(keyed)
        for number, cells, values, faults in rows:
            if number in earlier and values["policy_id"] not in self._listed_twice:
                faults.append(BadValue("policy_id", f"it is in row {earlier[number]} too"))
                self.duplicates.add(values["policy_id"])
            for each in faults:
                self._table.faults.add(
                    number, each.cause, each.column, cells.get(each.column, ""), advice=each.advice, cells=cells
                )

    def _is_about_a_policy(self, row: _Row, stored: Mapping[str, Sequence[Any]]) -> bool:
        """Makes the checks that come before the book's, and adds to the row's faults."""
        number, cells, values, faults = row
        if faults and any(folded(str(cell)).rstrip(":") in _TOTALS_LABELS for cell in cells.values()):
            self._table.faults.add(number, "it is a row of totals, not a policy; delete it", cells=cells)
            return False
        key = values.get("policy_id", "")
        plan = self._book.rules.plans.get(values.get("product") or (product_of(stored[key]) if key in stored else ""))
        if not self._may_add and key and key not in stored:
            cover = () if plan and plan.carries_balance else ("sum_assured",)
            self._table.require((*columns.REQUIRED, *cover), f", which the new policy in row {number} needs")
        faults += self._parser.read_for_plan(plan, cells, values) if plan else []
        if key in self._listed_twice:
            faults[:] = [BadValue("policy_id", "it is listed more than once")]
        return True

    def _stage_unchanged(
        self, rows: Sequence[_Row], stored: Mapping[str, Sequence[Any]], contradicted: Collection[str]
    ) -> dict[int, Staged]:
        """Stages, by their numbers, the rows that plainly change nothing."""
        report, staged = self._report, dict[int, Staged]()
        for number, _, values, faults in rows if stored and not self._correction else ():
            if faults or (key := values["policy_id"]) not in stored or key in contradicted:
                continue
            if found := self._unchanged.matching(stored[key], values):
                report.unchanged += 1
                report.without_paid_to += (
                    found.paid_to is None and not self._book.rules.plans[found.product].takes_receipts
                )
                report.add_to_totals(found.product, found.currency, values)
                self.parts.add((found.jurisdiction, found.product))
                staged[number] = self._unchanged.listed(found, values)
        return staged

    def _new(self, values: Values) -> Staged:
        report = self._report
        row, remarks = takeover.new_policy(self._book.rules, values, report.as_of, self._upgraded_at)
        if cause := takeover.why_unvalued(self._book.rules, row):
            report.add_unvalued(row.policy_id, cause)
        report.add_remarks(remarks)
        plan, live = self._book.rules.plans[row.product], row.status in LIVE
        if live and plan.takes_receipts and row.first_number == 1 and row.given_reserve:
            report.add_remarks(
                ["with an opening_reserve and no anniversary yet: every receipt since issue is added to it"]
            )
        report.new += 1
        report.without_paid_to += row.paid_to is None and not plan.takes_receipts
        report.without_cost_basis += row.basis_needed_on is not None
        report.already_ended += not live and values.get("status") != row.status
        report.savings_without_balance += (
            live and plan.carries_balance and row.first_number > 1 and row.given_reserve is None
        )
        report.savings_with_balance += live and plan.carries_balance and bool(row.given_reserve)
        report.whole_life_with_term += plan.ends_as is None and bool(values.get("term_years"))
        report.add_to_totals(row.product, row.currency, values).add_reserve(
            currency(row.currency).from_minor_or_none(row.opening_reserve)
        )
        self.parts.add((row.jurisdiction, row.product))
        return tuple(row)

    def _known(
        self, known: StoredPolicy, values: Values, contradicted: Sequence[Contradiction], corrected: Correction | None
    ) -> Staged:
        report = self._report
        newer = Newer(self._overtaken.of(known.row), corrected is not None)
        result = reimport(self._book.rules, known, values, report.as_of, newer, correction=self._correction)
        row, raised = result.amendment.row, []
        report.changed += bool(result.changes)
        report.unchanged += not result.changes
        report.without_paid_to += row.paid_to is None and not self._book.rules.plans[row.product].takes_receipts
        report.add_to_totals(row.product, row.currency, values)
        if result.amendment.endorsement:
            plan = self._book.rules.plans[row.product]
            before = takeover.remarks_on(known.row, plan)
            report.add_remarks([each for each in takeover.remarks_on(row, plan) if each not in before])
        self._differences.add(result.changes, result.kept)
        self.parts.add((row.jurisdiction, row.product))
        status = result.contradicting_status
        if status and not any(each.dismissed and each.said == status for each in contradicted):
            report.add_conflict(row.policy_id, f"{status} in the file and {row.status} here")
            holds = report.as_of >= max(known.last_events.values(), default=date.min)
            raised = [
                Contradiction(row.policy_id, ContradictionKind.STATUS.value, status, report.file, report.as_of, holds)
            ]
        elif result.has_higher_bonus:
            report.add_conflict(row.policy_id, "its bonus is higher in the file than here")
        paid_to = values.get("paid_to") or date.min
        if corrected and corrected.may_lack_payments and paid_to > (row.paid_to or date.max):
            kind = ContradictionKind.BAD_PAYMENT.value
            raised.append(Contradiction(row.policy_id, kind, str(corrected), report.file, report.as_of, holds=True))
        earlier = (each for each in contradicted if each.as_of <= report.as_of)
        outdated = () if self._correction else newer.columns
        current = {name: value for name, value in values.items() if name.removeprefix(EXTRA) not in outdated}
        resolved = [each for each in earlier if _is_mended(each, current, row.status, status)]
        staged = Known(result.amendment if result.amendment != Amendment(known.row) else None, raised, resolved)
        return staged if any(staged) else None


def _is_mended(earlier: Contradiction, values: Values, status: str, contradicting_status: str | None) -> bool:
    """Whether a good row settles what an earlier file raised. It must have the column in question."""
    if earlier.kind == ContradictionKind.STATUS:
        return values.get("status") is not None and contradicting_status is None
    if earlier.kind == ContradictionKind.STATUS_UNKNOWN:
        return values.get("status") == status
    if earlier.kind == ContradictionKind.BAD_PAYMENT:
        return values.get("paid_to") is not None
    has_column = not earlier.subject or earlier.subject in values or EXTRA + earlier.subject in values
    return earlier.kind == ContradictionKind.BAD_ROW and has_column
