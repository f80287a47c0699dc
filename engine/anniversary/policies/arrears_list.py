"""Who is behind, at which stage, and what happens next. It reads those policies alone."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from enum import StrEnum

from sqlalchemy import Connection, false, func, or_, select

from engine.anniversary import arrears
from engine.anniversary.book import Book
from engine.anniversary.event import EventKind
from engine.anniversary.loading.feeds import Evidence
from engine.anniversary.policy import PolicyRow
from engine.anniversary.tables import policies
from engine.calendars.business_days import DAY
from engine.store import bulk
from engine.store.clock import now


class Stage(StrEnum):
    """In the order in which they need an operator."""

    OWED = "owed"
    """Its notice, lapse or conversion is due, and no run has done it."""
    AWAITING_PAYMENTS = "awaiting_payments"
    NOTICE_UNSERVED = "notice_unserved"
    NOTICE_SERVED = "notice_served"
    PAST_GRACE = "past_grace"
    """Its grace has ended, but its next event cannot be dated until after a cut-over, upgrade or anniversary."""
    GRACE = "grace"


@dataclass(frozen=True, slots=True)
class Behind:
    policy_id: str
    holder_name: str | None
    product: str
    jurisdiction: str
    paid_to: date
    stage: Stage
    notice_on: date | None
    served_on: date | None
    next: str
    """What happens if no more is paid: an event's kind, `service`, or the status in which its term ends first."""
    next_on: date | None

    @property
    def outlook(self) -> str:
        """Its stage and what comes next, in words."""
        then = f"{self.next.replace('_', '-')} on {self.next_on}"
        return {
            Stage.OWED: f"its {then} is owed",
            Stage.AWAITING_PAYMENTS: f"its {then} waits for the premium feed",
            Stage.NOTICE_UNSERVED: f"its notice of {self.notice_on} has not been served",
            Stage.NOTICE_SERVED: f"notice was served on {self.served_on}; {then}",
            Stage.PAST_GRACE: f"unpaid since {self.paid_to}, and past its grace; {then}",
            Stage.GRACE: f"unpaid since {self.paid_to}; {then}",
        }[self.stage]


def list_arrears(book: Book, stage: Stage | None = None) -> list[Behind]:
    """Lists the policies with a premium overdue, by stage and then by the date of what comes next."""
    with book.db.reading() as connection:
        instant, evidence = now(connection), Evidence(connection)
        found = (behind(book, row, evidence, instant) for row in _candidates(book, connection, instant))
        wanted = [each for each in found if each and stage in (None, each.stage)]
    places = {each: place for place, each in enumerate(Stage)}
    return sorted(wanted, key=lambda each: (places[each.stage], each.next_on or each.notice_on, each.policy_id))


def count_by_stage(found: list[Behind]) -> dict[Stage, int]:
    counts = Counter(each.stage for each in found)
    return {stage: counts[stage] for stage in Stage if counts[stage]}


def behind(book: Book, row: PolicyRow, evidence: Evidence, instant: datetime) -> Behind | None:
    """Where a policy stands, or None if it has no premium overdue."""
    today, terms = book.today(instant, row.jurisdiction), book.rules.terms(row.product, row.jurisdiction)
    if row.paid_to is None or row.paid_to >= today or not (last_day := arrears.last_day_of_grace(terms, row)):
        return None
    event, served = arrears.next_arrears_event(terms, row), arrears.service_date(row)
    what, when = (event.kind.value, event.day) if event else ("service", None)
    if event is None:
        stage = Stage.NOTICE_UNSERVED
    elif event.day > today and served and event.kind is EventKind.LAPSE:
        stage = Stage.NOTICE_SERVED
    elif event.day > today:
        stage = Stage.GRACE if today <= last_day else Stage.PAST_GRACE
    else:
        stage = Stage.AWAITING_PAYMENTS if evidence.payments_through(row) < event.day - DAY else Stage.OWED
    if when and row.term_years and terms.plan.ends_as:
        ends = book.rules.schedule(row).effective_date(row.term_years * 12 // terms.cycle_months)
        what, when = (terms.plan.ends_as.value, ends) if ends < when else (what, when)
    return Behind(
        policy_id=row.policy_id,
        holder_name=row.holder_name,
        product=row.product,
        jurisdiction=row.jurisdiction,
        paid_to=row.paid_to,
        stage=stage,
        notice_on=arrears.standing_notice(row),
        served_on=served,
        next=what,
        next_on=when,
    )


def count_past_grace(book: Book, connection: Connection, instant: datetime) -> int:
    """Counts the policies that are in force although their grace has ended."""
    today = book.latest_today(instant)
    past = [
        (policies.c.product == name) & (policies.c.paid_to < today - timedelta(days=product.grace_days))
        for name, product in book.config.products.items()
    ]
    wait = max((place.notice_days or 0 for place in book.config.jurisdictions.values()), default=0)
    dated = policies.c.arrears_date <= today + timedelta(days=wait + 1), or_(false(), *past)
    count = select(func.count()).select_from(policies)
    return sum(connection.scalar(count.where(*each)) or 0 for each in (dated, [policies.c.unserved_since.is_not(None)]))


def _candidates(book: Book, connection: Connection, instant: datetime) -> Iterator[PolicyRow]:
    today, config = book.latest_today(instant), book.config
    waits = [
        *(each.grace_days for each in config.products.values()),
        *(each.notice_days or 0 for each in config.jurisdictions.values()),
    ]
    dated = policies.c.arrears_date <= today + timedelta(days=max(waits, default=0) + 1), policies.c.paid_to < today
    for conditions in (dated, [policies.c.unserved_since.is_not(None)]):
        yield from map(PolicyRow._make, bulk.stream(connection, select(policies).where(*conditions)))
