"""Accounting periods."""

from dataclasses import astuple
from typing import Annotated

import typer

from console.commands.options import AsJson, group, reading
from console.output import finish, say, table
from engine.calendars.months import parse_month
from engine.text import counted

app = group("Close and reopen accounting months, and report on them.")

Month = Annotated[str, typer.Argument(metavar="YYYY-MM")]


@app.command("list")
def list_(context: typer.Context, as_json: AsJson = False) -> None:
    """Each month, and whether it is closed."""
    from engine.anniversary.ledger import periods

    with reading(context) as installation:
        found = periods.list_periods(installation.book)
    finish(found, as_json, lambda _: table(("month", "state", "lines", "closed_at", "closed_by"), map(astuple, found)))


@app.command()
def report(context: typer.Context, month: Month, as_json: AsJson = False) -> None:
    """A month's totals by account and currency, its prior-period items, and its reserves rolled forward."""
    from console.reports import accounts
    from engine.anniversary.ledger import periods

    with reading(context) as installation:
        found = periods.report(installation.book, parse_month(month))

    def describe(_: object) -> None:
        say(f"{month} is {found.state}" + ("." if found.accounts else ", with no postings."))
        accounts(found.accounts)
        for items in found.prior_period:
            say("", f"Of which prior-period, effective {items.effective_date}: {counted(items.entries, 'entry')}")
            accounts(items.accounts)
        say(*(("", "Reserves:") if found.reserves else ()))
        table(
            ("product", "currency", "opening", "taken_over", "movement", "closing"), map(astuple, found.reserves), "  "
        )

    finish(found, as_json, describe)
