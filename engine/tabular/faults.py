"""What is wrong with a file, by row, column and value."""

from typing import NamedTuple

from engine.errors import Refusal
from engine.text import quoted

FAULTS_SHOWN = 20


class _Fault(NamedTuple):
    row: int
    text: str
    advice: str


class FileFaults:
    def __init__(self, source: str, unit: str = "row") -> None:
        self._source, self._unit = source, unit
        self._found: list[_Fault] = []

    def add(self, row: int, cause: str, column: str | None = None, value: object = None, *, advice: str = "") -> None:
        """Notes a fault. Its `advice` follows the list of faults, once however many rows share it."""
        where = f"{self._unit} {row}" + ("" if column is None else f", column {column}, value {quoted(value)}")
        self._found.append(_Fault(row, f"{where}: {cause}", advice))

    def refuse_if_full(self) -> None:
        """Refuses the file once it has more faults than will be shown, since there is no use in reading on."""
        if len(self._found) > FAULTS_SHOWN:
            self.refuse_if_any()

    def refuse_if_any(self) -> None:
        if not self._found:
            return
        shown = sorted(self._found, key=lambda fault: fault.row)[:FAULTS_SHOWN]
        more = [f"... and more; these are the first {FAULTS_SHOWN}"] if len(self._found) > FAULTS_SHOWN else []
        raise Refusal(
            "bad_rows",
            "\n  ".join([f"Nothing was loaded from {self._source}:", *(fault.text for fault in shown), *more]),
            advice="".join(dict.fromkeys(f"\n  {fault.advice}" for fault in shown if fault.advice)),
            path=self._source,
            rows=sorted({fault.row for fault in shown}),
        )
