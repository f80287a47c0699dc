"""What becomes of a command that its actor may not give alone: a request, or an emergency."""

from dataclasses import replace
from datetime import timedelta
from typing import Any, TypeVar

from sqlalchemy import Connection

from engine import audit, jsontext
from engine.approval_policy import ApprovalPolicy
from engine.command import Command, Effect
from engine.errors import Refusal
from engine.guarded import Guarded
from engine.job import BaseInstallation
from engine.logbook.runs import remembered
from engine.oversight.approvals import effects
from engine.oversight.approvals.requests import (
    Files,
    Request,
    RequestState,
    approval_files,
    approval_requests,
    open_requests,
    read_request,
)
from engine.progress import RunControl
from engine.store.clock import now
from engine.store.footprint import Footprint
from engine.store.locks import enter_gate
from engine.text import printable

ResultT = TypeVar("ResultT")


def ask(
    command: Command[Any],
    installation: BaseInstallation,
    actor: audit.Actor,
    control: RunControl,
    action: Guarded,
    policy: ApprovalPolicy,
) -> Request:
    """Stores a request, with what the command would do. To ask again for the very same thing gives the same request."""
    _require_reason(actor)
    command = command.to_be_kept(is_done=False)
    files = effects.files_of(command)
    with effects.reading_from(command, files) as on_copies:
        effect = effects.rehearse(on_copies, installation, replace(actor, approver="an approver"), control)
        preview, outlook = on_copies.for_an_approver(installation, control)
        said = [*preview, *effects.about_files(files), *effect.lines, *effects.outlook_lines(outlook)]
    with installation.db.writing(wake=True) as connection:
        enter_gate(connection, "approval requests", alone=True)
        asker = actor.name_on(connection)
        if not set(policy.approvers) - {asker}:
            raise Refusal(
                "no_other_approver",
                f"This needs approval, and you, {asker}, are the only approver. Have someone else ask for it.",
            )
        same = RequestState.PENDING, asker, _as_it_reads(command), effect.digest, said
        for each in open_requests(connection, now(connection)):
            if (each.state, each.asker, each.command, each.digest, each.effect) == same:
                return each
        return _store(connection, command, files, actor, action, effect._replace(lines=said), policy)


def act_in_emergency(
    command: Command[ResultT],
    installation: BaseInstallation,
    actor: audit.Actor,
    control: RunControl,
    action: Guarded,
    policy: ApprovalPolicy,
) -> ResultT:
    """Carries a command out at once, and leaves it for an approver to review."""
    if action is Guarded.APPROVALS:
        raise Refusal("no_emergency", "No emergency changes the approvals themselves.", advice="Leave out $emergency.")
    _require_reason(actor)
    db, kept = installation.db, command.to_be_kept(is_done=True)
    files = effects.files_of(kept)
    with effects.reading_from(command, files) as on_copies:
        if command.commits_in_parts:  # so it is stored first, in case it dies
            effect = on_copies.forecast_effect(installation, control)
            with db.writing(wake=True) as connection:
                _store(connection, kept, files, actor, action, effect, policy)
            return on_copies.apply(installation, actor, control)
        footprint = Footprint(is_rehearsal=False)
        with remembered(db, command.work, actor) as entry, db.as_one(footprint) as connection:
            result = on_copies.apply(installation, actor, control)
            effect = effects.effect_of(on_copies, result, footprint)
            said = [*effects.about_files(files), *effect.lines]
            _store(connection, kept, files, actor, action, effect._replace(lines=said), policy)
            entry.figures = command.figures(result)
    return result


def _require_reason(actor: audit.Actor) -> None:
    if not actor.reason:
        raise Refusal("needs_reason", advice="This needs a second person, who will want your $reason.")


def _as_it_reads(command: Command[Any]) -> str:
    return printable(command.line())


def _store(
    connection: Connection,
    command: Command[Any],
    files: Files,
    actor: audit.Actor,
    action: Guarded,
    effect: Effect,
    policy: ApprovalPolicy,
) -> Request:
    instant, state = now(connection), RequestState.EMERGENCY if actor.emergency else RequestState.PENDING
    row = approval_requests.insert().values(
        state=state.value,
        action=action.value,
        words=command.words,
        texts=jsontext.dumps(command.to_texts()),
        command=_as_it_reads(command),
        asker=actor.name_on(connection),
        reason=printable(actor.reason or ""),
        effect=jsontext.dumps(effect.lines),
        digest=effect.digest,
        asked_at=instant,
        expires_at=instant + timedelta(hours=policy.expire_hours),
    )
    number = connection.execute(row.returning(approval_requests.c.id)).scalar_one()
    for field, file in files.items():
        connection.execute(approval_files.insert().values(request_id=number, field=field, **file._asdict()))
    entry = "approvals emergency" if actor.emergency else "approvals request"
    audit.record(connection, actor, entry, str(number), command=_as_it_reads(command), digest=effect.digest)
    return read_request(connection, number)
