import csv
import io
import itertools
import signal
from collections import Counter
from datetime import date

import pytest

from engine.anniversary.commands.runs import Run
from engine.audit import Actor
from engine.errors import Refusal
from engine.execution import execute
from engine.progress import RunControl
from tests.support.company import BECAUSE, DAY, ROOT, policy, product
from tests.support.servers import eventually
from tests.support.stalling import has_a_policy_in_hand, let_go, stall_each_policy

ARREARS = "2024-03-12"


def counts(summary):
    return {
        name: summary[name] for name in ("due", "done", "already_done", "failed", "waiting", "held") if summary[name]
    }


def in_mid_chain(co, *command, on_call=1):
    """Another process runs the command while the first policy is between two steps."""
    ours = {"PYTHONPATH": str(ROOT)}  # a worker has the environment of whichever test started the fork server
    co.add_step(f"""
with open("calls", "a+") as calls:
    calls.write(".")
    if calls.tell() == {on_call}:
        subprocess.run({co.command(*command)!r}, env={ours!r}, check=True, capture_output=True)
""")


def test_a_rerun_repeats_nothing(co):
    co.load(policy("A"), policy("B"), policy("LATER", issue_date="2015-03-13"))
    assert counts(co.run()) == {"due": 2, "done": 2}
    before = co.snapshot()
    assert counts(co.run()) == {"due": 2, "already_done": 2}
    assert co.snapshot() | {"audit": None} == before | {"audit": None}
    assert [row["key"] for row in co.export("outbox", "--policy", "A")] == [
        f"A:{DAY}:r1:completed:1",
        f"A:{DAY}:r1:letter:1",
    ]


def test_one_policy_leaves_one_audit_row_and_the_date_still_owed(co):
    co.load(policy("A"), policy("B"))
    before = len(co.export("audit"))
    assert counts(co.run("--policy", "A", *BECAUSE)) == {"due": 1, "done": 1}
    assert [(row["action"], row["subject"], row["reason"]) for row in co.export("audit")[before:]] == [
        ("run", f"{DAY} A", "a test")
    ]
    assert [(item["kind"], item["count"]) for item in co.attention()] == [("missed", 1)]


def test_mistaken_requests_are_refused(lite):
    lite.load(policy("A"))
    assert "--dry-run" in lite.refusal("run", "--date", DAY, "--to", "2025-03-21")
    assert "no policy" in lite.refusal("run", "--date", DAY, "--policy", "a")
    assert "before --date" in lite.refusal("run", "--date", DAY, "--to", "2025-03-01")
    assert "--reason" in lite.refusal("run", "--date", DAY, "--allow-lapses")
    assert "--read-only" in lite.refusal("--read-only", "run", "--date", DAY)


def test_a_date_runs_only_where_it_has_begun(co):
    co.configure(jurisdictions={"TR": {"zone": "Europe/Istanbul"}, "US": {"zone": "America/Chicago"}})
    co.load(policy("EAST"), policy("WEST", jurisdiction="US"))
    co.travel("2025-03-12T01:00Z")
    summary = co.run("--expect", co.run("--dry-run")["digest"])
    assert list(co.anniversaries()) == ["EAST"]
    assert "still 2025-03-11 in US" in summary["notes"][0]
    assert "future" in co.refusal("run", "--date", DAY, "--policy", "WEST")


def test_a_failed_policy_keeps_its_place_and_commits_nothing(co):
    co.add_step("assert work.policy.policy_id != 'B' or os.path.exists('mended'), 'no luck'", after="letter")
    co.load(policy("A"), policy("B"))
    assert counts(co.run(status=1)) == {"due": 2, "done": 1, "failed": 1}
    assert co.export("journal", "--policy", "B") == co.export("outbox", "--policy", "B") == []
    assert "at extra, step 8 of 8: AssertionError: no luck" in co.vade("policy", "show", "B").out
    assert f"1 policy failed at extra on {DAY}" in co.attention()[0]["summary"]
    co.write("mended", "")
    assert counts(co.run()) == {"due": 2, "done": 1, "already_done": 1}
    assert (co.attention(), co.anniversaries()["B"]["revision"]) == ([], 1)


