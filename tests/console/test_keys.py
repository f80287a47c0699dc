"""Keys typed ahead, forms, lists, the palette and the mouse."""

from contextlib import chdir, suppress
from datetime import date
from operator import itemgetter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from textual import events
from textual._xterm_parser import XTermParser

from console.keyboard import TypeAhead, keep_escape_before_punctuation
from engine import audit
from engine.anniversary.runs.queries.grid import Grid, GridFilter
from engine.commands import COMMANDS
from engine.errors import Refusal
from engine.parameters import parameters_of
from engine.progress import Doing, Progress
from engine.store.paging import ListingInMemory, Seek
from screens.actions import Answers
from screens.activity import Activity, activity_lines
from screens.commands import blank_form
from screens.widgets import ordering
from tests.support import invoices
from tests.support.company import BECAUSE, DAY, policy
from tests.support.operator import sit_at
from tests.support.servers import eventually
from tests.support.stalling import let_go, stall_each_policy


def test_words_typed_straight_after_a_key_reach_its_form_or_else_nothing(lite):
    lite.add_step("raise ValueError('no rate')")
    lite.load(policy("A"))
    lite.run(status=1)

    async def work(operator):
        await operator.sees("no rate")
        operator.burst("enter", *"rquery from holder")
        await operator.sees("query from holder", "--policy A")
        await operator.press("enter enter enter", "ctrl+s confirms it", "query from holder")
        await operator.press("ctrl+c", "By cause")
        operator.burst(*"aquery")
        await operator.sees("Cannot allow lapses")
        await operator.settles()
        await operator.press("alt+6", "Findings")
        await operator.press("1", "Needs attention")

    sit_at(lite, work)


def test_nor_does_a_word_run_after_a_key_that_has_no_use_there_or_after_quitting(lite):
    lite.load(policy("A"))

    async def work(operator):
        await operator.press("3", "Gül Işık")
        operator.burst(*"rquery from holder")
        await operator.settles()
        await operator.press("2", "March 2025")
        await operator.press("3", "Gül Işık")
        operator.burst("q", "e")
        await operator.pilot.pause()
        assert (operator.app.return_code, len(operator.app.screen_stack) <= 1) == (0, True)

    sit_at(lite, work)


def test_the_last_reason_confirms_a_form_however_soon_it_is_asked_to(lite):
    lite.load(policy("A"))
    lite.vade("pause", "outbox", "--reason", "the broker is down")

    async def work(operator):
        await operator.press("2", "March 2025")
        operator.burst("P", "ctrl+l")
        await operator.until(
            lambda: len(lite.json("status", status=None)["paused"]) == 2 or "confirm again" in operator.screen,
            "it was lost",
        )
        assert "the broker is down" in operator.screen or lite.export("audit")[-1]["subject"] == "anniversary"

    sit_at(lite, work)


def test_a_range_gives_the_eta_of_the_date_in_hand():
    progress = Progress("", 2000, 8000, part=2, parts=7)
    activity = Activity(doing=Doing("run"), progress=progress, seconds=1, stop=None)
    assert "2,000 of 8,000  date's ETA 3 s  2,000/s" in next(activity_lines([activity], 80)).plain


def test_quitting_asks_while_a_run_is_going_even_from_a_form(lite):
    stall_each_policy(lite)
    lite.load(policy("A"))

    async def work(operator):
        await operator.sees(DAY)
        await operator.press("r")
        await operator.confirm("now")
        await operator.sees("x stop", "0 of 1")
        await operator.press("2 g", "Go to a date")
        await operator.press("ctrl+c ctrl+c", f"Still going: run {DAY}")
        await operator.press("escape")
        let_go(lite)
        await operator.sees("1 done")

    with chdir(lite.folder):
        sit_at(lite, work)


