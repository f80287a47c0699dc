"""Loading a policy file: every row is checked and staged first, then all of them load in one transaction."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from pathlib import Path

from sqlalchemy import Connection, select

from engine import audit
from engine.anniversary.book import Book, read_state
from engine.anniversary.policies import columns, takeover
from engine.anniversary.policies.amendment import Amendment, StoredPolicy, read_known, write_amendments
from engine.anniversary.policies.columns import BadValue, Values
from engine.anniversary.policies.reimport import reimport
from engine.anniversary.policies.search import index_names
from engine.anniversary.policy import LIVE, PolicyRow
from engine.anniversary.rules.adoption import use_rules
from engine.anniversary.tables import holder_names, policies
from engine.errors import Refusal
from engine.money import currency
from engine.progress import Progress, Watcher, unwatched
from engine.store import bulk
from engine.tabular.grids import Cell
from engine.tabular.options import ReadOptions
from engine.tabular.spool import Spool
from engine.tabular.table import Table
from engine.text import folded

CONFLICTS_SHOWN = 100

_Staged = tuple[object, ...] | Amendment | None
"""A new policy's row, a change to a known one, or nothing to do."""

_NAME_AT = PolicyRow._fields.index("search_name")
_VERSION_AT = PolicyRow._fields.index("paid_known_at_version")


@dataclass(slots=True)
class ControlTotal:
    """One product's totals in an import: the file's own figures, and the opening reserve of its new policies.

    The ledger starts from that reserve.
    """

    product: str
    currency: str
    policies: int
    sum_assured: Decimal
    premium: Decimal
    bonus: Decimal
    opening_reserve: Decimal


@dataclass(slots=True)
class ImportReport:
    file: str
    as_of: date
    dry_run: bool
    other_columns: list[str]
    rows: int = 0
    new: int = 0
    changed: int = 0
    unchanged: int = 0
    without_paid_to: int = 0
    already_ended: int = 0
    savings_without_balance: int = 0
    savings_with_balance: int = 0
    whole_life_with_term: int = 0
    totals: list[ControlTotal] = field(default_factory=list)
    kept: Counter[str] = field(default_factory=Counter)
    conflict_count: int = 0
    conflicts: list[str] = field(default_factory=list)


def import_policies(
    book: Book,
    path: Path,
    as_of: date,
    actor: audit.Actor,
    options: ReadOptions | None = None,
    *,
    dry_run: bool = False,
    watcher: Watcher = unwatched,
) -> ImportReport:
    if as_of > (today := book.latest_today(book.db.now())):
        raise Refusal(
            "future_date",
            f"{as_of} is in the future; today is {today}.",
            advice="Give $as_of the day on which the file was true.",
            today=today,
        )
    book.rules.check()
    table = Table(path, columns.LAYOUT, options or ReadOptions())
    with closing(Spool[_Staged]()) as spool:
        report = _Check(book, table, spool, as_of, dry_run).run(watcher)
        if dry_run:
            return report
        with book.changing() as connection:
            use_rules(book, connection, actor)
            loaded = 0
            for batch in bulk.batches(spool):
                _load(connection, batch)
                loaded += len(batch)
                watcher(Progress("Loading", loaded, report.rows))
            if report.new > bulk.BATCH_ROWS:
                bulk.refresh_statistics(connection, policies)
                bulk.refresh_statistics(connection, holder_names)
            counts = {"as_of": as_of, "new": report.new, "changed": report.changed, "totals": report.totals}
            audit.record(connection, actor, "policy import", path.name, **counts)
    return report


def _load(connection: Connection, batch: list[_Staged]) -> None:
    amendments = [each for each in batch if isinstance(each, Amendment)]
    new = [each for each in batch if each and not isinstance(each, Amendment)]
    expected = {each.row.policy_id: each.row.version for each in amendments}
    listed = bulk.among(connection, policies.c.policy_id, [*expected, *(str(row[0]) for row in new)])
    versions = select(policies.c.policy_id, policies.c.version).where(listed).with_for_update(key_share=True)
    if {policy_id: version for policy_id, version in connection.execute(versions)} != expected:
        raise Refusal(
            "changed_meanwhile",
            "Policies in the file changed while it was being checked. Nothing was loaded; import it again.",
        )
    version = read_state(connection).version
    rows = [(*row[:_VERSION_AT], version, *row[_VERSION_AT + 1 :]) for row in new]
    bulk.insert(connection, policies, PolicyRow._fields, rows)
    index_names(connection, ((str(row[0]), "", str(row[_NAME_AT])) for row in new))
    write_amendments(connection, amendments)


