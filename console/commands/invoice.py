"""e-Invoices."""

import sys
from dataclasses import astuple
from pathlib import Path
from typing import Annotated

import typer

from console.commands.options import AsJson, DryRun, OptionalReason, Reason, actor, group, pairs, reading, writing
from console.output import facts, fields_of, finish, remark, say, table
from engine.errors import Refusal
from engine.text import counted, printable_lines

app = group("Queue e-invoices, follow them, and keep each series whole.")

InvoiceId = Annotated[str, typer.Argument(metavar="ID", help="Its request_id, or its number.")]

_PARKED_SHOWN = 1000


@app.command()
def submit(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="JSON Lines.")],
    dry_run: DryRun = False,
    reason: OptionalReason = None,
    as_json: AsJson = False,
) -> None:
    """Queue requests: all of them, or none. The engine sends them."""
    from engine.invoicing.incoming.intake import submit_file

    with writing(context, unless=dry_run) as installation:
        result = submit_file(installation.invoicing, file, actor(reason), dry_run=dry_run)
    payable = "".join(f", {amount} {code}" for code, amount in result.payable.items())
    known = f"; {result.already_known:,} already known" * bool(result.already_known)
    finish(
        result,
        as_json,
        lambda _: say(f"{'Would queue' if dry_run else 'Queued'} {counted(result.queued, 'invoice')}{payable}{known}."),
    )


@app.command()
def show(
    context: typer.Context,
    name: InvoiceId,
    xml: Annotated[bool, typer.Option("--xml", help="The document, valid against the official schema.")] = False,
    as_sent: Annotated[bool, typer.Option("--as-sent", help="The document, byte for byte as it was sent.")] = False,
    as_json: AsJson = False,
) -> None:
    """An invoice's state, attempts and document."""
    from engine.invoicing.queries import lookup

    with reading(context) as installation:
        found = lookup.invoice_detail(installation.invoicing, name)
        if xml or as_sent:
            if not found.invoice.number:
                remark("This is a draft: it has no number or date yet.")
            document = lookup.document(installation.invoicing, name, as_sent=as_sent).decode()
            sys.stdout.write(printable_lines(document) if sys.stdout.isatty() else document)
            return
    shown = fields_of(found.invoice) | {"lock_wait_ms": found.lock_wait_ms, "lock_hold_ms": found.lock_hold_ms}
    del shown["id"]

    def describe(_: object) -> None:
        facts(shown.items())
        say("")
        table(("at", "outcome", "detail"), map(astuple, found.attempts))

    finish(shown | {"attempts": found.attempts, "request": found.request}, as_json, describe)


@app.command()
def cancel(context: typer.Context, name: InvoiceId, reason: Reason) -> None:
    """Withdraw an invoice that has no number yet."""
    from engine.invoicing import recovery

    with writing(context) as installation:
        recovery.cancel(installation.invoicing, name, actor(reason))
    say(f"Cancelled {name}. It took no number.")


@app.command()
def check(context: typer.Context, name: InvoiceId, as_json: AsJson = False) -> None:
    """Ask the integrator about an invoice now."""
    from engine.invoicing import recovery
    from engine.invoicing.queries import lookup

    with writing(context) as installation:
        answer = recovery.check(installation.invoicing, name, actor(None))
        invoice = lookup.invoice_detail(installation.invoicing, name).invoice
    result = fields_of(invoice) | {"answer": answer}
    finish(
        result,
        as_json,
        lambda _: say(answer, f"{invoice.number} is {invoice.state}."),
        attention=invoice.state not in ("accepted", "void"),
    )


