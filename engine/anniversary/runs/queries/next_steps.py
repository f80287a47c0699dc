"""What the console needs to know to offer an operator the next step."""

from collections.abc import Sequence
from datetime import date
from itertools import takewhile

from sqlalchemy import func, select, text

from engine.anniversary.book import Book
from engine.anniversary.event import EventState
from engine.anniversary.tables import OUTSTANDING, events, policies
from engine.audit import audit
from engine.errors import Refusal
from engine.logbook.runs import of_kinds, run_history
from engine.progress import WorkKind

_LOADS, _ENTRIES_READ = ("policy import", "table load"), 500


def next_due(book: Book) -> date:
    """The earliest date on which a policy has its next anniversary."""
    with book.db.reading() as connection:
        day: date | None = connection.scalar(select(func.min(policies.c.next_date)))
    if day is None:
        raise Refusal("nothing_due", "No policy has an anniversary to come.")
    return day


def failed_policies(book: Book, day: date, among: Sequence[str], limit: int) -> list[str]:
    """The first policies that stand failed on a date: of all, or of the first of `among`."""
    failed = text(OUTSTANDING), events.c.effective_date == day, events.c.state == EventState.FAILED.value
    query = select(events.c.policy_id).where(*failed).order_by(events.c.policy_id).limit(limit)
    with book.db.reading() as connection:
        return list(
            dict.fromkeys(connection.scalars(query.where(events.c.policy_id.in_(among[:500])) if among else query))
        )


def is_empty(book: Book) -> bool:
    with book.db.reading() as connection:
        return connection.scalar(select(policies.c.policy_id).limit(1)) is None


def may_be_mended(book: Book, day: date) -> bool:
    """Whether anything that a date's failures rest on has changed since: the rules, their policies or a table."""
    failed = text(OUTSTANDING), events.c.effective_date == day, events.c.state == EventState.FAILED.value
    of_the_date = run_history.c.effective_date == day, of_kinds([WorkKind.RUN])
    latest = select(*audit.c["at", "action", "subject"]).order_by(audit.c.id.desc()).limit(_ENTRIES_READ)
    ids = set(failed_policies(book, day, (), _ENTRIES_READ))
    with book.db.reading() as connection:
        ran_at = connection.scalar(select(func.max(run_history.c.started_at)).where(*of_the_date))
        if not ran_at or connection.scalar(select(events.c.rules).where(*failed).limit(1)) != book.rules.fingerprint:
            return True
        since = list(takewhile(lambda entry: entry.at > ran_at and entry.action != "run", connection.execute(latest)))
    return any(entry.action in _LOADS or (entry.action == "policy endorse" and entry.subject in ids) for entry in since)
