"""The quick way past a daily file's unchanged rows must come to just what the full way does."""

import random
from collections import Counter
from datetime import date

import pytest

from engine.anniversary.loading.importing import import_policies
from engine.anniversary.loading.inputs import Input
from engine.anniversary.loading.unchanged import UnchangedRows
from engine.audit import Actor
from engine.errors import Refusal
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


def test_more_than_a_batch_each_of_new_unchanged_and_changed_rows_all_load(co, monkeypatch):
    monkeypatch.setattr("engine.store.bulk.BATCH_ROWS", 4)
    ids = [f"P{number:02}" for number in range(30)]
    co.load(*(policy(key, holder_name="Before") for key in ids[0::3] + ids[1::3]))
    names = dict(zip(ids, ["Before", "After", "New"] * 10, strict=True))
    report = co.load(*(policy(key, holder_name=name) for key, name in names.items()), as_of="2025-03-12")
    assert (report["unchanged"], report["changed"], report["new"]) == (10, 10, 10)
    assert {key: row["holder_name"] for key, row in co.policies().items()} == names
    assert Counter(str(day) for (day,) in co.sql("SELECT last_file FROM policies")) == {"2025-03-12": 30}


@pytest.mark.parametrize("meddled_with", ["UNCHANGED", "CHANGED", "NEW"])
def test_nothing_loads_if_any_kind_of_row_has_changed_since_it_was_checked(co, meddled_with):
    co.load(policy("UNCHANGED"), policy("CHANGED"))
    file = co.write_rows("next.csv", [policy("UNCHANGED"), policy("CHANGED", holder_name="Can"), policy("NEW")])
    after_meddling = []

    def meddle(progress):
        if not after_meddling:
            co.load(policy(meddled_with, holder_name="Meanwhile"))
            after_meddling.append(co.policies())

    with co.installation() as installation, pytest.raises(Refusal, match="changed while it was being checked"):
        import_policies(installation.book, Input(file=file), date(2025, 3, 12), Actor(), watcher=meddle)
    assert [co.policies()] == after_meddling
