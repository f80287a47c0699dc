"""Running, previewing and reversing effective dates, and the rules that they run under."""

import sys
from contextlib import ExitStack, redirect_stdout
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from console import output
from console.commands.options import (
    SETTINGS,
    AsJson,
    DryRun,
    OptionalReason,
    actor,
    date_option,
    group,
    reading,
    writing,
)
from console.output import finish, say
from engine.errors import Refusal
from engine.text import counted

if TYPE_CHECKING:
    from engine.anniversary.book import Book
    from engine.anniversary.ledger.reversal import Reversed
    from engine.anniversary.runs.previews.compare import Comparison
    from engine.anniversary.runs.request import RunRequest
    from engine.anniversary.runs.tally import RunSummary
    from engine.progress import RunControl

app = typer.Typer(**SETTINGS)
rules = group("The products, calendars and holidays in force.")

Policies = Annotated[list[str] | None, typer.Option("--policy", metavar="ID", help="Just this policy; repeatable.")]


@app.command()
def run(
    context: typer.Context,
    first: Annotated[date, date_option("--date", "The effective date.")],
    last: Annotated[date | None, date_option("--to", "Run each date up to this one.")] = None,
    policies: Policies = None,
    workers: Annotated[int | None, typer.Option(min=1, max=64, help="Processes; by default, the cores.")] = None,
    allow_lapses: Annotated[bool, typer.Option("--allow-lapses", help="Let a held mass lapse through.")] = False,
    dry_run: DryRun = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="With --dry-run: write its rows here.")] = None,
    other: Annotated[
        Path | None, typer.Option("--compare", metavar="OTHER.toml", help="With --dry-run: what would it change?")
    ] = None,
    expect: Annotated[str | None, typer.Option(metavar="DIGEST", help="Refuse unless it is as previewed.")] = None,
    reason: OptionalReason = None,
    as_json: AsJson = False,
) -> None:
    """Run the anniversaries of a date. What is done is never repeated."""
    from console import reports
    from console.signals import stop_requested
    from engine.anniversary.runs.launch import launch
    from engine.anniversary.runs.request import RunRequest
    from engine.progress import RunControl, WorkerOptions

    if (out or other) and not dry_run:
        raise Refusal("--out and --compare go with --dry-run. After a real run, use `vade export`.")
    if dry_run and expect is not None:
        raise Refusal("--expect is for the real run. Leave out --dry-run.")
    request, comparison = RunRequest(first, last or first, tuple(policies or ()), allow_lapses), None
    # Whatever a custom step prints must not end up in the JSON.
    with (
        writing(context, unless=dry_run) as installation,
        stop_requested() as stop,
        redirect_stdout(sys.stderr),
        output.progress() as watcher,
    ):
        control = RunControl(WorkerOptions(workers), watcher, lambda: not stop.is_set())
        if dry_run:
            summary, comparison = _preview(installation.book, request, control, out, other)
        else:
            summary = launch(installation.book, request, actor(reason), control, expect=expect)
    document = output.fields_of(summary) | ({"compare": comparison} if comparison else {})
    finish(
        document,
        as_json,
        lambda _: reports.describe_run(summary, request, comparison, out),
        attention=summary.needs_attention,
    )


def _preview(
    book: "Book", request: "RunRequest", control: "RunControl", out: Path | None, other: Path | None
) -> "tuple[RunSummary, Comparison | None]":
    from engine.anniversary.rules.rulebook import RuleBook, RuleSources
    from engine.anniversary.runs.previews.compare import Recorder, compare
    from engine.anniversary.runs.previews.files import PreviewFiles
    from engine.anniversary.runs.previews.preview import preview
    from engine.config_file import load_config

    other_rules = RuleBook(RuleSources.read(load_config(other))) if other else None
    with ExitStack() as stack:
        files = stack.enter_context(PreviewFiles(out)) if out else None
        recorder = Recorder() if other_rules else None
        summary = preview(book, request, control, readers=[reader for reader in (files, recorder) if reader])
        if not (other_rules and recorder):
            return summary, None
        comparison = compare(book, summary, recorder, other_rules, request, control)
        if files:
            files.write_differences(comparison.policies)
        return summary, comparison


@app.command()
def reverse(
    context: typer.Context,
    day: Annotated[date, date_option("--date", "The effective date to undo.")],
    policies: Policies = None,
    product: Annotated[str | None, typer.Option(metavar="NAME", help="Just this product's policies.")] = None,
    dry_run: DryRun = False,
    reason: OptionalReason = None,
    as_json: AsJson = False,
) -> None:
    """Undo a date's anniversaries, and those policies' later ones, with compensating entries."""
    from console import reports
    from engine.anniversary.ledger import reversal

    if reason is None and not dry_run:
        raise Refusal("A reversal needs a --reason.")
    with writing(context, unless=dry_run) as installation, output.progress() as watcher:
        result = reversal.reverse(
            installation.book,
            day,
            actor(reason),
            policy_ids=policies or (),
            product=product,
            dry_run=dry_run,
            watcher=watcher,
        )

    def describe(result: "Reversed") -> None:
        from engine.anniversary.runs.request import RunRequest

        verb = "Would reverse" if dry_run else "Reversed"
        say(f"{verb} {counted(result.anniversaries, 'anniversary')} of {counted(result.policies, 'policy')}.")
        reports.accounts(result.accounts)
        if result.left:
            say(f"Left as they are, being terminated or renewed since: {', '.join(result.left)}")
        say(f"To run them again: {RunRequest(day, result.last_date, tuple(policies or ())).command()}")

    finish(result, as_json, describe, attention=bool(result.left))


@rules.command("show")
def show_rules(context: typer.Context, as_json: AsJson = False) -> None:
    """This config's fingerprint, and how it differs from the rules in force."""
    from engine.anniversary.rules import adoption

    with reading(context) as installation:
        found = adoption.rules_status(installation.book)

    def describe(_: object) -> None:
        output.facts([("this config", f"{found.fingerprint} ({found.state})"), ("in force", found.in_force)])
        say(*(f"  {line}" for line in found.differences))

    finish(found, as_json, describe, attention=found.state == "superseded")


@rules.command()
def adopt(context: typer.Context, reason: OptionalReason = None) -> None:
    """Put this config's rules in force, even if they were superseded."""
    from engine.anniversary.rules import adoption

    with writing(context) as installation:
        changes, fingerprint = adoption.adopt(installation.book, actor(reason)), installation.book.rules.fingerprint
    say(
        f"Rules {fingerprint} are {'already' if changes is None else 'now'} in force.",
        *(f"  {line}" for line in changes or ()),
    )
