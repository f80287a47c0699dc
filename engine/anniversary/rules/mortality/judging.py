"""Making a life table of a published file, once its content and its axes show that it is one."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise
from statistics import median

from engine.anniversary.plans.life_table import LifeTable, TableValues
from engine.anniversary.rules.mortality.published import Published, PublishedTable
from engine.anniversary.rules.mortality.rates import Source, as_rates
from engine.errors import Refusal
from engine.text import printable, quoted

_OF_DEATHS = re.compile(r"mortality|cso|group life|life table|adb", re.IGNORECASE)
_NOT_OF_DEATHS = re.compile(r"improvement|projection|scale|factor", re.IGNORECASE)
# The Society files a few such tables under mortality, so their names must tell.
_MISFILED = re.compile(r"\b(factors|remarriage)\b", re.IGNORECASE)
# How British tables say that a select rate stands in the row of the age attained, and not of the age at issue.
_BY_AGE_ATTAINED = re.compile(r"\[x ?- ?t\] ?\+ ?t")
_ANOTHER = "Use a table of mortality rates by single years of age."


def life_table(source: Source, found: Published) -> LifeTable:
    if found.content and (not _OF_DEATHS.search(found.content) or _NOT_OF_DEATHS.search(found.content)):
        raise source.refusal(f"is a table of {quoted(found.content)}, and not of mortality. {_ANOTHER}")
    if _MISFILED.search(found.name):
        raise source.refusal(f"is called {quoted(found.name)}, so its numbers are not rates of death. {_ANOTHER}")
    parts, chosen = found.parts, source.named.part
    if not parts or (chosen or 0) > len(parts):
        raise source.refusal(f"has {len(parts)} tables, so no part {chosen}." if parts else "has no rates.")
    if chosen or len(parts) == 1:
        return LifeTable(_by_age(source, parts[(chosen or 1) - 1]))
    if all(map(_is_select, parts[:-1])) and all(
        len(place) == 1 or _is_select(parts[-1]) for place, _ in parts[-1].cells
    ):
        return _select_and_ultimate(source, parts[:-1], _by_age(source, parts[-1]))
    if _has_one_select_year(parts):
        return _select_and_ultimate(source, parts[:1], _by_age(source, parts[1]))
    raise _choose_a_part(source, parts)


def _has_one_select_year(parts: Sequence[PublishedTable]) -> bool:
    """Such a file has no axis for duration. Its descriptions tell, and its ultimate rates start a year later."""
    if len(parts) != 2 or not all(len(part.axes) == 1 and part.cells for part in parts):
        return False
    select, ultimate = parts
    is_described = "Select Age" in select.description and "Ultimate Age" in ultimate.description
    return is_described and min(ultimate.cells)[0][0] == min(select.cells)[0][0] + 1


def _is_select(part: PublishedTable) -> bool:
    """Whether its axes are age and duration. Some published files misspell the second."""
    return len(part.axes) == 2 and _is_age(part.axes[0]) and part.axes[1].lower().startswith("du")


def _is_age(axis: str) -> bool:
    return not axis or re.search(r"(?<![a-z])age\b", axis.lower()) is not None or axis.endswith("Age")


def _by_age(source: Source, part: PublishedTable) -> dict[int, Decimal]:
    """The rates of a table that depend on age alone. A duration with one value, as an ultimate table has, is none."""
    has_one_duration = _is_select(part) and len({place[1:] for place, _ in part.cells}) == 1
    if not has_one_duration and (
        part.axes[1:] or not all(map(_is_age, part.axes)) or any(len(place) != 1 for place, _ in part.cells)
    ):
        lacks = ", with no ultimate rates to follow them" if _is_select(part) else ""
        raise source.refusal(
            f"has its numbers by {printable(' and '.join(part.axes)) or 'several axes'}{lacks}. {_ANOTHER}"
        )
    _check_scaling(source, part)
    ages = sorted({place[0] for place, _ in part.cells})
    if ages[1:] and (step := median(later - age for age, later in pairwise(ages))) > 1:
        raise source.refusal(f"is abridged: it has one number for every {step:g} years of age. {_ANOTHER}")
    return as_rates(source, ((place[0], number) for place, number in part.cells))


def _check_scaling(source: Source, part: PublishedTable) -> None:
    if part.scaling.strip(" 0.") and source.named.values is not TableValues.PER_THOUSAND:
        advice = f"If its numbers are rates per thousand, name it as {source.named_with(values='per_thousand')}."
        raise source.refusal(f"has a scaling factor of {quoted(part.scaling)}. {advice}")


def _select_and_ultimate(source: Source, parts: Sequence[PublishedTable], ultimate: dict[int, Decimal]) -> LifeTable:
    by_duration = defaultdict(list)
    for part in parts:
        _check_scaling(source, part)
        for (age, *duration), number in part.cells:
            by_duration[duration[0] if duration else 1].append((age, number))
    first = min(1, *by_duration) if by_duration else 1  # most count the first policy year as 1, and some as 0
    is_by_age_attained = any(_BY_AGE_ATTAINED.search(part.description) for part in parts)
    select = {
        (age - (duration - first if is_by_age_attained else 0), duration - first): rate
        for duration, numbers in by_duration.items()
        for age, rate in as_rates(source, numbers).items()
    }
    table = LifeTable(ultimate, select, max(by_duration, default=0) + 1 - first)
    shifted = replace(table, ultimate={age + table.select_years: rate for age, rate in ultimate.items()})
    has_same_rows = ultimate.keys() == {age for age, _ in select}
    if source.named.ultimate_by is None and has_same_rows and _leap(table) > 3 and 0.9 < _leap(shifted) < 1.5:
        raise source.refusal(
            "seems to list its ultimate rates by age at issue: read by age, they leap where the select rates end. "
            f'If so, name it as {source.named_with(ultimate_by="issue_age")}; if not, give "age" there.'
        )
    return shifted if source.named.ultimate_by == "issue_age" else table


def _leap(table: LifeTable) -> float:
    """By how much a rate is multiplied, as a rule, from the last select year to the next."""
    last = table.select_years - 1
    pairs = ((table.rate(age, last + 1), rate) for (age, year), rate in table.select.items() if year == last)
    return median([float(following / rate) for following, rate in pairs if following and rate] or [1])


def _choose_a_part(source: Source, parts: Sequence[PublishedTable]) -> Refusal:
    """Offers those of a file's tables that would be read."""
    offers, fault = [], None
    for number, part in enumerate(parts, 1):
        try:
            rates = _by_age(source, part)
        except Refusal as refusal:
            fault = refusal
            continue
        if len(rates) > 2:  # an abridged table has its first two ages apart
            about = f"ages {min(rates)} to {max(rates)}: {printable(part.description.strip())[:150]}"
            offers.append(f"\n  {source.named_with(part=number)} for {about}")
    if fault and not offers:
        return fault
    return source.refusal(f"holds {len(parts)} tables. Name one of them:{''.join(offers) or ' add part = 1 or more.'}")
