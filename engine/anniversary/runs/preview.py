"""A dry run: the real run without the commit."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import date

from engine.anniversary.book import Book, read_state
from engine.anniversary.policy import Standing
from engine.anniversary.rules.adoption import check_fit
from engine.anniversary.runs.chunk import Rehearsal, Report, Task
from engine.anniversary.runs.day import Runner
from engine.anniversary.runs.outcome import Brief, Outcome
from engine.anniversary.runs.request import Request, Scope, not_begun_notes, todays_in_scope
from engine.anniversary.runs.tally import Summary, Tally
from engine.anniversary.runs.workers import Staffing, Workers
from engine.progress import Watcher, unwatched
from engine.store.clock import now

Checksums = dict[date, dict[str, int]]


def always() -> bool:
    return True


@dataclass(frozen=True, slots=True)
class Supervision:
    """How a run is staffed, watched and stopped."""

    staffing: Staffing = field(default_factory=Staffing)
    watcher: Watcher = unwatched
    goes_on: Callable[[], bool] = always


def preview(
    book: Book,
    request: Request,
    supervision: Supervision | None = None,
    *,
    readers: Sequence[Callable[[Sequence[Outcome]], None]] = (),
    checksums: Checksums | None = None,
    briefs: list[Brief] | None = None,
) -> Summary:
    """Hands each chunk's outcomes to the `readers`, and fills `checksums` and `briefs` if they are given."""
    started, supervision = time.monotonic(), supervision or Supervision()
    book.rules.check()
    with book.db.reading(dated=True) as connection:
        todays = todays_in_scope(book, connection, request, now(connection))
        check_fit(book, connection)
        in_force = read_state(connection).rules
    # A range that could be launched now is previewed as it would be launched: without the zones that are behind.
    launchable = request.last <= max(todays.values())
    notes = not_begun_notes(request, todays) if launchable else ["Future dates assume that every premium gets paid."]
    if in_force not in (None, book.rules.fingerprint):
        notes.append("These rules differ from those in force; `vade rules show` lists how.")
    rehearsal = Rehearsal(
        request.first, request.last, todays, keep_outcomes=bool(readers), keep_briefs=briefs is not None
    )
    carried: dict[str, Standing] = {}
    carried_on: dict[str, Standing] = {}
    digest = 0

    def note(report: Report) -> None:
        nonlocal digest
        digest += sum(report.checksums.values())  # a sum, so that the order of the chunks does not matter
        carried_on.update(report.carried)
        if checksums is not None:
            checksums.setdefault(day, {}).update(report.checksums)
        if briefs is not None:
            briefs.extend(report.briefs)
        for reader in readers:
            reader(report.outcomes)

    with closing(Workers(book, supervision.staffing)) as workers:
        runner = Runner(book, workers, Tally(), supervision.goes_on, supervision.watcher, note)
        for day in request.days():
            begun = tuple(name for name, today in todays.items() if day <= today or not launchable)
            holds = dict[str, str]() if request.allow_lapses else None
            runner.run(
                Task(day, lapse_holds=holds, rehearsal=rehearsal, carried=carried), Scope(request.policy_ids, begun)
            )
            carried.update(carried_on)
            carried_on.clear()
    stopped = None if supervision.goes_on() else "The dry run was stopped before its end."
    seconds = time.monotonic() - started
    summary = runner.tally.summary(request.first, request.last, notes, seconds, f"{digest % 2**64:016x}", stopped)
    return replace(summary, launchable=launchable)
