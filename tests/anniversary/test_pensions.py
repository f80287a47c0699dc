"""A pension from its import to its end. Its anniversary is Wednesday 12 March, so it is priced on the 11th."""

import re
from decimal import Decimal

import pytest

from tests.support.company import BECAUSE, DAY
from tests.support.life import items, load_values, member, pension, priced, receive, savings, sync, working

CUT_OVER, PRICED_ON = "2025-02-12", "2025-03-11"


@pytest.fixture
def fund(lite):
    lite.configure(pension())
    lite.load(member("A"), as_of=CUT_OVER)
    return lite


def held(co, key="A"):
    row = co.policies()[key]
    return row["units"], row["state_units"], row["reserve"]


def no_receipts(co, through=PRICED_ON):
    receive(co, through, options=["--nobody-paid"])


def test_a_month_is_dealt_explained_announced_reversed_and_run_again(co):
    co.configure(pension())
    co.load(member("A", language="en"), member("T", language="tr"), as_of=CUT_OVER)
    receive(co, PRICED_ON, "1,A,2025-03-01,1000,premium", "2,A,2025-03-03,300,state")  # a Saturday, and the Monday
    priced(co, "2025-03-03", AAA=8, BBB=4, DEV=2)
    priced(co, PRICED_ON, AAA=10, BBB=10, DEV=3)
    for _ in range(2):
        co.run()
        assert held(co) == ("AAA:188.733333 BBB:109.266667", "350", "4030.00")
        said = [each["data"] for each in co.messages("anniversary.completed") if each["policy_id"] == "A"][-1]
        assert (said["vested"], said["flags"]) == ("3137.50", ["vesting_step"])
        assert working(co, "A", "valuation") == [
            "1,887.33 + 1,092.67 + 1,050 = 4,030.00",
            "held, at the prices of 2025-03-11",
            "  188.733333 AAA × 10 = 1,887.33",
            "  109.266667 BBB × 10 = 1,092.67",
            "  350 DEV × 3 = 1,050.00",
            "vested 2,980 + 15% × 1,050 = 3,137.50",
            "brought forward",
            "  100 AAA",
            "  50 BBB",
            "  200 DEV",
            "2025-03-03 premium 1,000 less 4% = 960 buys",
            "  75% × 960 ÷ 8 = 90 AAA",
            "  25% × 960 ÷ 4 = 60 BBB",
            "2025-03-03 state 300 buys",
            "  300 ÷ 2 = 150 DEV",
            "2025-03-11 fee 20 sells",
            "  1.266667 AAA at 10",
            "  0.733333 BBB at 10",
        ]
        co.vade("verify")
        co.vade("reverse", "--date", DAY, *BECAUSE)
        assert (held(co), co.balances()) == (("AAA:100 BBB:50", "200", "1900.00"), {})
    letters = {each["policy_id"]: each["data"]["body"] for each in co.messages("anniversary.letter")}
    for line in (
        "AAA: 188.733333 units at 10 = 1,887.33 TRY",
        "11 March 2025: 4,030.00",
        "Vested in you: 3,137.50",
        "15%",
    ):
        assert line in letters["A"]
    for line in ("DEV (devlet katkısı): 200 pay × 3 = 600,00 TRY", "birikiminiz: 2.080,00", "tutar: 1.570,00", "%15"):
        assert line in letters["T"]


def test_every_missing_price_is_named_and_the_engine_goes_on_when_they_come(fund):
    fund.load(member("B", allocation="CCC:100", units="CCC:5"), as_of=CUT_OVER)
    receive(fund, PRICED_ON, "1,A,2025-03-01,1000,premium")
    priced(fund, PRICED_ON, AAA=10, DEV=3)
    assert fund.run(status=1)["waiting"] == 2
    item = items(fund)["table"]
    assert item["summary"].endswith("the table prices lacks AAA, BBB on 2025-03-03; BBB, CCC on 2025-03-11")
    assert "vade table load prices FILE" in item["remedy"]
    assert len(priced(fund, "2025-03-03", AAA=8, BBB=4)["still_awaited"]) == 2
    assert items(fund)["table"]["summary"].endswith("lacks BBB, CCC on 2025-03-11")
    priced(fund, PRICED_ON, BBB=10, CCC=1)
    with fund.engine():
        fund.hurry(lambda: {row["state"] for row in fund.anniversaries().values()} == {"done"})


