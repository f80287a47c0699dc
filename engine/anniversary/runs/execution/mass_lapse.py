"""Holds a wave of notices and lapses for an operator, since it is more often a missing feed than missing premiums."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, timedelta

from sqlalchemy import Connection, select

from engine.anniversary.book import Book, read_state
from engine.anniversary.event import EventKind
from engine.anniversary.history.records import IS_DONE, IS_OF_A_RUN
from engine.anniversary.policy import PolicyState, PolicyStatus
from engine.anniversary.premiums import FREQUENCIES
from engine.anniversary.runs.execution.cases import Case, read_cases
from engine.anniversary.runs.execution.chain import next_occasion
from engine.anniversary.runs.execution.due import due_policies
from engine.anniversary.runs.request import Scope
from engine.anniversary.tables import events, policies
from engine.calendars.anniversaries import day_key
from engine.calendars.business_days import DAY
from engine.calendars.months import add_months, whole_months
from engine.store import bulk

FEWEST_POLICIES = 20


def lapse_holds(book: Book, days: Iterable[date], carried: Mapping[str, PolicyState]) -> dict[tuple[date, str], str]:
    """Judges each date's notices and lapses, and returns why they are held, by date and jurisdiction.

    The whole of a date counts, however little of it is being run.
    """
    with book.db.reading() as connection:
        return {(day, place): why for day in days for place, why in _judge(book, connection, day, carried)}


def _judge(
    book: Book, connection: Connection, day: date, carried: Mapping[str, PolicyState]
) -> Iterator[tuple[str, str]]:
    lapsing, exposed = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    done = select(*events.c["policy_id", "jurisdiction", "kind", "arrears"])
    for policy_id, place, kind, arrears in bulk.stream(
        connection, done.where(events.c.effective_date == day, IS_DONE, IS_OF_A_RUN)
    ):
        if arrears:
            lapsing[place].add(policy_id)
        if kind == EventKind.ANNIVERSARY:
            exposed[place].add(policy_id)
    behind = {*connection.scalars(select(policies.c.policy_id).where(policies.c.arrears_date == day))}
    behind.update(key for key, state in carried.items() if state.arrears_date == day)
    state = read_state(connection)
    for batch in bulk.batches(behind):
        for case in read_cases(book.rules, connection, state, batch, carried, book.tables(state).exact):
            if _would_lapse(book, case, day):
                lapsing[case.row.jurisdiction].add(case.row.policy_id)
    if not (waves := {place: ids for place, ids in lapsing.items() if len(ids) >= FEWEST_POLICIES}):
        return
    for due in due_policies(book, connection, day, Scope(jurisdictions=tuple(waves)), carried):
        if due.number:
            exposed[due.jurisdiction].add(due.policy_id)
    limit = book.config.anniversary.max_lapse_share
    for place, ids in waves.items():
        if len(ids) > limit * len(exposed[place]):
            exposed[place].update(_grace_ended(book, connection, day, place, ids, carried))
        # At 1 the hold is off, even where a cut-over's old arrears outnumber the day's policies.
        if limit < 1 and len(ids) > limit * len(exposed[place]):
            among = f"{len(exposed[place]):,} with an anniversary or an end of grace"
            yield place, f"{len(ids):,} policies in {place} would get notice, lapse or go paid-up, against {among}"


def _would_lapse(book: Book, case: Case, day: date) -> bool:
    first = next_occasion(book.rules, case.row)
    arrears = first.arrears if first and first.day == day else None
    return bool(arrears and arrears.grace_ended) and case.paid_known_through >= day - DAY and not case.holds


def _grace_ended(
    book: Book, connection: Connection, day: date, place: str, lapsing: set[str], carried: Mapping[str, PolicyState]
) -> Iterator[str]:
    """Yields the policies with an instalment, paid or not, whose grace ended on the day before."""
    years = policies.c.premium_years, policies.c.term_years
    wanted = select(*policies.c["policy_id", "issue_date", "premium_frequency", "status"], *years)
    for name, product in book.config.products.items():
        if not book.rules.terms(name, place).can_lapse:
            continue
        due_on = day - timedelta(days=product.grace_days + 1)
        days_of_issue = range(due_on.day, 32 if (due_on + DAY).day == 1 else due_on.day + 1)
        keys = {day_key(product.cycle, month, each) for month in range(1, 13) for each in days_of_issue}
        theirs = policies.c.day_key.in_(keys), policies.c.product == name, policies.c.jurisdiction == place
        for policy_id, issued, frequency, status, premium_years, term in bulk.stream(connection, wanted.where(*theirs)):
            months, payable = whole_months(issued, due_on), premium_years or term
            status_now = carried[policy_id].status if policy_id in carried else status
            if (
                (status_now == PolicyStatus.IN_FORCE or policy_id in lapsing)
                and 0 <= months < (payable * 12 if payable else months + 1)
                and months % FREQUENCIES.get(frequency, product.cycle.months) == 0
                and add_months(issued, months) == due_on
            ):
                yield policy_id
