"""Clocks, zones and schedules."""

from datetime import UTC, datetime
from itertools import islice
from typing import Annotated, Literal

import typer

from console.commands.options import AsJson, group
from console.output import finish, remark, table

app = group("Wall times and instants.")

Zone = Annotated[str, typer.Option(metavar="NAME", help="An IANA zone, such as Europe/Istanbul.")]
At = Annotated[str | None, typer.Option(metavar="WALL", help='Once, such as "2027-01-04 09:00".')]
Cron = Annotated[str | None, typer.Option(metavar="EXPR", help='Five fields, such as "0 9 * * 1-5".')]
GapOption = Annotated[Literal["next_valid", "skip"], typer.Option(help="For a wall time that the clocks skip.")]
FoldOption = Annotated[Literal["first", "second"], typer.Option(help="For a wall time that the clocks repeat.")]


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
