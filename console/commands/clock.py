"""Clocks, zones and schedules."""

from dataclasses import astuple
from datetime import UTC, datetime
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from console.commands.options import (
    SETTINGS,
    AsJson,
    OptionalReason,
    actor,
    group,
    invocation,
    reading,
)
from console.output import facts, finish, remark, say, table
from engine.command import fields_of
from engine.errors import Refusal
from engine.parameters import pairs
from engine.text import counted, duration

if TYPE_CHECKING:
    from engine.forensics.doctor import Diagnosis

app = group("Wall times and instants.")
doctor_app = typer.Typer(**SETTINGS)

Zone = Annotated[str, typer.Option(metavar="NAME", help="An IANA zone, such as Europe/Istanbul.")]
At = Annotated[str | None, typer.Option(metavar="WALL", help='Once, such as "2027-01-04 09:00".')]
Cron = Annotated[str | None, typer.Option(metavar="EXPR", help='Five fields, such as "0 9 * * 1-5".')]
GapOption = Annotated[Literal["next_valid", "skip"], typer.Option(help="For a wall time that the clocks skip.")]
FoldOption = Annotated[Literal["first", "second"], typer.Option(help="For a wall time that the clocks repeat.")]
_URL = typer.Option("--url", envvar="VADE_TARGET_URL", metavar="URL", help="Another application's database.")
Only = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Just the rows that have this; repeatable.")
]


@app.command("next")
def next_(
    zone: Zone,
    at: At = None,
    cron: Cron = None,
    after: Annotated[str | None, typer.Option(metavar="INSTANT", help="Now, by default.")] = None,
    count: Annotated[int, typer.Option(min=1, max=10_000)] = 5,
    gap: GapOption = "next_valid",
    fold: FoldOption = "first",
    as_json: AsJson = False,
) -> None:
    """When a schedule fires, on both clocks. Needs no config."""
    from engine.clock.recurrence import schedule_of
    from engine.clock.walltime import Fold, Gap, parse_instant

    schedule = schedule_of(zone, at, cron, Gap(gap), Fold(fold))
    # A single wall time is converted whether or not it has passed.
    start = parse_instant(after) if after else datetime.now(UTC) if cron else datetime.min.replace(tzinfo=UTC)
    firings = [{"utc": each.instant, "local": each.local.isoformat()} for each in islice(schedule.after(start), count)]
    if not firings:
        remark(f"It does not fire: {at} is not after --after, or the clocks skip it in {zone}.")
    finish(firings, as_json, lambda _: table(("utc", "local"), (list(each.values()) for each in firings)))


@app.command()
def repair(
    context: typer.Context,
    url: Annotated[str, _URL],
    table_name: Annotated[str, typer.Option("--table", metavar="NAME")],
    key: Annotated[str, typer.Option(metavar="NAME", help="A column that tells each row from the others.")],
    column: Annotated[str, typer.Option(metavar="NAME", help="The column of wall times.")],
    from_zone: Zone,
    since: Annotated[str, typer.Option(metavar="WALL", help="Stored values from this one on.")],
    until: Annotated[str, typer.Option(metavar="WALL", help="Up to, and not including, this one.")],
    only: Only = None,
    gap: Annotated[Literal["next_valid", "skip"] | None, typer.Option(help="For wall times that were skipped.")] = None,
    fold: Annotated[Literal["first", "second"] | None, typer.Option(help="For wall times that were repeated.")] = None,
    skip_repaired: Annotated[bool, typer.Option("--skip-repaired", help="Pass over rows converted before.")] = False,
    apply: Annotated[bool, typer.Option("--apply", help="Do it. Without this, it is a preview.")] = False,
    reason: OptionalReason = None,
    as_json: AsJson = False,
) -> None:
    """Convert another application's wall times to UTC, once. Needs no config."""
    from engine.clock.walltime import Fold, Gap, parse_wall
    from engine.forensics.repair import Conversion, repair
    from engine.forensics.target import Address

    if apply and (reason is None or invocation(context).read_only):
        raise Refusal(
            "needs_reason" if reason is None else "read_only",
            "--apply needs a --reason, and cannot go with --read-only.",
        )
    choices = Gap(gap) if gap else None, Fold(fold) if fold else None
    conversion = Conversion(from_zone, parse_wall(since), parse_wall(until), *choices, skip_repaired)
    result = repair(
        Address(url, table_name, column, key, pairs("only", only)), conversion, actor(reason) if apply else None
    )

    def describe(_: object) -> None:
        table((key, "wall time", "UTC"), map(astuple, result.changes))
        say(
            f"{'Converted' if apply else 'Would convert'} {counted(result.rows, 'row')}; "
            f"{result.left_alone:,} left alone."
        )
        for each in result.undecided:
            say(
                f"Row {each.key}, {each.old}, is {each.problem}.",
                *(f"  {how}: {what}" for how, what in each.choices.items()),
            )
        if result.already_repaired:
            say(f"{counted(result.already_repaired, 'row')} converted before, so --apply would be refused.")
        say(
            "The old values are in vade_clock_repair_rows."
            if apply
            else "Nothing was changed. Add --apply --reason R to do it."
        )

    finish(result, as_json, describe, attention=bool(result.undecided or result.already_repaired))


