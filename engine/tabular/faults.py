"""What is wrong with a file, by row, column and value."""

from collections.abc import Mapping
from typing import NamedTuple

from engine.errors import Refusal
from engine.text import printable, quoted

FAULTS_SHOWN = 20


class Fault(NamedTuple):
    row: int
    cause: str
    column: str | None
    value: object
    advice: str
    ids: Mapping[str, str]
    """The row's cells in the columns that end in `_id`, as far as they could be told."""

    @property
    def text(self) -> str:
        return self.cause if self.column is None else f"column {self.column}, value {quoted(self.value)}: {self.cause}"


class FileFaults:
    def __init__(self, source: str, unit: str = "row") -> None:
        self._source, self._unit = source, unit
        self.found: list[Fault] = []
        self.reads_on = False
        """Whether every fault is wanted, and not only enough to refuse the file."""

    def add(
        self,
        row: int,
        cause: str,
        column: str | None = None,
        value: object = None,
        *,
        advice: str = "",
        cells: Mapping[str, object] | None = None,
    ) -> None:
        """Notes a fault. Its `advice` follows the list of faults, once however many rows share it."""
        ids = {name: printable(str(cell)[:200]) for name, cell in (cells or {}).items() if name.endswith("_id")}
        self.found.append(Fault(row, cause, column, value, advice, ids))

    def refuse_if_full(self) -> None:
        """Refuses the file once it has more faults than will be shown, since there is no use in reading on."""
        if len(self.found) > FAULTS_SHOWN and not self.reads_on:
            self.refuse_if_any()

    def refuse_if_any(self) -> None:
        if not self.found:
            return
        shown = sorted(self.found, key=lambda fault: fault.row)[:FAULTS_SHOWN]
        lines = [f"{self._unit} {each.row}{',' if each.column else ':'} {each.text}" for each in shown]
        more = [f"... and more; these are the first {FAULTS_SHOWN}"] if len(self.found) > FAULTS_SHOWN else []
        raise Refusal(
            "bad_rows",
            "\n  ".join([f"Nothing was loaded from {self._source}:", *lines, *more]),
            advice="".join(dict.fromkeys(f"\n  {fault.advice}" for fault in shown if fault.advice)),
            path=self._source,
            rows=sorted({fault.row for fault in shown}),
        )