def test_a_row_that_the_database_refuses_fails_its_policy_alone(co):
    co.load(*(policy(f"P{n}") for n in range(9)))
    co.sql(
        "INSERT INTO outbox (key, topic, policy_id, effective_date, payload, created_at)"
        f" VALUES ('P4:{DAY}:r1:letter:1', 'x', 'P4', '{DAY}', '{{}}', '2025-03-12 00:00:00')"
    )
    assert counts(co.run(status=1)) == {"due": 9, "done": 8, "failed": 1}
    assert "the database refused a row" in co.anniversaries()["P4"]["error"]
    assert co.export("journal", "--policy", "P4") == []


def test_anniversaries_run_in_order(co):
    co.load(policy("A"), as_of="2024-01-01")
    assert counts(co.run(status=1)) == {"due": 1, "waiting": 1}
    assert "2024-03-12 must run first" in co.anniversaries()["A"]["error"]
    co.run(day="2024-03-12")
    co.run()
    assert co.policies()["A"]["bonus"] == "6090.00"


def test_a_later_anniversary_stops_waiting_when_an_earlier_one_ends_the_policy(co):
    co.load(policy("A", paid_to="2023-03-12"), as_of="2024-03-11")
    assert counts(co.run(status=1)) == {"due": 1, "waiting": 1}
    co.run(day="2024-03-12")
    assert [row["policy_status"] for row in co.export("anniversaries")] == ["lapsed"]
    assert co.attention() == []


def test_an_endorsement_in_mid_chain_restarts_it(co):
    in_mid_chain(co, "policy", "endorse", "A", "--set", "sum_assured=50000", "--effective", DAY, *BECAUSE)
    co.load(policy("A"))
    co.run()
    assert co.anniversaries()["A"]["bonus_added"] == "1500.00"


def test_another_applications_update_raises_the_version(co):
    co.load(policy("A"))
    co.sql("UPDATE policies SET email = 'x'")
    assert co.sql("SELECT version FROM policies") == [(2,)]


def test_a_period_that_closes_just_before_the_commit_takes_no_posting(co):
    in_mid_chain(co, "period", "close", "2025-02", "--force", *BECAUSE)
    co.load(policy("A", issue_date="2015-02-10"), as_of="2025-02-01")
    co.run(day="2025-02-10")
    assert {(line["posting_date"], line["prior_period"]) for line in co.export("journal")} == {("2025-03-01", True)}
    assert [row["flag"] for row in co.export("flags")] == ["prior_period"]
    co.vade("verify")


def test_a_pause_stops_a_run_in_progress_but_not_one_started_under_it(co):
    in_mid_chain(co, "pause", "anniversary", *BECAUSE)
    co.load(*(policy(f"P{n}") for n in range(600)))
    summary = co.run("--workers", 1, status=1)
    assert counts(summary) == {"due": 600, "done": 500}
    assert "paused the job" in summary["stopped"]
    assert counts(co.run()) == {"due": 600, "done": 100, "already_done": 500}


def test_a_policy_locked_by_another_job_waits(pg):
    pg.load(policy("A"), policy("CEDED"))
    with pg.connect() as cession:
        cession.execute("SELECT FROM policies WHERE policy_id = 'CEDED' FOR UPDATE")
        assert counts(pg.run(status=1)) == {"due": 2, "done": 1, "waiting": 1}
    assert pg.anniversaries()["CEDED"]["error"] == "locked by another job"
    assert pg.run()["done"] == 1


def test_a_lapse_needs_payments_known_through_the_last_day_of_grace(co):
    co.load(policy("A", paid_to="2025-02-01"), policy("COVERED", paid_to="2025-02-10"), as_of="2025-02-20")
    assert counts(co.run(status=1)) == {"due": 2, "done": 1, "waiting": 1}
    co.pay("2025-03-02")
    assert co.run(status=1)["waiting"] == 1
    co.pay("2025-03-03")
    assert co.run()["lapsed"] == 1


