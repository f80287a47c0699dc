"""What a restore means for approvals: the backup may predate the policy, or a decision."""

from sqlalchemy import Connection, inspect

from engine.approval_policy import approval_policy, read_policy, write_policy
from engine.oversight.approvals.requests import RequestState, approval_requests
from engine.text import counted


def carry_over_policy(replaced: Connection, restored: Connection) -> list[str]:
    """Keeps the approvals as they were just before the restore, so that restoring cannot turn them off."""
    if inspect(replaced).has_table(approval_policy.name) and (policy := read_policy(replaced)) != read_policy(restored):
        write_policy(restored, policy)
        return [f"Approvals stay as they were before the restore: {policy or 'off'}."]
    return []


def expire_pending(connection: Connection) -> list[str]:
    """Any of these may have been rejected, withdrawn or carried out since the backup."""
    pending = approval_requests.update().where(approval_requests.c.state == RequestState.PENDING.value)
    count = connection.execute(pending.values(state=RequestState.EXPIRED.value)).rowcount
    return (
        [f"{counted(count, 'request')} for approval expired. Ask again for any that is still wanted."] if count else []
    )
