"""The actions on a campaign."""

from itertools import islice

from engine.campaigns import controls
from engine.campaigns.composing import messages
from engine.campaigns.composing.template import MessageTemplate, read_bodies
from engine.campaigns.delivery import consent
from engine.campaigns.scheduling import planning
from engine.campaigns.scheduling.timetable import When
from engine.progress import RunControl
from engine.tabular.options import ReadOptions
from engine.text import counted
from screens.actions import Action, Answers, Field, Form
from screens.forms import asking, typed_path
from screens.host import Host
from screens.literal import MUTED, columns, plain


def _when(answers: Answers, zone: str) -> When:
    """A wall time has a colon in it, and a cron schedule has none."""
    return When(zone, at=answers["when"]) if ":" in answers["when"] else When(zone, cron=answers["when"])


def _when_option(answers: Answers) -> list[str]:
    return ["--at" if ":" in answers["when"] else "--cron", answers["when"]] if answers["when"] else []


def _firings(host: Host, answers: Answers) -> list[object]:
    if not answers["when"]:
        return [plain('Type a wall time, or a cron schedule such as "0 9 * * 1".', MUTED)]
    firings = islice(
        _when(answers, answers["zone"]).schedule().after(host.installation.db.now()), planning.FIRINGS_SHOWN
    )
    rows = [(f"{each.local:%a %Y-%m-%d %H:%M %z}", f"{each.instant:%Y-%m-%d %H:%M} UTC") for each in firings]
    return [*columns(rows)] or ["That time has passed."]


def create(host: Host) -> Action:
    def is_local(answers: Answers) -> bool:
        return answers["local"].lower() in ("y", "yes")

    def perform(answers: Answers, how: RunControl) -> str:
        template = MessageTemplate(answers["subject"], *read_bodies(typed_path(answers["body"])))
        file, when = (
            planning.ListFile(typed_path(answers["recipients"]), ReadOptions()),
            _when(answers, answers["zone"]),
        )
        plan = planning.create(
            host.installation.mail,
            answers["name"],
            template,
            file,
            when,
            answers.actor,
            recipient_local=is_local(answers),
        )
        return f"{plan.name} is scheduled for {counted(plan.recipients, 'recipient')}."

    def command(answers: Answers) -> list[str]:
        options = (word for name in ("subject", "body", "recipients", "zone") for word in answers.option(name))
        return [
            "campaign",
            "create",
            answers["name"] or "NAME",
            *options,
            *_when_option(answers),
            *["--recipient-local"] * is_local(answers),
        ]

    fields = [
        Field("name", "name"),
        Field("when", "when", placeholder="2027-01-04 09:00, or a cron schedule"),
        Field("zone", "zone", host.installation.config.business.zone),
        Field("subject", "subject", placeholder="Hello {{ name }}"),
        Field("body", "body file"),
        Field("recipients", "list file"),
        Field("local", "own zones", placeholder="yes: at that time in each row's zone", required=False),
    ]
    form = Form("Create a campaign", "Create", command, perform, lambda answers: _firings(host, answers), fields)
    return asking(host, "c", "create", "Create a campaign", form)


def update(host: Host, name: str, zone: str) -> Action:
    def perform(answers: Answers, _: RunControl) -> str:
        when = _when(answers, zone) if answers["when"] else When(zone)
        changes = planning.Changes(
            answers["subject"] or None,
            read_bodies(typed_path(answers["body"])) if answers["body"] else None,
            planning.ListFile(typed_path(answers["recipients"]), ReadOptions()) if answers["recipients"] else None,
            answers["zone"] if answers["zone"] != zone else None,
            when.at,
            when.cron,
        )
        planning.update(host.installation.mail, name, changes, answers.actor)
        return f"{name} is updated."

    def command(answers: Answers) -> list[str]:
        options = (word for each in ("subject", "body", "recipients") for word in answers.option(each))
        return [
            "campaign",
            "update",
            name,
            *options,
            *_when_option(answers),
            *answers.option("zone") * (answers["zone"] != zone),
        ]

    labels = {"when": "when", "subject": "subject", "body": "body file", "recipients": "list file"}
    fields = [
        *(Field(key, label, placeholder="as it is", required=False, start_here=True) for key, label in labels.items()),
        Field("zone", "zone", zone),
    ]
    form = Form(f"Update {name}", "Update", command, perform, lambda answers: _firings(host, answers), fields)
    return asking(host, "n", "update", "Change its time, text or list", form)


