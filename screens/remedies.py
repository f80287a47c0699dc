"""For each thing that needs attention: where its cause is, and the key that mends it."""

from collections.abc import Callable
from functools import partial

from engine.anniversary.job import AnniversaryJob
from engine.anniversary.tables import Obstacle
from engine.campaigns.job import CampaignJob
from engine.invoicing.job import InvoicingJob
from engine.oversight import clocks, status
from engine.progress import RunControl
from engine.scheduler.attention import Attention
from screens.actions import Action, Answers, Field, Form
from screens.anniversary import forms
from screens.anniversary.day import DayView
from screens.campaigns import forms as campaign_forms
from screens.campaigns.campaign import CampaignView
from screens.clocks import ClocksView
from screens.forms import accept_clock, asking, pause_action
from screens.host import Host
from screens.invoicing import forms as invoice_forms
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
    if item.kind == "paused" and item.subject:
        return pause_action(host, item.subject, key="g")
    if item.kind in (clocks.LEAPT, clocks.WENT_BACK):
        return accept_clock(host)
    if item.job == AnniversaryJob.name and (day := item.effective_date) and item.kind != "stalled":
        if item.kind == "ahead":
            return Action(
                "u", "reverse", f"Reverse {day}", lambda: host.ask(forms.reverse_form(host, day)), writes=True
            )
        if item.kind == Obstacle.PAYMENTS:
            return Action(
                "F", "feed", "Load the premium feed", lambda: host.ask(forms.payments_form(host)), writes=True
            )
        if item.kind == Obstacle.MASS_LAPSE:
            return Action(
                "a",
                "allow",
                "Let the held lapses through",
                lambda: host.ask(forms.run_form(host, day, allow_lapses=True)),
                writes=True,
            )
        verb = "run" if item.kind == "missed" else "rerun"
        return Action("r", verb, f"{verb.capitalize()} {day}", lambda: host.ask(forms.run_form(host, day)), writes=True)
    if item.job in (CampaignJob.name, InvoicingJob.name) and item.subject and (fix := _FIXES.get(item.kind)):
        return fix(host, item.subject)
    return None


def acknowledge(host: Host, item: Attention) -> Action:
    def perform(answers: Answers, _: RunControl) -> str:
        status.acknowledge(host.installation, item.id, answers.day("until"), answers.actor)
        return f"Quiet through {answers['until']}."

    today = str(host.status.todays.calendar) if host.status else ""
    form = Form(
        "Acknowledge",
        "Quiet it",
        lambda answers: ["ack", item.id, *answers.option("until")],
        perform,
        lambda _: [item.summary],
        [Field("until", "until", today)],
    )
    return asking(host, "A", "ack", "Quiet this item until a date", form)


_FIXES: dict[str, Callable[[Host, str], Action]] = {
    "held": campaign_forms.release,
    "suspended": partial(campaign_forms.pause, resume=True),
    "failed": campaign_forms.retry,
    "unknown": partial(campaign_forms.retry, unknown_too=True),
    "rejected": invoice_forms.resend,
    "conflict": invoice_forms.void,
    "missing": partial(invoice_forms.void, has_request=False),
    "stopped": invoice_forms.resume_series,
    "unanswered": invoice_forms.check,
    "authority": invoice_forms.check,
}
