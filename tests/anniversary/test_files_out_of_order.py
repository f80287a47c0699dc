"""A file that comes late, comes again or has a garbled row must not lapse a policy or lose a change."""

import pytest

from tests.support.company import BECAUSE, policy, product
from tests.support.life import TWO_COUNTRIES, WITH_NOTICE, done, figure, items, nobody_paid, sync

LAPSES_ON = "2025-03-15"


def behind(co, key="A"):
    monthly = policy(key, issue_date="2015-01-12", premium_frequency="monthly", paid_to="2025-02-12")
    co.load(monthly, policy("B", issue_date="2015-08-12", paid_to="2025-08-12"))


def feed(co, through, row, *options, status=0):
    file = co.write("feed.csv", f"policy_id,paid_to\n{row}\nB,2025-08-12\n")
    return co.json("policy", "payments", file, "--through", through, *options, status=status)


def bounce(co, through, status=0):
    return feed(co, through, "A,2025-02-12", "--correction", *BECAUSE, status=status)


def standing(co, key="A"):
    return co.policies()[key]["status"], co.policies()[key]["paid_to"]


@pytest.mark.parametrize(
    ("row", "state"), [("00123,12.O4.2025", "held"), ("00123,2005-04-12", "waiting"), ("123,2025-04-12", "waiting")]
)
def test_a_row_that_may_be_a_payment_keeps_its_policy_from_lapsing_on_the_next_feed_too(co, row, state):
    behind(co, "00123")
    feed(co, "2025-03-13", row, "--skip-bad", status=1)
    nobody_paid(co, "2025-03-14")
    assert co.run(day=LAPSES_ON, status=1)[state] == 1
    assert "00123" in items(co)["bad_payment"]["summary"]
    feed(co, "2025-03-13", "00123,2025-04-12")
    assert (standing(co, "00123"), co.json("policy", "contradictions")) == (("in_force", "2025-04-12"), [])


def test_such_a_row_outweighs_evidence_that_came_first_and_an_older_row_does_not_answer_it(lite):
    behind(lite, "00123")
    nobody_paid(lite, "2025-03-14")
    for through in ("2025-03-14", "2025-03-12"):
        feed(lite, through, "123,2025-04-12", status=1)
    feed(lite, "2025-03-12", "00123,2025-02-12")
    assert lite.run(day=LAPSES_ON, status=1)["waiting"] == 1


def test_a_correction_of_the_cut_over_does_not_take_back_a_later_payment(lite):
    behind(lite)
    feed(lite, "2025-03-14", "A,2025-04-12")
    sync(lite, "2025-03-11", {"policy_id": "A", "paid_to": "2025-01-12"}, options=("--correction", *BECAUSE))
    assert standing(lite) == ("in_force", "2025-04-12")


def test_once_such_a_row_is_dismissed_the_next_feed_counts_again(lite):
    behind(lite, "00123")
    feed(lite, "2025-03-13", "123,2025-04-12", status=1)
    lite.vade("policy", "dismiss", "00123", *BECAUSE)
    nobody_paid(lite, "2025-03-14")
    assert lite.run(day=LAPSES_ON)["lapsed"] == 1


@pytest.mark.parametrize("was_loaded_in_time", [True, False])
def test_an_older_file_does_not_bring_back_a_payment_that_has_bounced(co, was_loaded_in_time):
    behind(co)
    if was_loaded_in_time:
        feed(co, "2025-03-12", "A,2025-04-12")
    bounce(co, "2025-03-13")
    bounce(co, "2025-03-13")
    assert co.sql("SELECT count(*) FROM policy_notes WHERE policy_id = 'A' AND day = '2025-03-13'") == [(1,)]
    assert "has corrected paid_to" in feed(co, "2025-03-12", "A,2025-04-12", status=1)["rejected"][0]["problem"]
    assert sync(co, "2025-03-12", {"policy_id": "A", "paid_to": "2025-04-12"})["kept"] == {"paid_to": 1}
    assert standing(co) == ("in_force", "2025-02-12")


@pytest.mark.parametrize("was_loaded_in_time", [True, False])
def test_an_older_bounce_does_not_take_back_a_newer_payment(lite, was_loaded_in_time):
    behind(lite)
    feed(lite, "2025-03-12", "A,2025-04-12")
    if was_loaded_in_time:
        bounce(lite, "2025-03-13")
    feed(lite, "2025-03-14", "A,2025-04-12")
    bounce(lite, "2025-03-13", status=1)
    lite.run(day=LAPSES_ON)
    assert standing(lite) == ("in_force", "2025-04-12")


def test_a_late_file_of_changes_counts_in_the_columns_that_no_newer_file_had(co):
    co.load(policy("A", issue_date="2015-03-18"), policy("B", issue_date="2015-03-18"))
    sync(co, "2025-03-14", *({"policy_id": key, "email": "new@example.com"} for key in "AB"))
    older = {"status": "in_force", "sum_assured": 100_000, "email": "old@example.com"}
    rows = {"policy_id": "A"} | older | {"status": "terminated"}, {"policy_id": "B"} | older | {"sum_assured": 200_000}
    sync(co, "2025-03-13", *rows, status=1)
    assert (co.run(day="2025-03-18", status=1)["held"], done(co, "A")) == (1, [])
    assert (co.policies()["B"]["sum_assured"], co.policies()["B"]["email"]) == ("200000.00", "new@example.com")


