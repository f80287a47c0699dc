"""Holds a wave of lapses for an operator, since it is more often a missing feed than missing premiums."""

from collections import Counter
from collections.abc import Mapping
from datetime import date

from engine.anniversary.book import Book
from engine.anniversary.policy import PolicyState
from engine.anniversary.runs.execution.cases import Case, read_cases
from engine.anniversary.runs.execution.due import count_done, due_policies
from engine.anniversary.runs.request import Scope
from engine.anniversary.steps.lapse import grace_ended
from engine.store import bulk

FEWEST_POLICIES = 20


def lapse_holds(book: Book, day: date, carried: Mapping[str, PolicyState]) -> dict[str, str]:
    """Judges a date's lapses, and returns why they are held, by jurisdiction.

    The whole date counts, however little of it is being run.
    """
    with book.db.reading() as connection:
        anniversaries = count_done(connection, day)
        lapses = count_done(connection, day, lapses_only=True)
        behind = []
        for due in due_policies(book, connection, day, Scope(), carried):
            anniversaries[due.jurisdiction] += 1
            if due.is_next and due.paid_to and due.paid_to < day:
                behind.append(due.policy_id)
        for batch in bulk.batches(behind):
            cases = read_cases(connection, batch, day, carried)
            lapses += Counter(case.row.jurisdiction for case in cases if _would_lapse(book, case, day))
    limit = book.config.anniversary.max_lapse_share
    return {
        place: f"{count:,} of {anniversaries[place]:,} anniversaries in {place} would lapse or go paid-up"
        for place, count in lapses.items()
        if count >= FEWEST_POLICIES and count > limit * anniversaries[place]
    }


def _would_lapse(book: Book, case: Case, day: date) -> bool:
    product = book.config.products[case.row.product]
    last_day = grace_ended(case.policy_on(day), product, day)
    return "lapse" in product.steps and last_day is not None and case.paid_known_through >= last_day
