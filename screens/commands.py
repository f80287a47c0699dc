"""Any of the engine's commands as a form, and as the key that opens that form."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from textual.content import Content

from engine.anniversary.commands.runs import Run
from engine.audit import Actor
from engine.command import Command
from engine.errors import Asked, Refusal, VadeError
from engine.execution import execute
from engine.guarded import Guarded
from engine.parameters import BLANK, parameters_of
from engine.progress import Doing, RunControl
from screens.actions import Action, Answers, Field, Form
from screens.boxes import boxes_of, edited, refuse_lone_values
from screens.host import Host
from screens.literal import MUTED, WARN, plain
from screens.look import Look, query_in_place_of_file
from screens.looks import look_of
from screens.messages import ConsoleMessage, Tone

CommandT = TypeVar("CommandT", bound=Command[Any])

_LISTED_AT_MOST = 3


def action_for(host: Host, command: Command[Any], *, key: str | None = None, note: str = "") -> Action:
    """The key for a command, which as a rule opens its form."""
    look = look_of(command)

    def execute_now(control: RunControl) -> ConsoleMessage:
        try:
            return outcome_of(command, execute(command, host.installation, Actor(), control))
        except VadeError as error:
            return ConsoleMessage(str(error), Tone.BAD)

    def pressed() -> None:
        if look.asks_first:
            host.ask(form_for(host, command, note=note))
        else:
            host.start(Doing(look.title), execute_now, str, str)

    return Action(key or look.key, look.label, look.description or look.title, pressed, writes=command.writes)


def outcome_of(command: Command[Any], result: object) -> ConsoleMessage:
    """What a command has done. It is good news only if that leaves nothing for the operator."""
    tone = Tone.BAD if command.has_failures(result) else Tone.WARN if command.needs_attention(result) else Tone.GOOD
    return ConsoleMessage(command.summary(result), tone)


def form_for(
    host: Host,
    command: Command[Any],
    *,
    note: str = "",
    then: Callable[[Answers], object] | None = None,
    look: Look | None = None,
    reason: str = "",
) -> Form:
    """A form that edits a command, says what it would do under `note`, and executes it."""
    look, explained = look or look_of(command), dict[str, Sequence[object]]()
    second_person = _about_approval(host, command)
    current = partial(edited, command, look)

    def arguments(answers: Answers) -> list[str]:
        try:
            shown = current(answers)
        except Refusal:  # a date is half typed
            shown = command
        shown = _without_secrets(shown, look)
        words = shown.arguments(answers["reason"] or "R" if command.writes else None, at_most=_LISTED_AT_MOST)
        return [*words, "--emergency"] if answers.is_emergency else words

    def explain(answers: Answers) -> Sequence[object]:
        now = current(answers)
        if (line := str(now)) not in explained:  # a preview may take long, and the reason is no part of it
            explained[line] = look.explain(host, now) if look.explain else now.preview(host.installation)
        return [*filter(None, [note]), *explained[line], *filter(None, [second_person])]

    def perform(answers: Answers, control: RunControl) -> ConsoleMessage:
        now = current(answers)
        refuse_lone_values(command, look, answers)
        if look.refuse:
            look.refuse(now)
        try:
            return outcome_of(now, execute(now, host.installation, answers.actor, control))
        except Asked as asked:
            return ConsoleMessage(str(asked), Tone.WARN)

    def doing(answers: Answers) -> Doing | None:
        try:
            current(answers).check(answers["reason"] or None)
        except Refusal:
            return None
        return current(answers).doing

    def more(answers: Answers) -> Form:
        so_far = current(answers, may_be_incomplete=True)
        return form_for(host, so_far, note=note, then=then, look=with_every_box(so_far, look), reason=answers["reason"])

    def to_preview(answers: Answers) -> Run:
        run = current(answers)
        assert isinstance(run, Run)
        replace(run, dry_run=True).check(None)
        return run

    def to_type(answers: Answers) -> str:
        return answers["date"] or str(getattr(command, "date", ""))

    fields = list(boxes_of(host, command, look))
    if second_person and Guarded.APPROVALS not in command.guarded_as:
        hint = "yes: act now, and be reviewed"
        fields.append(Field("emergency", "emergency", placeholder=hint, required=False, options=lambda _: ["yes", ""]))
    if look.start_at_top and fields:
        fields[0] = replace(fields[0], start_here=True)
    can_preview = isinstance(command, Run) and command.writes and not command.expect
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
        reason=reason,
        doing=doing,
        more=more if _lacks_boxes(command, look) else None,
        preview=to_preview if can_preview else None,
    )


def blank_form(host: Host, kind: type[Command[Any]]) -> Form:
    """The form of any command, with nothing filled in."""
    command = kind.from_texts({})
    usual = look_of(command)
    look = Look(
        "", kind.words.split()[-1], f"vade {kind.words}", confirms_date=usual.confirms_date, options=usual.options
    )
    return form_for(host, command, look=with_every_box(command, replace(look, explain=_once_complete)))


def purpose_of(kind: type[Command[Any]]) -> str:
    """The first line of a command's help."""
    return (kind.__doc__ or "").split("\n")[0].replace("`", "")


