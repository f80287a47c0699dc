import re
import signal

import pytest

from engine.oversight.metrics import exposition
from tests.support.company import BECAUSE, DAY, policy, product
from tests.support.servers import eventually


def done(co):
    return [(row["policy_id"], row["effective_date"]) for row in co.export("anniversaries") if row["state"] == "done"]


def sweeps(co):
    """Returns once the engine has been round again, which its heartbeat shows."""
    before = eventually(lambda: co.sql("SELECT heartbeat_at FROM engines"))
    eventually(lambda: co.sql("SELECT heartbeat_at FROM engines") != before)


def test_each_jurisdictions_day_runs_at_its_own_time_once_on_two_engines(co):
    co.add_step("with open('calls', 'a') as calls:\n    calls.write(work.policy.policy_id + '\\n')")
    steps = product(steps=["valuation", "ours:extra", "journal"])
    co.configure(steps, jurisdictions={"TR": {"zone": "Europe/Istanbul"}, "DE": {"zone": "Europe/Berlin"}})
    co.travel("2025-03-11T21:04:00Z", frozen=True)
    co.load(policy("TR1"), policy("DE1", jurisdiction="DE"))
    engines = co.start("serve"), co.start("serve")
    eventually(lambda: len(co.json("status")["engines"]) == 2)
    assert done(co) == []
    co.travel("2025-03-11T21:05:00Z")
    assert eventually(lambda: done(co)) == [("TR1", DAY)]
    co.travel("2025-03-11T23:05:00Z")
    eventually(
        lambda: (
            len(co.sql("SELECT 1 FROM occurrences WHERE finished_at IS NOT NULL AND wall = '2025-03-12 00:05:00'")) == 2
        )
    )
    for engine in engines:
        engine.send_signal(signal.SIGTERM)
    assert [engine.wait(30) for engine in engines] == [0, 0]
    assert (co.folder / "calls").read_text().split() == ["TR1", "DE1"]
    assert co.json("status")["engines"] == []


def test_it_catches_up_oldest_first_and_names_what_is_too_old(co):
    co.load(*(policy(f"P{day}", issue_date=f"2015-03-{day}") for day in (12, 13, 19, 20, 21)))
    with co.engine():
        eventually(lambda: len(done(co)) == 3)
    assert [row[0] for row in co.sql("SELECT policy_id FROM events ORDER BY recorded_at")] == [
        "P13",
        "P19",
        "P20",
    ]
    (item,) = co.attention()
    assert (item["effective_date"], item["remedy"]) == (DAY, f"vade run --date {DAY}")


def let_a_night_wait_for_its_feed(lite):
    lite.travel("2025-03-11T10:00:00Z")
    lite.load(policy("A"))
    lite.configure(anniversary={"wait_for": ["payments"]})
    lite.travel("2025-03-12T10:00:00Z")
    with lite.engine():
        eventually(lambda: lite.sql(f"SELECT 1 FROM occurrences WHERE wall LIKE '{DAY}%' AND waited_for IS NOT NULL"))


def test_a_night_that_is_too_old_to_catch_up_is_not_recorded_as_run(lite):
    let_a_night_wait_for_its_feed(lite)
    with lite.installation() as installation:
        late = re.search(r'lateness_seconds\{schedule="anniversary TR"\} (\d+)', exposition(installation).decode())
    assert int(late[1]) >= 12 * 3600
    lite.travel("2025-03-20T10:00:00Z")
    lite.pay("2025-03-19")
    with lite.engine():
        eventually(lambda: lite.sql(f"SELECT 1 FROM occurrences WHERE wall LIKE '{DAY}%' AND finished_at IS NOT NULL"))
    (missed,) = (each for each in lite.json("occurrences") if each["due_local"].startswith(DAY))
    assert (missed["started_at"], "too old" in missed["why_late"][-1], done(lite)) == (None, True, [])
    assert (missed["finished_at"], missed["dropped_at"][:10]) == (None, "2025-03-20")
    assert "anniversary TR was not run" in lite.vade("handover", status=None).out


