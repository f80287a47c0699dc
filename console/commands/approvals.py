"""Reading the requests that wait for a second person."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from console.commands.options import AsJson, group, reading
from console.output import finish, say, table

app = group("A second person's approval of the commands that can do the most harm.")

_LISTED = 200


@app.command("list")
def list_(context: typer.Context, as_json: AsJson = False) -> None:
    """The open requests and the latest others, newest first, and who approves what."""
    from engine.oversight.approvals.requests import overview

    with reading(context) as installation:
        policy, found = overview(installation.db, _LISTED)

    def describe(_: object) -> None:
        say(f"Approvals are on. {policy}." if policy else "Approvals are off.")
        rows = ((each.id, each.state, each.asked_at, each.asker, each.decided_by, each.command[:200]) for each in found)
        table(("id", "state", "asked", "by", "decided by", "command"), rows)

    finish(found, as_json, describe, attention=any(each.is_open for each in found))


@app.command()
def show(
    context: typer.Context,
    number: Annotated[int, typer.Argument(metavar="ID", min=1, max=2**62)],
    files_to: Annotated[Path | None, typer.Option("--files", metavar="DIR", help="Save its files here.")] = None,
    as_json: AsJson = False,
) -> None:
    """A request, and exactly what it would do."""
    from console.reports import describe_request
    from engine.errors import Refusal
    from engine.exports import write_private
    from engine.oversight.approvals.requests import details

    with reading(context) as installation:
        request, files = details(installation.db, number, with_files=files_to is not None)
    for file in files.values() if files_to else ():
        if (path := Path(files_to or "", Path(file.name).name)).exists():
            raise Refusal("file_exists", f"{path} exists already. Name another folder.", path=path)
        write_private(path, file.content)
    finish(request, as_json, partial(describe_request, f"Request {number}: {request.state}."))
