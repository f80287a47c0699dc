"""The sums, against figures worked out here another way: in floats, forwards, from Makeham's law."""

import math
from datetime import date

import pytest

from tests.support.company import DAY, policy, product

V = 1 / 1.05


def survival(age, years):
    return math.exp(-0.00022 * years - 2.7e-6 * 1.124**age * (1.124**years - 1) / math.log(1.124))


def annuity(age, years):
    return sum(V**year * survival(age, year) for year in range(years))


def endowment(age, years):
    return 1 - (1 - V) * annuity(age, years)


def reserve(age, term, year, cover=100_000, premium_years=None):
    premium_years = premium_years or term
    premium = 100_000 * endowment(age, term) / annuity(age, premium_years)
    return cover * endowment(age + year, term - year) - premium * annuity(age + year, max(premium_years - year, 0))


def figures(co, *names):
    row = co.anniversaries()["A"]
    return tuple(float(row[name]) for name in names)


def near(*values):
    return pytest.approx(values, abs=0.0051)


def letter(co):
    return co.messages("anniversary.letter")[-1]["data"]


def test_an_endowment_is_valued_with_its_bonuses_and_the_ledger_takes_the_movement(lite):
    lite.load(policy("A", bonus=20_000))
    lite.run()
    value = reserve(40, 20, 10, 120_000)
    assert figures(lite, "reserve", "bonus_added", "bonus_cost") == near(value, 3600, 3600 * endowment(50, 10))
    assert float(lite.balances()["reserve_movement"]) == pytest.approx(value - reserve(40, 20, 9, 120_000), abs=0.011)
    assert "Toplam kâr payı: 23.600,00 TRY" in letter(lite)["body"]
    assert "12 Mart 2025" in letter(lite)["subject"]


def test_a_given_opening_reserve_is_where_the_ledger_starts(lite):
    lite.load(policy("A", opening_reserve=30_000))
    lite.run()
    assert (float(lite.balances()["reserve_movement"]),) == near(reserve(40, 20, 10) - 30_000)


@pytest.mark.parametrize("premium_years", [5, 15])
def test_limited_premiums(lite, premium_years):
    lite.load(policy("A", premium_years=premium_years, paid_to=f"{min(2015 + premium_years, 2026)}-03-12"))
    lite.run()
    assert figures(lite, "reserve") == near(reserve(40, 20, 10, premium_years=premium_years))
    assert lite.policies()["A"]["status"] == "in_force"


def test_term_cover_is_an_endowment_without_the_survival_benefit(lite):
    lite.configure(product("term", bonus_rate=0))
    lite.load(policy("A"), policy("ENDS", term_years=10))
    lite.run()

    def cover(age, years):
        return endowment(age, years) - V**years * survival(age, years)

    assert figures(lite, "reserve") == near(
        100_000 * (cover(50, 10) - cover(40, 20) / annuity(40, 20) * annuity(50, 10))
    )
    assert [lite.anniversaries()["ENDS"][name] for name in ("policy_status", "benefit")] == ["expired", "0.00"]


def test_a_monthly_cycle_interpolates_and_adds_no_bonus_in_mid_year(lite):
    lite.configure(product(cycle="monthly"))
    lite.load(policy("A", issue_date="2014-12-12"))
    lite.run()
    premium = 100_000 * endowment(40, 20) / annuity(40, 20)
    assert figures(lite, "reserve", "bonus_added") == near(
        0.75 * (reserve(40, 20, 10) + premium) + 0.25 * reserve(40, 20, 11), 0
    )


def test_maturity_pays_the_final_bonus_and_withholds_on_the_gain_only(lite):
    bands = [{"name": "early", "from_years": 0, "rate": 0.15}, {"name": "late", "from_years": 10, "rate": 0.1}]
    lite.configure(
        product(level_premiums=True),
        jurisdictions={"TR": {"zone": "Europe/Istanbul", "tax_bands": bands}},
        regulatory={"large_payout": {"TRY": 100_000}, "age_limit": 50},
        accounts={"tax_payable": "360"},
    )
    lite.load(policy("A", term_years=10, premium=8000, bonus=10_000, paid_to=DAY, language="English"))
    assert lite.run()["matured"] == 1
    assert figures(lite, "benefit", "withheld") == (113_300, 3330)
    assert (lite.balances()["360"], lite.balances()["benefits_payable"]) == ("-3330.00", "-109970.00")
    assert [lite.policies()["A"][name] for name in ("tax_band", "cost_basis", "reserve")] == [
        "late",
        "80000.00",
        "0.00",
    ]
    assert [row["flag"] for row in lite.export("flags")] == ["age_limit", "large_payout"]
    assert "Payable to you: 109,970.00 TRY" in letter(lite)["body"]


