import uuid
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import NullPool, create_engine

from tests.support.company import BECAUSE


class Legacy:
    def __init__(self, url):
        self.url, self.kind = url, url.partition(":")[0]
        self.sql(
            "CREATE TABLE mails (id integer PRIMARY KEY, status varchar(9), send_at "
            f"{self.types[0]}, created_at {self.types[1]})"
        )

    @property
    def types(self):
        """Without a zone, and with."""
        return {"postgresql": ("timestamp", "timestamptz"), "mysql": ("datetime", "timestamp NULL")}.get(
            self.kind, ("text", "text")
        )

    def sql(self, statement):
        with create_engine(self.url.replace("mysql:", "mysql+pymysql:"), poolclass=NullPool).begin() as connection:
            result = connection.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None

    def insert(self, *times, status="NEW"):
        for each in times:
            self.sql(f"INSERT INTO mails (id, status, send_at) SELECT count(*) + 1, '{status}', '{each}' FROM mails")

    def times(self):
        return [str(row[0]) for row in self.sql("SELECT send_at FROM mails ORDER BY id")]


@pytest.fixture(params=["sqlite", "postgresql", pytest.param("mariadb", marks=pytest.mark.xdist_group("mariadb"))])
def legacy(request, tmp_path):
    if request.param == "sqlite":
        return Legacy(f"sqlite:///{tmp_path}/legacy.db")
    server, name = request.getfixturevalue(request.param), f"legacy_{uuid.uuid4().hex}"
    url = server.url().replace("mysql:", "mysql+pymysql:")
    with create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT").connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    return Legacy(server.url(name))


def repair(legacy, since="2025-01-01 00:00", until="2026-01-01 00:00"):
    target = "--url", legacy.url, "--table", "mails", "--key", "id", "--column", "send_at"
    return (
        "clock",
        "repair",
        *target,
        "--from-zone",
        "Europe/Berlin",
        "--since",
        since,
        "--until",
        until,
        "--only",
        "status=NEW",
    )


def test_a_row_two_minutes_past_its_istanbul_time_is_178_minutes_early_by_utc(lite, legacy, monkeypatch):
    wall_now = datetime.now(UTC).replace(tzinfo=None, microsecond=0) + timedelta(hours=3)
    legacy.insert(wall_now - timedelta(minutes=2), wall_now - timedelta(hours=4), wall_now + timedelta(hours=1))
    monkeypatch.setenv("VADE_TARGET_URL", legacy.url)
    command = "doctor", "--table", "mails", "--column", "send_at", "--zone", "Europe/Istanbul"
    found = lite.json(*command, status=1)
    assert [
        (row["key"], row["due_by_local"], row["due_by_utc"], row["minutes_by_utc"]) for row in found["disputed"]
    ] == [("1", True, False, 178)]
    text = lite.vade(*command, status=1).out
    assert "178 minutes early" in text
    assert "five-minute selection window could miss such a row for good" in text
    assert ("mixed_types" in {each["kind"] for each in found["findings"]}) == (legacy.kind != "sqlite")
    assert found["server_zone"] == {"postgresql": "Pacific/Auckland", "mysql": "+03:00", "sqlite": "UTC"}[legacy.kind]


def test_rows_are_converted_by_zone_on_the_record_and_once(lite, legacy):
    legacy.insert("2025-01-15 09:00:00", "2025-07-15 09:00:00", "2024-07-15 09:00:00", "2026-01-01 00:00:00")
    legacy.insert("2025-07-15 09:00:00", status="SENT")
    before = legacy.times()
    assert (lite.json(*repair(legacy))["rows"], legacy.times()) == (2, before)
    lite.vade(*repair(legacy), "--apply", *BECAUSE)
    after = ["2025-01-15 08:00:00", "2025-07-15 07:00:00", *before[2:]]
    assert legacy.times() == after
    assert sorted(legacy.sql("SELECT row_key, old_value FROM vade_clock_repair_rows")) == [
        ("1", before[0]),
        ("2", before[1]),
    ]
    assert legacy.sql("SELECT since, reason FROM vade_clock_repairs") == [("2025-01-01 00:00:00", "a test")]
    wider = *repair(legacy, since="2024-01-01 00:00"), "--apply", *BECAUSE
    assert ("converted before" in lite.vade(*wider, status=2).err, legacy.times()) == (True, after)
    assert "converted before" in lite.vade(*wider, "--table", "MAILS", status=2).err
    lite.vade(*wider, "--skip-repaired")
    assert legacy.times()[:3] == [*after[:2], "2024-07-15 07:00:00"]


