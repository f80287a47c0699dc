"""The operator's command on a month of invoices."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from engine.command import Command, fields_of
from engine.invoicing.commands import context_of
from engine.parameters import About
from engine.progress import RunControl
from engine.text import counted

if TYPE_CHECKING:
    from engine.audit import Actor
    from engine.invoicing.months.reconciling import Reconciliation
    from engine.job import BaseInstallation


Month = Annotated[str, About(metavar="YYYY-MM", positional=True)]

_DIFFERENCES_SHOWN = 50


@dataclass(frozen=True, kw_only=True)
class ReconcileMonth(Command["Reconciliation"]):
    """Compare a month with the integrator's list, by number, UUID and amount. The engine does so daily."""

    words = "invoice reconcile"
    reason_is_optional = True

    month: Month

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["Cancellations at the portal, and buyers' rejections, are taken over. Nothing is sent."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Reconciliation:
        from engine.calendars.months import parse_month
        from engine.invoicing.months.reconciling import reconcile

        return reconcile(context_of(installation), parse_month(self.month), actor)

    def summary(self, result: Reconciliation) -> str:
        differences = counted(len(result.differences), "difference") if result.differences else "no difference"
        found = [*result.differences[:_DIFFERENCES_SHOWN], *result.taken_over[:_DIFFERENCES_SHOWN]]
        taken = f", {len(result.taken_over):,} taken over" if result.taken_over else ""
        more = ["The JSON has the rest."] if len(found) < len(result.differences) + len(result.taken_over) else []
        lines = [f"{each.number}: {each.problem}" for each in found]
        return "\n".join(
            [f"{result.month}: {result.agreed:,} agreed, {differences}{taken}.", *lines, *more, *result.notes]
        )

    def document(self, result: Reconciliation) -> object:
        return {"ok": not result.differences} | fields_of(result)

    def needs_attention(self, result: Reconciliation) -> bool:
        return bool(result.differences)
