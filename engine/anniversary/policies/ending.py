"""What terminating a policy and making it paid-up share: the events from before that day must be done first."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from datetime import date

from engine import audit
from engine.anniversary.arrears import next_arrears_event
from engine.anniversary.book import Book, read_policies
from engine.anniversary.commands.runs import Run
from engine.anniversary.event import EventKind
from engine.anniversary.policies import contradictions
from engine.anniversary.policies.contradictions import ContradictionKind
from engine.anniversary.policy import PolicyRow
from engine.anniversary.runs.launch import launch
from engine.anniversary.runs.request import RunRequest
from engine.errors import Refusal
from engine.store import bulk
from engine.store.clock import now


def first_owed_by(book: Book, row: PolicyRow, day: date) -> date | None:
    """The date of the first event that a live policy is owed by `day`. A notice is not needed once it ends."""
    assert row.next_date
    event = next_arrears_event(book.rules.terms(row.product, row.jurisdiction), row)
    first = min(row.next_date, event.day) if event and event.kind is not EventKind.NOTICE else row.next_date
    return first if first <= day else None


def refuse_if_owed(book: Book, row: PolicyRow, day: date) -> None:
    if first := first_owed_by(book, row, day):
        what = "anniversary" if first == row.next_date else "lapse or conversion"
        raise Refusal(
            "events_owed",
            f"{row.policy_id} is still owed its {what} of {first}. "
            f"Run that first: `{Run.between(first, day, (row.policy_id,))}`.",
            policy_id=row.policy_id,
            first=first,
        )


def run_what_a_file_held(book: Book, last_days: Mapping[str, date], actor: audit.Actor) -> None:
    """Runs the events that only a file's word on their policy's status has held, now that its last day is known.

    No operator's run could, and the policy cannot end before they are done.
    """
    ranges = defaultdict(list)
    with book.db.reading() as connection:
        today = book.latest_today(now(connection))
        for batch in bulk.batches(last_days):
            found = contradictions.read_open(connection, batch)
            held = [
                key for key in found if any(each.holds and each.kind == ContradictionKind.STATUS for each in found[key])
            ]
            for key, row in read_policies(connection, held).items():
                if last_days[key] <= today and (first := first_owed_by(book, row, last_days[key])):
                    ranges[first, last_days[key]].append(key)
    for (first, last), ids in ranges.items():
        with suppress(Refusal):  # the events are then still owed, which the caller reports
            launch(book, RunRequest(first, last, tuple(ids), status_is_settled=True), actor)