def test_a_lapse_releases_the_reserve_and_earns_no_bonus(lite):
    lite.load(policy("A", paid_to="2024-03-12"))
    lite.run()
    assert figures(lite, "released", "bonus_added", "benefit") == near(reserve(40, 20, 10), 0, 0)
    assert [row["flag"] for row in lite.export("flags")] == ["lapse"]
    assert "11 Nisan 2024" in letter(lite)["body"]


def test_an_endowment_goes_paid_up_in_proportion_and_keeps_its_bonuses(lite):
    lite.configure(product(on_arrears="paid_up"))
    lite.load(
        policy("A", paid_to="2024-03-12", bonus=5000), policy("YOUNG", issue_date="2024-03-12", paid_to="2024-09-12")
    )
    lite.run()
    assert [lite.policies()["A"][name] for name in ("status", "sum_assured", "bonus")] == [
        "paid_up",
        "45000.00",
        "6500.00",
    ]
    assert figures(lite, "reserve") == near(50_000 * endowment(50, 10))
    assert lite.policies()["YOUNG"]["status"] == "lapsed"
    lite.travel("2026-04-01T00:00Z")
    lite.run(day="2026-03-12")
    assert figures(lite, "reserve") == near(51_500 * endowment(51, 9))


def test_whole_life_goes_paid_up_for_what_its_reserve_buys(lite):
    lite.configure(product("whole_life", on_arrears="paid_up"))
    lite.load(policy("A", term_years="", paid_to="2024-03-12", bonus=5000))
    lite.run()
    kept = reserve(40, 90, 9) / endowment(49, 81)  # the tenth premium was missed
    assert (float(lite.policies()["A"]["sum_assured"]),) == near(kept)
    assert figures(lite, "reserve") == near((round(kept, 2) + 5000) * endowment(50, 80))


def test_term_cover_always_lapses(lite):
    lite.configure(product("term", on_arrears="paid_up"))
    lite.load(policy("A", paid_to="2024-03-12"))
    assert lite.run()["lapsed"] == 1


@pytest.mark.parametrize(("declared", "share"), [(0.08, 360), (0.04, 0)])
def test_savings_earn_interest_and_the_excess_as_profit_share(lite, declared, share):
    lite.configure(product("savings", mortality=None, bonus_rate=declared))
    lite.load(policy("A", opening_reserve=10_000, premium=2000, sum_assured=0))
    lite.run()
    assert figures(lite, "reserve", "bonus_added") == (12_600, share)
    lite.travel("2026-04-01T00:00Z")
    lite.run(day="2026-03-12")
    assert figures(lite, "reserve") == near((12_600 + share + 2000) * 1.05)


def test_a_savings_premium_is_credited_only_once_it_is_paid(lite):
    lite.configure(product("savings", cycle="monthly", interest=0, bonus_rate=0, grace_days=60))
    lite.load(policy("A", opening_reserve=1000, premium=1200, paid_to="2025-02-12"))
    lite.run()
    assert figures(lite, "reserve") == (1000,)
    lite.travel("2025-04-20T00:00Z")
    lite.pay("2025-04-19", A="2025-05-12")
    lite.run(day="2025-04-12")
    assert figures(lite, "reserve") == (1200,)


def test_bonus_rates_carry_dates(lite):
    lite.configure(
        product(bonus_rate=[{"from": date(2025, 3, 14), "rate": 0.04}, {"from": date(2025, 3, 13), "rate": 0.01}])
    )
    lite.load(*(policy(str(day), issue_date=f"2015-03-{day}") for day in (12, 13, 14)))
    lite.run("--to", "2025-03-14", status=1)
    found = [(row["step"], row["error"], row["bonus_added"]) for row in lite.export("anniversaries")]
    assert found == [("bonus", "no bonus rate for 2025-03-12", None), (None, None, "1000.00"), (None, None, "4000.00")]


