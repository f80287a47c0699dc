"""Money that no balance has is reported, an item, or holds its policy. None is lost, and none counts twice."""

import pytest

from tests.support.company import BECAUSE, CUT_OVER, DAY, policy, product
from tests.support.life import cents, figure, items, nobody_paid, receive, saver, savings, sync, working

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


@pytest.mark.parametrize("was_refunded", [True, False])
@pytest.mark.parametrize("way", ["reinstating", "its status", "its term"])
def test_nor_is_one_credited_unasked_for_a_policy_that_came_ended(lite, way, was_refunded):
    lite.configure(savings(premiums="received"))
    ended = SINCE_2020 | {"term_years": 4} if way == "its term" else {"status": "terminated"}
    lite.load(saver("S", **ended), as_of="2025-01-01")
    receive(lite, CUT_OVER, "1,S,2025-02-15,1000,")
    if was_refunded:
        lite.vade("policy", "dismiss", "S", *BECAUSE)
    if way == "reinstating":
        lite.vade("policy", "reinstate", "S", *BECAUSE)
    elif way == "its status":
        sync(lite, "2025-01-01", {"policy_id": "S", "status": "in_force"}, options=CORRECTION)
    else:
        correct(lite, "term_years=14")
    lite.run(status=int(was_refunded))
    expected = (0, [("receipt_settled", "1", True)]) if was_refunded else (cents(1003.35), [])
    assert (figure(lite, "S"), contradicted(lite)) == expected


def test_a_correction_that_ends_a_policy_makes_items_of_its_receipts(lite):
    lite.configure(savings(premiums="received"))
    lite.load(saver("S", **SINCE_2020), as_of="2025-01-01")
    receive(lite, CUT_OVER, "1,S,2025-02-15,1000,")
    correct(lite, "term_years=4")
    assert contradicted(lite) == [("receipt_after_end", "1", False)]


def test_a_mistyped_year_earns_nothing_on_a_policy_in_its_first_year(lite):
    lite.configure(savings(premiums="received"))
    lite.load(saver("S"))
    receive(lite, CUT_OVER, "1,S,2015-03-01,1000,")
    lite.run()
    assert (figure(lite, "S"), contradicted(lite)) == (0, [("receipt_not_credited", "1", False)])


@pytest.mark.parametrize(("given", "corrected"), [("2020-03-12", "2020-06-12"), ("2020-06-12", "2020-03-12")])
@pytest.mark.parametrize("answer", ["issue_date={given}", "opening_reserve=900"])
def test_a_receipt_that_a_correction_moves_into_or_out_of_the_opening_balance_holds(lite, given, corrected, answer):
    lite.configure(savings(premiums="received"))
    lite.load(saver("S", issue_date=given, opening_reserve=500))
    receive(lite, CUT_OVER, "1,S,2024-05-01,1000,")
    correct(lite, f"issue_date={corrected}")
    correct(lite, "issue_age=41")
    assert contradicted(lite) == [("receipt_not_credited", "1", True)]
    correct(lite, answer.format(given=given))
    assert contradicted(lite) == []


def test_a_saver_that_came_paid_up_keeps_what_it_paid_after_its_last_anniversary(lite):
    lite.configure(savings())
    terms = SINCE_2020 | {"opening_reserve": 50_000, "premium_frequency": "monthly", "paid_to": "2024-09-12"}
    paid_up = terms | {"status": "paid_up"}
    loaded = lite.load(
        saver("S", **paid_up), saver("ENDS", **paid_up), saver("AHEAD", **paid_up | {"paid_to": "2030-03-12"})
    )
    assert list(loaded["remarks"].values()) == [1]
    assert terminate(lite, CUT_OVER, "ENDS")["uncredited"] == "6000.00"
    lite.run()
    instalments = sum(1000 * 1.05 ** (months / 12) for months in range(7, 13))
    assert (figure(lite, "S"), figure(lite, "AHEAD")) == (cents(52_500 + instalments), 52_500)
    assert terminate(lite, "2025-03-13")["uncredited"] == "0.00"


