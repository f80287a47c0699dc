"""The commands that turn approvals on and off, and decide requests."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from engine.command import Command
from engine.guarded import Guarded
from engine.parameters import BLANK, About
from engine.progress import RunControl

if TYPE_CHECKING:
    from engine.approval_policy import ApprovalPolicy
    from engine.audit import Actor
    from engine.job import BaseInstallation
    from engine.oversight.approvals.deciding import Decided
    from engine.oversight.approvals.requests import Request

RequestId = Annotated[int, About(metavar="ID", positional=True)]


@dataclass(frozen=True, kw_only=True)
class EnableApprovals(Command["ApprovalPolicy"]):
    """Require a second person's approval, or change who approves and what."""

    words = "approvals enable"
    guarded_as = actions = (Guarded.APPROVALS,)

    approver: Annotated[tuple[str, ...], About("A database role, or on SQLite an account; repeatable.")]
    for_: Annotated[tuple[str, ...], About("An action, in place of the default ones; repeatable.", "ACTION")] = ()
    expire_hours: Annotated[int, About("How long a request stands.", "N", at_most=720)] = 72

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["From then on, changing this or turning it off needs approval too, so check the approvers' names."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> ApprovalPolicy:
        from engine.oversight.approvals.policy import policy_of, set_policy

        set_policy(installation.db, policy := policy_of(self.approver, self.for_, self.expire_hours), actor)
        return policy

    def summary(self, result: ApprovalPolicy) -> str:
        return f"Approvals are on. {result}."


@dataclass(frozen=True, kw_only=True)
class DisableApprovals(Command[None]):
    """Let one person act alone again. This needs approval itself."""

    words = "approvals disable"
    guarded_as = actions = (Guarded.APPROVALS,)

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["One person can then reverse, terminate, void and adopt rules alone."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> None:
        from engine.oversight.approvals.policy import set_policy

        set_policy(installation.db, None, actor)

    def summary(self, result: None) -> str:
        return "Approvals are off."


def _about(installation: BaseInstallation, number: int) -> list[str]:
    from engine.oversight.approvals.requests import details

    if number is BLANK:
        return []
    request, _ = details(installation.db, number)
    return [request.command, f"{request.asker}: {request.reason}", *request.effect]


@dataclass(frozen=True, kw_only=True)
class Approve(Command["Decided"]):
    """Carry out someone else's request exactly as it was shown, or review their emergency."""

    words = "approvals approve"
    shows_progress = can_stop_early = True

    id: RequestId

    def preview(self, installation: BaseInstallation) -> list[str]:
        return _about(installation, self.id)

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Decided:
        from engine.oversight.approvals.deciding import approve

        return approve(installation, self.id, actor, control)

    def summary(self, result: Decided) -> str:
        return f"Request {self.id} is {result.request.state}. {result.request.outcome or ''}".strip()

    def document(self, result: Decided) -> object:
        return result.request

    def needs_attention(self, result: Decided) -> bool:
        return result.needs_attention


@dataclass(frozen=True, kw_only=True)
class Reject(Command["Request"]):
    """Turn down someone else's request, or record that you object to their emergency."""

    words = "approvals reject"

    id: RequestId

    def preview(self, installation: BaseInstallation) -> list[str]:
        return _about(installation, self.id)

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Request:
        from engine.oversight.approvals.deciding import reject

        return reject(installation.db, self.id, actor)

    def summary(self, result: Request) -> str:
        if result.state == "objected":
            return f"Your objection to request {self.id} is recorded. What it did stands until someone undoes it."
        return f"Request {self.id} is rejected."


@dataclass(frozen=True, kw_only=True)
class Withdraw(Command["Request"]):
    """Take back a request of your own."""

    words = "approvals withdraw"
    reason_is_optional = True

    id: RequestId

    def preview(self, installation: BaseInstallation) -> list[str]:
        return _about(installation, self.id)

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Request:
        from engine.oversight.approvals.deciding import withdraw

        return withdraw(installation.db, self.id, actor)

    def summary(self, result: Request) -> str:
        return f"Request {self.id} is withdrawn."
