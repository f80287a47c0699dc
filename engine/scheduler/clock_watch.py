"""Keeping the database's record of its own clock: the latest time that it has shown, and any leap."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, select

from engine.store.clock import TOLERANCE, WrongClock, clock_state, now
from engine.store.database import Database

_NOTE_EVERY = timedelta(minutes=1)


@dataclass(frozen=True, slots=True)
class ClockState:
    latest: datetime | None
    leap_from: datetime | None
    leap_to: datetime | None
    accepted_at: datetime | None


def read_clock_state(connection: Connection) -> ClockState:
    query = select(*clock_state.c["latest", "leap_from", "leap_to", "accepted_at"])
    return ClockState(**connection.execute(query).one()._asdict())


def has_gone_back(latest: datetime | None, instant: datetime) -> bool:
    """Whether Vade has already worked at a time well after `instant`."""
    return latest is not None and latest - instant > TOLERANCE


def note_time(db: Database) -> None:
    """Remembers the time if it can be trusted, so that a clock that later goes back is noticed."""
    with suppress(WrongClock):
        with db.reading(dated=True) as connection:
            instant, latest = now(connection), read_clock_state(connection).latest
        if latest is None or instant - latest > _NOTE_EVERY:
            with db.writing() as connection:
                connection.execute(clock_state.update().values(latest=now(connection)))


def mark_accepted(connection: Connection, instant: datetime) -> None:
    connection.execute(clock_state.update().values(latest=instant, leap_from=None, leap_to=None, accepted_at=instant))


class ClockWatch:
    """An engine's watch on the clock. A leap that it sees holds every engine and command, across restarts."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._last_look: tuple[datetime | None, float] | None = None
        """When the clock had last been accepted, and the host's steady clock then."""
        db.clock.watches_for_leaps = True

    def trusted_now(self) -> datetime:
        """The database's time, for each sweep. Raises WrongClock while nothing may be dated."""
        guard = self._db.clock
        with self._db.reading() as connection:
            instant, state = now(connection), read_clock_state(connection)
        guard.look_for_leap(instant)
        if (leap := guard.leap) and self._has_been_accepted(state.accepted_at, instant):
            guard.forget_leap()
        elif leap and state.leap_to is None:
            with self._db.writing(dated=False) as connection:
                connection.execute(clock_state.update().values(leap_from=leap.expected, leap_to=leap.found))
        self._last_look = state.accepted_at, guard.host_clocks().steady
        guard.check(instant, held=state.leap_to is not None)
        if state.latest is None or instant - state.latest > _NOTE_EVERY:
            note_time(self._db)
        return instant

    def _has_been_accepted(self, accepted_at: datetime | None, instant: datetime) -> bool:
        """Whether an operator has accepted the clock since our last look, and it has not leapt again."""
        if accepted_at is None or self._last_look is None or accepted_at == self._last_look[0]:
            return False
        passed = timedelta(seconds=self._db.clock.host_clocks().steady - self._last_look[1])
        return -TOLERANCE <= instant - accepted_at <= passed + TOLERANCE