def release(host: Host, name: str) -> Action:
    def perform(answers: Answers, _: RunControl) -> str:
        _going, staying = controls.release(host.installation.mail, name, answers.actor)
        return f"{name} is released." + f" {staying:,} older still held." * bool(staying)

    form = Form(
        f"Release {name}",
        "Release",
        lambda _: ["campaign", "release", name],
        perform,
        lambda _: ["It goes now, late as it is. Nobody who has had it gets it again."],
    )
    return asking(host, "g", "release", "Send what is held for lateness", form)


def pause(host: Host, name: str, *, resume: bool) -> Action:
    verb = "resume" if resume else "pause"

    def perform(answers: Answers, _: RunControl) -> str:
        (controls.resume if resume else controls.pause)(host.installation.mail, name, answers.actor)
        return f"{name} is {verb}d."

    form = Form(f"{verb.capitalize()} {name}", verb.capitalize(), lambda _: ["campaign", verb, name], perform)
    return asking(host, "p", verb, f"{verb.capitalize()} this campaign", form)


def retry(host: Host, name: str, *, unknown_too: bool = False) -> Action:
    def perform(answers: Answers, _: RunControl) -> str:
        count = controls.retry(host.installation.mail, name, answers.actor, unknown_too=unknown_too)
        return f"{counted(count, 'recipient')} to send again."

    whom = "Those who failed, and the unknown, who may get it twice." if unknown_too else "Only those who failed."
    form = Form(
        f"Retry {name}",
        "Retry",
        lambda _: ["campaign", "retry", name, *["--unknown"] * unknown_too],
        perform,
        lambda _: [whom],
    )
    if unknown_too:
        return asking(host, "R", "retry unknown", "Send again to the failed and the unknown", form)
    return asking(host, "r", "retry", "Send again to those who failed", form)


def cancel(host: Host, name: str, *, held_only: bool = False) -> Action:
    def perform(answers: Answers, _: RunControl) -> str:
        controls.cancel(host.installation.mail, name, answers.actor, held_only=held_only)
        return "What was held is dropped." if held_only else f"{name} is cancelled."

    effect = "What is held will never go. The schedule goes on." if held_only else "No more of it is ever sent."
    form = Form(
        f"Cancel {name}",
        "Drop it" if held_only else "End it",
        lambda _: ["campaign", "cancel", name, *["--held"] * held_only],
        perform,
        lambda _: [effect],
    )
    if held_only:
        return asking(host, "d", "drop held", "Drop what is held, and keep the schedule", form)
    return asking(host, "X", "cancel", "Cancel the campaign for good", form)


def test(host: Host, name: str) -> Action:
    def perform(answers: Answers, _: RunControl) -> str:
        return (
            "The relay accepted the sample: "
            f"{messages.send_test(host.installation.mail, name, answers['to'], answers.actor)}"
        )

    form = Form(
        f"Test {name}",
        "Send",
        lambda answers: ["campaign", "test", name, *answers.option("to")],
        perform,
        fields=[Field("to", "to")],
    )
    return asking(host, "t", "test", "Send one sample", form)


def suppress(host: Host, email: str) -> Form:
    def perform(answers: Answers, _: RunControl) -> str:
        consent.suppress(host.installation.mail, [email], None, answers.actor)
        return f"{email} gets no more campaigns."

    return Form(
        f"Suppress {email}",
        "Suppress",
        lambda _: ["campaign", "suppress", email],
        perform,
        lambda _: ["No list will undo it."],
    )
