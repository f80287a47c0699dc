"""Recording the events that an operator makes, and that have no chain: terminations, reinstatements, corrections."""

from collections.abc import Sequence
from datetime import date

from sqlalchemy import Connection, func, select

from engine import jsontext
from engine.anniversary.book import Book, read_state
from engine.anniversary.event import EventKind, EventState
from engine.anniversary.history.records import EventRow
from engine.anniversary.ledger import postings
from engine.anniversary.ledger.reopened import earliest_postings
from engine.anniversary.policy import PolicyRow, PolicyState
from engine.anniversary.steps.work import Entry
from engine.anniversary.tables import events
from engine.messaging import outbox
from engine.money import currency
from engine.store import bulk
from engine.store.clock import now


def record_event(
    book: Book,
    connection: Connection,
    after: PolicyRow,
    kind: EventKind,
    day: date,
    detail: dict[str, object],
    *,
    before: PolicyState | None = None,
    entries: Sequence[Entry] | None = None,
) -> None:
    """Adds an event to a policy's history, posts its entries, and announces it under the topic `policy.KIND`.

    `after` is the policy as the event leaves it, which the caller writes. `before` is its state, if that changes.
    """
    same = events.c.policy_id == after.policy_id, events.c.effective_date == day, events.c.kind == kind.value
    state, instant, money = read_state(connection), now(connection), currency(after.currency)
    posts_from = earliest_postings(connection, state, [after.policy_id]).get(after.policy_id, day)
    event = EventRow(
        policy_id=after.policy_id,
        effective_date=day,
        kind=kind.value,
        revision=(connection.scalar(select(func.max(events.c.revision)).where(*same)) or 0) + 1,
        contract=after.contract,
        number=after.next_number,
        product=after.product,
        jurisdiction=after.jurisdiction,
        currency=after.currency,
        rules=book.rules.fingerprint,
        seen=after.version + state.version,
        inputs="{}",
        results=jsontext.dumps(detail),
        state=EventState.DONE.value,
        outstanding=False,
        policy_status=after.status,
        released=(before.reserve or 0) if before and kind is EventKind.TERMINATED else None,
        messages=1,
        posting_date=(posted := state.posting_date(after, max(day, posts_from))),
        state_before=before and before.to_json(),
    )
    keys = postings.Keys(event, state.key_tag)
    if entries is not None:
        rows = postings.entries_of(entries, keys, posted, money, book.config.accounts.reserve)
        postings.post(connection, rows)
        detail = detail | {"entries": postings.entries_for_message(rows, money)}
    bulk.insert(connection, events, (*EventRow._fields, "recorded_at"), [(*event, instant)])
    outbox.add(connection, [outbox.message(keys.next(kind), f"policy.{kind}", after.policy_id, day, detail)], instant)
