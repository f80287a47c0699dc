"""An operator's run. A recovery is this same run with a past date."""

import time
from contextlib import closing
from dataclasses import replace
from datetime import date

from engine import audit
from engine.anniversary.book import JOB, Book
from engine.anniversary.owed import job_name
from engine.anniversary.rules.adoption import use_rules
from engine.anniversary.runs.execution.chunk import ChunkTask, Lapses
from engine.anniversary.runs.execution.day import Runner
from engine.anniversary.runs.execution.workers import ChunkWorkers
from engine.anniversary.runs.previews.preview import Checksums, preview
from engine.anniversary.runs.queries.live import ProgressReporter
from engine.anniversary.runs.request import RunRequest, Scope, awaited_inputs, not_begun_notes, todays_in_scope
from engine.anniversary.runs.tally import RunSummary, Tally
from engine.errors import Refusal, VadeError
from engine.progress import Progress, RunControl
from engine.scheduler import occurrences, pauses
from engine.store.clock import now


def launch(
    book: Book,
    request: RunRequest,
    actor: audit.Actor,
    control: RunControl | None = None,
    *,
    expect: str | None = None,
) -> RunSummary:
    started, control = time.monotonic(), control or RunControl()
    if request.allow_lapses and not actor.reason:
        raise Refusal("needs_reason", advice="Letting held lapses through needs a $reason.")
    with book.db.reading(dated=True) as connection:
        todays = todays_in_scope(book, connection, request, now(connection))
        awaited = awaited_inputs(book, connection, request, todays)
    if request.last > max(todays.values()):
        where = ", ".join(f"{today} in {name}" for name, today in todays.items())
        raise Refusal(
            "future_date",
            f"{request.last} is in the future: it is {where}.",
            advice="Add $dry_run to preview it.",
            today=max(todays.values()),
        )
    if awaited and not request.without_inputs:
        raise Refusal(
            "inputs_awaited",
            f"The run waits for {'; '.join(awaited)}.",
            advice="Load that first, or add $without_inputs and a $reason.",
            awaited=awaited,
        )
    book.rules.check()
    previewed = {} if expect is None else _previewed(book, request, control, expect)
    with book.changing() as connection:
        use_rules(book, connection, actor)
        subject = " ".join([*dict.fromkeys([str(request.first), str(request.last)]), *request.policy_ids])
        audit.record(
            connection, actor, "run", subject, allow_lapses=request.allow_lapses, expect=expect, without=awaited
        )
        paused_before = pauses.paused(connection).get(JOB)
    notes = not_begun_notes(request, todays)
    if paused_before:
        notes = [*notes, "The engine's anniversary job is paused."]
    stopped = None

    def goes_on() -> bool:
        # Under a pause an operator may still run by hand. It takes a new pause to stop that.
        nonlocal stopped
        with book.db.reading() as connection:
            pause = pauses.paused(connection).get(JOB)
        if pause and pause != paused_before:
            stopped = f"{pause.actor} paused the job: {pause.reason}"
        elif not control.goes_on():
            stopped = "It was stopped on request."
        return stopped is None

    tally, lapses = Tally(), Lapses.ALLOWED if request.allow_lapses else Lapses.NOT_JUDGED
    try:
        with closing(ChunkWorkers(book, control.worker_options)) as workers:
            runner = Runner(book, workers, tally, goes_on, control.watcher)
            for day in request.days():
                scope = Scope(request.policy_ids, tuple(name for name, today in todays.items() if day <= today))
                task = ChunkTask(
                    day,
                    lapses=lapses,
                    must_match_preview=expect is not None,
                    previewed=previewed.get(day, {}),
                )
                run_with_progress(runner, task, scope, actor)
                if stopped:
                    break
                if not request.policy_ids:
                    _finish_occurrences(book, scope.jurisdictions, day)
    except VadeError as error:
        stopped = str(error)
    return tally.summary(request.first, request.last, notes, time.monotonic() - started, None, stopped)


def run_with_progress(runner: Runner, task: ChunkTask, scope: Scope, actor: audit.Actor) -> None:
    """Runs one date, with its progress in the database for others to watch."""
    jurisdiction = scope.jurisdictions[0] if len(scope.jurisdictions) == 1 else None
    with closing(ProgressReporter(runner.book.db, task.day, jurisdiction, actor.name)) as reporter:

        def watcher(progress: Progress) -> None:
            reporter.show(progress)
            runner.watcher(progress)

        replace(runner, watcher=watcher).run(task, scope)


def _finish_occurrences(book: Book, jurisdictions: tuple[str, ...], day: date) -> None:
    with book.db.reading() as connection:
        owed = [each for name in jurisdictions for each in occurrences.owed(connection, job_name(name))]
    if ids := [each.id for each in owed if each.firing.wall.date() == day]:
        with book.db.writing() as connection:
            occurrences.mark_finished(connection, ids)


def _previewed(book: Book, request: RunRequest, control: RunControl, expect: str) -> Checksums:
    checksums: Checksums = {}
    watcher = control.watcher
    checking = replace(control, watcher=lambda each: watcher(replace(each, label=f"Checking {each.label}")))
    found = preview(book, request, checking, checksums=checksums)
    if found.stopped:
        raise Refusal("stopped", "It was stopped while the digest was being checked. Nothing was run.")
    if found.digest != expect.strip().lower():
        raise Refusal(
            "digest_differs",
            f"The outcome is no longer the previewed one: its digest is {found.digest}, not {expect}. "
            "A policy, a payment, the rules or a period has changed. Nothing was run; preview it again.",
            digest=found.digest,
        )
    return checksums