def test_a_receipt_that_deals_on_an_anniversary_is_the_next_ones(lite):
    lite.configure(pension(monthly_fee=0, premium_charge=0))
    lite.load(
        member("A", issue_date="2022-02-10", allocation="AAA:100", units="", state_units="", opening_reserve=""),
        as_of="2025-01-10",
    )
    receive(lite, "2025-03-09", "1,A,2025-02-08,80,premium", "2,A,2025-03-08,999,premium")  # two Saturdays
    priced(lite, "2025-02-10", AAA=8)
    priced(lite, "2025-03-07", AAA=10)
    digest = lite.run("--to", "2025-03-10", "--dry-run", day="2025-02-10")["digest"]
    lite.run("--to", "2025-03-10", "--expect", digest, day="2025-02-10")
    assert [row["reserve"] for row in lite.export("anniversaries")] == ["0.00", "100.00"]
    assert [row["taken_on"] for row in lite.export("receipts")] == ["2025-03-10", None]


def test_a_premium_buys_by_the_allocation_of_its_own_day(fund):
    fund.vade("policy", "endorse", "A", "--set", "allocation=CCC:100", "--effective", "2025-03-04", *BECAUSE)
    receive(fund, PRICED_ON, "1,A,2025-03-03,1000,premium", "2,A,2025-03-04,1000,premium")
    load_values(fund, "prices", "2025-03-03,AAA,8", "2025-03-03,BBB,4", "2025-03-04,CCC,10")
    priced(fund, PRICED_ON, AAA=10, BBB=10, CCC=10, DEV=3)
    fund.configure(pension(monthly_fee=0))
    fund.run()
    assert (held(fund)[0], fund.policies()["A"]["allocation"]) == ("AAA:190 BBB:110 CCC:96", "CCC:100")


def test_a_later_files_units_are_compared_and_only_a_correction_takes_them(fund):
    assert sync(fund, "2025-03-01", member("A", units="AAA:7"))["kept"] == {"units": 1}
    assert "only by a correction" in fund.refusal("policy", "endorse", "A", "--set", "units=AAA:7", *BECAUSE)
    fund.load(member("A", units="AAA:7"), as_of="2025-03-01", correction=True)
    no_receipts(fund)
    priced(fund, PRICED_ON, AAA=10, DEV=3)
    fund.run()
    assert held(fund) == ("AAA:5", "200", "650.00")
    for units in ("AAA:5", "AAA:7", ""):
        report = sync(fund, DAY, member("A", units=units))
        assert (report["changed"], report["kept"]) == (0, {})
    assert "reverse" in fund.refusal("policy", "endorse", "A", "--set", "units=AAA:9", "--correction", *BECAUSE)
    assert fund.export("policies", "--to", PRICED_ON)[0]["units"] == "AAA:7"


@pytest.mark.parametrize(
    ("columns", "fault"),
    [
        ({"allocation": "AAA:60 BBB:39"}, 'column allocation, value "AAA:60 BBB:39": it totals 99'),
        ({"allocation": ""}, "column allocation"),
        ({"units": "AAA:1.1234567"}, "six decimal places"),
        ({"state_units": "-1"}, "column state_units"),
        ({"opening_reserve": ""}, "column opening_reserve"),
    ],
)
def test_a_bad_member_is_refused_with_its_row(fund, columns, fault):
    said = fund.refusal(
        "policy", "import", fund.write_rows("new.csv", [member("B"), member("C", **columns)]), "--as-of", CUT_OVER
    )
    assert ("row 3" in said, fault in said) == (True, True)


def test_a_file_from_turkish_excel_gives_the_same_units_or_says_why_not(fund):
    head = "policy_id;product;jurisdiction;issue_date;issue_age;allocation;units;state_units;opening_reserve\n"
    row = "{};plan;TR;12.03.2022;40;AAA:62,5 BBB:37,5;{};1.200,125;1.900,50\n"
    fund.vade(
        "policy", "import", fund.write("tr.csv", head + row.format("B", "AAA:100,125 BBB:50.5")), "--as-of", CUT_OVER
    )
    assert held(fund, "B") == ("AAA:100.125 BBB:50.5", "1200.125", "1900.50")
    file = fund.write("tr.csv", head + row.format("C", "AAA:100.125"))
    for options in ((), ("--decimal", "comma")):
        assert "write it as 100.1250 or as 100125" in fund.refusal(
            "policy", "import", file, "--as-of", CUT_OVER, *options
        )


def test_a_correction_to_a_pension_product_checks_the_columns_that_were_kept(lite):
    lite.configure(products={"plan": pension(), "saver": savings(cycle="monthly")})
    lite.load(member("A", product="saver", allocation="AAA:60 BBB:30"), as_of=CUT_OVER)
    correct = "policy", "endorse", "A", "--set", "product=plan", "--correction", *BECAUSE
    assert "totals 90" in lite.refusal(*correct)
    lite.vade(*correct, "--set", "allocation=AAA=100")
    assert lite.policies()["A"]["allocation"] == "AAA:100"


