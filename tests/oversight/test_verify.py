"""Each kind of damage, done on purpose with the guards taken down."""

import hashlib
import json
from contextlib import nullcontext

import pytest

from engine.oversight.verify import verify
from tests.support import invoices
from tests.support.company import BECAUSE, policy, product, toml
from tests.support.servers import eventually

COPY_FIRST = """INSERT INTO journal (key, policy_id, effective_date, posting_date, account, other_account, amount,
    to_reserve, currency) SELECT replace(replace(key, ':r1:', ':r{revision}:'), '{kind}:1', '{kind}:2'), policy_id,
    effective_date, posting_date, account, other_account, amount, to_reserve, currency
    FROM journal WHERE key = policy_id || ':{day}:r1:{kind}:1' AND effective_date = '{day}'"""
DAMAGE = {
    "an edited amount": (
        "UPDATE journal SET amount = amount + 1, to_reserve = 0 WHERE key LIKE '%:bonus:1'",
        "entries match",
    ),
    "a lost entry": (
        "DELETE FROM journal WHERE key LIKE '%:reserve:1' AND effective_date = '2025-03-12'",
        "reserves tie",
    ),
    "an edited reserve": (
        "UPDATE policies SET reserve = reserve + 1, opening_reserve = opening_reserve + 1",
        "reserves tie",
    ),
    "an edited bonus": ("UPDATE policies SET bonus = bonus * 2", "bonuses tie"),
    "a lost anniversary": ("DELETE FROM events WHERE effective_date = '2025-02-12'", "none skipped"),
    "a skipped number": ("UPDATE policies SET next_number = next_number + 1", "none skipped"),
    "a moved date": ("UPDATE policies SET next_date = '2030-01-01'", "none skipped"),
    "a rewound policy": ("UPDATE policies SET next_number = next_number - 1", "none doubled"),
    "a bonus posted twice": (COPY_FIRST.format(revision=1, kind="bonus", day="2025-03-12"), "entries match"),
    "postings with no anniversary": (COPY_FIRST.format(revision=2, kind="bonus", day="2025-03-12"), "none doubled"),
    "a posting after the close": (COPY_FIRST.format(revision=1, kind="reserve", day="2025-02-12"), "closed periods"),
    "a posting moved into a closed month": (
        "UPDATE journal SET posting_date = '2024-06-01' WHERE key LIKE '%:bonus:1'",
        "closed periods",
    ),
    "a lost message": ("DELETE FROM outbox WHERE topic = 'anniversary.completed'", "outbox complete"),
}


@pytest.mark.parametrize(("statement", "check"), DAMAGE.values(), ids=DAMAGE)
def test_damage_is_found_and_named(co, statement, check):
    co.configure(product(cycle="monthly"))
    co.load(policy("A"), as_of="2025-02-01")
    co.run("--to", "2025-03-12", day="2025-02-12")
    co.vade("period", "close", "2025-02", *BECAUSE)
    assert co.json("verify")["findings"] == []
    if co.postgresql_url:
        co.sql("ALTER TABLE journal DISABLE TRIGGER USER", statement)
    else:
        co.sql(*(f"DROP TRIGGER journal_{name}" for name in ("no_update", "no_delete", "open_period")), statement)
    found = {finding["check"]: finding["subject"] for finding in co.json("verify", status=1)["findings"]}
    assert found[check].startswith(("A", "202"))
    assert "guards in place" in found


@pytest.fixture
def lived_in(co, integrator):
    """A closed month and an open one, custom outputs, a termination, a policy with no history, and two invoices."""
    co.add_step("work.post('fees', 'agents', 5)\nwork.emit('house.note', 1)\nwork.flag('seen')", cycle="monthly")
    co.write(
        "config.toml", f"{(co.folder / 'config.toml').read_text()}invoicing = {toml(invoices.settings(integrator.url))}"
    )
    co.load(
        policy("A"),
        policy("ENDED", issue_date="2015-03-01"),
        policy("IDLE", issue_date="2025-03-15"),
        as_of="2025-02-01",
    )
    co.vade("policy", "terminate", "ENDED", "--date", "2025-02-20", "--cause", "death", *BECAUSE)
    co.run("--to", "2025-03-12", day="2025-02-12")
    co.vade("period", "close", "2025-02", *BECAUSE)
    invoices.submit(co, invoices.request("issued"))
    with co.engine():
        invoices.reach(co, accepted=1)
    invoices.submit(co, invoices.request("queued"))
    return co


