"""The book of policies."""

from typing import Annotated

import typer

from console.commands import options
from console.commands.options import AsJson, reading
from console.output import finish

app = options.group("Load, change and look up policies.")

PolicyId = Annotated[str, typer.Argument(metavar="ID")]


@app.command()
def show(context: typer.Context, policy_id: PolicyId, as_json: AsJson = False) -> None:
    """A policy, its timeline step by step, and why its next anniversary falls when it does."""
    from console.reports import describe_history
    from engine.anniversary.policies.lookup import policy_history

    with reading(context) as installation:
        finish(policy_history(installation.book, policy_id), as_json, describe_history)
