"""E-mail campaigns."""

from dataclasses import astuple
from pathlib import Path
from typing import Annotated, Literal

import typer

from console import output
from console.commands import options
from console.commands.clock import At, Cron, FoldOption, GapOption, Zone
from console.commands.options import AsJson, DryRun, OptionalReason, Reason, actor, reading, writing
from console.output import facts, fields_of, finish, say, table
from engine.errors import Refusal
from engine.text import counted

app = options.group("Schedule e-mail, and follow it to each recipient.")

Name = Annotated[str, typer.Argument(metavar="NAME")]
Html = Annotated[Path | None, typer.Option(metavar="FILE", help="An HTML version, beside a text --body.")]
OneZone = Annotated[str | None, typer.Option(metavar="NAME", help="Just this zone's.")]


@app.command()
def create(
    context: typer.Context,
    name: Name,
    subject: Annotated[str, typer.Option(metavar="TEXT", help="A Jinja template over the list's columns.")],
    body: Annotated[Path, typer.Option(metavar="FILE", help="Another; HTML if its name ends in .html.")],
    recipients: Annotated[Path, typer.Option(metavar="FILE", help="CSV or xlsx, with a column email.")],
    zone: Zone,
    at: At = None,
    cron: Cron = None,
    recipient_local: Annotated[
        bool, typer.Option("--recipient-local", help="At that time in each row's zone.")
    ] = False,
    html: Html = None,
    gap: GapOption = "next_valid",
    fold: FoldOption = "first",
    renames: options.Renames = None,
    constants: options.Constants = None,
    encoding: options.Encoding = "utf-8",
    sheet: options.Sheet = None,
    dry_run: DryRun = False,
    reason: OptionalReason = None,
    as_json: AsJson = False,
) -> None:
    """Schedule a campaign, once every recipient's message has been checked."""
    from engine.campaigns.composing.template import MessageTemplate, read_bodies
    from engine.campaigns.scheduling import planning
    from engine.campaigns.scheduling.timetable import When

    file = planning.ListFile(recipients, options.read_options(encoding, sheet, renames, constants))
    template, when = MessageTemplate(subject, *read_bodies(body, html)), When(zone, at, cron, gap, fold)
    with writing(context, unless=dry_run) as installation, output.progress() as watcher:
        plan = planning.create(
            installation.mail,
            name,
            template,
            file,
            when,
            actor(reason),
            recipient_local=recipient_local,
            dry_run=dry_run,
            watcher=watcher,
        )
    firings = [
        {"utc": each.instant, "local": each.local, "zone": each.zone, "recipients": plan.zones[each.zone]}
        for each in plan.firings
    ]

    def describe(_: object) -> None:
        notes = f"; {plan.repeated:,} repeated, counted once" * bool(
            plan.repeated
        ) + f"; {plan.suppressed:,} suppressed" * bool(plan.suppressed)
        say(f"{name} {'would be' if dry_run else 'is'} scheduled for {counted(plan.recipients, 'recipient')}{notes}.")
        table(list(firings[0]), (list(each.values()) for each in firings), "  ")
        say(f"{plan.alignment}.")
        if dry_run and plan.sample:
            say("", f"To: {plan.sample_to}", f"Subject: {plan.sample.subject}", "", *plan.sample.text.split("\n"))

    finish(fields_of(plan) | {"firings": firings}, as_json, describe)


@app.command()
def update(
    context: typer.Context,
    name: Name,
    reason: Reason,
    subject: Annotated[str | None, typer.Option(metavar="TEXT")] = None,
    body: Annotated[Path | None, typer.Option(metavar="FILE")] = None,
    html: Html = None,
    recipients: Annotated[Path | None, typer.Option(metavar="FILE", help="It replaces the list.")] = None,
    zone: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    at: At = None,
    cron: Cron = None,
    gap: Literal["next_valid", "skip"] | None = None,
    fold: Literal["first", "second"] | None = None,
    renames: options.Renames = None,
    constants: options.Constants = None,
    encoding: options.Encoding = "utf-8",
    sheet: options.Sheet = None,
) -> None:
    """Change the list, text or time of what has not been sent."""
    from engine.campaigns.composing.template import read_bodies
    from engine.campaigns.queries import lookup
    from engine.campaigns.scheduling import planning

    if html and not body:
        raise Refusal("--html goes with --body, so that the two versions cannot drift apart.")
    file = (
        planning.ListFile(recipients, options.read_options(encoding, sheet, renames, constants)) if recipients else None
    )
    changes = planning.Changes(subject, read_bodies(body, html) if body else None, file, zone, at, cron, gap, fold)
    with writing(context) as installation, output.progress() as watcher:
        planning.update(installation.mail, name, changes, actor(reason), watcher)
        found = lookup.campaign_detail(installation.mail, name).campaign
    say(
        f"{name} is updated. It is {found.state}, for {output.text(found.send_at_local)} "
        f"({output.text(found.send_at_utc)})."
    )


@app.command("test")
def send_sample(
    context: typer.Context, name: Name, to: Annotated[str, typer.Option(metavar="EMAIL")], reason: OptionalReason = None
) -> None:
    """Send one sample now. It counts as no delivery."""
    from engine.campaigns.composing.messages import send_test

    with writing(context) as installation:
        say(f"The relay accepted the sample: {send_test(installation.mail, name, to, actor(reason))}")


