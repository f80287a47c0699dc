"""What a release stored opens, whole, in this version."""

import hmac
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import Integer, MetaData, NullPool, create_engine

from engine.store import schema
from tests.support.company import BECAUSE, NOW

ARCHIVES = sorted(Path(__file__).with_name("releases").glob("*.tar.xz"))


def move_to_postgresql(file, url):
    """The same rows, under the same revision of the schema."""
    source = create_engine(f"sqlite:///{file}", poolclass=NullPool)
    target = create_engine(url.replace("postgresql", "postgresql+psycopg"), poolclass=NullPool)
    with source.connect() as old, target.begin() as new:
        new.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public; SET TIME ZONE 'UTC'")
        settings = Config(attributes={"connection": new})
        settings.set_main_option("script_location", str(schema.MIGRATIONS))
        command.upgrade(settings, schema.revision(old))
        new.exec_driver_sql("SET LOCAL session_replication_role = replica")
        (tables := MetaData()).reflect(old)
        for table in tables.sorted_tables:
            new.execute(table.delete())
            if rows := old.execute(table.select()).mappings().all():
                new.execute(table.insert(), rows)
            if "id" in table.c and isinstance(table.c.id.type, Integer):
                new.exec_driver_sql(f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}")


def unpack(co, archive, monkeypatch, *changes):
    shutil.unpack_archive(archive, co.folder, filter="data")
    with closing(sqlite3.connect(co.folder / "data/vade.db")) as connection:
        connection.executescript(";".join(changes))
    if co.postgresql_url:
        move_to_postgresql(co.folder / "data/vade.db", co.postgresql_url)
        monkeypatch.setenv("VADE_DATABASE_URL", co.postgresql_url)
    co.travel(NOW, frozen=True)


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_a_released_database_upgrades_whole_and_goes_on_working(co, archive, monkeypatch):
    unpack(co, archive, monkeypatch)
    co.vade("db", "upgrade")
    for what, then in json.loads((co.folder / "exports.json").read_text()).items():
        now = co.export(what)
        assert then
        assert [{column: row[column] for column in then[0]} for row in now[: len(then)]] == then
    assert co.json("verify")["findings"] == []
    co.vade("reverse", "--date", "2025-03-01", "--policy", "P-0100003", *BECAUSE)
    assert co.run("--policy", "P-0100003", day="2025-03-01")["done"] == 1
    assert co.json("verify")["ok"]


@pytest.mark.parametrize("babel_says", [0, 2])
def test_stored_money_keeps_the_scale_that_it_was_written_in(lite, monkeypatch, babel_says):
    """The policies become forints with two decimal places, and the invoices rupiah with none."""
    forints = "DROP TRIGGER audit_no_update", "UPDATE audit SET detail = replace(detail, 'TRY', 'HUF')"
    rupiah = "UPDATE invoices SET currency = 'IDR', payable = payable / 100"
    unpack(lite, ARCHIVES[0], monkeypatch, *forints, "UPDATE policies SET currency = 'HUF'", rupiah)
    monkeypatch.setattr("babel.numbers.get_currency_precision", lambda code: babel_says)
    lite.vade("db", "upgrade")
    assert lite.sql("SELECT digits FROM currencies WHERE code IN ('HUF', 'IDR') ORDER BY code") == [(2,), (0,)]
    assert lite.policies()["P-0100003"]["sum_assured"] == "500000.00"


def test_an_unsubscribe_link_from_the_first_release_still_works(lite, monkeypatch):
    unpack(lite, ARCHIVES[0], monkeypatch)
    lite.vade("db", "upgrade")
    ((key, delivery_id, address),) = lite.sql(
        "SELECT signing_key, deliveries.id, item FROM mail_state, deliveries LIMIT 1"
    )
    signature = hmac.digest(key.encode(), f"u{delivery_id}:{address}".encode(), "sha256").hex()[:24]
    lite.vade(
        "campaign",
        "feedback",
        lite.write("stop.eml", f"From: {address}\nSubject: unsubscribe u{delivery_id}.{signature}\n\n"),
    )
    assert lite.sql("SELECT address FROM suppressions WHERE bar = 'unsubscribed'") == [(address,)]
