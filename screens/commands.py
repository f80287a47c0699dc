"""Any of the engine's commands as a form, and as the key that opens that form."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

from textual.content import Content

from engine.anniversary.commands.runs import Run
from engine.audit import Actor
from engine.command import Command
from engine.errors import Asked, Refusal, VadeError
from engine.execution import execute
from engine.guarded import Guarded
from engine.parameters import BLANK, Parameter, parameters_of
from engine.progress import RunControl
from screens.actions import Action, Answers, Field, Form
from screens.host import Host
from screens.literal import MUTED, WARN, plain
from screens.look import Look
from screens.looks import look_of

CommandT = TypeVar("CommandT", bound=Command[Any])

_LISTED_AT_MOST = 3


def action_for(host: Host, command: Command[Any], *, key: str | None = None, note: str = "") -> Action:
    """The key for a command, which as a rule opens its form."""
    look = look_of(command)

    def execute_now(control: RunControl) -> str:
        try:
            return command.summary(execute(command, host.installation, Actor(), control))
        except VadeError as error:
            return str(error)

    def pressed() -> None:
        if look.asks_first:
            host.ask(form_for(host, command, note=note))
        else:
            host.start(look.title, execute_now, str, str)

    return Action(key or look.key, look.label, look.description or look.title, pressed, writes=command.writes)


def form_for(
    host: Host,
    command: Command[Any],
    *,
    note: str = "",
    then: Callable[[Answers], object] | None = None,
    look: Look | None = None,
) -> Form:
    """A form that edits a command, says what it would do under `note`, and executes it."""
    look, explained = look or look_of(command), dict[str, Sequence[object]]()
    second_person = _about_approval(host, command)

    def edited(answers: Answers) -> Command[Any]:
        return _edited(command, look, answers)

    def arguments(answers: Answers) -> list[str]:
        try:
            shown = edited(answers)
        except Refusal:  # a date is half typed
            shown = command
        shown = _without_secrets(shown, look)
        words = shown.arguments(answers["reason"] or "R" if command.writes else None, at_most=_LISTED_AT_MOST)
        return [*words, "--emergency"] if answers.is_emergency else words

    def explain(answers: Answers) -> Sequence[object]:
        current = edited(answers)
        if (line := str(current)) not in explained:  # a preview may take long, and the reason is no part of it
            explained[line] = look.explain(host, current) if look.explain else current.preview(host.installation)
        return [*filter(None, [note]), *explained[line], *filter(None, [second_person])]

    def perform(answers: Answers, control: RunControl) -> str:
        current = edited(answers)
        if any(answers[_value_box(each.name)] and not answers[each.name] for each in _editable(command, look)):
            raise Refusal("missing_value", "Say what that value is for.")
        if look.refuse:
            look.refuse(current)
        try:
            return current.summary(execute(current, host.installation, answers.actor, control))
        except Asked as asked:
            return str(asked)

    def to_type(answers: Answers) -> str:
        return answers["date"] or str(getattr(command, "date", ""))

    fields = [field for each in look.edit for field in _fields(command, look, each)]
    if second_person and Guarded.APPROVALS not in command.guarded_as:
        fields.append(Field("emergency", "emergency", placeholder="yes: act now, and be reviewed", required=False))
    if look.start_at_top:
        fields[0] = replace(fields[0], start_here=True)
    return Form(
        title=look.title,
        verb=look.verb or look.label.capitalize(),
        command=arguments,
        perform=perform,
        explain=explain,
        fields=fields,
        writes=command.writes,
        launches=to_type if look.confirms_date else None,
        then=then,
    )


def handing_over(
    host: Host, command: CommandT, take: Callable[[CommandT, Actor], object], *, look: Look | None = None
) -> Form:
    """A form that edits and checks a command, and leaves `take` to execute it."""
    look = look or look_of(command)

    def check(answers: Answers, _: RunControl) -> str:
        _edited(command, look, answers).check(answers.actor.reason)
        return ""

    form = form_for(host, command, look=look)
    return replace(form, perform=check, then=lambda answers: take(_edited(command, look, answers), answers.actor))


def expand_home(path: str) -> str:
    """Replaces a leading `~/` with the home folder, as a shell would."""
    return str(Path.home() / path[2:]) if path.startswith("~/") else path


def _about_approval(host: Host, command: Command[Any]) -> Content | None:
    """The form's warning that its command waits for a second person, if it may."""
    policy = host.status.approvals if host.status and command.writes else None
    if not (policy and set(policy.actions) & set(command.guarded_as)):
        return None
    approvers = " or ".join(policy.approvers)
    if set(policy.actions) & set(command.actions):
        return plain(f"It will wait until {approvers} approves it.", WARN)
    if isinstance(command, Run):  # only one that lets lapses through is covered, and that has a form of its own
        return None
    return plain(f"If it amounts to {' or '.join(command.guarded_as)}, it will wait for {approvers}.", MUTED)


def _editable(command: Command[Any], look: Look) -> list[Parameter]:
    return [parameters_of(type(command))[name] for name in look.edit if isinstance(name, str)]


def _without_secrets(command: Any, look: Look) -> Command[Any]:
    """The command with a stand-in for each secret. All of a URL goes: half typed, its password looks like a port."""
    shown: Command[Any] = replace(command, **{name: BLANK for name in look.secret if getattr(command, name)})
    return shown


def _value_box(name: str) -> str:
    """The name of a mapping's second box, which no field of a command can have."""
    return f"{name}.value"


def _fields(command: Command[Any], look: Look, name: str | Field) -> Iterator[Field]:
    """The boxes for one of a command's fields. A mapping has two: a name and its value."""
    if isinstance(name, Field):
        yield name
        return
    parameter, value = parameters_of(type(command))[name], getattr(command, name)
    hint = parameter.about.help.removesuffix(".")
    hint = hint if hint[:2].isupper() and hint[1] != " " else hint[:1].lower() + hint[1:]
    if parameter.choices:
        *others, last = parameter.choices
        hint = f"{hint}: {', '.join(others)} or {last}"
    required = (parameter.required or value is BLANK) and name not in look.optional
    text = "" if value is BLANK else "; ".join(parameter.write(value)[: 1 if parameter.kind is Mapping else None])
    if parameter.kind is Mapping:
        key, _, text = text.partition("=")
        yield Field(name, parameter.metavar.partition("=")[0].lower(), key, hint, required)
        yield Field(_value_box(name), "value", text, required=False, start_here=bool(key))
    else:
        hint = f"yes: {hint}" if parameter.kind is bool else hint.removesuffix("; repeatable")
        hint += "; part several with ;" if parameter.repeats else ""
        yield Field(name, name.replace("_", " ").strip(), text, hint, required, secret=name in look.secret)


def _edited(command: CommandT, look: Look, answers: Answers) -> CommandT:
    changes = dict(look.values(answers))
    for parameter in _editable(command, look):
        text = answers[parameter.name]
        texts = [text]
        if text and parameter.kind is Mapping:
            texts = [f"{text}={answers[_value_box(parameter.name)]}"]
        elif parameter.repeats:
            texts = [each.strip() for each in text.split(";") if each.strip()]
        if parameter.kind is Path:
            texts = list(map(expand_home, texts))
        if text:
            changes[parameter.name] = parameter.read(texts)
        elif getattr(command, parameter.name) is not BLANK:
            if parameter.required:  # a preview may rely on what the form opened with
                raise Refusal("missing_value", f"Fill in {parameter.name.replace('_', ' ')}.")
            changes[parameter.name] = parameter.default
    edited: CommandT = replace(cast(Any, command), **changes)
    return edited
