"""The operator's commands on invoices, series and parked messages.

A command's `why_not` says what rules it out for an invoice. The engine refuses by it, and the console dims keys by it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from engine.command import Command, fields_of
from engine.errors import Refusal
from engine.parameters import About, DryRunField
from engine.progress import RunControl
from engine.text import counted

if TYPE_CHECKING:
    from engine.audit import Actor
    from engine.invoicing.context import InvoicingContext
    from engine.invoicing.incoming.intake import Submitted
    from engine.invoicing.incoming.parked import Parked
    from engine.invoicing.queries.lookup import InvoiceSummary
    from engine.job import BaseInstallation

InvoiceId = Annotated[str, About("Its request_id, or its number.", "ID", positional=True)]

_PARKED_SHOWN = 1000


def _context(installation: BaseInstallation) -> InvoicingContext:
    from engine.invoicing.job import InvoicingJob

    return installation.job(InvoicingJob).context


def _unless_troubled(state: str) -> str | None:
    return None if state in ("rejected", "conflict") else f"it is {state}"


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

        return submit_file(_context(installation), self.file, actor, dry_run=self.dry_run)

    def summary(self, result: Submitted) -> str:
        payable = "".join(f", {amount} {code}" for code, amount in result.payable.items())
        known = f"; {result.already_known:,} already known" if result.already_known else ""
        return f"{'Would queue' if self.dry_run else 'Queued'} {counted(result.queued, 'invoice')}{payable}{known}."


@dataclass(frozen=True, kw_only=True)
class CancelInvoice(Command[None]):
    """Withdraw an invoice that has no number yet."""

    words = "invoice cancel"

    name: InvoiceId

    def why_not(self, state: str, number: str | None) -> str | None:
        return "it has a number" if number else "it is cancelled" if state == "cancelled" else None

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["It takes no number."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> None:
        from engine.invoicing import recovery

        recovery.cancel(_context(installation), self.name, actor)

    def summary(self, result: None) -> str:
        return f"Cancelled {self.name}. It took no number."


class Checked(NamedTuple):
    answer: str
    invoice: InvoiceSummary


@dataclass(frozen=True, kw_only=True)
class CheckInvoice(Command[Checked]):
    """Ask the integrator about an invoice now."""

    words = "invoice check"
    reason_is_optional = True

    name: InvoiceId

    def why_not(self, state: str, number: str | None) -> str | None:
        return None if number else "it has no number yet"

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["If the integrator has it, it is recorded as accepted. Nothing is sent."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Checked:
        from engine.invoicing import recovery
        from engine.invoicing.queries.lookup import invoice_detail

        context = _context(installation)
        return Checked(recovery.check(context, self.name, actor), invoice_detail(context, self.name).invoice)

    def summary(self, result: Checked) -> str:
        return f"{result.answer}\n{result.invoice.number} is {result.invoice.state}."

    def document(self, result: Checked) -> object:
        return fields_of(result.invoice) | {"answer": result.answer}

    def needs_attention(self, result: Checked) -> bool:
        return result.invoice.state not in ("accepted", "void")


@dataclass(frozen=True, kw_only=True)
class ResendInvoice(Command[list[str]]):
    """Send a rejected invoice again, under its number and date."""

    words = "invoice resend"

    name: Annotated[str | None, About(metavar="[ID]", positional=True)] = None
    set: Annotated[
        Mapping[str, str], About("A correction, such as to buyer.tax_id or lines.1.vat_rate.", "FIELD=VALUE")
    ] = field(default_factory=dict)
    corrected: Annotated[Path | None, About("Or a file with the whole request, corrected.")] = None
    all: Annotated[bool, About("Every rejected invoice, as it is.")] = False

    def check_values(self) -> None:
        if self.all == bool(self.name) or sum(map(bool, (self.all, self.corrected, self.set))) > 1:
            raise Refusal(
                "conflicting_options", advice="Give either ID, alone or with one of $corrected and $set, or $all."
            )

    def why_not(self, state: str, number: str | None) -> str | None:
        return _unless_troubled(state)

    def preview(self, installation: BaseInstallation) -> list[str]:
        from engine.invoicing.recovery import rejected

        if self.all:
            count = counted(len(rejected(_context(installation))), "rejected invoice")
            return [f"{count} will be sent again, uncorrected. Each keeps its number and date."]
        return ["It keeps its number and date, and takes a new UUID."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> list[str]:
        from engine.invoicing import recovery
        from engine.invoicing.incoming.intake import read_one

        context = _context(installation)
        names = [self.name] if self.name else recovery.rejected(context)
        body = recovery.with_changes(context, names[0], self.set) if self.set else None
        recovery.resend(context, names, actor, read_one(self.corrected) if self.corrected else body)
        return names

    def summary(self, result: list[str]) -> str:
        return f"{self.name or counted(len(result), 'invoice')} will be sent again by the engine."


@dataclass(frozen=True, kw_only=True)
class VoidInvoice(Command[str | None]):
    """Account for a number that will never be issued."""

    words = "invoice void"

    name: InvoiceId
    reissue: Annotated[bool, About("Queue the sale again, for a new number.")] = False

    def why_not(self, state: str, number: str | None) -> str | None:
        return _unless_troubled(state) if number else "it has no number"

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["Its number will never be issued. The series' audit will always show the reason."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> str | None:
        from engine.invoicing import recovery

        return recovery.void(_context(installation), self.name, actor, reissue=self.reissue)

    def summary(self, result: str | None) -> str:
        again = f" The sale is queued as {result}." if result else ""
        return f"{self.name} is void, and the series' audit will always say why.{again}"


@dataclass(frozen=True, kw_only=True)
class ResumeSeries(Command[str]):
    """Restart a series that is stopped, or that a wrong clock has dated in the future."""

    words = "invoice resume"

    series: Annotated[str, About(metavar="SERIES", positional=True)]
    continue_after: Annotated[str | None, About("The other system's last number, if it has used any.", "NUMBER")] = None
    use: Annotated[str | None, About("Takes its invoices while it is dated ahead.", "SERIES")] = None

    def preview(self, installation: BaseInstallation) -> list[str]:
        said = [f"{self.use} takes its invoices until the date of its last." if self.use else "It takes numbers again."]
        return [*said, f"Numbers up to {self.continue_after} are given up for good."] if self.continue_after else said

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> str:
        from engine.invoicing.series.series_control import resume_series

        return resume_series(_context(installation), self.series, actor, self.continue_after, self.use)

    def summary(self, result: str) -> str:
        return result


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
            parked.replay(_context(installation), self.replay, actor)
        if self.discard:
            parked.discard(_context(installation), self.discard, actor)
        return parked.parked(_context(installation), Seek(limit=_PARKED_SHOWN))

    def summary(self, result: list[Parked]) -> str:
        return f"{counted(len(result), 'message')} parked."

    def needs_attention(self, result: list[Parked]) -> bool:
        return bool(result) and not self.writes
