"""The operator's commands on invoices, series, months and parked messages."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from engine.invoicing.context import InvoicingContext
    from engine.job import BaseInstallation


def context_of(installation: "BaseInstallation") -> "InvoicingContext":
    from engine.invoicing.job import InvoicingJob

    return installation.job(InvoicingJob).context
