"""What is wrong with a file, by row, column and value."""

from engine.errors import Refusal
from engine.text import quoted

FAULTS_SHOWN = 20


class FileFaults:
    def __init__(self, source: str, unit: str = "row") -> None:
        self._source, self._unit = source, unit
        self._found: list[tuple[int, str]] = []

    def add(self, row: int, cause: str, column: str | None = None, value: object = None) -> None:
        where = f"{self._unit} {row}" + ("" if column is None else f", column {column}, value {quoted(value)}")
        self._found.append((row, f"{where}: {cause}"))

    def refuse_if_full(self) -> None:
        """Refuses the file once it has more faults than will be shown, since there is no use in reading on."""
        if len(self._found) > FAULTS_SHOWN:
            self.refuse_if_any()

    def refuse_if_any(self) -> None:
        if not self._found:
            return
        lines = [text for _, text in sorted(self._found, key=lambda fault: fault[0])]
        more = [f"... and more; these are the first {FAULTS_SHOWN}"] if len(lines) > FAULTS_SHOWN else []
        raise Refusal("\n  ".join([f"Nothing was loaded from {self._source}:", *lines[:FAULTS_SHOWN], *more]))
