"""The requests that wait for an approver, as items of `vade status`."""

from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import Connection

from engine.command import Remedy
from engine.oversight.approvals.commands import Approve, Reject
from engine.oversight.approvals.requests import RequestState, open_requests
from engine.scheduler.attention import Attention, Severity

JOB = "approvals"


def attention(connection: Connection, now: datetime) -> Iterator[Attention]:
    for request in open_requests(connection, now):
        was_done, what = request.state is RequestState.EMERGENCY, request.command.removeprefix("vade ")[:200]
        summary = (
            f"{request.asker} acted alone in an emergency, and nobody has reviewed it: {what} ({request.reason})"
            if was_done
            else f"{request.asker} asks for approval: {what} ({request.reason})"
        )
        advice = f"an approver reads vade approvals show {request.id}, then {{}} or {{}}"
        yield Attention(
            f"{JOB}:{request.id}",
            Severity.FAILED if was_done else Severity.HELD,
            JOB,
            request.state.value,
            summary,
            Remedy(advice, Approve(id=request.id), Reject(id=request.id)),
            subject=str(request.id),
        )
