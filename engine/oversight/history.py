"""The logbook and the approvals as lists and exports."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import date

from sqlalchemy import Connection, func, select

from engine import jsontext
from engine.exports import Export, Json, Selection
from engine.job import BaseInstallation
from engine.logbook import incidents
from engine.logbook.nights import with_oddities
from engine.logbook.runs import PastRun, of_kinds, read_runs, run_history
from engine.oversight import lateness
from engine.oversight.approvals import requests
from engine.progress import WorkKind
from engine.scheduler.occurrences import WHOLE_ROWS, occurrences
from engine.store import bulk
from engine.store.clock import now
from engine.store.database import Database
from engine.store.paging import AnyRow, Listing, QueryListing, by_name
from engine.store.selecting import selected

_RUN_COLUMNS = (
    *("id", "kind", "effective_date", "jurisdiction", "subject", "actor", "host", "reason"),
    *("due_at", "started_at", "finished_at", "seconds", "outcome", "stopped"),
    *("due", "done", "already_done", "failed", "waiting", "held", "notices", "lapsed", "paid_up", "matured", "expired"),
    *("money", "accounts", "odd"),
)
_OCCURRENCE_COLUMNS = (
    *("job", "zone", "due_at", "noticed_at", "started_at", "finished_at", "dropped_at"),
    *("due_local", "noticed_local", "started_local", "finished_local", "dropped_local", "late_seconds", "why_late"),
)


def past_runs(db: Database, kinds: Sequence[WorkKind], day: date | None = None) -> Listing[PastRun]:
    """The history, newest first."""
    query = select(run_history).where(of_kinds(kinds), *([run_history.c.effective_date == day] if day else []))
    orders = by_name(*run_history.c["kind", "actor", "started_at"])
    orders["effective_date"] = func.coalesce(run_history.c.effective_date, date.max)

    def records(connection: Connection, rows: list[AnyRow]) -> list[PastRun]:
        return with_oddities(db, connection, read_runs(db, rows))

    return QueryListing(db, query, run_history.c.id, records, descending=True, orders=orders)


def exports(installation: BaseInstallation) -> dict[str, Export]:
    db = installation.db

    def runs(connection: Connection, selection: Selection) -> Iterator[Mapping[str, object]]:
        rows = selected(connection, select(run_history).order_by(run_history.c.id), selection, run_history.c.started_at)
        for batch in bulk.batches(rows):
            yield from (run.fields for run in with_oddities(db, connection, read_runs(db, batch)))

    def past_occurrences(connection: Connection, selection: Selection) -> Iterator[Mapping[str, object]]:
        rows = selected(connection, WHOLE_ROWS.order_by(occurrences.c.id), selection, occurrences.c.due_at)
        for batch in bulk.batches(rows):
            yield from (each.fields for each in lateness.explained(installation, connection, batch))

    def registered(connection: Connection, selection: Selection) -> Iterator[Mapping[str, object]]:
        table = incidents.incidents
        rows = selected(connection, select(table).order_by(table.c.id), selection, table.c.opened_at)
        return (asdict(incidents.incident_from(row)) for row in rows)

    def asked(connection: Connection, selection: Selection) -> Iterator[Mapping[str, object]]:
        table, instant = requests.approval_requests, now(connection)
        rows = selected(connection, select(table).order_by(table.c.id), selection, table.c.asked_at)
        return (asdict(requests.request_from(row, instant)) for row in rows)

    return {
        "runs": _export(_RUN_COLUMNS, runs),
        "occurrences": _export(_OCCURRENCE_COLUMNS, past_occurrences),
        "incidents": _export(tuple(incidents.Incident.__dataclass_fields__), registered),
        "approvals": _export(tuple(requests.Request.__dataclass_fields__), asked),
    }


def _export(
    columns: Sequence[str], records: Callable[[Connection, Selection], Iterator[Mapping[str, object]]]
) -> Export:
    def rows(connection: Connection, selection: Selection) -> Iterator[Sequence[object]]:
        return ([_cell(record[column]) for column in columns] for record in records(connection, selection))

    return Export(columns=columns, rows=rows, by_policy=False)


def _cell(value: object) -> object:
    return Json(jsontext.dumps(value)) if isinstance(value, list | tuple | dict) else value
