"""For each thing that needs attention: where its cause is, and the key that mends it."""

from collections.abc import Callable
from functools import partial

from engine.anniversary.job import AnniversaryJob
from engine.campaigns.job import CampaignJob
from engine.command import Remedy
from engine.invoicing.job import InvoicingJob
from engine.oversight import clocks
from engine.scheduler.attention import Attention
from screens.actions import Action
from screens.anniversary.day import DayView
from screens.campaigns.campaign import CampaignView
from screens.clocks import ClocksView
from screens.commands import action_for
from screens.host import Host
from screens.invoicing.invoice import InvoiceView, ParkedView
from screens.invoicing.invoices import InvoicesView
from screens.widgets.view import View


def cause_of(item: Attention) -> Callable[[], View] | None:
    if item.job == AnniversaryJob.name and (day := item.effective_date):
        return lambda: DayView(day, unfinished_only=item.kind not in ("missed", "ahead", "stalled"))
    if item.job == CampaignJob.name and item.kind != "paused" and (name := item.subject):
        return lambda: CampaignView(name)
    if item.job == InvoicingJob.name and item.kind != "paused":
        if item.kind == "parked":
            return ParkedView
        about_a_series = item.kind in ("stopped", "behind", "missing", "recovered")
        return partial(InvoiceView, item.subject) if item.subject and not about_a_series else InvoicesView
    return ClocksView if item.kind == "zone_rules" or item.job == clocks.JOB else None


def fix_for(host: Host, item: Attention) -> Action | None:
    """The key for the very command that the item's remedy prints."""
    return action_for(host, item.remedy.command) if isinstance(item.remedy, Remedy) else None
