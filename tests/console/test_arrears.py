"""Notices, lapses and contradictions, by keyboard at 80×24."""

from contextlib import chdir

from console.demo import cases
from screens.anniversary import arrears
from tests.support.company import DAY, NOW, policy, product
from tests.support.operator import sit_at

TODAY = NOW[:10]
WITH_NOTICE = {"TR": {"zone": "Europe/Istanbul", "notice_days": 10}}


def events_of(co, policy_id):
    rows = (row for row in co.export("events") if row["policy_id"] == policy_id)
    return sorted((row["effective_date"], row["kind"], row["state"]) for row in rows)


def stages(co):
    return {row["policy_id"]: row["stage"] for row in co.json("policy", "arrears")}


def monthly(policy_id, **columns):
    """Its grace ended on 14 February 2025."""
    terms = {"issue_date": "2015-06-15", "premium_frequency": "monthly", "paid_to": "2025-01-15"}
    return policy(policy_id, **terms | columns)


def test_each_stage_of_arrears_is_moved_on_by_its_key(lite, demo, journey):
    async def find(operator, case):
        await operator.type(f"/{case.policy_id}", " 1 of ", case.holder)
        await operator.press("enter")

    async def steps(operator):
        await operator.press("3 a", "1 owed", "1 awaiting feed", "unserved", "1 served", "in grace")
        await operator.press("f", "Arrears › owed", " 1 of ", cases.OWED.holder)
        await operator.press("r", f"--date {demo.dates.missed} --policy {cases.OWED.policy_id}")
        await operator.confirm("owed")
        await operator.no_longer_sees("1 owed")
        await operator.press("f", "Arrears › awaiting feed", cases.AWAITING_FEED.holder)
        await operator.press("F", "Load the premium feed")
        await operator.confirm(cases.LATE_FEED, TODAY, *[""] * 8, "it came late")
        await operator.no_longer_sees("1 awaiting feed")
        await operator.press("f", "Arrears › unserved")
        await find(operator, cases.UNSERVED)
        await operator.press("s", "Record the service")
        await operator.confirm("2025-03-18", "by courier")
        await operator.sees("2 served")
        await operator.press("escape f", "Arrears › served", "2025-03-29 lapse")
        operator.app.clear_notifications()  # on a slow machine they would have gone by now

    with chdir(lite.folder):
        looks_right = journey(steps)
    found = stages(lite)
    assert (found[cases.OWED.policy_id], found[cases.UNSERVED.policy_id]) == ("notice_unserved", "notice_served")
    assert cases.AWAITING_FEED.policy_id not in found
    assert looks_right


def test_a_payment_after_a_lapse_is_followed_from_the_overview_and_reinstated(lite, journey):
    async def steps(operator):
        await operator.press("j enter", "Timeline", cases.PAID_LATE.holder, "! It is paid to", "payment", "grace ended")
        await operator.press("3 c", "Contradictions (1)", "i reinstate")
        await operator.press("i", f"Reinstate {cases.PAID_LATE.policy_id}")
        await operator.confirm("he had paid in time")
        await operator.sees("Nothing contradicts the book")
        await operator.press("1", "✓ in force", "reinstated", "✓ done  with continuous cover", "↩ reversed")
        operator.app.clear_notifications()

    looks_right = journey(steps)
    assert lite.policies()[cases.PAID_LATE.policy_id]["status"] == "in_force"
    assert looks_right


def test_a_timeline_has_receipts_services_and_more_cover(lite, demo):
    async def work(operator):
        for case, texts in {
            cases.SAVER: ["withdrawal 1,500.00  not yet taken", "premium 2,500.00  taken on 2025-03-01", "anniversary"],
            cases.SERVED: ["service", "of the notice of 2025-02-20", "notice was served on 2025-03-19; lapse on"],
            cases.IN_GRACE: ["endorsement", "of which added 100,000.00", "unpaid since 2025-03-08; paid-up on"],
        }.items():
            await operator.press("3", "holder")
            await operator.type(f"/{case.policy_id}", case.holder)
            await operator.no_longer_sees(cases.OWED.holder)
            await operator.press("enter enter", *texts)
            await operator.press("escape escape")

    sit_at(lite, work)


def test_a_notice_is_run_served_and_reversed_from_its_policy(lite):
    lite.configure(jurisdictions=WITH_NOTICE)
    lite.load(monthly("A"), as_of="2025-02-01")
    lite.pay(TODAY)

    async def work(operator):
        await operator.press("3", "Gül Işık")
        await operator.press("enter", "its notice on 2025-02-15 is owed")
        await operator.press("i", "Cannot reinstate: it is in force")
        await operator.press("r", "vade run --date 2025-02-15 --policy A")
        await operator.confirm("owed")
        await operator.sees("has not been served")
        await operator.press("enter", "Notice on 2025-02-15", "Letter")
        await operator.press("escape s", "vade policy served A")
        await operator.confirm("2025-02-20", "by courier")
        await operator.sees("its lapse on 2025-03-03 is owed")
        await operator.press("r", "--date 2025-03-03")
        await operator.confirm("owed")
        await operator.sees("! lapsed")
        await operator.press("home u", "Reverse 2025-03-03", "1 event of 1 policy")
        await operator.confirm("served at the wrong address")
        await operator.sees("✓ in force", "↩ reversed")

    sit_at(lite, work)
    assert events_of(lite, "A") == [("2025-02-15", "notice", "done"), ("2025-03-03", "lapse", "reversed")]


