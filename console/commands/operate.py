"""Keeping an installation well: status, pauses, verification, export and the database."""

import sys
from contextlib import closing
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

import typer

from console.commands.options import (
    SETTINGS,
    AsJson,
    OptionalReason,
    Reason,
    actor,
    date_option,
    group,
    invocation,
    reading,
    writing,
)
from console.output import finish, say, table
from engine.command import fields_of
from engine.errors import Refusal, VadeError
from engine.text import counted

app = typer.Typer(**SETTINGS)
db = group("Upgrade, back up and restore the database.")


@app.command()
def status(
    context: typer.Context,
    expect_engine: Annotated[bool, typer.Option("--expect-engine", help="Fail if none is running; for cron.")] = False,
    as_json: AsJson = False,
) -> None:
    """Jobs, engines and all that needs attention."""
    from console.reports import describe_status
    from engine.anniversary.job import AnniversaryJob
    from engine.oversight.status import status
    from engine.service import register_incidents

    with reading(context, must_exist=True) as installation:
        found = status(installation, expect_engine=expect_engine)
        if not invocation(context).read_only:
            register_incidents(installation, found)
        past_grace = installation.job(AnniversaryJob).past_grace()
    document = fields_of(found) | dict(found.details) | {"past_grace": past_grace}
    del document["details"]
    finish(document, as_json, lambda _: describe_status(found, past_grace), attention=bool(found.attention))


@app.command()
def verify(context: typer.Context, as_json: AsJson = False) -> None:
    """Check the guarantees on the stored data."""
    from engine.oversight.verify import verify

    with reading(context, must_exist=True) as installation:
        verdict = verify(installation)

    def describe(_: object) -> None:
        table(("check", "subject", "problem"), ((each.check, each.subject, each.problem) for each in verdict.findings))
        say(
            f"All {len(verdict.checks)} checks pass." if verdict.ok else f"{counted(verdict.finding_count, 'finding')}."
        )

    finish(verdict, as_json, describe, attention=not verdict.ok)


@app.command()
def export(
    context: typer.Context,
    what: Annotated[
        str,
        typer.Argument(
            help="policies, events, anniversaries, receipts, tables, flags, journal, outbox, audit, invoices, "
            "deliveries, suppressions, consents, runs, occurrences, incidents or approvals."
        ),
    ],
    form: Annotated[Literal["csv", "jsonl"], typer.Option("--format")] = "csv",
    first: Annotated[date | None, date_option("--from", "From this date.")] = None,
    last: Annotated[date | None, date_option("--to", "Up to and on this date.")] = None,
    policy_id: Annotated[str | None, typer.Option("--policy", metavar="ID")] = None,
) -> None:
    """Stream a table to stdout."""
    from engine.exports import Format, Selection
    from engine.oversight.export import export

    with reading(context) as installation:
        export(installation, what, Selection(first, last, policy_id), sys.stdout, Format(form))
        sys.stdout.flush()


@db.command()
def upgrade(context: typer.Context) -> None:
    """Migrate the database to this version's schema. Refused while an engine is alive."""
    from engine.store import schema
    from engine.store.database import Database, database_url

    with closing(Database(database_url(invocation(context).config_to_change()))) as database:
        found = schema.upgrade(database)
    say(f"The schema is {schema.HEAD}" + (", as it was." if found == schema.HEAD else f"; it was {found or 'empty'}."))
    with writing(context) as installation:
        try:
            for job in installation.jobs if found else ():
                job.after_upgrade()
        except VadeError as error:
            say(f"It is not complete. Mend this, then run it again: {error}")
            raise typer.Exit(1) from None


@app.command()
@db.command()
def backup(context: typer.Context, file: Annotated[Path, typer.Argument(metavar="FILE")]) -> None:
    """Copy the SQLite database, safely even while it is in use."""
    from engine.oversight.backup import backup

    backup(invocation(context).config(), file)
    say(f"Backed up to {file}.")


@app.command()
@db.command()
def restore(
    context: typer.Context, file: Annotated[Path, typer.Argument(metavar="FILE")], reason: OptionalReason = None
) -> None:
    """Put a backup in the SQLite database's place, with every job paused."""
    from console.reports import describe_restore
    from engine.installation import JOBS
    from engine.oversight.backup import restore

    result, kept = restore(
        invocation(context).config_to_change(), JOBS, file, actor(reason or f"restored from {file.name}")
    )
    say(f"Restored {file}." + (f" The database that it replaced is {kept}." if kept else ""))
    describe_restore(result)


@db.command()
def restored(
    context: typer.Context,
    reason: Reason,
    replaced: Annotated[
        str | None,
        typer.Option(
            envvar="VADE_REPLACED_URL", metavar="URL", help="The database that it replaced, if that can be read."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say that the database has been restored from a backup by other means, before any engine uses it."""
    from console.reports import describe_restore
    from engine.oversight.restored import enter_restored_state
    from engine.store.database import parse_database_url

    url = parse_database_url(replaced, "--replaced", Path()) if replaced else None
    with reading(context, must_exist=True), writing(context) as installation:
        if url == installation.db.url:
            raise Refusal(
                "bad_value",
                "--replaced names the restored database itself. Name the one that it replaced, or leave it out.",
            )
        result = enter_restored_state(installation, actor(reason), installation.db.name, url, insist=True)
    finish(result, as_json, describe_restore)
