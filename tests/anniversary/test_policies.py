import pytest

from tests.support.company import BECAUSE, CUT_OVER, DAY, policy, product

ARREARS = "2024-03-12"


def endorse(setting, effective=None, policy_id="A"):
    return (
        "policy",
        "endorse",
        policy_id,
        "--set",
        setting,
        *(["--effective", effective] if effective else []),
        *BECAUSE,
    )


def terminate(day, policy_id="A"):
    return "policy", "terminate", policy_id, "--date", day, "--cause", "death", *BECAUSE


def test_an_import_prints_control_totals_and_a_dry_one_loads_nothing(co):
    co.configure(products={"plan": product(), "euro": product(currency="EUR")})
    rows = policy("A", bonus="10.50"), policy("B"), policy("C", product="euro"), policy("OVER", term_years=5)
    dry = co.json("policy", "import", co.write_rows("book.csv", rows), "--as-of", CUT_OVER, "--dry-run")
    assert co.export("policies") == co.export("audit") == []
    assert dry["totals"] == co.load(*rows)["totals"]
    totals = [(each["currency"], each["policies"], each["sum_assured"], each["bonus"]) for each in dry["totals"]]
    assert totals == [("EUR", 1, "100000.00", "0.00"), ("TRY", 3, "300000.00", "10.50")]
    assert co.policies()["OVER"]["status"] == "matured"


def test_the_cut_over_day_itself_was_the_former_systems(lite):
    lite.load(policy("A"), as_of=DAY)
    assert lite.run()["due"] == 0
    assert lite.policies()["A"]["next_anniversary"] == "2026-03-12"


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"term_years": ""}, "needs a term"),
        ({"premium_years": 25}, "longer than the term"),
        ({"paid_to": "2014-01-01"}, "before the issue date"),
        ({"currency": "usd"}, "is in TRY"),
        ({"product": "other"}, "the config's products: plan"),
        ({"language": "fr"}, "tr or en"),
        ({"policy_id": "x" * 101}, "limit of 100 bytes"),
    ],
)
def test_one_bad_policy_loads_nothing(lite, columns, cause):
    file = lite.write_rows("book.csv", [policy("GOOD"), policy("BAD") | columns])
    message = lite.refusal("policy", "import", file, "--as-of", CUT_OVER)
    assert f"row 3, column {next(iter(columns))}" in message
    assert cause in message


def test_a_policy_that_no_calendar_rule_covers_and_a_future_file_are_refused(lite):
    lite.configure(product(calendar=[{"issued_from": "2020-01-01"}]))
    file = lite.write_rows("book.csv", [policy("A")])
    assert "no calendar rule" in lite.refusal("policy", "import", file, "--as-of", CUT_OVER)
    assert "future" in lite.refusal("policy", "import", file, "--as-of", "2052-03-11")


def test_a_known_policys_columns_are_an_endorsement_from_the_day_after(co):
    co.load(policy("A"), policy("B", issue_date="2015-03-16"))
    assert (
        co.load(
            {"policy_id": "A", "sum_assured": 50_000}, {"policy_id": "B", "sum_assured": 50_000}, as_of="2025-03-15"
        )["changed"]
        == 2
    )
    co.run("--to", "2025-03-16")
    assert {key: row["bonus_added"] for key, row in co.anniversaries().items()} == {"A": "3000.00", "B": "1500.00"}
    assert co.policies()["A"]["holder_name"] == "Gül Işık"


def test_an_old_file_rewinds_nothing(co):
    co.configure(product(on_arrears="paid_up"))
    rows = [policy(key, bonus=0, status="in_force", paid_to=ARREARS) for key in ("PAYS", "STOPS")]
    co.load(*rows)
    co.pay(CUT_OVER, PAYS="2026-03-12")
    co.run()
    co.vade(*endorse("holder_name=New Name", policy_id="PAYS"))
    before = co.policies()
    assert co.load(*rows)["kept"] == {"paid_to": 1, "status": 1}
    assert co.load(*(row | {"bonus": 1} for row in rows))["kept"] == {"bonus": 2, "paid_to": 1, "status": 1}
    assert co.load(policy("PAYS", sum_assured=1), as_of="2025-01-01")["kept"] == {"sum_assured": 1}
    assert co.policies() == before


def test_a_corrected_file_gives_the_book_that_a_right_one_would_have(co):
    right = {"sum_assured": 200_000, "bonus": 500, "issue_date": "2016-03-12"}
    co.load(policy("TYPO", issue_date="2001-08-01"), policy("TWIN", **right))
    co.load(policy("TYPO", **right), correction=True)
    co.run()
    assert co.policies()["TYPO"] | {"policy_id": "TWIN"} == co.policies()["TWIN"]
    assert co.balances("--policy", "TYPO") == co.balances("--policy", "TWIN")


