"""What holds for every command that may need a second person."""

from datetime import date
from pathlib import Path

import pytest

from engine import identity
from engine.anniversary.commands import loads, policies, runs, tables
from engine.campaigns.commands import controls
from engine.commands import COMMANDS
from engine.guarded import Guarded
from engine.invoicing.commands import invoices as invoice
from engine.invoicing.commands import series
from engine.store.columns import metadata
from tests.commands.examples import (
    EXAMPLES,
    ON,
    approving,
    nothing,
    operators_entries,
    saving,
    scheduled,
    stopped,
    with_prices,
)
from tests.support import campaigns, invoices
from tests.support.company import BECAUSE, CUT_OVER, DAY, policy
from tests.support.invoices import reach, request, submit
from tests.support.life import load_values
from tests.support.servers import eventually


def issued(co):
    submit(co, request("sale", buyer=invoices.PERSON))
    with co.engine():
        reach(co, accepted=1)


def reloaded_prices(co):
    load_values(co, "prices", f"{DAY},AAA,2.4")
    with_prices(co)


def mass_lapse(co):
    co.load(*(policy(f"L{n}", paid_to="2025-02-09") for n in range(60)))
    co.pay(DAY)
    co.run("--to", "2025-03-13", status=1)


def ended_book(co):
    co.write_rows("book.csv", [policy("A", sum_assured=90_000)])


def dead_address(co):
    scheduled(co)
    co.travel("2025-03-21T06:00:01Z")
    with co.engine():
        eventually(lambda: campaigns.show(co)["counts"]["accepted"])
        campaigns.reach(co, "scheduled")
    co.sql(
        "UPDATE deliveries SET state = 'failed'",
        "INSERT INTO suppressions SELECT address, 'refused', due_at, '550' FROM deliveries",
    )


# Each way in which a command comes to need approval.
GUARDED = [
    *((command, prepare) for command, prepare in EXAMPLES if command.actions and command.words != "run"),
    *((command, prepare) for command, prepare in EXAMPLES if command.words in ("rules adopt", "campaign retry")),
    (runs.Run(date=ON, to=date(2025, 3, 13), allow_lapses=True), mass_lapse),
    (policies.Endorse(policy_ids=("A",), set={"sum_assured": "90000"}, correction=True), nothing),
    (policies.Endorse(policy_ids=("A",), set={"cost_basis": "5"}), nothing),
    (loads.ImportPolicies(file=Path("book.csv"), as_of=date.fromisoformat(CUT_OVER), correction=True), ended_book),
    (loads.LoadPayments(file=Path("paid.csv"), through=ON, map={"paid_to": "paid until"}, correction=True), nothing),
    (loads.LoadReceipts(file=Path("receipts.csv"), through=ON, correction=True), saving),
    (tables.LoadTable(name="prices", file=Path("prices.csv")), reloaded_prices),
    (invoice.CancelInvoice(name="sale"), issued),
    (series.ResumeSeries(series="EFT", continue_after="EFT2025000000005"), stopped),
    (controls.RetryCampaign(name="news"), dead_address),
]


def test_every_guarded_command_and_action_has_an_example():
    assert {command.words for command, _ in GUARDED} == {kind.words for kind in COMMANDS if kind.guarded_as}
    assert {action for command, _ in GUARDED for action in command.guarded_as} == set(Guarded)


@pytest.mark.parametrize(("command", "prepare"), GUARDED, ids=[each.words for each, _ in GUARDED])
def test_a_covered_command_acts_only_with_its_approval_and_then_once(busy, integrator, monkeypatch, command, prepare):
    def everything():
        stored = {name: busy.sql(f"SELECT * FROM {name}") for name in set(metadata.tables) - kept_anyway}
        return stored, sorted(map(repr, integrator.stored.values()))

    kept_anyway = {"audit", "audit_seals", "approval_requests", "approval_files", "incidents", "clock_state"}
    (nothing if prepare is approving else prepare)(busy)
    every_action = [word for action in Guarded for word in ("--for", action)]
    busy.vade("approvals", "enable", "--approver", "checker", *every_action, *BECAUSE)
    before = everything()
    number = busy.json(*command.arguments("contract"), status=1)["id"]
    assert "second person" in busy.refusal("approvals", "approve", number, *BECAUSE)
    assert (everything(), operators_entries(busy)) == (before, ["approvals request"])

    for file in busy.folder.glob("*.csv"):
        file.unlink()
    monkeypatch.setattr(identity, "account", lambda: "checker")
    assert busy.json("approvals", "approve", number, *BECAUSE)["state"] == "approved"
    assert everything() != before
    acted = [entry for entry in busy.export("audit") if entry["action"].startswith(command.words) and entry["approver"]]
    assert {(entry["approver"], entry["reason"]) for entry in acted} == {("checker", "contract")}
    assert "is approved" in busy.refusal("approvals", "approve", number, *BECAUSE)
