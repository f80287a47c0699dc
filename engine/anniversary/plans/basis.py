"""The settings that choose a policy's basis: its mortality table and its technical rate of interest."""

from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapSerializer,
    WrapValidator,
    model_validator,
)

from engine.anniversary.plans.life_table import MortalityFile
from engine.anniversary.plans.plan import BadColumn
from engine.anniversary.policy import Policy
from engine.config import describe_fault
from engine.config.anniversary import Rate
from engine.config.section import Section
from engine.text import folded, quoted

_CAN_BE_MATCHED = Policy._fields[: Policy._fields.index("extra")]


class _Generation(Section):
    issued_from: date = date.min
    issued_before: date = date.max

    def covers(self, policy: Policy) -> bool:
        return self.issued_from <= policy.issue_date < self.issued_before


class InterestRule(_Generation):
    rate: Rate


class MortalityRule(_Generation):
    """Each further key is a column, with the value or values that a policy must have in it."""

    model_config = ConfigDict(extra="allow")

    table: MortalityFile

    @model_validator(mode="after")
    def _has_plain_values(self) -> Self:
        for column, wanted in (self.model_extra or {}).items():
            if column in MortalityFile.model_fields.keys() - {"age", "part"}:
                raise ValueError(f'{column} goes with its file, as in table = {{ file = "...", {column} = ... }}')
            if isinstance(wanted, dict):
                raise ValueError(f"{column} takes a value, or a list of values")
        return self

    @cached_property
    def conditions(self) -> dict[str, set[str | Decimal]]:
        return {
            column.lower(): set(map(_likeness, wanted if isinstance(wanted, list) else [wanted]))
            for column, wanted in (self.model_extra or {}).items()
        }

    def matches(self, policy: Policy) -> bool:
        return self.covers(policy) and all(
            _likeness(cell_of(policy, column)) in wanted for column, wanted in self.conditions.items()
        )


def cell_of(policy: Policy, column: str) -> object:
    """A policy's value in one of its file's columns. It is None if that is blank, or if there is no such column."""
    return getattr(policy, column) if column in _CAN_BE_MATCHED else policy.extra.get(column) or None


def _likeness(value: object) -> str | Decimal:
    """Neither case nor the way of writing a number matters."""
    text = "" if value is None else folded(str(value)).strip()
    return Decimal(text) if text.isascii() and text.replace(".", "", 1).isdigit() else text


def _listed(key: str) -> WrapValidator:
    """Lets one value stand for a list of one rule, which every policy matches."""

    def as_rules(given: object, validate: ValidatorFunctionWrapHandler) -> object:
        if isinstance(given, list | tuple):
            if not given:
                raise ValueError("the list is empty")
            return validate(given)
        try:
            return validate([{key: given}])
        except ValidationError as error:  # name the fault by the keys that the config has
            raise ValueError(describe_fault(error.errors()[0] | {"loc": error.errors()[0]["loc"][2:]})) from None

    return WrapValidator(as_rules)


def _briefly(key: str) -> WrapSerializer:
    """Writes the rules as the config does, since a change of them is shown to people."""
    always = {"issued_from": str(date.min), "issued_before": str(date.max)}

    def written(rules: object, dump: Any) -> Any:
        found = [{name: each for name, each in rule.items() if always.get(name) != str(each)} for rule in dump(rules)]
        return found[0][key] if [list(rule) for rule in found] == [[key]] else found

    return WrapSerializer(written)


def _newest_first(rules: tuple[InterestRule, ...]) -> tuple[InterestRule, ...]:
    if len({(rule.issued_from, rule.issued_before) for rule in rules}) < len(rules):
        raise ValueError("two rates are for the same generation")
    return tuple(sorted(rules, key=lambda rule: (date.max - rule.issued_from, rule.issued_before)))


InterestRules = Annotated[tuple[InterestRule, ...], _listed("rate"), AfterValidator(_newest_first), _briefly("rate")]
MortalityRules = Annotated[tuple[MortalityRule, ...], _listed("table"), _briefly("table")]


def interest_of(rules: tuple[InterestRule, ...], policy: Policy) -> Decimal:
    """The rate of the latest generation that had begun when the policy was issued."""
    for rule in rules:
        if rule.issued_from <= policy.issue_date < rule.issued_before:
            return rule.rate
    raise BadColumn("issue_date", f"its product has no interest rate for a policy issued on {policy.issue_date}")


def first_match(rules: tuple[MortalityRule, ...], policy: Policy) -> int:
    """The place of the mortality rule that applies to a policy."""
    for place, rule in enumerate(rules):
        if rule.matches(policy):
            return place
    columns = list(dict.fromkeys(column for rule in rules for column in rule.conditions)) or ["issue_date"]
    has = " and ".join(f"{column} {quoted(cell_of(policy, column) or '')}" for column in columns)
    raise BadColumn(columns[0], f"no mortality rule of its product matches {has}")
