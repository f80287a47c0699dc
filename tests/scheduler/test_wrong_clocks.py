from datetime import timedelta

import pytest

from engine.campaigns.delivery import claims, outages
from engine.campaigns.scheduling import mailings
from engine.invoicing.issuing.reservation import reserve
from engine.invoicing.issuing.sending import release_orphans
from engine.invoicing.series import ownership
from engine.store.clock import WrongClock
from tests.support import campaigns, invoices
from tests.support.company import BECAUSE, CUT_OVER, DAY, NOW, policy
from tests.support.invoices import SERIES, numbers, reach, request, submit
from tests.support.servers import eventually

YEAR = timedelta(days=365)
NEXT_YEAR = "2026-03-20T10:00:00Z"
WEEKLY = "--zone", "Europe/Istanbul", "--cron", "0 9 * * 5"


@pytest.fixture
def busy(co, integrator, relay):
    """Something of each kind falls due within the coming year."""
    co.configure(invoicing=invoices.settings(integrator.url), mail=campaigns.mail(relay, late_after_minutes=525_600))
    co.load(policy("A", issue_date="2015-03-19", paid_to="2030-01-01"), as_of="2025-03-19")
    co.vade(*campaigns.creation(co, campaigns.people(2)), *WEEKLY)
    return co


def kinds(co):
    return [item["kind"] for item in co.attention()]


def assert_nothing_is_dated(co, integrator, relay):
    assert (integrator.offered, relay.received, co.export("journal"), co.export("deliveries")) == ([], [], [], [])
    assert co.sql("SELECT next_wall FROM campaign_zones") == [("2025-03-21 09:00:00",)]


@pytest.mark.parametrize("wrong", ["database", "host"])
def test_while_the_clocks_disagree_nothing_is_dated_and_then_work_goes_on(busy, integrator, relay, wrong):
    submit(busy, request("sale"))
    busy.wrong_clocks(**{wrong: YEAR})
    with busy.engine():
        eventually(lambda: "clock" in str(busy.sql("SELECT troubles FROM engines")))
        assert kinds(busy) == ["disagrees"]
        assert_nothing_is_dated(busy, integrator, relay)
        busy.wrong_clocks()
        assert reach(busy, accepted=1)["sale"]["number"] == numbers(1)[0]
    assert kinds(busy) == []


def test_commands_do_no_dated_work_but_can_still_stop_things(busy):
    busy.wrong_clocks(database=timedelta(minutes=6))
    for command in (
        ["run", "--date", DAY],
        ["run", "--date", DAY, "--dry-run"],
        ["policy", "import", "book.csv", "--as-of", CUT_OVER],
        ["policy", "endorse", "A", "--set", "premium=1", *BECAUSE],
        ["period", "close", "2025-02", *BECAUSE],
        ["campaign", "update", "news", "--cron", "0 8 * * *", *BECAUSE],
        ["clock", "accept", *BECAUSE],
    ):
        assert "database's clock is" in busy.refusal(*command), command
    for command in (["pause", "all"], ["campaign", "pause", "news"], ["campaign", "suppress", "p000@example.org"]):
        busy.vade(*command, *BECAUSE)
    assert "database's clock is" in busy.refusal("campaign", "resume", "news", *BECAUSE)
    busy.wrong_clocks(database=timedelta(minutes=4))
    busy.run()


def test_a_number_and_a_claim_each_check_the_clock_for_themselves(busy):
    """The clock may leap between one sweep and the next."""
    submit(busy, request("sale"))
    busy.sql("UPDATE invoices SET series = 'EFT', kind = 'efatura'")
    busy.travel(campaigns.NINE)
    with busy.installation() as installation:
        with installation.mail.changing("news") as connection:
            mailings.open_overdue(connection, mailings.read_campaign(connection, "news"), YEAR)
        mailings.list_some(installation.mail)
        with installation.db.reading() as connection:
            (turn,), stale = claims.turns(connection, installation.mail), installation.db.now() - YEAR
        busy.wrong_clocks(database=YEAR)
        with pytest.raises(WrongClock):
            reserve(installation.invoicing, "EFT", "engine")
        with pytest.raises(WrongClock), installation.db.writing() as connection:
            claims.claim(installation.mail, connection, turn, "engine", stale, probes_untried=False)
    assert {row["state"] for what in ("invoices", "deliveries") for row in busy.export(what)} == {"queued", "pending"}


