"""Rules change on purpose."""

import re
import shutil

import pytest

from tests.support.company import BECAUSE, DAY, policy, product
from tests.support.servers import eventually

LIVE = {"name": "Deneme Hayat", "zone": "Europe/Istanbul", "production": True}
SOON = "2015-03-26"


def rules(co):
    return co.json("rules", "show", status=None)


def test_in_production_nothing_but_adopting_changes_the_rules_even_from_a_draft_without_that_key(co):
    co.configure(business=LIVE)
    co.load(policy("A"))
    for business in ({"business": LIVE}, {}):
        co.configure(product(bonus_rate=0.3), **business)
        for command in (
            ("run", "--date", DAY),
            ("policy", "import", "book.csv", "--as-of", "2025-03-11"),
            ("policy", "endorse", "A", "--set", "email=a@example.org", *BECAUSE),
        ):
            assert "bonus_rate: 0.03 -> 0.3" in co.refusal(*command)
    co.vade("pause", "anniversary", *BECAUSE)
    with co.engine():
        eventually(lambda: [item for item in co.attention() if "rules adopt" in item["summary"]])
    co.vade("rules", "adopt")
    co.run()
    assert co.anniversaries()["A"]["bonus_added"] == "30000.00"


def test_otherwise_a_run_or_an_import_adopts_and_says_so_and_other_commands_keep_the_rules_in_force(co):
    co.load(policy("A"), policy("B", paid_to="2025-03-12"))
    co.run("--policy", "A")
    before = rules(co)["in_force"], co.sql("SELECT arrears_date FROM policies ORDER BY policy_id")
    co.configure(product(bonus_rate=0.3, grace_days=90))
    co.vade("policy", "endorse", "A", "B", "--set", "email=a@example.org", *BECAUSE)
    co.vade("reverse", "--date", DAY, *BECAUSE)
    co.pay(DAY)
    assert (rules(co)["in_force"], co.sql("SELECT arrears_date FROM policies ORDER BY policy_id")) == before
    assert "bonus_rate: 0.03 -> 0.3" in co.run()["notes"][0]
    co.configure(product(bonus_rate=0.2))
    assert "Adopted this config's new rules" in co.vade("policy", "import", "book.csv", "--as-of", DAY).out


def test_a_command_that_needs_a_file_of_the_rules_in_force_is_refused_once_that_has_changed(lite):
    lite.add_step("pass")
    lite.load(policy("A"))
    lite.run()
    lite.add_step("1")
    assert "rules adopt" in lite.refusal("policy", "paid-up", "A", "--date", "2025-03-13", *BECAUSE)
    lite.vade("reverse", "--date", DAY, *BECAUSE)


@pytest.mark.parametrize("dry_run", [["--dry-run"], []])
def test_adopting_shows_what_it_does_to_the_next_thirty_days(lite, dry_run):
    lite.load(policy("A", issue_date=SOON), policy("LATER", issue_date="2015-05-01"))
    before = lite.json("run", "--date", "2025-03-26", "--dry-run")["accounts"]
    lite.configure(product(bonus_rate=0.3))
    after = lite.json("run", "--date", "2025-03-26", "--dry-run")["accounts"]
    forecast = lite.json("rules", "adopt", "--dry-run")["forecast"]
    assert (forecast["before"]["accounts"], forecast["after"]["accounts"]) == (before, after)
    said = lite.vade("rules", "adopt", *dry_run).out
    assert ("bonus_rate: 0.03 -> 0.3" in said, "to 2025-04-19" in said, " -> " in said.split("From")[1]) == (True,) * 3
    assert rules(lite)["state"] == ("new" if dry_run else "in force")


@pytest.mark.parametrize(
    ("statement", "file"),
    [
        ("import rates", "rates.py"),
        ("from house import rates", "house/rates.py"),
        ("import house.fees as rates", "house/rates.py"),
        ("import via as rates", "rates.py"),
    ],
)
def test_a_module_that_a_step_imports_is_part_of_the_rules_and_an_edit_reaches_no_running_engine(lite, statement, file):
    lite.write("house/fees.py", "from .rates import FEE")
    lite.write("via.py", "from rates import FEE")
    lite.write(file, "FEE = 1")
    lite.write("unused.py", "")
    lite.add_step(f"{statement}\nwork.post('fee', 'income', rates.FEE)")
    lite.load(policy("A", issue_date="2015-03-19"))
    lite.write("unused.py", "# edited")
    assert rules(lite)["state"] == "in force"
    lite.vade("pause", "anniversary", *BECAUSE)
    with lite.engine():
        lite.write(file, "FEE = 999")
        assert rules(lite)["state"] == "new"
        lite.vade("resume", "anniversary", *BECAUSE)
        assert eventually(lambda: lite.balances().get("fee")) == "1.00"


def test_two_configs_that_are_compared_each_use_the_modules_beside_them(lite):
    lite.write("rates.py", "FEE = 1")
    lite.add_step("import rates\nwork.post('fee', 'income', rates.FEE)")
    lite.load(policy("A"))
    shutil.copytree(
        lite.folder, draft := lite.folder.with_name(f"{lite.folder.name}-draft"), ignore=lambda *_: ["data"]
    )
    (draft / "rates.py").write_text("FEE = 7")
    said = lite.vade("run", "--date", DAY, "--dry-run", "--compare", draft / "config.toml").out
    assert re.findall(r"fee +TRY +(\S+)", said) == ["1.00", "6.00"]


def test_an_installed_steps_version_is_part_of_the_rules(lite, monkeypatch, tmp_path):
    (tmp_path / "house_steps.py").write_text("def fee(work):\n    pass\n")
    (about := tmp_path / "house_steps-1.dist-info").mkdir()
    (about / "top_level.txt").write_text("house_steps\n")
    monkeypatch.syspath_prepend(tmp_path)
    lite.configure(product(steps=["valuation", "house_steps:fee", "journal"]))
    (about / "METADATA").write_text("Name: house-steps\nVersion: 1.0\n")
    lite.load(policy("A"))
    (about / "METADATA").write_text("Name: house-steps\nVersion: 1.1\n")
    assert rules(lite)["differences"] == ["custom_steps.house_steps:fee: house-steps 1.0 -> house-steps 1.1"]
