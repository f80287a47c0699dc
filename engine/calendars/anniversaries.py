"""The dates on which policies' anniversaries take effect, under each product's calendar rules."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from engine import jsontext
from engine.calendars.business_days import DAY, BusinessDays
from engine.calendars.months import last_day, month_after, whole_months
from engine.config import Config
from engine.config.anniversary import CalendarRule, Cycle, MissingDay, Roll
from engine.errors import Refusal
from engine.text import quoted

# No rule moves a date further than this, short of a month of holidays.
_REACH_MONTHS = 2


def day_key(cycle: Cycle, month: int, day: int) -> int:
    """Returns the number that groups policies by anniversary day: 229 for 29 February, or 29 on a monthly cycle.

    Policies with one key share their nominal dates, whatever the rules.
    """
    return month * 100 + day if cycle is Cycle.ANNUAL else day


class Convention:
    """One calendar rule over one jurisdiction's business days."""

    def __init__(self, position: int, rule: CalendarRule, days: BusinessDays) -> None:
        self.position, self.rule, self.days = position, rule, days
        self._placed: dict[tuple[int, int, int], date] = {}

    def place(self, year: int, month: int, day: int) -> date:
        """Returns the effective date for a nominal one, after the rules for missing days and for rolling."""
        nominal = year, month, day
        if (placed := self._placed.get(nominal)) is None:
            placed = self._placed[nominal] = self._rolled(self.existing(year, month, day))
        return placed

    def existing(self, year: int, month: int, day: int) -> date:
        """Returns that date, or the one that the rule puts in its place if the month has no such day."""
        end = last_day(year, month)
        if day <= end.day:
            return date(year, month, day)
        match self.rule.missing_day:
            case MissingDay.LAST_DAY:
                return end
            case MissingDay.NEXT_DAY:
                return end + DAY
            case MissingDay.NEXT_BUSINESS_DAY:
                return self.days.on_or_after(end + DAY)

    def _rolled(self, day: date) -> date:
        match self.rule.roll:
            case Roll.NONE:
                return day
            case Roll.FOLLOWING:
                return self.days.on_or_after(day)
            case Roll.PRECEDING:
                return self.days.on_or_before(day)
            case Roll.MODIFIED_FOLLOWING:
                later = self.days.on_or_after(day)
                return later if later.month == day.month else self.days.on_or_before(day)


class Override(NamedTuple):
    """A change to the calendar rule of one contract: its `missing_day`, its `roll`, or both."""

    since: date
    changes: dict[str, MissingDay | Roll]


def read_overrides(own_calendar: str | None) -> list[Override]:
    """Reads the overrides that are stored with a policy, earliest first."""
    kinds: dict[str, type[MissingDay | Roll]] = {"missing_day": MissingDay, "roll": Roll}
    return [
        Override(date.fromisoformat(since), {name: kinds[name](text) for name, text in changes.items()})
        for since, changes in jsontext.loads(own_calendar or "[]")
    ]


def with_override(own_calendar: str | None, new: Override) -> str:
    """Adds an override to those that are stored with a policy."""
    overrides = sorted([*read_overrides(own_calendar), new], key=lambda each: each.since)
    return jsontext.dumps([list(each) for each in overrides])


