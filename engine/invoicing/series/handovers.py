"""Numbers that a series has passed and that no invoice here holds."""

from dataclasses import dataclass, replace
from datetime import date
from enum import StrEnum
from typing import Self

from sqlalchemy import ColumnElement, Connection, select

from engine.config.invoicing import Series
from engine.invoicing.numbers import Number
from engine.invoicing.tables import invoice_counters, invoice_handovers

BEFORE_A_RESTORE = "used before a restore, as an operator said"
"""The reason for unlisted numbers that are known to be our own."""


class HandoverKind(StrEnum):
    """Who used a number that a series has passed and that no invoice here holds."""

    OTHER_SYSTEM = "other_system"
    UNLISTED = "unlisted"
    """An operator says the number is used, and the integrator has not said by which document. It may be ours."""
    RECOVERED = "recovered"
    """The integrator has the number from after our backup, and its request has not come again."""
    MISSING = "missing"
    """The number was taken after our backup and never reached the integrator: a gap until an operator voids it."""
    VOID = "void"


@dataclass(frozen=True, slots=True)
class NumberHandover:
    """A range of numbers that a series has passed and no invoice here holds. One whose UUID is known stands alone."""

    series: str
    year: int
    first: int
    last: int
    reason: str
    kind: str
    uuid: str | None = None
    issue_date: date | None = None
    """As the integrator listed it."""
    former_integrator: str | None = None
    """Where it was issued, if its series has moved since."""

    @classmethod
    def of(cls, number: Number, kind: str, reason: str) -> Self:
        """Returns the range that holds only this number."""
        series, year, sequence = number.series, number.year, number.sequence
        return cls(series=series, year=year, first=sequence, last=sequence, reason=reason, kind=kind)

    @property
    def numbers(self) -> str:
        return " to ".join(str(Number(self.series, self.year, each)) for each in sorted({self.first, self.last}))


def last_sequence(connection: Connection, series: str, year: int) -> int:
    """Returns the last sequence that a series has used in a year, and opens the year's counter if it is new."""
    last: int | None = connection.scalar(select(invoice_counters.c.last).where(*counter_of(series, year)))
    if last is None:
        connection.execute(invoice_counters.insert().values(series=series, year=year, last=0))
    return last or 0


def counter_of(series: str, year: int) -> tuple[ColumnElement[bool], ...]:
    return invoice_counters.c.series == series, invoice_counters.c.year == year


def hand_over(connection: Connection, through: Number, whose: HandoverKind, reason: str) -> None:
    """Passes the series over every unused number up to this one. Call it under the series' lock."""
    last = last_sequence(connection, through.series, through.year)
    if through.sequence > last:
        add(connection, replace(NumberHandover.of(through, whose.value, reason), first=last + 1))
        counter = invoice_counters.update().where(*counter_of(through.series, through.year))
        connection.execute(counter.values(last=through.sequence))


def configured_last(settings: Series, year: int) -> int:
    """The former system's last sequence in that year, by `continue_after`, or 0."""
    theirs = Number.parse(settings.continue_after) if settings.continue_after else None
    return theirs.sequence if theirs and theirs.year == year else 0


def last_known(connection: Connection, series: str, settings: Series, year: int) -> int:
    """The last sequence of a year that the series or the former system is known to have used. It writes nothing."""
    used = connection.scalar(select(invoice_counters.c.last).where(*counter_of(series, year))) or 0
    return max(used, configured_last(settings, year))


def hand_over_configured(connection: Connection, series: str, settings: Series, year: int) -> None:
    """Passes over the former system's numbers of that year, by `continue_after`.

    Once the series has issued in that year it does nothing: only an operator then gives numbers up.
    """
    last = configured_last(settings, year)
    if last and not connection.scalar(select(invoice_counters.c.last_issued_at).where(*counter_of(series, year))):
        hand_over(connection, Number(series, year, last), HandoverKind.OTHER_SYSTEM, "continue_after in the config")


def add(connection: Connection, handover: NumberHandover) -> None:
    connection.execute(invoice_handovers.insert(), {name: getattr(handover, name) for name in NumberHandover.__slots__})


def holding_number(connection: Connection, number: Number) -> NumberHandover | None:
    columns = invoice_handovers.c
    query = select(invoice_handovers).where(
        columns.series == number.series, columns.year == number.year, columns.first <= number.sequence
    )
    row = connection.execute(query.order_by(columns.first.desc()).limit(1)).first()
    return NumberHandover(**row._asdict()) if row and row.last >= number.sequence else None


def take_out(connection: Connection, number: Number) -> NumberHandover | None:
    """Removes one number from the range that holds it, and returns that range as it was."""
    if (found := holding_number(connection, number)) is None:
        return None
    columns = invoice_handovers.c
    connection.execute(
        invoice_handovers.delete().where(
            columns.series == found.series, columns.year == found.year, columns.first == found.first
        )
    )
    for first, last in ((found.first, number.sequence - 1), (number.sequence + 1, found.last)):
        if first <= last:
            add(connection, replace(found, first=first, last=last, uuid=None))
    return found


def all_ranges(connection: Connection) -> list[NumberHandover]:
    """Returns every handed-over range in order, with neighbours of one kind and reason joined."""
    ranges: list[NumberHandover] = []
    for row in connection.execute(select(invoice_handovers).order_by(*invoice_handovers.primary_key)):
        first, before = row.first, ranges[-1] if ranges else None
        this = row.series, row.year, row.kind, row.reason
        alike = before and (before.series, before.year, before.kind, before.reason) == this
        if before and alike and before.last + 1 == first:
            first = ranges.pop().first
        ranges.append(
            NumberHandover(
                series=row.series, year=row.year, first=first, last=row.last, reason=row.reason, kind=row.kind
            )
        )
    return ranges
