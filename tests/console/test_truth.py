"""The console never shows as well, or as done, what is not."""

import csv
import time
from contextlib import chdir, closing
from dataclasses import replace
from datetime import date, timedelta

import pytest

from console import themes
from engine.logbook.bulletins import Bulletin, posted
from engine.logbook.runs import RunRecord
from engine.progress import Doing, Progress, WorkKind
from tests.support import campaigns, clock, invoices, servers
from tests.support.company import BECAUSE, DAY, Company, policy
from tests.support.operator import sit_at
from tests.support.servers import eventually
from tests.support.stalling import (
    has_a_policy_in_hand,
    is_being_asked_to_stop,
    let_go,
    stall_each_policy,
    stalled_reversal,
)

TODAY = "2025-03-20"


def test_all_is_well_needs_a_book_an_engine_and_nothing_in_hand(lite):
    stall_each_policy(lite)
    lite.vade("db", "upgrade")

    async def work(operator):
        await operator.sees("The book is empty")
        lite.load(policy("A", issue_date="2015-03-21"))
        await operator.sees("No engine is running")
        lite.travel("2025-03-20T21:05:00Z")
        with lite.engine():
            await operator.sees("Not finished: run 2025-03-21", "engine on")
            assert "All is well" not in operator.screen
            let_go(lite)
            await operator.sees("All is well")

    with chdir(lite.folder):
        sit_at(lite, work)


@pytest.mark.usefixtures("postgresql")
def test_a_lost_database_is_not_well_on_the_overview_or_on_clocks(tmp_path):
    with closing(servers.PostgreSQL("fsync=off")) as server:
        server.execute(clock.POSTGRESQL_CLOCK)
        co = Company(tmp_path, server.url())
        co.load(policy("A", issue_date="2015-06-01"))

        async def work(operator):
            await operator.press("6", "Findings", "zone rules")
            server.crash()
            await operator.sees("Not known")
            await operator.press("1", "Not known: the database does not answer")
            server.start()

        sit_at(co, work)


def test_a_launch_shows_at_once_everywhere_and_can_be_stopped(lite):
    stall_each_policy(lite)
    lite.load(policy("A", issue_date="2015-03-18"), policy("B", issue_date="2015-03-20"))

    async def work(operator):
        await operator.press("2", "○ 1")
        await operator.press("space left left p", "preview 03-18→03-20", "x stop")
        await operator.until(lambda: has_a_policy_in_hand(lite), "the preview never began")
        (lite.folder / "begun").unlink()  # the preview stays in its step, so only the run can write it again
        await operator.press("escape r", "--date 2025-03-18 --to 2025-03-20")
        await operator.confirm("catch up")
        await operator.sees("run 03-18→03-20", "date 1 of 3", "18 ▸ 1", "20 ▸ 1")
        await operator.press("7", "run 03-18→03-20")
        await operator.until(lambda: has_a_policy_in_hand(lite), "it never began")
        await operator.press("x", "Stop the run")
        await operator.press("ctrl+s")
        await operator.no_longer_sees("x stop")
        let_go(lite)
        await operator.sees(f"! 2025-03-18 to {TODAY}: 1 done. It was stopped on request.")

    with chdir(lite.folder):
        sit_at(lite, work)
    assert list(lite.anniversaries()) == ["A"]


def test_a_reversal_elsewhere_is_shown_and_not_called_done_and_stopping_it_changes_nothing(co):
    co.load(policy("A", issue_date="2015-03-20"))
    co.run(day=TODAY)
    before = co.balances()

    async def work(operator):
        await operator.press("2", "1 done")
        with stalled_reversal(co, TODAY):
            await operator.sees(f"reversal {TODAY}", "its reversal is under way")
            assert "1 done" not in operator.screen
            await operator.press("x", "vade stop")
            await operator.confirm("the wrong date")
            await operator.sees("has stopped")

    sit_at(co, work)
    assert (co.balances(), co.json("runs")[0]["outcome"]) == (before, "stopped")


