"""How each command appears in the console: its key, its form's title, and which of its fields the form edits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from engine.anniversary.commands.loads import ImportPolicies, LoadPayments, LoadReceipts
from engine.anniversary.commands.periods import ClosePeriod, ReopenPeriod
from engine.anniversary.commands.policies import Dismiss, Endorse, MakePaidUp, RecordService, Reinstate, Terminate
from engine.anniversary.commands.runs import AdoptRules, Reverse, Run
from engine.anniversary.commands.tables import DismissCorrections, LoadTable
from engine.command import Command
from engine.errors import Refusal
from engine.invoicing.commands import invoices as invoicing
from engine.invoicing.commands.months import ReconcileMonth
from engine.invoicing.commands.series import CatchUp, MoveSeries, ResumeSeries
from engine.invoicing.queries.lookup import invoice_detail
from engine.oversight.approvals import commands as approvals
from engine.oversight.commands import (
    AcceptClock,
    Acknowledge,
    ArchiveMonths,
    PauseJob,
    ResumeJob,
    StopPreview,
    StopWork,
)
from engine.parameters import BLANK, parameters_of
from engine.text import counted
from screens.actions import Answers
from screens.anniversary import choices
from screens.campaigns.looks import campaign_look
from screens.host import Host
from screens.literal import BAD, MUTED, labelled, plain
from screens.look import Look, query_in_place_of_file


def look_of(command: Command[Any]) -> Look:
    """A command that is not named here still gets a form, with a box for each value that it lacks."""
    for part in (_runs, _policies, _loads, _invoicing, campaign_look, _oversight):
        if look := part(command):
            return look
    blanks = [name for name in parameters_of(type(command)) if getattr(command, name) is BLANK]
    return Look("g", command.words.split()[-1], command.words.capitalize(), command.__doc__ or "", edit=blanks)


def _runs(command: Command[Any]) -> Look | None:
    match command:
        case Run(dry_run=True):
            return Look(
                "e",
                "export",
                "Export the preview",
                "Write the dry run's rows to a folder",
                edit=["out"],
                refuse=_refuse_old_folder,
            )
        case Run(expect=str()):
            return Look(
                "l",
                "launch",
                f"Launch {command.date}{f' to {command.to}' if command.to else ''} as previewed",
                confirms_date=True,
            )
        case Run(allow_lapses=True):
            return Look(
                "a", "allow", "Let the held lapses through", verb="Run", edit=["date", "to"], confirms_date=True
            )
        case Run(without_inputs=True):
            title, description = "Run without the day's inputs", "Run it although its inputs have not come"
            return Look("W", "run anyway", title, description, "Run", edit=["date", "to"], confirms_date=True)
        case Run():
            title, description = "Run an effective date", f"Run {command.date}"
            return Look(
                "r", "run", title, description, edit=["date", "to"], confirms_date=True, explain=choices.rerun_explained
            )
        case Reverse():
            edit = [] if command.policy else ["product"]
            return Look(
                "u",
                "reverse",
                f"Reverse {command.date}",
                edit=edit,
                confirms_date=True,
                explain=choices.reversal_explained,
                options={"product": choices.products},
            )
        case AdoptRules():
            return Look("U", "adopt rules", "Put this config's rules in force", verb="Adopt")
        case ClosePeriod():
            return Look("c", "close", "Close a period", edit=["month", "force"])
        case ReopenPeriod():
            return Look("c", "reopen", "Reopen a period", edit=["month"])
    return None


def _policies(command: Command[Any]) -> Look | None:
    match command:
        case Endorse(policy_ids=ids):
            options = {"set": choices.endorsable_columns, "set.value": choices.values_of_column}
            return Look(
                "n", "endorse", f"Endorse {_whom(ids)}", edit=["set", "effective", "correction"], options=options
            )
        case RecordService(policy_id=str(policy_id)):
            title = f"Record the service of {policy_id}'s notice"
            return Look("s", "served", title, "Record that its notice was served", "Record", edit=["on"])
        case RecordService():
            edit = ["file", "encoding", "hidden_rows", "date_order"]
            return Look("S", "served (file)", "Record the services in a file", verb="Record", edit=edit)
        case MakePaidUp(policy_id=policy_id):
            title, description = f"Make {policy_id} paid-up", "Make it paid-up, on request"
            return Look("U", "paid-up", title, description, "Make it paid-up", edit=["date"], confirms_date=True)
        case Reinstate(policy_id=policy_id):
            description = "Undo its lapse, conversion or termination"
            return Look("i", "reinstate", f"Reinstate {policy_id}", description, edit=["new_contract"])
        case Terminate(policy_id=policy_id):
            title, description = f"Terminate {policy_id}", "End it, by death, surrender, cancellation or transfer"
            return Look("T", "terminate", title, description, edit=["date", "cause"], confirms_date=True)
        case Dismiss(policy_ids=ids):
            title = f"Dismiss what contradicts {_whom(ids)}"
            return Look("X", "dismiss", title, "Dismiss its contradictions, and leave it as it is")
    return None


def _loads(command: Command[Any]) -> Look | None:
    of_an_import = "as_of", "skip_bad", "complete", "correction", "out"
    match command:
        case ImportPolicies(dry_run=True):
            look = _load("p", "preview import", "Preview an import", of_an_import)
            return replace(look, description="See how a file differs from the book, and load nothing", verb="Preview")
        case ImportPolicies():
            return _load("I", "import", "Import policies", of_an_import)
        case LoadPayments():
            return _load("F", "feed", "Load the premium feed", ["through", "jurisdiction", "nobody_paid", "correction"])
        case LoadReceipts():
            return _load("R", "receipts", "Load receipts", ["through", "jurisdiction", "nobody_paid", "skip_bad"])
        case LoadTable():
            edit = ["name", "file", "encoding", "hidden_rows", "date_order", "decimal"]
            return Look("V", "load values", "Load a dated table", verb="Load", edit=edit)
        case DismissCorrections(name=name):
            return Look("X", "dismiss", f"Let events stand on the old values of {name}", edit=["date"])
    return None


def _load(key: str, label: str, title: str, own_fields: Sequence[str]) -> Look:
    """The look of a command that reads a file, or else a query on another database."""
    return Look(
        key,
        label,
        title,
        verb="Load",
        edit=["file", *own_fields, "encoding", "hidden_rows", "date_order", "query", "url"],
        options={"jurisdiction": choices.jurisdictions, "product": choices.products},
        values=query_in_place_of_file,
        optional=["file"],
        secret=["url"],
        start_at_top=True,
    )


def _invoicing(command: Command[Any]) -> Look | None:
    match command:
        case invoicing.ResendInvoice(name=str(name)):
            return Look(
                "r",
                "resend",
                f"Correct and resend {name}",
                edit=["set", "corrected"],
                start_at_top=True,
                explain=_rejection,
                options={"set": _correctable},
            )
        case invoicing.ResendInvoice():
            return Look("R", "resend all", "Resend every rejected invoice")
        case invoicing.CheckInvoice(name=name):
            return Look("c", "check", f"Checking {name}", "Ask the integrator about it now", asks_first=False)
        case invoicing.VoidInvoice(name=name):
            edit = ["reissue", "set", "corrected"]
            return Look(
                "v",
                "void",
                f"Void {name}",
                "Account for its number as never issued",
                edit=edit,
                options={"set": _correctable},
            )
        case invoicing.CancelInvoice(name=name):
            return Look("X", "cancel", f"Cancel {name}", "Withdraw it, or annul an issued e-Arşiv invoice", "Withdraw")
        case invoicing.RejectInvoice(name=name):
            return Look("J", "reject", f"Reject {name}", "Take the integrator's refusal as its own fault")
        case ResumeSeries(series=series):
            return Look("g", "resume", f"Resume series {series}", edit=["continue_after", "use"])
        case CatchUp():
            return Look("U", "catch up", "Catch up with the integrator", "Learn which numbers it has; send nothing")
        case MoveSeries():
            edit = ["afresh", "keep_numbers", "issued", "not_issued"]
            return Look(
                "M",
                "move",
                "Move the series",
                "Give the series to this config's integrator",
                edit=edit,
                start_at_top=True,
            )
        case ReconcileMonth(month=month):
            return Look(
                "r", "reconcile", f"Reconciling {month}", "Compare it with the integrator now", asks_first=False
            )
        case invoicing.ParkedMessages(replay=(number,)):
            return Look("r", "replay", f"Replay message {number}", "Queue it after all")
        case invoicing.ParkedMessages(discard=(number,)):
            return Look("X", "discard", f"Discard message {number}", "Take it off the list")
    return None


def _oversight(command: Command[Any]) -> Look | None:
    match command:
        case PauseJob(job=job):
            return Look("P", "pause", f"Pause {job}", f"Pause the {job} job", options={"job": _jobs})
        case ResumeJob(job=job):
            return Look("g", "resume", f"Resume {job}", f"Resume the {job} job", options={"job": _jobs})
        case StopWork(id=number):
            return Look("x", "stop", f"Stop run {number}", verb="Stop it")
        case StopPreview():
            return Look("x", "stop", "Stop that preview", verb="Stop it")
        case ArchiveMonths():
            description = "Move the old messages and deliveries to files"
            return Look("Z", "archive", "Archive closed months", description, edit=["before", "to"])
        case AcceptClock():
            return Look("g", "accept", "Accept the clock", "Say that the clock is right", "Accept it")
        case approvals.Approve(id=number):
            return Look("y", "approve", f"Approve request {number}", "Approve it, which carries it out")
        case approvals.Reject(id=number):
            return Look("X", "reject", f"Reject request {number}")
        case approvals.Withdraw(id=number):
            return Look("w", "withdraw", f"Withdraw request {number}")
        case approvals.EnableApprovals():
            edit = ["approver", "for_", "expire_hours"]
            return Look("n", "set up", "Set who approves what", verb="Set", edit=edit, start_at_top=True)
        case approvals.DisableApprovals():
            return Look("O", "turn off", "Turn approvals off")
        case Acknowledge():
            return Look("A", "ack", "Acknowledge", "Quiet this item until a date", "Quiet it", edit=["until"])
    return None


def _whom(ids: Sequence[str]) -> str:
    return "policies" if ids is BLANK else ids[0] if len(ids) == 1 else counted(len(ids), "policy")


def _refuse_old_folder(command: Run) -> None:
    if command.out is None or command.out.exists():
        raise Refusal("file_exists" if command.out else "missing_value", "Give the name of a new folder.")


def _rejection(host: Host, command: invoicing.ResendInvoice) -> list[object]:
    found = invoice_detail(host.installation.invoicing, command.name or "")
    buyer = labelled("buyer", f"{found.invoice.buyer_name}, {found.invoice.buyer_tax_id}")
    note = [labelled("note", found.request["note"][:140])] if "note" in found.request else []
    effect = (plain(line, MUTED) for line in command.preview(host.installation))
    return [plain(found.invoice.error, BAD), buyer, *note, *effect]


def _correctable(host: Host, command: invoicing.ResendInvoice | invoicing.VoidInvoice, answers: Answers) -> list[str]:
    """The fields of an invoice's buyer, which is what is usually wrong, and its other plain ones."""
    name = answers["name"] or (command.name if isinstance(command.name, str) else "")
    request = invoice_detail(host.installation.invoicing, name).request
    buyer = sorted(request.get("buyer", {}), key=lambda name: name != "tax_id")
    return [*(f"buyer.{name}" for name in buyer), *(name for name, value in request.items() if isinstance(value, str))]


def _jobs(host: Host, *_: object) -> list[str]:
    return [*host.installation.job_names(), "all"]
