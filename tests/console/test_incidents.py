"""A wrong clock and a restore, dealt with by keyboard from the first screen."""

from datetime import timedelta

import pytest

from engine.invoicing.incoming import intake
from tests.support import invoices
from tests.support.company import BECAUSE, NOW, policy
from tests.support.invoices import SERIES, line, numbers, reach, request, submit
from tests.support.operator import sit_at
from tests.support.servers import eventually


def test_a_leap_is_accepted_on_the_clocks_screen(lite):
    lite.load(policy("A", issue_date="2015-06-01"))
    with lite.engine():
        eventually(lambda: lite.sql("SELECT 1 FROM engines"))
        lite.wrong_clocks(database=timedelta(days=365), host=timedelta(days=365))
        eventually(lambda: lite.sql("SELECT 1 FROM clock_state WHERE leap_to IS NOT NULL"))
    lite.wrong_clocks()

    async def work(operator):
        await operator.sees("The clock leapt")
        await operator.press("enter", "Findings", "vade clock accept")
        await operator.press("g", "It reads 2025-03-20")
        await operator.confirm("NTP is back")
        await operator.no_longer_sees("The clock leapt")

    sit_at(lite, work)
    assert lite.attention() == []


def test_all_that_was_dated_ahead_is_mended_by_the_keys_beside_its_items(lite, integrator):
    lite.configure(invoicing=invoices.settings(integrator.url, series=SERIES | {"EF2": {"kind": "efatura"}}))
    lite.load(policy("A", issue_date="2015-04-18", paid_to="2030-01-01"))
    lite.travel("2025-04-20T10:00:00Z")
    submit(lite, request("too soon"))
    with lite.engine():
        reach(lite, accepted=1)
        eventually(lite.anniversaries)
    lite.travel(NOW)

    async def work(operator):
        await operator.sees("The clock has gone back", "done ahead of the clock", "Series EFT is stopped")
        await operator.press("g", "Accept the clock")
        await operator.confirm("it was a month ahead")
        await operator.no_longer_sees("The clock has gone back")
        await operator.press("g", "Resume series EFT")
        await operator.press("shift+tab E F 2", "EF2 takes its invoices")
        await operator.confirm("", "until April")
        await operator.no_longer_sees("Series EFT is stopped")
        await operator.press("u", "Reverse 2025-04-18")
        await operator.confirm("run too soon")
        await operator.no_longer_sees("done ahead of the clock")

    sit_at(lite, work)
    assert [item["kind"] for item in lite.attention()] == ["reversed"]
    assert lite.sql("SELECT stand_in FROM invoice_series WHERE series = 'EFT'") == [("EF2",)]


def test_a_number_that_a_restore_lost_is_voided(lite, integrator):
    lite.configure(invoicing=invoices.settings(integrator.url, max_in_flight=1))
    lite.vade("db", "upgrade")
    backup = lite.back_up()
    submit(lite, request("lost", lines=[line(name="SANDBOX-REJECT")]), request("issued"))
    with lite.engine():
        reach(lite, accepted=1, rejected=1)
    lite.restore(backup, readable=True)
    lite.vade("resume", "all", *BECAUSE)
    with lite.engine():
        eventually(lambda: [item["kind"] for item in lite.attention()] == ["missing", "recovered"])

    async def work(operator):
        await operator.sees("taken after the backup", "issued after the backup")
        await operator.press("v", f"Void {numbers(1)[0]}")
        await operator.confirm("lost in the restore")
        await operator.no_longer_sees("taken after the backup")
        await operator.press("5", "EFT")
        await operator.press("a", "no request here", "lost in the restore")

    sit_at(lite, work)
    lite.vade("invoice", "audit")


@pytest.mark.incidents
def test_an_item_of_a_job_that_this_config_lacks_is_shown_and_leads_nowhere_and_a_pause_still_ends(lite, integrator):
    lite.configure(invoicing=invoices.settings(integrator.url))
    with lite.installation() as installation:
        intake.receive(installation.invoicing, [b"rubbish"])
    lite.vade("pause", "invoicing", *BECAUSE)
    assert [item["kind"] for item in lite.attention()] == ["parked", "paused"]
    lite.configure()
    lite.vade("resume", "invoicing", *BECAUSE)
    assert [item["kind"] for item in lite.attention()] == ["out_of_sight"]

    async def work(operator):
        await operator.sees("this config has no [invoicing]")
        await operator.press("enter", "Needs attention")

    sit_at(lite, work)
