"""Who is due on a date, for an operator to read."""

from dataclasses import dataclass
from datetime import date

from engine.anniversary.arrears import next_arrears_event
from engine.anniversary.book import Book, read_policies
from engine.anniversary.event import EventKind, EventState
from engine.anniversary.history.records import IS_DONE, IS_OF_A_RUN, EventRow, select_events
from engine.anniversary.rules.adoption import check_fit
from engine.anniversary.runs.execution.due import due_policies
from engine.anniversary.runs.request import Scope
from engine.anniversary.tables import events
from engine.store.clock import now


@dataclass(frozen=True, slots=True)
class DuePolicy:
    policy_id: str
    product: str
    jurisdiction: str
    kind: str
    number: int | None
    state: str


def due_on(book: Book, day: date) -> list[DuePolicy]:
    """Lists the policies with an event on `day`, both those still to run and those done."""
    recorded = select_events().where(events.c.effective_date == day, IS_OF_A_RUN, IS_DONE | events.c.outstanding)
    with book.db.reading() as connection:
        check_fit(book, connection)
        due = list(due_policies(book, connection, day, Scope(arrears_through=book.latest_today(now(connection)))))
        kinds = {
            key: str(event.kind)
            for key, row in read_policies(connection, [each.policy_id for each in due if not each.number]).items()
            if (event := next_arrears_event(book.rules.terms(row.product, row.jurisdiction), row))
        }
        found = {
            each.policy_id: DuePolicy(
                **each._asdict(), kind=kinds.get(each.policy_id, EventKind.ANNIVERSARY), state="due"
            )
            for each in due
        }
        for row in sorted(map(EventRow._make, connection.execute(recorded)), key=lambda each: each.order):
            if row.state == EventState.DONE or row.policy_id in found:
                found[row.policy_id] = DuePolicy(
                    policy_id=row.policy_id,
                    product=row.product,
                    jurisdiction=row.jurisdiction,
                    kind=row.kind,
                    number=row.number if row.kind == EventKind.ANNIVERSARY else None,
                    state=row.state,
                )
    return [found[policy_id] for policy_id in sorted(found)]
