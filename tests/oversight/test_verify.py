"""Each kind of damage, done on purpose with the guards taken down."""

import pytest

from tests.support.company import BECAUSE, policy, product

COPY_FIRST = """INSERT INTO journal SELECT 'again' || key, line, policy_id, effective_date, {revision}, kind,
    posting_date, account, on_reserve, debit, credit, currency
    FROM journal WHERE kind = '{kind}' AND effective_date = '{day}'"""
DAMAGE = {
    "an unbalanced entry": ("UPDATE journal SET debit = debit + 1 WHERE account = 'bonus_cost'", "entries balance"),
    "a lost line": ("DELETE FROM journal WHERE account = 'bonus_cost'", "entries balance"),
    "a lost entry": ("DELETE FROM journal WHERE kind = 'reserve' AND effective_date = '2025-03-12'", "reserves tie"),
    "an edited reserve": (
        "UPDATE policies SET reserve = reserve + 1, opening_reserve = opening_reserve + 1",
        "reserves tie",
    ),
    "an edited bonus": ("UPDATE policies SET bonus = bonus * 2", "bonuses tie"),
    "a lost anniversary": ("DELETE FROM anniversaries WHERE effective_date = '2025-02-12'", "none skipped"),
    "a skipped number": ("UPDATE policies SET next_number = next_number + 1", "none skipped"),
    "a moved date": ("UPDATE policies SET next_date = '2030-01-01'", "none skipped"),
    "a rewound policy": ("UPDATE policies SET next_number = next_number - 1", "none doubled"),
    "a bonus posted twice": (COPY_FIRST.format(revision=1, kind="bonus", day="2025-03-12"), "entries match"),
    "postings with no anniversary": (COPY_FIRST.format(revision=2, kind="bonus", day="2025-03-12"), "none doubled"),
    "a posting after the close": (COPY_FIRST.format(revision=1, kind="reserve", day="2025-02-12"), "closed periods"),
    "a posting moved into a closed month": (
        "UPDATE journal SET posting_date = '2024-06-01' WHERE kind = 'bonus'",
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
