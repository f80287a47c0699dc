"""Products, jurisdictions and accounts."""

import re
from datetime import date
from decimal import Decimal
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    model_validator,
)

from engine.config.section import Count, Cron, CurrencyCode, Name, Section, Zone
from engine.text import quoted

BUILT_IN_STEPS = ("lapse", "valuation", "bonus", "tax", "regulatory", "journal", "letter")


class Cycle(StrEnum):
    ANNUAL = "annual"
    MONTHLY = "monthly"

    @property
    def months(self) -> int:
        return 12 if self is Cycle.ANNUAL else 1


class OnArrears(StrEnum):
    PAID_UP = "paid_up"
    LAPSE = "lapse"


class MissingDay(StrEnum):
    LAST_DAY = "last_day"
    NEXT_DAY = "next_day"
    NEXT_BUSINESS_DAY = "next_business_day"


class Roll(StrEnum):
    NONE = "none"
    FOLLOWING = "following"
    MODIFIED_FOLLOWING = "modified_following"
    PRECEDING = "preceding"


class Language(StrEnum):
    TURKISH = "tr"
    ENGLISH = "en"


class DailyInput(StrEnum):
    """What the insurer's other systems send each day."""

    BOOK = "book"
    PAYMENTS = "payments"
    RECEIPTS = "receipts"


class Event(StrEnum):
    LAPSE = "lapse"
    PAID_UP = "paid_up"
    PRIOR_PERIOD = "prior_period"


def _fraction(rate: Decimal) -> Decimal:
    if not 0 <= rate < 1:
        raise ValueError(f"a rate is a fraction from 0 up to 1, so 5% is 0.05; this is {rate}")
    return rate.normalize()


def _steps(steps: tuple[str, ...]) -> tuple[str, ...]:
    for step in steps:
        if step not in BUILT_IN_STEPS and not re.fullmatch(r"[\w.]+:\w+", step):
            raise ValueError(f'{quoted(step)} is neither "module:function" nor one of {", ".join(BUILT_IN_STEPS)}')
    built_in = [step for step in steps if step in BUILT_IN_STEPS]
    if built_in != [step for step in BUILT_IN_STEPS if step in built_in]:
        raise ValueError(f"the built-in steps come once each, in the order {', '.join(BUILT_IN_STEPS)}")
    if not {"valuation", "journal"} <= set(built_in):
        raise ValueError("every chain needs valuation and journal, which keep the ledger tied to the policies")
    names = [*BUILT_IN_STEPS, *(step.partition(":")[2] for step in steps if ":" in step)]
    if len(set(names)) < len(names):
        raise ValueError("a custom step is named after its function, and no two steps may share a name")
    return steps


Rate = Annotated[Decimal, AfterValidator(_fraction)]


class AnniversarySettings(Section):
    schedule: Cron = "5 0 * * *"
    catch_up_days: Annotated[Count, Field(le=3660)] = 7
    max_lapse_share: Annotated[Decimal, Field(ge=0, le=1)] = Decimal("0.25")
    step_timeout_seconds: Annotated[float, Field(gt=0, le=86_400)] = 60
    templates: Path | None = None
    wait_for: tuple[DailyInput, ...] = ()


class TaxBand(Section):
    name: Name
    from_years: Count
    rate: Rate


class Jurisdiction(Section):
    zone: Zone
    holidays: str | None = None
    extra_holidays: tuple[date, ...] = ()
    language: Language | None = None
    company: Name | None = None
    notice_days: Annotated[Count, Field(le=3660)] | None = None
    tax_bands: tuple[TaxBand, ...] = ()

    @model_validator(mode="after")
    def _bands_cover_every_duration(self) -> Self:
        starts = [band.from_years for band in self.tax_bands]
        if starts and (starts[0] != 0 or starts != sorted(set(starts))):
            raise ValueError("tax_bands start at from_years = 0 and rise from there")
        return self


class CalendarRule(Section):
    jurisdiction: str | None = None
    issued_from: date | None = None
    issued_before: date | None = None
    missing_day: MissingDay = MissingDay.LAST_DAY
    roll: Roll = Roll.NONE

    def matches(self, jurisdiction: str, issued: date) -> bool:
        generation = (self.issued_from or date.min) <= issued < (self.issued_before or date.max)
        return generation and self.jurisdiction in (None, jurisdiction)


class Product(Section):
    """The keys that every product has. Its plan adds others, in a subclass."""

    plan: str
    currency: CurrencyCode
    cycle: Cycle = Cycle.ANNUAL
    grace_days: Annotated[Count, Field(le=3660)] = 30
    on_arrears: OnArrears = OnArrears.PAID_UP
    level_premiums: bool = False
    steps: Annotated[tuple[str, ...], AfterValidator(_steps)] = BUILT_IN_STEPS
    calendar: tuple[CalendarRule, ...] = ()


class OwnProduct(Product):
    """A product whose plan is the user's own class. That class checks its other keys, once it is loaded."""

    model_config = ConfigDict(extra="allow")


class Regulatory(Section):
    events: tuple[Event, ...] = tuple(Event)
    large_payout: dict[CurrencyCode, Annotated[Decimal, Field(ge=0)]] = {}
    age_limit: Count | None = None


class Accounts(Section):
    reserve: Name = "reserve"
    reserve_movement: Name = "reserve_movement"
    bonus_cost: Name = "bonus_cost"
    reserve_release: Name = "reserve_release"
    benefits: Name = "benefits"
    benefits_payable: Name = "benefits_payable"
    tax_payable: Name = "tax_payable"

    @model_validator(mode="after")
    def _reserve_stands_alone(self) -> Self:
        if list(self.model_dump().values()).count(self.reserve) > 1:
            raise ValueError("the reserve needs an account of its own, or it cannot be tied to the policies")
        return self