class _Check:
    """The pass that checks and stages every row of a policy file, holding no lock."""

    def __init__(self, book: Book, table: Table, spool: Spool[_Staged], as_of: date, dry_run: bool) -> None:
        self._book, self._table, self._spool, self._as_of = book, table, spool, as_of
        self._parser = columns.Parser(book.config, table.cell_parser)
        others = [column for column in table.columns if column not in columns.LAYOUT.columns]
        self._report = ImportReport(table.name, as_of, dry_run, others)
        self._totals: dict[str, ControlTotal] = {}
        self._may_add = all(column in table.columns for column in columns.REQUIRED)

    def run(self, watcher: Watcher) -> ImportReport:
        table, report = self._table, self._report
        for batch in bulk.batches(table.records()):
            parsed = [(number, cells, *self._parser.parse(cells)) for number, cells in batch]
            with self._book.db.reading() as connection:
                known = read_known(
                    connection, [values["policy_id"] for *_, values, _ in parsed if "policy_id" in values]
                )
            for number, cells, values, faults in parsed:
                self._stage(number, cells, values, faults, known.get(values.get("policy_id", "")))
            table.faults.refuse_if_full()
            report.rows += len(batch)
            watcher(Progress("Checking", report.rows, round(report.rows / (table.fraction_read or 1))))
        table.faults.refuse_if_any()
        if not report.rows:
            raise Refusal("empty_file", f"{table.name} has a header and no policies.")
        report.totals = [self._totals[product] for product in sorted(self._totals)]
        return report

    def _stage(
        self, number: int, cells: dict[str, Cell], values: Values, faults: list[BadValue], known: StoredPolicy | None
    ) -> None:
        if faults and any(folded(str(cell)).rstrip(":") in _TOTALS_LABELS for cell in cells.values()):
            self._table.faults.add(number, "it is a row of totals, not a policy; delete it")
            return
        if known is None and not self._may_add and "policy_id" in values:
            self._table.require(columns.REQUIRED, f", which the new policy in row {number} needs")
        staged = None
        try:
            if not faults:
                staged = self._known(known, values) if known else self._new(values)
        except BadValue as fault:
            faults = [fault]
        if "policy_id" in values and (earlier := self._spool.add(values["policy_id"], number, staged)):
            faults.append(BadValue("policy_id", f"it is in row {earlier} too"))
        for each in faults:
            self._table.faults.add(number, each.cause, each.column, cells.get(each.column, ""), advice=each.advice)

    def _new(self, values: Values) -> _Staged:
        row, report = takeover.new_policy(self._book.rules, values, self._as_of), self._report
        plan, live = self._book.rules.plans[row.product], row.status in LIVE
        report.new += 1
        report.already_ended += not live and values.get("status") != row.status
        report.savings_without_balance += (
            live and plan.carries_balance and row.first_number > 1 and row.given_reserve is None
        )
        report.savings_with_balance += live and plan.carries_balance and bool(row.given_reserve)
        report.whole_life_with_term += plan.ends_as is None and bool(values.get("term_years"))
        self._count(row, values).opening_reserve += currency(row.currency).from_minor(row.opening_reserve or 0)
        return tuple(row)

    def _known(self, known: StoredPolicy, values: Values) -> _Staged:
        result, report = reimport(self._book.rules, known, values, self._as_of), self._report
        report.changed += result.changed
        report.unchanged += not result.changed
        report.kept.update(column.removeprefix(columns.EXTRA) for column in result.kept)
        if result.conflict:
            report.conflict_count += 1
            if len(report.conflicts) < CONFLICTS_SHOWN:
                report.conflicts.append(f"{known.row.policy_id}: {result.conflict}")
        self._count(result.amendment.row, values)
        return result.amendment if result.amendment != Amendment(known.row) else None

    def _count(self, row: PolicyRow, values: Values) -> ControlTotal:
        self._report.without_paid_to += row.paid_to is None
        money = currency(row.currency)
        if row.product not in self._totals:
            zero = money.from_minor(0)
            self._totals[row.product] = ControlTotal(
                product=row.product,
                currency=row.currency,
                policies=0,
                sum_assured=zero,
                premium=zero,
                bonus=zero,
                opening_reserve=zero,
            )
        total = self._totals[row.product]
        total.policies += 1
        total.sum_assured = money.round(total.sum_assured + (values.get("sum_assured") or 0))
        total.premium = money.round(total.premium + (values.get("premium") or 0))
        total.bonus = money.round(total.bonus + (values.get("bonus") or 0))
        return total


_TOTALS_LABELS = ("total", "totals", "grand total", "sum", "toplam", "genel toplam")