def test_a_run_on_the_command_line_is_stopped_from_elsewhere_before_its_next_date(co):
    stall_each_policy(co)
    co.load(policy("A", issue_date="2015-03-18"), policy("B", issue_date="2015-03-20"))
    running = co.start("run", "--date", "2025-03-18", "--to", TODAY)
    eventually(lambda: has_a_policy_in_hand(co))
    (run,) = co.json("runs")
    stopping = co.start("stop", run["id"], *BECAUSE)
    eventually(lambda: is_being_asked_to_stop(co))
    let_go(co)
    assert (running.wait(60), stopping.wait(60)) == (1, 0)
    assert list(co.anniversaries()) == ["A"]
    assert "not running" in co.refusal("stop", run["id"], *BECAUSE)


def test_a_range_hears_a_request_to_stop_that_comes_as_a_date_ends(lite, monkeypatch):
    lite.load(policy("A", issue_date="2015-03-18"), policy("B", issue_date="2015-03-20"))
    end, requests = RunRecord.end, []

    def ask_and_end(entry, stopped):
        if entry.has_begun:
            requests.append(lite.start("stop", lite.sql("SELECT max(id) FROM run_history")[0][0], *BECAUSE))
            eventually(lambda: is_being_asked_to_stop(lite))
            entry._listened_at = time.monotonic()  # as if it had just looked
        end(entry, stopped)

    monkeypatch.setattr(RunRecord, "end", ask_and_end)
    assert lite.run("--to", TODAY, day="2025-03-18", status=1)["stopped"] == "It was stopped on request."
    assert (list(lite.anniversaries()), [each.wait(60) for each in requests]) == (["A"], [0])


def test_a_preview_elsewhere_shows_its_range_and_progress_and_can_be_stopped(co):
    co.add_step("import time\ntime.sleep(0.5)")
    co.load(*(policy(f"P{n:03}", issue_date="2015-03-19") for n in range(200)))

    async def work(operator):
        await operator.sees("engines")
        previewing = co.start("run", "--date", "2025-03-18", "--to", TODAY, "--dry-run")
        await operator.sees("▸ preview 03-18→03-20  date 2 of 3  0 of 200")
        await operator.press("x", "vade stop-preview")
        await operator.confirm("it slows the night's run")
        await operator.sees("has stopped")
        await operator.no_longer_sees("▸ preview")
        assert previewing.wait(30) == 2

    sit_at(co, work)


def test_a_bulletin_keeps_its_figures_at_their_largest_and_goes_with_its_writer(co):
    first = date(2025, 1, 1)
    progress = Progress("checking", 2_999_999, 3_000_000, first + timedelta(days=200), 4000, 201, 366, 9_000_000)
    doing = Doing(WorkKind.RUN, first, first + timedelta(days=365))
    told = Bulletin(token="abcd", doing=doing, by="ayşe@a-host-with-a-long-name", progress=progress, seconds=3600.5)
    with co.installation() as one, co.installation() as other:
        with one.db.board.posting("abcd") as write:
            write(told.as_notice())
            (heard,) = posted(other.db)
        assert replace(heard, by=told.by) == told
        eventually(lambda: not posted(other.db))


def test_a_failure_is_no_good_news_its_rerun_is_warned_of_and_messages_are_kept(lite):
    lite.add_step("raise ValueError('no rate')")
    lite.load(policy("A"))

    async def work(operator):
        await operator.sees(DAY)
        await operator.press("r")
        await operator.confirm("first try")
        await operator.sees(f"✗ {DAY}: 0 done, 1 failed", "n endorse")
        await operator.press("r", "In a trial, 1 of 1 fail again: no rate")
        await operator.press("escape 0", "Messages", "1 failed")

    sit_at(lite, work)