def test_halves_round_up_in_the_currencys_own_unit(lite):
    lite.configure(product(currency="JPY", bonus_rate=0.025))
    lite.load(policy("A", sum_assured=100_020))
    lite.run()
    assert lite.anniversaries()["A"]["bonus_added"] == "2501"


RATES = {
    "rates.csv": "Age;qx\n60;0,1\n61;0,2\n",
    "rates.xml": "<XTbML><Table><MetaData><AxisDef/></MetaData>"
    '<Values><Axis><Y t="60">0.1</Y><Y t="61">0.2</Y></Axis></Values></Table></XTbML>',
}


@pytest.mark.parametrize("name", RATES)
def test_mortality_comes_from_a_file_and_a_missing_age_fails_only_its_policy(lite, name):
    lite.write(name, RATES[name])
    lite.configure(product("term", mortality=name, interest=0, bonus_rate=0))
    young = {"issue_date": "2024-03-12", "term_years": 2}
    lite.load(policy("A", issue_age=60, **young), policy("OLD", issue_age=61, **young))
    lite.run(status=1)
    assert figures(lite, "reserve") == near(100_000 * (0.2 - 0.28 / 1.9))
    assert lite.anniversaries()["OLD"]["error"] == "no mortality rate for age 62"
    lite.write("longer.csv", "age,qx\n60,0.1\n61,0.2\n62,0.3\n")
    lite.configure(product("term", mortality="longer.csv", interest=0, bonus_rate=0))
    assert lite.run()["done"] == 1
    lite.vade("verify")


def test_rates_per_thousand_are_refused(lite):
    lite.write("rates.csv", "age,qx\n60,12.5\n")
    lite.configure(product(mortality="rates.csv"))
    assert "per thousand" in lite.vade("run", "--date", DAY, status=2).err


def test_a_custom_step_posts_flags_emits_and_revises(co):
    co.add_step("""
print("chatter")
work.revise("valuation", reserve=work.results["valuation"].reserve + 1 - work.results["valuation"].reserve % 1)
work.post("commission", "agents", work.policy.premium * 2 / 100)
work.flag("reviewed")
work.emit("agents.statement", {"agent": work.policy.agent})
return {"number": work.number}
""")
    co.load(policy("A", agent="IST-7"))
    co.run()
    assert figures(co, "reserve") == (math.ceil(reserve(40, 20, 10)),)
    assert co.balances()["commission"] == "70.00"
    assert co.export("flags")[0]["flag"] == "reviewed"
    assert co.messages("agents.statement")[0]["data"] == {"agent": "IST-7"}
    assert co.json("policy", "show", "A")["anniversaries"][0]["steps"][2] == {
        "name": "extra",
        "mark": "done",
        "result": {"number": 10},
        "working": [],
    }
    co.vade("verify")


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("work.post('x', 'reserve', 1)", "only the journal step"),
        ("work.post('x', 'y', float('nan'))", "not an amount"),
        ("work.emit('policy.terminated')", "emit() takes a topic"),
        ("return object()", "TypeError"),
        ("work.policy.agnet", "the policy has no column agnet"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("raise ValueError('a\\0b\\x1b[2J')", "a\ufffdb\ufffd[2J"),
    ],
)
def test_a_misbehaving_custom_step_fails_its_policy(lite, body, error):
    lite.add_step(body)
    lite.load(policy("A"))
    lite.run(status=1)
    assert lite.anniversaries()["A"]["step"] == "extra"
    assert error in lite.anniversaries()["A"]["error"]


def test_an_own_letter_template_is_sandboxed_and_values_stay_text(lite):
    lite.write("templates/letter.tr.txt", "Konu\n{{ holder_name }} {{ policy.branch }}")
    lite.write("templates/letter.en.txt", "Subject\n{{ policy.__class__.__mro__ }}")
    lite.load(policy("A", holder_name="{{ 7*7 }}", branch="Moda"), policy("B", language="en"))
    lite.run(status=1)
    assert letter(lite)["body"] == "{{ 7*7 }} Moda\n"
    assert "SecurityError" in lite.anniversaries()["B"]["error"]
