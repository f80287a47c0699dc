"""Money that no balance has is reported, an item, or holds its policy. None is lost, and none counts twice."""

import pytest

from tests.support.company import BECAUSE, CUT_OVER, DAY, policy, product
from tests.support.life import cents, figure, items, receive, saver, savings

CORRECTION = "--correction", *BECAUSE
SINCE_2020 = {"issue_date": "2020-03-12"}


def terminate(co, day, key="S", cause="surrender"):
    return co.json("policy", "terminate", key, "--date", day, "--cause", cause, *BECAUSE)[0]


def correct(co, change):
    co.vade("policy", "endorse", "S", "--set", change, *CORRECTION)


def contradicted(co):
    return [(each["kind"], each["subject"], each["held"]) for each in co.json("policy", "contradictions", status=None)]


def pay(co, row, *options):
    co.vade(
        "policy", "payments", co.write("feed.csv", f"policy_id,paid_to\n{row}\n"), "--through", "2025-03-19", *options
    )


def test_a_receipt_is_not_taken_to_be_in_an_opening_balance_that_nobody_gave(co):
    co.configure(savings(premiums="received"))
    co.load(saver("S", opening_reserve="", **SINCE_2020))
    assert receive(co, CUT_OVER, "1,S,2024-03-01,1000,")["before_opening"] == 1
    assert co.run(status=1)["held"] == 1
    assert "no opening_reserve" in items(co)["receipt_not_credited"]["summary"]
    correct(co, "opening_reserve=1000")
    co.run()
    assert (figure(co, "S"), contradicted(co)) == (1050, [])


def test_a_receipt_with_a_mistyped_year_is_an_item_until_it_is_corrected(lite):
    lite.configure(savings(premiums="received"))
    lite.load(saver("S", opening_reserve=500, **SINCE_2020))
    receive(lite, CUT_OVER, "1,S,2024-03-01,500,")
    lite.run()
    receive(lite, "2025-03-15", "2,S,2023-03-15,7000,")
    assert contradicted(lite) == [("receipt_not_credited", "2", False)]
    receive(lite, "2025-03-15", "2,S,2025-03-15,7000,", options=CORRECTION)
    assert contradicted(lite) == []


@pytest.mark.parametrize(
    ("change", "back"), [("issue_date=2023-06-12", "issue_date=2024-03-12"), ("product=due", "product=plan")]
)
def test_a_correction_that_strands_a_receipt_holds_its_policy(lite, change, back):
    lite.configure(products={"plan": savings(premiums="received"), "due": savings()})
    lite.load(saver("S", opening_reserve=""))
    receive(lite, CUT_OVER, "1,S,2024-03-12,1000,")
    correct(lite, change)
    assert contradicted(lite) == [("receipt_not_credited", "1", True)]
    correct(lite, back)
    lite.run()
    assert figure(lite, "S") == 1050


@pytest.mark.parametrize(
    ("paid_to", "frequency", "uncredited"),
    [("2026-03-12", "annual", "12000.00"), ("2025-03-12", "annual", "0.00"), ("", "monthly", "1000.00")],
)
def test_a_termination_reports_the_instalments_that_no_anniversary_has_counted(lite, paid_to, frequency, uncredited):
    lite.configure(products={"plan": savings(), "life": product()})
    lite.load(saver("S", paid_to=paid_to, premium_frequency=frequency), policy("L", product="life", paid_to=paid_to))
    lite.run()
    assert (terminate(lite, "2025-03-18")["uncredited"], terminate(lite, "2025-03-18", "L")["uncredited"]) == (
        uncredited,
        "0.00",
    )