def test_clocks_counts_a_held_recurring_campaign_as_overdue_and_draws_a_change_of_offset(lite, relay):
    lite.configure(mail=campaigns.mail(relay))
    lite.travel("2025-03-29T05:00:00Z")
    lite.vade(*campaigns.creation(lite, campaigns.people(1)), "--zone", "Europe/Berlin", "--cron", "0 7 * * *")
    lite.travel("2025-03-29T09:00:00Z")
    with lite.engine():
        eventually(lambda: [item for item in lite.attention() if item["kind"] == "held"])

    async def work(operator):
        await operator.press("6", "news was due 3 h", "Europe/Berlin goes from UTC+0100 to UTC+0200 at 01:00 UTC")
        (drawn,) = (line for line in operator.screen.split("\n") if "news" in line and "●" in line)
        assert drawn.index("┼") < drawn.index("!") < drawn.index("●")
        assert "nothing is overdue" not in operator.screen
        await operator.pilot.resize_terminal(100, 50)
        await operator.sees("stored instant")
        assert "2025-03-29 06:00:00" in operator.screen.partition("stored instant")[2].split("\n")[1]

    sit_at(lite, work)


def test_the_newest_rows_stay_in_view_or_are_pointed_at(lite, integrator):
    lite.configure(invoicing=invoices.settings(integrator.url))

    def submit(name, count):
        invoices.submit(lite, *(invoices.request(f"{name}-{number}") for number in range(count)))

    async def work(operator):
        await operator.press("5", "old-2", "1 of 3")
        submit("new", 40)
        await operator.sees("new-39", "1 of 43")
        await operator.press("j", "2 of 43")
        submit("newer", 40)
        await operator.sees("↑ 40 new", "42 of 83")

    submit("old", 3)
    sit_at(lite, work)


def test_a_new_worst_item_comes_into_view_and_is_announced_elsewhere(lite):
    lite.add_step("raise ValueError('no rate')")
    lite.load(*(policy(f"P{day}", issue_date=f"2015-03-{day:02}") for day in range(2, 20)), as_of="2025-03-01")

    async def work(operator):
        await operator.sees("Needs attention (10)")
        await operator.press("7", "Audit")
        lite.run(day="2025-03-19", status=1)
        await operator.sees("✗ New: 1 policy failed")
        await operator.press("1", "▸ ✗ 1 policy failed")
        await operator.press("end r", "--date 2025-03-11 --to 2025-03-18")

    sit_at(lite, work)


def test_clocks_is_not_green_beside_quieted_or_paused_work(lite):
    lite.load(policy("A"))
    lite.vade("ack", lite.attention()[0]["id"], "--until", TODAY, *BECAUSE)

    async def work(operator):
        await operator.sees("quieted")
        await operator.press("6", f"1 policy due on {DAY} in TR not run", "─●─")
        lite.vade("pause", "anniversary", *BECAUSE)
        await operator.sees("Paused: anniversary.", "─○─")
        assert "nothing is overdue" not in operator.screen

    sit_at(lite, work)


def test_a_narrowed_preview_exports_just_its_policies(lite):
    lite.load(*(policy(key, issue_date="2015-03-20") for key in ("A", "B1", "B2")))

    async def work(operator):
        await operator.press("2", "○ 3")
        await operator.press("p", "3 to commit")
        await operator.press("/ B enter", "of 2")
        await operator.press("e", "--policy B1 --policy B2")
        await operator.press("ctrl+s", "Wrote preview")

    with chdir(lite.folder):
        sit_at(lite, work)
    with (lite.folder / f"preview-{TODAY}/anniversaries.csv").open(encoding="utf-8-sig") as file:
        assert [row["policy_id"] for row in csv.DictReader(file)] == ["B1", "B2"]


def test_a_long_cause_is_shown_whole_and_an_empty_list_names_the_way_back(lite):
    lite.add_step("raise ValueError('agency ANK-09 is closed since the merger, so endorse its agency to ANK-01')")
    lite.load(policy("A"))
    lite.run(status=1)

    async def work(operator):
        await operator.sees("1 policy failed")
        await operator.press("enter", "By cause", "↳", "ANK-01")
        await operator.press("/ z z", "Esc clears the filter")

    sit_at(lite, work)


