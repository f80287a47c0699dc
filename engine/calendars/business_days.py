"""A jurisdiction's weekends and holidays."""

from collections.abc import Iterable
from datetime import date, timedelta
from functools import cache, cached_property
from typing import TYPE_CHECKING

from engine.config.anniversary import Jurisdiction
from engine.errors import Refusal
from engine.text import quoted

if TYPE_CHECKING:
    from holidays import HolidayBase

DAY = timedelta(days=1)


class BusinessDays:
    """The days on which one jurisdiction is open for business. Half days are business days."""

    def __init__(self, name: str, jurisdiction: Jurisdiction) -> None:
        self._name = name
        self._code = jurisdiction.holidays
        self._extra = frozenset(jurisdiction.extra_holidays)
        self.why_closed = cache(self._why_closed)

    @cached_property
    def _public(self) -> "HolidayBase":
        import holidays

        if self._code is None:
            return holidays.HolidayBase()
        key = f"jurisdictions.{self._name}.holidays"
        country, _, subdivision = self._code.partition("-")
        if country in ("GB", "UK") and not subdivision:
            raise Refusal(
                "bad_config",
                f"{key}: the United Kingdom's holidays differ by nation. Use GB-ENG, GB-NIR, GB-SCT or GB-WLS.",
                key=key,
            )
        try:
            return holidays.country_holidays(country, subdiv=subdivision or None, language="en_US")
        except NotImplementedError:
            raise Refusal(
                "bad_config",
                f'{key}: no holidays are known for {quoted(self._code)}. Use a code like "TR" or "DE-HE".',
                key=key,
            ) from None

    def _why_closed(self, day: date) -> str | None:
        if day in self._extra:
            return "an extra holiday"
        if holiday := self._public.get(day):
            return f"a holiday ({holiday})"
        return f"a {day:%A}" if self._public.is_weekend(day) else None

    def on_or_after(self, day: date) -> date:
        while self.why_closed(day):
            day += DAY
        return day

    def on_or_before(self, day: date) -> date:
        while self.why_closed(day):
            day -= DAY
        return day

    def holidays(self, years: range) -> Iterable[date]:
        for year in years:
            self._public.get(date(year, 1, 1))  # the library fills in a year when first asked about it
        return sorted({day for day in self._public if day.year in years} | self._extra)
