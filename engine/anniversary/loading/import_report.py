"""What an import found: its counts and control totals, and how the file differs from the book."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal

from engine.anniversary.loading.inputs import Input, RejectedRow, report_file
from engine.anniversary.loading.reimport import ColumnDifference
from engine.anniversary.policies.columns import Values
from engine.money import currency
from engine.text import counted

LISTED_AT_MOST = 100
"""For each of a report's lists. The files of `out` have all of them."""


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
    opening_reserve: Decimal | None
    """None if that of some policy cannot be worked out."""

    def add_reserve(self, reserve: Decimal | None) -> None:
        self.opening_reserve = (
            None if reserve is None or self.opening_reserve is None else self.opening_reserve + reserve
        )

    @property
    def shown_reserve(self) -> Decimal | str:
        return "not known" if self.opening_reserve is None else self.opening_reserve


@dataclass(slots=True)
class ImportReport:
    file: str
    as_of: date
    dry_run: bool
    other_columns: list[str]
    adopted: str | None = None
    """What it says of new rules that it has put in force."""
    rows: int = 0
    new: int = 0
    changed: int = 0
    unchanged: int = 0
    skipped: int = 0
    without_paid_to: int = 0
    without_cost_basis: int = 0
    """New policies whose payout will be held until they are given one."""
    already_ended: int = 0
    savings_without_balance: int = 0
    savings_with_balance: int = 0
    whole_life_with_term: int = 0
    after_lapse: int = 0
    unvalued: int = 0
    """New policies that their product cannot value, so that their next event will fail."""
    unvalued_examples: list[str] = field(default_factory=list)
    remarks: Counter[str] = field(default_factory=Counter)
    """What their plans say of new and changed policies."""
    totals: list[ControlTotal] = field(default_factory=list)
    changes_by_column: Counter[str] = field(default_factory=Counter)
    changes: list[ColumnDifference] = field(default_factory=list)
    headings: list[str] = field(default_factory=list)
    kept: Counter[str] = field(default_factory=Counter)
    conflict_count: int = 0
    conflicts: list[str] = field(default_factory=list)
    missing_count: int = 0
    missing: list[str] = field(default_factory=list)
    rejected: list[RejectedRow] = field(default_factory=list)

    @property
    def needs_attention(self) -> bool:
        return bool(self.conflicts or self.skipped or self.missing)

    @property
    def notes(self) -> list[str]:
        """What an operator should know about the policies that were loaded."""
        notes = (
            (
                self.unvalued,
                f"cannot be valued, and will fail until that is mended: {'; '.join(self.unvalued_examples[:3])}",
            ),
            *((count, remark) for remark, count in self.remarks.items()),
            (self.without_paid_to, "with no paid_to, which will never lapse"),
            (self.without_cost_basis, "with no cost_basis, whose payout will be held until it has one"),
            (self.already_ended, "past the end of the term, taken as matured or expired"),
            (
                self.savings_without_balance,
                "of a savings or pension plan with no opening_reserve, starting from a balance of zero",
            ),
            (
                self.savings_with_balance,
                "of a savings or pension plan, whose opening figures are taken as at its last anniversary",
            ),
            (
                self.whole_life_with_term,
                "of whole life with a term_years, which is not used; premium_years limits premiums",
            ),
            *((count, f"where Vade's own {column} stands against the file's") for column, count in self.kept.items()),
        )
        return [
            *filter(None, [self.adopted]),
            *(f"{counted(count, 'policy')} {note}." for count, note in notes if count),
        ]

    def add_conflict(self, policy_id: str, text: str) -> None:
        self.conflict_count += 1
        if len(self.conflicts) < LISTED_AT_MOST:
            self.conflicts.append(f"{policy_id}: {text}")

    def add_remarks(self, remarks: Sequence[str]) -> None:
        for remark in remarks:
            self.remarks[remark if remark in self.remarks or len(self.remarks) < 20 else "with other such remarks"] += 1

    def add_unvalued(self, policy_id: str, cause: str) -> None:
        self.unvalued += 1
        if len(self.unvalued_examples) < LISTED_AT_MOST:
            self.unvalued_examples.append(f"{policy_id}, {cause}")

    def add_to_totals(self, product: str, code: str, values: Values) -> ControlTotal:
        for total in self.totals:
            if total.product == product:
                break
        else:
            zero = currency(code).zero
            total = ControlTotal(
                product=product,
                currency=code,
                policies=0,
                sum_assured=zero,
                premium=zero,
                bonus=zero,
                opening_reserve=zero,
            )
            self.totals = sorted([*self.totals, total], key=lambda each: each.product)
        total.policies += 1
        total.sum_assured += values.get("sum_assured") or 0
        total.premium += values.get("premium") or 0
        total.bonus += values.get("bonus") or 0
        return total

    def round_totals(self) -> None:
        """A file may write more decimal places than the currency has, if they are zeros."""
        for total in self.totals:
            figures = total.sum_assured, total.premium, total.bonus
            total.sum_assured, total.premium, total.bonus = map(currency(total.currency).round, figures)


class DifferenceReport(ExitStack):
    """Notes differences in an import's report and, if it has an `out` folder, in full in files there."""

    _FILES = (
        ("changes", ColumnDifference._fields),
        ("kept", ("policy_id", "column", "here", "in_file")),
        ("missing", ("policy_id",)),
    )

    def __init__(self, source: Input, report: ImportReport) -> None:
        super().__init__()
        self._report = report
        self._files = {name: report_file(self, source, name, columns) for name, columns in self._FILES if source.out}

    def add(self, changes: Sequence[ColumnDifference], kept: Sequence[ColumnDifference]) -> None:
        report = self._report
        report.changes_by_column.update(each.column for each in changes)
        report.changes += changes[: LISTED_AT_MOST - len(report.changes)]
        report.kept.update(each.column for each in kept)
        if self._files:
            self._files["changes"].write(changes)
            self._files["kept"].write(kept)

    def add_missing(self, policy_id: str) -> None:
        self._report.missing_count += 1
        if len(self._report.missing) < LISTED_AT_MOST:
            self._report.missing.append(policy_id)
        if self._files:
            self._files["missing"].write([[policy_id]])

    @classmethod
    def remove_files(cls, source: Input) -> None:
        """An import that was refused changed nothing, so it leaves no list of changes."""
        for name, _ in cls._FILES if source.out else ():
            if (
                source.out
                and (path := source.out / f"{name}.csv").is_file()
                and path.resolve() != (source.file or source.out).resolve()
            ):
                path.unlink()