def test_a_failure_is_announced_when_the_console_has_watched_its_run_end(lite):
    lite.add_step("while not os.path.exists('go'):\n    time.sleep(0.02)\nraise ValueError('no rate')")
    lite.load(policy("A"))

    async def work(operator):
        await operator.press("7", "Audit")
        lite.start("run", "--date", DAY)
        await operator.sees(f"run {DAY}", "x stop")
        let_go(lite)
        await operator.sees("✗ New: 1 policy failed")

    sit_at(lite, work)


def test_what_is_held_or_previewed_is_not_shown_as_done(lite):
    lite.load(*(policy(f"P{n:02}", paid_to="2024-03-12") for n in range(20)), policy("Q", issue_date="2015-03-20"))
    lite.run(status=1)

    async def work(operator):
        await operator.sees("20 policies are held")
        await operator.press("enter", "P00", "held")
        assert "✓" not in next(line for line in operator.screen.split("\n") if "P00" in line)
        await operator.press("2 p", "1 to commit")
        assert "✓" not in operator.screen
        await operator.press("enter", "would be done", "to post")
        assert not any(word in operator.screen for word in ("✓", "posted"))

    sit_at(lite, work)


def test_reversing_and_exporting_take_just_the_filtered_rows_and_show_every_account(lite):
    lite.add_step("for n in range(3):\n    work.post(f'debit_{n}', f'credit_{n}', 1)")
    lite.load(*(policy(name, issue_date="2015-03-20") for name in ("A1", "B1", "B2")))
    lite.run(day=TODAY)

    async def work(operator):
        await operator.press("2 enter", "3 done", "1 of 3")
        await operator.type("/A1")
        await operator.press("enter e enter", "Wrote 1 row")
        await operator.press(
            "u", "1 anniversary of 1 policy", "--policy A1", "bonus_cost", "debit_2", "reserve_movement"
        )
        await operator.confirm("just this")
        await operator.settles()

    with chdir(lite.folder):
        sit_at(lite, work)
    with (lite.folder / f"anniversaries-{TODAY}.csv").open(encoding="utf-8-sig") as file:
        assert [row["policy_id"] for row in csv.DictReader(file)] == ["A1"]
    assert {name: row["state"] for name, row in lite.anniversaries().items()} == {
        "A1": "reversed",
        "B1": "done",
        "B2": "done",
    }


def test_at_80_columns_the_outcome_the_zone_and_the_keys_are_whole(lite):
    lite.add_step("raise ValueError('the agency that sold it has closed, so endorse another')")
    config = lite.folder / "config.toml"
    config.write_text(config.read_text().replace("Europe/Istanbul", "America/Argentina/Buenos_Aires"))
    lite.load(policy("A"))
    lite.run(status=1)

    async def work(operator):
        await operator.sees("Buenos_Aires", f"vade run --date {DAY}")
        await operator.press("enter", "By cause")
        await operator.press("tab", "↳", "endorse another", "u reverse")

    sit_at(lite, work)


@pytest.mark.parametrize("colours", [0, 16])
def test_with_few_colours_a_failure_is_the_only_text_on_a_ground_of_its_own(colours):
    for theme in themes.themes(colours=colours):
        ink, ground = theme.variables["bad"].removeprefix("bold ").split(" on ")
        assert len({ink, ground}) == 2
        assert ground != theme.background
        assert not [name for name, value in theme.variables.items() if " on " in value and name != "bad"]


def test_since_you_last_looked_follows_the_terminals_size_and_the_end_of_a_run(lite):
    stall_each_policy(lite)
    lite.load(*(policy(f"P-{number:07}", issue_date="2015-03-21") for number in range(9)))
    lite.travel("2025-03-20T21:05:00Z")

    async def work(operator):
        await operator.sees("In the last")
        await operator.press("2", "March 2025")
        await operator.pilot.resize_terminal(200, 50)
        with lite.engine():
            await operator.sees("run 2025-03-21")
            await operator.press("1", "What ran", "running at 0 done")
            assert operator.screen.count("In the last") == 1
            let_go(lite)
            await operator.sees("9 done in")
        await operator.pilot.resize_terminal(80, 24)
        await operator.sees("In the last")

    with chdir(lite.folder):
        sit_at(lite, work)
