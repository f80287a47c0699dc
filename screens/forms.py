"""Forms that several screens share."""

from pathlib import Path

from engine.clock.walltime import utc_text
from engine.errors import Refusal
from engine.exports import Selection, create_private
from engine.oversight import clocks
from engine.oversight.export import export
from engine.progress import RunControl
from engine.scheduler import pauses
from screens.actions import Action, Answers, Field, Form
from screens.host import Host


def asking(host: Host, key: str, label: str, description: str, form: Form) -> Action:
    return Action(key, label, description, lambda: host.ask(form), writes=form.writes)


def pause_action(host: Host, job: str, key: str = "P") -> Action:
    is_paused = bool(host.status and any(pause.job == job for pause in host.status.paused))
    verb = "resume" if is_paused else "pause"

    def perform(answers: Answers, _: RunControl) -> str:
        (pauses.resume if is_paused else pauses.pause)(host.installation.db, [job], answers.actor)
        return f"{job.capitalize()} is {verb}d."

    effect = (
        "Every engine takes it up again." if is_paused else "Every engine stops it, once what is in flight is done."
    )
    form = Form(f"{verb.capitalize()} {job}", verb.capitalize(), lambda _: [verb, job], perform, lambda _: [effect])
    return Action(key, verb, f"{verb.capitalize()} the {job} job", lambda: host.ask(form), writes=True)


def accept_clock(host: Host) -> Action:
    def perform(answers: Answers, _: RunControl) -> str:
        return f"The clock is accepted at {utc_text(clocks.accept(host.installation, answers.actor).now)}."

    def explain(_: Answers) -> list[str]:
        reads = f"It reads {utc_text(host.status.now)}. " if host.status else ""
        return [
            f"{reads}Accept it only if that is right.",
            "Dated work goes on, and campaigns that it moved come back.",
        ]

    form = Form("Accept the clock", "Accept it", lambda _: ["clock", "accept"], perform, explain)
    return asking(host, "g", "accept", "Say that the clock is right", form)


def export_action(host: Host, what: str, selection: Selection | None = None) -> Action:
    chosen = selection or Selection()
    options = {"--from": chosen.first, "--to": chosen.last, "--policy": chosen.policy_id}
    words = [str(word) for option, value in options.items() if value for word in (option, value)]

    def perform(answers: Answers, _: RunControl) -> str:
        path = new_path(answers["file"])
        with create_private(path) as file:
            export(host.installation, what, chosen, file)
        return f"Wrote {path}."

    name = Field("file", "file", "-".join([what, *([str(chosen.first)] if chosen.first else [])]) + ".csv")
    form = Form(
        f"Export {what}",
        "Export",
        lambda answers: ["export", what, *words, ">", answers["file"]],
        perform,
        fields=[name],
        writes=False,
    )
    return Action("e", "export", f"Export {what} as CSV", lambda: host.ask(form))


def new_path(text: str) -> Path:
    if (path := typed_path(text)).exists():
        raise Refusal(f"{path} exists already. Give a new name.")
    return path


def typed_path(text: str) -> Path:
    return Path.home() / text[2:] if text.startswith("~/") else Path(text).absolute()
