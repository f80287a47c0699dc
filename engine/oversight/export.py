"""Any table, streamed from one snapshot; and a dry run's files, in the same columns."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import astuple, fields
from datetime import datetime
from pathlib import Path
from typing import TextIO

from sqlalchemy import Connection, select

from engine.anniversary import exports as anniversary
from engine.anniversary.runs.outcome import Outcome
from engine.anniversary.runs.previews.compare import Difference
from engine.audit import audit
from engine.campaigns.queries import lookup as campaigns
from engine.errors import Refusal
from engine.exports import Export, Format, Json, Selection, Writer, create_private
from engine.invoicing.queries import lookup as invoicing
from engine.messaging.outbox import Message, outbox
from engine.oversight.installation import Installation
from engine.store import bulk
from engine.store.selecting import selected
from engine.text import quoted

_OUTBOX_COLUMNS = ("key", "topic", "policy_id", "effective_date", "payload", "published_at")
_AUDIT_COLUMNS = ("at", "actor", "action", "subject", "reason", "detail")


def export(
    installation: Installation, what: str, selection: Selection, file: TextIO, form: Format = Format.CSV
) -> None:
    tables = anniversary.exports(installation.book) | {
        "invoices": invoicing.EXPORT,
        "deliveries": campaigns.EXPORT,
        "outbox": Export(_OUTBOX_COLUMNS, _outbox_rows),
        "audit": Export(_AUDIT_COLUMNS, _audit_rows),
    }
    if what not in tables:
        raise Refusal(f"There is no export {quoted(what)}. Choose from {', '.join(tables)}.")
    if selection.policy_id is not None and not tables[what].by_policy:
        raise Refusal(f"{what} belong to no policy. Leave out --policy.")
    with installation.db.reading() as connection:
        if selection.policy_id is None:
            bulk.plan_for_whole_tables(connection)
        Writer(file, tables[what].columns, form).write(tables[what].rows(connection, selection))


class PreviewFiles(ExitStack):
    """Give it each chunk of a dry run."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._anniversaries = self._writer("anniversaries", anniversary.ANNIVERSARY_COLUMNS)
        self._journal = self._writer("journal", anniversary.JOURNAL_COLUMNS)
        self._outbox = self._writer("outbox", _OUTBOX_COLUMNS)

    def __call__(self, outcomes: Sequence[Outcome]) -> None:
        self._anniversaries.write(anniversary.anniversary_cells(each.anniversary) for each in outcomes)
        self._journal.write(anniversary.journal_cells(line) for each in outcomes for line in each.lines)
        self._outbox.write(_outbox_cells(message, None) for each in outcomes for message in each.messages)

    def write_differences(self, differences: Sequence[Difference]) -> None:
        self._writer("changes", [field.name for field in fields(Difference)]).write(map(astuple, differences))

    def _writer(self, name: str, columns: Sequence[str]) -> Writer:
        return Writer(self.enter_context(create_private(self._folder / f"{name}.csv")), columns)


def _outbox_cells(message: Message, published_at: datetime | None) -> Sequence[object]:
    return (*message[:4], Json(message.payload), published_at)


def _outbox_rows(connection: Connection, selection: Selection) -> Iterator[Sequence[object]]:
    query = select(*outbox.c[_OUTBOX_COLUMNS]).order_by(outbox.c.id)
    rows = selected(connection, query, selection, outbox.c.effective_date, outbox.c.policy_id)
    return (_outbox_cells(Message(*row[:5]), row.published_at) for row in rows)


def _audit_rows(connection: Connection, selection: Selection) -> Iterator[Sequence[object]]:
    rows = selected(connection, select(*audit.c[_AUDIT_COLUMNS]).order_by(audit.c.id), selection, audit.c.at)
    named = f" {selection.policy_id} "
    return ((*row[:5], Json(row.detail)) for row in rows if selection.policy_id is None or named in f" {row.subject} ")
