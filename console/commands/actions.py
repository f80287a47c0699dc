"""Offers each of the engine's commands on the command line. Its options, help and output follow from its class."""

import inspect
import sys
from contextlib import ExitStack, redirect_stdout
from functools import partial
from typing import Annotated, Any

import typer

from console import output
from console.commands.options import AsJson, OptionalReason, Reason, writing
from engine.command import Command
from engine.errors import Asked
from engine.guarded import Guarded
from engine.parameters import Parameter, parameters_of
from engine.progress import RunControl, unwatched

_Emergency = Annotated[bool, typer.Option("--emergency", help="Where it needs approval: act now, and be reviewed.")]


def add_command(group: typer.Typer, kind: type[Command[Any]]) -> None:
    """Adds a command to a group, under the last of its words."""

    def run(context: typer.Context, reason: str | None, as_json: bool, emergency: bool = False, **given: Any) -> None:
        texts = {name: _texts(value) for name, value in given.items()}
        perform(context, kind.from_texts(texts), reason, as_json, emergency=emergency)

    always_needs_reason = not (kind.reason_is_optional or kind.may_only_read or "dry_run" in parameters_of(kind))
    options = [
        _keyword("context", typer.Context),
        *(_option(each) for each in sorted(parameters_of(kind).values(), key=lambda each: not each.required)),
        _keyword("reason", Reason) if always_needs_reason else _keyword("reason", OptionalReason, None),
        *([_keyword("emergency", _Emergency, False)] if set(kind.guarded_as) - {Guarded.APPROVALS} else []),
        _keyword("as_json", AsJson, False),
    ]
    # Typer reads a function's options from these two.
    run.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in options}
    group.command(kind.words.split()[-1], help=kind.__doc__)(run)


def perform(
    context: typer.Context, command: Command[Any], reason: str | None, as_json: bool, *, emergency: bool = False
) -> None:
    """Executes a command that has been parsed, and prints its result."""
    from console import load_reports  # noqa: F401 (it registers its reports)
    from console.reports import describe, describe_request
    from console.signals import stop_requested
    from engine.audit import Actor
    from engine.execution import execute

    actor = Actor(reason, emergency=emergency)
    command.check(reason)  # before a database is made for it
    with ExitStack() as stack:
        installation = stack.enter_context(writing(context, unless=not command.writes))
        stop = stack.enter_context(stop_requested()) if command.can_stop_early else None
        stack.enter_context(redirect_stdout(sys.stderr))  # whatever a custom step prints must not end up in the JSON
        watcher = stack.enter_context(output.progress()) if command.shows_progress else unwatched
        control = RunControl(watcher=watcher, goes_on=lambda: not (stop and stop.is_set()))
        try:
            result = execute(command, installation, actor, control)
        except Asked as asked:
            stack.close()
            output.finish(asked.request, as_json, partial(describe_request, str(asked)), attention=True)
    attention = command.needs_attention(result)
    output.finish(command.document(result), as_json, lambda _: describe(command, result), attention=attention)


def _option(parameter: Parameter) -> inspect.Parameter:
    about = parameter.about
    if parameter.kind is bool:
        return _keyword(parameter.name, Annotated[bool, typer.Option(parameter.option, help=about.help)], False)
    usual = f" [default: {parameter.default}]" if isinstance(parameter.default, str) else ""
    shown: dict[str, Any] = {"metavar": parameter.metavar, "help": about.help + usual}
    how = typer.Argument(**shown) if about.positional else typer.Option(parameter.option, **shown)
    annotation = Annotated[(list[str] if parameter.repeats else str) | None, how]  # type: ignore[valid-type]
    return _keyword(parameter.name, annotation, inspect.Parameter.empty if parameter.required else None)


def _keyword(name: str, annotation: object, default: object = inspect.Parameter.empty) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def _texts(value: str | list[str] | bool | None) -> list[str]:
    if isinstance(value, bool):
        return ["yes"] if value else []
    return [value] if isinstance(value, str) else list(value or ())
