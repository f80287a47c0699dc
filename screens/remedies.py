"""For each thing that needs attention: where its cause is, and the key that mends it."""

from collections.abc import Callable

from engine.anniversary.tables import Obstacle
from engine.scheduler.attention import Attention
from engine.scheduler.brake import Work
from screens.actions import Action
from screens.anniversary import forms
from screens.anniversary.day import DayView
from screens.forms import brake_action
from screens.host import Host
from screens.widgets.view import View


def cause_of(item: Attention) -> Callable[[], View] | None:
    if item.job == Work.ANNIVERSARY and (day := item.effective_date):
        return lambda: DayView(day, unfinished_only=item.kind != "missed")
    return None


def fix_for(host: Host, item: Attention) -> Action | None:
    if item.kind == "paused" and item.subject:
        return brake_action(host, Work(item.subject), key="g")
    if item.job == Work.ANNIVERSARY and (day := item.effective_date):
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
    return None
