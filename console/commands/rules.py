"""The rules that anniversaries run under."""

import typer

from console import output
from console.commands.options import (
    AsJson,
    group,
    reading,
)
from console.output import finish, say

app = group("The products, calendars and holidays in force.")


@app.command("show")
def show_rules(context: typer.Context, as_json: AsJson = False) -> None:
    """This config's fingerprint, and how it differs from the rules in force."""
    from engine.anniversary.rules import adoption

    with reading(context) as installation:
        found = adoption.rules_status(installation.book)

    def describe(_: object) -> None:
        output.facts([("this config", f"{found.fingerprint} ({found.state})"), ("in force", found.in_force)])
        say(*(f"  {line}" for line in found.differences))

    finish(found, as_json, describe, attention=found.state == "superseded")
