"""A command's fields as the boxes of a form, and the boxes' texts as a command again."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from engine.command import Command
from engine.errors import Refusal
from engine.parameters import BLANK, Parameter, parameters_of
from engine.tabular.file_fields import FileFields
from screens.actions import Answers, Field
from screens.host import Host
from screens.look import Look

CommandT = TypeVar("CommandT", bound=Command[Any])

_PATHS_OFFERED = 200


def expand_home(path: str) -> str:
    """Replaces a leading `~/` with the home folder, as a shell would."""
    return str(Path.home() / path[2:]) if path.startswith("~/") else path


def paths_for(box: str, answers: Answers) -> list[str]:
    """The files and folders that complete what is typed in a box, or its last part if it takes several."""
    before, semicolon, typed = answers[box].rpartition(";")
    folder, slash, start = typed.strip().rpartition("/")
    try:
        found = sorted(
            each for each in Path(expand_home(folder + slash) or ".").iterdir() if each.name.startswith(start)
        )
        names = [
            each.name + ("/" if each.is_dir() else "")
            for each in found[:_PATHS_OFFERED]
            if start or each.name[0] != "."
        ]
    except (OSError, ValueError):
        return []
    return [f"{before}{semicolon and '; '}{folder}{slash}{name}" for name in names]


def boxes_of(host: Host, command: Command[Any], look: Look) -> Iterator[Field]:
    for name in look.edit:
        for box in [name] if isinstance(name, Field) else _boxes(command, look, parameters_of(type(command))[name]):
            own = look.options.get(box.name)
            yield replace(box, options=partial(own, host, command)) if own else box


def edited(command: CommandT, look: Look, answers: Answers, *, may_be_incomplete: bool = False) -> CommandT:
    changes = dict(look.values(answers))
    for parameter in _editable(command, look):
        text = answers[parameter.name]
        texts = [text]
        if text and _is_pair(command, parameter):
            texts = [f"{text}={answers[value_box(parameter.name)]}"]
        elif parameter.repeats:
            texts = [each.strip() for each in text.split(";") if each.strip()]
        if parameter.kind is Path:
            texts = list(map(expand_home, texts))
        if text:
            changes[parameter.name] = parameter.read(texts)
        elif getattr(command, parameter.name) is not BLANK:
            if parameter.required and not may_be_incomplete:  # a preview may rely on what the form opened with
                raise Refusal("missing_value", f"Fill in {parameter.name.replace('_', ' ')}.")
            changes[parameter.name] = BLANK if parameter.required else parameter.default
    result: CommandT = replace(cast(Any, command), **changes)
    return result


def refuse_lone_values(command: Command[Any], look: Look, answers: Answers) -> None:
    if any(answers[value_box(each.name)] and not answers[each.name] for each in _editable(command, look)):
        raise Refusal("missing_value", "Say what that value is for.")


def value_box(name: str) -> str:
    """The name of a pair's second box, which no field of a command can have."""
    return f"{name}.value"


def _editable(command: Command[Any], look: Look) -> list[Parameter]:
    return [parameters_of(type(command))[name] for name in look.edit if isinstance(name, str)]


def _is_pair(command: Command[Any], parameter: Parameter) -> bool:
    """Whether it has two boxes, a name and its value. A file's mappings take several pairs, in one box."""
    return parameter.kind is Mapping and not isinstance(command, FileFields)


def _boxes(command: Command[Any], look: Look, parameter: Parameter) -> Iterator[Field]:
    name, value = parameter.name, getattr(command, parameter.name)
    hint = parameter.about.help.removesuffix(".").replace("`", "")
    hint = hint if hint[:2].isupper() and hint[1] != " " else hint[:1].lower() + hint[1:]
    required = (parameter.required or value is BLANK) and name not in look.optional
    texts = [] if value is BLANK else parameter.write(value)
    if _is_pair(command, parameter):
        key, _, text = "".join(texts[:1]).partition("=")
        yield Field(name, parameter.metavar.partition("=")[0].lower(), key, hint, required)
        yield Field(value_box(name), "value", text, required=bool(key and not text), start_here=bool(key))
        return
    choices: Sequence[str] = ["yes", ""] if parameter.kind is bool else list(parameter.choices)
    if parameter.choices:
        hint = f"{hint}: {', '.join(choices[:-1])} or {choices[-1]}"
    hint = f"yes: {hint}" if parameter.kind is bool else hint.removesuffix("; repeatable")
    if "=" in parameter.metavar:
        hint = f"{parameter.metavar}; {hint}"
    hint += "; part several with ;" if parameter.repeats else ""
    options = partial(paths_for, name) if parameter.kind is Path else (lambda _: choices) if choices else None
    label = name.replace("_", " ").strip()
    yield Field(name, label, "; ".join(texts), hint, required, secret=name in look.secret, options=options)
