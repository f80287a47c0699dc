"""Endorsing the policies that have failed for one cause, and then running them again."""

import re
from collections.abc import Sequence
from datetime import date
from functools import partial

from engine.anniversary.commands.policies import Endorse
from engine.anniversary.commands.runs import Run
from engine.anniversary.event import EventState
from engine.anniversary.runs.queries import grid
from engine.errors import Refusal
from engine.parameters import BLANK
from screens.actions import Action, Answers, Form
from screens.anniversary.choices import endorsable_columns
from screens.commands import form_for
from screens.host import Host


def mend_action(host: Host, day: date, step: str | None) -> Action:
    """The key that endorses the policies of a date's commonest cause of failure at a step."""

    def form() -> Form:
        book = host.installation.book
        causes = (
            each for each in grid.day_view(book, day).causes if (each.state, each.step) == (EventState.FAILED, step)
        )
        if (cause := next(causes, None)) is None:
            raise Refusal("nothing_chosen", "They have been mended meanwhile.")
        return endorse_then_rerun(host, day, grid.policies_with(book, cause), cause.error)

    return Action(
        "n",
        "endorse",
        "Endorse them to mend the cause, and then rerun them",
        lambda: host.once_found(form, host.ask),
        writes=True,
    )


def endorse_then_rerun(host: Host, day: date, ids: Sequence[str], error: str) -> Form:
    """The form opens on the column that the error names, if it names just one. Call it off the UI thread."""
    command = Endorse(policy_ids=tuple(ids), set=BLANK, effective=day)
    named = set(endorsable_columns(host, command)) & set(re.findall(r"\w+", error))
    if len(named) == 1:
        command = Endorse(policy_ids=tuple(ids), set={named.pop(): ""}, effective=day)
    return form_for(host, command, note=error, then=partial(_rerun, host, day, tuple(ids)) if error else None)


def _rerun(host: Host, day: date, ids: tuple[str, ...], answers: Answers) -> None:
    host.ask(form_for(host, Run(date=day, policy=ids), reason=answers["reason"]))
