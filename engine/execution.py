"""The one way in which a command is carried out. Every front end comes through here."""

from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import engine.commands  # noqa: F401 (a stored request may be for any of them)
from engine.approval_policy import ApprovalPolicy, read_policy
from engine.audit import Actor
from engine.command import Command
from engine.errors import Asked, Refusal, VadeError
from engine.guarded import ApprovalNeeded
from engine.job import BaseInstallation
from engine.logbook.bulletins import announced
from engine.logbook.runs import remembered
from engine.oversight import register
from engine.oversight.approvals import asking
from engine.progress import RunControl

ResultT = TypeVar("ResultT")


def execute(
    command: Command[ResultT], installation: BaseInstallation, actor: Actor, control: RunControl | None = None
) -> ResultT:
    """Checks a command and applies it. If it needs a second person, it raises Asked once it has stored the request."""
    if command.writes and installation.db.read_only:
        raise Refusal("read_only", "This changes something, and the database was opened read-only.")
    command.check(actor.reason)
    with announced(installation.db, command.doing, control or RunControl()) as watched:
        if not command.writes:
            return command.apply(installation, actor, watched)
        return _change(command, installation, actor, watched)


def _change(command: Command[ResultT], installation: BaseInstallation, actor: Actor, control: RunControl) -> ResultT:
    with register.watching(installation, is_urgent=command.is_urgent):
        policy = _policy(installation) if command.guarded_as else None
        try:
            return _alone(
                command, installation, replace(actor, held=frozenset(policy.actions if policy else ())), control
            )
        except ApprovalNeeded as needed:
            action, policy = needed.action, policy or _policy(installation)
        assert policy
        if actor.emergency:
            result = asking.act_in_emergency(command, installation, actor, control, action, policy)
            _alert(installation)
            return result
        request = asking.ask(command, installation, actor, control, action, policy)
        _alert(installation)
        others = " or ".join(name for name in policy.approvers if name != request.asker)
        raise Asked(f"Nothing has changed yet. Request {request.id} waits for {others} to approve it.", request)


def _policy(installation: BaseInstallation) -> ApprovalPolicy | None:
    with installation.db.reading() as connection:
        return read_policy(connection)


def _alone(command: Command[ResultT], installation: BaseInstallation, actor: Actor, control: RunControl) -> ResultT:
    for action in command.actions:
        actor.require(action)
    with remembered(installation.db, command.work, actor) as entry:
        result = command.apply(installation, actor, replace(control, watcher=entry.watched_by(control.watcher)))
        entry.figures = command.figures(result)
    return result


def _alert(installation: BaseInstallation) -> None:
    """Sends the alerts that are due, in case no engine is running. An engine sends any that this cannot."""
    if installation.config.alerts and installation.config.alerts.notify:
        from engine.oversight.alerts import AlertSender

        with suppress(VadeError):
            AlertSender(installation).send_due(lambda: True)
