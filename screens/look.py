"""What the console needs to know of a command, beyond its fields, to give it a key and a form."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from screens.actions import Answers, Field
from screens.host import Host


@dataclass(frozen=True, slots=True)
class Look:
    """A command's key and form."""

    key: str
    label: str
    title: str
    description: str = ""
    """For the help and the palette, if the title will not do."""
    verb: str = ""
    """On the form's button, if the label will not do."""
    edit: Sequence[str | Field] = ()
    """The names of the fields that the form edits. A Field is a box of the form's own, which `values` reads."""
    values: Callable[[Answers], Mapping[str, object]] = lambda _: {}
    options: Mapping[str, Callable[[Host, Any, Answers], Sequence[str]]] = field(default_factory=dict)
    """What could go in some of its boxes, beyond a field's own choices."""
    optional: Sequence[str] = ()
    """The fields whose boxes may stay empty although they open blank, since another box can stand in."""
    secret: Sequence[str] = ()
    """The fields that are never shown, in their boxes or in the command line."""
    asks_first: bool = True
    """Otherwise its key executes it at once, with no form."""
    start_at_top: bool = False
    confirms_date: bool = False
    """In production, its date must be typed again."""
    explain: Callable[[Host, Any], Sequence[object]] | None = None
    """In place of the command's own preview, where the console can show more."""
    refuse: Callable[[Any], None] | None = None
    """A rule of the console's own, which raises a Refusal."""


def query_in_place_of_file(answers: Answers) -> dict[str, object]:
    """The `values` of a form that takes either. With a query, the file is no longer waiting to be named."""
    return {"file": None} if answers["query"] else {}
