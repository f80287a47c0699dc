"""The actions on an invoice, a series or a parked message."""

from engine.audit import Actor
from engine.errors import Refusal, VadeError
from engine.invoicing import recovery
from engine.invoicing.incoming import intake, parked
from engine.invoicing.queries import lookup
from engine.invoicing.queries.lookup import InvoiceSummary
from engine.invoicing.series import series_control
from engine.invoicing.tables import InvoiceState
from engine.progress import RunControl
from screens.actions import Action, Answers, Field, Form
from screens.forms import asking, typed_path
from screens.host import Host
from screens.literal import BAD, MUTED, labelled, plain


def invoice_actions(host: Host, invoice: InvoiceSummary) -> list[Action]:
    name, troubled = invoice.request_id, invoice.state in (InvoiceState.REJECTED, InvoiceState.CONFLICT)
    return [
        resend(host, name).unless(not troubled, f"it is {invoice.state}"),
        check(host, name).unless(not invoice.number, "it has no number yet"),
        void(host, name).unless(not (troubled and invoice.number), "only a rejected or conflicting number is voided"),
        cancel(host, name)
        .unless(invoice.number, "it has a number")
        .unless(invoice.state == InvoiceState.CANCELLED, "it is cancelled"),
    ]


def resend(host: Host, name: str) -> Action:
    def perform(answers: Answers, _: RunControl) -> str:
        invoicing, body = host.installation.invoicing, None
        if (answers["value"] and not answers["field"]) or (answers["field"] and answers["corrected"]):
            raise Refusal("Give a field and its value, or a file, or neither to send it as it is.")
        if answers["corrected"]:
            body = intake.read_one(typed_path(answers["corrected"]))
        elif answers["field"]:
            body = recovery.with_changes(invoicing, name, {answers["field"]: answers["value"]})
        recovery.resend(invoicing, [name], answers.actor, body)
        return f"{name} will be sent again."

    def explain(_: Answers) -> list[object]:
        found = lookup.invoice_detail(host.installation.invoicing, name)
        buyer = labelled("buyer", f"{found.invoice.buyer_name}, {found.invoice.buyer_tax_id}")
        note = [labelled("note", found.request["note"][:140])] if "note" in found.request else []
        return [
            plain(found.invoice.error, BAD),
            buyer,
            *note,
            plain("It keeps its number and date, and takes a new UUID.", MUTED),
        ]

    def command(answers: Answers) -> list[str]:
        setting = ["--set", f"{answers['field']}={answers['value']}"] if answers["field"] else []
        return ["invoice", "resend", name, *(answers.option("corrected") or setting)]

    fields = [
        Field(
            "field", "field", placeholder="such as buyer.tax_id or lines.1.vat_rate", required=False, start_here=True
        ),
        Field("value", "value", required=False),
        Field("corrected", "or a file", placeholder="the whole request, corrected", required=False),
    ]
    return asking(
        host,
        "r",
        "resend",
        "Correct it and send it again",
        Form(f"Correct and resend {name}", "Resend", command, perform, explain, fields),
    )


def check(host: Host, name: str) -> Action:
    def ask(_: RunControl) -> str:
        try:
            return recovery.check(host.installation.invoicing, name, Actor())
        except VadeError as error:
            return str(error)

    return Action(
        "c",
        "check",
        "Ask the integrator about it now",
        lambda: host.start(f"Checking {name}", ask, str, str),
        writes=True,
    )


def void(host: Host, name: str, *, has_request: bool = True) -> Action:
    """A number whose request was lost in a restore has no sale to reissue."""

    def reissues(answers: Answers) -> bool:
        return has_request and answers["reissue"].lower() in ("y", "yes")

    def perform(answers: Answers, _: RunControl) -> str:
        again = recovery.void(host.installation.invoicing, name, answers.actor, reissue=reissues(answers))
        return f"{name} is void." + (f" The sale is queued as {again}." if again else "")

    reissue = Field("reissue", "reissue", placeholder="yes: queue the sale again, for a new number", required=False)
    form = Form(
        f"Void {name}",
        "Void",
        lambda answers: ["invoice", "void", name, *["--reissue"] * reissues(answers)],
        perform,
        lambda _: ["Its number will never be issued. The series' audit will always show the reason."],
        [reissue] if has_request else [],
    )
    return asking(host, "v", "void", "Account for its number as never issued", form)


def cancel(host: Host, name: str) -> Action:
    def perform(answers: Answers, _: RunControl) -> str:
        recovery.cancel(host.installation.invoicing, name, answers.actor)
        return f"{name} is cancelled."

    form = Form(
        f"Cancel {name}",
        "Withdraw it",
        lambda _: ["invoice", "cancel", name],
        perform,
        lambda _: ["It takes no number."],
    )
    return asking(host, "X", "cancel", "Withdraw it, while it has no number", form)


def resume_series(host: Host, series: str) -> Action:
    def perform(answers: Answers, _: RunControl) -> str:
        after, stand_in = answers["continue_after"] or None, answers["use"] or None
        return series_control.resume_series(host.installation.invoicing, series, answers.actor, after, stand_in)

    def explain(answers: Answers) -> list[str]:
        after, stand_in = answers["continue_after"], answers["use"]
        return [
            f"{stand_in} takes its invoices until the date of its last." if stand_in else "It takes numbers again.",
            *([f"Numbers up to {after} are given up for good."] if after else []),
        ]

    after = Field(
        "continue_after", "after", placeholder="the other system's last number, if it has used any", required=False
    )
    form = Form(
        f"Resume series {series}",
        "Resume",
        lambda answers: ["invoice", "resume", series, *answers.option("continue_after"), *answers.option("use")],
        perform,
        explain,
        [after, Field("use", "use", placeholder="another series, while this one is dated ahead", required=False)],
    )
    return asking(host, "g", "resume", f"Restart the series {series}", form)


def deal_with_parked(host: Host, parked_id: int, *, replay: bool) -> Action:
    verb = "replay" if replay else "discard"

    def perform(answers: Answers, _: RunControl) -> str:
        (parked.replay if replay else parked.discard)(host.installation.invoicing, [parked_id], answers.actor)
        return f"Message {parked_id} is {verb}ed."

    form = Form(
        f"{verb.capitalize()} message {parked_id}",
        verb.capitalize(),
        lambda _: ["invoice", "parked", f"--{verb}", str(parked_id)],
        perform,
    )
    return asking(host, "r" if replay else "X", verb, "Queue it after all" if replay else "Take it off the list", form)
