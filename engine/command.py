"""An operator's action as a value. The command line, the console's forms and the remedies of `vade status` share it.

This module and every command's are imported for the help text, so they import the rest of the engine only as they run.
"""

from __future__ import annotations

import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar, final

from engine.errors import Refusal, option_flag
from engine.guarded import Guarded
from engine.parameters import BLANK, parameters_of
from engine.progress import PREVIEW, Doing, Figures, HistoryHeading, RunControl, WorkKind

if TYPE_CHECKING:
    from engine.audit import Actor
    from engine.job import BaseInstallation

ResultT = TypeVar("ResultT")


class Effect(NamedTuple):
    """What a command would do: in words for an approver, and as a digest that any difference would change."""

    lines: list[str]
    digest: str


class Command(ABC, Generic[ResultT]):
    """A frozen dataclass whose fields are annotated with `About`. Its docstring is its help."""

    words: ClassVar[str]
    """What follows `vade` on the command line."""
    reason_is_optional: ClassVar[bool] = False
    may_only_read: ClassVar[bool] = False
    """With some values it changes nothing, and then needs no reason. A `dry_run` field implies this."""
    shows_progress: ClassVar[bool] = False
    can_stop_early: ClassVar[bool] = False
    """It asks `control.goes_on` as it works, and what it has committed by then stands."""
    is_urgent: ClassVar[bool] = False
    """Nothing at all is done before it."""
    guarded_as: ClassVar[tuple[Guarded, ...]] = ()
    """The actions for which it may need approval. `actions` says when, or else its code calls `Actor.require`."""
    commits_in_parts: ClassVar[bool] = False
    """It cannot be rehearsed in one transaction, so if it is guarded it has `forecast_effect` and `held_to`."""
    by_words: ClassVar[dict[str, type[Command[Any]]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "words" in vars(cls):
            Command.by_words[cls.words] = cls

    @property
    def actions(self) -> tuple[Guarded, ...]:
        """Those of `guarded_as` that it is known to take from its values alone."""
        return ()

    @property
    def work(self) -> HistoryHeading | None:
        """How the history of runs names it, if it belongs there."""
        return None

    @property
    def doing(self) -> Doing:
        """How the activity line names it."""
        if (work := self.work) is None:
            return Doing(self.words)
        kind = work.kind if self.writes else PREVIEW
        return Doing(kind, work.day) if work.kind is WorkKind.REVERSAL else Doing(kind, subject=work.subject)

    def figures(self, result: ResultT) -> Figures:
        """What the history of runs keeps of its result."""
        return Figures()

    def to_be_kept(self, *, is_done: bool) -> Self:
        """It as a request for approval stores it. Unless it `is_done`, someone may carry it out on another host."""
        return self

    def particulars(self, result: ResultT) -> Sequence[str]:
        """For an approver: what it changed, where its audit entries have only counts."""
        return ()

    def outlook(self, installation: BaseInstallation, control: RunControl) -> Sequence[str]:
        """What it would do to later work. An approval stands only while this stays the same."""
        return ()

    def for_an_approver(
        self, installation: BaseInstallation, control: RunControl
    ) -> tuple[Sequence[str], Sequence[str]]:
        """Its preview and its outlook, which a command may work out together."""
        return self.preview(installation), self.outlook(installation, control)

    def forecast_effect(self, installation: BaseInstallation, control: RunControl) -> Effect:
        raise NotImplementedError

    def held_to(self, digest: str) -> Self:
        """The same command, which refuses to do anything but the effect with this digest."""
        raise NotImplementedError

    @property
    def writes(self) -> bool:
        """Whether it changes anything. A dry run does not."""
        return not getattr(self, "dry_run", False)

    @property
    def needs_reason(self) -> bool:
        return self.writes and not self.reason_is_optional

    def check_values(self) -> None:
        """Refuses values that do not go together. What depends on the data is refused by `apply`, under its locks."""

    @abstractmethod
    def preview(self, installation: BaseInstallation) -> Sequence[str]:
        """Says what it would do, and writes nothing."""

    @abstractmethod
    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> ResultT:
        """Makes the change, and its audit entry in the same transaction. Only `execute` calls it."""

    @abstractmethod
    def summary(self, result: ResultT) -> str:
        """Says what it did."""

    def document(self, result: ResultT) -> object:
        """Its result for a program, which is printed as JSON."""
        return result

    def needs_attention(self, result: ResultT) -> bool:
        """Whether it left something for the operator, which makes the exit status 1."""
        return False

    def has_failures(self, result: ResultT) -> bool:
        """Whether some of what it was to do has failed, which is worse than waiting."""
        return False

    @final
    def check(self, reason: str | None) -> None:
        """Refuses a command that is incomplete or contradicts itself."""
        for name, parameter in parameters_of(type(self)).items():
            if getattr(self, name) is BLANK:
                raise Refusal(
                    "missing_value", advice=f"Give {parameter.metavar if parameter.about.positional else f'${name}'}."
                )
        self.check_values()
        if self.needs_reason and reason is None:
            raise Refusal(
                "needs_reason", advice=f"`vade {self.words}` needs a $reason for this. It goes into the audit trail."
            )

    @final
    def to_texts(self) -> dict[str, list[str]]:
        """Its values as texts, which fit in JSON. Defaults are left out."""
        written = {name: each.write(getattr(self, name)) for name, each in parameters_of(type(self)).items()}
        return {name: texts for name, texts in written.items() if texts}

    @final
    @classmethod
    def from_texts(cls, texts: Mapping[str, Sequence[str]]) -> Self:
        return cls(**{name: each.read(texts.get(name, ())) for name, each in parameters_of(cls).items()})

    @final
    def arguments(self, reason: str | None = None, *, at_most: int | None = None) -> list[str]:
        """Its command line, after `vade`. With `at_most`, a longer list is cut short, for reading."""
        positional, options = list[str](), list[str]()
        for name, texts in self.to_texts().items():
            parameter, cut = parameters_of(type(self))[name], ["…"] if at_most and texts[at_most:] else []
            if parameter.about.positional:
                positional += [*texts[:at_most], *cut]
            elif parameter.kind is bool:
                options.append(parameter.option)
            else:
                options += [*(word for text in texts[:at_most] for word in (parameter.option, text)), *cut]
        if reason is not None:
            options += [option_flag("reason"), reason]
        if any(text.startswith("-") for text in positional):
            return [*self.words.split(), *options, "--", *positional]
        return [*self.words.split(), *positional, *options]

    @final
    def line(self, reason: str | None = None) -> str:
        return shlex.join(["vade", *self.arguments(reason)])

    @final
    def __str__(self) -> str:
        """Its command line, ready to paste, with R for a reason that it needs."""
        return self.line("R" if self.needs_reason else None)


class Remedy(str):
    """Advice with command lines in its `{}` places. The first command is the one that the console's key offers."""

    command: Command[Any]

    def __new__(cls, advice: str, command: Command[Any], *others: Command[Any]) -> Self:
        remedy = super().__new__(cls, advice.format(command, *others))
        remedy.command = command
        return remedy


def fields_of(result: Any) -> dict[str, object]:
    """A dataclass's fields by name, for a JSON document that adds more to them."""
    return {field.name: getattr(result, field.name) for field in fields(result)}
