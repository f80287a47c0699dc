"""Approvals, the history of runs, incidents and the hand-over."""

from contextlib import chdir

from engine import identity
from tests.support.company import BECAUSE, DAY, policy
from tests.support.operator import sit_at
from tests.support.servers import eventually


def test_ask_for_a_reversal_and_have_another_read_and_approve_it(lite, monkeypatch):
    lite.load(policy("A", issue_date="2015-03-20"))
    lite.run(day="2025-03-20")

    async def work(operator):
        await operator.press("V", "Approvals are off")
        await operator.press("n", "Set who approves")
        await operator.confirm("ayse; can", "", "", "four eyes")
        await operator.sees("ayse or can must approve")
        await operator.press("2", "1 done")
        await operator.press("u", "It will wait until ayse or can approves it")
        await operator.confirm("a wrong rate")
        await operator.sees("Nothing has changed yet")
        await operator.press("1 1", "asks for approval")
        await operator.press("enter", "What it would do", "journal: debit")
        await operator.press("y", "Approve request 1")
        await operator.confirm("mine")
        await operator.sees("is your own")
        monkeypatch.setattr(identity, "account", lambda: "can")
        await operator.press("enter", "Request 1 is approved", "What was shown")

    sit_at(lite, work)
    assert lite.balances() == {}


def test_act_in_an_emergency_from_a_form(lite):
    lite.load(policy("A", issue_date="2015-03-20"))
    lite.run(day="2025-03-20")
    lite.vade("approvals", "enable", "--approver", "can", *BECAUSE)

    async def work(operator):
        await operator.press("2", "1 done")
        await operator.press("u", "emergency")
        await operator.press("shift+tab y", "--emergency")
        await operator.confirm("", "letters are going out")
        await operator.press("1", "acted alone in an emergency")

    sit_at(lite, work)
    assert lite.balances() == {}


def test_read_what_happened_in_the_night(lite):
    lite.add_step("if not os.path.exists('mended'):\n    raise ValueError('no rate')")
    lite.load(policy("A"))
    lite.run(status=1)
    lite.write("mended", "")
    lite.run()
    with chdir(lite.folder), lite.engine():
        eventually(lambda: [row for row in lite.json("occurrences") if row["finished_at"]])

    async def work(operator):
        await operator.press("2", "March 2025")
        await operator.press("H", "History", "1 failed", "import")
        await operator.press("down", "1 done in", "posted")
        await operator.press("1", "anniversary TR")
        await operator.press("tab enter", "noticed", "no engine ran until")
        await operator.press("escape N", "no rate")
        await operator.press("home", f"run {DAY}, by")
        await operator.press("escape H", "What ran", "Who did what")
        await operator.press("e enter", "Wrote")

    with chdir(lite.folder):
        sit_at(lite, work)
    assert "no rate" in (lite.folder / "handover.txt").read_text()
