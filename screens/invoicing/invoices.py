"""Invoices: each series' counter and window, and the invoices, newest first."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content

from engine.invoicing.commands.series import MoveSeries, ResumeSeries
from engine.invoicing.context import InvoicingContext
from engine.invoicing.job import INVOICING, InvoicingJob
from engine.invoicing.queries import lookup
from engine.invoicing.queries.lookup import InvoiceSummary, SeriesStatus
from engine.invoicing.series.series_audit import SeriesAudit, audit_series, numbers_missing
from screens.actions import Action, about
from screens.charts import sparkline
from screens.commands import action_for
from screens.forms import export_action, in_view, pause_action
from screens.invoicing.invoice import InvoiceView, ParkedView, described, invoice_actions
from screens.invoicing.month import InvoiceMonthView
from screens.literal import BAD, MUTED, WARN, columns, heading, joined, labelled, lines, plain, state
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Filter, Page, Panel, Side, View

_POINTS = 18


def _lock(series: SeriesStatus) -> str:
    return "" if series.lock_hold_p99_ms is None else f"{series.lock_wait_p99_ms:.0f}/{series.lock_hold_p99_ms:.0f} ms"


def _pace(context: InvoicingContext, names: list[str]) -> Content:
    rows: list[Sequence[object]] = []
    for name in names:
        pace = lookup.pace_of(context, name, _POINTS)
        locks = f"{max(pace.lock_ms, default=0):.0f} ms"
        rows.append((name, sparkline(pace.per_minute), f"{max(pace.per_minute):,}", sparkline(pace.lock_ms), locks))
    return lines(columns(rows, ("", "each minute", "most", "each lock", "most")))


def _audit_text(audits: list[SeriesAudit]) -> Content:
    text: list[object] = []
    for audit in audits:
        text += [
            joined(
                heading(f"{audit.series} {audit.year}"),
                state("whole") if audit.is_whole else state("failed", "not whole"),
                between="  ",
            )
        ]
        if audit.count:
            text.append(f"{audit.first} to {audit.last}: {audit.count:,} numbers, {audit.accepted:,} accepted")
        found = (audit.faults() | audit.open_items()).items()
        text += [
            labelled(name, plain(", ".join(numbers), BAD) if numbers else "none")
            for name, numbers in found
            if numbers or name in audit.faults()
        ]
        for name, ended in audit.ended().items():
            text += [labelled(name.replace("_", " "), f"{each['number']}, {each['reason']}") for each in ended]
        text += [
            *(labelled("another system's", f"{each['numbers']}, {each['reason']}") for each in audit.other_system),
            *(labelled("no request here", f"{each['numbers']}, {each['reason']}") for each in audit.awaiting_request),
            "",
        ]
    return lines(text or [plain("No number has been taken yet.", MUTED)])


class InvoicesView(View):
    def __init__(self) -> None:
        super().__init__()
        self._troubled_only = False
        self._missing: Counter[str] | None = None
        self._series = Rows[tuple[SeriesStatus, Content]](
            [
                Column("series", lambda row: row[0].series),
                Column("kind", lambda row: row[0].kind, from_width=100),
                Column("last number", lambda row: row[0].last or "–"),
                Column("queued", lambda row: row[0].queued, right=True),
                Column("out", lambda row: f"{row[0].in_flight}/{row[0].max_in_flight}", right=True),
                Column("wait/hold", lambda row: _lock(row[0]), right=True),
                Column("", lambda row: row[1], stretch=True),
            ],
            lambda row: row[0].series,
            "Invoicing is off. Add an [invoicing] section to the config, then press L.",
        )
        self._filter = Filter("id, number or buyer, or state:rejected, series:", lambda _: self._narrow())
        self._rows = Rows[InvoiceSummary](
            [
                Column("number", lambda row: row.number or "–", order="number"),
                Column("request", lambda row: row.request_id, 14, order="request_id"),
                Column("buyer", lambda row: row.buyer_name, stretch=True, order="buyer_name"),
                Column("payable", lambda row: row.payable, right=True, order="payable"),
                Column("", lambda row: row.currency),
                Column("state", lambda row: state(row.state), order="state"),
            ],
            lambda row: row.id,
            "None here. f and esc clear the filters; ctrl+p finds invoice submit.",
        )
        self._top, self._panel = Panel("Series", self._series), Panel("Invoices", self._filter, self._rows)
        self._side = Side("Attempts and lines")
        self._pace = Side("Pace")

    def compose(self) -> ComposeResult:
        with Horizontal(id="series"):
            yield self._top
            yield self._pace
        with Horizontal():
            yield self._panel
            yield self._side

    def on_mount(self) -> None:
        settings = self.host.installation.config.invoicing
        self.query_one("#series").styles.height = 3 + (min(len(settings.series), 4) if settings else 1)
        self.last_focused = self._rows
        self._narrow() if settings else self._rows.show([])

    def reload(self, *, routine: bool = False) -> None:
        self._show_series()
        if self.host.installation.config.invoicing:
            self._rows.reload(routine=routine)
            self.load(partial(numbers_missing, self.host.installation.invoicing), self._counted, routine=routine)

    def on_rows_moved(self) -> None:
        installation, row = self.host.installation, self._rows.current
        self._side.describe(
            (lambda: described(lookup.invoice_detail(installation.invoicing, row.request_id))) if row else None
        )

    def actions(self) -> list[Action]:
        host, row = self.host, self._rows.current
        if not host.installation.config.invoicing:
            return []
        series = self._series.current[0] if self._series.current else None
        if self._series.has_focus and series:
            move = action_for(host, MoveSeries()).unless(not series.belongs_to_another, "it is this config's already")
            own = [action_for(host, ResumeSeries(series=series.series)), move]
        else:
            own = [
                about(
                    row,
                    "enter",
                    "open",
                    "Open the invoice",
                    lambda row: host.open(InvoiceView(row.request_id)),
                    "there is none",
                )
            ]
            own += invoice_actions(host, row) if row else []
        audit = partial(Page, "Invoices › audit", lambda: _audit_text(audit_series(host.installation.invoicing)))
        return [
            *own[:3],
            Action(
                "f",
                "all" if self._troubled_only else "failures",
                "Show all, or only the rejected and conflicting",
                self._toggle,
            ),
            Action("a", "audit", "Audit each series, number by number", lambda: host.open(audit())),
            Action("t", "month", "A month's VAT, and whether it ties to the integrator", lambda: self._open_month(row)),
            self._filter.action(),
            Action("m", "parked", "The parked messages", lambda: host.open(ParkedView())),
            *own[3:],
            export_action(
                host, "invoices", in_view=in_view(self._rows, self._filter.value or self._troubled_only, "request_id")
            ),
            pause_action(host, InvoicingJob.name),
        ]

    def _open_month(self, row: InvoiceSummary | None) -> None:
        self.host.open(InvoiceMonthView(row.issue_date if row else None))

    def _counted(self, missing: Counter[str]) -> None:
        self._missing = missing
        self._show_series()

    def _show_series(self) -> None:
        invoicing = self.host.status.detail(INVOICING) if self.host.status else None
        self._series.show([(series, self._health(series)) for series in invoicing.series] if invoicing else [])
        if invoicing:
            parked = plain(f"{invoicing.parked:,} parked" if invoicing.parked else "", WARN)
            names = [each.series for each in invoicing.series]
            self._pace.describe(partial(_pace, self.host.installation.invoicing, names))
            self._top.retitle("Series", joined(f"{invoicing.queued:,} queued", parked, between=", "))

    def _health(self, series: SeriesStatus) -> Content:
        if series.belongs_to_another:
            return state("stopped", "another seller's or integrator's")
        if series.stopped:
            return state("stopped", f"stopped: {series.stopped}")
        if self._missing is None:
            return plain("counting…", MUTED)
        if missing := self._missing[series.series]:
            return state("failed", f"{abs(missing):,} {'missing' if missing > 0 else 'too many'}; see the audit")
        return joined(
            state("whole", "no gaps"),
            state("rejected", f"{series.troubled:,} rejected") if series.troubled else "",
            between="  ",
        )

    def _toggle(self) -> None:
        self._troubled_only = not self._troubled_only
        self._narrow()

    def _narrow(self) -> None:
        self._panel.retitle("Invoices" + (" › rejected or in conflict" if self._troubled_only else ""))
        self._rows.restart(
            lookup.listed(self.host.installation.invoicing, self._filter.value, troubled_only=self._troubled_only)
        )
