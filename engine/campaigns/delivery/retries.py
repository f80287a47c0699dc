"""Which deliveries a retry takes."""

from sqlalchemy import ColumnElement, false, func

from engine.campaigns.tables import DeliveryState, deliveries
from engine.messaging.restores import LAST_RESTORED_AT

MAY_HAVE_HAD_IT = (deliveries.c.state == DeliveryState.UNKNOWN.value) | func.coalesce(
    deliveries.c.due_at <= LAST_RESTORED_AT, false()
)
"""It is unknown, or it failed before a restore, which may have lost a retry that got through."""


def allowed(*, unknown_too: bool) -> list[ColumnElement[bool]]:
    """The conditions that keep a retry from those who may have had it, unless it is for them too."""
    return [] if unknown_too else [~MAY_HAVE_HAD_IT]