def test_on_one_dealing_day_money_comes_in_first_and_a_letters_lines_add_up(fund):
    receive(fund, PRICED_ON, "1,A,2025-03-01,1500,withdrawal", "2,A,2025-03-03,1000,premium")
    priced(fund, "2025-03-03", AAA=8, BBB=4)
    priced(fund, PRICED_ON, AAA="1.00701", BBB="1.00701", DEV="1.00702")
    fund.run()
    body = fund.messages("anniversary.letter")[0]["data"]["body"]
    values = [Decimal(each.replace(",", ".")) for each in re.findall(r"= (\S+) TRY", body)]
    assert (len(values), sum(values)) == (3, Decimal(held(fund)[2]))


def test_the_states_money_needs_a_fund_which_then_cannot_change(fund):
    fund.configure(pension(state_fund="NEW"))
    assert "state_fund cannot change" in fund.refusal("run", "--date", DAY)
    fund.configure(products={"plan": pension(), "plain": pension(state_fund=None)})
    fund.load(member("B", product="plain", state_units=""), as_of=CUT_OVER)
    file = fund.write("r.csv", "receipt_id,policy_id,received_on,amount,kind\n1,B,2025-03-03,5,state\n")
    assert "row 2, column kind" in fund.refusal("policy", "receipts", file, "--through", PRICED_ON)


def test_a_maturity_pays_only_what_has_vested(lite):
    lite.configure(pension(monthly_fee=0))
    lite.load(member("A", term_years=3), as_of=CUT_OVER)
    no_receipts(lite)
    priced(lite, PRICED_ON, AAA=10, BBB=10, DEV=3)
    lite.run()
    event = lite.anniversaries()["A"]
    assert (event["policy_status"], event["released"], event["benefit"]) == ("matured", "2100.00", "1590.00")
    assert ("510,00 TRY" in lite.messages("anniversary.letter")[0]["data"]["body"], held(lite)[0]) == (True, None)
    lite.vade("verify")


def test_a_future_preview_uses_the_latest_prices_and_says_so(fund):
    priced(fund, "2025-03-05", AAA=10, BBB=10, DEV=3)
    fund.travel("2025-03-06T10:00:00Z")
    found = fund.run("--dry-run")
    assert (found["done"], found["accounts"][0]["credit"]) == (1, "180.00")
    assert "latest known: AAA of 2025-03-05, BBB of 2025-03-05, DEV of 2025-03-05" in found["notes"][-1]
    fund.travel("2025-03-13T10:00:00Z")
    no_receipts(fund)
    assert fund.run("--dry-run", status=1)["waiting"] == 1


def test_a_step_cannot_take_from_the_value_what_the_units_would_give_back(lite):
    lite.write("ours.py", 'def charge(work):\n    work.revise("valuation", reserve=100)')
    lite.configure(pension(steps=["valuation", "ours:charge", "journal"]))
    lite.load(member("A"), as_of=CUT_OVER)
    no_receipts(lite)
    priced(lite, PRICED_ON, AAA=10, BBB=10, DEV=3)
    assert "made of units" in lite.run(status=1)["causes"][0]["error"]


def test_a_reversal_in_a_reopened_month_posts_no_earlier_than_one_that_the_close_pushed_on(lite):
    lite.configure(pension(monthly_fee=0))
    lite.load(member("A", units="AAA:100", state_units="", opening_reserve=1000), as_of="2024-12-20")
    receive(lite, "2025-03-11", options=["--nobody-paid"])
    load_values(lite, "prices", "2025-01-10,AAA,12", "2025-02-11,AAA,15")
    lite.run("--to", "2025-02-12", day="2025-01-12")
    for command in (
        "period close 2025-02",
        "reverse --date 2025-02-12",
        "period reopen 2025-01",
        "reverse --date 2025-01-12",
    ):
        lite.vade(*command.split(), *BECAUSE)
    lite.run("--to", "2025-02-12", day="2025-01-12")
    ends = [lite.export("policies", "--to", day)[0]["reserve"] for day in ("2025-01-31", "2025-02-28", "2025-03-31")]
    assert (ends, lite.json("verify")["findings"]) == (["1200.00", "1500.00", "1500.00"], [])


def test_an_import_says_that_a_new_members_opening_units_are_on_top_of_its_receipts(lite):
    lite.configure(pension())
    (remark,) = lite.load(member("NEW", issue_date="2025-02-20"), member("OLD"))["remarks"].items()
    assert ("every receipt since issue is added" in remark[0], remark[1]) == (True, 1)
