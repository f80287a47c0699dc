"""What happens to a policy between anniversaries is kept on its timeline and announced downstream."""

from datetime import date

from sqlalchemy import Connection, func, select

from engine import jsontext
from engine.anniversary.ledger.postings import OUTSIDE_ANNIVERSARY, key_prefix
from engine.anniversary.tables import policy_events
from engine.messaging import outbox
from engine.messaging.restores import key_tag
from engine.store.clock import now


def record_event(connection: Connection, policy_id: str, day: date, kind: str, data: dict[str, object]) -> None:
    same = policy_events.c.policy_id == policy_id, policy_events.c.effective_date == day, policy_events.c.kind == kind
    ordinal = (connection.scalar(select(func.count()).where(*same)) or 0) + 1
    event = {"policy_id": policy_id, "effective_date": day, "kind": kind, "detail": jsontext.dumps(data)}
    connection.execute(policy_events.insert().values(event))
    key = f"{key_prefix(policy_id, day, OUTSIDE_ANNIVERSARY)}{kind}:{ordinal}{key_tag(connection)}"
    outbox.add(connection, [outbox.message(key, f"policy.{kind}", policy_id, day, data)], now(connection))