def test_a_policy_is_corrected_made_paid_up_and_terminated(lite):
    lite.configure(product(on_arrears="paid_up"))
    lite.load(policy("A", issue_date="2015-06-01", paid_to="2025-06-01"))

    async def work(operator):
        await operator.press("3", "Gül Işık")
        await operator.press("enter", "Timeline", "sum 100,000.00")
        await operator.press("n", "Endorse A")
        await operator.confirm("sum_assured", "120000", "", "yes", "mistyped")
        await operator.sees("sum 120,000.00", "correction")
        await operator.press("U", "Make A paid-up")
        await operator.confirm("2025-03-15", "on request")
        await operator.sees("◐ paid up")
        await operator.press("end u", "Reverse 2025-03-15")
        await operator.confirm("wrong basis")
        await operator.sees("↩ reversed")
        await operator.press("r", "--date 2025-03-15")
        await operator.confirm("again")
        await operator.sees("paid-up r2")
        await operator.press("T", "death, surrender, cancelled or transfer")
        await operator.confirm("2025-03-18", "transfer", "to another insurer")
        await operator.sees("– terminated", "cause transfer  released 36,985.70")

    sit_at(lite, work)
    assert lite.policies()["A"]["status"] == "terminated"


def test_all_that_is_owed_is_run_and_served_from_a_file_without_reading_the_list_each_second(lite, monkeypatch):
    lite.configure(jurisdictions=WITH_NOTICE)
    lite.load(monthly("A"), monthly("B", issue_date="2015-06-18", paid_to="2025-01-18"), as_of="2025-02-01")
    lite.pay(TODAY)
    lite.write("served.csv", "policy_id,served_on\nA,2025-03-19\nB,2025-03-19\n")
    readings, list_arrears = [], arrears.list_arrears
    monkeypatch.setattr(arrears, "list_arrears", lambda book: readings.append(1) or list_arrears(book))

    async def work(operator):
        await operator.sees("Needs attention")
        await operator.press("3 a", "2 owed")
        await operator.pilot.pause(2.5)
        assert len(readings) == 1
        await operator.press("R", "--date 2025-02-15 --to 2025-02-18 --policy A --policy B")
        await operator.confirm("owed")
        await operator.sees("2 unserved")
        await operator.settles()
        await operator.press("S", "Record the services in a file")
        await operator.confirm("served.csv", "", "", "", "the courier's list")
        await operator.sees("2 served")

    with chdir(lite.folder):
        sit_at(lite, work)
    assert stages(lite) == {"A": "notice_served", "B": "notice_served"}


def test_a_preview_has_a_row_for_each_of_a_policys_events(lite):
    lite.configure(product(on_arrears="paid_up"))
    behind = policy("A", premium_frequency="monthly", paid_to="2025-01-12")
    lite.load(behind, monthly("B", issue_date="2015-06-09", paid_to="2025-02-09"), as_of="2025-02-01")
    lite.pay(TODAY)

    async def work(operator):
        await operator.press("2", "March 2025")
        await operator.press("up left enter", "2 pending", "paid-up owed")
        await operator.press("p", "02-12 ◐ goes paid-up", "stays paid-up", "goes paid-up", "2 paid-up")
        await operator.press("enter", "Paid-up on 2025-02-12")
        await operator.press("escape j enter", f"Anniversary 10 on {DAY}")
        await operator.press("escape j enter", "› B", f"Paid-up on {DAY}")

    sit_at(lite, work)


def test_an_item_about_many_policies_leads_to_their_list(lite):
    lite.configure(jurisdictions=WITH_NOTICE)
    live = [policy(f"C{number:02}", issue_date="2015-06-01") for number in range(11)]
    lite.load(monthly("A"), monthly("B"), *live, as_of="2025-02-01")
    lite.pay(TODAY)
    lite.run(day="2025-02-15")
    lite.load(*(each | {"status": "terminated"} for each in live), as_of=TODAY, status=None)

    async def work(operator):
        await operator.sees("11 policies live here", "2 notices not served")
        await operator.press("enter", "Contradictions (11)", "! held", "T terminate")
        await operator.press("X", "vade policy dismiss C00")
        await operator.confirm("the file is wrong")
        await operator.sees("Contradictions (10)")
        await operator.press("escape", "Needs attention (11)")
        await operator.press("home enter", "Policies › C01", "! It is live here, and terminated")
        await operator.press("escape end enter", "Arrears › unserved", "2 of 2")

    sit_at(lite, work)
    assert len(lite.json("policy", "contradictions", status=1)) == 10


def test_a_missing_cost_basis_is_given_by_the_key_beside_its_item(lite):
    bands = [{"name": "all", "from_years": 0, "rate": 0.1}]
    lite.configure(jurisdictions={"TR": {"zone": "Europe/Istanbul", "tax_bands": bands}})
    lite.load(policy("A", issue_date="2005-04-01"), policy("B", issue_date="2005-04-02"))

    async def work(operator):
        await operator.sees("2 payouts")
        await operator.press("enter", "Policies › A")
        await operator.press("escape n", "cost_basis=AMOUNT")
        await operator.confirm("70000", "", "", "from the archive")
        await operator.sees("1 payout ")

    sit_at(lite, work)


def test_a_date_that_waits_for_its_inputs_is_run_without_them(lite):
    lite.configure(anniversary={"wait_for": ["payments"]})
    lite.load(policy("A", issue_date="2015-03-20"))

    async def work(operator):
        await operator.sees("waits for payments", "F feed")
        await operator.press("enter", "1 pending")
        await operator.press("W", "Run without the day's inputs", "--without-inputs")
        await operator.confirm("the feed is down")
        await operator.sees("1 done")

    sit_at(lite, work)
    assert lite.anniversaries()["A"]["state"] == "done"
