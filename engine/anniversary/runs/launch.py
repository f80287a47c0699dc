"""An operator's run. A recovery is this same run with a past date."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from datetime import date, datetime

from engine import audit
from engine.anniversary.book import JOB, Book, read_state
from engine.anniversary.event import EventState
from engine.anniversary.owed import job_name, scheduled_instant
from engine.anniversary.rules.adoption import adopt_or_refuse, may_adopt_in_passing, not_in_force
from engine.anniversary.runs.execution.chunk import ChunkTask, Lapses
from engine.anniversary.runs.execution.day import Runner
from engine.anniversary.runs.execution.workers import ChunkWorkers
from engine.anniversary.runs.previews.preview import Checksums, preview
from engine.anniversary.runs.queries.live import ProgressReporter
from engine.anniversary.runs.request import RunRequest, Scope, awaited_inputs, not_begun_notes, todays_in_scope
from engine.anniversary.runs.tally import RunSummary, Tally
from engine.errors import Refusal, Unavailable, VadeError
from engine.logbook.nights import oddities
from engine.logbook.runs import STOPPED_ON_REQUEST, RunRecord
from engine.progress import HistoryHeading, Progress, RunControl, WorkKind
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
    todays, awaited = check_launch(book, request)
    previewed = {} if expect is None else previewed_as(book, request, control, expect)[1]
    with book.changing() as connection:
        adopted = adopt_or_refuse(book, connection, actor)
        subject = " ".join([*dict.fromkeys([str(request.first), str(request.last)]), *request.policy_ids])
        audit.record(
            connection, actor, "run", subject, allow_lapses=request.allow_lapses, expect=expect, without=awaited
        )
        paused_before, launched_at = pauses.paused(connection).get(JOB), now(connection)
    notes = [*filter(None, [adopted]), *not_begun_notes(request, todays)]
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
            stopped = STOPPED_ON_REQUEST
        return stopped is None

    def why_stopped() -> str | None:
        return stopped

    tally, lapses = Tally(), Lapses.ALLOWED if request.allow_lapses else Lapses.NOT_JUDGED
    try:
        with closing(ChunkWorkers(book, control.worker_options)) as workers:
            runner = Runner(book, workers, tally, goes_on, request.watched_by(control.watcher))
            for day in request.days():
                scope = Scope(request.policy_ids, tuple(name for name, today in todays.items() if day <= today))
                task = ChunkTask(
                    day,
                    lapses=lapses,
                    must_match_preview=expect is not None,
                    previewed=previewed.get(day, {}),
                )
                if run_with_progress(
                    runner, task, scope, actor, why_stopped, is_expected=request.first == request.last
                ):
                    stopped = STOPPED_ON_REQUEST
                if stopped:
                    break
                if not request.policy_ids:
                    _finish_occurrences(book, scope.jurisdictions, day, launched_at)
    except VadeError as error:
        stopped = str(error)
    if not request.policy_ids:
        with suppress(Unavailable), book.db.reading() as connection:
            odd = oddities(book.db, connection, list(request.days()))
            notes += (f"{day} is an odd night: {'; '.join(said)}." for day, said in sorted(odd.items()))
    return tally.summary(request.first, request.last, notes, time.monotonic() - started, None, stopped)


def check_launch(book: Book, request: RunRequest) -> tuple[dict[str, date], list[str]]:
    """Refuses a run that may not start. Returns each jurisdiction's today, and the inputs that it goes without."""
    with book.db.reading(dated=True) as connection:
        todays = todays_in_scope(book, connection, request, now(connection))
        awaited = awaited_inputs(book, connection, request, todays)
        if read_state(connection).rules != book.rules.fingerprint and not may_adopt_in_passing(book, connection):
            raise not_in_force(book, connection)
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
    return todays, awaited


def run_with_progress(
    runner: Runner,
    task: ChunkTask,
    scope: Scope,
    actor: audit.Actor,
    why_stopped: Callable[[], str | None],
    *,
    is_expected: bool,
) -> bool:
    """Runs one date, with its progress in the database for others to watch, and its record in the history of runs.

    A date with nobody due is recorded only if its run `is_expected`. Nor is an engine's retry that changes nothing.
    Returns whether someone has asked, through that record, for it to stop.
    """
    book, tally = runner.book, Tally()
    jurisdiction = scope.jurisdictions[0] if len(scope.jurisdictions) == 1 else None
    work = HistoryHeading(
        kind=WorkKind.RUN,
        day=task.day,
        jurisdiction=jurisdiction,
        subject=" ".join(scope.policy_ids[:100]) or None,
        due_at=scheduled_instant(book, scope.jurisdictions, task.day),
    )
    entry = RunRecord(book.db, actor)

    def watcher(progress: Progress) -> None:
        entry.figures = tally.figures(due=progress.total)
        entry.note_progress() if entry.has_begun else entry.begin(work)  # not sooner: its lock rules out a fork
        reporter.show(progress)
        runner.watcher(progress)

    def goes_on() -> bool:
        return not entry.is_asked_to_stop() and runner.goes_on()

    try:
        with closing(ProgressReporter(book.db, task.day, jurisdiction, actor)) as reporter:
            replace(runner, tally=tally, watcher=watcher, goes_on=goes_on).run(task, scope)
        entry.figures = tally.figures()
        if is_expected and not entry.has_begun:
            entry.begin(work)
        if (
            task.automatic
            and not (is_expected or tally.states[EventState.DONE])
            and (scope.policy_ids or not tally.states)
        ):
            entry.forget()
        else:
            why = STOPPED_ON_REQUEST if entry.is_asked_to_stop() else why_stopped() or "It was stopped."
            entry.end(why if tally.not_reached else None)
    except VadeError as error:
        entry.figures = tally.figures()
        entry.end(str(error))
        raise
    finally:
        entry.let_go()
        runner.tally.merge(tally)
    return entry.is_asked_to_stop(afresh=True)  # whoever asked while this date was running is still asking


def _finish_occurrences(book: Book, jurisdictions: tuple[str, ...], day: date, launched_at: datetime) -> None:
    """Notes that an operator has run a night that the engine still owed."""
    with book.db.reading() as connection:
        owed = [each for name in jurisdictions for each in occurrences.owed(connection, job_name(name))]
    if ids := [each.id for each in owed if each.firing.wall.date() == day]:
        with book.db.writing() as connection:
            occurrences.mark_started(connection, ids, launched_at)
            occurrences.mark_finished(connection, ids)


def previewed_as(
    book: Book, request: RunRequest, control: RunControl, expect: str | None
) -> tuple[RunSummary, Checksums]:
    """Makes a dry run, and refuses if it is not the one with the digest `expect`."""
    checksums: Checksums = {}
    watcher = control.watcher
    checking = replace(control, watcher=lambda each: watcher(replace(each, label=f"Checking {each.label}")))
    found = preview(book, request, checking, checksums=checksums)
    if found.stopped:
        raise Refusal("stopped", "It was stopped while the digest was being checked. Nothing was run.")
    if expect is not None and found.digest != expect.strip().lower():
        raise Refusal(
            "digest_differs",
            f"The outcome is no longer the previewed one: its digest is {found.digest}, not {expect}. "
            "A policy, a payment, the rules or a period has changed. Nothing was run; preview it again.",
            digest=found.digest,
        )
    return found, checksums
