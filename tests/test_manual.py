"""The manual's examples, run as a reader would run them."""

import re
import shlex
import sqlite3
from contextlib import closing

import pytest
import typer

from console.cli import app
from tests.support.company import BECAUSE, ROOT, policy
from tests.support.life import load_values

pytestmark = [pytest.mark.incidents, pytest.mark.connects_afresh]

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(?:^`(\S+)`:\n\n)?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture
def reader(lite):
    (lite.folder / "config.toml").unlink()
    lite.travel("2026-07-02T09:00:00Z")
    lite.vade("init")
    return lite


def follow(co, page):
    """A block under a file's name is saved, and `sh` blocks are run."""
    for name, language, text in BLOCK.findall((ROOT / page).read_text()):
        if name:
            co.write(name, text)
        for line in text.splitlines() if language == "sh" else ():
            result = co.vade(*shlex.split(line, comments=True)[1:], status=None)
            assert result.status in (0, 1), f"{line}\n{result.err}"


def edit_config(co, change):
    co.write("config.toml", change((co.folder / "config.toml").read_text()))


def uncommented(section):
    return lambda text: re.sub(
        rf"^# \[{section}\]\n(# .*\n)+", lambda m: re.sub(r"(?m)^# ", "", m[0]), text, flags=re.M
    )


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_readme(reader):
    follow(reader, "README.md")
    assert len(reader.anniversaries()) == 4


def test_moving_a_book_in_and_the_runbook(reader):
    for page in ("book", "anniversaries", "exports", "recovery", "restores"):
        follow(reader, f"docs/{page}.md")
    policies = reader.policies()
    assert (policies["00104"]["status"], policies["00105"]["status"]) == ("in_force", "terminated")
    assert (policies["00101"]["sum_assured"], reader.anniversaries()["00101"]["revision"]) == ("120000.00", 2)
    assert reader.json("verify")["ok"]


def test_the_daily_inputs(reader):
    follow(reader, "docs/book.md")
    (product,) = (
        text for _, language, text in BLOCK.findall((ROOT / "docs/inputs.md").read_text()) if language == "toml"
    )
    edit_config(reader, lambda text: f"{text}\n{product}")
    with closing(sqlite3.connect(reader.folder / "core.db")) as core:
        core.executescript("CREATE TABLE collections AS SELECT '00103' AS policy_no, '2028-02-29' AS paid_until")
    follow(reader, "docs/inputs.md")
    policies = reader.policies()
    assert (policies["00101"]["email"], policies["00105"]["paid_to"]) == ("ayse@example.com", "2026-07-10")
    assert policies["00103"]["paid_to"] == "2028-02-29"
    assert [row["taken_on"] for row in reader.export("receipts")] == ["2026-06-20"] * 2
    assert (reader.folder / "reports/missing.csv").read_text("utf-8-sig").split() == ["policy_id", "00105"]
    assert reader.json("verify")["ok"]


def test_control_and_the_history(reader):
    for page in ("book", "control", "history"):
        follow(reader, f"docs/{page}.md")
    assert [row["state"] for row in reader.export("approvals")] == ["withdrawn"]


def test_archiving(reader):
    follow(reader, "docs/book.md")
    before = reader.export("outbox")
    reader.sql("UPDATE outbox SET published_at = created_at")
    follow(reader, "docs/archive.md")
    assert reader.sql("SELECT count(*) FROM archived_keys") == [(len(before),)]


def test_arrears(reader):
    for page in ("book", "arrears"):
        follow(reader, f"docs/{page}.md")
    events = [(row["policy_id"], row["kind"], row["effective_date"], row["state"]) for row in reader.export("events")]
    assert [each for each in events if each[0].startswith("002")] == [
        ("00201", "notice", "2026-06-12", "done"),
        ("00201", "lapse", "2026-06-26", "reversed"),
        ("00202", "paid_up", "2026-06-30", "done"),
        ("00201", "reinstated", "2026-07-02", "done"),
    ]
    assert reader.json("verify")["ok"]


def test_custom_steps(reader):
    follow(reader, "docs/custom-steps.md")
    steps = BLOCK.findall((ROOT / "docs/custom-steps.md").read_text())[-1][-1]
    edit_config(reader, lambda text: re.sub(r"(?m)^steps = .*\n", steps, text))
    follow(reader, "docs/book.md")
    assert (reader.balances()["commission"], len(reader.messages("house.review"))) == ("136.00", 1)


def toml_blocks(page):
    return [text for _, language, text in BLOCK.findall((ROOT / page).read_text()) if language == "toml"]


def test_a_pension_and_the_dated_tables(reader):
    for page in ("book", "plans", "tables"):
        follow(reader, f"docs/{page}.md")
    # 1,294 AAA at 2.10 and 348 BBB at 3.90, less the fee, and 600 of the state's at 1.52.
    assert reader.policies()["00401"]["reserve"] == "4976.60"
    assert [row["table"] for row in reader.json("table", "list")] == ["cpi", "prices"]


def test_an_own_plan_and_a_policy_loan(reader):
    follow(reader, "docs/plans.md")
    _, product, steps = toml_blocks("docs/plans.md")
    edit_config(reader, lambda text: re.sub(r"(?m)^steps = .*\n", steps, text) + product)
    growing = policy("G", product="growing", issue_date="2025-03-12", term_years=2, premium_years=1, paid_to="")
    reader.load(growing, policy("L", product="endowment", loan="1000", paid_to=""), as_of="2025-03-11")
    load_values(reader, "rates", "2025-03-01,loan,0.2", "2026-03-01,loan,0.1")
    reader.run("--to", "2026-03-12")
    reader.vade("reverse", "--date", "2026-03-12", *BECAUSE)
    reader.run(day="2026-03-12")
    assert (reader.balances()["policy_loans"], reader.policies()["L"]["state"]) == ("320.00", {"loan": "1320.00"})
    # The chance of dying at 41 is 0.000565 on that table.
    assert float(reader.policies()["G"]["reserve"]) == pytest.approx(110_000 * 0.000565 / 1.05, abs=0.06)


def test_invoices(reader):
    edit_config(reader, uncommented("invoicing"))
    follow(reader, "docs/invoices.md")
    follow(reader, "docs/invoice-requests.md")
    assert [row["payable"] for row in reader.export("invoices")] == ["4500.00", "99.99", "12240.00"]


def test_campaigns(reader, relay):
    edit_config(reader, lambda text: uncommented("mail")(text).replace("1025", str(relay.port)))
    follow(reader, "docs/campaigns.md")
    assert relay.message_to("me@example.com")["Subject"] == "Merhaba Ayşe"
    follow(reader, "docs/consent.md")
    assert [row["email"] for row in reader.export("suppressions")] == ["ayse@example.com"]


def test_clocks(reader):
    with closing(sqlite3.connect(reader.folder / "mailer.db")) as mailer:
        mailer.executescript("CREATE TABLE mails (id integer PRIMARY KEY, send_at datetime)")
        mailer.executescript("INSERT INTO mails VALUES (1, '2026-07-02 09:00:00')")
    follow(reader, "docs/clocks.md")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_in_the_text_exist_and_links_lead_somewhere(page):
    text = page.read_text()
    for line in re.findall(r"`vade ([^`]+)`", text):
        command, words = typer.main.get_command(app), line.split()
        while words and hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        known = {"--help", *(name for parameter in command.params for name in parameter.opts)}
        assert {word for word in words if word.startswith("--")} <= known, line
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"
