"""The work that goes on while the operator looks at something else: this console's own, and everyone else's."""

import socket
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from textual.app import App

from console.session import BackgroundTask, Session
from engine.anniversary.job import AnniversaryJob
from engine.command import Command
from engine.errors import Unavailable, VadeError, explain_os_error
from engine.logbook.bulletins import Bulletin, posted
from engine.logbook.runs import PastRun, under_way
from engine.oversight.commands import PauseJob, StopPreview, StopWork
from engine.progress import PREVIEW, Doing, Progress, RunControl, WorkerOptions, WorkKind
from screens.actions import Form
from screens.activity import Activity
from screens.commands import form_for
from screens.host import host_of
from screens.messages import ConsoleMessage
from screens.widgets.fetcher import Fetcher

Said = ConsoleMessage | str | None

_SETTLED = ("done", "failed", "waiting", "held")
_WHAT_STANDS = "It stops after the work in hand commits. Nothing is lost: the rest stays owed until it is run."


class Background:
    def __init__(self, app: App[None], session: Session, on_change: Callable[[bool], object]) -> None:
        """`on_change` is told whether some work has begun or ended elsewhere, or else has only moved on."""
        self._app, self._host, self._session, self._on_change = app, host_of(app), session, on_change
        self._recorded: list[PastRun] = []
        self._posted: list[Bulletin] = []
        self._fetcher = Fetcher(app, lambda _: self._arrived(([], [])))

    def start(
        self,
        doing: Doing,
        work: Callable[[RunControl], Said],
        on_progress: Callable[[Progress], object],
        on_end: Callable[[Said, VadeError | None], object],
        on_bug: Callable[[Exception], object],
    ) -> Callable[[], None]:
        """Does `work` in a thread, and calls the rest on the UI's. Returns the way to stop it."""
        task = BackgroundTask(doing)

        def watch(progress: Progress) -> None:
            task.note(progress)
            self._app.call_later(lambda: on_progress(progress))

        def ended(said: Said, error: VadeError | None) -> None:
            self._session.tasks.remove(task)
            self._recorded = [run for run in self._recorded if not _is_record_of(task, run)]
            on_end(said, error)

        def run() -> None:
            control = RunControl(WorkerOptions(beside_console=True), watch, lambda: not task.stop.is_set())
            ending: Callable[[], object]
            try:
                ending = partial(ended, work(control), None)
            except VadeError as error:
                ending = partial(ended, None, error)
            except OSError as error:
                ending = partial(ended, None, Unavailable(explain_os_error(error)))
            except Exception as error:  # noqa: BLE001 (our own bug, which ends the app like any other)
                ending = partial(on_bug, error)
            self._app.call_later(ending)

        task.thread = threading.Thread(target=run, name="vade-action")
        self._session.tasks.append(task)
        task.thread.start()
        self._on_change(False)
        return task.stop.set

    def look(self) -> None:
        db = self._session.installation.db
        self._fetcher.poll(lambda: (under_way(db), posted(db)), self._arrived)
        if self._session.tasks:
            self._on_change(False)

    def activities(self) -> list[Activity]:
        tasks = [task for task in self._session.tasks if task.doing.is_long or task.progress]
        others = [run for run in self._recorded if not any(_is_record_of(task, run) for task in tasks)]
        untold = [run for run in others if not any(_is_about(each.doing, run) for each in self._posted)]
        return [*map(self._of_task, tasks), *map(self._of_bulletin, self._posted), *map(self._of_record, untold)]

    def what_quitting_means(self) -> list[str]:
        """It is empty if nothing would be cut short or waited for."""
        going = [task.doing for task in self._session.tasks if task.doing.kind != PREVIEW]
        if self._session.engine:
            going += [_doing(run) for run in self._recorded if run.by_engine and run.host == socket.gethostname()]
        endings = {_WHAT_STANDS if each.kind == WorkKind.RUN else "It is finished first." for each in going}
        return [*(f"Still going: {each}." for each in going), *sorted(endings)]

    def _arrived(self, found: tuple[list[PastRun], list[Bulletin]]) -> None:
        was_busy, is_busy = bool(self._recorded or self._posted), any(found)
        self._recorded, self._posted = found
        if was_busy or is_busy:
            is_ours = bool(self._session.tasks)  # whose ending refreshes the screen anyway
            self._on_change(was_busy != is_busy and not is_ours)

    def _of_task(self, task: BackgroundTask) -> Activity:
        stop: Callable[[], object] | None = None
        if task.doing.kind == PREVIEW:
            stop = task.stop.set
        elif task.doing.kind == WorkKind.RUN:
            title, said = f"Stop the {task.doing}", [_WHAT_STANDS]
            form = Form(
                title, "Stop", None, lambda *_: "", lambda _: said, writes=False, then=lambda _: task.stop.set()
            )
            stop = partial(self._host.ask, form)
        elif run := next((run for run in self._recorded if _is_record_of(task, run)), None):
            stop = self._of_record(run).stop
        return Activity(
            doing=task.doing,
            progress=task.progress,
            seconds=time.monotonic() - task.phase_began,
            stop=None if task.stop.is_set() else stop,
        )

    def _of_bulletin(self, told: Bulletin) -> Activity:
        if run := next((run for run in self._recorded if _is_about(told.doing, run)), None):
            doing = told.doing if told.doing.first else _doing(run)
            return replace(self._of_record(run), doing=doing, progress=told.progress, seconds=told.seconds)
        stop = self._asking(StopPreview(id=told.token)) if told.doing.kind == PREVIEW else None
        return Activity(
            doing=told.doing, by=told.by or "elsewhere", progress=told.progress, seconds=told.seconds, stop=stop
        )

    def _asking(self, command: Command[Any]) -> Callable[[], object] | None:
        return None if self._session.read_only else lambda: self._host.ask(form_for(self._host, command))

    def _of_record(self, run: PastRun) -> Activity:
        counts = run.counts
        settled = sum(counts.get(name, 0) for name in _SETTLED)
        progress = Progress("", settled, counts["due"], day=run.effective_date, failed=counts["failed"])
        # An engine would take a stopped run up again at once.
        command = PauseJob(job=AnniversaryJob.name) if run.by_engine else StopWork(id=run.id)
        return Activity(
            doing=_doing(run),
            by=f"{'engine' if run.by_engine else run.actor} on {run.host}",
            progress=progress if counts["due"] else None,
            seconds=run.seconds,
            stop=self._asking(command),
        )


def _doing(run: PastRun) -> Doing:
    if run.kind in (WorkKind.RUN, WorkKind.REVERSAL):
        return Doing(run.kind, run.effective_date)
    return Doing(run.kind, subject=run.subject)


def _is_record_of(task: BackgroundTask, run: PastRun) -> bool:
    return run.host == socket.gethostname() and _is_about(task.doing, run)


def _is_about(doing: Doing, run: PastRun) -> bool:
    is_same_day = doing.first is None or (run.effective_date and doing.covers(run.effective_date))
    return bool(not run.by_engine and run.kind == doing.kind and is_same_day)
