"""The operator's commands on invoices and parked messages.

A command's `why_not` says what rules it out for an invoice. The engine refuses by it, and the console dims keys by it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from engine.command import Command, fields_of
from engine.errors import Refusal
from engine.guarded import Guarded
from engine.invoicing.commands import context_of
from engine.parameters import About, DryRunField
from engine.progress import RunControl
from engine.text import counted

if TYPE_CHECKING:
    from engine.audit import Actor
    from engine.invoicing.context import Invoice
    from engine.invoicing.corrections import Correction
    from engine.invoicing.incoming.intake import Submitted
    from engine.invoicing.incoming.parked import Parked
    from engine.invoicing.queries.lookup import InvoiceSummary
    from engine.job import BaseInstallation

InvoiceId = Annotated[str, About("Its request_id, or its number.", "ID", positional=True)]

_PARKED_SHOWN = 1000


SetField = Annotated[
    Mapping[str, str], About("A correction, such as to buyer.tax_id or lines.1.vat_rate.", "FIELD=VALUE")
]
CorrectedField = Annotated[Path | None, About("Or a file with the whole request, corrected.")]


def _unless_troubled(state: str) -> str | None:
    return None if state in ("rejected", "conflict") else f"it is {state.replace('_', ' ')}"


def _correction(changes: Mapping[str, str], file: Path | None) -> Correction:
    from engine.invoicing.incoming.intake import read_one

    return read_one(file) if file else dict(changes)


@dataclass(frozen=True, kw_only=True)
class SubmitInvoices(Command["Submitted"]):
    """Queue requests: all of them, or none. The engine sends them."""

    words = "invoice submit"
    reason_is_optional = True

    file: Annotated[Path, About("JSON Lines.", positional=True)]
    dry_run: DryRunField = False

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["Each new request is queued, and the engine numbers and sends it."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Submitted:
        from engine.invoicing.incoming.intake import submit_file

        return submit_file(context_of(installation), self.file, actor, dry_run=self.dry_run)

    def summary(self, result: Submitted) -> str:
        payable = "".join(f", {amount} {code}" for code, amount in result.payable.items())
        known = f"; {result.already_known:,} already known" if result.already_known else ""
        return f"{'Would queue' if self.dry_run else 'Queued'} {counted(result.queued, 'invoice')}{payable}{known}."


@dataclass(frozen=True, kw_only=True)
class CancelInvoice(Command[str | None]):
    """Withdraw an invoice that has no number yet, or cancel an issued e-Arşiv invoice at the integrator."""

    words = "invoice cancel"
    guarded_as = (Guarded.ANNUL,)

    name: InvoiceId

    def why_not(self, invoice: Invoice | InvoiceSummary) -> str | None:
        if invoice.state == "accepted":
            return None if invoice.kind == "earsiv" else "an e-Fatura cannot be cancelled"
        if invoice.state in ("queued", "rejected") and not invoice.number:
            return None
        return f"it is {invoice.state.replace('_', ' ')}{' and has a number' if invoice.number else ''}"

    def preview(self, installation: BaseInstallation) -> list[str]:
        from engine.invoicing.queries.lookup import invoice_detail

        invoice = invoice_detail(context_of(installation), self.name).invoice
        if not invoice.number:
            return ["It takes no number."]
        return [
            f"{invoice.number} of {invoice.issue_date}: {invoice.payable:,} {invoice.currency}, {invoice.buyer_name}.",
            "It is cancelled at the integrator, keeps its number, and leaves its month's VAT. Vade cannot undo that.",
        ]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> str | None:
        from engine.invoicing import recovery

        return recovery.cancel(context_of(installation), self.name, actor)

    def summary(self, result: str | None) -> str:
        if result:
            return f"{result} is cancelled at the integrator. It is annulled here, and keeps its number."
        return f"Cancelled {self.name}. It took no number."


@dataclass(frozen=True, kw_only=True)
class RejectInvoice(Command[None]):
    """Take a refusal that Vade counts as an outage to be this invoice's own fault, so that it can be corrected."""

    words = "invoice reject"

    name: InvoiceId

    def why_not(self, invoice: Invoice | InvoiceSummary) -> str | None:
        return None if invoice.state == "reserved" and invoice.error else "it is not being refused"

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["It is no longer retried. It keeps its number, and waits to be resent or voided."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> None:
        from engine.invoicing import recovery

        recovery.reject(context_of(installation), self.name, actor)

    def summary(self, result: None) -> str:
        return f"{self.name} is rejected. Correct and resend it, or void it."


class Checked(NamedTuple):
    answer: str
    invoice: InvoiceSummary


@dataclass(frozen=True, kw_only=True)
class CheckInvoice(Command[Checked]):
    """Ask the integrator about an invoice now."""

    words = "invoice check"
    reason_is_optional = True

    name: InvoiceId

    def why_not(self, invoice: Invoice | InvoiceSummary) -> str | None:
        return None if invoice.number else "it has no number yet"

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["If the integrator has it, it is recorded as accepted. Nothing is sent."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Checked:
        from engine.invoicing import recovery
        from engine.invoicing.queries.lookup import invoice_detail

        context = context_of(installation)
        return Checked(recovery.check(context, self.name, actor), invoice_detail(context, self.name).invoice)

    def summary(self, result: Checked) -> str:
        return f"{result.answer}\n{result.invoice.number} is {result.invoice.state}."

    def document(self, result: Checked) -> object:
        return fields_of(result.invoice) | {"answer": result.answer}

    def needs_attention(self, result: Checked) -> bool:
        return result.invoice.state not in ("accepted", "void", "annulled")


class Resent(NamedTuple):
    resent: list[str]
    left: dict[str, str]
    """Why each of the others needs a correction first."""


@dataclass(frozen=True, kw_only=True)
class ResendInvoice(Command[Resent]):
    """Send a rejected invoice again, under its number and date."""

    words = "invoice resend"

    name: Annotated[str | None, About(metavar="[ID]", positional=True)] = None
    set: SetField = field(default_factory=dict)
    corrected: CorrectedField = None
    all: Annotated[bool, About("Every rejected invoice, as it is.")] = False

    def check_values(self) -> None:
        if self.all == bool(self.name) or sum(map(bool, (self.all, self.corrected, self.set))) > 1:
            raise Refusal(
                "conflicting_options", advice="Give either ID, alone or with one of $corrected and $set, or $all."
            )

    def why_not(self, invoice: Invoice | InvoiceSummary) -> str | None:
        return _unless_troubled(invoice.state)

    def preview(self, installation: BaseInstallation) -> list[str]:
        from engine.invoicing.recovery import rejected

        if self.all:
            count = counted(len(rejected(context_of(installation))), "rejected invoice")
            return [f"{count} will be sent again, uncorrected. Each keeps its number and date."]
        return ["It keeps its number and date, and takes a new UUID."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Resent:
        from engine.invoicing import recovery

        return recovery.resend(context_of(installation), self.name, actor, _correction(self.set, self.corrected))

    def summary(self, result: Resent) -> str:
        said = f"{self.name or counted(len(result.resent), 'invoice')} will be sent again by the engine."
        return "\n".join([said, *result.left.values()])

    def needs_attention(self, result: Resent) -> bool:
        return bool(result.left)


@dataclass(frozen=True, kw_only=True)
class VoidInvoice(Command[str | None]):
    """Account for a number that will never be issued."""

    words = "invoice void"
    guarded_as = actions = (Guarded.VOID,)

    name: InvoiceId
    reissue: Annotated[bool, About("Queue the sale again, for a new number.")] = False
    set: SetField = field(default_factory=dict)
    corrected: CorrectedField = None

    def check_values(self) -> None:
        if (self.set and self.corrected) or ((self.set or self.corrected) and not self.reissue):
            raise Refusal("conflicting_options", advice="Give one of $corrected and $set, and only with $reissue.")

    def why_not(self, invoice: Invoice | InvoiceSummary) -> str | None:
        if invoice.state == "buyer_rejected" or (invoice.state == "accepted" and invoice.former_integrator):
            return None
        return _unless_troubled(invoice.state) if invoice.number else "it has no number"

    def preview(self, installation: BaseInstallation) -> list[str]:
        said = ["Its number will never be issued. The series' audit will always show the reason."]
        how = "as corrected" if self.set or self.corrected else "unchanged, to the same buyer"
        return [*said, f"The sale is queued again {how}."] if self.reissue else said

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> str | None:
        from engine.invoicing import recovery

        correction = _correction(self.set, self.corrected)
        return recovery.void(context_of(installation), self.name, actor, correction, reissue=self.reissue)

    def summary(self, result: str | None) -> str:
        again = f" The sale is queued as {result}." if result else ""
        return f"{self.name} is void, and the series' audit will always say why.{again}"


@dataclass(frozen=True, kw_only=True)
class ParkedMessages(Command[list["Parked"]]):
    """Messages that could not be queued, and why."""

    words = "invoice parked"
    may_only_read = True

    replay: Annotated[tuple[int, ...], About("Queue this one after all.", "N")] = ()
    discard: Annotated[tuple[int, ...], About("Take it off the list.", "N")] = ()

    @property
    def writes(self) -> bool:
        return bool(self.replay or self.discard)

    @property
    def needs_reason(self) -> bool:
        return bool(self.discard)

    def check_values(self) -> None:
        if self.replay and self.discard:
            raise Refusal("conflicting_options", advice="Give either $replay, or $discard with a $reason.")

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["It is queued, if it now passes." if self.replay else "It leaves the list, and stays in the database."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> list[Parked]:
        from engine.invoicing.incoming import parked
        from engine.store.paging import Seek

        if self.replay:
            parked.replay(context_of(installation), self.replay, actor)
        if self.discard:
            parked.discard(context_of(installation), self.discard, actor)
        return parked.parked(context_of(installation)).page(Seek(limit=_PARKED_SHOWN))

    def summary(self, result: list[Parked]) -> str:
        return f"{counted(len(result), 'message')} parked."

    def needs_attention(self, result: list[Parked]) -> bool:
        return bool(result) and not self.writes
