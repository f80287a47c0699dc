"""What a close has pushed into a later month stays there when the month is reopened. What rests on it must follow."""

from collections.abc import Collection
from datetime import date

from sqlalchemy import Connection, case, func, select

from engine.anniversary.book import BookState
from engine.anniversary.history.records import IS_DONE
from engine.anniversary.tables import events
from engine.store import bulk

_REVERSED_LATER = events.c.reversed_on > events.c.posting_date
_PUSHED_TO = case(
    (_REVERSED_LATER, events.c.reversed_on),
    (IS_DONE & (events.c.posting_date > events.c.effective_date), events.c.posting_date),
)


def earliest_postings(
    connection: Connection, state: BookState, ids: Collection[str], *, to_reverse: bool = False
) -> dict[str, date]:
    """For up to a batch of policies, the day before which nothing of theirs may post, where there is one.

    A reversal takes each later event back where it was posted, so only earlier reversals bind it.
    """
    if state.reopened_through is None or state.has_closed(state.reopened_through):
        return {}
    theirs = bulk.among(connection, events.c.policy_id, ids), _REVERSED_LATER if to_reverse else _PUSHED_TO.is_not(None)
    query = select(events.c.policy_id, func.max(_PUSHED_TO)).where(*theirs).group_by(events.c.policy_id)
    return {policy_id: day for policy_id, day in connection.execute(query)}
