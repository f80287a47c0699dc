"""The fields that a command has if it reads a CSV file or a workbook."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

from engine.parameters import About
from engine.tabular.options import DateOrder, DecimalMark, ReadOptions

Constants = Annotated[Mapping[str, str], About("One value for every row.", "COLUMN=VALUE")]
DateOrderField = Annotated[DateOrder | None, About("How to read 01/02/2020.")]
DecimalField = Annotated[DecimalMark | None, About("How to read 1.234.")]


@dataclass(frozen=True, kw_only=True)
class FileFields:
    """A command may add `set`, `date_order` and `decimal`, with the types above, where its file has a use for them."""

    map: Annotated[Mapping[str, str], About("The file's name for a column.", "COLUMN=THEIRS")] = field(
        default_factory=dict
    )
    encoding: Annotated[str, About("The file's encoding, such as cp1254.")] = "utf-8"
    sheet: Annotated[str | None, About("Which sheet, if a workbook has several tables.")] = None

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(
            encoding=self.encoding,
            sheet=self.sheet,
            renames=self.map,
            constants=getattr(self, "set", {}),
            date_order=getattr(self, "date_order", None),
            decimal=getattr(self, "decimal", None),
        )
