"""The fields that a command has if it reads a CSV file or a workbook."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

from engine.errors import Refusal
from engine.parameters import About
from engine.tabular.options import DateOrder, DecimalMark, HiddenRows, ReadOptions
from engine.text import quoted

Constants = Annotated[Mapping[str, str], About("One value for every row.", "COLUMN=VALUE")]
Translations = Annotated[tuple[str, ...], About("What a value in the file stands for.", "COLUMN=THEIRS:OURS")]
DateOrderField = Annotated[DateOrder | None, About("How to read 01/02/2020.")]
DecimalField = Annotated[DecimalMark | None, About("How to read 1.234.")]


@dataclass(frozen=True, kw_only=True)
class FileFields:
    """A command may add `set`, `value`, `date_order` and `decimal`, with the types above, as its file needs."""

    map: Annotated[Mapping[str, str], About("The file's name for a column.", "COLUMN=THEIRS")] = field(
        default_factory=dict
    )
    encoding: Annotated[str, About("The file's encoding, such as cp1254.")] = "utf-8"
    sheet: Annotated[str | None, About("Which sheet, if a workbook has several tables.")] = None
    hidden_rows: Annotated[HiddenRows | None, About("A workbook's filtered or hidden rows.")] = None

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(
            encoding=self.encoding,
            sheet=self.sheet,
            hidden_rows=self.hidden_rows,
            renames=self.map,
            constants=getattr(self, "set", {}),
            date_order=getattr(self, "date_order", None),
            decimal=getattr(self, "decimal", None),
            translations=[_translation(text) for text in getattr(self, "value", ())],
        )


def _translation(text: str) -> tuple[str, str, str]:
    column, equals, values = text.partition("=")
    theirs, colon, ours = values.rpartition(":")
    if not (column.strip() and equals and colon):
        raise Refusal("bad_value", f"{quoted(text)} is no translation.", advice="Write $value as COLUMN=THEIRS:OURS.")
    return column.strip(), theirs, ours