def test_a_night_that_an_operator_runs_for_the_engine_has_started_and_finished(lite):
    let_a_night_wait_for_its_feed(lite)
    lite.run("--without-inputs", *BECAUSE)
    (night,) = (each for each in lite.json("occurrences") if each["due_local"].startswith(DAY))
    assert (night["started_at"][:13], night["finished_at"][:13], night["dropped_at"]) == (*[f"{DAY}T10"] * 2, None)


def test_an_overdue_day_is_an_alert_though_no_engine_has_ever_run(co):
    co.travel("2025-03-11T21:04:00Z")
    co.load(policy("A"))
    assert co.attention() == []
    co.travel("2025-03-11T21:07:00Z")
    assert [item["effective_date"] for item in co.attention()] == [DAY]


def test_it_retries_what_waits_and_leaves_the_rest_to_an_operator(co):
    co.add_step(f"assert work.policy.policy_id != 'FAILED' or os.path.exists({str(co.folder / 'mended')!r})")
    today = {"issue_date": "2015-03-20"}
    co.load(
        policy("FAILED", **today),
        policy("REVERSED", **today),
        policy("WAITS", paid_to="2025-02-01"),
        as_of="2025-02-15",
    )
    co.run("--to", "2025-03-20", status=1)
    co.vade("reverse", "--date", "2025-03-20", *BECAUSE)
    co.write("mended", "")
    with co.engine():
        eventually(lambda: co.sql("SELECT 1 FROM occurrences WHERE finished_at IS NOT NULL"))
        assert done(co) == []
        co.pay("2025-03-19", WAITS="2026-03-12")
        eventually(lambda: done(co))
    assert {key: row["state"] for key, row in co.anniversaries().items()} == {
        "FAILED": "failed",
        "REVERSED": "reversed",
        "WAITS": "done",
    }


def test_it_retries_a_locked_policy(pg):
    pg.load(policy("CEDED", issue_date="2015-03-19"))
    with pg.connect() as cession:
        cession.execute("SELECT FROM policies FOR UPDATE")
        with pg.engine():
            eventually(lambda: pg.anniversaries().get("CEDED", {}).get("state") == "waiting")
            cession.rollback()
            assert eventually(lambda: done(pg)) == [("CEDED", "2025-03-19")]


def test_the_brake_outlives_a_restart(co):
    co.load(policy("A", issue_date="2015-03-19"))
    first = co.start("serve", "--paused")
    eventually(lambda: co.sql("SELECT 1 FROM engines"))
    assert "engine is using" in co.refusal("db", "upgrade")
    co.kill(first)
    with co.engine():
        sweeps(co)
        assert done(co) == []
        assert "vade resume anniversary --reason R" in [item["remedy"] for item in co.attention()]
        co.vade("resume", "all", *BECAUSE)
        eventually(lambda: done(co))


def test_an_engine_with_superseded_rules_does_no_work_and_says_why(co):
    co.load(policy("A", issue_date="2015-03-21"))
    with co.engine():
        eventually(lambda: co.sql("SELECT 1 FROM occurrences WHERE finished_at IS NOT NULL"))
        co.configure(product(bonus_rate=0.04))
        co.vade("rules", "adopt")
        co.travel("2025-03-21T10:00Z")
        eventually(lambda: any("superseded" in item["summary"] for item in co.attention()))
        assert done(co) == []
        co.configure()
        co.vade("rules", "adopt")
        eventually(lambda: done(co))


@pytest.mark.connects_afresh
def test_it_rides_out_a_database_crash(pg, postgresql):
    pg.load(policy("A", issue_date="2015-03-21"))
    engine = pg.start("serve")
    eventually(lambda: pg.json("status")["engines"])
    postgresql.crash()
    try:
        assert "cannot be used" in pg.vade("status", status=2).err
        eventually(lambda: "cannot be used" in (pg.folder / "log").read_text())
    finally:
        postgresql.start()
    pg.travel("2025-03-21T10:00Z")
    eventually(lambda: done(pg))
    assert [each["pid"] for each in pg.json("status", status=None)["engines"]] == [engine.pid]
