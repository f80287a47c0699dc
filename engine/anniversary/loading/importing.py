"""Loading a policy file: every row is checked and staged first, then all of them load in one transaction."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from datetime import date
from typing import Any

from sqlalchemy import Connection

from engine import audit
from engine.anniversary.book import Book, read_policies, read_state, read_versions
from engine.anniversary.loading import feeds
from engine.anniversary.loading.import_check import ImportCheck, Known, Staged
from engine.anniversary.loading.import_report import LISTED_AT_MOST, DifferenceReport, ImportReport
from engine.anniversary.loading.inputs import Input, open_input, refuse_future, rejected_rows
from engine.anniversary.loading.overtaken import OvertakenColumns, note_columns
from engine.anniversary.loading.unchanged import LISTED, Listed
from engine.anniversary.policies import columns, contradictions
from engine.anniversary.policies.amendment import write_amendments
from engine.anniversary.policies.contradictions import Contradiction, ContradictionKind
from engine.anniversary.policies.paid_to import record_payments
from engine.anniversary.policies.search import index_names
from engine.anniversary.policy import LIVE, PolicyRow
from engine.anniversary.rules.adoption import ensure_in_force, use_rules
from engine.anniversary.tables import holder_names, policies
from engine.calendars.todays import posting_date
from engine.config.anniversary import DailyInput
from engine.errors import Refusal, VadeError
from engine.guarded import Guarded
from engine.progress import Progress, Watcher, unwatched
from engine.store import bulk
from engine.tabular.faults import Fault
from engine.tabular.spool import Spool
from engine.tabular.table import Table
from engine.text import printable

_Loader = Callable[[Book, Connection, list[Any], ImportReport], None]

_NAME_AT = PolicyRow._fields.index("search_name")
_SET_BY_THE_LOAD = [
    PolicyRow._fields.index(name) for name in ("paid_known_at_version", "entered_at_version", "entered_on")
]


def import_policies(
    book: Book,
    source: Input,
    as_of: date,
    actor: audit.Actor,
    *,
    correction: bool = False,
    complete: bool = False,
    may_be_empty: bool = False,
    dry_run: bool = False,
    watcher: Watcher = unwatched,
) -> ImportReport:
    refuse_future(book, as_of, "Give $as_of the day on which the file was true.")
    book.rules.check()

    def attempt(table: Table, listed_twice: Collection[str], adopted: str | None = None) -> ImportReport:
        ours = {*columns.LAYOUT.columns, *(column for plan in book.rules.plans.values() for column in plan.columns)}
        others = [column for column in table.columns if column not in ours]
        report = ImportReport(table.name, as_of, dry_run, others)
        report.adopted, report.headings = adopted, table.headings
        with closing(Spool[Staged]()) as spool, DifferenceReport(source, report) as differences:
            check = ImportCheck(
                book, table, spool, report, differences, correction=correction, listed_twice=listed_twice
            )
            check.run(watcher)
            if not (source.skip_bad and report.rows):
                table.faults.refuse_if_any()
            if not (report.rows or may_be_empty):
                advice = "If nothing has changed, add $no_changes."
                raise Refusal("empty_file", f"{table.name} has a header and no policies.", advice=advice)
            # Neither of two rows for one policy can be believed, and the first has been counted already. And new rules,
            # which only a good file may bring in, can date anew the policies that it was checked against.
            if not check.duplicates and (dry_run or not (adopted := ensure_in_force(book, actor))):
                if complete:
                    check.find_missing(source)
                report.rejected = rejected_rows(table.faults.found[:LISTED_AT_MOST])
                if not dry_run:
                    if report.changes_by_column.keys() & columns.CONTRACT:  # these can only ever be corrected
                        actor.require(Guarded.CORRECTION)
                    _load_all(
                        book,
                        spool,
                        source,
                        table,
                        list(map(feeds.BookPart._make, check.parts)),
                        report,
                        actor,
                        watcher,
                        correction=correction,
                    )
                return report
        table.faults.found.clear()
        return attempt(table, check.duplicates or listed_twice, adopted)

    try:
        with open_input(book, source, columns.LAYOUT, may_be_empty=may_be_empty) as table:
            return attempt(table, ())
    except VadeError:
        DifferenceReport.remove_files(source)
        raise


def _load_all(
    book: Book,
    spool: Spool[Staged],
    source: Input,
    table: Table,
    parts: Collection[feeds.BookPart],
    report: ImportReport,
    actor: audit.Actor,
    watcher: Watcher,
    *,
    correction: bool,
) -> None:
    with book.changing() as connection:
        use_rules(book, connection, actor)
        version, loaded = feeds.next_version(connection), 0
        for load, batch in _batches_of_a_kind(spool):
            load(book, connection, batch, report)
            loaded += len(batch)
            watcher(Progress("Loading", loaded, report.rows))
        for some in bulk.batches(table.faults.found):
            _hold(connection, some, table.columns, report)
        note_columns(connection, {part.jurisdiction for part in parts}, table.columns, report.as_of)
        for part in parts:
            feeds.note_part(connection, part)
        if not correction:  # a file of corrections is not the day's book
            covered = feeds.covered_parts(book, source, {part.jurisdiction for part in parts})
            feeds.record_feed(connection, DailyInput.BOOK, covered, version, report.as_of)
        if report.new > bulk.BATCH_ROWS:
            bulk.refresh_statistics(connection, policies)
            bulk.refresh_statistics(connection, holder_names)
        counts = {"as_of": report.as_of, "new": report.new, "changed": report.changed, "skipped": report.skipped}
        audit.record(
            connection, actor, "policy import", report.file, **counts, totals=report.totals, correction=correction
        )


def _batches_of_a_kind(spool: Spool[Staged]) -> Iterator[tuple[_Loader, list[Any]]]:
    """Sorts the staged rows into full batches of new, unchanged and amended policies, each with what loads it."""
    waiting = defaultdict[_Loader, list[Any]](list)
    for each in filter(None, spool):
        load = _amend if isinstance(each, Known) else _mark_listed if len(each) == len(LISTED) else _add
        waiting[load].append(each)
        if len(waiting[load]) == bulk.BATCH_ROWS:
            yield load, waiting.pop(load)
    yield from waiting.items()


def _add(book: Book, connection: Connection, batch: list[tuple[Any, ...]], report: ImportReport) -> None:
    _require_as_checked(not read_versions(connection, [row[0] for row in batch], lock=True))
    state, new = read_state(connection), list(map(list, batch))
    of_the_load = state.version, state.version, posting_date(report.as_of, state.closed_through)
    for place, value in zip(_SET_BY_THE_LOAD, of_the_load, strict=True):
        for row in new:
            row[place] = value
    bulk.insert(connection, policies, PolicyRow._fields, list(map(tuple, new)))
    index_names(connection, ((row[0], "", row[_NAME_AT]) for row in new))


def _mark_listed(book: Book, connection: Connection, batch: list[Listed], report: ImportReport) -> None:
    _require_as_checked(bulk.update(connection, policies, LISTED, batch, key_columns=2) == len(batch))


def _amend(book: Book, connection: Connection, batch: list[Known], report: ImportReport) -> None:
    amendments = [each.amendment for each in batch if each.amendment]
    expected = {each.row.policy_id: each.row.version for each in amendments}
    _require_as_checked(read_versions(connection, expected, lock=True) == expected)
    write_amendments(book, connection, amendments)
    payments = [each.payment for each in amendments if each.payment]
    report.after_lapse += record_payments(book.rules, connection, payments, report.file, report.as_of)
    contradictions.resolve(connection, [resolved for each in batch for resolved in each.resolved])
    contradictions.add(connection, [raised for each in batch for raised in each.raised])


def _require_as_checked(is_as_checked: bool) -> None:
    if not is_as_checked:
        raise Refusal(
            "changed_meanwhile",
            "Policies in the file changed while it was being checked. Nothing was loaded; import it again.",
        )


def _hold(connection: Connection, faults: Sequence[Fault], in_file: Sequence[str], report: ImportReport) -> None:
    """Holds the live policies whose rows were skipped, since the book may be out of date about them."""
    rows = read_policies(connection, {each.ids.get("policy_id", "") for each in faults})
    overtaken = OvertakenColumns(connection, in_file, report.as_of)
    held = [
        Contradiction(
            policy_id=row.policy_id,
            kind=ContradictionKind.BAD_ROW.value,
            said=printable(each.text),
            source=report.file,
            as_of=report.as_of,
            holds=True,
            subject=each.column if each.column and each.column not in overtaken.of(row) else "",
        )
        for each in faults
        if (row := rows.get(each.ids.get("policy_id", "")))
        and row.status in LIVE
        and not overtaken.of(row).issuperset(in_file)
    ]
    contradictions.add(connection, list({(each.policy_id, each.subject): each for each in held}.values()))
