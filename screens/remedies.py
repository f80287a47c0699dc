"""For each thing that needs attention: where its cause is, and the key that mends it."""

from collections.abc import Callable
from functools import partial

from engine.anniversary.commands.policies import Endorse
from engine.anniversary.commands.runs import AdoptRules
from engine.anniversary.event import Obstacle
from engine.anniversary.job import AnniversaryJob
from engine.anniversary.policies.arrears_list import Stage
from engine.anniversary.policies.attention import NO_COST_BASIS, UNSERVED
from engine.anniversary.policies.contradictions import ContradictionKind
from engine.anniversary.worker import RulesCheck
from engine.calendars.months import parse_month
from engine.campaigns.job import CampaignJob
from engine.command import Remedy
from engine.invoicing.job import InvoicingJob
from engine.oversight import clocks
from engine.oversight.approvals import attention as approvals
from engine.oversight.status import OUT_OF_SIGHT
from engine.scheduler.attention import Attention
from screens.actions import Action
from screens.anniversary.arrears import ArrearsView
from screens.anniversary.contradictions import ContradictionsView
from screens.anniversary.day import DayView
from screens.anniversary.policy import PolicyView
from screens.campaigns.campaign import CampaignView
from screens.clocks import ClocksView
from screens.commands import action_for
from screens.control.approvals import RequestView
from screens.control.history import HistoryView
from screens.host import Host
from screens.invoicing.invoice import InvoiceView, ParkedView
from screens.invoicing.invoices import InvoicesView
from screens.invoicing.month import InvoiceMonthView
from screens.widgets.view import View


def cause_of(item: Attention) -> Callable[[], View] | None:
    if item.kind == OUT_OF_SIGHT:
        return None
    if item.job == AnniversaryJob.name and (cause := _in_the_book(item)):
        return cause
    if item.job == CampaignJob.name and item.kind != "paused" and (name := item.subject):
        return lambda: CampaignView(name)
    if item.job == InvoicingJob.name and item.kind != "paused":
        if item.kind == "parked":
            return ParkedView
        if item.kind == "differs" and item.subject:
            return partial(InvoiceMonthView, parse_month(item.subject))
        about_a_series = item.kind in ("stopped", "behind", "missing", "recovered")
        return partial(InvoiceView, item.subject) if item.subject and not about_a_series else InvoicesView
    if item.job == approvals.JOB and item.subject:
        return partial(RequestView, int(item.subject))
    return ClocksView if item.kind == "zone_rules" or item.job == clocks.JOB else None


def _in_the_book(item: Attention) -> Callable[[], View] | None:
    """The view for an item of the anniversary job. Its subject is a policy only if it has no date."""
    if item.kind in (Obstacle.CONTRADICTED, ContradictionKind.TABLE_VALUE):
        return ContradictionsView
    if item.kind == "odd_night":
        return HistoryView
    if day := item.effective_date:
        return partial(DayView, day, unfinished_only=item.kind not in ("missed", "ahead", "stalled", "awaits_input"))
    if item.kind in tuple(ContradictionKind):
        return partial(PolicyView, item.subject) if item.subject else ContradictionsView
    if item.kind == UNSERVED:
        return partial(PolicyView, item.subject) if item.subject else partial(ArrearsView, Stage.NOTICE_UNSERVED)
    if item.kind == NO_COST_BASIS and isinstance(item.remedy, Remedy) and isinstance(item.remedy.command, Endorse):
        return partial(PolicyView, item.remedy.command.policy_ids[0])  # of several, the one that matures first
    return None


def fix_for(host: Host, item: Attention) -> Action | None:
    """The key for the very command that the item's remedy prints."""
    if item.job == RulesCheck.name:
        return action_for(host, AdoptRules())
    return action_for(host, item.remedy.command) if isinstance(item.remedy, Remedy) else None