@app.command("list")
def list_(context: typer.Context, as_json: AsJson = False) -> None:
    """The campaigns, newest first."""
    from engine.campaigns.queries import lookup
    from engine.store.paging import Seek

    with reading(context) as installation:
        found = lookup.listed(installation.mail, "", Seek(limit=10_000))
    rows = ((each.name, each.state, each.send_at_local, each.zone, each.send_at_utc, each.schedule) for each in found)
    finish(found, as_json, lambda _: table(("name", "state", "local", "zone", "UTC", "schedule"), rows))


@app.command()
def show(context: typer.Context, name: Name, as_json: AsJson = False) -> None:
    """A campaign's state, its time on both clocks, and its counts."""
    from engine.campaigns.queries import lookup

    with reading(context) as installation:
        found = lookup.campaign_detail(installation.mail, name)
    shown = fields_of(found.campaign) | {"alignment": found.alignment.explanation}
    del shown["id"]

    def describe(_: object) -> None:
        counts = {
            name: "not reported" if count is None else f"{count:,}" for name, count in fields_of(found.counts).items()
        }
        facts((shown | counts).items())
        say("")
        table(("occurrence", "zone", "UTC", "state", "recipients"), (astuple(each)[1:] for each in found.occurrences))

    finish(shown | {"counts": found.counts, "occurrences": found.occurrences}, as_json, describe)


@app.command()
def pause(context: typer.Context, name: Name, reason: Reason) -> None:
    """Stop sending it, until it is resumed."""
    from engine.campaigns import controls

    with writing(context) as installation:
        controls.pause(installation.mail, name, actor(reason))
    say(f"{name} is paused.")


@app.command()
def resume(context: typer.Context, name: Name, reason: Reason) -> None:
    """Let a paused campaign go on."""
    from engine.campaigns import controls

    with writing(context) as installation:
        controls.resume(installation.mail, name, actor(reason))
    say(f"{name} is resumed.")


@app.command()
def cancel(
    context: typer.Context,
    name: Name,
    reason: Reason,
    held: Annotated[bool, typer.Option("--held", help="Only its held occurrences; the schedule goes on.")] = False,
    zone: OneZone = None,
) -> None:
    """Send no more of it, for good."""
    from engine.campaigns import controls

    if zone and not held:
        raise Refusal("--zone goes with --held.")
    with writing(context) as installation:
        controls.cancel(installation.mail, name, actor(reason), held_only=held, zone=zone)
    say(f"What was held of {name} is cancelled." if held else f"{name} is cancelled.")


@app.command()
def release(
    context: typer.Context,
    name: Name,
    reason: Reason,
    zone: OneZone = None,
    occurrence: Annotated[
        str | None, typer.Option(metavar="WALL", help="Just this one, by its wall time or date.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every held one, not just each zone's latest.")] = False,
) -> None:
    """Send what was held for lateness."""
    from engine.campaigns import controls

    with writing(context) as installation:
        going, staying = controls.release(
            installation.mail, name, actor(reason), zone=zone, occurrence=occurrence, everything=everything
        )
    say(f"Released {counted(going, 'occurrence')} of {name}.")
    if staying:
        say(f"{staying:,} older still held: release them with --all, or drop them with `vade campaign cancel --held`.")


@app.command()
def retry(
    context: typer.Context,
    name: Name,
    reason: Reason,
    unknown: Annotated[bool, typer.Option("--unknown", help="Also those who may have had it already.")] = False,
) -> None:
    """Send again to those who failed."""
    from engine.campaigns import controls

    with writing(context) as installation:
        count = controls.retry(installation.mail, name, actor(reason), unknown_too=unknown)
    say(f"{counted(count, 'recipient')} will be sent it again.")


@app.command()
def suppress(
    context: typer.Context,
    reason: Reason,
    emails: Annotated[list[str] | None, typer.Argument(metavar="[EMAIL]...")] = None,
    file: Annotated[Path | None, typer.Option(metavar="FILE", help="A list with a column email.")] = None,
    renames: options.Renames = None,
    encoding: options.Encoding = "utf-8",
    sheet: options.Sheet = None,
) -> None:
    """Send these addresses no more campaigns. No list undoes it."""
    from engine.campaigns.delivery import consent

    if not (emails or file):
        raise Refusal("Give some addresses, or --file.")
    with writing(context) as installation:
        new = consent.suppress(
            installation.mail, emails or (), file, actor(reason), options.read_options(encoding, sheet, renames)
        )
    say(f"{new:,} newly suppressed.")


@app.command()
def feedback(
    context: typer.Context, paths: Annotated[list[Path], typer.Argument(metavar="PATH...")], as_json: AsJson = False
) -> None:
    """Read delivery reports, bounces and unsubscribe mails from .eml files or a Maildir."""
    from engine.campaigns.delivery.feedback import read_paths

    with writing(context) as installation:
        counts = read_paths(installation.mail, paths, actor(None))
    finish(counts, as_json, lambda _: say(", ".join(f"{count:,} {name}" for name, count in counts.items())))