def test_a_form_is_not_confirmed_before_it_has_said_what_it_will_do(lite):
    lite.load(policy("A", issue_date="2015-03-20"))
    lite.run(day="2025-03-20")
    lite.vade("pause", "outbox", "--reason", "a wrong rate")

    async def work(operator):
        await operator.press("2", "1 done")
        await operator.press("u", "1 anniversary")
        operator.burst("ctrl+n", "shift+tab", *"other", "ctrl+s")
        await operator.sees("confirm again", "a wrong rate", "nothing to reverse")
        assert lite.balances()
        await operator.press("ctrl+n", "--product plan", "1 anniversary")
        await operator.press("ctrl+s", "Reversed 1")

    sit_at(lite, work)
    assert (lite.balances(), lite.export("audit")[-1]["reason"]) == ({}, "a wrong rate")


def test_from_an_empty_database_to_a_first_preview_with_no_shell(lite):
    lite.vade("db", "upgrade")
    row = policy("A")
    row = {"Poliçe No": row.pop("policy_id"), **{name: row[name] for name in row if name != "jurisdiction"}}
    lite.write_rows("theirs.csv", [row])

    async def work(operator):
        await operator.press("I", "Preview an import")
        await operator.type("the", "theirs.csv")
        await operator.press("ctrl+n tab " + " ".join("2025-03-11") + " enter", "m maps its columns")
        await operator.press("m", "Not yet used: Poliçe No")
        await operator.press("ctrl+n enter enter")
        await operator.type("=TR")
        await operator.press("ctrl+s", "1 policy would load")
        await operator.press("l", "--map 'policy_id=Poliçe No'")
        await operator.confirm("the first book")
        await operator.sees("1 policy loaded")
        await operator.press("p", f"Preview › {DAY}", "1 to commit")

    with chdir(lite.folder):
        sit_at(lite, work)


def test_a_range_is_previewed_by_date_from_its_form_and_launched_exactly(lite):
    lite.load(policy("A", issue_date="2015-03-18"), policy("B", issue_date="2015-03-20"), policy("C"))

    async def work(operator):
        await operator.press("2", "March 2025")
        await operator.press("space left left r", "--to 2025-03-20")
        await operator.press("ctrl+r", "By date", "Wed 2025-03-19", "2 to commit")
        await operator.press("end enter", "Preview › 2025-03-20 ", "1 of 1")
        await operator.press("l", "Launch 2025-03-18 to 2025-03-20", "--expect")
        await operator.confirm("checked")
        await operator.sees("2025-03-18 to 2025-03-20: 2 done")

    sit_at(lite, work)
    assert sorted(lite.anniversaries()) == ["A", "B"]


def test_a_list_counts_filters_by_field_sorts_and_copies(co):
    ended = {"status": "lapsed"}
    co.load(
        *(policy(f"P{n:03}", sum_assured=1000 + n * 7 % 300, **(ended if n % 100 == 5 else {})) for n in range(300))
    )

    async def work(operator):
        await operator.press("3", "1 of 300", "┃")
        await operator.press("end", "300 of 300")
        await operator.press("pageup", "of 300")
        await operator.press("> > > > <", "status↓", "▸ P205")
        await operator.press("C", "clipboard")
        assert operator.app.clipboard.startswith("P205\tGül Işık\tplan")
        await operator.type("/status:lapsed gül", "1 of 3")
        await operator.press("enter 7", "policy import")
        await operator.type("/action:rules")
        await operator.press("enter", "rules adopt", "1 of 1")

    sit_at(co, work)


@given(st.sets(st.integers(0, 30)), st.none() | st.integers(0, 30), st.booleans(), st.integers(1, 9))
def test_a_reversed_source_pages_like_the_reversed_list(numbers, start, backwards, limit):
    rows, key = [(each,) for each in sorted(numbers)], itemgetter(0)
    source = ordering.backwards(ListingInMemory(lambda: rows, key).page, key)
    negated = Seek(None if start is None else -start, backwards, limit)
    assert source(Seek(start, backwards, limit)) == ListingInMemory(lambda: rows[::-1], lambda row: -row[0]).page(
        negated
    )


