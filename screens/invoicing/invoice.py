"""Invoices: one invoice with its attempts; and the parked messages."""

import re
from decimal import Decimal
from functools import partial
from pathlib import Path

from textual.app import ComposeResult
from textual.content import Content

from engine.invoicing.commands import invoices as commands
from engine.invoicing.documents.codes import TAXES
from engine.invoicing.documents.totals import Subtotal, TaxKind
from engine.invoicing.incoming import parked
from engine.invoicing.incoming.parked import Parked
from engine.invoicing.months.files import save_pdf
from engine.invoicing.queries import lookup
from engine.invoicing.queries.lookup import InvoiceDetail, InvoiceSummary
from engine.invoicing.tables import ISSUED
from engine.progress import RunControl
from engine.text import counted
from screens.actions import Action, Answers, Field, Form
from screens.boxes import expand_home
from screens.commands import action_for
from screens.host import Host
from screens.literal import BAD, MUTED, WARN, columns, heading, joined, labelled, lines, plain, state
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Page, Panel, Scroller, Text, View

_LINES_SHOWN = 50


def described(found: InvoiceDetail) -> Content:
    invoice, request = found.invoice, found.request
    lock = found.lock_hold_ms is not None and f"waited {found.lock_wait_ms:.1f} ms, held {found.lock_hold_ms:.1f} ms"
    facts = [
        joined(
            plain(invoice.number or "no number yet", "bold"),
            state(invoice.state),
            invoice.issue_date,
            found.profile or invoice.kind,
            found.figures.invoice_type,
            between="  ",
        ),
        plain(invoice.error, MUTED if invoice.state in ("annulled", "void", "cancelled", "trial") else BAD),
        plain(found.days_late and f"Issued {counted(found.days_late, 'day')} after the limit from its delivery", WARN),
        labelled("buyer", f"{invoice.buyer_name}, {invoice.buyer_tax_id}"),
        labelled("payable", joined(invoice.payable, invoice.currency, between=" ")),
        labelled("rate", None if invoice.currency == "TRY" else joined(found.figures.exchange_rate, " TRY")),
        labelled("returns", ", ".join(each["number"] for each in request.get("returns", ()))),
        labelled("form", "the producer's own document" if "ubl" in request else None),
        labelled("note", request.get("note")),
        labelled("UUID", invoice.uuid),
        labelled("authority", invoice.gib_status),
        labelled("lock", lock or None),
    ]
    attempts = [
        joined(plain(f"{each.at:%m-%d %H:%M:%S}", MUTED), each.outcome, plain(each.detail, MUTED), between="  ")
        for each in found.attempts
    ]
    items = [(line.name[:36], *map(_figure, line[1:])) for line in found.lines[:_LINES_SHOWN]]
    table = columns(items, ("item", "quantity", "price", "net"))
    more = [plain(f"and {len(found.lines) - len(items):,} more", MUTED)] if len(found.lines) > len(items) else []
    taxes = [(_tax_name(each), f"{each.rate}%", each.base, each.amount) for each in found.figures.subtotals]
    return lines(
        [
            *(fact for fact in facts if fact.plain),
            "",
            heading("Attempts (UTC)"),
            *attempts,
            "",
            heading("Lines"),
            *table,
            *more,
            "",
            heading("Taxes"),
            *columns(taxes, ("tax", "rate", "base", "amount")),
        ]
    )


def _figure(text: str) -> Decimal | str:
    """A producer's own document may have anything there."""
    return Decimal(text) if re.fullmatch(r"\d+(\.\d+)?", text, re.ASCII) else text


def _tax_name(tax: Subtotal) -> str:
    if tax.kind is TaxKind.OTHER:
        return TAXES.get(tax.code, tax.code)[:24]
    return f"{'VAT' if tax.kind is TaxKind.VAT else 'withheld'} {tax.code}".strip()


def invoice_actions(host: Host, invoice: InvoiceSummary) -> list[Action]:
    """The keys for one invoice, dimmed where its state rules them out."""
    name = invoice.request_id
    offered = (
        commands.ResendInvoice(name=name),
        commands.CheckInvoice(name=name),
        commands.VoidInvoice(name=name),
        commands.CancelInvoice(name=name),
        commands.RejectInvoice(name=name),
    )
    ruled = [(command, command.why_not(invoice)) for command in offered]
    ruled = ruled if invoice.state == "reserved" else ruled[:-1]
    return [action_for(host, command).unless(why, why or "") for command, why in ruled]


def _pdf_form(host: Host, invoice: InvoiceSummary) -> Form:
    def save(answers: Answers, _: RunControl) -> str:
        save_pdf(host.installation.invoicing, invoice.request_id, Path(expand_home(answers["file"])))
        return f"Saved {invoice.number} as {answers['file']}."

    return Form(
        title=f"Save {invoice.number} as PDF",
        verb="Save",
        command=lambda answers: ["invoice", "show", invoice.request_id, "--pdf", answers["file"]],
        perform=save,
        explain=lambda _: ["The integrator renders it."],
        fields=[Field("file", "file", f"{invoice.number}.pdf")],
        writes=False,
    )


class InvoiceView(View):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._request_id, self._text = name, Text(plain("Loading…", MUTED))
        self._found: InvoiceDetail | None = None

    def compose(self) -> ComposeResult:
        yield Panel(f"Invoices › {self._request_id}", Scroller(self._text))

    def reload(self, *, routine: bool = False) -> None:
        self.load(
            partial(lookup.invoice_detail, self.host.installation.invoicing, self._request_id),
            self._arrived,
            routine=routine,
        )

    def actions(self) -> list[Action]:
        def document() -> Content:
            return lines(lookup.document(host.installation.invoicing, name).decode().split("\n")[:2000])

        host, name = self.host, self._request_id
        xml = Action("w", "XML", "Read the document", lambda: host.open(Page(f"Invoices › {name} › XML", document)))
        if not self._found:
            return []
        invoice = self._found.invoice
        pdf = Action("d", "PDF", "Save the integrator's rendering", lambda: host.ask(_pdf_form(host, invoice)))
        return [
            *invoice_actions(host, invoice),
            xml,
            pdf.unless(invoice.state not in (*ISSUED, "void"), "it is not issued"),
        ]

    def _arrived(self, found: InvoiceDetail) -> None:
        self._found = found
        self._text.show(described(found))
        self.host.redraw_frame()


class ParkedView(View):
    def __init__(self) -> None:
        super().__init__()
        self._body = Text()
        self._rows = Rows[Parked](
            [
                Column("n", lambda row: row.id, right=True),
                Column("UTC", lambda row: f"{row.received_at:%m-%d %H:%M}"),
                Column("request", lambda row: row.request_id, 18),
                Column("why", lambda row: row.reason, stretch=True),
            ],
            lambda row: row.id,
            "No message is parked.",
        )

    def compose(self) -> ComposeResult:
        yield Panel("Invoices › parked messages", self._rows)
        yield Panel("As it arrived", Scroller(self._body))

    def on_mount(self) -> None:
        self._rows.restart(parked.parked(self.host.installation.invoicing))

    def reload(self, *, routine: bool = False) -> None:
        self._rows.reload(routine=routine)

    def on_rows_moved(self) -> None:
        row = self._rows.current
        self._body.show(lines([plain(row.reason, BAD), row.body]) if row else Content())

    def actions(self) -> list[Action]:
        row = self._rows.current
        offered = (commands.ParkedMessages(replay=(row.id,)), commands.ParkedMessages(discard=(row.id,))) if row else ()
        return [action_for(self.host, command) for command in offered]
