"""Looking into the dated tables."""

from datetime import date
from typing import Annotated

import typer

from console.commands.options import AsJson, date_option, group, reading
from console.output import finish, say, table
from engine.text import counted

app = group("Load, list and compare dated tables, such as fund prices.")

Name = Annotated[str, typer.Argument(metavar="NAME")]


@app.command("list")
def list_(context: typer.Context, as_json: AsJson = False) -> None:
    """Each table, the days that it covers, and any values that events are waiting for."""
    from engine.anniversary.dated_tables.queries import list_tables
    from engine.anniversary.steps.table_reads import lacking

    with reading(context) as installation:
        found = list_tables(installation.book)

    def describe(_: object) -> None:
        headings = "table", "version", "values", "first_day", "last_day", "loaded_at"
        table(headings, ([getattr(each, name) for name in headings] for each in found))
        say(*(f"Events are waiting: {lacking(each.awaited)}." for each in found if each.awaited))
        say(*(() if found else ["No table has been loaded. `vade table load` loads one."]))

    finish(found, as_json, describe)


@app.command()
def versions(context: typer.Context, name: Name, as_json: AsJson = False) -> None:
    """Each load that changed a table."""
    from engine.anniversary.dated_tables.queries import versions_of

    with reading(context) as installation:
        found = versions_of(installation.book, name)
    headings = "version", "loaded_at", "loaded_by", "file", "added", "corrected", "first_day", "last_day"
    rows = [{heading: getattr(each, heading) for heading in headings} for each in found]
    finish(rows, as_json, lambda _: table(headings, (list(row.values()) for row in rows)))


@app.command()
def show(
    context: typer.Context,
    name: Name,
    only: Annotated[str | None, typer.Option("--name", metavar="TEXT", help="Just this name, such as a fund.")] = None,
    first: Annotated[date | None, date_option("--from", "The first day.")] = None,
    last: Annotated[date | None, date_option("--to", "The last day.")] = None,
    version: Annotated[int | None, typer.Option(metavar="N", help="As it was then; the latest by default.")] = None,
    as_json: AsJson = False,
) -> None:
    """A table's values."""
    from engine.anniversary.dated_tables.queries import DatedValue, values_of

    with reading(context) as installation:
        found = values_of(installation.book, name, version=version, name=only, first=first, last=last)
    finish(found, as_json, lambda _: table(DatedValue._fields, found) if found else say("It has no such values."))


@app.command()
def compare(
    context: typer.Context,
    name: Name,
    old: Annotated[int | None, typer.Argument(metavar="[OLD]", help="By default, the version before NEW.")] = None,
    new: Annotated[int | None, typer.Argument(metavar="[NEW]", help="By default, the latest.")] = None,
    as_json: AsJson = False,
) -> None:
    """How two versions of a table differ. `table load --dry-run` compares a file with it."""
    from engine.anniversary.dated_tables.queries import Change, compare_versions

    with reading(context) as installation:
        found = compare_versions(installation.book, name, old, new)

    def describe(_: object) -> None:
        versions = f"version {found.old_version} to version {found.new_version}"
        say(f"{found.table}, from {versions}: {counted(len(found.changes), 'difference')}")
        table(Change._fields, found.changes, "  ")

    finish(found, as_json, describe)
