"""An example of every command, each with what must have happened for it to apply."""

import threading
from contextlib import suppress
from datetime import date
from pathlib import Path

from engine import identity
from engine.anniversary.commands import loads, periods, policies, runs, tables
from engine.audit import Actor
from engine.campaigns.commands import consent, controls, planning
from engine.errors import Refusal
from engine.invoicing.commands import invoices as invoice
from engine.invoicing.commands import months, series
from engine.invoicing.incoming import intake
from engine.logbook.bulletins import Bulletin, posted
from engine.logbook.runs import remembered
from engine.oversight import commands as oversight
from engine.oversight.approvals import commands as approvals
from engine.progress import PREVIEW, Doing, HistoryHeading, WorkKind
from tests.support import campaigns
from tests.support.company import BECAUSE, CUT_OVER, DAY, NOW, policy, product
from tests.support.invoices import line, reach, request, submit
from tests.support.life import load_values
from tests.support.servers import eventually

ON, WEEKLY = date.fromisoformat(DAY), ("--zone", "Europe/Istanbul", "--cron", "0 9 * * 5")


def nothing(co):
    pass


def run(co):
    co.run()


def closed(co):
    co.vade("period", "close", "2025-02", *BECAUSE)


def closed_and_published(co):
    co.load(policy("EARLY", issue_date="2015-02-10"), as_of="2025-02-01")
    co.run(day="2025-02-10")
    closed(co)
    co.sql("UPDATE outbox SET published_at = created_at")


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


def behind(co):
    co.sql("INSERT INTO invoice_series (series, catch_up_from, rejections_in_a_row) VALUES ('EFT', '2025-03-19', 0)")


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


def previewing(co):
    """Another process's dry run, which goes on until it is asked to stop."""

    def preview():
        with co.installation() as installation, installation.db.board.posting("0bad") as write:
            write(Bulletin(token="0bad", doing=Doing(PREVIEW, ON), by="can@elsewhere").as_notice())
            eventually(lambda: installation.db.locks.is_taken("stop-preview:0bad"))

    threading.Thread(target=preview, daemon=True).start()
    with co.installation() as installation:
        eventually(lambda: posted(installation.db))


def reversing(co):
    """A reversal on another host, which ends when it is asked to."""

    def work():
        with (
            co.installation() as installation,
            suppress(Refusal),
            remembered(installation.db, HistoryHeading(kind=WorkKind.REVERSAL), Actor()) as entry,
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
    (series.CatchUp(), behind),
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
    (oversight.ArchiveMonths(before="2025-03", to=Path("old")), closed_and_published),
    (oversight.StopWork(id=999), reversing),
    (oversight.StopPreview(id="0bad"), previewing),
    (approvals.EnableApprovals(approver=("ayşe", "can"), for_=("void", "period reopen"), expire_hours=8), nothing),
    (approvals.DisableApprovals(), approving),
    (approvals.Approve(id=1), asked_by_another),
    (approvals.Reject(id=1), asked_by_another),
    (approvals.Withdraw(id=1), asked),
]


def operators_entries(co):
    return [entry["action"] for entry in co.export("audit") if entry["reason"] == "contract"]
