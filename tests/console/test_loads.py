"""Imports, feeds and receipts, and the reserves that they come to, by keyboard at 80×24."""

import sqlite3
from contextlib import chdir, closing

import pytest

from console.demo import cases
from console.demo.tour import tour
from tests.support.company import CUT_OVER, NOW, policy, product
from tests.support.operator import sit_at

TODAY = NOW[:10]


@pytest.fixture(autouse=True)
def in_its_folder(lite):
    with chdir(lite.folder):
        yield


def test_an_import_is_previewed_and_then_loaded_from_its_report(lite):
    lite.load(policy("A"), policy("B"), policy("GONE"), policy("ENDED"), policy("BAD"))
    rows = (
        policy("A", premium=4200),
        policy("B", paid_to="2025-03-12"),
        policy("ENDED", status="terminated"),
        policy("BAD", issue_age="forty"),
        policy("NEW", issue_date="2015-06-01"),
    )
    lite.write_rows("next.csv", rows)
    before = lite.snapshot()

    async def work(operator):
        await operator.press("3", "Gül Işık")
        await operator.press("p", "Preview an import")
        await operator.press(" ".join([*"next.csv", "tab", *TODAY, "enter"]), "Nothing was loaded", "forty")
        await operator.press("l", "it was refused")
        await operator.press("p", "next.csv --as-of")
        await operator.press("tab tab y tab y enter", "would load", "Rejected (1)", "In conflict", "GONE")
        await operator.press("end", "1 to premium", "3500.00  4200.00", "Vade's own paid_to stands")
        assert lite.snapshot() == before
        await operator.press("l", "next.csv for real", "--skip-bad")
        await operator.confirm("checked")
        await operator.sees("policies loaded (1 new")
        await operator.press("escape", "NEW")

    sit_at(lite, work)
    assert lite.policies()["A"]["premium"] == "4200.00"
    assert lite.export("audit")[-1]["reason"] == "checked"


def test_a_query_is_imported_and_its_url_is_never_shown(lite):
    lite.vade("db", "upgrade")
    row = policy("A")
    with closing(sqlite3.connect("hunter2.db")) as theirs, theirs:
        theirs.execute(f"CREATE TABLE book ({', '.join(row)})")
        theirs.execute(f"INSERT INTO book VALUES ({', '.join('?' * len(row))})", list(row.values()))
    lite.write("book.sql", "SELECT * FROM book")

    async def work(operator):
        await operator.press("3", "The book is empty")
        await operator.press("I", "vade policy import FILE")
        await operator.press(" ".join(["tab", *CUT_OVER, *["tab"] * 8, *"book.sql", "tab"]))
        await operator.type("sqlite:///hunter2.db", "--query book.sql --url URL")
        assert "hunter2" not in operator.screen
        await operator.confirm("", "the first load")
        await operator.sees("1 policy loaded", "Control totals")

    sit_at(lite, work)
    assert list(lite.policies()) == ["A"]


def test_a_long_refusal_leaves_every_box_and_button_of_a_load_in_view(lite):
    lite.configure(product("savings", premiums="received", mortality=None))
    lite.load(policy("A", sum_assured=0, opening_reserve=1000))
    header = "receipt_id,policy_id,received_on,amount\n"
    lite.write("in.csv", header + "".join(f"R{n},NOBODY,{TODAY},10\n" for n in range(9)) + f"R9,A,{TODAY},250\n")

    async def work(operator):
        await operator.press("3", "Gül Işık")
        await operator.press("R", "Load receipts")
        await operator.confirm("in.csv", TODAY, *[""] * 8, "daily")
        await operator.sees("unknown policy", "Load receipts", "in.csv", "reason", "Cancel")
        await operator.press(" ".join([*["shift+tab"] * 8, "y"]), "--skip-bad")
        await operator.confirm(*[""] * 7)
        await operator.settles()

    sit_at(lite, work)
    assert lite.sql("SELECT receipt_id FROM receipts") == [("R9",)]


def test_a_feed_takes_a_payment_back(lite):
    lite.load(policy("A"))
    lite.write("in.csv", "policy_id,paid_to\nA,2025-03-12\n")

    async def work(operator):
        await operator.press("3", "Gül Işık")
        await operator.press("F", "Load the premium feed")
        await operator.confirm("in.csv", TODAY, "TR", "", "yes", *[""] * 5, "it bounced")
        await operator.sees("1 taken back")

    sit_at(lite, work)
    assert lite.policies()["A"]["paid_to"] == "2025-03-12"


def test_the_tours_file_is_previewed_and_the_months_reserves_roll_forward(lite, demo, journey):
    reserves = lite.json("period", "report", "2025-03")["reserves"]
    assert len(reserves) == 6

    async def steps(operator):
        operator.app.open(tour(demo.dates, lite.folder))
        await operator.sees("Some holders have stopped paying")
        await operator.press("3", "holder")
        await operator.press("p", "Preview an import")
        await operator.press(
            " ".join([*cases.CHANGED_BOOK, "tab", *TODAY, "enter"]), "0 new, 2 changed", "Nazlı Tunalı Ay"
        )
        await operator.press("2", "March 2025")
        await operator.press("v", "taken over", *(f"{float(each['closing']):,.2f}" for each in reserves))

    assert journey(steps)


def test_no_two_keys_clash_on_any_screen_of_the_book(lite, demo):
    async def work(operator):
        await operator.sees("Needs attention")
        for keys in ("1", "2", "2 enter", "2 p", "3", "3 enter", "3 a", "3 c"):
            for key in keys.split():
                await operator.press(key)
                await operator.settles()
            taken = [action.key for action in (*operator.app._here(), *operator.app._everywhere())]
            assert len({*taken, *"jkG"}) == len(taken) + 3, keys

    sit_at(lite, work)