@doctor_app.command()
def doctor(
    context: typer.Context,
    url: Annotated[str | None, _URL] = None,
    table_name: Annotated[str | None, typer.Option("--table", metavar="NAME")] = None,
    column: Annotated[str | None, typer.Option(metavar="NAME", help="The column that says when a row is due.")] = None,
    zone: Annotated[str | None, typer.Option(metavar="NAME", help="The zone that its writer thinks in.")] = None,
    key: Annotated[
        str | None, typer.Option(metavar="NAME", help="Names the rows; by default, the primary key.")
    ] = None,
    only: Only = None,
    as_json: AsJson = False,
) -> None:
    """Every clock and zone on one screen: ours, or with --url another application's."""
    asked_for_url = getattr(context.get_parameter_source("url"), "name", "") == "COMMANDLINE"
    if not (asked_for_url or table_name or column or zone):
        _ours(context, as_json)
        return
    if not (url and table_name and column and zone):
        raise Refusal(
            "missing_value", "For another application's table, give all of --url, --table, --column and --zone."
        )
    from engine.forensics.examination import examine
    from engine.forensics.target import Address

    found = examine(Address(url, table_name, column, key, pairs("only", only)), zone)

    def describe(_: object) -> None:
        facts([*list(fields_of(found).items())[:8], *found.columns.items()])
        rows = (
            (each.key, each.stored, _due(each.minutes_by_local), _due(each.minutes_by_utc)) for each in found.disputed
        )
        if found.disputed:
            say("")
        table(("row", "stored", f"by {zone}", "by UTC"), rows)
        if found.overdue:
            note = "" if only else " Add --only COLUMN=VALUE to leave out those that have gone."
            say("", f"{counted(found.overdue_count, 'row')} past due by both clocks.{note}")
            table(
                ("row", "stored", "late by"),
                ((each.key, each.stored, duration(60 * each.minutes_late)) for each in found.overdue),
            )
        _findings(found.findings)

    finish(found, as_json, describe, attention=bool(found.findings))


def _ours(context: typer.Context, as_json: bool) -> None:
    from engine.oversight.status import doctor

    with reading(context) as installation:
        found = doctor(installation)

    def describe(_: object) -> None:
        facts((name, value) for name, value in fields_of(found).items() if name not in ("pending", "findings"))
        say("")
        rows = ((job.job, job.next_utc, job.next_local, job.zone, job.seconds_until_due) for job in found.pending)
        table(("pending", "stored instant", "local", "zone", "seconds until due"), rows)
        _findings(found.findings)

    finish(found, as_json, describe, attention=bool(found.findings))


def _due(minutes: int) -> str:
    return f"{minutes} minutes early" if minutes > 0 else f"due, {-minutes} minutes ago"


def _findings(findings: "list[Diagnosis]") -> None:
    say(
        "",
        *(line for each in findings for line in (each.summary, f"  -> {each.remedy}")),
        *["No findings."] * (not findings),
    )
