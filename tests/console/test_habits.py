from contextlib import closing

import pytest

from engine.errors import Refusal, VadeError
from engine.scheduler import pauses
from screens.actions import Field, Form
from tests.support import clock, servers
from tests.support.company import DAY, Company, policy
from tests.support.operator import sit_at

NAMES = ["[/x] [bold]Markup", "Esc\x1b[2Jape", "山田 太郎", "IŞIL İNAN", "100% _wild_"]


def test_odd_names_are_shown_as_they_are_and_can_be_found(co):
    co.load(*(policy(f"P{place}", holder_name=name) for place, name in enumerate(NAMES)))

    async def work(operator):
        await operator.press("3", NAMES[0], NAMES[2], NAMES[3], "[2Jape")
        assert "\x1b" not in operator.screen
        for typed, found in {"[/x": "P0", "山田": "P2", "ışıl": "P3", "inan": "P3", "100%": "P4"}.items():
            await operator.type(f"/{typed}")
            await operator.until(
                lambda found=found: [f"P{n}" for n in range(5) if f"P{n} " in operator.screen] == [found], typed
            )
            await operator.press("escape", "P0", "P4")

    sit_at(co, work)


def test_a_read_only_console_says_why_and_its_connection_refuses_writes(co):
    co.load(policy("A"))
    before = co.snapshot()

    async def work(operator):
        await operator.sees("READ-ONLY", DAY)
        await operator.press("r", "read-only")
        with pytest.raises(VadeError, match=r"read.?only"):
            pauses.pause(operator.app.installation.db, ["outbox"], None)

    sit_at(co, work, read_only=True)
    assert co.snapshot() == before


def test_a_confirmation_rests_on_cancel_and_wants_the_date_in_production(lite):
    lite.configure(business={"name": "Deneme", "zone": "Europe/Istanbul", "production": True})
    lite.load(policy("A"))

    async def work(operator):
        await operator.sees("PRODUCTION", DAY)
        await operator.press("r", f"vade run --date {DAY}")
        await operator.press("enter enter enter")
        await operator.settles()
        await operator.press("r", "type the date")
        await operator.confirm("go", "2025-03-13")
        await operator.sees(f"Type {DAY} to confirm")
        assert not lite.anniversaries()
        await operator.confirm(DAY)
        await operator.settles()

    sit_at(lite, work)
    assert lite.anniversaries()["A"]["state"] == "done"


def test_a_refusal_names_a_field_by_its_box_or_else_by_its_flag(lite):
    def explain(answers):
        raise Refusal("bad_value", "No preview.", advice="Fill in $date_order or give $dry_run.")

    def perform(answers, control):
        raise Refusal("bad_value", "Not loaded.", advice="Change $date_order or give $skip_bad.")

    async def work(operator):
        box = Field("date_order", "order of dates", "dmy")
        operator.app.ask(Form("Load", "Load", None, perform, explain, [box], writes=False))
        await operator.sees("No preview. Fill in “order of dates” or give --dry-run.")
        await operator.press("enter", "Not loaded. Change “order of dates” or give --skip-bad.")

    sit_at(lite, work)


def test_keys_that_come_all_at_once_reach_their_own_fields(lite):
    lite.load(policy("A"))

    async def work(operator):
        await operator.press("3", "Gül Işık")
        operator.burst(*"/gül")
        await operator.until(lambda: getattr(operator.app.focused, "value", None) == "gül", "keys were lost")
        await operator.press("enter enter", "Timeline", "sum 100,000.00")
        await operator.press("n", "Endorse")
        operator.burst(*"premium", "enter", *"4200", "enter", "tab", "tab", *"x" * 300, "enter", "right", "enter")
        await operator.settles()

    sit_at(lite, work)
    assert (lite.policies()["A"]["premium"], lite.export("audit")[-1]["reason"]) == ("4200.00", "x" * 300)


def test_marks_follow_their_policies_and_hidden_ones_are_called_out(lite):
    lite.load(policy("A"), policy("B"), policy("C"))

    async def work(operator):
        await operator.sees(DAY)
        await operator.press("enter", "3 pending")
        await operator.press("j space", "1 marked")
        await operator.type("/C", "1 hidden by the filter")
        await operator.press("enter r", "--policy B")
        await operator.confirm("just one")
        await operator.sees("1 done")

    sit_at(lite, work)
    assert list(lite.anniversaries()) == ["B"]


@pytest.mark.parametrize("size", [(80, 24), (160, 50), (30, 8)])
def test_every_screen_opens_on_a_book_with_nothing_in_it(lite, size):
    lite.vade("db", "upgrade")

    async def work(operator):
        for tab in "2345671":
            await operator.press(f"{tab} j enter space")
            await operator.settles()
        for keys in ("3 a f s r R enter", "3 c enter X", "2 v"):
            await operator.press(f"1 {keys} escape")
            await operator.settles()
        await operator.press("question_mark")
        assert len(operator.app.screen_stack) == 2

    sit_at(lite, work, size=size)


@pytest.mark.usefixtures("postgresql")
def test_a_lost_database_is_a_banner_until_it_is_back(tmp_path):
    with closing(servers.PostgreSQL("fsync=off")) as server:
        server.execute(clock.POSTGRESQL_CLOCK)
        co = Company(tmp_path, server.url())
        co.load(policy("A"))

        async def work(operator):
            await operator.press("3", "Gül Işık", "db ●")
            server.crash()
            await operator.sees("trying again", "db ✗", "Gül Işık")
            await operator.press("2 7 3 enter escape")
            server.start()
            co.load(policy("B", holder_name="Yeni Gelen"))
            await operator.sees("db ●", "Yeni Gelen")
            assert "trying again" not in operator.screen

        sit_at(co, work)