def test_another_jurisdictions_file_overtakes_nothing_and_a_late_bad_row_holds(lite):
    lite.configure(jurisdictions=TWO_COUNTRIES)
    lite.load(*(policy(key, issue_date="2015-03-18") for key in "AB"), policy("UK", jurisdiction="UK"))
    sync(lite, "2025-03-14", *({"policy_id": key, "email": "new@example.com"} for key in "AB"))
    sync(lite, "2025-03-14", {"policy_id": "UK", "status": "in_force", "sum_assured": 100_000})
    ends = {"policy_id": "A", "status": "terminated", "sum_assured": 100_000}
    sync(lite, "2025-03-13", ends, {"policy_id": "B", "sum_assured": "2OO000"}, options=["--skip-bad"], status=1)
    assert lite.run(day="2025-03-18", status=1)["held"] == 2


def test_loading_a_file_again_does_not_clear_the_contradiction_that_it_raised(lite):
    lite.load(*(policy(key, issue_date="2015-03-18") for key in "AB"))
    ends = {"policy_id": "A", "status": "terminated"}
    sync(lite, "2025-03-13", ends, status=1)
    sync(lite, "2025-03-14", {"policy_id": "A", "email": "new@example.com"})
    sync(lite, "2025-03-14", {"policy_id": "B", "status": "in_force"})
    sync(lite, "2025-03-13", ends)
    assert lite.run(day="2025-03-18", status=1)["held"] == 1


def test_a_blank_does_not_clear_a_column_that_picks_the_mortality_table(lite):
    lite.write("f.csv", "age,qx\n" + "".join(f"{age},0.05\n" for age in range(20, 110)) + "110,1\n")
    lite.configure(product(mortality=[{"sex": "F", "table": "f.csv"}, {"table": "sult"}]))
    lite.load(*(policy(key, issue_date="2015-03-18", sex="F") for key in "AB"))
    assert sync(lite, "2025-03-14", {"policy_id": "A", "sex": ""})["kept"] == {"sex": 1}
    lite.run(day="2025-03-18")
    assert figure(lite, "A") == figure(lite, "B")


def test_an_old_file_of_services_does_not_shorten_a_notice(lite):
    lite.configure(jurisdictions=WITH_NOTICE)
    behind(lite)
    nobody_paid(lite, "2025-03-14")
    lite.run(day=LAPSES_ON)
    file = lite.write("served.csv", "policy_id,served_on\nA,2025-03-15\n")
    lite.vade("policy", "served", "--file", file)
    lite.vade("policy", "served", "A", "--on", "2025-03-19")
    assert "has a later service" in str(lite.json("policy", "served", "--file", file))
    assert lite.sql("SELECT served_on FROM policies WHERE policy_id = 'A'") == [("2025-03-19",)]


@pytest.mark.parametrize("put_back_to", ["2025-02-12", "2025-02-13"])
def test_a_payment_that_an_endorsed_bounce_keeps_out_is_an_item_and_nothing_lapses(lite, put_back_to):
    behind(lite)
    feed(lite, "2025-03-12", "A,2025-02-13")
    lite.vade("policy", "endorse", "A", "--set", f"paid_to={put_back_to}", "--correction", *BECAUSE)
    feed(lite, "2025-03-14", "A,2025-04-12", status=1)
    nobody_paid(lite, "2025-03-19")
    lite.vade("run", "--date", "2025-03-13", "--to", "2025-03-19", status=1)
    assert (standing(lite), "bad_payment" in items(lite)) == (("in_force", put_back_to), True)


def test_a_late_files_mended_row_lifts_its_hold_though_a_newer_file_had_that_column(lite):
    lite.load(policy("A"), policy("B"))
    sync(lite, "2025-03-14", {"policy_id": "A", "sum_assured": 100_000})
    good = {"policy_id": "B", "sum_assured": "100000", "email": "a@example.com"}
    sync(lite, "2025-03-13", good, good | {"policy_id": "A", "sum_assured": "1OO"}, options=["--skip-bad"], status=1)
    assert "bad_row" in items(lite)
    sync(lite, "2025-03-13", good | {"policy_id": "A"})
    assert "bad_row" not in items(lite)


@pytest.mark.parametrize(("corrected_to", "paid_to"), [("2025-01-12", "2025-01-12"), ("2025-02-13", "2025-04-12")])
def test_nor_is_one_in_yesterdays_book_lost_to_an_endorsement(lite, corrected_to, paid_to):
    behind(lite)
    lite.vade("policy", "endorse", "A", "--set", f"paid_to={corrected_to}", "--correction", *BECAUSE)
    sync(lite, "2025-03-19", {"policy_id": "A", "paid_to": "2025-04-12"})
    lite.vade("run", "--date", "2025-03-12", "--to", "2025-03-19", status=None)
    assert standing(lite) == ("in_force", paid_to)
    sync(lite, "2025-03-20", {"policy_id": "A", "paid_to": "2025-04-12"})
    assert (standing(lite), lite.json("policy", "contradictions")) == (("in_force", "2025-04-12"), [])
