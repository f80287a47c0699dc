"""What holds for every command, whichever front end it comes through."""

import ast
import json
import re
import threading
from contextlib import chdir, suppress
from dataclasses import replace
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import pytest

import engine
from console.commands import actions
from engine import identity
from engine.anniversary.commands import loads, periods, policies, runs, tables
from engine.audit import Actor
from engine.campaigns.commands import consent, controls, planning
from engine.commands import COMMANDS
from engine.config_file import load_config
from engine.errors import Refusal
from engine.execution import execute
from engine.guarded import Guarded
from engine.invoicing.commands import invoices as invoice
from engine.invoicing.commands import months, series
from engine.invoicing.incoming import intake
from engine.logbook.runs import remembered
from engine.oversight import commands as oversight
from engine.oversight.approvals import commands as approvals
from engine.parameters import BLANK, parameters_of
from engine.progress import Work, WorkKind
from engine.service import open_for_reading
from engine.store.columns import metadata
from screens.actions import Answers
from screens.commands import form_for
from tests.support import campaigns, invoices
from tests.support.company import BECAUSE, CUT_OVER, DAY, NOW, policy, product
from tests.support.invoices import line, reach, request, submit
from tests.support.life import load_values
from tests.support.operator import sit_at
from tests.support.servers import eventually

ON, WEEKLY = date.fromisoformat(DAY), ("--zone", "Europe/Istanbul", "--cron", "0 9 * * 5")


def nothing(co):
    pass


def run(co):
    co.run()


def closed(co):
    co.vade("period", "close", "2025-02", *BECAUSE)


def new_rules(co):
    co.configure(product(bonus_rate=0.04))


def saving(co):
    co.configure(products={"plan": product(), "saver": product("savings", premiums="received")})
    co.load(policy("SAVER", product="saver", opening_reserve=0))
    co.write("receipts.csv", f"receipt_id,policy_id,received_on,amount\nR1,SAVER,{DAY},100\n")


def given_notice(co):
    co.configure(jurisdictions={"TR": {"zone": "Europe/Istanbul", "holidays": "TR", "notice_days": 10}})
    co.vade("rules", "adopt", *BECAUSE)
    co.load(policy("BEHIND", paid_to="2024-03-12"))
    co.run()


def contradicted(co):
    co.load(policy("A", status="terminated"), policy("-B", status="lapsed"), as_of="2025-03-15", status=1)


def with_prices(co):
    co.write("prices.csv", f"date,name,value\n{DAY},AAA,2.5\n")


def corrected_value(co):
    co.add_step("work.table('cpi', 'TUFE', work.effective_date)")
    load_values(co, "cpi", f"{DAY},TUFE,1")
    co.run()
    load_values(co, "cpi", f"{DAY},TUFE,2")


def queued(co):
    submit(co, request("sale"))


def rejected(co):
    submit(co, request("sale", lines=[line(name="SANDBOX-REJECT")]))
    with co.engine():
        reach(co, rejected=1)


def refused(co):
    submit(co, request("sale", lines=[line(name="SANDBOX-ODD")]))
    with co.engine():
        co.hurry(lambda: co.sql("SELECT 1 FROM invoices WHERE refused_at IS NOT NULL"))


def tried_elsewhere(co):
    queued(co)
    co.sql("UPDATE invoice_series SET integrator = 'https://trial.example.com'")


def answered_unheard(co):
    queued(co)
    with co.engine():
        reach(co, accepted=1)
    co.sql("UPDATE invoices SET state = 'conflict'")


def stopped(co):
    co.sql("INSERT INTO invoice_series (series, stopped, rejections_in_a_row) VALUES ('EFT', 'too many', 20)")


def parked(co):
    with co.installation() as installation:
        intake.receive(installation.invoicing, [b"not a request"])


def scheduled(co):
    co.vade(*campaigns.creation(co, campaigns.people(1)), *WEEKLY)


def paused(co):
    scheduled(co)
    co.vade("campaign", "pause", "news", *BECAUSE)


def held(co):
    scheduled(co)
    co.travel("2025-03-22T10:00:00Z")
    with co.engine():
        campaigns.reach(co, "held", "news")


def in_doubt(co):
    scheduled(co)
    co.travel("2025-03-21T06:00:01Z")
    co.restore(co.back_up(), readable=True)


def refusing(co):
    held(co)
    co.sql("UPDATE mailings SET trouble = '550 no', outage_since = due_at")


def suppressed(co):
    co.vade("campaign", "suppress", "me@example.org", *BECAUSE)


def with_consents(co):
    co.write("iys.csv", "email,status,date\nme@example.org,RET,2025-01-02\n")


def all_paused(co):
    co.vade("pause", "all", *BECAUSE)


def reversing(co):
    """A reversal on another host, which ends when it is asked to."""

    def work():
        with (
            co.installation() as installation,
            suppress(Refusal),
            remembered(installation.db, Work(kind=WorkKind.REVERSAL), Actor()) as entry,
        ):
            co.sql("UPDATE run_history SET id = 999 WHERE outcome = 'running'")
            begun.set()
            eventually(entry.is_asked_to_stop)

    begun = threading.Event()
    threading.Thread(target=work, daemon=True).start()
    begun.wait()


