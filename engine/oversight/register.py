"""Keeping the register of incidents in step with `vade status`.

An engine does so every few seconds. So that none is needed, `status` and every command that writes do so too.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import Connection, Row, func, select, text

from engine import jsontext
from engine.audit import ENGINE_PREFIX, audit
from engine.clock.walltime import utc_text
from engine.command import Remedy
from engine.errors import Asked, VadeError
from engine.job import BaseInstallation
from engine.logbook.incidents import OPEN, incidents, open_incident
from engine.oversight import clocks
from engine.oversight.status import NO_ENGINE, StatusReport, status
from engine.scheduler.attention import Attention
from engine.scheduler.engine import Worker, WorkerContext
from engine.store.clock import NOW, now
from engine.store.database import Database
from engine.store.locks import enter_gate
from engine.text import printable

_SOONEST_SECONDS, _LATEST_SECONDS = 5, 30
_COMMANDS_KEPT = 20
_ENTRIES_SEARCHED = 2000
_MEND_NOTHING = ("ack", "approvals request")

_Stored = Row[*tuple[Any, ...]]


class Registrar(Worker):
    name, dated = "incidents", False

    def __init__(self, installation: BaseInstallation) -> None:
        self._installation = installation

    def perform(self, worker_context: WorkerContext) -> None:
        began = time.thread_time()
        keep_up(self._installation.db, status(self._installation, for_an_engine=True))
        # On a large book a look costs more, and it is never to take over a hundredth of the engine's time.
        self.every_seconds = min(max(100 * (time.thread_time() - began), _SOONEST_SECONDS), _LATEST_SECONDS)


@contextmanager
def watching(installation: BaseInstallation, *, is_urgent: bool) -> Iterator[None]:
    """Registers what is wrong before a command and after it, and credits the command with what it clears.

    The register never keeps a command from its work: what cannot be noted now is noted at the next look.
    """
    db, last_entry = installation.db, None
    with suppress(VadeError):
        with db.reading() as connection:
            before = connection.scalar(select(func.max(audit.c.id)))
        if not is_urgent:
            keep_up(db, status(installation))
        last_entry = None if is_urgent else before or 0
    try:
        yield
    except Asked:
        _look_again(installation, None)
        raise
    _look_again(installation, last_entry)


def _look_again(installation: BaseInstallation, last_entry: int | None) -> None:
    with suppress(VadeError):
        keep_up(installation.db, status(installation), entries_after=last_entry)


def is_behind(db: Database, found: StatusReport) -> bool:
    with db.reading() as connection:
        return any(_changes(connection, found))


def keep_up(db: Database, found: StatusReport, *, entries_after: int | None = None) -> None:
    """Opens an incident for each new item, and clears those whose items have gone.

    The audit entries after `entries_after` are of a command that has just ended, and so has cleared them.
    """
    if not is_behind(db, found):
        return
    with db.writing(dated=False) as connection:
        enter_gate(connection, "incidents", alone=True)
        new, grown, gone = _changes(connection, found)
        for item in new:
            open_incident(
                connection, item, found.now, item.remedy.command.words if isinstance(item.remedy, Remedy) else None
            )
        for row, item in grown:
            larger = {"summary": printable(item.summary), "count": item.count}
            connection.execute(incidents.update().where(incidents.c.id == row.id).values(larger))
        for row in gone:
            mended_by = jsontext.dumps(_commands_that_mended(connection, row, entries_after))
            cleared = {"cleared_at": max(found.now, row.opened_at), "mended_by": mended_by}
            connection.execute(incidents.update().where(incidents.c.id == row.id).values(cleared))


def _changes(
    connection: Connection, found: StatusReport
) -> tuple[list[Attention], list[tuple[_Stored, Attention]], list[_Stored]]:
    """The items that are new, those that have grown, and the incidents that have cleared.

    Someone else may have registered a later look, which then stands.
    """
    items = {item.id: item for item in (*found.attention, *found.acknowledged)}
    standing = {row.item: row for row in connection.execute(select(incidents).where(text(OPEN)))}
    later = incidents.c.cleared_at > found.now, incidents.c.cleared_at <= select(NOW).scalar_subquery()
    cleared_since = set(connection.scalars(select(incidents.c.item).where(*later)))
    new = [item for key, item in items.items() if key not in standing and key not in cleared_since]
    grown = [
        (row, items[key]) for key, row in standing.items() if key in items and items[key].count > row._asdict()["count"]
    ]
    # While the clock is in doubt, an item may be missing from the list without having cleared.
    if any(item.kind in (clocks.DISAGREES, clocks.LEAPT) for item in items.values()):
        return new, grown, []
    instant = now(connection)
    gone = [
        row
        for key, row in standing.items()
        if key not in items and not found.now < row.opened_at <= instant and not _may_be_hidden(row, found)
    ]
    return new, grown, gone


def _may_be_hidden(incident: _Stored, found: StatusReport) -> bool:
    """Whether an item may be off the list without having cleared. A date's is, while a run has that date in hand."""
    if incident.item == NO_ENGINE:
        return not found.engines
    at_work = (job.job for job in found.jobs if job.progress is not None)
    return incident.effective_date is not None and any(name.startswith(incident.job) for name in at_work)


def _commands_that_mended(connection: Connection, incident: _Stored, entries_after: int | None) -> list[str]:
    """The commands since it opened that `status` advised, that name its subject or date, or that saw it clear."""
    names = {str(each) for each in (incident.subject, incident.effective_date) if each}
    latest = select(audit).order_by(audit.c.id.desc()).limit(_ENTRIES_SEARCHED)
    found = []
    for entry in connection.execute(latest).all():
        is_last_command = entries_after is not None and entry.id > entries_after
        if entry.at < incident.opened_at and not is_last_command:
            break
        if entry.action in _MEND_NOTHING or entry.actor.startswith(ENGINE_PREFIX):
            continue
        is_named = any(f" {name} " in f" {entry.subject} " for name in names)
        if is_last_command or is_named or (entry.action == incident.remedy_words and not incident.subject):
            why = f": {entry.reason}" if entry.reason else ""
            found.append(f"{utc_text(entry.at)} {entry.action} {entry.subject[:100]}, by {entry.actor}{why}")
    return found[:_COMMANDS_KEPT][::-1]