@app.command()
def resend(
    context: typer.Context,
    reason: Reason,
    name: Annotated[str | None, typer.Argument(metavar="[ID]")] = None,
    corrected: Annotated[Path | None, typer.Option(metavar="FILE", help="The request as it should have been.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="FIELD=VALUE", help="Or correct it here, such as buyer.city=Bursa."),
    ] = None,
    everyone: Annotated[bool, typer.Option("--all", help="Every rejected invoice, as it is.")] = False,
) -> None:
    """Send a rejected invoice again, under its number and date."""
    from engine.invoicing import recovery
    from engine.invoicing.incoming import intake

    if everyone == bool(name) or (everyone and (corrected or settings)) or (corrected and settings):
        raise Refusal("Give either ID, alone or with one of --corrected and --set, or --all.")
    with writing(context) as installation:
        names = [name] if name else recovery.rejected(installation.invoicing)
        body = recovery.with_changes(installation.invoicing, names[0], pairs("--set", settings)) if settings else None
        recovery.resend(installation.invoicing, names, actor(reason), intake.read_one(corrected) if corrected else body)
    say(f"{counted(len(names), 'invoice')} will be sent again by the engine.")


@app.command()
def void(
    context: typer.Context,
    name: InvoiceId,
    reason: Reason,
    reissue: Annotated[bool, typer.Option("--reissue", help="Queue the sale again, for a new number.")] = False,
) -> None:
    """Account for a number that will never be issued."""
    from engine.invoicing import recovery

    with writing(context) as installation:
        again = recovery.void(installation.invoicing, name, actor(reason), reissue=reissue)
    say(
        f"{name} is void, and the series' audit will always say why."
        + (f" The sale is queued as {again}." if again else "")
    )


@app.command()
def resume(
    context: typer.Context,
    series: Annotated[str, typer.Argument(metavar="SERIES")],
    reason: Reason,
    continue_after: Annotated[
        str | None, typer.Option(metavar="NUMBER", help="The other system's last number.")
    ] = None,
    stand_in: Annotated[
        str | None, typer.Option("--use", metavar="SERIES", help="Takes its invoices while it is dated ahead.")
    ] = None,
) -> None:
    """Restart a series that is stopped, or that a wrong clock has dated in the future."""
    from engine.invoicing.series.series_control import resume_series

    with writing(context) as installation:
        say(resume_series(installation.invoicing, series, actor(reason), continue_after, stand_in))


@app.command()
def parked(
    context: typer.Context,
    replay: Annotated[
        list[int] | None, typer.Option(metavar="N", min=1, max=2**62, help="Queue this one after all.")
    ] = None,
    discard: Annotated[
        list[int] | None, typer.Option(metavar="N", min=1, max=2**62, help="Take it off the list.")
    ] = None,
    reason: OptionalReason = None,
    as_json: AsJson = False,
) -> None:
    """Messages that could not be queued, and why."""
    from engine.invoicing.incoming import parked as messages
    from engine.store.paging import Seek

    if (replay and discard) or (discard and reason is None):
        raise Refusal("Give either --replay, or --discard with a --reason.")
    with writing(context, unless=not (replay or discard)) as installation:
        if ids := replay or discard:
            (messages.replay if replay else messages.discard)(installation.invoicing, ids, actor(reason))
        found = messages.parked(installation.invoicing, Seek(limit=_PARKED_SHOWN))

    def describe(_: object) -> None:
        table(("n", "received", "request_id", "reason"), (astuple(each)[:4] for each in found))
        say(f"{counted(len(found), 'message')} parked.")

    finish(found, as_json, describe, attention=bool(found and not ids))


@app.command()
def audit(context: typer.Context, as_json: AsJson = False) -> None:
    """Each series and year: first, last, gaps, duplicates, date order and what is unanswered."""
    from engine.invoicing.queries import lookup
    from engine.invoicing.series.series_audit import audit_series

    with reading(context) as installation:
        audits, series = audit_series(installation.invoicing), lookup.status(installation.invoicing).series

    def describe(_: object) -> None:
        rows = (
            (
                each.series,
                str(each.year),
                each.first,
                each.last,
                each.count,
                each.accepted,
                "whole" if each.is_whole else "see below",
            )
            for each in audits
        )
        table(("series", "year", "first", "last", "numbers", "accepted", ""), rows)
        for each in audits:
            say(
                *(
                    f"{name}: {', '.join(numbers)}"
                    for name, numbers in (each.faults() | each.open_items()).items()
                    if numbers
                )
            )
            say(*(f"void: {item['number']}, {item['reason']}" for item in each.void))
            say(*(f"another system's: {item['numbers']}, {item['reason']}" for item in each.other_system))
            say(*(f"no request here: {item['numbers']}, {item['reason']}" for item in each.awaiting_request))
        for one in (one for one in series if one.lock_hold_p99_ms is not None):
            say(
                f"{one.series} lock, 99th percentile: waited {one.lock_wait_p99_ms:.1f} ms, held "
                f"{one.lock_hold_p99_ms:.1f} ms"
            )
        say(*["No number has been taken yet."] * (not audits))

    whole = all(each.is_whole for each in audits)
    finish({"ok": whole, "series": audits, "locks": series}, as_json, describe, attention=not whole)


@app.command()
def schema() -> None:
    """The JSON Schema of a request, for producers."""
    from engine.invoicing.documents.request import json_schema

    finish(json_schema(), True, print)
