"""Dated tables: loading and comparing them, waiting for a value, and correcting one that has been used."""

from datetime import date

import pytest

from engine.anniversary.dated_tables.loading import load_table
from engine.anniversary.runs.execution import chunk
from engine.anniversary.runs.execution.custom_steps import StepWatch
from engine.audit import Actor
from tests.support.company import BECAUSE, DAY, policy
from tests.support.life import items, load_values

INDEXED = "work.post('fee', 'income', work.table('cpi', work.policy.index, work.effective_date.replace(day=1)))"


def indexed(co):
    co.add_step(INDEXED)
    co.load(policy("A", index="TUFE"), policy("B", index="UFE"))
    load_values(co, "cpi", "2025-03-01,TUFE,30", "2025-03-01,UFE,5")


def test_every_version_is_kept_listed_and_compared(co):
    load_values(co, "CPI", "2025-01-01,TUFE,30.10", "2025-02-01,TUFE,31")
    second = load_values(co, "cpi", "2025-01-01,TUFE,30.1", "2025-02-01,TUFE,-1", "2025-03-01,TUFE,0")
    assert [second[key] for key in ("version", "added", "corrected", "unchanged")] == [2, 1, 1, 1]
    assert load_values(co, "cpi", "2025-03-01,TUFE,0")["version"] == 2
    assert load_values(co, "cpi", "2025-03-01,TUFE,9", options=["--dry-run"])["corrected"] == 1
    assert [(row["table"], row["version"], row["values"]) for row in co.json("table", "list")] == [("cpi", 2, 3)]
    assert [row["value"] for row in co.json("table", "show", "cpi")] == ["30.10", "-1", "0"]
    assert [row["value"] for row in co.json("table", "show", "cpi", "--version", 1, "--from", "2025-02-01")] == ["31"]
    assert [(row["old"], row["new"]) for row in co.json("table", "compare", "cpi")["changes"]] == [
        ("31", "-1"),
        (None, "0"),
    ]
    assert (len(co.json("table", "versions", "cpi")), len(co.export("tables"))) == (2, 4)
    assert [row["action"] for row in co.export("audit")].count("table load") == 3
    assert "Its latest is 2" in co.refusal("table", "compare", "cpi", 1, 3)
    assert "There are: cpi" in co.refusal("table", "show", "prices")
    with pytest.raises(Exception, match="append-only"):
        co.sql("DELETE FROM table_values")
    co.sql("UPDATE table_loads SET added = 9 WHERE version = 1")
    assert "has 2 of its 9 values" in co.vade("verify", status=1).out


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("date,name,value\n2025-03-03,İŞ,2.125\n", "utf-8"),
        ("\ufeffDate , Name , Value\r\n\r\n2025-03-03, İŞ ,2.125\r\n2025-03-03,İŞ,2.1250\r\n", "utf-8"),
        ("date;name;value\n03.03.2025;İŞ;2,125\n04.03.2025;İŞ;2,15\n", "cp1254"),
        ("date\tname\tvalue\n2025-03-03\tİŞ\t2.125\n2025-03-04\tİŞ\t2.1\n", "utf-16"),
    ],
)
def test_a_file_as_people_save_it(lite, text, encoding):
    lite.vade("table", "load", "prices", lite.write("p.csv", text.encode(encoding)), "--encoding", encoding)
    assert lite.json("table", "show", "prices")[0] == {
        "date": "2025-03-03",
        "name": "İŞ",
        "value": "2.125",
        "version": 1,
    }


@pytest.mark.parametrize(
    ("rows", "fault"),
    [
        ("2025-03-04;AAA;0", 'row 3, column value, value "0": a price must be more than zero'),
        ("2025-03-04;AAA;-2", "more than zero"),
        ("2025-03-04;AAA;", "row 3, column value"),
        ("2025-03-04;AAA;NaN", "not a number"),
        ("2025-03-04;;2", "row 3, column name"),
        ("2025-03-03;AAA;3", "row 2 gives 2 for the same name and date"),
        ("2025-03-04;AAA;2.125", "could be 2.125 or 2125"),
    ],
)
def test_a_bad_row_loads_nothing(lite, rows, fault):
    assert fault in lite.refusal(
        "table", "load", "prices", lite.write("p.csv", f"date;name;value\n2025-03-03;AAA;2\n{rows}\n")
    )
    assert lite.json("table", "list") == []


def test_a_step_that_catches_the_lack_of_a_value_still_waits(lite):
    lite.add_step(f"try:\n    {INDEXED}\nexcept BaseException:\n    pass")
    lite.load(policy("A", index="TUFE"))
    load_values(lite, "cpi", "2025-02-28,TUFE,30")
    assert lite.run(status=1)["causes"][0]["error"] == "the table cpi lacks TUFE on 2025-03-01"


def test_a_correction_names_just_the_events_that_used_it_until_they_are_run_again(co):
    indexed(co)
    co.run()
    assert load_values(co, "cpi", "2025-03-01,TUFE,32", "2025-03-01,UFE,5")["contradicted"] == {DAY: 1}
    item = items(co)["table_value"]
    assert item["summary"] == f"1 event of {DAY} used TUFE of 2025-03-01 in cpi at 30, since corrected to 32: A"
    assert co.json("reverse", "--date", DAY, "--used-corrected", *BECAUSE)["policies"] == 1
    co.run()
    assert (co.balances()["fee"], co.attention()) == ("37.00", [])
    compared = co.json("policy", "compare", "A", "--date", DAY)
    assert compared["inputs"] == [{"what": "TUFE of 2025-03-01 in cpi", "old": "30", "new": "32"}]
    assert {"what": "fee", "old": "30.00", "new": "32.00"} in compared["journal"]
    assert "only revision 1" in co.refusal("policy", "compare", "B", "--date", DAY)


def test_an_item_ends_when_the_value_is_put_back_or_someone_lets_the_event_stand(lite):
    indexed(lite)
    lite.run()
    load_values(lite, "cpi", "2025-03-01,TUFE,32")
    load_values(lite, "cpi", "2025-03-01,TUFE,30.0")
    assert lite.attention() == []
    load_values(lite, "cpi", "2025-03-01,TUFE,33", "2025-03-01,UFE,6")
    lite.vade("policy", "dismiss", "B", *BECAUSE)
    assert [row["policy_id"] for row in lite.json("policy", "contradictions", status=1)] == ["A"]
    assert lite.json("table", "dismiss", "cpi", *BECAUSE) == {"events": 1}
    assert (lite.attention(), lite.balances()["fee"]) == ([], "35.00")


def test_a_correction_between_a_chain_and_its_commit_is_not_missed(co, monkeypatch):
    indexed(co)
    commit, file = chunk.commit, co.write("late.csv", "date,name,value\n2025-03-01,TUFE,32\n")

    def corrected_first(book, *arguments, **options):
        load_table(book, "cpi", file, Actor())
        return commit(book, *arguments, **options)

    monkeypatch.setattr(chunk, "commit", corrected_first)
    with co.installation() as installation:
        chunk.process(installation.book, chunk.ChunkTask(date.fromisoformat(DAY), ["A"]), StepWatch())
    assert co.balances()["fee"] == "32.00"


def test_a_decimal_mark_that_the_file_contradicts_multiplies_nothing(lite):
    file = lite.write("p.csv", "date;name;value\n2025-03-03;AAA;1.2345\n2025-03-03;BBB;1.234\n")
    assert "row 3" in lite.refusal("table", "load", "prices", file, "--decimal", "comma")
