"""What has happened: runs, how late each job was, incidents, and the shift's hand-over."""

from datetime import date, datetime
from typing import Annotated

import typer

from console.commands.options import SETTINGS, AsJson, date_option, invocation, reading
from console.output import finish, say, table
from engine.progress import WorkKind

app = typer.Typer(**SETTINGS)

Limit = Annotated[int, typer.Option(metavar="N", min=1, max=100_000, help="How many; vade export has all.")]


@app.command()
def runs(
    context: typer.Context,
    day: Annotated[date | None, date_option("--date", "Just this effective date's.")] = None,
    kind: Annotated[list[WorkKind] | None, typer.Option(help="Just this kind; repeatable.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Imports and other loads too.")] = False,
    limit: Limit = 200,
    as_json: AsJson = False,
) -> None:
    """The runs and reversals, newest first, with the nights that stand out."""
    from engine.clock.zones import zone
    from engine.oversight.handover import describe_run
    from engine.oversight.history import past_runs
    from engine.store.paging import Seek

    kinds = kind or (list(WorkKind) if everything else [WorkKind.RUN, WorkKind.REVERSAL])
    with reading(context) as installation:
        found = past_runs(installation.db, kinds, day).page(Seek(limit=limit))
    home = zone(installation.config.business.zone)

    def describe(_: object) -> None:
        rows = (
            (
                run.kind,
                run.effective_date,
                (run.subject or run.jurisdiction or "")[:24],
                run.actor,
                f"{run.started_at.astimezone(home):%m-%d %H:%M}",
                f"{run.started_at:%H:%M}",
                describe_run(run),
            )
            for run in found
        )
        table(("kind", "date", "of", "by", "started", "UTC", "outcome"), rows)
        say(*([] if found else ["There is none."]))

    finish([run.fields for run in found], as_json, describe)


@app.command()
def occurrences(
    context: typer.Context,
    job: Annotated[str | None, typer.Argument(metavar="[JOB]", help='Such as "anniversary TR", or a campaign.')] = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """When each scheduled job was due, noticed, started and finished, and why it was late."""
    from engine.oversight import lateness
    from engine.store.paging import Seek

    with reading(context) as installation:
        found = lateness.listed(installation, job).page(Seek(limit=limit))

    def both(each: lateness.PastOccurrence, instant: datetime | None) -> str:
        return f"{each.local(instant):%H:%M:%S} ({instant:%H:%M:%S})" if instant else ""

    def describe(_: object) -> None:
        rows = (
            (
                each.job,
                f"{each.local(each.due_at):%Y-%m-%d} {each.zone}",
                *(both(each, instant) for instant in (each.due_at, each.noticed_at, each.started_at)),
                "not run" if each.dropped_at else both(each, each.finished_at),
                "; ".join(each.why_late),
            )
            for each in found
        )
        table(("job", "on", "due (UTC)", "noticed", "started", "finished", "why late"), rows)
        say(*([] if found else ["There is none."]))

    finish([each.fields for each in found], as_json, describe)


@app.command()
def incidents(
    context: typer.Context,
    open_only: Annotated[bool, typer.Option("--open", help="Just those that have not cleared.")] = False,
    reportable: Annotated[bool, typer.Option("--reportable", help="Just the reportable ones.")] = False,
    limit: Limit = 200,
    as_json: AsJson = False,
) -> None:
    """All that has needed attention, newest first, with who quieted it and what mended it."""
    from engine.logbook.incidents import listed
    from engine.oversight.status import status
    from engine.service import register_incidents
    from engine.store.paging import Seek

    with reading(context) as installation:
        if not invocation(context).read_only:
            register_incidents(installation, status(installation))
        found = listed(installation.db, "", open_only=open_only, reportable_only=reportable).page(Seek(limit=limit))

    def describe(_: object) -> None:
        for each in found:
            cleared = f"cleared {each.cleared_at:%m-%d %H:%M}" if each.cleared_at else "open"
            state = f"REPORTABLE, by {each.caused_by}" if each.reportable else cleared
            say(f"{each.opened_at:%Y-%m-%d %H:%M} UTC, {state}: {each.summary}")
            say(*([f"  quieted by {each.quieted_by}"] if each.quieted_by else []))
            say(*(f"  mended: {command}" for command in each.mended_by))
        say(*([] if found else ["There is none."]))

    finish(found, as_json, describe)


@app.command()
def handover(
    context: typer.Context,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Such as 8h, 20:00 or 2027-01-04. By default, 12h.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """The shift on one page: what ran, what went wrong, who did what, and what is still open."""
    from engine.oversight.handover import handover
    from engine.oversight.status import status
    from engine.service import register_incidents

    with reading(context, must_exist=True) as installation:
        if not invocation(context).read_only:
            register_incidents(installation, status(installation))
        found = handover(installation, since)
    finish(found.document, as_json, lambda _: say(*found.lines()))
