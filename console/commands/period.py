"""Accounting periods."""

from dataclasses import astuple
from typing import Annotated

import typer

from console.commands.options import AsJson, Reason, actor, group, reading, writing
from console.output import finish, say, table
from engine.text import counted

app = group("Close and reopen accounting months, and report on them.")

Month = Annotated[str, typer.Argument(metavar="YYYY-MM")]


@app.command()
def close(
    context: typer.Context,
    month: Month,
    reason: Reason,
    force: Annotated[bool, typer.Option("--force", help="Even with anniversaries owed.")] = False,
    as_json: AsJson = False,
) -> None:
    """Close a month and all before it."""
    from engine.anniversary.ledger import periods

    month_end = periods.parse_month(month)
    with writing(context) as installation:
        owed = periods.close(installation.book, month_end, actor(reason), force=force)
    later = (
        f" The anniversaries still owed to {counted(owed, 'policy')} will post as prior-period items." if owed else ""
    )
    finish({"closed_through": month_end, "owed": owed}, as_json, lambda _: say(f"Closed through {month_end}.{later}"))


@app.command()
def reopen(context: typer.Context, month: Month, reason: Reason, as_json: AsJson = False) -> None:
    """Reopen a month and all after it."""
    from engine.anniversary.ledger import periods

    with writing(context) as installation:
        closed = periods.reopen(installation.book, periods.parse_month(month), actor(reason))
    finish(
        {"closed_through": closed}, as_json, lambda _: say(f"{month} is open. The books are closed through {closed}.")
    )


@app.command("list")
def list_(context: typer.Context, as_json: AsJson = False) -> None:
    """Each month, and whether it is closed."""
    from engine.anniversary.ledger import periods

    with reading(context) as installation:
        found = periods.list_periods(installation.book)
    finish(found, as_json, lambda _: table(("month", "state", "lines", "closed_at", "closed_by"), map(astuple, found)))


@app.command()
def report(context: typer.Context, month: Month, as_json: AsJson = False) -> None:
    """A month's totals by account and currency, and its prior-period items."""
    from console.reports import accounts
    from engine.anniversary.ledger import periods

    with reading(context) as installation:
        found = periods.report(installation.book, periods.parse_month(month))

    def describe(_: object) -> None:
        say(f"{month} is {found.state}" + ("." if found.accounts else ", with no postings."))
        accounts(found.accounts)
        for items in found.prior_period:
            say("", f"Of which prior-period, effective {items.effective_date}: {counted(items.entries, 'entry')}")
            accounts(items.accounts)

    finish(found, as_json, describe)
