"""Checking that a file's numbers are chances of dying, and advising on a file that will not do as it is named."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from engine.anniversary.plans.life_table import MortalityFile, TableValues
from engine.errors import Refusal

_ADD_WHAT_THEY_ARE = {
    TableValues.PER_THOUSAND: "If they are rates per thousand",
    TableValues.SURVIVORS: "If they are the numbers alive at each age",
}


@dataclass(frozen=True, slots=True)
class Source:
    """A mortality file that is being read."""

    path: Path
    named: MortalityFile

    def refusal(self, cause: str, code: str = "bad_table") -> Refusal:
        return Refusal(code, f"{self.path} {cause}", path=self.path)

    def named_with(self, **keys: object) -> str:
        """How the config would name the file with these further keys."""
        return str(self.named.model_copy(update=keys))


def as_rates(source: Source, numbers: Iterable[tuple[int, Decimal]]) -> dict[int, Decimal]:
    """Turns a column of numbers by age into chances of dying, as the config says to."""
    by_age: dict[int, Decimal] = {}
    for age, number in numbers:
        if by_age.setdefault(age, number) is not number:
            raise source.refusal(f"has age {age} twice. Keep one table in a file, with one row for each age.")
    by_age, kind = dict(sorted(by_age.items())), source.named.values
    rates = _converted(by_age, kind)
    if (wrong := _first_wrong(rates)) is not None:
        advice = "Check the file."
        likely = TableValues.SURVIVORS if by_age[max(by_age)] < by_age[min(by_age)] / 2 else TableValues.PER_THOUSAND
        if kind is TableValues.RATES and _first_wrong(_converted(by_age, likely)) is None:
            advice = f"{_ADD_WHAT_THEY_ARE[likely]}, name the file as {source.named_with(values=likely)}."
        problem = "is followed by more" if kind is TableValues.SURVIVORS else "is not a probability"
        raise source.refusal(f"has {by_age[wrong]:f} at age {wrong}, which {problem}. {advice}")
    if not rates:
        raise source.refusal("has no rates.", "empty_file")
    return {age: rate.normalize() for age, rate in rates.items()}


def _converted(by_age: dict[int, Decimal], kind: TableValues) -> dict[int, Decimal]:
    if kind is TableValues.SURVIVORS:
        return {age: 1 - by_age[age + 1] / alive for age, alive in by_age.items() if alive and age + 1 in by_age}
    return {age: number / 1000 for age, number in by_age.items()} if kind is TableValues.PER_THOUSAND else by_age


def _first_wrong(rates: dict[int, Decimal]) -> int | None:
    return next((age for age, rate in rates.items() if not 0 <= rate <= 1), None)
