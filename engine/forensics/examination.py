"""Finds the rows of another application's table that are overdue, or due by one clock only. It only reads."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import select

from engine.clock.walltime import resolve
from engine.clock.zones import zone
from engine.errors import option_flag
from engine.forensics.doctor import Diagnosis, host_zone, side_by_side, skewed
from engine.forensics.target import Address, ColumnKind, Target, open_target, read_value
from engine.text import counted, duration

ROWS_SHOWN = 50
_SAMPLED_ROWS = 10_000
# No zone is further from UTC than this, nor is any stored offset.
_WIDEST_OFFSET = timedelta(hours=15)


@dataclass(frozen=True, slots=True)
class Disputed:
    """A row whose wall time is due if read as local time but not as UTC, or the other way round.

    Minutes are until it is due, so those at or below zero are due.
    """

    key: str
    stored: str
    due_by_local: bool
    due_by_utc: bool
    minutes_by_local: int
    minutes_by_utc: int


@dataclass(frozen=True, slots=True)
class Overdue:
    """A row that is past its time by both the local clock and UTC."""

    key: str
    stored: str
    minutes_late: int


@dataclass(frozen=True, slots=True)
class Examination:
    host_utc_now: datetime
    host_zone: str
    db_utc_now: datetime
    db_local_now: datetime
    zone: str
    session_zone: str
    server_zone: str
    skew_seconds: float
    columns: dict[str, str]
    disputed_count: int
    disputed: list[Disputed]
    overdue_count: int
    overdue: list[Overdue]
    findings: list[Diagnosis]


def examine(address: Address, zone_name: str) -> Examination:
    place = zone(zone_name)
    with open_target(address) as target:
        now, host_now = side_by_side(target.utc_now)
        kinds = {column.name: (column, holds) for column in target.table.c if (holds := target.what_it_holds(column))}
        columns = {name: f"{target.type_name(column)}: {holds}" for name, (column, holds) in kinds.items()}
        disputed = [] if target.holds is ColumnKind.INSTANT else list(_disputed(target, zone_name, now))
        forms = _text_forms(target) if target.holds is ColumnKind.TEXT else Counter[str]()
        overdue_count, overdue = _overdue(target, zone_name, now)
        skew = (host_now - now).total_seconds()
        findings = [
            *(_never_went(overdue_count, overdue) if address.only else ()),
            *_due_by_one_clock(address, zone_name, disputed),
            *_column_faults(target, zone_name, {name: holds for name, (_, holds) in kinds.items()}, forms),
            *skewed(skew),
        ]
    clocks = host_now, host_zone(), now, now.astimezone(place), zone_name, target.session_zone, target.server_zone
    return Examination(
        *clocks, round(skew, 3), columns, len(disputed), disputed[:ROWS_SHOWN], overdue_count, overdue, findings
    )


def _disputed(target: Target, zone_name: str, now: datetime) -> Iterator[Disputed]:
    naive_now = now.replace(tzinfo=None)
    near = target.around(naive_now - _WIDEST_OFFSET, naive_now + _WIDEST_OFFSET)
    query = (
        select(target.key.label("key"), target.stored.label("stored")).where(*near).order_by(target.column, target.key)
    )
    for key, stored in target.connection.execute(query, execution_options={"yield_per": 5000}):
        wall = read_value(stored)
        if wall and not wall.tzinfo and (firing := resolve(wall, zone_name)):
            by_local, by_utc = firing.instant - now, wall.replace(tzinfo=UTC) - now
            if (by_local <= timedelta()) != (by_utc <= timedelta()):
                # Whole minutes as a clock face shows them: 09:00 at 06:02 and some seconds is 178 away.
                minutes = (-(-wait // timedelta(minutes=1)) for wait in (by_local, by_utc))
                yield Disputed(str(key), str(wall), by_local <= timedelta(), by_utc <= timedelta(), *minutes)


def _overdue(target: Target, zone_name: str, now: datetime) -> tuple[int, list[Overdue]]:
    """Counts the overdue rows, however old, and returns the count with some of them.

    With `only` to say which rows have not gone, the oldest matter most. Without it most have gone, so the newest do.
    """
    latest = now + _WIDEST_OFFSET
    past = target.around(None, latest if target.holds is ColumnKind.INSTANT else latest.replace(tzinfo=None))
    order = (target.column, target.key) if target.only else (target.column.desc(), target.key.desc())
    query = select(target.key.label("key"), target.stored.label("stored")).where(*past).order_by(*order)
    count, shown = 0, []
    for key, stored in target.connection.execute(query, execution_options={"yield_per": 5000}):
        if (moment := read_value(stored)) is None:
            continue
        due_at = as_utc = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        is_wall_time = not moment.tzinfo and target.holds is not ColumnKind.INSTANT
        if (
            is_wall_time
            and (count < ROWS_SHOWN or now - as_utc < _WIDEST_OFFSET)
            and (firing := resolve(moment, zone_name))
        ):
            due_at = firing.instant
        if max(due_at, as_utc) <= now:
            count += 1
            if count <= ROWS_SHOWN:
                shown.append(Overdue(str(key), str(moment), (now - due_at) // timedelta(minutes=1)))
    return count, shown


def _never_went(count: int, overdue: list[Overdue]) -> Iterator[Diagnosis]:
    if overdue:
        oldest = overdue[0]
        summary = (
            f"{counted(count, 'row')} overdue by both clocks. The oldest, row {oldest.key}, holds {oldest.stored} "
            f"and is {duration(60 * oldest.minutes_late)} late."
        )
        remedy = "Check that the worker runs, and that it selects all that is due: a window never returns to a row."
        yield Diagnosis("overdue", summary, remedy)


def _text_forms(target: Target) -> Counter[str]:
    def form(value: object) -> str:
        if (moment := read_value(value)) is None:
            return "a number" if isinstance(value, int | float) else "no time at all"
        return f"{'an offset' if moment.tzinfo else 'no zone'} and {'a T' if 'T' in str(value) else 'a space'}"

    latest = select(target.stored).where(target.column.is_not(None), *target.only).order_by(target.key.desc())
    return Counter(map(form, target.connection.scalars(latest.limit(_SAMPLED_ROWS))))


def _due_by_one_clock(address: Address, zone_name: str, disputed: list[Disputed]) -> Iterator[Diagnosis]:
    if not disputed:
        return
    row = disputed[-1]
    due, waiting, early = (
        (zone_name, "UTC", row.minutes_by_utc) if row.due_by_local else ("UTC", zone_name, row.minutes_by_local)
    )
    summary = (
        f"{counted(len(disputed), 'row')} due by one clock only. Row {row.key} holds "
        f"{row.stored}: it is due by the {due} "
        f"clock, and {early} minutes early by the {waiting} clock. A worker that compares it with UTC takes it "
        f"{abs(row.minutes_by_utc - row.minutes_by_local)} minutes {'late' if row.due_by_local else 'early'}."
    )
    repair = f"vade clock repair {option_flag('from_zone')} {zone_name}"
    remedy = f"Have the writer store UTC, then convert the old rows once with `{repair}`."
    yield Diagnosis("due_by_one_clock", summary, remedy)
    summary = (
        "A five-minute selection window could miss such a row for good: when it is really "
        "due it is outside the window, "
        "and if the worker is down, slow or switched to the other clock in the five minutes when "
        "it is inside, it never is again."
    )
    yield Diagnosis(
        "selection_window", summary, f"Select on `{address.column} <= now` and a status, never on a window."
    )


def _column_faults(
    target: Target, zone_name: str, kinds: dict[str, ColumnKind], forms: Counter[str]
) -> Iterator[Diagnosis]:
    name = target.column.name
    zoneless = target.holds is ColumnKind.WALL_TIME or any(form.startswith("no zone") for form in forms)
    if zoneless and zone_name not in ("UTC", "Etc/UTC"):
        summary = f"{name} stores no zone, so its writer and its readers can each take it for a different instant."
        yield Diagnosis("zoneless_column", summary, "Store UTC instants, with the IANA zone in a column beside them.")
    if {ColumnKind.WALL_TIME, ColumnKind.INSTANT} <= set(kinds.values()):
        listed = "; ".join(f"{column} holds {holds}" for column, holds in kinds.items())
        summary = f"The table has mixed column types: {listed}. Comparing them goes by each session's zone."
        yield Diagnosis(
            "mixed_types", summary, "Give them all the type that holds instants, and pin every session to UTC."
        )
    if len(forms) > 1:
        listed = ", ".join(f"{count:,} with {form}" for form, count in forms.most_common())
        yield Diagnosis(
            "mixed_types",
            f"{name} has mixed spellings, which do not sort as times: {listed}.",
            "Write one form, in UTC.",
        )
    if zoneless and not any(word in target.session_zone for word in ("UTC", "+00:00", "GMT")):
        summary = (
            f"A session there starts in {target.session_zone}, so now() compared with {name} is that zone's wall time."
        )
        yield Diagnosis(
            "session_zone", summary, "Set the session's zone to UTC on every pooled connection as it opens."
        )