def approving(co):
    co.vade("approvals", "enable", "--approver", "checker", "--approver", identity.account(), *BECAUSE)


def asked(co):
    approving(co)
    co.vade("policy", "reinstate", "LAPSED", *BECAUSE, status=1)


def asked_by_another(co):
    asked(co)
    co.sql("UPDATE approval_requests SET asker = 'maker'")


# One of each, with what makes it possible.
EXAMPLES = [
    (runs.Run(date=ON, to=date(2025, 3, 13), policy=("A", "-B"), workers=1, allow_lapses=True), nothing),
    (runs.Reverse(date=ON, product="plan"), run),
    (runs.AdoptRules(), new_rules),
    (loads.ImportPolicies(file=Path("book.csv"), as_of=date.fromisoformat(CUT_OVER), encoding="cp1254"), nothing),
    (loads.LoadPayments(file=Path("paid.csv"), through=ON, map={"paid_to": "paid until"}), nothing),
    (loads.LoadReceipts(file=Path("receipts.csv"), through=ON, product=("saver",)), saving),
    (policies.Endorse(policy_ids=("-B", "A"), set={"holder_name": "Gül = 'Işık'"}, effective=ON), nothing),
    (policies.Terminate(policy_id="A", date=date(2025, 3, 11), cause="death"), nothing),
    (policies.Reinstate(policy_id="LAPSED", new_contract=ON), nothing),
    (policies.MakePaidUp(policy_id="A", date=date(2025, 3, 13)), run),
    (policies.RecordService(policy_id="BEHIND", on=date(2025, 3, 14)), given_notice),
    (policies.Dismiss(policy_ids=("-B", "A")), contradicted),
    (tables.LoadTable(name="prices", file=Path("prices.csv")), with_prices),
    (tables.DismissCorrections(name="cpi", date=ON), corrected_value),
    (periods.ClosePeriod(month="2025-02", force=True), nothing),
    (periods.ReopenPeriod(month="2025-02"), closed),
    (invoice.SubmitInvoices(file=Path("requests.jsonl")), nothing),
    (invoice.CancelInvoice(name="sale"), queued),
    (invoice.CheckInvoice(name="sale"), answered_unheard),
    (invoice.ResendInvoice(name="sale", set={"lines.1.name": "Eğitim"}), rejected),
    (invoice.VoidInvoice(name="sale", reissue=True), rejected),
    (invoice.RejectInvoice(name="sale"), refused),
    (series.ResumeSeries(series="EFT"), stopped),
    (series.MoveSeries(afresh=True), tried_elsewhere),
    (months.ReconcileMonth(month="2025-03"), nothing),
    (invoice.ParkedMessages(discard=(1,)), parked),
    (
        planning.CreateCampaign(
            name="news", subject="Hi", body=Path("hi.txt"), recipients=Path("to.csv"), zone="UTC", cron="0 9 * * *"
        ),
        nothing,
    ),
    (planning.UpdateCampaign(name="news", subject="Hello again", gap="skip"), scheduled),
    (planning.SendSample(name="news", to="me@example.org"), scheduled),
    (controls.PauseCampaign(name="news"), scheduled),
    (controls.ResumeCampaign(name="news"), paused),
    (controls.CancelCampaign(name="news", held=True), held),
    (controls.ReleaseCampaign(name="news", all=True), held),
    (controls.RetryCampaign(name="news", unknown=True), in_doubt),
    (consent.Suppress(emails=("me@example.org",)), nothing),
    (controls.AcceptRefusals(name="news"), refusing),
    (consent.Unsuppress(emails=("me@example.org",)), suppressed),
    (consent.LoadConsent(file=Path("iys.csv")), with_consents),
    (consent.ReadFeedback(paths=(Path("reply.eml"),)), nothing),
    (oversight.Acknowledge(item_id="paused:outbox", until=date.fromisoformat(NOW[:10])), all_paused),
    (oversight.PauseJob(job="outbox"), nothing),
    (oversight.ResumeJob(job="outbox"), all_paused),
    (oversight.AcceptClock(), nothing),
    (oversight.StopWork(id=999), reversing),
    (approvals.EnableApprovals(approver=("ayşe", "can"), for_=("void", "period reopen"), expire_hours=8), nothing),
    (approvals.DisableApprovals(), approving),
    (approvals.Approve(id=1), asked_by_another),
    (approvals.Reject(id=1), asked_by_another),
    (approvals.Withdraw(id=1), asked),
]
each_example = pytest.mark.parametrize(("command", "prepare"), EXAMPLES, ids=[each.words for each, _ in EXAMPLES])


