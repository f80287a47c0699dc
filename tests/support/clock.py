"""Sets an installation's clocks from outside the product: the database's, and the host's that witness it.

On SQLite a function takes the place of strftime; on PostgreSQL one comes before clock_timestamp in the search path.
`python -m tests.support.clock ...` is `vade ...` with all of this in place.
"""

import sqlite3
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from engine.interpreter import tune_interpreter

tune_interpreter()  # before the large imports, as `vade` does

from sqlalchemy import event  # noqa: E402
from sqlalchemy.pool import Pool  # noqa: E402

from engine.anniversary.runs.execution import worker_process  # noqa: E402
from engine.store.clock import ClockGuard, HostClocks  # noqa: E402

POSTGRESQL_CLOCK = """
    CREATE SCHEMA test;
    CREATE TABLE test.clock AS SELECT 1.0::float8 AS speed, 0.0::float8 AS shift;
    CREATE FUNCTION test.clock_timestamp() RETURNS timestamptz LANGUAGE sql AS
        'SELECT to_timestamp(extract(epoch FROM pg_catalog.clock_timestamp()) * speed + shift) FROM test.clock';
    GRANT USAGE ON SCHEMA test TO PUBLIC;
    GRANT SELECT ON test.clock TO PUBLIC;
    ALTER ROLE ALL SET search_path = public, test, pg_catalog;
"""


class Setting(NamedTuple):
    """The true time is real time × speed + shift. The database's clock and the host's may each be wrong by so much."""

    speed: float
    shift: float
    database_error: float = 0
    host_error: float = 0

    @property
    def true_time(self):
        return time.time() * self.speed + self.shift


def setting(instant, frozen):
    target = datetime.fromisoformat(instant).timestamp()
    return Setting(0, target) if frozen else Setting(1, target - time.time())


def file_for(database):
    """Where the setting of a PostgreSQL URL, or of a SQLite file in a company's folder, is kept."""
    if database.startswith("postgresql"):
        return Path(tempfile.gettempdir(), f"vade-clock-{database.rpartition('/')[2]}")
    candidates = [folder / "clock" for folder in Path(database).parents[:3]]
    return next((file for file in candidates if file.is_file()), None)


def _read(file):
    return Setting(*map(float, file.read_text().split()))


def _host_clocks(guard, real=ClockGuard.host_clocks):
    if not (file := file_for(guard.database_name)) or not file.exists():
        return real(guard)
    found = _read(file)
    return HostClocks(found.true_time + found.host_error, found.true_time)


@event.listens_for(Pool, "connect")
def _use_clock_file(driver, _):
    if not isinstance(driver, sqlite3.Connection):
        return
    file = file_for(driver.execute("PRAGMA database_list").fetchone()[2])

    def strftime(_format, _now):
        found = _read(file)
        return datetime.fromtimestamp(found.true_time + found.database_error, UTC).strftime("%Y-%m-%d %H:%M:%S.%f")

    if file:
        driver.create_function("strftime", 2, strftime)


ClockGuard.host_clocks = _host_clocks
worker_process._PRELOADED.append("tests.support.clock")

if __name__ == "__main__":
    from console.cli import main

    main()
