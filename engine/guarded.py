"""The actions for which a second person's approval can be required."""

from enum import StrEnum


class Guarded(StrEnum):
    REVERSE = "reverse"
    TERMINATE = "terminate"
    REINSTATE = "reinstate"
    CORRECTION = "correction"
    ALLOW_LAPSES = "allow-lapses"
    REOPEN = "reopen"
    ADOPT_RULES = "adopt-rules"
    VOID = "void"
    ANNUL = "annul"
    MOVE_SERIES = "move-series"
    RESEND_UNKNOWN = "resend-unknown"
    UNSUPPRESS = "unsuppress"
    CLOSE = "close"
    PAID_UP = "paid-up"
    CONSENT = "consent"
    APPROVALS = "approvals"
    """Changing who approves and what. It is always covered."""


ONLY_ON_REQUEST = frozenset({Guarded.CLOSE, Guarded.PAID_UP, Guarded.CONSENT})


class ApprovalNeeded(Exception):
    """A command has come to an action that its actor may not take alone. It has changed nothing."""

    def __init__(self, action: Guarded) -> None:
        super().__init__(action)
        self.action = action
