"""Pointing out a night that is far from comparable nights.

A night is all the runs of one effective date that were not limited to some policies. Comparable ones are earlier nights
with work, on the same weekday or day of the month, since business-day rules and monthly cycles pile work on those. With
too few of them, any earlier night will do. A night is odd if a figure is twice the highest of theirs, or half the
lowest.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from decimal import Decimal
from statistics import median
from typing import NamedTuple

from sqlalchemy import Connection, select

from engine.logbook.runs import PastRun, RunOutcome, of_kinds, read_runs, run_history
from engine.progress import WorkKind
from engine.store.database import Database
from engine.text import duration

_LOOK_BACK = timedelta(days=95)
_ENOUGH_NIGHTS = 4
_FACTOR = 2
# Below these, chance alone doubles a figure.
_ENOUGH_POLICIES, _ENOUGH_LAPSES, _ENOUGH_SECONDS = 20, 5, 10


@dataclass(slots=True)
class Night:
    day: date
    done: int = 0
    lapsed: int = 0
    seconds: float = 0
    money: defaultdict[str, Decimal] = field(default_factory=lambda: defaultdict(Decimal))
    is_over: bool = True


def nights(db: Database, connection: Connection, first: date, last: date) -> dict[date, Night]:
    """The nights of these dates that have been run. Where a date was reversed whole, only what has run since counts."""
    query = select(run_history).where(
        run_history.c.effective_date.between(first, last),
        of_kinds([WorkKind.RUN, WorkKind.REVERSAL]),
        run_history.c.subject.is_(None),
    )
    found: dict[date, Night] = {}
    for run in read_runs(db, connection.execute(query.order_by(run_history.c.id)).all()):
        assert run.effective_date
        if run.kind is WorkKind.REVERSAL:
            if run.outcome is RunOutcome.FINISHED:
                found.pop(run.effective_date, None)
            continue
        night = found.setdefault(run.effective_date, Night(run.effective_date))
        night.done += run.counts["done"]
        night.lapsed += run.counts["lapsed"]
        night.seconds = max(night.seconds, run.seconds)
        night.is_over = run.outcome is RunOutcome.FINISHED
        for code, amount in run.money.items():
            night.money[code] += amount
    return found


def oddities(db: Database, connection: Connection, days: Sequence[date]) -> dict[date, list[str]]:
    """How each of these nights differs from comparable ones, for those that do."""
    known = nights(db, connection, min(days) - _LOOK_BACK, max(days)) if days else {}
    found = {day: list(_differences(known[day], _comparable(day, known))) for day in set(days) & known.keys()}
    return {day: said for day, said in found.items() if said}


class RecentNight(NamedTuple):
    day: date
    done: int
    odd: Sequence[str]


def recent_nights(db: Database, last: date, count: int) -> list[RecentNight]:
    """Each of so many dates up to `last`, whether or not it has been run."""
    days = [last - timedelta(days=back) for back in reversed(range(count))]
    with db.reading() as connection:
        ran, odd = nights(db, connection, days[0], last), oddities(db, connection, days)
    return [RecentNight(day, ran[day].done if day in ran else 0, odd.get(day, ())) for day in days]


def with_oddities(db: Database, connection: Connection, runs: Sequence[PastRun]) -> list[PastRun]:
    def night_of(run: PastRun) -> date | None:
        return run.effective_date if run.kind is WorkKind.RUN and run.subject is None else None

    odd = oddities(db, connection, [day for run in runs if (day := night_of(run))])
    return [replace(run, odd=odd.get(night_of(run) or date.min, ())) for run in runs]


def _comparable(day: date, known: dict[date, Night]) -> list[Night]:
    earlier = [each for each in known.values() if day - _LOOK_BACK <= each.day < day and each.is_over]
    alike = [each for each in earlier if each.day.weekday() == day.weekday() or each.day.day == day.day]
    others = alike if len(alike) >= _ENOUGH_NIGHTS else earlier
    return others if sum(bool(each.done) for each in others) >= _ENOUGH_NIGHTS else []


def _differences(night: Night, others: list[Night]) -> Iterator[str]:
    if not (others and night.is_over):
        return
    worked = [each for each in others if each.done]
    times, counts = [each.seconds for each in worked], [each.done for each in others]
    if night.seconds > max(_FACTOR * max(times), _ENOUGH_SECONDS + max(times)):
        yield f"it took {duration(night.seconds)}, against a usual {duration(median(times))}"
    # Nothing at all is what a holiday has.
    if night.done and max(night.done, min(counts)) >= _ENOUGH_POLICIES and _is_far(night.done, counts):
        yield f"it did {night.done:,} policies, against a usual {round(median(counts)):,}"
    shares = [each.lapsed / each.done for each in worked]
    if night.lapsed >= _ENOUGH_LAPSES and (share := night.lapsed / night.done) > _FACTOR * max(shares):
        yield f"{share:.1%} lapsed, against a usual {median(shares):.1%}"
    large = [each for each in worked if each.done >= _ENOUGH_POLICIES]
    if night.done >= _ENOUGH_POLICIES and len(large) >= _ENOUGH_NIGHTS:
        for code, amount in sorted(night.money.items()):
            usual = [float(each.money.get(code, 0)) / each.done for each in large]
            if all(usual) and _is_far(ours := float(amount) / night.done, usual):
                yield f"it posted {ours:,.0f} {code} a policy, against a usual {median(usual):,.0f}"


def _is_far(figure: float, others: Sequence[float]) -> bool:
    return not min(others) / _FACTOR <= figure <= max(others) * _FACTOR
