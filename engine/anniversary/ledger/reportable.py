"""The book's events that go into the register of incidents as reportable."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from engine.anniversary.book import JOB
from engine.anniversary.history.records import EventRow
from engine.anniversary.policy import PolicyStatus
from engine.logbook.incidents import Reportable, report
from engine.money import currency

if TYPE_CHECKING:
    from engine.anniversary.ledger.postings import JournalEntry


def note_later_postings(connection: Connection, entries: Sequence[JournalEntry]) -> None:
    """Registers the entries that post in a later month than their event's: one incident for each date and month."""
    later = Counter(
        (each.effective_date, f"{each.posting_date:%Y-%m}")
        for each in entries
        if each.posting_date.replace(day=1) > each.effective_date
    )
    events = [
        Reportable(
            f"later period:{day}:{month}",
            "later_period",
            f"Entries for {day} were posted into the later period {month}",
            effective_date=day,
            how_many=count,
        )
        for (day, month), count in later.items()
    ]
    report(connection, JOB, events)


def note_reversed(connection: Connection, events: Sequence[EventRow], reason: str | None) -> None:
    report(connection, JOB, [each for event in events for each in _about_reversing(event, reason)])


def _about_reversing(event: EventRow, reason: str | None) -> Iterator[Reportable]:
    whose, day, why = event.policy_id, event.effective_date, f": {reason}" if reason else ""
    if event.policy_status == PolicyStatus.LAPSED and event.stopped_premiums:
        summary = f"The lapse of {whose} on {day} was undone{why}"
        yield Reportable(f"lapse undone:{event.key_prefix}", "lapse_undone", summary, whose, day)
    if event.benefit:
        amount = f"{currency(event.currency).from_minor(event.benefit):,} {event.currency}"
        summary = f"The payout of {amount} to {whose} on {day} was reversed{why}"
        yield Reportable(f"payout reversed:{event.key_prefix}", "payout_reversed", summary, whose, day)