class Schedule:
    """The anniversaries of every policy with one product, jurisdiction and issue date."""

    __slots__ = ("_convention", "_dates", "_last_asked", "_overrides", "cycle_months", "issued")

    def __init__(
        self, issued: date, cycle_months: int, convention: Convention, overrides: Sequence[Override] = ()
    ) -> None:
        self.issued, self.cycle_months, self._convention, self._overrides = issued, cycle_months, convention, overrides
        self._dates: dict[int, date] = {}
        self._last_asked = date.min, 0  # a run or an import asks about one day for policy after policy

    def effective_date(self, number: int) -> date:
        if (day := self._dates.get(number)) is None:
            day = self._dates[number] = self._convention_of(number)[0].place(*self._nominal(number))
        return day

    def first_after(self, day: date) -> int:
        """Returns the number of the first anniversary that takes effect after `day`, counting from 1."""
        asked, number = self._last_asked
        if asked != day:
            number = max(1, (whole_months(self.issued, day) - _REACH_MONTHS) // self.cycle_months)
            while self.effective_date(number) <= day:
                number += 1
            self._last_asked = day, number
        return number

    def number_on(self, day: date) -> int | None:
        number = self.first_after(day) - 1
        return number if number and self.effective_date(number) == day else None

    def explain(self, number: int) -> str:
        convention, override = self._convention_of(number)
        whose = (
            f"this contract's own rule from {override.since}" if override else f"calendar rule {convention.position}"
        )
        name = f"{whose} (missing_day = {convention.rule.missing_day}, roll = {convention.rule.roll})"
        return f"{name}: {self.moves(number) or 'it falls on the day of issue, unmoved'}"

    def moves(self, number: int) -> str:
        """Says why an anniversary is not on its nominal date, or returns "" if it is."""
        convention, _ = self._convention_of(number)
        rule, (year, month, _) = convention.rule, self._nominal(number)
        existing, effective = convention.existing(year, month, self.issued.day), self.effective_date(number)
        reasons = []
        if (existing.month, existing.day) != (month, self.issued.day):
            reasons.append(f"{year}-{month:02} has no day {self.issued.day}, so {rule.missing_day} gives {existing}")
        if effective != existing:
            reasons.append(f"{existing} is {convention.days.why_closed(existing)}, so {rule.roll} gives {effective}")
        return "; ".join(reasons)

    def _nominal(self, number: int) -> tuple[int, int, int]:
        # Always from the issue date: counting from the last anniversary would drift after a short month.
        return *month_after(self.issued, number * self.cycle_months), self.issued.day

    def _convention_of(self, number: int) -> tuple[Convention, Override | None]:
        """An override applies to each anniversary that would otherwise take effect on or after its date."""
        convention, applied = self._convention, None
        for override in self._overrides:
            if convention.place(*self._nominal(number)) >= override.since:
                rule = convention.rule.model_copy(update=override.changes)
                convention, applied = Convention(convention.position, rule, convention.days), override
        return convention, applied


class AnniversaryCalendar:
    def __init__(self, config: Config) -> None:
        self._products = config.products
        self.business_days = {name: BusinessDays(name, place) for name, place in config.jurisdictions.items()}
        self._conventions = {
            (product_name, place): [
                Convention(position, rule, days)
                for position, rule in enumerate(product.calendar, 1)
                if rule.jurisdiction in (None, place)
            ]
            for product_name, product in config.products.items()
            for place, days in self.business_days.items()
        }
        self._schedules: dict[tuple[str, str, date, str | None], Schedule] = {}

    def schedule(self, product: str, jurisdiction: str, issued: date, own_calendar: str | None = None) -> Schedule:
        generation = product, jurisdiction, issued, own_calendar
        if generation not in self._schedules:
            convention, months = self._convention(product, jurisdiction, issued), self._products[product].cycle.months
            self._schedules[generation] = Schedule(issued, months, convention, read_overrides(own_calendar))
        return self._schedules[generation]

    def _convention(self, product: str, jurisdiction: str, issued: date) -> Convention:
        for kind, name, known in (
            ("product", product, self._products),
            ("jurisdiction", jurisdiction, self.business_days),
        ):
            if name not in known:
                raise Refusal(
                    "bad_config", f"the config has no {kind} {quoted(name)}; it has {', '.join(known) or 'none'}"
                )
        for convention in self._conventions[product, jurisdiction]:
            if convention.rule.matches(jurisdiction, issued):
                return convention
        raise Refusal(
            "no_calendar_rule",
            f"no calendar rule covers a policy issued on {issued} in {jurisdiction}; "
            f"add one under [[products.{product}.calendar]]",
            product=product,
            jurisdiction=jurisdiction,
        )

    def day_keys(self, day: date) -> list[int]:
        """Returns the `day_key` of every policy that may have an anniversary effective on `day`, overrides apart."""
        months = [month_after(day, offset) for offset in range(-_REACH_MONTHS, _REACH_MONTHS + 1)]
        return sorted(
            {
                day_key(self._products[product].cycle, month, nominal_day)
                for (product, _), conventions in self._conventions.items()
                for convention in conventions
                for year, month in months
                for nominal_day in range(1, 32)
                if convention.place(year, month, nominal_day) == day
            }
        )
