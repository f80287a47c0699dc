import shutil
import uuid
from contextlib import closing
from datetime import datetime

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import select
from sqlalchemy.exc import StatementError

import engine.oversight.tables  # noqa: F401 (nothing else here puts them into `metadata`)
from engine.audit import audit
from engine.config_file import load_config
from engine.errors import Unavailable
from engine.service import open_for_reading
from engine.store import schema
from engine.store.columns import metadata
from engine.store.database import session_zone
from tests.support.company import BECAUSE, DAY, Company, policy

pytestmark = pytest.mark.connects_afresh


def is_comparable(thing, name, *_):
    """Alembic cannot compare an index on an expression. The test after this one tries it."""
    return name not in ("clock", "anniversaries_once")


@pytest.mark.filterwarnings("ignore:.*expression-based index")
def test_the_migrations_equal_the_schema(co):
    with co.installation() as installation, installation.db.reading() as connection:
        context = MigrationContext.configure(connection, opts={"include_object": is_comparable})
        assert compare_metadata(context, metadata) == []
    assert ScriptDirectory(str(schema.MIGRATIONS)).get_current_head() == schema.HEAD


def test_the_database_itself_refuses_a_second_standing_anniversary(co):
    co.load(policy("A"))
    co.run()
    co.vade("reverse", "--date", DAY, *BECAUSE)
    co.run()
    with pytest.raises(Exception, match="anniversaries_once"):
        co.sql("UPDATE events SET state = 'done' WHERE state = 'reversed'")


def test_every_session_is_utc_whatever_the_server_the_role_and_the_client_say(pg):
    pg.sql(f"ALTER ROLE vade IN DATABASE {pg.postgresql_url.rpartition('/')[2]} SET timezone = 'Asia/Tokyo'")
    with pg.installation() as installation:
        with pytest.raises(ZeroDivisionError), installation.db.writing():
            _ = 1 / 0  # a rollback must not undo the pinning
        with installation.db.reading() as one, installation.db.reading() as other:
            assert (session_zone(one), session_zone(other)) == ("UTC", "UTC")


def test_an_instant_column_refuses_a_naive_datetime(co):
    with (
        co.installation() as installation,
        installation.db.reading() as connection,
        pytest.raises(StatementError, match="has no zone"),
    ):
        connection.execute(select(audit).where(audit.c.at < datetime(2025, 1, 1)))


def test_a_read_only_connection_refuses_writes(co):
    opening = open_for_reading(load_config(co.folder / "config.toml"))
    with (
        opening as installation,
        pytest.raises(Unavailable, match=r"read.?only"),
        installation.db.reading() as connection,
    ):
        connection.exec_driver_sql("UPDATE book_state SET version = 9")


def test_a_lock_has_one_holder_until_it_is_released(co):
    with co.installation() as one, co.installation() as other:
        lock = one.db.locks.acquire("name")
        assert (other.db.locks.acquire("name"), other.db.locks.is_taken("name")) == (None, True)
        lock.release()
        assert not other.db.locks.is_taken("name")


def test_only_writing_creates_the_database_and_it_is_private(lite):
    shutil.rmtree(lite.folder / "data")
    assert lite.export("policies") == []
    assert not (lite.folder / "data").exists()
    lite.load(policy("A"))
    assert (lite.folder / "data/vade.db").stat().st_mode & 0o077 == 0
    assert lite.sql("PRAGMA journal_mode") == [("wal",)]


def test_two_first_starts_create_one_schema(co, request, tmp_path):
    with closing(Company(tmp_path)) as fresh:
        if co.postgresql_url:
            server, name = request.getfixturevalue("postgresql"), f"empty_{uuid.uuid4().hex}"
            server.execute(f"CREATE DATABASE {name}")
            fresh.configure(database={"url": server.url(name)})
        assert [each.wait(60) for each in [fresh.start("pause", job, *BECAUSE) for job in ("outbox", "campaigns")]] == [
            0,
            0,
        ]
        assert len(fresh.export("audit")) == 2


def test_a_newer_schema_is_refused(co):
    co.sql("UPDATE alembic_version SET version_num = '9999'")
    for command in (["status"], ["db", "upgrade"], ["pause", "all", *BECAUSE]):
        assert "newer Vade" in co.vade(*command, status=2).err


def test_a_password_is_never_shown(lite, monkeypatch, postgresql):
    monkeypatch.setenv(
        "VADE_DATABASE_URL", f"postgresql://vade:hunter2@127.0.0.1:{postgresql.port}/absent?password=hunter2"
    )
    message = lite.vade("status", status=2).err
    assert "absent" in message
    assert "hunter2" not in message


def test_nothing_is_read_or_written_in_a_sqlite_file_that_has_lost_its_name(lite):
    file, elsewhere = lite.folder / "data/vade.db", lite.folder / "elsewhere.db"
    with lite.installation() as installation:
        with installation.db.writing() as connection:
            connection.exec_driver_sql("UPDATE book_state SET version = 7")
        with installation.db.reading():  # so that the next transaction needs a new connection
            file.rename(elsewhere)
            with pytest.raises(Unavailable, match="moved, deleted or replaced"), installation.db.reading():
                pass
        with pytest.raises(Unavailable, match="moved, deleted or replaced"), installation.db.writing():
            pass
        assert not file.exists()
        elsewhere.rename(file)
        assert installation.db.now()
    assert lite.sql("SELECT version FROM book_state") == [(7,)]
