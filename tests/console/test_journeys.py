"""Five of the demo's stories, by keyboard at 80×24. `pytest --snapshot-update` takes new pictures."""

from collections import Counter

from console.demo import book, mailshots, sales
from tests.support.operator import sit_at


def of_day(co, day):
    return [row for row in co.export("anniversaries") if row["effective_date"] == str(day)]


def test_mend_the_failures_and_rerun_just_those(lite, demo, journey):
    before = of_day(lite, demo.dates.failed)
    done = [row for row in before if row["state"] == "done"]
    assert len(before) - len(done) == 12

    async def steps(operator):
        await operator.sees("12 policies failed")
        await operator.press("enter", "By cause", book.CLOSED_AGENCY)
        await operator.press("n", "Endorse 12 policies")
        await operator.confirm("ANK-01", "", "", "merged")
        await operator.sees(f"{len(done)} already done", "just 12 policies", "--reason merged")
        await operator.confirm("")
        await operator.no_longer_sees("By cause")
        await operator.press("f", f"{len(before)} done")

    looks_right = journey(steps)
    after = of_day(lite, demo.dates.failed)
    assert Counter(row["state"] for row in after) == {"done": len(before)}
    assert all(row in after for row in done)
    assert looks_right


def test_preview_a_date_read_a_letter_and_launch_it(lite, demo, journey):
    previewed = lite.run("--dry-run", day=demo.dates.missed)

    async def steps(operator):
        await operator.press("2", "March 2025")
        await operator.press("left left left left left p", previewed["digest"][:8])
        assert not of_day(lite, demo.dates.missed)
        await operator.press("enter", "Letter", "Sayın")
        await operator.press("escape l", "--expect")
        await operator.confirm("checked")
        await operator.sees(f"{previewed['done']} done")

    looks_right = journey(steps)
    launched = [row for row in lite.export("events") if row["effective_date"] == str(demo.dates.missed)]
    assert Counter(row["state"] for row in launched) == {"done": previewed["done"]}
    assert {row["kind"] for row in launched} == {"anniversary", "notice"}
    assert lite.export("audit")[-1]["detail"]["expect"] == previewed["digest"]
    assert looks_right


def test_find_a_policy_by_name_reverse_it_and_run_it_again(lite, journey):
    balances = lite.balances()

    async def steps(operator):
        await operator.press("3", "holder")
        await operator.type("/KARACA", book.LEAP_HOLDER)
        await operator.press("enter enter", "2025-02 has no day 29", "2025-03-01")
        await operator.press("u", "Reverse")
        await operator.confirm("wrong basis")
        await operator.sees("reversed")
        assert lite.balances() != balances
        await operator.settles()
        await operator.press("r", "vade run")
        await operator.confirm("again")

    looks_right = journey(steps)
    revisions = [row for row in lite.export("anniversaries") if row["policy_id"] == book.LEAP_POLICY]
    assert [(row["revision"], row["state"]) for row in revisions[-2:]] == [(1, "reversed"), (2, "done")]
    assert lite.balances() == balances
    assert looks_right


def test_release_the_late_campaign_and_watch_its_counts(lite, journey):
    async def steps(operator):
        await operator.press("4", mailshots.LATE)
        await operator.press("enter", "held")
        assert not list(lite.folder.glob("mail/new/*"))
        await operator.press("g", "Release")
        await operator.confirm("still useful")
        await operator.sees("1 bounced", "1 failed", " 29 ", " 28 ", "· scheduled")

    looks_right = journey(steps, engine=True)
    states = Counter(row["state"] for row in lite.export("deliveries"))
    assert states == {"delivered": 28, "bounced": 1, "failed": 1}
    assert looks_right


def test_correct_the_rejected_invoice_and_see_the_series_whole(lite, demo, journey):
    def invoices():
        return {row["request_id"]: row for row in lite.export("invoices")}

    number = invoices()[sales.REJECTED]["number"]
    demo.integrator.switch(stuck=[])

    async def steps(operator):
        await operator.press("5", "EFT")
        await operator.press("f", number)
        await operator.press("r", "buyer alias no longer in use")
        await operator.confirm("buyer.tax_id", sales.NEW_TAX_ID, "", "merged")
        await operator.until(lambda: len(demo.integrator.issued()) == 30, "not all issued")
        await operator.until(lambda: lite.vade("invoice", "audit", status=None).status == 0, "not whole")
        await operator.press("a", "whole")

    looks_right = journey(steps, engine=True)
    assert {row["number"] for row in invoices().values()} == set(demo.integrator.issued())
    assert invoices()[sales.REJECTED]["number"] == number
    assert sales.NEW_TAX_ID.encode() in demo.integrator.stored[demo.integrator.issued()[number]].xml
    assert looks_right


def test_the_first_five_items_are_cleared_from_the_overview_in_few_keys(lite, demo):
    demo.integrator.switch(stuck=[])
    pressed = []

    async def work(operator):
        async def press(keys, *texts):
            pressed.extend(keys.split())
            await operator.press(keys, *texts)
            await operator.until(lambda: getattr(operator.app.screen, "has_explained", True), "it never explained")

        async def confirm(key, next_item):
            await press(key)
            await operator.until(lambda: next_item in operator.app.status.attention[0].summary, next_item)
            await operator.settles()

        await operator.sees("12 policies failed", "n endorse")
        first_five = {item.id for item in operator.app.status.attention[:5]}
        await press("n ctrl+n ctrl+s m e r g e d", "agency=ANK-01")
        await press("ctrl+s", "just 12 policies")
        await confirm("ctrl+s", "is paid to")
        for key, next_item in (("i", "asks for approval"), ("y", "late and held"), ("g", "rejected")):
            await press(key, "^l confirms with “merged”")
            await confirm("ctrl+l", next_item)
        await press(f"r ctrl+n enter {' '.join(sales.NEW_TAX_ID)}", "buyer.tax_id=")
        await press("ctrl+l")
        await operator.until(lambda: not first_five & {item.id for item in operator.app.status.attention}, "some stay")

    sit_at(lite, work, config=demo.config)
    assert len(pressed) <= 31
    assert {entry["reason"] for entry in lite.export("audit") if entry["action"] == "invoice resend"} == {"merged"}