@pytest.fixture
def busy(lite, integrator, relay):
    lite.configure(invoicing=invoices.settings(integrator.url), mail=campaigns.mail(relay))
    lite.load(policy("A"), policy("-B"), policy("LAPSED", status="lapsed"))
    lite.write("paid.csv", "policy_id,paid until\nA,2040-03-12\n")
    lite.write("requests.jsonl", request("sale"))
    lite.write("hi.txt", "Hello")
    lite.write("to.csv", "email\nme@example.org\n")
    lite.write("reply.eml", "From: me@example.org\nSubject: Thanks\n\nThanks.\n")
    with chdir(lite.folder):
        yield lite


def operators_entries(co):
    return [entry["action"] for entry in co.export("audit") if entry["reason"] == "contract"]


def test_every_command_has_an_example():
    assert sorted(kind.words for kind in COMMANDS) == sorted(command.words for command, _ in EXAMPLES)


@each_example
def test_it_survives_json_and_its_command_line_parses_back_to_it(lite, monkeypatch, command, prepare):
    assert type(command).from_texts(json.loads(json.dumps(command.to_texts()))) == command
    parsed = []
    monkeypatch.setattr(actions, "perform", lambda _, *given, emergency: parsed.append(given))
    lite.vade(*command.arguments("a reason"))
    assert parsed == [(command, "a reason", False)]


@each_example
def test_it_previews_without_writing_is_refused_read_only_and_is_audited(busy, command, prepare):
    prepare(busy)
    before = busy.snapshot()
    with open_for_reading(load_config(busy.folder / "config.toml")) as read_only:
        assert command.preview(read_only)
        with pytest.raises(Refusal, match="read-only"):
            execute(command, read_only, Actor("contract"))
    assert "--read-only" in busy.vade("--read-only", *command.arguments("contract"), status=2).err
    if command.needs_reason:
        with busy.installation() as installation, pytest.raises(Refusal, match="reason"):
            execute(command, installation, Actor())
    assert busy.snapshot() == before

    assert busy.vade(*command.arguments("contract"), status=int(prepare is approving)).out
    assert operators_entries(busy)[-1].startswith("approvals request" if prepare is approving else command.words)


@each_example
def test_its_form_shows_its_command_line_and_executes_it(busy, command, prepare):
    prepare(busy)

    async def work(operator):
        await operator.sees("engines")
        operator.app.ask(form_for(operator.app, command))
        await operator.sees(f"vade {command.words}")
        operator.app.screen.set_focus(operator.app.screen.query("Input").last())
        await operator.confirm("contract")
        await operator.until(lambda: len(operator.app.screen_stack) == 1, "the form stayed open")
        await operator.settles()

    sit_at(busy, work)
    assert operators_entries(busy)[-1].startswith("approvals request" if prepare is approving else command.words)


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


@each_example
def test_its_form_answers_boxes_that_are_emptied_or_half_typed_with_a_refusal_at_worst(busy, command, prepare):
    with busy.installation() as installation:
        form = form_for(SimpleNamespace(installation=installation, status=None), command)
        opened = {field.name: field.value for field in form.fields}
        for answers in (Answers(opened | {name: text}) for name in opened for text in ("", "2025-")):
            assert form.command_line(answers).startswith(f"vade {command.words}")
            with suppress(Refusal):
                assert form.explain(answers)


def test_a_value_that_is_still_blank_is_shown_by_name_and_refused(busy):
    command = loads.LoadPayments(file=BLANK, through=BLANK)
    assert str(command) == "vade policy payments FILE --through DATE"
    with busy.installation() as installation, pytest.raises(Refusal, match="Give --through"):
        execute(replace(command, file=Path("paid.csv")), installation, Actor())


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [("workers", "0", "from 1 to 64"), ("workers", "two", "whole number"), ("date", "12.03", "12.03")],
)
def test_a_bad_value_is_refused_with_its_cause(name, text, complaint):
    with pytest.raises(Refusal, match=complaint):
        parameters_of(runs.Run)[name].read([text])


def test_a_paid_up_policy_that_has_matured_is_not_reinstated(lite):
    lite.configure(product(on_arrears="paid_up"))
    lite.load(policy("A", term_years=10, paid_to="2020-03-12"))
    lite.pay(DAY)
    lite.run()
    assert "A is matured" in lite.refusal("policy", "reinstate", "A", *BECAUSE)


def test_a_refusal_gives_a_script_its_code_and_facts(lite):
    lite.load(policy("A"))
    error = lite.json("policy", "reinstate", "B", *BECAUSE, status=2)["error"]
    assert (error["code"], error["facts"]) == ("unknown_policy", {"policy_id": "B"})


def test_every_refusal_has_a_code_and_the_engine_spells_no_flag():
    faults = []
    for path in Path(engine.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Refusal":
                code = node.args[0]
                if isinstance(code, ast.JoinedStr) or (
                    isinstance(code, ast.Constant) and not code.value.isidentifier()
                ):
                    faults.append(f"{path}:{node.lineno} has no code")
            elif isinstance(node, ast.Constant) and re.search(r"(^|[ `])--[a-z]", str(node.value)):
                faults += [f"{path}:{node.lineno} spells a flag"] if path.name != "command.py" else []
    assert faults == []
