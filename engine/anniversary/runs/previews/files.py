"""A dry run's files, which have the same columns as the exports."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import astuple, fields
from pathlib import Path

from engine.anniversary import exports
from engine.anniversary.event import EventKind
from engine.anniversary.runs.outcome import Outcome
from engine.anniversary.runs.previews.compare import Difference
from engine.exports import Writer, create_private
from engine.messaging.job import OUTBOX_COLUMNS, outbox_cells


class PreviewFiles(ExitStack):
    """Writes the rows that a dry run would add. Call it with each chunk's outcomes.

    If its block fails, the files are removed, since a part would pass for the whole.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._anniversaries = self._writer("anniversaries", exports.ANNIVERSARY_COLUMNS)
        self._events = self._writer("events", exports.EVENT_COLUMNS)
        self._stopped: set[str] = set()
        self._journal = self._writer("journal", exports.JOURNAL_COLUMNS)
        self._outbox = self._writer("outbox", OUTBOX_COLUMNS)

    def __call__(self, outcomes: Sequence[Outcome]) -> None:
        rows = [each.event for each in outcomes if each.event.key_prefix not in self._stopped]
        # A notice or lapse that cannot be done is met again on its policy's anniversary.
        self._stopped.update(row.key_prefix for row in rows if row.error and row.kind != EventKind.ANNIVERSARY)
        self._anniversaries.write(exports.anniversary_cells(row) for row in rows if row.kind == EventKind.ANNIVERSARY)
        self._events.write(map(exports.event_cells, rows))
        self._journal.write(
            cells
            for each in outcomes
            for entry in each.entries
            for cells in exports.journal_cells(entry, each.event.product, each.event.jurisdiction)
        )
        self._outbox.write(outbox_cells(message, None) for each in outcomes for message in each.messages)

    def write_differences(self, differences: Sequence[Difference]) -> None:
        self._writer("changes", [field.name for field in fields(Difference)]).write(map(astuple, differences))

    def _writer(self, name: str, columns: Sequence[str]) -> Writer:
        file = create_private(path := self._folder / f"{name}.csv")
        self.push(lambda failure, *_: path.unlink(missing_ok=True) if failure else None)
        return Writer(self.enter_context(file), columns)
