"""Forms that several screens share."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from engine.errors import Refusal
from engine.exports import Selection, create_private
from engine.oversight.commands import PauseJob, ResumeJob
from engine.oversight.export import Only, export
from engine.progress import RunControl
from engine.text import counted
from screens.actions import Action, Answers, Field, Form
from screens.boxes import expand_home, paths_for
from screens.commands import action_for
from screens.host import Host
from screens.widgets.rows import Rows


class InView(NamedTuple):
    """The rows that a filter or marks have left, as their values in some columns of an export."""

    columns: Sequence[str]
    values: Callable[[], Iterable[tuple[object, ...]]]


def in_view(rows: Rows[Any], is_narrowed: object, *columns: str, **renamed: str) -> InView | None:
    """For a list whose records have these columns of the export as attributes. `renamed` gives those that differ."""
    names = dict(zip(columns, columns, strict=True)) | renamed

    def values() -> Iterable[tuple[object, ...]]:
        return (tuple(getattr(row, name) for name in names.values()) for row in rows.every_row())

    return InView(list(names), values) if is_narrowed else None


def pause_action(host: Host, job: str) -> Action:
    """The key that pauses a screen's job, or resumes it if it is paused."""
    is_paused = host.status and any(pause.job == job for pause in host.status.paused)
    return action_for(host, ResumeJob(job=job) if is_paused else PauseJob(job=job), key="P")


def export_action(host: Host, what: str, selection: Selection | None = None, in_view: InView | None = None) -> Action:
    chosen = selection or Selection()
    options = {"--from": chosen.first, "--to": chosen.last, "--policy": chosen.policy_id}
    words = [str(word) for option, value in options.items() if value for word in (option, value)]

    def perform(answers: Answers, _: RunControl) -> str:
        path = Path(expand_home(answers["file"])).absolute()
        if path.exists():
            raise Refusal("file_exists", f"{path} exists already. Give a new name.", path=str(path))
        only = Only(in_view.columns, set(in_view.values())) if in_view else None
        with create_private(path) as file:
            count = export(host.installation, what, chosen, file, only=only)
        return f"Wrote {counted(count, 'row')} to {path}."

    name = "-".join([what, *([str(chosen.first)] if chosen.first else [])]) + ".csv"
    form = Form(
        f"Export {what}",
        "Export",
        None if in_view else lambda answers: ["export", what, *words, ">", answers["file"]],
        perform,
        lambda _: ["Just those that the list shows as chosen." if in_view else "All of them."],
        fields=[Field("file", "file", name, options=partial(paths_for, "file"))],
        writes=False,
    )
    return Action("e", "export", f"Export {what} as CSV", lambda: host.ask(form))
