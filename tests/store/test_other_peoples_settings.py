import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.conftest import started
from tests.support import servers
from tests.support.company import BECAUSE, DAY, policy, product

pytestmark = pytest.mark.connects_afresh


@pytest.mark.parametrize(("theirs", "ours"), [("off", "on"), ("local", "local"), ("remote_apply", "remote_apply")])
def test_a_commit_is_durable_whatever_the_server_says_and_no_weaker_than_it_asks(pg, theirs, ours):
    pg.sql(f"ALTER DATABASE {pg.postgresql_url.rpartition('/')[2]} SET synchronous_commit = {theirs}")
    with pg.installation() as installation, installation.db.writing() as connection:
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == ours


def test_a_pooler_in_transaction_mode_is_refused_and_one_in_session_mode_works(pg, postgresql):
    pg.load(policy("A"))
    with started(servers.PgBouncer, postgresql, pg.postgresql_url.rpartition("/")[2]) as pooler:
        pg.configure(database={"url": pooler.url("transaction")})
        for command in (["status"], ["serve"], ["run", "--date", DAY]):
            assert "pooler in transaction mode" in pg.vade(*command, status=2).err
        pg.configure(database={"url": pooler.url("session")})
        assert pg.json("verify")["ok"]


def test_a_standby_is_refused(lite):
    with started(servers.PostgreSQL, "fsync=off") as server:
        lite.configure(database={"url": server.url()})
        lite.vade("pause", "all", *BECAUSE)
        server.stop()
        (server.folder / "data/standby.signal").touch()
        server.start()
        for command in (["status"], ["serve"]):
            assert "is a standby" in lite.vade(*command, status=2).err


def test_an_old_sqlite_is_refused(lite, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    assert "3.35" in lite.vade("status", status=2).err


def test_a_currencys_scale_is_iso_4217s_and_then_the_databases_whatever_babel_says(co, monkeypatch):
    monkeypatch.setattr("babel.numbers.get_currency_precision", lambda code: 3)
    co.sql("UPDATE currencies SET digits = 0 WHERE code = 'RSD'")
    codes = {"HUF": "38007.32", "IDR": "38007.32", "JPY": "38007", "IQD": "38007.321", "RSD": "38007"}
    co.configure(products={code: product(currency=code) for code in codes})
    co.load(*(policy(code, product=code) for code in codes))
    co.run()
    assert {key: row["reserve"] for key, row in co.anniversaries().items()} == codes


URLS = {
    "an unknown option": ("VADE_DATABASE_URL", "postgresql://u:hunter2@127.0.0.1:PORT/db?sslmod=require", "sslmod"),
    "a bad timeout": (
        "VADE_DATABASE_URL",
        "postgresql://u:hunter2@127.0.0.1:PORT/db?connect_timeout=soon",
        "connect_timeout",
    ),
    "a bad value": ("VADE_DATABASE_URL", "postgresql://u:hunter2@127.0.0.1:PORT/db?sslmode=maybe", "sslmode"),
    "a bad port": ("VADE_DATABASE_URL", "postgresql://u:hunter2@/db?host=127.0.0.1&port=x", "port"),
    "an @": ("VADE_DATABASE_URL", "postgresql://u:a@hunter2@127.0.0.1:PORT/db", "@127.0.0.1"),
    "an @ and a /": ("VADE_DATABASE_URL", "postgresql://u:a@hunter2/x@127.0.0.1:PORT/db", "@127.0.0.1"),
    "an @ in an option": ("VADE_DATABASE_URL", "postgresql://127.0.0.1:PORT/db?password=a@hunter2", "//127.0.0.1"),
    "the broker's option": ("VADE_BROKER_URL", "amqp://u:hunter2@127.0.0.1:PORT/?ssl_options={", "option"),
    "the broker's CA": (
        "VADE_BROKER_URL",
        "amqps://u:hunter2@127.0.0.1:PORT/?ssl_options={'ca_certs':'absent.pem'}",
        "No such file",
    ),
    "the target's option": ("VADE_TARGET_URL", "mysql://u:a@hunter2@127.0.0.1:PORT/db?colour=red", "colour"),
    "the target's CA": ("VADE_TARGET_URL", "mysql://u:hunter2@127.0.0.1:PORT/db?ssl_ca=absent.pem", "No such file"),
}


@pytest.mark.parametrize(("variable", "url", "cause"), URLS.values(), ids=URLS)
def test_a_bad_url_is_a_clear_error_without_its_password(lite, monkeypatch, variable, url, cause):
    monkeypatch.setenv(variable, url.replace("PORT", str(servers.free_port())))
    doctor = "doctor", "--table", "t", "--column", "c", "--zone", "UTC"
    message = lite.vade(*doctor if variable == "VADE_TARGET_URL" else ["serve"], status=2).err
    assert cause in message
    assert "hunter2" not in message


def test_a_full_disk_under_an_export_is_a_clear_error(lite):
    lite.load(policy("A"))
    with closing(open("/dev/full", "w")) as full:  # noqa: PTH123
        ran = subprocess.run(lite.command("export", "policies"), stdout=full, stderr=subprocess.PIPE, text=True)
    assert (ran.returncode, "No space left" in ran.stderr, len(ran.stderr.splitlines())) == (2, True, 1)