@pytest.mark.parametrize("leap", [YEAR, -timedelta(hours=1)], ids=["ahead", "back"])
def test_a_leap_of_the_only_clock_holds_everything_until_it_is_accepted(busy, integrator, relay, leap):
    with busy.engine():
        eventually(lambda: busy.sql("SELECT 1 FROM engines"))
        busy.wrong_clocks(database=leap, host=leap)
        eventually(lambda: "leapt" in kinds(busy))
    assert "vade clock accept" in busy.refusal("run", "--date", DAY)
    busy.wrong_clocks()
    with busy.engine():  # neither a restart nor the clock's return ends the hold
        eventually(lambda: "leapt" in str(busy.sql("SELECT troubles FROM engines")))
        assert "leapt" in busy.vade("doctor", status=1).out
        assert_nothing_is_dated(busy, integrator, relay)
        assert busy.json("clock", "accept", *BECAUSE)["was_in_doubt"]
        submit(busy, request("sale"))
        reach(busy, accepted=1)
    assert kinds(busy) == []


def test_a_leap_that_was_a_correction_is_accepted_while_the_engine_runs(busy):
    with busy.engine():
        eventually(lambda: busy.sql("SELECT 1 FROM engines"))
        busy.wrong_clocks(database=YEAR, host=YEAR)
        eventually(lambda: "leapt" in kinds(busy))
        busy.vade("clock", "accept", *BECAUSE)
        assert eventually(busy.anniversaries)["A"]["effective_date"] == "2026-03-19"


def test_there_is_a_way_back_from_a_year_that_was_worked_too_soon(busy, integrator, relay):
    submit(busy, request("in time"))
    with busy.engine():
        reach(busy, accepted=1)
    busy.configure(invoicing=invoices.settings(integrator.url), mail=campaigns.mail(relay, late_after_minutes=300))
    busy.travel(NEXT_YEAR)
    submit(busy, request("too soon"))
    with busy.engine():
        reach(busy, accepted=2)
        eventually(lambda: busy.anniversaries() and len(relay.received) == 2)
        eventually(lambda: busy.sql("SELECT 1 FROM mailings WHERE stage = 'finished'"))
    busy.travel("2025-03-20T12:00:00Z")
    assert {"went_back", "stopped", "ahead"} <= set(kinds(busy))

    assert busy.json("clock", "accept", *BECAUSE)["notes"] == ['Campaign "news" is back on its schedule.']
    busy.vade("invoice", "resume", "EFT", *BECAUSE)
    busy.vade("reverse", "--date", "2026-03-19", *BECAUSE)
    assert kinds(busy) == ["reversed"]
    submit(busy, request("after"))
    busy.travel(campaigns.NINE)
    with busy.engine():
        assert reach(busy, accepted=3)["after"]["number"] == numbers(2)[1]
        eventually(lambda: len(relay.received) == 4)
    busy.vade("verify")

    # When that year really comes, what went early does not go again, and the series' dates still never go back.
    busy.travel("2026-03-13T06:00:00Z")
    submit(busy, request("in the new year"))
    with busy.engine():
        eventually(lambda: len(relay.received) == 6)
    assert campaigns.show(busy)["send_at_utc"] == "2026-03-27T06:00:00Z"
    assert (invoices.invoices(busy)["in the new year"]["number"], "stopped" in kinds(busy)) == (None, True)


