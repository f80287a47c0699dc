"""Forms that several screens share."""

from pathlib import Path

from engine.errors import Refusal
from engine.exports import Selection, create_private
from engine.oversight.commands import PauseJob, ResumeJob
from engine.oversight.export import export
from engine.progress import RunControl
from screens.actions import Action, Answers, Field, Form
from screens.commands import action_for, expand_home
from screens.host import Host


def pause_action(host: Host, job: str) -> Action:
    """The key that pauses a screen's job, or resumes it if it is paused."""
    is_paused = host.status and any(pause.job == job for pause in host.status.paused)
    return action_for(host, ResumeJob(job=job) if is_paused else PauseJob(job=job), key="P")


def export_action(host: Host, what: str, selection: Selection | None = None) -> Action:
    chosen = selection or Selection()
    options = {"--from": chosen.first, "--to": chosen.last, "--policy": chosen.policy_id}
    words = [str(word) for option, value in options.items() if value for word in (option, value)]

    def perform(answers: Answers, _: RunControl) -> str:
        path = Path(expand_home(answers["file"])).absolute()
        if path.exists():
            raise Refusal("file_exists", f"{path} exists already. Give a new name.", path=str(path))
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
