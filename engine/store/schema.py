"""Creating, checking and migrating the schema."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, inspect

from engine.errors import Refusal
from engine.store.database import Database
from engine.store.failures import translated
from engine.store.locks import enter_gate, holding

# The newest migration. It is named here so that an ordinary start need not load Alembic.
HEAD = "0012"
MIGRATIONS = Path(__file__).with_name("migrations")

# Every engine shares this lock, so that a migration can tell that none is alive.
ENGINES = "engines"


def revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def refuse_unknown(found: str | None, where: str) -> None:
    if found and not any(MIGRATIONS.glob(f"versions/{found}_*.py")):
        raise Refusal(
            "schema_too_new",
            f"{where} has schema {found}, from a newer Vade; this one knows up to {HEAD}. Upgrade Vade.",
            found=found,
            expected=HEAD,
        )


def exists(db: Database) -> bool:
    """Tells whether the database has Vade's schema, and refuses a schema of any version but ours."""
    with db.reading() as connection:
        found = revision(connection)
    refuse_unknown(found, f"The database {db.name}")
    if found not in (None, HEAD):
        raise Refusal(
            "schema_too_old",
            f"The database {db.name} has schema {found}, not {HEAD}. Back it up and run `vade db upgrade`.",
            found=found,
            expected=HEAD,
        )
    return found is not None


def create_if_empty(db: Database) -> None:
    if not exists(db):
        _migrate(db)


def upgrade(db: Database) -> str | None:
    """Migrates the schema to the newest revision, and returns the revision that it had before."""
    with db.reading() as connection:
        found = revision(connection)
    refuse_unknown(found, f"The database {db.name}")
    with holding(db.locks, ENGINES) as alone:
        if not alone:
            raise Refusal(
                "database_in_use",
                "An engine is using this database. Stop every `vade serve` and console, then upgrade.",
            )
        _migrate(db)
    return found


def _migrate(db: Database) -> None:
    from alembic import command
    from alembic.config import Config

    if db.file:
        _use_write_ahead_log(db)
    with db.writing(dated=False) as connection:
        enter_gate(connection, "schema", alone=True)
        if revision(connection) is None:
            _refuse_foreign_tables(connection, db)
        settings = Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(settings, "head")


def _refuse_foreign_tables(connection: Connection, db: Database) -> None:
    if taken := sorted({"audit", "journal", "outbox", "policies"} & set(inspect(connection).get_table_names())):
        raise Refusal(
            "foreign_database",
            f"{db.name} already has another application's table {taken[0]}. Give Vade its own database.",
            table=taken[0],
        )


def _use_write_ahead_log(db: Database) -> None:
    # The switch does not wait for other connections, so two first starts must take turns.
    while True:
        with holding(db.locks, "schema") as mine:
            if mine:
                with translated(db.name), closing(sqlite3.connect(db.name, timeout=30)) as driver:
                    driver.execute("PRAGMA journal_mode = WAL")
                return
        time.sleep(0.05)
