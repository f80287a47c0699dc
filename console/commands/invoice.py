"""e-Invoices."""

import sys
from dataclasses import astuple
from pathlib import Path
from typing import Annotated

import typer

from console.commands.options import AsJson, group, reading
from console.output import facts, finish, progress, remark, say, table
from engine.command import fields_of
from engine.text import counted, printable_lines

app = group("Queue e-invoices, follow them, and keep each series whole.")

InvoiceId = Annotated[str, typer.Argument(metavar="ID", help="Its request_id, or its number.")]
Month = Annotated[str, typer.Argument(metavar="YYYY-MM")]


@app.command()
def show(
    context: typer.Context,
    name: InvoiceId,
    xml: Annotated[bool, typer.Option("--xml", help="The document, valid against the official schema.")] = False,
    as_sent: Annotated[bool, typer.Option("--as-sent", help="The document, byte for byte as it was sent.")] = False,
    pdf: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the integrator's rendering.")] = None,
    as_json: AsJson = False,
) -> None:
    """An invoice's state, attempts and document."""
    from engine.invoicing.queries import lookup

    with reading(context) as installation:
        found = lookup.invoice_detail(installation.invoicing, name)
        if pdf:
            from engine.invoicing.months.files import save_pdf

            save_pdf(installation.invoicing, name, pdf)
            remark(f"Saved {found.invoice.number} as {pdf}.")
            if not (xml or as_sent or as_json):
                return
        if xml or as_sent:
            if not found.invoice.number:
                remark("This is a draft: it has no number or date yet.")
            document = lookup.document(installation.invoicing, name, as_sent=as_sent).decode()
            sys.stdout.write(printable_lines(document) if sys.stdout.isatty() else document)
            return
    shown = fields_of(found.invoice) | {"lock_wait_ms": found.lock_wait_ms, "lock_hold_ms": found.lock_hold_ms}
    del shown["id"]
    figures = found.figures.fields(found.invoice.currency)
    shown |= {"profile": found.profile, "late": bool(found.days_late)} | figures

    def describe(_: object) -> None:
        hidden = {
            "taxes_try",
            *(() if found.invoice.currency != "TRY" else ("exchange_rate", "base_try", "vat_try", "withheld_try")),
        }
        facts((name, value) for name, value in shown.items() if name not in hidden and value is not False)
        say("")
        taxes = found.figures.subtotals
        table(
            ("tax", "code", "rate", "base", "amount"),
            ((each.kind, each.code, each.rate, each.base, each.amount) for each in taxes),
        )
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
            for state, items in each.ended().items():
                say(*(f"{state.replace('_', ' ')}: {item['number']}, {item['reason']}" for item in items))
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
def export(
    context: typer.Context,
    month: Month,
    to: Annotated[Path, typer.Option(metavar="FOLDER", help="A new or empty one.")],
    signed: Annotated[bool, typer.Option("--signed", help="Fetch the integrator's signed copies.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a month's issued invoices to a folder, one XML file for each number."""
    from engine.calendars.months import parse_month
    from engine.invoicing.months.files import export_month

    with reading(context) as installation, progress() as watcher:
        done = export_month(installation.invoicing, parse_month(month), to, signed=signed, watcher=watcher)
    finish(done, as_json, lambda _: say(done.summary()), attention=bool(done.without_document or done.notes))


@app.command()
def vat(context: typer.Context, month: Month, as_json: AsJson = False) -> None:
    """A month's VAT in lira, by rate, with exemptions, withholding and returns apart."""
    from engine.calendars.months import parse_month
    from engine.invoicing.months.vat import vat_report

    with reading(context) as installation:
        report = vat_report(installation.invoicing, parse_month(month))

    def describe(_: object) -> None:
        say(f"{report.month}: {counted(report.invoices, 'invoice')}, in lira.")
        for title, rows in report.sections().items():
            say("", f"{title}:")
            table(rows[0]._fields, rows, "  ")
        say(*(("", *remarks) if (remarks := report.remarks()) else ()))

    finish(report, as_json, describe)


@app.command()
def schema() -> None:
    """The JSON Schema of a request, for producers."""
    from engine.invoicing.documents.request import json_schema

    finish(json_schema(), True, print)
