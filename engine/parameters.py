"""A command's fields as text: how the command line, a console form and JSON each write and read them."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, fields
from datetime import date
from enum import Enum
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from engine.errors import Refusal, option_flag
from engine.text import quoted

BLANK: Any = ...
"""Stands for a value that the operator has yet to give. A command with one can be shown, but not executed."""

Day = date
"""For the annotations of a command that has a field called `date`."""


@dataclass(frozen=True, slots=True)
class About:
    """What an operator is told of a command's field. It goes in the field's `Annotated` type."""

    help: str = ""
    metavar: str | None = None
    """What stands for its value in a usage line, such as FILE."""
    positional: bool = False
    at_most: int = 2**62
    """For a whole number, which is at least 1."""


DryRunField = Annotated[bool, About("Show what would happen, and change nothing.")]


@dataclass(frozen=True, slots=True, kw_only=True)
class Parameter:
    """One field of a command."""

    name: str
    about: About
    kind: Any
    """The type of one value: bool, str, int, date, Path, an enum or a Literal. For a mapping, Mapping."""
    repeats: bool
    required: bool
    default: object

    @property
    def option(self) -> str:
        return option_flag(self.name)

    @property
    def choices(self) -> dict[str, object]:
        """The values that it may have, by their text. It is empty if it may have any."""
        if get_origin(self.kind) is Literal:
            return {each: each for each in get_args(self.kind)}
        return {each.value: each for each in self.kind} if issubclass(self.kind, Enum) else {}

    @property
    def metavar(self) -> str:
        return self.about.metavar or "|".join(self.choices) or {date: "DATE", Path: "FILE"}.get(self.kind, "NAME")

    def write(self, value: Any) -> list[str]:
        """A value as the texts that `read` takes. The default has none."""
        if value is BLANK:
            return [self.metavar]
        if value == self.default:
            return []
        if self.kind is Mapping:
            return [f"{key}={text}" for key, text in value.items()]
        return ["yes" if each is True else str(each) for each in (value if self.repeats else [value])]

    def read(self, texts: Sequence[str]) -> object:
        """The value of some texts. With none, it is the default, or BLANK if there is no default."""
        if not texts:
            return BLANK if self.required else self.default
        if self.kind is Mapping:
            return pairs(self.name, texts)
        values = tuple(map(self._read_one, texts))
        return values if self.repeats else values[0]

    def _read_one(self, text: str) -> object:
        from engine.clock.walltime import parse_date

        if self.kind is bool:
            return text.lower() in ("y", "yes")
        if self.kind is date:
            return parse_date(text)
        if self.kind is int and not (text.isdecimal() and len(text) < 20 and 1 <= int(text) <= self.about.at_most):
            raise Refusal(
                "bad_value",
                f"{quoted(text)} will not do.",
                advice=f"${self.name} takes a whole number from 1 to {self.about.at_most:,}.",
            )
        if self.choices and text not in self.choices:
            raise Refusal(
                "bad_value", f"{quoted(text)} will not do.", advice=f"${self.name} is {' or '.join(self.choices)}."
            )
        return self.choices[text] if self.choices else self.kind(text)


@cache
def parameters_of(command: Any) -> dict[str, Parameter]:
    """The fields of a command's class, by name."""
    found, hints = {}, get_type_hints(command, include_extras=True)
    for field in fields(command):
        kind, about = get_args(hints[field.name])
        if get_origin(kind) in (Union, UnionType):
            (kind,) = (each for each in get_args(kind) if each is not NoneType)
        container = get_origin(kind)
        default = field.default if field.default_factory is MISSING else field.default_factory()
        found[field.name] = Parameter(
            name=field.name,
            about=about,
            kind=Mapping if container is Mapping else get_args(kind)[0] if container is tuple else kind,
            repeats=container in (tuple, Mapping),
            required=default is MISSING,
            default=default,
        )
    return found


def pairs(field: str, texts: Sequence[str] | None) -> dict[str, str]:
    """Reads the NAME=VALUE texts of the repeatable field that is called `field`."""
    found: dict[str, str] = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not equals or not name.strip():
            raise Refusal("bad_value", f"{quoted(text)} has no column.", advice=f"Write it as ${field} COLUMN=VALUE.")
        if name.strip() in found:
            raise Refusal("bad_value", f"{name.strip()} is named twice.", advice=f"Give ${field} each column once.")
        found[name.strip()] = value
    return found
