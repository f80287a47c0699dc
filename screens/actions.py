"""What a key does, and what it asks first. One list of actions feeds the keys, the footer, the help and the palette."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import TypeVar

from engine.anniversary.commands.runs import Run
from engine.audit import Actor
from engine.clock.walltime import parse_date
from engine.progress import Doing, RunControl
from screens.messages import ConsoleMessage

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Action:
    key: str
    label: str
    description: str
    run: Callable[[], object]
    why_not: str | None = None
    writes: bool = False
    in_footer: bool = True

    def unless(self, condition: object, why_not: str) -> "Action":
        return replace(self, why_not=self.why_not or why_not) if condition else self

    def unlisted(self) -> "Action":
        """It, for the help and the palette but not the footer."""
        return replace(self, in_footer=False)


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    label: str
    value: str = ""
    placeholder: str = ""
    required: bool = True
    start_here: bool = False
    """Otherwise the form opens on the first thing that must be filled in."""
    secret: bool = False
    """What is typed shows as dots."""
    options: "Callable[[Answers], Sequence[str]] | None" = None
    """What could go in it, found off the UI thread."""


class Answers:
    """What is typed into a form so far."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts

    def __getitem__(self, name: str) -> str:
        return self._texts.get(name, "").strip()

    def day(self, name: str) -> date:
        return parse_date(self[name])

    @property
    def actor(self) -> Actor:
        return Actor(self["reason"] or None, emergency=self.is_emergency)

    @property
    def is_emergency(self) -> bool:
        return self["emergency"].lower() in ("y", "yes")


def say_nothing(answers: Answers) -> Sequence[object]:
    return ()


@dataclass(frozen=True, slots=True)
class Form:
    """What a dialog asks and does. `explain` and `perform` run off the UI thread, and may raise a Refusal."""

    title: str
    verb: str
    command: Callable[[Answers], Sequence[str]] | None
    """The same on the command line, after `vade`."""
    perform: Callable[[Answers, RunControl], ConsoleMessage | str]
    explain: Callable[[Answers], Sequence[object]] = say_nothing
    fields: Sequence[Field] = ()
    writes: bool = True
    launches: Callable[[Answers], str] | None = None
    """What must be typed to confirm, in production."""
    then: Callable[[Answers], object] | None = None
    """On the UI thread, once it is under way."""
    reason: str = ""
    """What its box for the reason opens with."""
    doing: Callable[[Answers], Doing | None] | None = None
    """How the activity line names it."""
    more: "Callable[[Answers], Form] | None" = None
    """The same form, with a box for every option."""
    preview: Callable[[Answers], Run] | None = None
    """The run whose dry run can be seen first. Like `more`, it refuses answers that it cannot read."""
    is_list: bool = False
    """Enter goes from box to box, although it writes nothing."""

    def command_line(self, answers: Answers) -> str:
        if self.command is None:
            return ""
        words = ["vade", *self.command(answers)]
        return " ".join(word if word in (">", "…") else shlex.quote(word) for word in words)


def about(
    subject: T | None,
    key: str,
    label: str,
    description: str,
    run: Callable[[T], object],
    why_not: str,
    *,
    writes: bool = False,
) -> Action:
    """An action on the row under the cursor, or on anything else that may not be there."""
    if subject is None:
        return Action(key, label, description, str, why_not, writes)
    return Action(key, label, description, partial(run, subject), None, writes)
