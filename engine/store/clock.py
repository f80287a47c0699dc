"""The one clock, which is the database's, and the checks that keep a wrong one from dating anything."""

import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Column, Connection, Integer, Table, select
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from engine.clock.walltime import utc_text
from engine.errors import Unavailable, option_flag
from engine.store.columns import Instant, metadata
from engine.text import duration

TOLERANCE = timedelta(minutes=5)
"""The most that two clocks may differ and still agree, and that one may move at once without having leapt."""

GUARD_OPTION = "clock_guard"
"""The execution option of a connection whose readings of the clock are checked."""

# Unlike the ordinary monotonic clock, this one goes on while a laptop sleeps.
_STEADY_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)

# One row. `latest` is the latest trusted reading. The leap's two ends are set until an operator accepts the clock.
clock_state = Table(
    "clock_state",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("latest", Instant),
    Column("leap_from", Instant),
    Column("leap_to", Instant),
    Column("accepted_at", Instant),
)


class _Clock(FunctionElement[datetime]):
    type = Instant()
    inherit_cache = True


@compiles(_Clock, "sqlite")
def _sqlite_clock(*_: object, **__: object) -> str:
    return "strftime('%Y-%m-%d %H:%M:%f000', 'now')"


@compiles(_Clock, "postgresql")
def _postgresql_clock(*_: object, **__: object) -> str:
    return "clock_timestamp()"


NOW = _Clock()
"""The clock inside a statement, read afresh and not as of the transaction's start.

Nothing checks this reading. A statement that dates something by it returns it with HELD, for `ClockGuard.check`.
Store a time that later work waits for from `now` instead: a wrong one would hold that work up until then.
"""
HELD = select(clock_state.c.leap_to.is_not(None)).scalar_subquery()
"""True while a leap of the clock waits for an operator."""
_READ_CLOCK = select(NOW, HELD)


class WrongClock(Unavailable):
    """The clock cannot be trusted just now, so nothing may be dated by it."""


class HostClocks(NamedTuple):
    """This host's two clocks at one moment, in seconds."""

    wall: float
    steady: float


@dataclass(frozen=True, slots=True)
class Leap:
    """A jump of the clock, from what it should have read to what it did."""

    expected: datetime
    found: datetime


def now(connection: Connection) -> datetime:
    """The database's time. In a dated transaction, a reading that cannot be trusted raises WrongClock."""
    instant: datetime
    instant, held = connection.execute(_READ_CLOCK).one()
    if guard := connection.get_execution_options().get(GUARD_OPTION):
        guard.check(instant, held=held)
    return instant


class ClockGuard:
    """Checks each reading of the database's clock against the host's clocks."""

    def __init__(self, database_name: str) -> None:
        self.database_name = database_name
        self.watches_for_leaps = False
        """Whether to look for leaps. An engine sets it, since it runs long enough to see one and tell the database."""
        self.leap: Leap | None = None
        self._last_trusted: tuple[datetime, HostClocks] | None = None

    def host_clocks(self) -> HostClocks:
        return HostClocks(time.time(), time.clock_gettime(_STEADY_CLOCK))

    def check(self, instant: datetime, *, held: bool) -> None:
        """Raises WrongClock unless `instant`, which has just been read, may date something."""
        if disagreement := self.disagreement(instant):
            raise WrongClock(f"{disagreement} Nothing is dated until they agree; see `vade doctor`.")
        self.look_for_leap(instant)
        if held or self.leap:
            raise WrongClock(
                f"The clock has leapt, and reads {utc_text(instant)}. Nothing is dated until it is right and you "
                f"have said so, with `vade clock accept {option_flag('reason')} R`."
            )

    def disagreement(self, instant: datetime) -> str | None:
        """A sentence on how the host's clock differs from this reading, or None if the two agree."""
        ahead = instant.timestamp() - self.host_clocks().wall
        if abs(ahead) <= TOLERANCE.total_seconds():
            return None
        return f"The database's clock is {duration(abs(ahead))} {'ahead of' if ahead > 0 else 'behind'} this host's."

    def look_for_leap(self, instant: datetime) -> None:
        """Sets `leap` if both clocks have jumped together, as they do when they are really one."""
        if not self.watches_for_leaps or self.leap:
            return
        host, last, limit = self.host_clocks(), self._last_trusted, TOLERANCE.total_seconds()
        if abs(instant.timestamp() - host.wall) > limit:
            return
        if last:
            then, host_then = last
            passed = host.steady - host_then.steady
            if abs((instant - then).total_seconds() - passed) > limit < abs(host.wall - host_then.wall - passed):
                self.leap = Leap(then + timedelta(seconds=passed), instant)
                return
        self._last_trusted = instant, host

    def forget_leap(self) -> None:
        """Trusts the clock afresh, once an operator has accepted it."""
        self._last_trusted = None
        self.leap = None