def test_a_file_may_not_change_a_done_anniversary_or_end_a_policy_unseen(co):
    co.load(policy("A"))
    co.run()
    file = co.write_rows("late.csv", [policy("A", sum_assured=5)])
    assert f"event of {DAY} is done" in co.refusal("policy", "import", file, "--as-of", CUT_OVER)
    assert "terminate" in co.load(policy("A", status="terminated"), as_of="2025-03-19", status=1)["conflicts"][0]


def test_each_anniversary_sees_the_endorsements_up_to_its_date_in_any_order_of_entry(co):
    co.configure(product(cycle="monthly"))
    co.load(policy("A"), as_of="2024-12-31")
    for name, day in (("March", "2025-03-01"), ("Future", "2025-06-01"), ("February", "2025-02-12")):
        co.vade(*endorse(f"holder_name={name}", day))
    co.run("--to", DAY, day="2025-01-01")
    assert [each["data"]["name"] for each in co.messages("anniversary.letter")] == ["Gül Işık", "February", "March"]
    assert co.policies()["A"]["holder_name"] == co.json("policy", "show", "A")["policy"]["holder_name"] == "March"


@pytest.mark.parametrize(
    ("setting", "effective", "way_out"),
    [
        ("sum_assured=5", DAY, f"vade reverse --date {DAY} --policy A"),
        ("sum_asured=5", None, "extra.sum_asured"),
        ("sum_assured=1.000", None, "write it like"),
        ("status=lapsed", None, "vade policy terminate"),
        ("bonus=1", None, "reverse its anniversaries, and any notice or lapse, first"),
        ("issue_date=2015-04-01", None, "reverse its anniversaries, and any notice or lapse, first"),
        ("term_years=10", None, "terminate the policy instead"),
    ],
)
def test_an_endorsement_that_cannot_stand_says_what_to_do(lite, setting, effective, way_out):
    lite.load(policy("A"))
    lite.run()
    assert way_out in lite.refusal(*endorse(setting, effective))


def test_a_wrong_issue_date_is_corrected_after_a_reversal(co):
    co.load(policy("A"))
    co.run()
    co.vade("reverse", "--date", DAY, *BECAUSE)
    co.vade(*endorse("issue_date=2016-03-12"))
    co.run()
    assert [co.anniversaries()["A"][name] for name in ("number", "revision", "state")] == [9, 2, "done"]
    assert co.attention() == []
    co.vade("verify")


def test_the_feed_lists_what_it_cannot_use_and_loads_the_rest(co):
    co.load(*(policy(key, paid_to="2025-01-12") for key in ("PAID", "BLANK", "BACK")), as_of="2025-01-20")
    report = co.pay(CUT_OVER, PAID="2026-03-12", WHO="2026-03-12", BLANK="", BACK="2024-01-12", status=1)
    assert [(each["row"], each["policy_id"]) for each in report["rejected"]] == [(3, "WHO"), (4, "BLANK"), (5, "BACK")]
    co.run(status=1)
    found = [
        (row["policy_id"], row["effective_date"], row["policy_status"] or row["state"]) for row in co.export("events")
    ]
    assert sorted(found) == [
        ("BACK", "2025-02-12", "lapsed"),
        ("BLANK", "2025-02-12", "waiting"),
        ("BLANK", DAY, "waiting"),
        ("PAID", DAY, "in_force"),
    ]


def test_a_feed_is_no_evidence_for_a_later_import_or_when_no_id_matches(co):
    co.load(policy("001"))
    co.pay(CUT_OVER)
    co.load(policy("002", paid_to="2025-01-12"), as_of="2025-01-20")
    co.pay(CUT_OVER, status=1, **{"2": "2026-03-12"})
    assert co.run(status=1)["waiting"] == 1


def test_status_counts_policies_past_their_grace(co):
    later = {"issue_date": "2015-09-01"}
    rows = policy("LATE", paid_to="2025-02-17", **later), policy("LAST_DAY", paid_to="2025-02-18", **later)
    co.load(*rows, policy("ALL_PAID", premium_years=5, paid_to="2020-09-01", **later))
    status = co.json("status", status=1)
    assert status["past_grace"] == 1
    assert [(item["kind"], item["effective_date"], item["count"]) for item in status["attention"]] == [
        ("missed", "2025-03-20", 1)
    ]


def test_a_late_death_takes_back_later_anniversaries_until_it_is_itself_undone(co):
    co.load(policy("A", opening_reserve=30_000), as_of="2025-03-01")
    co.run()
    assert co.json(*terminate("2025-03-05"))[0]["anniversaries_reversed"] == 1
    assert co.balances() == {"reserve": "30000.00", "reserve_release": "-30000.00"}
    assert co.messages("policy.terminated")[0]["data"]["cause"] == "death"
    assert (co.run()["due"], co.attention(), co.policies()["A"]["bonus"]) == (0, [], "0.00")
    assert "terminated already" in co.refusal(*terminate("2025-03-05"))
    co.vade("verify")
    co.vade("policy", "reinstate", "A", *BECAUSE)
    assert (co.balances(), co.run()["done"], co.policies()["A"]["bonus"]) == ({}, 1, "3000.00")
    assert "no lapse or termination to undo" in co.refusal("policy", "reinstate", "A", *BECAUSE)
    co.vade("verify")


