"""The four dates that a back office calls today."""

from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import NewType, Self

from engine.calendars.business_days import DAY
from engine.calendars.months import last_day, month_after
from engine.clock.walltime import local_date

CalendarDate = NewType("CalendarDate", date)
AccountingDate = NewType("AccountingDate", date)
EffectiveDate = NewType("EffectiveDate", date)
RecoveryDate = NewType("RecoveryDate", date)


def calendar_date(now: datetime, zone: str) -> CalendarDate:
    return CalendarDate(local_date(now, zone))


def posting_date(effective: date, closed_through: date | None) -> date:
    """Returns the date to post on: the effective date, or the first open day if its period is closed."""
    return effective if closed_through is None or effective > closed_through else closed_through + DAY


@dataclass(frozen=True, slots=True)
class Todays:
    calendar: CalendarDate
    accounting: AccountingDate
    effective: EffectiveDate
    recovery: RecoveryDate | None

    @classmethod
    def at(cls, now: datetime, zone: str, closed_through: date | None) -> Self:
        today = calendar_date(now, zone)
        open_month_end = last_day(*month_after(closed_through, 1)) if closed_through else date.max
        return cls(today, AccountingDate(min(today, open_month_end)), EffectiveDate(today), None)

    def running(self, effective: date) -> Self:
        """Returns these dates as they are for a run of `effective`. A date in the past is also the recovery date."""
        recovery = RecoveryDate(effective) if effective < self.calendar else None
        return replace(self, effective=EffectiveDate(effective), recovery=recovery)
