"""What a release stored opens, whole, in this version."""

import hmac
import json
import shutil
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import Integer, MetaData, NullPool, create_engine

from engine.store import schema
from tests.support.company import BECAUSE, NOW

pytestmark = [pytest.mark.connects_afresh, pytest.mark.filterwarnings("ignore:.*reflection of expression-based index")]

RELEASES = Path(__file__).with_name("releases")
EVERY_JOB, POLICY_HISTORIES = RELEASES / "0.1.0.tar.xz", RELEASES / "0.1.0-policies.tar.xz"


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


@pytest.mark.parametrize("archive", sorted(RELEASES.glob("*.tar.xz")), ids=lambda path: path.name)
def test_a_released_database_upgrades_whole(co, archive, monkeypatch):
    unpack(co, archive, monkeypatch)
    co.vade("db", "upgrade")
    for what, then in json.loads((co.folder / "exports.json").read_text()).items():
        now = co.export(what)
        assert then
        assert [{column: row[column] for column in then[0]} for row in now[: len(then)]] == then
    assert co.json("verify")["findings"] == []


def test_a_journal_that_does_not_balance_is_not_upgraded(co, monkeypatch):
    first = "(SELECT min(key) FROM journal)"
    damage = "DROP TRIGGER journal_no_update", f"UPDATE journal SET debit = debit + 1 WHERE debit > 0 AND key = {first}"
    unpack(co, EVERY_JOB, monkeypatch, *damage)
    ((key,),) = co.sql(f"SELECT {first}")
    assert key in co.vade("db", "upgrade", status=2).err
    assert co.sql("SELECT version_num FROM alembic_version") == [("0004",)]


def test_an_upgraded_database_goes_on_working(co, monkeypatch):
    unpack(co, EVERY_JOB, monkeypatch)
    co.vade("db", "upgrade")
    co.vade("reverse", "--date", "2025-03-01", "--policy", "P-0100003", *BECAUSE)
    assert co.run("--policy", "P-0100003", day="2025-03-01")["done"] == 1
    assert co.json("verify")["ok"]


def test_released_suppressions_keep_their_force_and_learn_whose_they_are(co, monkeypatch):
    rows = [
        ("a@example.org", "one click"),
        ("b@example.org", "by phone"),
        ("c@" + "gmaıl.com".encode("idna").decode(), "typed"),
    ]
    entries = (
        f"INSERT INTO suppressions VALUES ('{to}', 'unsubscribed', '2025-01-02 00:00:00.000000', '{how}')"
        for to, how in rows
    )
    unpack(co, EVERY_JOB, monkeypatch, "DELETE FROM suppressions", *entries)
    co.vade("db", "upgrade")
    assert {row["email"]: row["reason"] for row in co.export("suppressions")} == {
        "a@example.org": "unsubscribed",
        "b@example.org": "operator",
        "c@gmail.com": "operator",
        rows[2][0]: "operator",
    }
    assert [(row["email"], row["status"]) for row in co.export("consents")] == [("a@example.org", "withdrawn")]


@pytest.fixture
def upgraded(co, monkeypatch):
    unpack(co, POLICY_HISTORIES, monkeypatch)
    co.vade("db", "upgrade")
    yield co
    assert co.json("verify")["findings"] == []


def test_released_anniversaries_are_reversed_and_rerun_to_the_same_figures(upgraded):
    same = "PAYS", "MATURED", "REDONE", "SAVES"
    only = [word for key in same for word in ("--policy", key)]
    before, balances = upgraded.policies(), upgraded.balances()
    upgraded.vade("reverse", "--date", "2025-02-12", *only, *BECAUSE)
    assert upgraded.policies()["MATURED"]["status"] == "in_force"
    upgraded.vade("run", "--date", "2025-02-12", "--to", "2025-03-12", *only)
    assert (upgraded.policies(), upgraded.balances()) == (before, balances)


def test_what_a_release_ended_can_be_undone(upgraded):
    twin = upgraded.policies()["PAYS"]
    ended = "DIED", "DIED_EARLY", "SURRENDERED", "BACK", "LAPSED", "PAID_UP"
    upgraded.pay("2025-03-19", LAPSED="2026-03-12", PAID_UP="2026-03-12")
    for key in ended:
        upgraded.vade("policy", "reinstate", key, *BECAUSE)
    upgraded.run(day="2025-02-12")
    for key in ended:
        found = upgraded.policies()[key]
        assert [found[name] for name in ("status", "sum_assured", "bonus", "reserve")] == [
            twin[name] for name in ("status", "sum_assured", "bonus", "reserve")
        ]


def test_a_policy_that_may_have_been_paid_up_when_a_release_ended_it_is_held_until_that_is_known(co, monkeypatch):
    unpack(co, RELEASES / "0.1.0-paid-up.tar.xz", monkeypatch)
    co.vade("db", "upgrade")
    assert "held" in co.vade("policy", "reinstate", "WAS_PAID_UP", *BECAUSE, status=None).out
    assert "status_unknown" in {item["kind"] for item in co.attention()}
    co.load({"policy_id": "WAS_PAID_UP", "status": "paid_up"}, as_of="2025-03-19", status=None)  # which is not taken
    assert co.run("--policy", "WAS_PAID_UP", day="2025-02-12", status=1)["held"] == 1
    co.load({"policy_id": "WAS_PAID_UP", "status": "paid_up"}, as_of="2025-01-05", correction=True)
    assert co.run("--policy", "WAS_PAID_UP", day="2025-02-12")["done"] == 1
    assert (co.policies()["WAS_PAID_UP"]["status"], co.json("verify")["findings"]) == ("paid_up", [])


