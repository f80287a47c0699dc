"""A second person's approval, and who counts as a person."""

import json
import re
import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from engine import identity
from engine.audit import Actor
from engine.errors import Refusal
from engine.execution import execute
from engine.oversight.approvals.commands import Approve
from tests.support.company import BECAUSE, DAY, ROOT, policy, product
from tests.support.servers import eventually

pytestmark = pytest.mark.incidents

REVERSE = "reverse", "--date", DAY, *BECAUSE


@pytest.fixture
def become(request, monkeypatch):
    """Logs in as someone: with a role of their own on PostgreSQL, and on SQLite with another account."""
    co = request.getfixturevalue(next(name for name in ("co", "lite", "pg") if name in request.fixturenames))

    def log_in(name):
        if not co.postgresql_url:
            return monkeypatch.setattr(identity, "account", lambda: name)
        if not co.sql(f"SELECT 1 FROM pg_roles WHERE rolname = '{name}'"):
            co.sql(f"CREATE ROLE {name} LOGIN IN ROLE vade")
        return monkeypatch.setenv("VADE_DATABASE_URL", co.postgresql_url.replace("//vade@", f"//{name}@"))

    co.load(policy("A"), policy("B"))
    co.run("--policy", "A")
    co.vade(
        "approvals",
        "enable",
        *(word for name in ("maker", "checker", "third") for word in ("--approver", name)),
        *BECAUSE,
    )
    log_in("maker")
    return log_in


def ask(co, *command):
    return co.json(*command, status=1)["id"]


def states(co):
    return [row["state"] for row in co.json("approvals", "list", status=None)]


def test_the_actor_is_not_taken_from_the_environment(co, monkeypatch):
    for name in ("USER", "LOGNAME", "SUDO_USER", "USERNAME", "LNAME"):
        monkeypatch.setenv(name, "forged")
    co.vade("pause", "outbox", *BECAUSE)
    (entry,) = co.export("audit")
    assert entry["actor"] == ("vade" if co.postgresql_url else identity.account())
    assert (entry["login"], "forged" in str(entry), bool(entry["host"])) == (identity.login(), False, True)


def test_only_another_approver_carries_it_out_and_the_trail_has_both(co, become):
    number = ask(co, *REVERSE)
    assert ask(co, *REVERSE) == number
    shown = co.vade("approvals", "show", number).out
    assert all(words in shown for words in ("Reversed 1 anniversary", "journal: debit", "anniversary.reversed"))
    assert "approver's decision" in co.refusal("ack", f"approvals:{number}", "--until", "2025-04-01", *BECAUSE)
    assert "your own" in co.refusal("approvals", "approve", number, *BECAUSE)
    become("visitor")
    assert "approvers are" in co.refusal("approvals", "approve", number, *BECAUSE)
    assert "maker's to withdraw" in co.refusal("approvals", "withdraw", number)
    become("checker")
    co.vade("approvals", "approve", number, *BECAUSE)
    assert co.balances() == {}
    assert [(row["action"], row["actor"], row["approver"]) for row in co.export("audit")[-3:]] == [
        ("approvals request", "maker", None),
        ("reverse", "maker", "checker"),
        ("approvals approve", "checker", None),
    ]
    newest = co.json("runs")[0]
    assert (newest["kind"], newest["outcome"], newest["done"]) == ("reversal", "finished", 1)
    co.vade("verify")


@pytest.mark.parametrize("meanwhile", [("run", "--date", DAY), ("period", "close", "2025-03", "--force", *BECAUSE)])
def test_a_request_whose_effect_has_changed_is_refused(co, become, meanwhile):
    co.travel("2025-04-02T10:00:00Z")
    number = ask(co, *REVERSE)
    co.vade(*meanwhile)
    become("checker")
    assert "no longer do what was shown" in co.refusal("approvals", "approve", number, *BECAUSE)
    assert states(co) == ["pending"]


def test_what_would_be_refused_is_no_request_and_requests_end_in_three_more_ways(co, become):
    assert "nothing to reverse" in co.refusal("reverse", "--date", "2025-03-13", *BECAUSE)
    co.vade("approvals", "withdraw", ask(co, *REVERSE))
    rejected, expired = ask(co, *REVERSE), ask(co, *REVERSE, "--policy", "A")
    become("checker")
    co.vade("approvals", "reject", rejected, *BECAUSE)
    co.travel("2025-03-23T11:00:00Z")
    for number in (1, rejected, expired):
        co.refusal("approvals", "approve", number, *BECAUSE)
    assert states(co) == ["expired", "rejected", "withdrawn"]
    assert "approvals" not in {item["job"] for item in co.attention()}


