"""The book of policies."""

from datetime import date
from pathlib import Path
from typing import Annotated, Literal

import typer

from console import output
from console.commands import options
from console.commands.options import AsJson, DryRun, OptionalReason, Reason, actor, date_option, reading, writing
from console.output import finish, say
from engine.errors import Refusal
from engine.text import counted

app = options.group("Load, change and look up policies.")

File = Annotated[Path, typer.Argument(metavar="FILE", help="CSV or xlsx.")]
PolicyId = Annotated[str, typer.Argument(metavar="ID")]

_REJECTED_SHOWN = 100


@app.command("import")
def import_(
    context: typer.Context,
    file: File,
    as_of: Annotated[date, date_option("--as-of", "The day on which the file was true.")],
    renames: options.Renames = None,
    constants: options.Constants = None,
    encoding: options.Encoding = "utf-8",
    date_order: options.DateOrderOption = None,
    decimal: options.DecimalOption = None,
    sheet: options.Sheet = None,
    dry_run: DryRun = False,
    reason: OptionalReason = None,
    as_json: AsJson = False,
) -> None:
    """Load a policy file: all of its rows, or none."""
    from console.reports import describe_import
    from engine.anniversary.policies.importing import import_policies

    how = options.read_options(encoding, sheet, renames, constants, date_order, decimal)
    with writing(context, unless=dry_run) as installation, output.progress() as watcher:
        report = import_policies(installation.book, file, as_of, actor(reason), how, dry_run=dry_run, watcher=watcher)
    finish(report, as_json, describe_import, attention=bool(report.conflicts))


@app.command()
def payments(
    context: typer.Context,
    file: File,
    through: Annotated[date, date_option("--through", "The file has every payment up to and on this day.")],
    renames: options.Renames = None,
    encoding: options.Encoding = "utf-8",
    date_order: options.DateOrderOption = None,
    sheet: options.Sheet = None,
    reason: OptionalReason = None,
    as_json: AsJson = False,
) -> None:
    """Load the premium feed: policy_id and paid_to."""
    from engine.anniversary.policies.payments import load_payments

    with writing(context) as installation:
        how = options.read_options(encoding, sheet, renames, date_order=date_order)
        report = load_payments(installation.book, file, through, actor(reason), how)

    def describe(_: object) -> None:
        counts = f"{report.advanced:,} advanced, {report.unchanged:,} unchanged, {len(report.rejected):,} not loaded"
        say(f"{report.file} through {through}: {counts}")
        rows = ((each.row or None, each.policy_id, each.problem) for each in report.rejected[:_REJECTED_SHOWN])
        output.table(("row", "policy_id", "problem"), rows, "  ")
        if more := len(report.rejected[_REJECTED_SHOWN:]):
            say(f"  ... and {more:,} more; --json lists them all.")

    finish(report, as_json, describe, attention=bool(report.rejected))


@app.command()
def show(context: typer.Context, policy_id: PolicyId, as_json: AsJson = False) -> None:
    """A policy, its timeline step by step, and why its next anniversary falls when it does."""
    from console.reports import describe_history
    from engine.anniversary.policies.lookup import policy_history

    with reading(context) as installation:
        finish(policy_history(installation.book, policy_id), as_json, describe_history)


@app.command()
def endorse(
    context: typer.Context,
    policy_ids: Annotated[list[str], typer.Argument(metavar="ID...")],
    settings: Annotated[list[str], typer.Option("--set", metavar="COLUMN=VALUE", help="A change; repeatable.")],
    reason: Reason,
    effective: Annotated[date | None, date_option("--effective", "From this date on; today by default.")] = None,
    as_json: AsJson = False,
) -> None:
    """Change a policy for its anniversaries from a date on."""
    from engine.anniversary.policies import endorsement

    with writing(context) as installation:
        results = endorsement.endorse(
            installation.book, policy_ids, options.pairs("--set", settings), effective, actor(reason)
        )
    rows = (
        (result.policy_id, result.effective_date, change.column, change.before, change.after)
        for result in results
        for change in result.changes
    )
    finish(results, as_json, lambda _: output.table(("endorsed", "from", "column", "before", "after"), rows))


@app.command()
def terminate(
    context: typer.Context,
    reason: Reason,
    policy_id: Annotated[str | None, typer.Argument(metavar="[ID]")] = None,
    day: Annotated[date | None, date_option("--date", "The day on which it ended.")] = None,
    cause: Annotated[Literal["death", "surrender"] | None, typer.Option(help="Why it ended.")] = None,
    file: Annotated[Path | None, typer.Option(metavar="FILE", help="Many at once: policy_id, date, cause.")] = None,
    renames: options.Renames = None,
    constants: options.Constants = None,
    encoding: options.Encoding = "utf-8",
    date_order: options.DateOrderOption = None,
    sheet: options.Sheet = None,
    as_json: AsJson = False,
) -> None:
    """End a policy: reverse its later anniversaries for good, and release its reserve."""
    from engine.anniversary.policies import termination

    with writing(context) as installation:
        if file and not (policy_id or day or cause):
            how = options.read_options(encoding, sheet, renames, constants, date_order)
            ended = termination.terminate_file(installation.book, file, actor(reason), how)
        elif policy_id and day and cause and not file:
            ended = [
                termination.terminate(
                    installation.book, policy_id, day, termination.TerminationCause(cause), actor(reason)
                )
            ]
        else:
            raise Refusal("Give either ID with --date and --cause, or --file alone.")

    def describe(_: object) -> None:
        say(f"Terminated {counted(len(ended), 'policy')}.")
        headings = "policy_id", "date", "cause", "anniversaries_reversed", "reserve_released", "currency"
        output.table(headings, ([getattr(each, name) for name in headings] for each in ended), "  ")

    finish(ended, as_json, describe)


@app.command()
def reinstate(
    context: typer.Context,
    policy_id: PolicyId,
    reason: Reason,
    new_contract: Annotated[date | None, date_option("--new-contract", "Start afresh on this date.")] = None,
    as_json: AsJson = False,
) -> None:
    """Undo a lapse, as continuous cover or as a new contract."""
    from engine.anniversary.policies import reinstatement
    from engine.anniversary.runs.request import RunRequest

    with writing(context) as installation:
        result = reinstatement.reinstate(installation.book, policy_id, actor(reason), new_contract)

    def describe(_: object) -> None:
        how = f"under a new contract from {new_contract}" if new_contract else "with continuous cover"
        say(f"{policy_id} is in force again, {how}.")
        if result.still_in_arrears:
            say("On the payments known, it would lapse again. Load its payment first with `vade policy payments`.")
        if result.next_anniversary <= result.today:
            say(f"To run what it is owed: {RunRequest(result.next_anniversary, result.today, (policy_id,)).command()}")
        else:
            say(f"Its next anniversary is {result.next_anniversary}.")

    finish(result, as_json, describe)