def test_a_termination_drops_no_anniversary_that_was_earned(co):
    co.load(policy("A"))
    assert f"vade run --date {DAY}" in co.refusal(*terminate("2025-03-15"))
    co.run()
    co.vade(*terminate("2025-03-15"))
    assert "must stand" in co.refusal("reverse", "--date", DAY, *BECAUSE)
    co.vade("verify")


def test_a_file_of_terminations_is_all_or_none(co):
    co.load(policy("A"), policy("B"), as_of="2025-03-01")
    rows = "policy_id;date;cause\nA;01.03.2025;Death\nB;02.03.2025;surrender\n"
    assert "row 4" in co.refusal(
        "policy", "terminate", "--file", co.write("t.csv", rows + "C;02.03.2025;death\n"), *BECAUSE
    )
    co.vade("policy", "terminate", "--file", co.write("t.csv", rows), *BECAUSE)
    assert {row["status"] for row in co.export("policies")} == {"terminated"}


@pytest.mark.parametrize("on_arrears", ["lapse", "paid_up"])
def test_reinstated_cover_is_as_if_it_had_never_stopped(co, on_arrears):
    co.configure(product(on_arrears=on_arrears))
    co.load(policy("A", paid_to="2023-03-12"), policy("TWIN"), as_of="2024-01-01")
    co.run(day="2024-03-12")
    co.run()
    assert co.json("policy", "reinstate", "A", *BECAUSE)["still_in_arrears"]
    co.pay("2025-03-19", A="2026-03-12")
    co.run(day="2024-03-12")
    co.run()
    assert co.policies()["A"] | {"policy_id": "TWIN"} == co.policies()["TWIN"]
    assert co.balances("--policy", "A") == co.balances("--policy", "TWIN")
    assert co.attention() == []
    co.vade("verify")


def test_a_new_contract_counts_from_its_own_date_and_the_lapse_stands(co):
    rows = [policy("A", paid_to=ARREARS, bonus=700)]
    co.load(*rows)
    co.run()
    assert "cannot start before" in co.refusal("policy", "reinstate", "A", "--new-contract", "2025-03-01", *BECAUSE)
    co.vade("policy", "reinstate", "A", "--new-contract", "2025-03-18", *BECAUSE)
    co.load(*rows)
    co.travel("2026-03-20T00:00Z")
    co.pay("2026-03-19", A="2027-03-18")
    co.run("--to", "2026-03-19", day="2026-03-01")
    found = [
        (row["contract"], row["number"], row["effective_date"], row["policy_status"])
        for row in co.export("anniversaries")
    ]
    assert found == [(1, 10, DAY, "lapsed"), (2, 1, "2026-03-18", "in_force")]
    assert [co.policies()["A"][name] for name in ("issue_age", "bonus")] == [50, "3000.00"]
    co.vade("verify")


def test_a_policy_that_lapsed_in_the_former_system_can_be_reinstated(co):
    co.load(policy("A", status="lapsed"))
    co.vade("policy", "reinstate", "A", *BECAUSE)
    co.load(policy("A", status="lapsed"))
    assert co.run()["done"] == 1
    co.vade("verify")


@pytest.mark.parametrize("rows", ["", "OTHER,\n", "OTHER,2020-01-01\n"], ids=["none", "blank", "backward"])
def test_a_feed_with_no_usable_row_is_no_evidence(co, rows):
    co.load(policy("A", paid_to="2025-01-12"), policy("OTHER"), as_of="2025-01-20")
    feed = co.write("feed.csv", f"policy_id,paid_to\n{rows}")
    assert "does not count as evidence" in co.vade("policy", "payments", feed, "--through", CUT_OVER, status=1).out
    assert co.run(status=1)["waiting"] == 1


def test_an_ended_policy_is_corrected_out_of_a_jurisdiction_that_has_left_the_config(lite):
    lite.configure(jurisdictions={"TR": {"zone": "Europe/Istanbul"}, "UK": {"zone": "Europe/London"}})
    lite.load(policy("A", jurisdiction="UK", status="lapsed"))
    lite.configure()
    lite.vade("rules", "adopt", *BECAUSE)
    lite.vade("policy", "endorse", "A", "--set", "jurisdiction=TR", "--correction", *BECAUSE)
    assert lite.policies()["A"]["jurisdiction"] == "TR"
