"""What a restore means for approvals: the backup may predate the policy, or a decision."""

from collections.abc import Sequence

from sqlalchemy import Connection, inspect, select

from engine import jsontext
from engine.approval_policy import approval_policy, read_policy, write_policy
from engine.audit import Actor
from engine.oversight.approvals.requests import RequestState, approval_requests
from engine.store.clock import NOW
from engine.text import counted, printable

_AFTER_A_RESTORE = "A restore has since undone it in the database. What it did anywhere else stands."


def carry_over_policy(replaced: Connection, restored: Connection, *, is_later: bool) -> list[str]:
    """Keeps the approvals as they were just before the restore. It never turns them off."""
    policy = read_policy(replaced) if inspect(replaced).has_table(approval_policy.name) else None
    if policy and policy != (ours := read_policy(restored)) and (is_later or ours is None):
        write_policy(restored, policy)
        return [f"Approvals stay as they were before the restore: {policy}."]
    return []


def carry_over_emergencies(replaced: Connection, restored: Connection) -> None:
    """Keeps each emergency that nobody has reviewed, although the restore has undone what it did."""
    if not inspect(replaced).has_table(approval_requests.name):
        return
    unreviewed = approval_requests.c.state == RequestState.EMERGENCY.value
    known = set(map(tuple, restored.execute(select(*approval_requests.c["asked_at", "digest"]))))
    for row in replaced.execute(select(approval_requests).where(unreviewed).order_by(approval_requests.c.id)):
        if (row.asked_at, row.digest) not in known:
            columns = {name: value for name, value in row._asdict().items() if name != "id"}
            restored.execute(approval_requests.insert().values(columns | {"outcome": _AFTER_A_RESTORE}))


def leave_for_review(connection: Connection, actor: Actor, source: str, undone: Sequence[str]) -> list[str]:
    """A restore cannot wait for anyone, and undoes what only two people may. So it counts as an emergency."""
    if read_policy(connection) is None:
        return []
    effect = [f"undone: {printable(each)}" for each in undone] or ["It undid whatever was done after the backup."]
    connection.execute(
        approval_requests.insert().values(
            state=RequestState.EMERGENCY.value,
            action="restore",
            words="restore",
            texts="{}",
            command=printable(f"vade restore {source}"),
            asker=actor.name_on(connection),
            reason=printable(actor.reason or ""),
            effect=jsontext.dumps(effect),
            digest="",
            asked_at=NOW,
            expires_at=NOW,
        )
    )
    return ["The restore is an item until an approver has reviewed it; see `vade approvals list`."]


def expire_pending(connection: Connection) -> list[str]:
    """Any of these may have been rejected, withdrawn or carried out since the backup."""
    pending = approval_requests.update().where(approval_requests.c.state == RequestState.PENDING.value)
    count = connection.execute(pending.values(state=RequestState.EXPIRED.value)).rowcount
    return (
        [f"{counted(count, 'request')} for approval expired. Ask again for any that is still wanted."] if count else []
    )