def test_a_mass_lapse_is_held_before_any_lapse_commits(co):
    # The first chunk has one lapse, and the second all the others.
    co.load(*(policy(f"P{n:03}", **({"paid_to": ARREARS} if n == 0 or n >= 500 else {})) for n in range(700)))
    assert counts(co.run(status=1)) == {"due": 700, "done": 499, "held": 201}
    assert counts(co.run("--policy", "P000", status=1)) == {"due": 1, "held": 1}
    assert co.run("--allow-lapses", *BECAUSE)["lapsed"] == 201


def test_a_few_lapses_or_a_small_share_go_through(lite):
    lite.configure(
        anniversary={"max_lapse_share": 0.5}, jurisdictions={name: {"zone": "UTC"} for name in ("FEW", "HALF")}
    )
    few = (policy(f"F{n}", jurisdiction="FEW", paid_to=ARREARS) for n in range(19))
    lite.load(
        *few, *(policy(f"H{n}", jurisdiction="HALF", **({"paid_to": ARREARS} if n % 2 else {})) for n in range(40))
    )
    assert lite.run()["lapsed"] == 39


def test_a_dry_run_of_a_range_equals_the_real_run(co):
    co.configure(product(cycle="monthly"))
    policies = (
        policy("A"),
        policy("LAPSES", paid_to="2024-12-20"),
        policy("ENDS", issue_date="2015-02-12", term_years=10),
    )
    co.load(*policies, as_of="2025-01-01")
    co.pay("2025-03-19")
    before = co.snapshot()
    dry = co.run("--to", DAY, "--dry-run", "--out", "preview", day="2025-01-02")
    assert co.snapshot() == before
    real = co.run("--to", DAY, "--expect", dry["digest"], day="2025-01-02")
    assert (counts(dry), dry["accounts"]) == (counts(real), real["accounts"])
    assert (real["done"], real["lapsed"], real["matured"]) == (7, 1, 1)
    for what in ("anniversaries", "journal", "outbox"):
        file = co.folder / "preview" / f"{what}.csv"
        texts = file.read_text("utf-8-sig"), co.vade("export", what).out
        assert sorted(csv.reader(io.StringIO(texts[0]))) == sorted(csv.reader(io.StringIO(texts[1])))
        assert file.stat().st_mode & 0o077 == 0


def test_a_preview_of_the_future_assumes_premiums_and_the_months_between(lite):
    lite.configure(product("savings", cycle="monthly", interest=0, bonus_rate=0))
    lite.load(policy("A", opening_reserve=0, premium=1200, paid_to="2025-04-12"), as_of="2025-03-19")
    summary = lite.run("--to", "2025-09-30", "--dry-run", "--out", "preview", day="2025-07-01")
    assert "assume" in summary["notes"][0]
    rows = csv.DictReader(io.StringIO((lite.folder / "preview/anniversaries.csv").read_text("utf-8-sig")))
    assert [row["reserve"] for row in rows] == ["400.00", "500.00", "600.00"]


@pytest.mark.parametrize("looks_before_stopping", [0, 3])
def test_a_dry_run_that_is_stopped_leaves_no_files_and_no_comparison(lite, looks_before_stopping):
    lite.load(policy("A"))
    lite.configure(product(bonus_rate=0.04), file="other.toml")
    out, looks = lite.folder / "out", itertools.count()
    command = Run(date=date.fromisoformat(DAY), dry_run=True, out=out, compare=lite.folder / "other.toml")
    control = RunControl(goes_on=lambda: next(looks) < looks_before_stopping)
    with lite.installation() as installation, pytest.raises(Refusal, match="nothing was written"):
        execute(command, installation, Actor(), control)
    assert list(out.iterdir()) == []


def test_a_stale_digest_is_refused(co):
    co.load(policy("A"))
    digest = co.run("--dry-run")["digest"]
    co.vade("policy", "endorse", "A", "--set", "holder_name=Other", "--effective", DAY, *BECAUSE)
    assert "preview it again" in co.refusal("run", "--date", DAY, "--expect", digest)