def test_a_gap_or_a_fold_waits_for_a_decision(lite, legacy):
    legacy.insert("2025-03-30 02:30:00", "2025-10-26 02:30:00", "2025-05-01 12:00:00")
    before = legacy.times()
    assert [each["problem"][:9] for each in lite.json(*repair(legacy), status=1)["undecided"]] == [
        "in a gap:",
        "in a fold",
    ]
    assert ("--fold" in lite.vade(*repair(legacy), "--apply", *BECAUSE, status=2).err, legacy.times()) == (True, before)
    lite.vade(*repair(legacy), "--gap", "next_valid", "--fold", "second", "--apply", *BECAUSE)
    assert legacy.times() == ["2025-03-30 01:00:00", "2025-10-26 01:30:00", "2025-05-01 10:00:00"]


def test_a_repair_that_fails_half_way_changes_nothing(lite, legacy):
    legacy.sql("CREATE UNIQUE INDEX one_at_a_time ON mails (send_at)")
    legacy.insert("2025-01-10 09:00:00", "2025-01-15 09:00:00")
    legacy.insert("2025-01-15 08:00:00", status="SENT")
    before = legacy.times()
    lite.vade(*repair(legacy), "--apply", *BECAUSE, status=2)
    assert (legacy.times(), legacy.sql("SELECT * FROM vade_clock_repair_rows")) == (before, [])


def test_what_cannot_be_repaired_safely_is_refused(lite, legacy):
    legacy.insert("2025-01-15 09:00:00", "2025-01-16 09:00:00")
    assert "unique column" in lite.vade(*repair(legacy), "--key", "status", status=2).err
    assert "It has id, status" in lite.vade(*repair(legacy), "--column", 'x"; DROP TABLE mails; --', status=2).err
    if legacy.kind != "sqlite":
        assert "holds instants" in lite.vade(*repair(legacy), "--column", "created_at", status=2).err


def test_text_keeps_its_spelling_and_values_with_an_offset_are_left_alone(lite, tmp_path):
    legacy = Legacy(f"sqlite:///{tmp_path}/legacy.db")
    legacy.insert("2025-01-15T09:00", "2025-01-15 09:00:00.250", "2025-01-15T09:00:00Z")
    found = lite.json(
        "doctor", "--url", legacy.url, "--table", "mails", "--column", "send_at", "--zone", "UTC", status=1
    )
    assert [each["kind"] for each in found["findings"]] == ["mixed_types"]
    lite.vade(*repair(legacy), "--apply", *BECAUSE)
    assert legacy.times() == ["2025-01-15T08:00", "2025-01-15 08:00:00.250", "2025-01-15T09:00:00Z"]


@pytest.mark.parametrize("column", ["send_at", "created_at"])
def test_a_row_that_never_went_is_shown_however_old(lite, legacy, column):
    legacy.insert("2019-05-01 09:00:00", "2021-05-01 09:00:00", "2037-05-01 09:00:00")
    legacy.insert("2018-05-01 09:00:00", status="SENT")
    legacy.sql("UPDATE mails SET created_at = send_at")
    command = "doctor", "--url", legacy.url, "--table", "mails", "--column", column, "--zone", "Europe/Istanbul"
    found = lite.json(*command, "--only", "status=NEW", status=1)
    assert [row["key"] for row in found["overdue"]] == ["1", "2"]
    assert "row 1, holds 2019-05-01" in found["findings"][0]["summary"]
    assert "3 rows past due by both clocks. Add --only" in lite.vade(*command, status=None).out
