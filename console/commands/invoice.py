"""e-Invoices."""

import sys
from dataclasses import astuple
from typing import Annotated

import typer

from console.commands.options import AsJson, group, reading
from console.output import facts, finish, remark, say, table
from engine.command import fields_of
from engine.text import printable_lines

app = group("Queue e-invoices, follow them, and keep each series whole.")

InvoiceId = Annotated[str, typer.Argument(metavar="ID", help="Its request_id, or its number.")]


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
        if not audits:
            say("No number has been taken yet.")

    whole = all(each.is_whole for each in audits)
    finish({"ok": whole, "series": audits, "locks": series}, as_json, describe, attention=not whole)


@app.command()
def schema() -> None:
    """The JSON Schema of a request, for producers."""
    from engine.invoicing.documents.request import json_schema

    finish(json_schema(), True, print)