def test_a_rise_that_a_release_valued_as_always_so_can_be_confirmed_without_a_reversal(upgraded):
    reserve = upgraded.policies()["RAISED"]["reserve"]
    assert upgraded.json("policy", "show", "RAISED")["policy"]["increases"]
    correct = "policy", "endorse", "RAISED", "--correction", *BECAUSE, "--set"
    upgraded.refusal(*correct, "sum_assured=160000")
    upgraded.vade(*correct, "sum_assured=150000")
    assert not upgraded.json("policy", "show", "RAISED")["policy"]["increases"]
    assert upgraded.policies()["RAISED"]["reserve"] == reserve


def test_so_can_one_that_a_true_rise_has_followed(upgraded):
    endorse = "policy", "endorse", "RAISED", *BECAUSE, "--set"
    upgraded.vade(*endorse, "sum_assured=170000", "--effective", "2025-03-01")
    upgraded.vade(*endorse, "sum_assured=150000", "--effective", "2025-02-01", "--correction")
    assert [each["amount"] for each in upgraded.json("policy", "show", "RAISED")["policy"]["increases"]] == ["20000.00"]


def test_the_frequency_that_a_released_policy_is_first_given_was_always_so(lite, monkeypatch):
    """The saver has paid its year in advance, which its opening balance has. It is not credited again."""
    unpack(lite, POLICY_HISTORIES, monkeypatch)
    lite.vade("db", "upgrade")
    lite.load({"policy_id": "SAVES", "premium_frequency": "annual"}, as_of="2025-03-19")
    lite.travel("2025-04-12T10:00:00Z")
    lite.run("--policy", "SAVES", day="2025-04-12")
    assert float(lite.policies()["SAVES"]["reserve"]) == pytest.approx(9185.27 * 1.05 ** (1 / 12), abs=0.01)


def test_old_arrears_lapse_no_earlier_than_the_day_after_the_upgrade(upgraded):
    behind = {row["policy_id"]: (row["next"], row["next_on"]) for row in upgraded.json("policy", "arrears")}
    assert (behind["BEHIND"], behind["WAITS"]) == (("lapse", "2025-03-21"), ("lapse", "2025-03-21"))
    assert upgraded.policies()["BEHIND"]["premium_frequency"] == "monthly"
    assert upgraded.run()["done"] == 1
    upgraded.travel("2025-03-21T10:00:00Z")
    upgraded.pay("2025-03-20", BEHIND="2024-09-12")
    summary = upgraded.run(day="2025-03-21", status=1)
    assert (summary["lapsed"], summary["waiting"]) == (1, 1)


def test_an_upgraded_book_ties_to_its_months_and_finishes_a_savers_year(upgraded):
    def reserves(day):
        return sum(Decimal(row["reserve"]) for row in upgraded.export("policies", "--to", day))

    for month, first, last in (("2025-01", "2024-12-31", "2025-01-31"), ("2025-02", "2025-01-31", "2025-02-28")):
        rows = upgraded.json("period", "report", month)["reserves"]
        assert [sum(Decimal(row[name]) for row in rows) for name in ("opening", "closing")] == [
            reserves(first),
            reserves(last),
        ]
    then = {
        row["policy_id"]: (row["status"], row["bonus"]) for row in upgraded.export("policies", "--to", "2025-02-28")
    }
    assert then["DIED"] == then["UNDONE"] == then["PAYS"] == ("in_force", "3000.00")
    renewed, surrendered = (
        upgraded.export("policies", "--to", "2025-02-28", "--policy", key)[0] for key in ("RENEWED", "SURRENDERED")
    )
    assert (renewed["status"], renewed["contract"], renewed["issue_date"]) == ("lapsed", 1, "2015-02-12")
    assert surrendered["next_anniversary"] == "2026-02-12"
    upgraded.travel("2025-06-12T10:00:00Z")
    upgraded.vade("run", "--date", "2025-04-12", "--to", "2025-06-12", "--policy", "SAVES")
    opening = (6086.07 - sum(1000 * 1.05 ** (months / 12) for months in range(1, 7))) / 1.05**0.5
    year = opening * 1.08 + sum(1000 * 1.08 ** (months / 12) for months in range(1, 13))
    assert float(upgraded.policies()["SAVES"]["reserve"]) == pytest.approx(year, abs=0.02)


@pytest.mark.parametrize("babel_says", [0, 2])
def test_stored_money_keeps_the_scale_that_it_was_written_in(lite, monkeypatch, babel_says):
    """The policies become forints with two decimal places, and the invoices rupiah with none."""
    forints = "DROP TRIGGER audit_no_update", "UPDATE audit SET detail = replace(detail, 'TRY', 'HUF')"
    rupiah = "UPDATE invoices SET currency = 'IDR', payable = payable / 100"
    unpack(lite, EVERY_JOB, monkeypatch, *forints, "UPDATE policies SET currency = 'HUF'", rupiah)
    monkeypatch.setattr("babel.numbers.get_currency_precision", lambda code: babel_says)
    lite.vade("db", "upgrade")
    assert lite.sql("SELECT digits FROM currencies WHERE code IN ('HUF', 'IDR') ORDER BY code") == [(2,), (0,)]
    assert lite.policies()["P-0100003"]["sum_assured"] == "500000.00"


def test_an_unsubscribe_link_from_the_first_release_still_works(lite, monkeypatch):
    unpack(lite, EVERY_JOB, monkeypatch)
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
