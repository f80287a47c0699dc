"""The quick way past a daily file's unchanged rows must come to just what the full way does."""

import random

from engine.anniversary.loading.unchanged import UnchangedRows
from tests.support.company import BECAUSE, CUT_OVER, policy, product
from tests.support.life import WITH_NOTICE, savings

VALUES = {
    "sum_assured": ["100000", "100000.00", "120000"],
    "premium": ["3500", "", "3600"],
    "paid_to": ["2026-03-12", "", "2025-01-12", "2027-03-12"],
    "status": ["", "in_force", "lapsed", "paid_up"],
    "bonus": ["", "0", "3000", "9000"],
    "cost_basis": ["", "35000"],
    "opening_reserve": ["", "0", "500"],
    "holder_name": ["Gül Işık", "", "Can"],
    "email": ["", "gul@example.org"],
    "currency": ["", "TRY"],
    "notice_served_on": ["", "2025-03-01"],
    "agency": ["", "A1"],
}


def files(chance, book):
    """Most rows repeat the book's. The files' dates go back as well as on, and their columns come and go."""
    for as_of in (CUT_OVER, "2025-03-13", "2025-03-12", "2025-03-16", "2025-03-16", "2025-03-19"):
        columns = ["policy_id", *chance.sample(list(VALUES), 9)]
        rows = [{name: row.get(name, "") for name in columns} for row in book]
        for row in chance.sample(rows, len(rows) // 3):
            row[name] = chance.choice(VALUES[name := chance.choice(columns[1:])])
        yield as_of, rows


def test_a_book_comes_to_the_same_with_it_and_without(new_company, monkeypatch):
    def outcome():
        chance, reports = random.Random(1), []
        book = [
            policy(f"P{n:03}", product=chance.choice(("plan", "plan", "saves")))
            | {name: chance.choice(VALUES[name]) for name in chance.sample(list(VALUES), 3)}
            for n in range(240)
        ]
        with new_company("sqlite") as co:
            co.travel("2025-03-20T10:00:00Z", frozen=True)
            co.configure(products={"plan": product(), "saves": savings()}, jurisdictions=WITH_NOTICE)

            def load(as_of, rows):
                options = "--as-of", as_of, "--skip-bad"
                reports.append(co.json("policy", "import", co.write_rows("in.csv", rows).name, *options, status=None))

            load(CUT_OVER, book)
            for place, (as_of, rows) in enumerate(files(chance, book)):
                load(as_of, rows)
                if place == 1:
                    co.run("--allow-lapses", *BECAUSE, status=None)
                    change = "--set", "premium=3600", "--effective", "2025-03-18", *BECAUSE
                    co.vade(
                        "policy",
                        "endorse",
                        *(key for key, row in co.policies().items() if row["status"] == "in_force" and key < "P040"),
                        *change,
                    )
            return reports, co.sql("SELECT * FROM policies"), co.export("events"), co.attention()

    matching, passed = UnchangedRows.matching, []
    monkeypatch.setattr(UnchangedRows, "matching", lambda *given: passed.append(matching(*given)) or passed[-1])
    quickly = outcome()
    monkeypatch.setattr(UnchangedRows, "matching", lambda *_: None)
    assert outcome() == quickly
    assert sum(map(bool, passed)) > 300
