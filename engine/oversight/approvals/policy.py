"""Turning approvals on, changing them and turning them off."""

from collections.abc import Sequence

from engine import audit
from engine.approval_policy import ApprovalPolicy, read_policy, write_policy
from engine.command import Command
from engine.errors import Refusal
from engine.guarded import ONLY_ON_REQUEST, ApprovalNeeded, Guarded
from engine.store.database import Database
from engine.store.locks import enter_gate
from engine.text import printable, quoted


def policy_of(approvers: Sequence[str], actions: Sequence[str], expire_hours: int) -> ApprovalPolicy:
    """Checks what an operator has typed. With no actions, it covers the usual ones."""
    if any(not name or printable(name).strip() != name or "," in name for name in approvers):
        raise Refusal("bad_value", advice="Give $approver once for each role or account.")
    covered = {each for text in actions for each in _actions_named(text)} or set(Guarded) - ONLY_ON_REQUEST
    return ApprovalPolicy(
        approvers=tuple(dict.fromkeys(approvers)),
        actions=tuple(each for each in Guarded if each in covered or each is Guarded.APPROVALS),
        expire_hours=expire_hours,
    )


def set_policy(db: Database, policy: ApprovalPolicy | None, actor: audit.Actor) -> None:
    """Turns approvals on, changes them, or with None turns them off."""
    with db.writing() as connection:
        enter_gate(connection, "approval policy", alone=True)
        if (before := read_policy(connection)) == policy:
            raise Refusal("no_change", "Approvals are so already." if policy else "Approvals are off already.")
        if before and not actor.approver:
            raise ApprovalNeeded(Guarded.APPROVALS)
        write_policy(connection, policy)
        action = "approvals enable" if policy else "approvals disable"
        audit.record(connection, actor, action, str(policy or "off"), before=str(before or "off"))


def _actions_named(text: str) -> Sequence[Guarded]:
    """An action by its own name, all the usual ones, or those of the command with these words."""
    if (name := text.strip().lower()) == "default":
        return [each for each in Guarded if each not in ONLY_ON_REQUEST]
    if (own := name.replace(" ", "-").replace("_", "-")) in tuple(Guarded):
        return [Guarded(own)]
    if (command := Command.by_words.get(name)) and command.guarded_as:
        return command.guarded_as
    known = ", ".join(each for each in Guarded if each is not Guarded.APPROVALS)
    raise Refusal("bad_value", f"{quoted(text)} cannot be made to wait for approval. Choose from default, {known}.")