def test_a_request_keeps_the_file_that_was_shown(co, become):
    file = co.write("ends.csv", f"policy_id,date,cause\nA,{DAY},death\n")
    number, shown = ask(co, "policy", "terminate", "--file", file, *BECAUSE), file.read_bytes()
    co.write("ends.csv", "policy_id,date,cause\nB,2025-03-11,death\n")
    become("checker")
    co.vade("approvals", "show", number, "--files", "saved")
    assert (co.folder / "saved/ends.csv").read_bytes() == shown
    co.vade("approvals", "approve", number, *BECAUSE)
    assert [row["status"] for row in co.export("policies")] == ["terminated", "in_force"]


@pytest.mark.parametrize("lock_works", [True, False])
def test_two_approvers_racing_carry_it_out_once(co, become, monkeypatch, lock_works):
    number = ask(co, "policy", "endorse", "A", "--set", "holder_name=Can", "--correction", *BECAUSE)

    def approve(name):
        try:
            return execute(Approve(id=number), installation, Actor("mine", name)).request.decided_by
        except Refusal:
            return None

    with co.installation() as installation, ThreadPoolExecutor(2) as threads:
        if not lock_works:  # as when its holder has lost its connection
            acquire = installation.db.locks.acquire
            monkeypatch.setattr(installation.db.locks, "acquire", lambda name, **how: acquire(uuid.uuid4().hex, **how))
        winners = [name for name in threads.map(approve, ["checker", "third"]) if name]
    assert [row["approver"] for row in co.export("audit") if row["action"] == "policy endorse"] == winners
    assert len(winners) == 1


def test_an_emergency_acts_at_once_and_is_an_item_until_another_has_reviewed_it(co, become):
    co.vade("pause", "outbox", *BECAUSE)
    co.vade("resume", "outbox", *BECAUSE)
    co.vade(*REVERSE, "--emergency")
    assert co.balances() == {}
    co.travel("2025-04-20T10:00:00Z")
    assert [item["kind"] for item in co.attention() if item["job"] == "approvals"] == ["emergency"]
    for command in ("approve", "withdraw"):
        co.refusal("approvals", command, 1, *BECAUSE)
    become("checker")
    co.run()
    co.vade("approvals", "approve", 1, *BECAUSE)
    assert (states(co), bool(co.balances())) == (["reviewed"], True), "a review does not do it again"


def test_the_policy_changes_only_with_approval(co, become):
    change = "approvals", "enable", "--approver", "maker", "--for", "period reopen", *BECAUSE
    assert "Choose from" in co.refusal(*change, "--for", "pause")
    number = ask(co, *change)
    ask(co, *REVERSE)
    become("checker")
    co.vade("approvals", "approve", number, *BECAUSE)
    co.vade(*REVERSE)
    become("maker")
    assert "only approver" in co.refusal("approvals", "disable", *BECAUSE)


def test_a_restore_neither_turns_approvals_off_nor_revives_a_request(co):
    co.load(policy("A"))
    co.run()
    before_approvals = co.back_up()
    co.vade("approvals", "enable", "--approver", "checker", *BECAUSE)
    ask(co, *REVERSE)
    co.restore(co.back_up())
    assert states(co) == ["emergency", "expired"]
    co.restore(before_approvals)
    ask(co, *REVERSE)


def test_a_restore_is_reviewed_and_so_is_an_emergency_that_it_undid(lite, become):
    backup = lite.back_up()
    lite.vade(*REVERSE, "--emergency")
    lite.restore(backup, readable=True)
    waiting = {row["command"].split()[1]: row["id"] for row in lite.json("approvals", "list", status=None)}
    assert (sorted(waiting), states(lite)) == (["restore", "reverse"], ["emergency"] * 2)
    become("checker")
    for number in waiting.values():
        lite.vade("approvals", "approve", number, *BECAUSE)
    assert states(lite) == ["reviewed"] * 2


def test_an_edited_config_does_not_let_held_lapses_through(lite, become):
    lite.configure(anniversary={"max_lapse_share": 1})
    assert "anniversary.max_lapse_share: none -> 1" in lite.refusal("run", "--date", DAY)


