"""What the forms about policies offer for their boxes, and what they find out before a run."""

from dataclasses import replace

from engine.anniversary.commands.policies import Endorse
from engine.anniversary.commands.runs import Reverse, Run
from engine.anniversary.event import EventState
from engine.anniversary.policies import columns
from engine.anniversary.policies.search import own_columns
from engine.anniversary.runs.previews.preview import preview
from engine.anniversary.runs.queries import next_steps
from engine.anniversary.runs.request import RunRequest
from engine.audit import Actor
from engine.execution import execute
from engine.parameters import BLANK
from engine.progress import RunControl, WorkerOptions
from screens.actions import Answers
from screens.anniversary.details import accounts
from screens.host import Host
from screens.literal import BAD, plain

_FAILURES_TRIED = 20


def endorsable_columns(host: Host, command: Endorse, _: Answers | None = None) -> list[str]:
    own = own_columns(host.installation.book, () if command.policy_ids is BLANK else command.policy_ids)
    return [*own, *columns.TERMS, "paid_to", *columns.CONTRACT, *columns.OPENING, *columns.CALENDAR]


def values_of_column(host: Host, command: Endorse, answers: Answers) -> list[str]:
    config, column = host.installation.config, answers["set"]
    if column in columns.CALENDAR:
        return [each.value for each in columns.CALENDAR[column]]
    known = {"product": config.products, "jurisdiction": config.jurisdictions}
    return list(known[column] if column in known else own_columns(host.installation.book, ()).get(column, ()))


def products(host: Host, *_: object) -> list[str]:
    return [*host.installation.config.products, ""]


def jurisdictions(host: Host, *_: object) -> list[str]:
    return [*host.installation.config.jurisdictions, ""]


def rerun_explained(host: Host, command: Run) -> list[object]:
    """A run's own preview, and a warning if a trial of its failures fails again."""
    book, said = host.installation.book, list[object](command.preview(host.installation))
    failed = next_steps.failed_policies(book, command.date, command.policy, _FAILURES_TRIED)
    if failed:
        control = RunControl(WorkerOptions(workers=1, beside_console=True))
        trial = preview(book, RunRequest(command.date, command.date, tuple(failed)), control)
        if cause := next((each for each in trial.causes if each.state == EventState.FAILED), None):
            said.append(plain(f"✗ In a trial, {trial.failed} of {len(failed)} fail again: {cause.error}", BAD))
    return said


def reversal_explained(host: Host, command: Reverse) -> list[object]:
    found = execute(replace(command, dry_run=True), host.installation, Actor())
    return [command.forecast(found), *accounts(found.accounts)]
