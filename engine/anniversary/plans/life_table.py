"""A mortality table, and how the config names one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from engine.config.section import Section
from engine.tabular.options import HiddenRows


@dataclass(frozen=True)
class LifeTable:
    """The chance of dying within a year."""

    ultimate: Mapping[int, Decimal]
    """By age."""
    select: Mapping[tuple[int, int], Decimal] = field(default_factory=dict)
    """By age at issue and policy year, from 0. These apply for the first `select_years`."""
    select_years: int = 0

    @property
    def last_age(self) -> int:
        return max([*self.ultimate, *map(sum, self.select)])

    def rate(self, issue_age: int, year: int) -> Decimal | None:
        return self.select.get((issue_age, year)) if year < self.select_years else self.ultimate.get(issue_age + year)

    def lack(self, issue_age: int, year: int) -> str:
        """Names a rate that the table does not have."""
        if year < self.select_years:
            return f"no select mortality rate for age {issue_age} at issue, in policy year {year + 1}"
        return f"no mortality rate for age {issue_age + year}"


class TableValues(StrEnum):
    """What the numbers in a mortality file are."""

    RATES = "rates"
    PER_THOUSAND = "per_thousand"
    SURVIVORS = "survivors"


class MortalityFile(Section):
    """Where a table is, and how to read it. The config may give just the file's name, or `sult`."""

    file: str
    encoding: str | None = None
    sheet: str | None = None
    hidden_rows: HiddenRows | None = None
    age: str | None = None
    qx: str | None = None
    """With `age`, the file's own headings for those two columns."""
    values: TableValues = TableValues.RATES
    part: Annotated[int, Field(strict=True, ge=1)] | None = None
    """Which table, if a published file holds several."""
    ultimate_by: Literal["age", "issue_age"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, given: object) -> object:
        return {"file": given} if isinstance(given, str) else given

    @model_serializer(mode="wrap")
    def _briefly(self, dump: SerializerFunctionWrapHandler) -> Any:
        return self.options | {"file": self.file} if self.options else self.file

    @property
    def options(self) -> dict[str, object]:
        """The keys, other than `file`, that do not have their defaults."""
        fields = type(self).model_fields
        return {name: each for name, each in self if name != "file" and each != fields[name].default}

    def __str__(self) -> str:
        """As the config would give it."""
        keys = {"file": self.file} | self.options
        written = (f"{key} = {each}" if isinstance(each, int) else f'{key} = "{each}"' for key, each in keys.items())
        return f"{{ {', '.join(written)} }}" if self.options else self.file


LifeTables = Mapping[MortalityFile, LifeTable]
