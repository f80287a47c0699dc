"""The book as it stood at the end of a day. Like the ledger, it goes by posting date."""

from collections import Counter
from collections.abc import Sequence
from datetime import date

from sqlalchemy import Connection, func, select

from engine import jsontext
from engine.anniversary.event import EventKind, EventState
from engine.anniversary.history.records import EventRow, read_events
from engine.anniversary.policies.terms import read_endorsements, true_on
from engine.anniversary.policy import PolicyRow, PolicyState
from engine.anniversary.tables import events, journal, policy_notes
from engine.store import bulk


def as_they_stood(connection: Connection, rows: Sequence[PolicyRow], day: date) -> list[PolicyRow]:
    """Takes up to a batch of policies back to the end of `day`."""
    ids = [row.policy_id for row in rows]
    history = read_endorsements(connection, [row.policy_id for row in rows if (row.endorsed_from or day) > day])
    moved = read_events(connection, ids, events.c.state_before.is_not(None))
    dates = select(events.c.policy_id, events.c.effective_date).where(
        bulk.among(connection, events.c.policy_id, ids), (events.c.posting_date > day) | (events.c.reversed_on > day)
    )
    of_date = dates.distinct().subquery()
    same = journal.c.effective_date == of_date.c.effective_date, journal.c.policy_id == of_date.c.policy_id
    later = select(func.sum(journal.c.to_reserve)).where(*same, journal.c.posting_date > day).scalar_subquery()
    posted_since = Counter[str]()
    for policy_id, amount in connection.execute(select(of_date.c.policy_id, later)):
        posted_since[policy_id] += int(amount or 0)
    found, paid_to = [], _paid_to_then(connection, ids, day)
    for row in rows:
        then = _in_state_then(connection, true_on(row, history[row.policy_id], day), moved[row.policy_id], day)
        reserve = None if row.reserve is None else row.reserve - posted_since[row.policy_id]
        then = then._replace(reserve=reserve, opening_reserve=row.opening_reserve)
        found.append(then._replace(paid_to=paid_to.get(row.policy_id, row.paid_to)))
    return found


def _paid_to_then(connection: Connection, ids: Sequence[str], day: date) -> dict[str, date | None]:
    """For each policy whose `paid_to` has been changed as of a later day: what it was before those last changes."""
    theirs = bulk.among(connection, policy_notes.c.policy_id, ids), policy_notes.c.kind == "paid"
    notes = select(*policy_notes.c["policy_id", "day", "detail"]).where(*theirs).order_by(policy_notes.c.id)
    found: dict[str, date | None] = {}
    for policy_id, as_of, detail in connection.execute(notes):
        if as_of <= day:
            found.pop(policy_id, None)
        elif policy_id not in found:
            found[policy_id] = (was := jsontext.loads(detail)["was"]) and date.fromisoformat(was)
    return found


def _in_state_then(connection: Connection, row: PolicyRow, history: Sequence[EventRow], day: date) -> PolicyRow:
    """An event that was reversed after that day still stood on it."""
    stood = [each for each in history if (each.posting_date or day) <= day < (each.reversed_on or date.max)]
    since = [each for each in history if each.state == EventState.DONE and (each.posting_date or day) > day]
    if renewal := next((each for each in since if each.kind == EventKind.REINSTATED and each.contract > 1), None):
        row = _under_former_contract(connection, row, renewal)
    if stood and stood[-1].state_after:
        return row.with_state(PolicyState.from_json(stood[-1].state_after))
    following = (each.state_before for each in since if not stood or each.order > stood[-1].order)
    return row.with_state(PolicyState.from_json(before)) if (before := next(following, None)) else row


def _under_former_contract(connection: Connection, row: PolicyRow, renewal: EventRow) -> PolicyRow:
    same = (events.c[name] == getattr(renewal, name) for name in ("policy_id", "effective_date", "kind", "revision"))
    former = jsontext.loads(connection.execute(select(events.c.results).where(*same)).scalar_one())["former"]
    issued = date.fromisoformat(former["issue_date"])
    return row._replace(contract=renewal.contract - 1, issue_date=issued, issue_age=former["issue_age"])
