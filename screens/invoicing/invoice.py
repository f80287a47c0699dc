"""Invoices: one invoice with its attempts; and the parked messages."""

from functools import partial

from textual.app import ComposeResult
from textual.content import Content

from engine.invoicing import commands
from engine.invoicing.incoming import parked
from engine.invoicing.incoming.parked import Parked
from engine.invoicing.queries import lookup
from engine.invoicing.queries.lookup import InvoiceDetail, InvoiceSummary
from screens.actions import Action
from screens.commands import action_for
from screens.host import Host
from screens.literal import BAD, MUTED, columns, heading, joined, labelled, lines, plain, state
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
            invoice.kind,
            between="  ",
        ),
        plain(invoice.error, BAD),
        labelled("buyer", f"{invoice.buyer_name}, {invoice.buyer_tax_id}"),
        labelled("payable", joined(invoice.payable, invoice.currency, between=" ")),
        labelled("note", request.get("note")),
        labelled("UUID", invoice.uuid),
        labelled("authority", invoice.gib_status),
        labelled("lock", lock or None),
    ]
    attempts = [
        joined(plain(f"{each.at:%m-%d %H:%M:%S}", MUTED), each.outcome, plain(each.detail, MUTED), between="  ")
        for each in found.attempts
    ]
    items = [
        (line["name"][:36], line["quantity"], line["unit_price"], f"{line['vat_rate']}%")
        for line in request["lines"][:_LINES_SHOWN]
    ]
    table = columns(items, ("item", "quantity", "price", "VAT"))
    return lines(
        [
            *(fact for fact in facts if fact.plain),
            "",
            heading("Attempts (UTC)"),
            *attempts,
            "",
            heading("Lines"),
            *table,
        ]
    )


def invoice_actions(host: Host, invoice: InvoiceSummary) -> list[Action]:
    """The keys for one invoice, dimmed where its state rules them out."""
    name = invoice.request_id
    offered = (
        commands.ResendInvoice(name=name),
        commands.CheckInvoice(name=name),
        commands.VoidInvoice(name=name),
        commands.CancelInvoice(name=name),
    )
    ruled = [(command, command.why_not(invoice.state, invoice.number)) for command in offered]
    return [action_for(host, command).unless(why, why or "") for command, why in ruled]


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
        xml = Action("x", "XML", "Read the document", lambda: host.open(Page(f"Invoices › {name} › XML", document)))
        return [*invoice_actions(host, self._found.invoice), xml] if self._found else []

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
        self._rows.restart(partial(parked.parked, self.host.installation.invoicing))

    def reload(self, *, routine: bool = False) -> None:
        self._rows.reload(routine=routine)

    def on_rows_moved(self) -> None:
        row = self._rows.current
        self._body.show(lines([plain(row.reason, BAD), row.body]) if row else Content())

    def actions(self) -> list[Action]:
        row = self._rows.current
        offered = (commands.ParkedMessages(replay=(row.id,)), commands.ParkedMessages(discard=(row.id,))) if row else ()
        return [action_for(self.host, command) for command in offered]
