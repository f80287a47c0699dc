"""What terminating a policy and making it paid-up share: the events from before that day must be done first."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date

from sqlalchemy import Connection

from engine import audit
from engine.anniversary.arrears import next_arrears_event
from engine.anniversary.book import Book, BookState, read_policies, read_state
from engine.anniversary.commands.runs import Run
from engine.anniversary.event import EventKind
from engine.anniversary.policies import contradictions
from engine.anniversary.policies.contradictions import ContradictionKind
from engine.anniversary.policy import PolicyRow
from engine.anniversary.rules.adoption import use_rules
from engine.anniversary.runs.execution.commit import write_outcomes
from engine.anniversary.runs.outcome import Outcome, PolicyOutcome
from engine.anniversary.runs.previews.preview import preview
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


@contextmanager
def changing_to_end(book: Book, last_days: Mapping[str, date], actor: audit.Actor) -> Iterator[Connection]:
    """Opens the transaction in which policies end, given each one's last day.

    It first does the events up to then that only a file's word on their policy's status has held. No run could do
    them, and the policy cannot end before they are done. If the ending is refused, they are not done either.
    """
    basis, held = _held_by_a_file(book, last_days)
    with book.changing() as connection:
        use_rules(book, connection, actor)
        state, rows = read_state(connection), read_policies(connection, [each.policy_id for each in held], lock=True)
        is_same_book = (state.key_tag, state.closed_through) == (basis.key_tag, basis.closed_through)
        for batch in bulk.batches(
            each for each in held if is_same_book and rows[each.policy_id].version == each.version
        ):
            write_outcomes(connection, batch)
        yield connection


def _held_by_a_file(book: Book, last_days: Mapping[str, date]) -> tuple[BookState, list[PolicyOutcome]]:
    """Works those events out in a dry run. Returns the ones that can be done, and the state that they rest on."""
    ranges, versions = defaultdict(list), {}
    with book.db.reading() as connection:
        basis, today = read_state(connection), book.latest_today(now(connection))
        for batch in bulk.batches(last_days):
            found = contradictions.read_open(connection, batch)
            held = [
                key for key in found if any(each.holds and each.kind == ContradictionKind.STATUS for each in found[key])
            ]
            for key, row in read_policies(connection, held).items():
                if last_days[key] <= today and (first := first_owed_by(book, row, last_days[key])):
                    ranges[first, last_days[key]].append(key)
                    versions[key] = row.version
    done = defaultdict(list)

    def keep(outcomes: Sequence[Outcome]) -> None:
        for each in outcomes:
            if each.policy_state:
                done[each.event.policy_id].append(each)

    if ranges and book.files_changed:  # these events would be worked out by files that are not in force
        raise Refusal(
            "rules_not_adopted",
            f"Held events come first, and {book.files_changed[0]} has changed since the rules in force were adopted. "
            "Put it back, or put it in force with `vade rules adopt`.",
        )
    for (first, last), ids in ranges.items():
        preview(book, RunRequest(first, last, tuple(ids), status_is_settled=True), readers=[keep])
    return basis, [PolicyOutcome(key, versions[key], theirs, theirs[-1].policy_state) for key, theirs in done.items()]
