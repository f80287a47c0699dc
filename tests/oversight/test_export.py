import csv
import io

from tests.support.company import DAY, policy


def test_users_text_stays_text(lite):
    names = ["=HYPERLINK(1)", "@SUM(1)", "-2+3", 'line\n"break", too', "\x1b[2Jgone"]
    lite.load(*(policy(f"P{n}", holder_name=name, opening_reserve=-5) for n, name in enumerate(names)))
    rows = list(csv.DictReader(io.StringIO(lite.vade("export", "policies").out)))
    assert [row["holder_name"] for row in rows[:4]] == ["'=HYPERLINK(1)", "'@SUM(1)", "'-2+3", names[3]]
    assert rows[0]["reserve"] == "-5.00"
    assert [row["holder_name"] for row in lite.export("policies")] == names
    assert "\x1b" not in lite.vade("policy", "show", "P4").out


def test_filters(co):
    co.load(policy("A"), policy("B"), policy("C", issue_date="2015-03-13"))
    co.run("--to", "2025-03-13")
    for what in ("anniversaries", "journal", "outbox"):
        assert {row["policy_id"] for row in co.export(what, "--to", DAY)} == {"A", "B"}
        assert {row["policy_id"] for row in co.export(what, "--from", "2025-03-13")} == {"C"}
        assert {row["policy_id"] for row in co.export(what, "--policy", "B")} == {"B"}
    assert co.export("audit", "--to", "2025-03-19") == []
    assert co.export("audit", "--to", "2025-03-20")[0]["at"].startswith("2025-03-20T10:00:")
    assert "Choose from" in co.refusal("export", "everything")
