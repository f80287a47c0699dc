"""Approving, rejecting and withdrawing a request. To approve one carries it out, exactly as it was shown, once."""

from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from engine import audit, jsontext
from engine.approval_policy import read_policy
from engine.command import Command, Effect
from engine.errors import Refusal, VadeError
from engine.job import BaseInstallation
from engine.logbook.runs import remembered
from engine.oversight.approvals import effects
from engine.oversight.approvals.requests import Request, RequestState, approval_requests, read_files, read_request
from engine.progress import RunControl
from engine.store.clock import NOW
from engine.store.database import Database
from engine.store.footprint import Footprint
from engine.store.locks import holding
from engine.text import printable, printable_lines

_DIFFERENCES_SHOWN = 6


class Decided(NamedTuple):
    request: Request
    needs_attention: bool = False


def approve(installation: BaseInstallation, number: int, actor: audit.Actor, control: RunControl) -> Decided:
    db = installation.db
    # The lock only spares the loser of a race the work. It is the request's row that lets just one through.
    with holding(db.locks, f"approval {number}") as lock:
        if not lock:
            raise Refusal("request_in_hand", f"Someone else is carrying out request {number} just now.", id=number)
        with db.reading(dated=True) as connection:
            request = for_an_approver(connection, number, actor)
            asker = audit.Actor(request.reason, request.asker, approver=actor.name_on(connection))
        if request.state is RequestState.EMERGENCY:
            with db.writing() as connection:
                return Decided(_decide(connection, number, actor, RequestState.REVIEWED, "approvals review"))
        with db.reading() as connection:
            command, files = _command_of(connection, number), read_files(connection, number)
        with effects.reading_from(command, files) as on_copies:
            _require_same_outlook(request, effects.outlook_lines(on_copies.outlook(installation, control)))
            carry_out = _in_parts if on_copies.commits_in_parts else _as_one
            result = carry_out(on_copies, installation, request, asker, actor, control)
    with db.reading() as connection:
        return Decided(read_request(connection, number), command.needs_attention(result))


def reject(db: Database, number: int, actor: audit.Actor) -> Request:
    with db.writing() as connection:
        was_done = for_an_approver(connection, number, actor).state is RequestState.EMERGENCY
        state = RequestState.OBJECTED if was_done else RequestState.REJECTED
        return _decide(connection, number, actor, state, "approvals reject")


def withdraw(db: Database, number: int, actor: audit.Actor) -> Request:
    with db.writing() as connection:
        request = read_request(connection, number, lock=True)
        if request.state is not RequestState.PENDING:
            raise _not_open(request)
        if (name := actor.name_on(connection)) != request.asker:
            message = f"Request {number} is {request.asker}'s to withdraw, and you are {name}."
            raise Refusal("not_the_asker", message, id=number)
        return _decide(connection, number, actor, RequestState.WITHDRAWN, "approvals withdraw")


def for_an_approver(connection: Connection, number: int, actor: audit.Actor, *, lock: bool = False) -> Request:
    """Returns a request that this actor may decide now, or refuses."""
    request, name, policy = (
        read_request(connection, number, lock=lock),
        actor.name_on(connection),
        read_policy(connection),
    )
    if not request.is_open:
        raise _not_open(request)
    if name == request.asker:
        raise Refusal("own_request", f"Request {number} is your own, {name}. It takes a second person.", id=number)
    if policy and name not in policy.approvers:
        message = f"You are {name}, and the approvers are {', '.join(policy.approvers)}."
        raise Refusal("not_an_approver", message, id=number)
    if not policy and request.state is RequestState.PENDING:
        raise Refusal("approvals_off", "Approvals are off now. Its asker can withdraw it, and give the command.")
    return request


def _as_one(
    command: Command[Any],
    installation: BaseInstallation,
    request: Request,
    asker: audit.Actor,
    approver: audit.Actor,
    control: RunControl,
) -> object:
    """The decision and the command commit together, and only if the command has done what was shown."""
    db, footprint = installation.db, Footprint(is_rehearsal=False, by=f"{asker.name}, approved by {asker.approver}")
    if any(line.startswith(effects.OUTSIDE) for line in request.effect):  # no rollback would take that back
        _require_as_shown(request, effects.rehearse(command, installation, asker, control))
    with remembered(db, command.work, asker) as entry, db.as_one(footprint) as connection:
        for_an_approver(connection, request.id, approver, lock=True)
        result = command.apply(installation, asker, control)
        _require_as_shown(request, effects.effect_of(command, result, footprint))
        _decide(connection, request.id, approver, RequestState.APPROVED, "approvals approve", command.summary(result))
        entry.figures = command.figures(result)
    return result


def _in_parts(
    command: Command[Any],
    installation: BaseInstallation,
    request: Request,
    asker: audit.Actor,
    approver: audit.Actor,
    control: RunControl,
) -> object:
    """The decision commits first, so that it is used up even if the command dies. The command holds itself to it."""
    db, ours = installation.db, approval_requests.update().where(approval_requests.c.id == request.id)
    _require_as_shown(request, effects.rehearse(command, installation, asker, control))
    with db.writing() as connection:
        _decide(connection, request.id, approver, RequestState.APPROVED, "approvals approve", "Begun; see `vade runs`.")
    try:
        result = command.held_to(request.digest).apply(installation, asker, control)
    except VadeError as error:
        with db.writing(dated=False) as connection:
            connection.execute(ours.values(outcome=f"Not carried out: {printable(str(error))}"))
        raise
    with db.writing(dated=False) as connection:
        connection.execute(ours.values(outcome=printable_lines(command.summary(result))))
    return result


def _require_as_shown(request: Request, effect: Effect) -> None:
    if effect.digest != request.digest:
        raise _changed(request, effect.lines)


def _require_same_outlook(request: Request, outlook: list[str]) -> None:
    if outlook != [line for line in request.effect if line.startswith(effects.OUTLOOK)]:
        raise _changed(request, outlook)


def _changed(request: Request, lines: list[str]) -> Refusal:
    new = [line for line in lines if line not in request.effect][:_DIFFERENCES_SHOWN]
    message = (
        f"Request {request.id} would no longer do what was shown, so nothing was done. Check that you have "
        "the asker's config. If so, reject it and have it asked for again."
    )
    return Refusal("effect_changed", "\n  ".join([f"{message} Now:" if new else message, *new]), id=request.id)


def _command_of(connection: Connection, number: int) -> Command[Any]:
    words, texts = connection.execute(
        select(approval_requests.c.words, approval_requests.c.texts).where(approval_requests.c.id == number)
    ).one()
    return Command.by_words[words].from_texts(jsontext.loads(texts))


def _decide(
    connection: Connection,
    number: int,
    actor: audit.Actor,
    state: RequestState,
    action: str,
    outcome: str | None = None,
) -> Request:
    if not (request := read_request(connection, number, lock=True)).is_open:
        raise _not_open(request)
    decision = {"decided_by": actor.name_on(connection), "decision_reason": printable(actor.reason or "")}
    closing = approval_requests.update().where(approval_requests.c.id == number)
    connection.execute(
        closing.values(state=state.value, decided_at=NOW, outcome=outcome and printable_lines(outcome), **decision)
    )
    request = read_request(connection, number)
    audit.record(connection, actor, action, str(number), asker=request.asker, command=request.command)
    return request


def _not_open(request: Request) -> Refusal:
    by = f" by {request.decided_by}" if request.decided_by else ""
    state = "an emergency, which only a review ends" if request.state is RequestState.EMERGENCY else request.state
    return Refusal("request_closed", f"Request {request.id} is {state}{by}.", id=request.id, state=request.state)