CUSTOM = "substr(key, length(key) - 7) = 'custom:1' AND effective_date = '2025-03-12'"
QUIETER_DAMAGE = {
    "DELETE FROM outbox WHERE topic = 'anniversary.letter'": "outbox complete",
    "DELETE FROM outbox WHERE topic = 'house.note'": "outbox complete",
    "DELETE FROM outbox WHERE topic = 'policy.terminated'": "outbox complete",
    "DELETE FROM outbox WHERE topic = 'period.closed'": "closed periods",
    "DELETE FROM outbox WHERE topic = 'invoice.accepted'": "invoice records",
    "UPDATE outbox SET payload = replace(payload, 'Gül', 'Can')": "messages unchanged",
    "UPDATE outbox SET effective_date = '2020-01-01'": "messages unchanged",
    "UPDATE invoices SET currency = 'EUR' WHERE request_id = 'issued'": "invoice records",
    "UPDATE outbox SET payload = 'rubbish'": "messages unchanged",
    f"DELETE FROM journal WHERE {CUSTOM}": "entries match",
    COPY_FIRST.format(revision=1, kind="custom", day="2025-03-12"): "entries match",
    f"UPDATE journal SET account = 'other' WHERE {CUSTOM}": "entries match",
    "UPDATE journal SET account = 'other' WHERE account = 'fees' AND posting_date < '2025-03-01'": "closed periods",
    "DELETE FROM period_seals": "closed periods",
    "UPDATE book_state SET closed_through = NULL": "closed periods",
    "DELETE FROM policies WHERE policy_id = 'A'": "policies kept",
    "DELETE FROM policies WHERE policy_id = 'IDLE'": "policies kept",
    "UPDATE policies SET status = 'lapsed', next_date = NULL WHERE policy_id = 'A'": "reserves tie",
    "UPDATE policies SET status = 'terminated', next_date = NULL WHERE policy_id = 'A'": "statuses tie",
    "UPDATE events SET reserve = reserve + 1 WHERE effective_date = '2025-02-12'": "figures match",
    "DELETE FROM flags": "figures match",
    "UPDATE invoices SET payable = payable + 1 WHERE request_id = 'issued'": "invoice records",
    "UPDATE invoices SET payable = payable + 1 WHERE request_id = 'queued'": "invoice records",
    "UPDATE invoices SET request = replace(request, 'Konak', 'Buca') WHERE request_id = 'issued'": "invoice records",
    "DELETE FROM audit WHERE action = 'policy terminate'": "audit trail",
    "DELETE FROM audit WHERE id = (SELECT max(id) FROM audit)": "audit trail",
    "UPDATE audit SET actor = 'nobody'": "audit trail",
    "DROP INDEX outbox_once": "guards in place",
    "DROP INDEX anniversaries_once": "guards in place",
}
ON_POSTGRESQL = {
    "ALTER TABLE journal ENABLE REPLICA TRIGGER journal_append_only": "guards in place",
    "ALTER TABLE journal DROP CONSTRAINT journal_once": "guards in place",
    "ALTER TABLE occurrences DROP CONSTRAINT occurrences_once": "guards in place",
}


def test_damage_is_found_even_with_the_guards_put_back(lived_in, monkeypatch):
    """Each is done in a transaction that `verify` then reads in, and that is rolled back."""
    assert lived_in.json("verify")["findings"] == []
    with lived_in.installation() as installation:
        for statement, check in (QUIETER_DAMAGE | (ON_POSTGRESQL if lived_in.postgresql_url else {})).items():
            with installation.db.writing() as connection:
                run = connection.exec_driver_sql
                if lived_in.postgresql_url:
                    run("SET LOCAL session_replication_role = replica")
                    run(statement)
                else:
                    triggers = run("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").all()
                    for each in (
                        *(f"DROP TRIGGER {name}" for name, _ in triggers),
                        statement,
                        *(sql for _, sql in triggers),
                    ):
                        run(each)
                monkeypatch.setattr(installation.db, "reading", lambda: nullcontext(connection))
                assert check in {finding.check for finding in verify(installation).findings}, statement
                connection.rollback()


def test_a_closed_months_digest_goes_downstream_and_can_be_worked_out_from_the_export(lived_in):
    names = "key", "policy_id", "effective_date", "posting_date", "account", "debit", "credit", "currency"
    rows = lived_in.export("journal", "--from", "2025-02-01", "--to", "2025-02-28")
    text = "".join(
        json.dumps([row[name] for name in names], separators=(",", ":"), ensure_ascii=False) + "\n" for row in rows
    )
    lived_in.vade("period", "reopen", "2025-02", *BECAUSE)
    lived_in.vade("period", "close", "2025-02", *BECAUSE)
    assert [
        (each["data"]["revision"], each["data"]["lines"], each["data"]["digest"])
        for each in lived_in.messages("period.closed")
    ] == [(revision, len(rows), hashlib.sha256(text.encode()).hexdigest()) for revision in (1, 2)]
    lived_in.vade("verify")


@pytest.mark.connects_afresh
def test_a_database_that_has_gone_fails_both_checks(co):
    co.sql("DROP SCHEMA public CASCADE") if co.postgresql_url else (co.folder / "data/vade.db").unlink()
    for check in ("status", "verify"):
        assert "no Vade database" in co.vade(check, status=2).err


def test_status_can_expect_an_engine(co):
    co.vade("status")
    assert [item["id"] for item in co.json("status", "--expect-engine", status=1)["attention"]] == ["engine:none"]
    with co.engine():
        eventually(lambda: co.vade("status", "--expect-engine", status=None).status == 0)
