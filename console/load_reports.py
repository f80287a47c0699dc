"""What an import, a premium feed or a file of receipts did, in words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from console.output import say, table
from console.reports import describe
from engine.anniversary.commands.loads import ImportPolicies, InputFields, LoadPayments, LoadReceipts
from engine.text import counted

if TYPE_CHECKING:
    from engine.anniversary.loading.import_report import ImportReport
    from engine.anniversary.loading.inputs import RejectedRow
    from engine.anniversary.loading.payments import FeedReport
    from engine.anniversary.loading.receipts import ReceiptsReport

_REJECTED_SHOWN = 100
_CHANGES_SHOWN = 10


@describe.register(LoadPayments)
def _payments(command: LoadPayments, report: FeedReport) -> None:
    say(command.summary(report))
    _rejected(report.rejected, len(report.rejected))
    _ending(
        command, report.covers, report.after_lapse, "paid_to changed after a lapse, conversion, maturity or termination"
    )


@describe.register(LoadReceipts)
def _receipts(command: LoadReceipts, report: ReceiptsReport) -> None:
    say(command.summary(report))
    table(
        ("kind", "currency", "receipts", "amount"),
        ((each.kind, each.currency, each.receipts, each.amount) for each in report.totals),
        "  ",
    )
    _rejected(report.rejected, len(report.rejected))
    _ending(
        command, report.covers, report.after_end + report.before_opening, "receipts that no anniversary will credit"
    )


@describe.register(ImportPolicies)
def _import(command: ImportPolicies, report: ImportReport) -> None:
    say(command.summary(report))
    headings = "product", "currency", "policies", "sum_assured", "premium", "bonus", "opening_reserve"
    rows = ([*(getattr(total, name) for name in headings[:-1]), total.shown_reserve] for total in report.totals)
    table(headings, rows, "  ")
    say(*report.notes)
    if report.other_columns:
        say(f"Other columns, kept for custom steps and letters: {', '.join(report.other_columns)}")
    if report.changes:
        say("Changes: " + ", ".join(f"{count:,} to {name}" for name, count in report.changes_by_column.most_common()))
        table(("policy_id", "column", "old", "new"), report.changes[:_CHANGES_SHOWN], "  ")
    if report.conflicts:
        say(
            f"Needs attention, and not changed ({report.conflict_count:,}):",
            *(f"  {line}" for line in report.conflicts),
            *(() if report.dry_run else ["`vade policy contradictions` has the remedies."]),
        )
    if report.missing:
        more = report.missing_count - len(report.missing)
        say(f"Live, and not in the file: {', '.join(report.missing)}{f' and {more:,} more' if more else ''}")
    if report.rejected:
        say("Skipped. A policy that is in the book is held until a file mends its row:")
        _rejected(report.rejected, report.skipped)
    _ending(command, [], report.after_lapse, "paid_to changed after a lapse, conversion, maturity or termination")


def _rejected(rows: Sequence[RejectedRow], count: int) -> None:
    table(
        ("row", "policy_id", "problem"),
        ((each.row or None, each.policy_id, each.problem) for each in rows[:_REJECTED_SHOWN]),
        "  ",
    )
    if count > _REJECTED_SHOWN:
        say(f"  ... and {count - _REJECTED_SHOWN:,} more; --out DIR lists them all.")


def _ending(command: InputFields, covers: Sequence[str], contradictions: int, what: str) -> None:
    if covers:
        say(f"It is evidence for {', '.join(covers)}.")
    if contradictions:
        say(f"{counted(contradictions, 'contradiction')}: {what}. `vade policy contradictions` has the remedies.")
    if command.out:
        say(f"Its reports are in {command.out}/.")
