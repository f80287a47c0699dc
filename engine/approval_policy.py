"""Who approves, and what. It is kept in the database, where no edited config can reach it."""

from dataclasses import dataclass

from sqlalchemy import Column, Connection, Integer, Table, Text, select

from engine import jsontext
from engine.guarded import Guarded
from engine.store.columns import metadata

# One row while approvals are on, and none while they are off. The first two are JSON lists.
approval_policy = Table(
    "approval_policy",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("approvers", Text, nullable=False),
    Column("actions", Text, nullable=False),
    Column("expire_hours", Integer, nullable=False),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class ApprovalPolicy:
    approvers: tuple[str, ...]
    actions: tuple[Guarded, ...]
    expire_hours: int

    def __str__(self) -> str:
        covered = ", ".join(action for action in self.actions if action is not Guarded.APPROVALS)
        return f"{' or '.join(self.approvers)} must approve, within {self.expire_hours} h: {covered}"


def read_policy(connection: Connection) -> ApprovalPolicy | None:
    """None while approvals are off."""
    if (row := connection.execute(select(approval_policy)).first()) is None:
        return None
    return ApprovalPolicy(
        approvers=tuple(jsontext.loads(row.approvers)),
        actions=tuple(map(Guarded, jsontext.loads(row.actions))),
        expire_hours=row.expire_hours,
    )


def approvals_are_on(connection: Connection) -> bool:
    return read_policy(connection) is not None


def write_policy(connection: Connection, policy: ApprovalPolicy | None) -> None:
    connection.execute(approval_policy.delete())
    if policy:
        lists = {"approvers": jsontext.dumps(policy.approvers), "actions": jsontext.dumps(policy.actions)}
        connection.execute(approval_policy.insert().values(id=1, expire_hours=policy.expire_hours, **lists))
