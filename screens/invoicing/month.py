"""Invoices: a month's VAT, and whether it ties to the integrator."""

import time
from datetime import date
from functools import partial
from pathlib import Path

from textual.app import ComposeResult
from textual.content import Content

from engine.calendars.months import add_months, last_day, parse_month
from engine.invoicing.commands.months import ReconcileMonth
from engine.invoicing.context import InvoicingContext
from engine.invoicing.months.files import export_month
from engine.invoicing.months.reconciling import Reconciliation, last_result
from engine.invoicing.months.vat import VatReport, vat_report
from engine.progress import RunControl
from engine.text import counted
from screens.actions import Action, Answers, Field, Form
from screens.boxes import expand_home
from screens.commands import action_for
from screens.host import Host
from screens.literal import BAD, MUTED, WARN, columns, heading, joined, lines, plain, state
from screens.widgets.view import Panel, Scroller, Text, View

_DIFFERENCES_SHOWN = 50
_ADDED_UP_EVERY_SECONDS = 10


def _read(context: InvoicingContext, day: date | None) -> tuple[date, VatReport, Reconciliation | None]:
    first = (day or context.today()).replace(day=1)
    return first, vat_report(context, last_day(first.year, first.month)), last_result(context, first)


def _tie(found: Reconciliation | None) -> list[object]:
    if found is None or not (found.agreed or found.differences):
        return [state("pending", "not compared with the integrator"), *(found.notes if found else ())]
    when = plain(f"as of {found.at:%m-%d %H:%M} UTC", MUTED)
    differences = found.differences
    verdict = (
        state("failed", f"{counted(len(differences), 'difference')} from") if differences else state("whole", "ties to")
    )
    return [
        joined(verdict, f"the integrator: {found.agreed:,} agreed", when, between=" "),
        *(plain(f"{each.number}: {each.problem}", BAD) for each in differences[:_DIFFERENCES_SHOWN]),
        *(plain(note, MUTED) for note in found.notes),
    ]


def _described(report: VatReport, tie: Reconciliation | None) -> Content:
    text = [*_tie(tie), *(plain(each, WARN) for each in report.notes)]
    for title, rows in report.sections().items():
        text += ["", heading(title), *columns(rows, [name.replace("vat", "VAT") for name in rows[0]._fields])]
    remarks = (plain(each, MUTED) for each in report.remarks() if each not in report.notes)
    return lines([*text, "", plain(f"{counted(report.invoices, 'invoice')}, in lira.", MUTED), *remarks])


def _export_form(host: Host, month: str) -> Form:
    def is_signed(answers: Answers) -> bool:
        return answers["signed"].lower() in ("y", "yes")

    def command(answers: Answers) -> list[str]:
        return ["invoice", "export", month, "--to", answers["to"], *(["--signed"] if is_signed(answers) else [])]

    def write(answers: Answers, control: RunControl) -> str:
        folder, context = Path(expand_home(answers["to"])), host.installation.invoicing
        return export_month(
            context, parse_month(month), folder, signed=is_signed(answers), watcher=control.watcher
        ).summary()

    return Form(
        title=f"Export the XML of {month}",
        verb="Export",
        command=command,
        perform=write,
        explain=lambda _: ["One file for each number. Annulled ones, and those that buyers rejected, go apart."],
        fields=[
            Field("to", "folder", f"invoices-{month}"),
            Field("signed", "signed", placeholder="yes: fetch the integrator's signed copies", required=False),
        ],
        writes=False,
    )


class InvoiceMonthView(View):
    def __init__(self, day: date | None) -> None:
        """It shows the month of that day, or else the present one."""
        super().__init__()
        self._day, self._text = day, Text(plain("Loading…", MUTED))
        self._stale_at = 0.0
        self._panel = Panel("Invoices › month", Scroller(self._text))

    def compose(self) -> ComposeResult:
        yield self._panel

    def reload(self, *, routine: bool = False) -> None:
        if routine and time.monotonic() < self._stale_at:
            return
        self._stale_at = time.monotonic() + _ADDED_UP_EVERY_SECONDS
        self.load(partial(_read, self.host.installation.invoicing, self._day), self._arrived, routine=routine)

    def actions(self) -> list[Action]:
        if self._day is None:
            return []
        month = f"{self._day:%Y-%m}"
        return [
            action_for(self.host, ReconcileMonth(month=month)),
            Action(
                "e",
                "export XML",
                "Write its invoices to a folder",
                lambda: self.host.ask(_export_form(self.host, month)),
            ),
            Action("[", "earlier", "The month before", partial(self._turn, self._day, -1)),
            Action("]", "later", "The month after", partial(self._turn, self._day, 1)),
        ]

    def _turn(self, day: date, months: int) -> None:
        self._day = add_months(day, months)
        self.reload()

    def _arrived(self, found: tuple[date, VatReport, Reconciliation | None]) -> None:
        first, report, tie = found
        self._day = self._day or first
        self._panel.retitle(f"Invoices › {first:%B %Y}")
        self._text.show(_described(report, tie))
        self.host.redraw_frame()
