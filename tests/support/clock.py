"""Sets the database's clock, which is the only one that Vade reads, from outside the product.

On SQLite a function takes the place of strftime; on PostgreSQL one comes before clock_timestamp in the search path.
`python -m tests.support.clock ...` is `vade ...` with the former in place.
"""

import sqlite3
import time
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import event
from sqlalchemy.pool import Pool

POSTGRESQL_CLOCK = """
    CREATE SCHEMA test;
    CREATE TABLE test.clock AS SELECT 1.0::float8 AS speed, 0.0::float8 AS shift;
    CREATE FUNCTION test.clock_timestamp() RETURNS timestamptz LANGUAGE sql AS
        'SELECT to_timestamp(extract(epoch FROM pg_catalog.clock_timestamp()) * speed + shift) FROM test.clock';
    ALTER ROLE vade SET search_path = public, test, pg_catalog;
"""


def setting(instant, frozen):
    """The clock reads real time × speed + shift."""
    target = datetime.fromisoformat(instant).timestamp()
    return (0, target) if frozen else (1, target - time.time())


@event.listens_for(Pool, "connect")
def _use_clock_file(driver, _):
    if not isinstance(driver, sqlite3.Connection):
        return
    database = Path(driver.execute("PRAGMA database_list").fetchone()[2])
    file = next((folder / "clock" for folder in database.parents[:2] if (folder / "clock").is_file()), None)

    def strftime(_format, _now):
        speed, shift = map(float, file.read_text().split())
        return datetime.fromtimestamp(time.time() * speed + shift, UTC).strftime("%Y-%m-%d %H:%M:%S.%f")

    if file:
        driver.create_function("strftime", 2, strftime)


if __name__ == "__main__":
    from console.cli import main

    main()
