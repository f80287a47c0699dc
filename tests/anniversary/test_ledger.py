import threading

import psycopg
import pytest

from tests.support.company import BECAUSE, DAY, policy, product
from tests.support.servers import eventually

FEBRUARY = "2025-02-10"


def line(key, posting_date):
    day = f"'{posting_date}'"
    columns = "effective_date, posting_date, policy_id, key, account, other_account, amount, to_reserve, currency"
    return f"INSERT INTO journal ({columns}) VALUES ({day}, {day}, 'X', '{key}', 'x', 'y', 1, 0, 'TRY')"


def test_a_wrong_bonus_rate_takes_two_commands_to_put_right(co):
    co.configure(product(bonus_rate=0.3))
    co.load(policy("A"), policy("B"))
    co.run()
    wrong = co.snapshot()
    co.configure(product(bonus_rate=0.03))
    assert co.json("reverse", "--date", DAY, "--dry-run")["anniversaries"] == 2
    assert co.snapshot() == wrong
    co.vade("reverse", "--date", DAY, *BECAUSE)
    assert (co.balances(), co.attention()[0]["kind"]) == ({}, "reversed")
    cancelled = {key for message in co.messages("anniversary.reversed") for key in message["data"]["cancels"]}
    assert cancelled == {row["key"] for row in wrong["journal"] + wrong["outbox"]}
    co.run()
    assert [
        (row["revision"], row["state"], row["bonus_added"]) for row in co.export("anniversaries", "--policy", "A")
    ] == [
        (1, "reversed", "30000.00"),
        (2, "done", "3000.00"),
    ]
    assert co.attention() == []
    co.vade("verify")


def test_a_reversal_takes_its_product_and_their_later_anniversaries(co):
    co.configure(products={"plan": product(cycle="monthly"), "other": product(cycle="monthly")})
    co.load(policy("A"), policy("B", product="other"), as_of="2025-01-01")
    co.run(day="2025-01-12")
    after_january = co.policies()["A"]
    co.run("--to", DAY, day="2025-01-13")
    result = co.json("reverse", "--date", "2025-02-12", "--product", "plan", *BECAUSE)
    assert (result["policies"], result["anniversaries"], result["last_date"]) == (1, 2, DAY)
    assert co.policies()["A"] == after_january
    assert co.policies()["B"]["bonus"] == "3000.00"
    assert "nothing to reverse" in co.refusal("reverse", "--date", "2025-02-12", "--product", "plan", *BECAUSE)
    assert "--reason" in co.refusal("reverse", "--date", "2025-02-12")
    co.vade("verify")


def test_a_reversal_into_a_closed_period_is_a_prior_period_item(co):
    co.load(policy("A", issue_date="2015-02-10"), as_of="2025-02-01")
    assert f"vade run --date {FEBRUARY}" in co.refusal("period", "close", "2025-02", *BECAUSE)
    co.run(day=FEBRUARY)
    co.vade("period", "close", "2025-02", *BECAUSE)
    closed = co.json("period", "report", "2025-02")
    co.vade("reverse", "--date", FEBRUARY, *BECAUSE)
    march = co.json("period", "report", "2025-03")
    assert co.json("period", "report", "2025-02") == closed
    assert march["prior_period"] == [{"effective_date": FEBRUARY, "entries": 2, "accounts": march["accounts"]}]
    assert [(row["month"], row["state"], row["lines"]) for row in co.json("period", "list")] == [
        ("2025-02", "closed", 4),
        ("2025-03", "open", 4),
    ]
    co.vade("verify")


def test_a_reopened_month_takes_postings_again(co):
    co.load(policy("A", issue_date="2015-02-10"), as_of="2025-02-01")
    co.vade("period", "close", "2025-02", "--force", *BECAUSE)
    assert "closed already" in co.refusal("period", "close", "2025-01", *BECAUSE)
    assert "not begun" in co.refusal("period", "close", "2025-04", "--force", *BECAUSE)
    assert "not closed" in co.refusal("period", "reopen", "2025-03", *BECAUSE)
    co.vade("period", "reopen", "2025-01", *BECAUSE)
    assert co.json("status", status=1)["todays"]["accounting"] == "2025-01-31"
    co.run(day=FEBRUARY)
    assert {row["posting_date"] for row in co.export("journal")} == {FEBRUARY}
    co.vade("verify")


def test_the_database_itself_refuses_a_posting_into_a_closed_period(co):
    co.vade("period", "close", "2025-02", *BECAUSE)
    with pytest.raises(Exception, match="period is closed"):
        co.sql(line("late", "2025-02-28"))
    co.sql(line("in time", "2025-03-01"))


def test_a_close_waits_for_another_applications_posting_in_flight(pg):
    pg.load(policy("A"))
    with pg.connect() as poster:
        poster.execute(line("racing", FEBRUARY))
        closing = pg.start("period", "close", "2025-02", *BECAUSE)
        eventually(lambda: pg.sql("SELECT FROM pg_locks WHERE NOT granted"))
        poster.commit()
    assert closing.wait(30) == 0
    assert pg.sql("SELECT lines FROM period_seals") == [(2,)]


def test_a_posting_waits_for_a_close_in_flight_and_is_then_refused(pg):
    with pg.connect() as closer, pg.connect() as poster:
        closer.execute("UPDATE book_state SET closed_through = '2025-02-28'")
        commit = threading.Thread(
            target=lambda: (eventually(lambda: pg.sql("SELECT FROM pg_locks WHERE NOT granted")), closer.commit())
        )
        commit.start()
        with pytest.raises(psycopg.Error, match="period is closed"):
            poster.execute(line("racing", FEBRUARY))
        commit.join()


@pytest.mark.parametrize(("table", "column"), [("journal", "account"), ("audit", "reason")])
def test_the_journal_and_the_audit_trail_are_append_only(co, table, column):
    co.load(policy("A"))
    co.run()
    replace = f"TRUNCATE {table}" if co.postgresql_url else f"INSERT OR REPLACE INTO {table} SELECT * FROM {table}"
    for statement in (f"UPDATE {table} SET {column} = 'x'", f"DELETE FROM {table}", replace):
        with pytest.raises(Exception, match="append-only"):
            co.sql(statement)