def test_the_palette_opens_a_policy_an_invoice_a_date_and_any_command(lite, integrator):
    lite.configure(invoicing=invoices.settings(integrator.url))
    lite.load(policy("POL-7"))
    invoices.submit(lite, invoices.request("sale"))
    with lite.engine():
        invoices.reach(lite, accepted=1)
    number = invoices.numbers(1)[0]

    async def work(operator):
        await operator.sees("engines")
        for typed, offered, opened in (
            ("pol-7", "Open policy POL-7", "Policies › POL-7"),
            (number.lower(), f"Open invoice {number}", "Attempts"),
            (DAY, f"Open {DAY}", f"Runs › {DAY}"),
            ("invoice submit", "vade invoice submit", "^s submit"),
        ):
            await operator.press("ctrl+p")
            await operator.type(typed, offered)
            await operator.press("enter", opened)
        await operator.press("escape")
        operator.burst("ctrl+p", *"vade run:", "enter", "ctrl+r")
        await operator.sees("Give “date”")
        await operator.press("escape 1")
        operator.burst("ctrl+p", *"POL-7", "enter", "n")
        await operator.sees("Endorse POL-7")

    sit_at(lite, work)


def test_every_command_has_a_form_with_a_box_for_every_option(lite):
    lite.load(policy("A"))

    async def work(operator):
        await operator.sees("engines")
        for kind in COMMANDS:
            operator.app.ask(form := blank_form(operator.app, kind))
            await operator.until(lambda: getattr(operator.app.screen, "has_explained", False), kind.words)
            assert "Cancel" in operator.screen
            for offer in filter(None, [form.more, form.preview, *(field.options for field in form.fields)]):
                with suppress(Refusal):
                    offer(Answers({}))
            assert {field.name for field in form.fields} >= set(parameters_of(kind)) - {"dry_run", "expect"}
            operator.app.screen.action_cancel()
        await operator.press("3 F ctrl+o", "Load the premium feed")
        assert "map" in {field.name for field in operator.app.screen.form.fields}

    sit_at(lite, work)


def test_pasted_text_waits_its_turn_and_is_never_a_command(lite):
    lite.load(policy("A"))

    async def work(operator):
        await operator.press("2", "March 2025")
        operator.app.post_message(events.Paste("q"))
        operator.burst("g")
        operator.app.post_message(events.Paste("2025-01-15\n"))
        operator.burst("enter")
        await operator.sees("Wed 2025-01-15")

    sit_at(lite, work)


def test_marked_failures_are_endorsed_rerun_and_then_reversed_as_they_now_are(lite):
    lite.add_step("assert work.policy.premium > 4000, 'the premium is too low'")
    lite.load(policy("A"), policy("B"))
    lite.run(status=1)

    async def work(operator):
        await operator.sees("2 policies failed")
        await operator.press("enter tab space n", "Endorse A", "premium=")
        await operator.confirm("4200", "", "", "mended")
        await operator.sees("just 1 policy")
        await operator.confirm("")
        await operator.sees("1 done")
        await operator.press("u", "1 anniversary of 1 policy", "--policy A")

    sit_at(lite, work)


def test_the_side_is_about_the_cursors_row_after_the_terminal_is_widened(lite):
    lite.load(policy("A", email="first@example.org"), policy("B", email="second@example.org"))

    async def work(operator):
        await operator.press("3", "first@example.org")
        await operator.pilot.resize_terminal(80, 24)
        await operator.press("j", "2 of 2")
        await operator.pilot.resize_terminal(160, 50)
        await operator.sees("second@example.org")

    sit_at(lite, work, size=(160, 50))


def test_a_wide_preview_of_a_range_says_what_stands_out_on_each_date(lite):
    lite.load(policy("ENDS", issue_date="2015-03-19", term_years=10), policy("B", issue_date="2015-03-20"))

    async def work(operator):
        await operator.press("2", "March 2025")
        await operator.press("space left p", "ENDS  – then matured")
        await operator.press("down enter", "Letter, journal and steps", "would be done")

    sit_at(lite, work, size=(160, 50))


