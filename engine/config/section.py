"""What every section of the config is made from."""

from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
)

from engine.clock.recurrence import check_cron
from engine.clock.zones import zone
from engine.errors import Refusal
from engine.money import currency


def checked_by(check: Any) -> AfterValidator:
    def validate(value: str) -> str:
        try:
            check(value)
        except Refusal as refusal:
            raise ValueError(refusal) from None
        return value

    return AfterValidator(validate)


Zone = Annotated[str, checked_by(zone)]
Cron = Annotated[str, checked_by(check_cron)]
CurrencyCode = Annotated[str, checked_by(currency)]
Count = Annotated[int, Field(strict=True, ge=0)]
Name = Annotated[str, Field(min_length=1, max_length=100)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
