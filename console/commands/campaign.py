"""E-mail campaigns."""

from typing import Annotated

import typer

from console.commands import options
from console.commands.options import AsJson, reading
from console.output import facts, finish, say, table
from engine.command import fields_of

app = options.group("Schedule e-mail, and follow it to each recipient.")

Name = Annotated[str, typer.Argument(metavar="NAME")]


@app.command("list")
def list_(context: typer.Context, as_json: AsJson = False) -> None:
    """The campaigns, newest first."""
    from engine.campaigns.queries import lookup
    from engine.store.paging import Seek

    with reading(context) as installation:
        found = lookup.listed(installation.mail, "").page(Seek(limit=10_000))
    rows = ((each.name, each.state, each.send_at_local, each.zone, each.send_at_utc, each.schedule) for each in found)
    finish(found, as_json, lambda _: table(("name", "state", "local", "zone", "UTC", "schedule"), rows))


@app.command()
def show(context: typer.Context, name: Name, as_json: AsJson = False) -> None:
    """A campaign's state, its time on both clocks, and its counts."""
    from engine.campaigns.queries import lookup

    with reading(context) as installation:
        found = lookup.campaign_detail(installation.mail, name)
    shown = fields_of(found.campaign) | {"alignment": found.alignment.explanation, "files": found.enclosures}
    del shown["id"]

    def describe(_: object) -> None:
        counts = {
            name: "not reported" if count is None else f"{count:,}" for name, count in fields_of(found.counts).items()
        }
        facts((shown | {"files": ", ".join(found.enclosures) or None} | counts).items())
        say("")
        rows = ((each.occurrence, each.zone, each.due_at, each.state, each.recipients) for each in found.occurrences)
        table(("occurrence", "zone", "UTC", "state", "recipients"), rows)

    finish(shown | {"counts": found.counts, "occurrences": found.occurrences}, as_json, describe)
