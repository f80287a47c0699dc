"""A dry run: the real run without the commit."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import date

from engine.anniversary.book import Book, read_state
from engine.anniversary.policy import PolicyState
from engine.anniversary.rules.adoption import check_fit, redated_policies
from engine.anniversary.runs.execution.chunk import ChunkReport, ChunkTask, DryRun, Lapses
from engine.anniversary.runs.execution.day import Runner
from engine.anniversary.runs.execution.workers import ChunkWorkers
from engine.anniversary.runs.outcome import Outcome, OutcomeSummary
from engine.anniversary.runs.request import RunRequest, Scope, awaited_inputs, not_begun_notes, todays_in_scope
from engine.anniversary.runs.tally import RunSummary, Tally
from engine.anniversary.steps.table_reads import ValueKey
from engine.progress import RunControl
from engine.store.clock import now

_ASSUMED = "Future dates assume that every premium gets paid, and count no receipts beyond those loaded."

_STAND_INS_NAMED = 6

Checksums = dict[date, dict[str, int]]


def preview(
    book: Book,
    request: RunRequest,
    control: RunControl | None = None,
    *,
    readers: Sequence[Callable[[Sequence[Outcome]], None]] = (),
    checksums: Checksums | None = None,
    briefs: list[OutcomeSummary] | None = None,
) -> RunSummary:
    """Makes a dry run of the request and returns its summary.

    Hands each chunk's outcomes to the `readers`, and fills `checksums` and `briefs` if they are given.
    """
    started, control = time.monotonic(), control or RunControl()
    book.rules.check()
    with book.db.reading(dated=True) as connection:
        todays = todays_in_scope(book, connection, request, now(connection))
        check_fit(book, connection)
        in_force = read_state(connection).rules
        awaited = awaited_inputs(book, connection, request, todays)
        # Rules that are not yet in force may put a notice or a lapse on another date than the stored one.
        carried = {row.policy_id: row.state for row in redated_policies(book, connection, through=request.last)}
    # A range that could be launched now is previewed as it would be launched: without the zones that are behind.
    launchable = request.last <= max(todays.values())
    notes = not_begun_notes(request, todays) if launchable else [_ASSUMED]
    if awaited and launchable:
        notes.append(f"A real run would wait for {'; '.join(awaited)}.")
    if in_force not in (None, book.rules.fingerprint):
        notes.append("These rules differ from those in force; `vade rules show` lists how.")
    dry_run = DryRun(request.first, request.last, todays, keep_outcomes=bool(readers), keep_briefs=briefs is not None)
    carried_on: dict[str, PolicyState] = {}
    digest, stand_ins = 0, set[ValueKey]()

    def note(report: ChunkReport) -> None:
        nonlocal digest
        digest += sum(report.checksums.values())  # a sum, so that the order of the chunks does not matter
        carried_on.update(report.carried)
        stand_ins.update(report.stand_ins)
        if checksums is not None:
            checksums.setdefault(day, {}).update(report.checksums)
        if briefs is not None:
            briefs.extend(report.briefs)
        for reader in readers:
            reader(report.outcomes)

    with closing(ChunkWorkers(book, control.worker_options)) as workers:
        runner = Runner(book, workers, Tally(), control.goes_on, request.watched_by(control.watcher), note)
        for day in request.days():
            begun = tuple(name for name, today in todays.items() if day <= today or not launchable)
            lapses = Lapses.ALLOWED if request.allow_lapses else Lapses.NOT_JUDGED
            runner.run(
                ChunkTask(
                    day, lapses=lapses, status_is_settled=request.status_is_settled, dry_run=dry_run, carried=carried
                ),
                Scope(request.policy_ids, begun, max(todays.values())),
            )
            carried.update(carried_on)
            carried_on.clear()
    notes += _about_stand_ins(stand_ins)
    stopped = None if control.goes_on() else "The dry run was stopped before its end."
    seconds = time.monotonic() - started
    summary = runner.tally.summary(request.first, request.last, notes, seconds, f"{digest % 2**64:016x}", stopped)
    return replace(summary, launchable=launchable)


def _about_stand_ins(keys: set[ValueKey]) -> Iterator[str]:
    for table in sorted({key.table for key in keys}):
        theirs = [f"{key.name} of {key.day}" for key in sorted(keys) if key.table == table]
        more = f" and {len(theirs) - _STAND_INS_NAMED:,} more" if theirs[_STAND_INS_NAMED:] else ""
        named = ", ".join(theirs[:_STAND_INS_NAMED]) + more
        yield f"Where {table} has no value for a day, this estimate uses the latest known: {named}."