def test_a_termination_takes_back_a_bounce_and_a_later_payment_contradicts_it(co):
    co.configure(products={"plan": savings(), "life": product()})
    co.load(saver("S", premium_frequency="monthly"), policy("L", product="life", paid_to="2025-03-12"))
    co.run()
    pay(co, "S,2025-02-12", *CORRECTION)
    assert terminate(co, "2025-03-13")["uncredited"] == "-1000.00"
    terminate(co, "2025-03-13", "L")
    pay(co, "S,2025-03-12\nL,2026-03-12")
    assert contradicted(co) == [("paid_after_payout", "2025-02-12", False)]
    co.vade("policy", "reinstate", "S", *BECAUSE)
    assert (terminate(co, "2025-03-13")["uncredited"], contradicted(co)) == ("0.00", [])


def test_a_receipt_that_a_termination_reported_cannot_be_changed_behind_it(lite):
    lite.configure(savings(premiums="received"))
    lite.load(saver("S"), saver("T"), as_of="2025-01-01")
    receive(lite, CUT_OVER, "1,S,2025-01-15,5000,", "2,S,2025-02-15,70,")
    assert terminate(lite, "2025-02-01")["uncredited"] == "5000.00"
    refused = receive(lite, CUT_OVER, "1,T,2025-01-15,5000,", options=CORRECTION, status=2)
    assert "the termination of S has counted it" in refused["error"]["message"]
    assert receive(lite, CUT_OVER, "2,T,2025-02-15,70,", options=CORRECTION)["corrected"] == 1


def test_a_death_before_the_cut_over_asks_for_no_refund_of_what_it_releases(lite):
    lite.configure(savings(premiums="received"))
    lite.load(saver("S", opening_reserve=10_000, **SINCE_2020))
    receive(lite, CUT_OVER, "1,S,2024-03-01,1000,", "2,S,2024-04-01,5,")
    assert terminate(lite, "2024-02-01", cause="death")["reserve_released"] == "10000.00"
    assert contradicted(lite) == [("receipt_after_end", "2", False)]


@pytest.mark.parametrize(("was_refunded", "balance"), [(True, 0), (False, 1000 * 1.05 ** (25 / 365))])
def test_a_refunded_receipt_is_not_credited_unasked_once_its_policy_is_reinstated(co, was_refunded, balance):
    co.configure(savings(premiums="received"))
    co.load(saver("S"), as_of="2025-01-01")
    receive(co, CUT_OVER, "1,S,2025-02-15,1000,")
    terminate(co, "2025-02-01")
    co.vade("policy", "dismiss", "S", *BECAUSE)
    assert contradicted(co) == []
    co.vade("policy", "reinstate", "S", *BECAUSE)
    assert (co.run(status=1)["held"], contradicted(co)) == (1, [("receipt_settled", "1", True)])
    if was_refunded:
        receive(co, DAY, "1,S,2025-02-15,0,", options=CORRECTION)
    else:
        co.vade("policy", "dismiss", "S", *BECAUSE)
    co.run()
    assert figure(co, "S") == cents(balance)


def test_a_refunded_receipt_is_no_part_of_a_later_claim(lite):
    lite.configure(savings(premiums="received"))
    lite.load(saver("S"), as_of="2025-01-01")
    receive(lite, CUT_OVER, "1,S,2025-02-15,1000,")
    terminate(lite, "2025-02-01")
    lite.vade("policy", "dismiss", "S", *BECAUSE)
    for day in ("2025-02-20", "2025-02-02"):
        lite.vade("policy", "reinstate", "S", *BECAUSE)
        assert (terminate(lite, day)["uncredited"], contradicted(lite)) == ("0.00", [])


def test_an_early_receipt_stays_an_item_through_an_unrelated_correction(lite):
    lite.configure(savings(premiums="received"))
    lite.load(saver("S", opening_reserve=500, **SINCE_2020))
    receive(lite, CUT_OVER, "1,S,2015-03-01,500,")
    assert contradicted(lite) == [("receipt_not_credited", "1", False)]
    lite.run()
    receive(lite, "2025-03-15", "2,S,2023-03-15,7000,")
    lite.vade("reverse", "--date", DAY, *BECAUSE)
    correct(lite, "issue_age=31")
    assert [subject for _, subject, _ in contradicted(lite)] == ["1", "2"]