def test_a_series_dated_ahead_within_its_year_gets_a_stand_in_until_that_date(co, integrator):
    series = SERIES | {"EF2": {"kind": "efatura"}}
    co.configure(invoicing=invoices.settings(integrator.url, series=series))
    co.travel("2025-04-20T10:00:00Z")
    submit(co, request("too soon"))
    with co.engine():
        reach(co, accepted=1)
    co.travel(NOW)
    co.vade("clock", "accept", *BECAUSE)
    assert "--use" in co.refusal("invoice", "resume", "EFT", *BECAUSE)
    assert "same kind" in co.refusal("invoice", "resume", "EFT", "--use", "EAR", *BECAUSE)
    co.vade("invoice", "resume", "EFT", "--use", "EF2", *BECAUSE)
    with co.engine():
        submit(co, request("meanwhile"))
        reach(co, accepted=2)
        co.travel("2025-04-21T10:00:00Z")
        submit(co, request("later"))
        found = reach(co, accepted=3)
    assert [found[key]["number"] for key in ("meanwhile", "later")] == ["EF22025000000001", numbers(2)[1]]
    co.vade("verify")


def test_a_number_that_was_dated_in_the_future_is_not_sent_once_the_clock_is_right(lite, integrator):
    lite.configure(invoicing=invoices.settings(integrator.url))
    lite.travel(NEXT_YEAR)
    submit(lite, request("sale"))
    integrator.switch(down=1)
    with lite.engine():
        eventually(lambda: invoices.invoices(lite)["sale"]["error"])
    integrator.switch(down=0)
    lite.travel(NOW)
    lite.vade("clock", "accept", *BECAUSE)
    with lite.engine():
        assert "wrong clock" in reach(lite, rejected=1)["sale"]["error"]
    assert integrator.issued() == {}


def test_a_campaign_that_was_cancelled_under_a_wrong_clock_holds_up_no_later_one(lite, relay):
    lite.configure(mail=campaigns.mail(relay), products={})
    lite.vade(*campaigns.creation(lite, campaigns.people(1), name="old"), *WEEKLY)
    lite.travel("2025-04-20T10:00:00Z")
    with lite.engine():
        campaigns.reach(lite, "held", "old")
    lite.travel(NOW)
    lite.vade("campaign", "cancel", "old", *BECAUSE)
    lite.vade("clock", "accept", *BECAUSE)
    assert campaigns.send(lite, relay, campaigns.people(1))["accepted"] == 1


def take_a_number(co):
    submit(co, request("sale"))
    co.sql("UPDATE invoices SET series = 'EFT', kind = 'efatura', alias = 'urn:mail:pk@example.com'")
    with co.installation() as installation:
        with installation.db.writing() as connection:
            ownership.claim(installation.invoicing, connection)
        co.sql("UPDATE invoice_series SET catch_up_from = NULL")
        assert reserve(installation.invoicing, "EFT", "an engine that has died")


def test_a_numbered_invoice_whose_next_try_is_far_off_is_an_item(busy):
    take_a_number(busy)
    busy.sql("UPDATE invoices SET claimed_by = NULL")
    assert "unanswered" not in kinds(busy)
    busy.sql("UPDATE invoices SET next_try_at = '2026-03-20 10:00:00.000000'")
    assert "unanswered" in kinds(busy)


def test_a_dead_engines_invoice_is_not_put_off_until_a_wrong_clocks_time(busy):
    take_a_number(busy)
    with busy.installation() as installation:
        busy.wrong_clocks(database=YEAR)
        with pytest.raises(WrongClock):
            release_orphans(installation.invoicing)
    busy.wrong_clocks()
    with busy.engine():
        assert reach(busy, accepted=1)["sale"]["number"] == numbers(1)[0]


def test_the_end_of_a_relays_outage_is_not_put_off_until_a_wrong_clocks_time(busy):
    busy.travel(campaigns.NINE)
    with busy.installation() as installation:
        with installation.mail.changing("news") as connection:
            mailings.open_overdue(connection, mailings.read_campaign(connection, "news"), YEAR)
        ((mailing_id,),) = busy.sql("SELECT id FROM mailings")
        busy.wrong_clocks(database=YEAR)
        with pytest.raises(WrongClock), installation.db.writing() as connection:
            outages.end_outage(connection, mailing_id)
    assert busy.sql("SELECT probe_at FROM mailings") == [(None,)]
