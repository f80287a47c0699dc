"""A month's VAT, in lira, from the invoices that stand."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import func, select

from engine.invoicing.context import InvoicingContext
from engine.invoicing.documents.sale import figures_of
from engine.invoicing.documents.totals import Subtotal, TaxKind
from engine.invoicing.months.doubts import after_a_restore
from engine.invoicing.months.reconciling import last_results
from engine.invoicing.tables import InvoiceState, invoices
from engine.store import bulk
from engine.text import counted

_ZERO = Decimal("0.00")
_UNSETTLED = InvoiceState.RESERVED, InvoiceState.REJECTED, InvoiceState.CONFLICT


class AtRate(NamedTuple):
    rate: Decimal
    base: Decimal
    vat: Decimal


class Exempt(NamedTuple):
    code: str
    base: Decimal


class Withheld(NamedTuple):
    code: str
    percent: Decimal
    vat: Decimal
    withheld: Decimal


class OtherTax(NamedTuple):
    code: str
    rate: Decimal
    base: Decimal
    tax: Decimal


@dataclass(slots=True)
class VatReport:
    month: str
    invoices: int = 0
    rates: list[AtRate] = field(default_factory=list)
    """Sales with VAT, withheld or not."""
    exemptions: list[Exempt] = field(default_factory=list)
    withholding: list[Withheld] = field(default_factory=list)
    """The part of the VAT in `rates` that buyers pay to the state themselves."""
    returns: list[AtRate] = field(default_factory=list)
    returns_withholding: list[Withheld] = field(default_factory=list)
    other_taxes: list[OtherTax] = field(default_factory=list)
    returns_other_taxes: list[OtherTax] = field(default_factory=list)
    left_out: dict[str, int] = field(default_factory=dict)
    """How many of the month's numbers are in each state other than accepted."""
    notes: list[str] = field(default_factory=list)
    """Why the figures may not be final."""

    def sections(self) -> dict[str, Sequence[AtRate | Exempt | Withheld | OtherTax]]:
        """The tables that have rows, by title."""
        tables: dict[str, Sequence[AtRate | Exempt | Withheld | OtherTax]] = {
            "Sales": self.rates,
            "Exempt sales": self.exemptions,
            "Withheld by buyers, of the VAT on sales": self.withholding,
            "Other taxes": self.other_taxes,
            "Returns": self.returns,
            "Withholding on returns": self.returns_withholding,
            "Other taxes on returns": self.returns_other_taxes,
        }
        return {title: rows for title, rows in tables.items() if rows}

    def remarks(self) -> list[str]:
        left_out = ", ".join(f"{count:,} {state.replace('_', ' ')}" for state, count in self.left_out.items())
        return [f"Left out: {left_out}.", *self.notes] if left_out else self.notes


def vat_report(context: InvoicingContext, month_end: date) -> VatReport:
    report, in_month = (
        VatReport(f"{month_end:%Y-%m}"),
        invoices.c.issue_date.between(month_end.replace(day=1), month_end),
    )
    sums = defaultdict[tuple[bool, TaxKind, Decimal, str], tuple[Decimal, Decimal]](lambda: (_ZERO, _ZERO))
    stands = invoices.c.state == InvoiceState.ACCEPTED.value
    with context.db.reading() as connection:
        # Only an invoice of Vade 0.1.0 needs its request read.
        stored = select(
            invoices.c.number,
            invoices.c.currency,
            invoices.c.figures,
            func.coalesce(invoices.c.figures, invoices.c.request),
        ).where(in_month, stands)
        for number, currency, *row in bulk.stream(connection, stored):
            figures, report.invoices = figures_of(*row), report.invoices + 1
            if figures.exchange_rate == 1 and currency != "TRY":
                report.notes.append(f"Not final: {number} is in {currency} at a rate of 1, and is counted as lira.")
            for each in figures.in_lira():
                key = figures.is_return, each.kind, each.rate, _code(each, is_return=figures.is_return)
                sums[key] = sums[key][0] + each.base, sums[key][1] + each.amount
        others = select(invoices.c.state, func.count()).where(in_month, ~stands).group_by(invoices.c.state)
        report.left_out = {state: count for state, count in connection.execute(others.order_by(invoices.c.state))}
        unconfirmed = select(func.count(), func.count(invoices.c.former_integrator))
        awaited, of_former = connection.execute(unconfirmed.where(in_month, stands, ~invoices.c.confirmed)).one()
        asking = invoices.c.wanted_date.between(month_end.replace(day=1), month_end), invoices.c.number.is_(None)
        may_go = invoices.c.state.in_([InvoiceState.QUEUED.value, InvoiceState.REJECTED.value])
        to_come = connection.scalar(select(func.count()).where(*asking, may_go))
        report.notes += after_a_restore(context, connection, month_end)
        compared = last_results(connection).get(month_end.replace(day=1))
    for (is_return, kind, rate, code), (base, amount) in sorted(sums.items()):
        _add(report, Subtotal(kind, code, rate, base, amount), is_return=is_return)
    if unsettled := sum(report.left_out.get(state, 0) for state in _UNSETTLED):
        report.notes.append(f"Not final: {unsettled:,} of its numbers may yet be issued, being unanswered or rejected.")
    if to_come:
        report.notes.append(f"Not final: {to_come:,} with no number yet are to be dated in this month.")
    if awaited > of_former:
        report.notes.append(f"Not final: {awaited - of_former:,} counted here have no verdict from the tax authority.")
    if of_former:
        report.notes.append(f"The verdict on {of_former:,} counted here is in a former integrator's portal.")
    if compared and compared.differences:
        report.notes.append(
            f"Not final: it has {counted(len(compared.differences), 'difference')} from the integrator."
        )
    return report


def _code(subtotal: Subtotal, *, is_return: bool) -> str:
    """VAT goes by its exemption only where a sale has none to pay. A special base, say, has a code and a rate."""
    is_by_rate = subtotal.kind is TaxKind.VAT and (is_return or subtotal.amount or not subtotal.code)
    return "" if is_by_rate else subtotal.code


def _add(report: VatReport, total: Subtotal, *, is_return: bool) -> None:
    if total.kind is TaxKind.WITHHOLDING:
        withheld = Withheld(total.code, total.rate, total.base, total.amount)
        (report.returns_withholding if is_return else report.withholding).append(withheld)
    elif total.kind is TaxKind.OTHER:
        tax = OtherTax(total.code, total.rate, total.base, total.amount)
        (report.returns_other_taxes if is_return else report.other_taxes).append(tax)
    elif total.code:
        report.exemptions += [Exempt(total.code, total.base)] if total.base else []
    else:
        (report.returns if is_return else report.rates).append(AtRate(total.rate, total.base, total.amount))