def test_a_termination_leaves_in_sight_the_money_that_could_not_be_loaded(lite):
    lite.configure(products={"plan": savings(premiums="received"), "due": savings()})
    lite.load(saver("S"), saver("T"), saver("00123", product="due"), as_of="2025-01-01")
    receive(lite, CUT_OVER, "1,S,2025-01-15,5OOO,", "2,T,2025-01-15,1,", options=["--skip-bad"], status=1)
    feed = lite.write("feed.csv", "policy_id,paid_to\n123,2026-03-12\n")
    lite.vade("policy", "payments", feed, "--through", CUT_OVER, status=1)
    for key in ("S", "00123"):
        terminate(lite, "2025-02-01", key, "death")
    assert [kind for kind, *_ in contradicted(lite)] == ["bad_payment", "bad_receipt"]
    receive(lite, CUT_OVER, "1,S,2025-01-15,5000,")
    pay(lite, "00123,2026-03-12")
    assert [kind for kind, *_ in contradicted(lite)] == ["paid_after_payout", "receipt_after_end"]


@pytest.mark.parametrize("ends_by", ["termination", "going paid-up"])
def test_a_refunded_payment_holds_its_reinstated_policy_until_paid_to_is_put_back(lite, ends_by):
    lite.configure(savings(grace_days=1))
    lite.load(saver("S"))
    nobody_paid(lite, "2025-03-18")
    lite.run()
    terminate(lite, "2025-03-13") if ends_by == "termination" else lite.run(day="2025-03-14")
    pay(lite, "S,2026-03-12")
    lite.vade("policy", "dismiss", "S", *BECAUSE)
    assert contradicted(lite) == []
    lite.vade("policy", "reinstate", "S", *BECAUSE)
    assert contradicted(lite) == [("payment_settled", "2025-03-12", True)]
    correct(lite, "paid_to=2025-03-12")
    assert contradicted(lite) == []


@pytest.mark.parametrize(("withdrawn", "status"), [("10000", 0), ("10000.02", 1)])
def test_just_the_balance_can_be_withdrawn_in_a_long_month(lite, withdrawn, status):
    lite.configure(savings(premiums="received", cycle="monthly"))
    lite.load(saver("S", opening_reserve=10_000), as_of="2025-01-12")
    receive(lite, CUT_OVER, f"1,S,2025-01-12,{withdrawn},withdrawal")
    lite.run(day="2025-02-12", status=status)
    if not status:
        assert (figure(lite, "S"), working(lite, "S", "valuation")[0][-21:]) == (0, "= −0.78, held at zero")


@pytest.mark.parametrize("was_credited", [False, True])
def test_a_saver_that_came_paid_up_keeps_no_instalment_that_bounces(lite, was_credited):
    lite.configure(savings())
    terms = {"opening_reserve": 50_000, "premium_frequency": "monthly", "paid_to": "2024-04-12", "status": "paid_up"}
    lite.load(saver("S", **SINCE_2020, **terms))
    if was_credited:
        lite.run()
    pay(lite, "S,2024-03-12", *CORRECTION)
    lite.travel("2026-03-20T10:00:00Z")
    lite.run()
    lite.run(day="2026-03-12")
    assert figure(lite, "S") == 55_125


@pytest.mark.parametrize("then", ["a new contract", "an earlier death"])
def test_a_refunded_payment_holds_nothing_where_it_does_not_count(lite, then):
    lite.load(policy("S", issue_date="2015-01-12", paid_to="2025-01-12"), as_of="2025-01-20")
    nobody_paid(lite, "2025-03-01")
    assert lite.run(day="2025-02-12")["lapsed"] == 1
    pay(lite, "S,2026-01-12")
    lite.vade("policy", "dismiss", "S", *BECAUSE)
    if then == "a new contract":
        lite.vade("policy", "reinstate", "S", "--new-contract", "2025-03-20", *BECAUSE)
        assert lite.policies()["S"]["paid_to"] == "2025-03-20"
    else:
        terminate(lite, "2025-02-01", cause="death")
    assert contradicted(lite) == []
