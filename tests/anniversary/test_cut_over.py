"""The former system's figures, and files that correct them."""

import openpyxl
import pytest

from tests.support.company import BECAUSE, CUT_OVER, DAY, policy, product


def saver(policy_id, **columns):
    return policy(policy_id, **{"issue_date": "2024-01-12", "sum_assured": 0, "premium": 12_000} | columns)


@pytest.fixture
def savings(lite):
    lite.configure(product("savings", cycle="monthly", mortality=None, interest=0, bonus_rate=0, grace_days=90))
    return lite


@pytest.mark.parametrize("paid_to", [DAY, ""])
def test_a_given_cost_basis_has_the_current_years_premium_already(lite, paid_to):
    terms = {"term_years": 10, "premium": 8000, "paid_to": paid_to}
    lite.load(policy("GIVEN", cost_basis=80_000, **terms), policy("WORKED_OUT", **terms))
    lite.run()
    assert [row["cost_basis"] for row in lite.policies().values()] == ["80000.00", "80000.00"]


def test_correcting_the_cut_over_neither_loses_nor_invents_premiums(savings):
    first = {"paid_to": "2025-01-12", "opening_reserve": 12_000}
    savings.load(saver("RENAMED", **first), saver("REPAID", paid_to="2024-12-12", opening_reserve=11_000))
    savings.pay(CUT_OVER, RENAMED="2025-04-12", REPAID="2025-04-12")
    savings.load(saver("RENAMED", holder_name="Can", **first), saver("REPAID", **first))
    savings.run()
    assert [row["reserve"] for row in savings.anniversaries().values()] == ["14000.00", "14000.00"]


def test_what_has_no_dates_cannot_be_endorsed_from_after_an_owed_anniversary(lite):
    lite.load(policy("A"))
    endorse = "policy", "endorse", "A", "--set", "bonus=500", *BECAUSE
    assert f"the anniversary of {DAY} too" in lite.refusal(*endorse, "--effective", "2025-03-15")
    lite.vade(*endorse, "--effective", DAY)


def test_a_paid_up_sum_is_not_taken_without_its_status(lite):
    lite.configure(product(on_arrears="paid_up"))
    lite.load(policy("A", paid_to="2024-03-12"), as_of="2025-03-01")
    report = lite.load(policy("A", paid_to="2024-03-12", status="paid_up", sum_assured=45_000))
    assert (report["kept"], report["conflicts"]) == ({"status": 1, "sum_assured": 1}, [])  # it is owed since 2 March
    lite.run()
    assert lite.policies()["A"]["sum_assured"] == "45000.00"


def test_a_blank_clears_no_term_and_a_termination_is_always_named(lite):
    lite.load(policy("A"))
    blank = {"policy_id": "A", "premium": "", "term_years": "", "status": "terminated"}
    assert lite.load(blank, as_of="2025-03-15", status=1)["conflicts"][0].startswith("A: terminated")
    assert (lite.policies()["A"]["premium"], lite.policies()["A"]["term_years"]) == ("3500.00", 20)


def test_an_id_that_lost_its_zeros_is_no_evidence_against_its_policy(lite):
    lite.load(policy("00123", paid_to="2025-02-01"), policy("45678"), as_of="2025-02-15")
    lite.pay(DAY, status=1, **{"123": "2026-03-12", "45678": "2026-03-12"})
    lite.run(status=1)
    assert lite.anniversaries()["00123"]["state"] == "waiting"


def test_a_lapsed_savings_plan_needs_its_balance_to_be_reinstated(savings):
    savings.load(saver("A", status="lapsed"))
    assert "opening_reserve" in savings.refusal("policy", "reinstate", "A", *BECAUSE)
    savings.vade("policy", "endorse", "A", "--set", "opening_reserve=13000", *BECAUSE)
    savings.vade("policy", "reinstate", "A", *BECAUSE)
    savings.run()
    assert savings.anniversaries()["A"]["reserve"] == "14000.00"


def test_one_convention_does_not_settle_another(lite):
    lite.load(policy("DOTS", issue_date="10.06.2016"), policy("SLASHES", issue_date="06/13/2016"))
    assert lite.policies()["DOTS"]["issue_date"] == "2016-06-10"
    book = lite.write_rows("book.csv", [policy("A", sum_assured="100.000", premium="3400.50")])
    assert "--decimal" in lite.refusal("policy", "import", book, "--as-of", CUT_OVER)


@pytest.mark.parametrize(("column", "cell"), [("premium", "=100*35"), ("holder_name", "#N/A")])
def test_a_formula_with_no_value_is_not_a_blank_or_a_name(lite, column, cell):
    workbook, row = openpyxl.Workbook(), policy("A", **{column: cell})
    workbook.active.append(list(row))
    workbook.active.append(list(row.values()))
    workbook.save(lite.folder / "book.xlsx")
    assert f"column {column}" in lite.refusal("policy", "import", "book.xlsx", "--as-of", CUT_OVER)