def test_an_import_that_changes_a_contract_is_a_correction_and_shows_each_change(lite, become):
    file = lite.write("moved.csv", "policy_id,issue_date\nB,2014-03-12\n")
    request = lite.json("policy", "import", file, "--as-of", "2025-03-11", *BECAUSE, status=1)
    assert "change: B issue_date: 2015-03-12 -> 2014-03-12" in request["effect"]
    assert lite.policies()["B"]["issue_date"] == "2015-03-12"


def test_new_rules_are_approved_only_while_they_would_change_what_was_shown(lite, become):
    lite.configure(product(bonus_rate=0.3))
    stale = ask(lite, "rules", "adopt", *BECAUSE)
    lite.configure()
    lite.load(policy("LARGE", sum_assured=90_000_000))
    lite.configure(product(bonus_rate=0.3))
    fresh = ask(lite, "rules", "adopt", *BECAUSE)
    become("checker")
    assert "outlook: bonus_cost TRY" in lite.refusal("approvals", "approve", stale, *BECAUSE)
    lite.vade("approvals", "approve", fresh, *BECAUSE)


def test_an_emergency_may_read_a_query_and_keeps_no_url(lite, become):
    query = lite.write("feed.sql", "SELECT 'B' AS policy_id, '2025-03-12' AS paid_to")
    sqlite3.connect(lite.folder / "hunter2.db").close()
    source = "--query", query, "--url", "sqlite:///hunter2.db", "--through", "2025-03-19"
    lite.vade("policy", "payments", *source, "--correction", "--emergency", *BECAUSE, status=None)
    assert (lite.policies()["B"]["paid_to"], states(lite)) == ("2025-03-12", ["emergency"])
    assert "hunter2" not in str(lite.sql("SELECT * FROM approval_requests"))


def test_an_incident_and_the_hand_over_name_both_people_however_busy_the_shift(lite, become):
    lite.vade("period", "close", "2025-03", "--force", *BECAUSE)
    for count in range(13):
        lite.vade("policy", "endorse", "B", "--set", f"email=b{count}@example.org", "--reason", f"move {count}")
    number = ask(lite, *REVERSE)
    become("checker")
    lite.vade("approvals", "approve", number, *BECAUSE)
    assert {row["caused_by"] for row in lite.json("incidents", "--reportable")} == {"maker, approved by checker"}
    assert f"maker reverse {DAY}, approved by checker" in lite.vade("handover", status=None).out


def test_an_alert_goes_out_with_no_engine(lite, become, relay):
    lite.configure(alerts={"notify": [f"mailto://127.0.0.1:{relay.port}?from=vade@example.com&to=boss@example.com"]})
    ask(lite, *REVERSE)
    assert "maker asks for approval" in relay.message_to("boss@example.com").get_body(["plain", "html"]).get_content()


def test_all_three_kinds_of_role_work_under_the_manuals_grants(pg, monkeypatch):
    def become(name):
        monkeypatch.setenv("VADE_DATABASE_URL", url := pg.postgresql_url.replace("//vade@", f"//{name}@"))
        return url

    (grants,) = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/control.md").read_text(), re.S)
    pg.sql(grants, "GRANT USAGE ON SCHEMA test TO PUBLIC", "GRANT SELECT ON test.clock TO PUBLIC")
    become("ayse")
    pg.load(policy("A", issue_date="2015-03-19"))
    pg.vade("approvals", "enable", "--approver", "can", *BECAUSE)
    url = become("vade_engine")
    with pg.engine():
        eventually(
            lambda: pg.sql(
                "SELECT 1 FROM run_history WHERE kind = 'run' AND counts LIKE '%\"done\":1,%' AND outcome = 'finished'"
            )
        )
        assert pg.attention() == []
    with psycopg.connect(url) as connection, pytest.raises(psycopg.errors.InsufficientPrivilege):
        connection.execute("DELETE FROM approval_policy")
    become("ayse")
    number = ask(pg, "reverse", "--date", "2025-03-19", *BECAUSE)
    become("can")
    pg.vade("approvals", "approve", number, *BECAUSE)
    become("deniz")
    for command in ("status", "verify", "runs", "incidents", "occurrences", "handover", "approvals list"):
        assert json.loads(pg.vade("--read-only", *command.split(), "--json", status=None).out)
    assert {row["actor"] for row in pg.export("audit")} == {"ayse", "can"}
    assert "permission denied" in pg.refusal("pause", "all", *BECAUSE)
