"""What follows when premiums stop, and on which date: a notice, a lapse, or going paid-up."""

from datetime import date, timedelta
from typing import NamedTuple

from engine import jsontext
from engine.anniversary.event import EventKind
from engine.anniversary.policy import PolicyRow, PolicyStatus, policy_of, with_dates_of
from engine.anniversary.rules.product_terms import Terms
from engine.calendars.business_days import DAY
from engine.calendars.months import add_months


class ArrearsEvent(NamedTuple):
    kind: EventKind
    day: date
    grace_ended: date | None
    """The last day of grace. It is None where the policy goes paid-up on request."""


def last_day_of_grace(terms: Terms, row: PolicyRow) -> date | None:
    """The last day that the first unpaid premium leaves covered, or None if the policy cannot fall into arrears."""
    if row.paid_to is None or row.status != PolicyStatus.IN_FORCE or not terms.can_lapse:
        return None
    grace = timedelta(days=terms.product.grace_days)
    last_day = row.paid_to + grace
    for text, years in jsontext.loads(row.earlier_premium_years) if row.earlier_premium_years else ():
        until = date.fromisoformat(text)
        if not _is_payable(row, row.paid_to, years):
            last_day = max(last_day, until + grace)  # nothing fell due before the change
        elif _earliest(row, last_day) < until:
            return last_day
    return last_day if _is_payable(row, row.paid_to, row.premium_years or row.term_years) else None


def standing_notice(row: PolicyRow) -> date | None:
    """The date of Vade's notice, unless a payment has voided it since."""
    return row.notice_on if row.notice_advances == row.paid_to_advances else None


def service_date(row: PolicyRow) -> date | None:
    """The day on which the standing notice was served, whether that notice is Vade's or the former system's."""
    if row.served_on is None or row.served_on == row.given_notice_on:
        return row.served_on
    return row.served_on if row.served_on >= (standing_notice(row) or date.max) else None


def next_arrears_date(terms: Terms, row: PolicyRow) -> date | None:
    """The date of `next_arrears_event`. For most policies it is far off, and this is quicker to find."""
    if row.paid_up_from or row.notice_on or row.served_on:
        event = next_arrears_event(terms, row)
        return event and event.day
    last_day = last_day_of_grace(terms, row)
    return last_day and _earliest(row, last_day)


def next_arrears_event(terms: Terms, row: PolicyRow) -> ArrearsEvent | None:
    """What happens next if no more is paid. Nothing does while a notice is unserved."""
    event = _by_arrears(terms, row)
    requested = row.paid_up_from if row.status == PolicyStatus.IN_FORCE else None
    if requested and (event is None or event.kind is EventKind.NOTICE or requested <= event.day):
        return ArrearsEvent(EventKind.PAID_UP, requested, grace_ended=None)
    return event


def arrears_dates(terms: Terms, row: PolicyRow) -> tuple[date | None, date | None]:
    """A policy's `arrears_date` and `unserved_since`, by which those in arrears are found without reading the book."""
    day = next_arrears_date(terms, row)
    return day, standing_notice(row) if day is None and last_day_of_grace(terms, row) else None


def with_arrears_dates(terms: Terms, row: PolicyRow) -> PolicyRow:
    return with_dates_of(row, *arrears_dates(terms, row), row.basis_needed_on)


def _by_arrears(terms: Terms, row: PolicyRow) -> ArrearsEvent | None:
    if (last_day := last_day_of_grace(terms, row)) is None:
        return None
    day, notice_days = _earliest(row, last_day), days_of_notice(terms, row)
    if terms.plan.goes_paid_up(policy_of(row)):
        return ArrearsEvent(EventKind.PAID_UP, day, last_day)
    if notice_days is None:
        return ArrearsEvent(EventKind.LAPSE, day, last_day)
    if served := service_date(row):
        return ArrearsEvent(EventKind.LAPSE, max(day, served + timedelta(days=notice_days + 1)), last_day)
    return None if standing_notice(row) else ArrearsEvent(EventKind.NOTICE, day, last_day)


def days_of_notice(terms: Terms, row: PolicyRow) -> int | None:
    """A change of the rules never shortens the days that a standing notice gave, or one that was served."""
    stated = policy_of(row).carried.get("notice_days") if row.carried and standing_notice(row) else None
    served = row.served_days if row.served_on else None
    return max((days for days in (terms.jurisdiction.notice_days, stated, served) if days is not None), default=None)


def _is_payable(row: PolicyRow, due: date, years: int | None) -> bool:
    return not years or due < add_months(row.issue_date, years * 12)


def _earliest(row: PolicyRow, last_day_of_grace: date) -> date:
    """The day after grace, or after whatever has since treated the policy as in force."""
    day = max(last_day_of_grace, row.cut_over, row.upgraded_on or date.min, row.last_anniversary or date.min) + DAY
    if row.notice_on is None or row.notice_on < day:
        return day
    # The same days of grace have had a notice. If a payment voided it, the next dates from when that was known.
    return max(row.notice_on + DAY, date.min if standing_notice(row) else row.advanced_on or date.min)
