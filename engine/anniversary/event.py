"""What can happen to a policy, and how far each such event has got."""

from datetime import date
from enum import StrEnum


class EventKind(StrEnum):
    ANNIVERSARY = "anniversary"
    NOTICE = "notice"
    LAPSE = "lapse"
    PAID_UP = "paid_up"
    TERMINATED = "terminated"
    REINSTATED = "reinstated"
    CORRECTED = "corrected"
    """An opening reserve was corrected after its month had closed, and the difference was posted."""


ARREARS_KINDS = (EventKind.NOTICE, EventKind.LAPSE, EventKind.PAID_UP)
"""The events that follow from premiums stopping. They have dates of their own, between anniversaries."""
RUN_KINDS = (EventKind.ANNIVERSARY, *ARREARS_KINDS)
"""The events that a run does, and that `vade reverse` undoes."""


class EventState(StrEnum):
    PENDING = "pending"
    DONE = "done"
    FAILED = "failed"
    WAITING = "waiting"
    HELD = "held"
    REVERSED = "reversed"


class Obstacle(StrEnum):
    """Why an event is waiting or held."""

    EARLIER = "earlier"
    PAYMENTS = "payments"
    RECEIPTS = "receipts"
    TABLE = "table"
    LOCK = "lock"
    MENDED = "mended"
    MASS_LAPSE = "mass_lapse"
    CHANGED = "changed"
    CONTRADICTED = "contradicted"
    COST_BASIS = "cost_basis"

    @property
    def state(self) -> EventState:
        """The engine tries a waiting event again by itself. A held one needs an operator."""
        held = Obstacle.MASS_LAPSE, Obstacle.CHANGED, Obstacle.CONTRADICTED, Obstacle.COST_BASIS
        return EventState.HELD if self in held else EventState.WAITING


class MissingFact(Exception):
    """Raised by a step that would otherwise have to guess."""

    def __init__(self, obstacle: Obstacle, cause: str) -> None:
        super().__init__(cause)
        self.obstacle = obstacle


def key_prefix(policy_id: str, effective_date: date, revision: int, kind: str = EventKind.ANNIVERSARY) -> str:
    """The start of the key of each journal entry and message of one event."""
    return f"{policy_id}:{effective_date.isoformat()}:{'' if kind == 'anniversary' else f'{kind}-'}r{revision}:"
