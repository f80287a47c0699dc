"""Exporting any job's table, or the audit trail, streamed from one snapshot."""

from collections.abc import Collection, Iterator, Sequence
from itertools import count
from typing import NamedTuple, TextIO

from sqlalchemy import Connection, select

from engine.audit import audit
from engine.errors import Refusal
from engine.exports import Export, Format, Json, Selection, Writer
from engine.job import BaseInstallation
from engine.oversight import history
from engine.store import bulk
from engine.store.selecting import selected
from engine.text import quoted

_AUDIT_COLUMNS = ("at", "actor", "action", "subject", "reason", "detail", "host", "login", "approver")


class Only(NamedTuple):
    """The rows that have one of these sets of values in these columns."""

    columns: Sequence[str]
    values: Collection[tuple[object, ...]]


def export(
    installation: BaseInstallation,
    what: str,
    selection: Selection,
    file: TextIO,
    form: Format = Format.CSV,
    *,
    only: Only | None = None,
) -> int:
    """Returns how many rows it has written."""
    tables = {name: table for job in installation.jobs for name, table in job.exports().items()}
    tables["audit"] = Export(_AUDIT_COLUMNS, _audit_rows)
    tables |= history.exports(installation)
    if what not in tables:
        raise Refusal("unknown_export", f"There is no export {quoted(what)}. Choose from {', '.join(tables)}.")
    if selection.policy_id is not None and not tables[what].by_policy:
        raise Refusal("conflicting_options", f"{what} belong to no policy.", advice="Leave out $policy.")
    with installation.db.reading() as connection:
        if selection.policy_id is None:
            bulk.plan_for_whole_tables(connection)
        columns, rows, written = tables[what].columns, tables[what].rows(connection, selection), count()
        if only:
            places = [columns.index(name) for name in only.columns]
            rows = (row for row in rows if tuple(row[place] for place in places) in only.values)
        Writer(file, columns, form).write(row for row, _ in zip(rows, written, strict=False))
    return next(written)


def _audit_rows(connection: Connection, selection: Selection) -> Iterator[Sequence[object]]:
    rows = selected(connection, select(*audit.c[_AUDIT_COLUMNS]).order_by(audit.c.id), selection, audit.c.at)
    named = f" {selection.policy_id} "
    return (
        (*row[:5], Json(row.detail), *row[6:])
        for row in rows
        if selection.policy_id is None or named in f" {row.subject} "
    )
