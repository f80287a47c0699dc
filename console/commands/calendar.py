"""Asking the calendar."""

from dataclasses import astuple
from datetime import date
from typing import Annotated

import typer

from console.commands.options import AsJson, date_option, group, invocation, reading
from console.output import finish, say, table
from engine.errors import Refusal
from engine.text import counted

app = group("Who is due when.")


@app.command()
def due(
    context: typer.Context, day: Annotated[date, date_option("--date", "The effective date.")], as_json: AsJson = False
) -> None:
    """The policies that have an anniversary, a notice or a lapse on a date."""
    from engine.anniversary.runs.queries.due_list import due_on

    with reading(context) as installation:
        found = due_on(installation.book, day)

    def describe(_: object) -> None:
        table(("policy_id", "product", "jurisdiction", "kind", "number", "state"), map(astuple, found))
        say(f"{counted(len(found), 'policy')} due on {day}.")

    finish(found, as_json, describe)


@app.command()
def dates(
    context: typer.Context,
    product: Annotated[str, typer.Option(metavar="NAME")],
    jurisdiction: Annotated[str, typer.Option(metavar="NAME")],
    issued: Annotated[date, date_option("--issued", "The issue date.")],
    count: Annotated[int, typer.Option(min=1, max=1560)] = 10,
    as_json: AsJson = False,
) -> None:
    """The anniversaries that a policy issued on a date would have."""
    from engine.calendars.anniversaries import AnniversaryCalendar

    try:
        schedule = AnniversaryCalendar(invocation(context).config()).schedule(product, jurisdiction, issued)
    except Refusal as refusal:
        raise Refusal(
            refusal.code, f"There are no such dates: {refusal.message}", advice=refusal.advice, **refusal.facts
        ) from None
    found = [
        {"number": number, "effective_date": schedule.effective_date(number), "why": schedule.explain(number)}
        for number in range(1, count + 1)
    ]
    finish(
        found, as_json, lambda _: table(("number", "effective_date", "why"), (list(each.values()) for each in found))
    )
