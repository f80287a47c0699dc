"""How the campaign commands appear in the console."""

from dataclasses import replace
from itertools import islice
from typing import Any

from engine.audit import Actor
from engine.campaigns.commands import consent, controls
from engine.campaigns.commands.planning import CreateCampaign, SendSample, UpdateCampaign
from engine.campaigns.queries.lookup import campaign_detail
from engine.campaigns.scheduling.planning import FIRINGS_SHOWN
from engine.campaigns.scheduling.timetable import When
from engine.command import Command
from engine.execution import execute
from engine.parameters import BLANK
from screens.actions import Answers, Field
from screens.host import Host
from screens.literal import MUTED, columns, plain
from screens.look import Look

_WHEN = Field("when", "when", placeholder="2027-01-04 09:00, a cron schedule, or now")
_OF_A_FILE = "encoding", "hidden_rows", "skip_bad"
_CONTENT = "subject", "body", "recipients", "from_book", "attach", "from_", "reply_to"


def campaign_look(command: Command[Any]) -> Look | None:
    return _planning(command) or _controls(command) or _consent(command)


def _planning(command: Command[Any]) -> Look | None:
    match command:
        case CreateCampaign():
            when = replace(_WHEN, value=command.at or command.cron or ("now" if command.now else ""))
            edit: list[str | Field] = ["name", when, "zone", *_CONTENT, *_OF_A_FILE, "recipient_local"]
            return Look("c", "create", "Create a campaign", edit=edit, values=_when, explain=_firings)
        case UpdateCampaign(name=name):
            return Look(
                "n",
                "update",
                f"Update {name}",
                "Change its time, text or list",
                edit=[replace(_WHEN, required=False), *_CONTENT, *_OF_A_FILE, "zone"],
                values=_when,
                start_at_top=True,
                explain=_firings,
            )
        case SendSample(name=name):
            return Look("t", "test", f"Test {name}", "Send one sample", "Send", edit=["to"])
    return None


def _controls(command: Command[Any]) -> Look | None:
    match command:
        case controls.ReleaseCampaign(name=name):
            return Look("g", "release", f"Release {name}", "Send what is held for lateness")
        case controls.PauseCampaign(name=name):
            return Look("p", "pause", f"Pause {name}")
        case controls.ResumeCampaign(name=name):
            return Look("p", "resume", f"Resume {name}")
        case controls.RetryCampaign(name=name, unknown=True):
            return Look("R", "retry unknown", f"Retry {name}", "Send again to the failed and the unknown", "Retry")
        case controls.RetryCampaign(name=name):
            return Look("r", "retry", f"Retry {name}", "Send again to those who failed")
        case controls.CancelCampaign(name=name, held=True):
            return Look("d", "drop held", f"Cancel {name}", "Drop what is held, and keep the schedule", "Drop it")
        case controls.CancelCampaign(name=name):
            return Look("X", "cancel", f"Cancel {name}", "Cancel the campaign for good", "End it")
        case controls.AcceptRefusals(name=name):
            description = "Say that the relay's refusals are real"
            return Look("a", "accept refusals", f"Accept the refusals of {name}", description, "Fail them")
    return None


def _consent(command: Command[Any]) -> Look | None:
    match command:
        case consent.Suppress(emails=(email,)):
            return Look("s", "suppress", f"Suppress {email}")
        case consent.Suppress(file=None):
            return Look("s", "suppress", "Suppress an address", edit=["emails"])
        case consent.Suppress():
            title = "Suppress the addresses in a file"
            return Look("S", "suppress file", title, verb="Suppress", edit=["file", *_OF_A_FILE], explain=_dry_run)
        case consent.Unsuppress():
            return Look("u", "unsuppress", "Lift a suppression", "Lift a bounce, or an operator's entry", "Lift it")
        case consent.LoadConsent():
            edit = ["file", "date_order", *_OF_A_FILE]
            return Look("c", "consent", "Load a consent file", verb="Load", edit=edit, explain=_dry_run)
        case consent.ReadFeedback():
            return Look("F", "feedback", "Read reports from files", verb="Read", edit=["paths"])
    return None


def _when(answers: Answers) -> dict[str, object]:
    """Reads the box that takes a wall time, which has a colon in it, a cron schedule, or the word now."""
    if (text := answers["when"]).lower() == "now":
        return {"now": True, "at": None, "cron": None}
    return {"now": False, "at": None, "cron": None, "at" if ":" in text else "cron": text} if text else {}


def _firings(host: Host, command: CreateCampaign | UpdateCampaign) -> list[object]:
    if command.now:
        return ["It goes as soon as you confirm."]
    if not (command.at or command.cron) or (isinstance(command, CreateCampaign) and not command.zone):
        return [plain('Type a wall time, a cron schedule such as "0 9 * * 1", or now.', MUTED)]
    zone = command.zone or campaign_detail(host.installation.mail, command.name).campaign.zone
    firings = When(zone=zone, at=command.at, cron=command.cron).schedule().after(host.installation.db.now())
    rows = [
        (f"{each.local:%a %Y-%m-%d %H:%M %z}", f"{each.instant:%Y-%m-%d %H:%M} UTC")
        for each in islice(firings, FIRINGS_SHOWN)
    ]
    return [*columns(rows)] or ["That time has passed."]


def _dry_run(host: Host, command: consent.LoadConsent | consent.Suppress) -> list[object]:
    if command.file is BLANK or not (command.file and command.file.is_file()):
        return [*command.preview(host.installation), plain("Name a file to see what it would change.", MUTED)]
    trial: Command[Any] = replace(command, dry_run=True)
    return [*trial.summary(execute(trial, host.installation, Actor())).split("\n")[:6]]