def test_a_policy_that_changes_after_the_digest_is_checked_is_held(co):
    in_mid_chain(co, "policy", "endorse", "B", "--set", "sum_assured=5", "--effective", DAY, *BECAUSE, on_call=5)
    co.load(policy("A"), policy("B"))
    assert counts(co.run("--expect", co.run("--dry-run")["digest"], status=1)) == {"due": 2, "done": 1, "held": 1}
    assert co.anniversaries()["B"]["error"] == "it changed after the preview"


def test_compare_shows_which_policies_change_date_or_amount(co):
    co.load(policy("WEEKDAY"), policy("SATURDAY", issue_date="2015-03-15"), policy("SUNDAY", issue_date="2015-03-16"))
    co.configure(product(bonus_rate=0.04, calendar=[{"roll": "following"}]), file="next.toml")
    before = co.snapshot()
    found = co.run("--to", "2025-03-17", "--dry-run", "--compare", "next.toml", "--out", "preview")["compare"]
    assert (found["changed_date"], found["changed_amount"], found["totals"]["TRY"]["bonus_added"]) == (2, 3, "3000.00")
    assert {row["policy_id"]: row["date_after"] for row in found["policies"]}["SATURDAY"] == "2025-03-17"
    assert "SATURDAY" in (co.folder / "preview/changes.csv").read_text()
    assert (
        "2025-03-15 -> 2025-03-17" in co.vade("run", "--date", "2025-03-15", "--dry-run", "--compare", "next.toml").out
    )
    assert co.snapshot() == before


def test_workers_give_the_same_outcome_as_one_process(co):
    co.load(*(policy(f"P{n}", sum_assured=1000 + n) for n in range(1100)))
    assert co.run("--workers", 2, "--expect", co.run("--workers", 1, "--dry-run")["digest"])["done"] == 1100
    co.vade("verify")


def test_a_killed_run_is_finished_at_once_by_two_racing_reruns(co):
    co.add_step("while work.policy.policy_id > 'P0700' and os.path.exists('stall'):\n    time.sleep(0.01)")
    co.load(*(policy(f"P{n:04}") for n in range(1600)))
    co.write("stall", "")
    doomed = co.start("run", "--date", DAY, "--workers", 1)
    eventually(lambda: co.sql("SELECT count(*) FROM events") == [(500,)])
    assert co.json("status", status=None)["running"][0]["total"] == 1600
    co.kill(doomed)
    eventually(lambda: co.json("status", status=None)["running"] == [])  # PostgreSQL frees its locks a moment later
    co.vade("status", status=1)
    (co.folder / "stall").unlink()
    assert [racer.wait(60) for racer in [co.start("run", "--date", DAY) for _ in range(2)]] == [0, 0]
    assert Counter(row["bonus"] for row in co.export("policies")) == {"3000.00": 1600}
    co.vade("verify")


def test_sigterm_lets_the_chunk_in_hand_commit(lite):
    stall_each_policy(lite)
    lite.load(*(policy(f"P{n:04}") for n in range(600)))
    process = lite.start("run", "--date", DAY, "--workers", 1)
    eventually(lambda: has_a_policy_in_hand(lite))
    process.send_signal(signal.SIGTERM)
    let_go(lite)
    assert process.wait(60) == 1
    assert len(lite.anniversaries()) == 500


def test_a_large_day_has_larger_chunks_and_the_same_outcome(lite, monkeypatch):
    lite.load(*(policy(f"P{number:04}") for number in range(1100)))
    digest = lite.run("--dry-run")["digest"]
    monkeypatch.setattr("engine.anniversary.runs.execution.day._LARGE_DAY_POLICIES", 1100)
    assert counts(lite.run("--expect", digest)) == {"due": 1100, "done": 1100}
    assert lite.sql("SELECT count(*) FROM events GROUP BY recorded_at ORDER BY 1") == [(100,), (1000,)]
    lite.vade("verify")