def with_every_box(command: Command[Any], look: Look) -> Look:
    names = _options_of(command)
    return replace(
        look,
        edit=[*(name for name in look.edit if name in names), *(name for name in names if name not in look.edit)],
        values=query_in_place_of_file,
        secret=[name for name in names if name == "url"],
    )


def handing_over(
    host: Host,
    command: CommandT,
    take: Callable[[CommandT, Actor], object],
    *,
    look: Look | None = None,
    reason: str = "",
) -> Form:
    """A form that edits and checks a command, and leaves `take` to execute it."""
    look = look or look_of(command)

    def check(answers: Answers, _: RunControl) -> str:
        edited(command, look, answers).check(answers.actor.reason)
        return ""

    def more(answers: Answers) -> Form:
        so_far = edited(command, look, answers, may_be_incomplete=True)
        return handing_over(host, so_far, take, look=with_every_box(so_far, look), reason=answers["reason"])

    form = form_for(host, command, look=look, reason=reason)
    return replace(
        form,
        perform=check,
        then=lambda answers: take(edited(command, look, answers), answers.actor),
        doing=None,
        more=form.more and more,
    )


def _options_of(command: Command[Any]) -> list[str]:
    """The fields that a form may edit. Whether it is a dry run, or held to one, is decided by how it was opened."""
    return [name for name in parameters_of(type(command)) if name not in ("dry_run", "expect")]


def _lacks_boxes(command: Command[Any], look: Look) -> bool:
    """Whether it has options with no box. One that is bound to a preview, or to a long list, is not to be widened."""
    is_bound = getattr(command, "expect", None) or any(len(texts) > 50 for texts in command.to_texts().values())
    has_own_boxes = any(isinstance(name, Field) for name in look.edit)
    parameters = parameters_of(type(command))
    lacking = (name for name in _options_of(command) if name not in look.edit and not parameters[name].about.positional)
    return not is_bound and (has_own_boxes or any(lacking))


def _once_complete(host: Host, command: Command[Any]) -> Sequence[object]:
    if any(getattr(command, name) is BLANK for name in parameters_of(type(command))):
        return [plain(purpose_of(type(command)), MUTED)]
    command.check_values()
    explain = look_of(command).explain
    return explain(host, command) if explain else command.preview(host.installation)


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


def _without_secrets(command: Any, look: Look) -> Command[Any]:
    """The command with a stand-in for each secret. All of a URL goes: half typed, its password looks like a port."""
    shown: Command[Any] = replace(command, **{name: BLANK for name in look.secret if getattr(command, name)})
    return shown