def test_tabs_days_and_footer_keys_take_clicks(lite):
    lite.load(policy("A"))

    async def work(operator):
        await operator.sees(DAY)
        await operator.click("2 Runs", "March 2025")
        await operator.click("12 ○", f"Wed {DAY}")
        await operator.click("p preview", "1 to commit")

    sit_at(lite, work)


def test_the_overview_has_what_is_quieted_and_what_happened_since_the_last_look(lite):
    lite.load(policy("A"))
    lite.vade("ack", lite.attention()[0]["id"], "--until", "2025-03-25", *BECAUSE)

    async def first(operator):
        await operator.sees("In the last 12 h", "quieted: 1 policy due")

    async def later(operator):
        await operator.sees("Since you last looked, 3 h", "1 run,")

    sit_at(lite, first)
    lite.travel("2025-03-20T13:01:00Z")
    lite.run()
    sit_at(lite, later)


def test_a_long_list_is_counted_and_sorted_by_the_database(co):
    with co.installation() as installation, installation.db.writing() as connection:
        audit.record(connection, audit.Actor("first"), "note", "S")
    subject, columns = "'S' || (i * 7 % 6001 + 10000)", "at, actor, action, detail"
    numbers = "WITH RECURSIVE n(i) AS (SELECT 10000 UNION ALL SELECT i + 1 FROM n WHERE i < 15999)"
    co.sql(f"INSERT INTO audit (subject, {columns}) {numbers} SELECT {subject}, {columns} FROM audit, n")

    async def work(operator):
        await operator.press("7", "1 of 6,001")
        await operator.press("> > > >", "subject↑", "S10000")
        await operator.press("end", "6,001 of 6,001", "S16000")
        await operator.press("pageup " * 8, "5,8", "S158")
        await operator.type("/S11", "of 1,000")

    sit_at(co, work)


def test_the_database_sorts_a_date_whether_or_not_a_run_has_reached_its_policies(co):
    co.add_step("assert work.policy.policy_id != 'C'")
    co.load(*map(policy, "ABCD"))
    co.run("--policy", "B", "--policy", "C", status=1)
    with chdir(co.folder), co.installation() as installation:
        grid = Grid(installation.book, date.fromisoformat(DAY), GridFilter())

        def listed(order, *seek):
            return "".join(row.policy_id for row in grid.ordered_by(order)(Seek(*seek)))

        assert [listed(order) for order in ("policy", "product", "state", "step extra")] == [
            "ABCD", "ABCD", "BCAD", "CBAD",
        ]  # fmt: skip
        assert (listed("state", "C", False, 2), listed("state", "A", True)) == ("CA", "BC")


@pytest.mark.parametrize(("sent", "second"), [("/", "/"), ("?", "?"), ("\r", "enter"), ("6", "6")])
def test_escape_is_not_lost_before_punctuation(sent, second):
    keep_escape_before_punctuation()
    assert [event.key for event in XTermParser().feed(f"\x1b{sent}")] == ["escape", second]


@pytest.mark.parametrize(
    ("typed", "apart", "taken"),
    [
        ([*"teh", "backspace", *"rq", "enter"], 0.15, ""),
        ("query", 0, ""),
        ("query", 0.3, ""),
        ("q", 0.3, "q"),
        ("pq", 1, "pq"),
        (["escape", "2"], 0.3, ["escape", "2"]),
    ],
)
def test_after_a_refused_key_a_word_is_dropped_and_a_lone_key_is_not(typed, apart, taken):
    keys, found = TypeAhead(lambda _: True), []
    for place, name in enumerate(["r", *typed]):
        key = events.Key(name, name if len(name) == 1 else None)
        key.time = 100 + place * apart
        keys.add(key)
        if place == 0:
            assert keys.take().key == "r"
            keys.drop()
    while keys.is_waiting:
        found.append(eventually(keys.take).key)
    assert found == list(taken)
