"""The confirmations for runs, reversals, periods and policies."""

from collections.abc import Callable, Sequence
from datetime import date

from engine.anniversary.ledger import periods, reversal
from engine.anniversary.policies import endorsement, payments, reinstatement, termination
from engine.anniversary.runs.launch import launch
from engine.anniversary.runs.queries import grid
from engine.anniversary.runs.request import RunRequest
from engine.anniversary.runs.tally import RunSummary
from engine.audit import Actor
from engine.errors import Refusal
from engine.progress import RunControl
from engine.text import counted
from screens.actions import Answers, Field, Form, repeated
from screens.forms import typed_path
from screens.host import Host
from screens.literal import columns


def outcome(summary: RunSummary) -> str:
    counts = {"failed": summary.failed, "waiting": summary.waiting, "held": summary.held}
    text = ", ".join([f"{summary.done:,} done", *(f"{count:,} {name}" for name, count in counts.items() if count)])
    return f"{summary.first_date}: {text}. {summary.stopped or ''}".strip()


def run_form(
    host: Host,
    day: date,
    ids: Sequence[str] = (),
    *,
    allow_lapses: bool = False,
    then: Callable[[Answers], object] | None = None,
) -> Form:
    def request(answers: Answers) -> RunRequest:
        first = answers.day("date")
        return RunRequest(first, answers.day_or_none("to") or first, tuple(ids), allow_lapses)

    def explain(answers: Answers) -> list[str]:
        asked = request(answers)
        days = grid.days(host.installation.book, asked.first, asked.last).values()
        done, pending = sum(each.done for each in days), sum(each.pending for each in days)
        retry = sum(each.left for each in days) - pending
        to_do = (
            f"just {counted(len(ids), 'policy')} to run" if ids else f"{retry:,} to retry; {pending:,} not yet tried"
        )
        lapses = ["The held policies will lapse or go paid-up, and their holders get letters."] * allow_lapses
        return [f"{done:,} already done, which will not repeat; {to_do}.", *lapses]

    return Form(
        "Let the held lapses through" if allow_lapses else "Run an effective date",
        "Run",
        lambda answers: [
            "run",
            *answers.option("date"),
            *answers.option("to"),
            *repeated("--policy", ids),
            *["--allow-lapses"] * allow_lapses,
        ],
        lambda answers, how: outcome(launch(host.installation.book, request(answers), answers.actor, how)),
        explain,
        [Field("date", "date", str(day)), Field("to", "to", placeholder="for a range", required=False)],
        launches=lambda answers: answers["date"],
        then=then,
    )


def launch_form(host: Host, request: RunRequest, previewed: RunSummary, then: Callable[[Answers], object]) -> Form:
    digest = previewed.digest or ""
    return Form(
        f"Launch {request.first} as previewed",
        "Launch",
        lambda _: ["run", "--date", str(request.first), *repeated("--policy", request.policy_ids), "--expect", digest],
        lambda answers, how: outcome(launch(host.installation.book, request, answers.actor, how, expect=digest)),
        lambda _: [
            f"{previewed.done:,} to commit; {previewed.already_done:,} already done, which will not repeat.",
            "If anything has changed since the preview, nothing runs.",
        ],
        launches=lambda _: str(request.first),
        then=then,
    )


def reverse_form(host: Host, day: date, ids: Sequence[str] = ()) -> Form:
    def reverse(answers: Answers, actor: Actor, how: RunControl, dry_run: bool) -> reversal.Reversed:
        product = answers["product"] or None
        return reversal.reverse(
            host.installation.book, day, actor, policy_ids=ids, product=product, dry_run=dry_run, watcher=how.watcher
        )

    def explain(answers: Answers) -> list[object]:
        if answers["product"] not in previews:
            previews[answers["product"]] = reverse(answers, Actor(), RunControl(), dry_run=True)
        found = previews[answers["product"]]
        what = f"{counted(found.anniversaries, 'anniversary')} of {counted(found.policies, 'policy')}"
        rows = [(each.account, each.currency, each.debit, each.credit) for each in found.accounts[:5]]
        return [f"Compensating entries undo {what}.", *columns(rows, ("account", "", "debit", "credit"))]

    def perform(answers: Answers, how: RunControl) -> str:
        done = reverse(answers, answers.actor, how, dry_run=False)
        return f"Reversed {counted(done.anniversaries, 'anniversary')}. Run {day} again when ready."

    previews: dict[str, reversal.Reversed] = {}
    return Form(
        f"Reverse {day}",
        "Reverse",
        lambda answers: ["reverse", "--date", str(day), *repeated("--policy", ids), *answers.option("product")],
        perform,
        explain,
        [] if ids else [Field("product", "product", placeholder="all", required=False)],
        launches=lambda _: str(day),
    )


def period_form(host: Host, month: str, *, reopen: bool) -> Form:
    def forced(answers: Answers) -> bool:
        return answers["force"].lower() in ("y", "yes")

    def perform(answers: Answers, _: RunControl) -> str:
        month_end = periods.parse_month(answers["month"])
        if reopen:
            return f"The books are closed through {periods.reopen(host.installation.book, month_end, answers.actor)}."
        periods.close(host.installation.book, month_end, answers.actor, force=forced(answers))
        return f"The books are closed through {month_end}."

    verb = "reopen" if reopen else "close"
    effect = (
        "It and all months after it take postings again."
        if reopen
        else "It and all months before it take no more postings."
    )
    force = [] if reopen else [Field("force", "force", placeholder="yes: even with anniversaries owed", required=False)]
    return Form(
        f"{verb.capitalize()} a period",
        verb.capitalize(),
        lambda answers: ["period", verb, answers["month"], *["--force"] * forced(answers)],
        perform,
        lambda _: [effect],
        [Field("month", "month", month), *force],
    )


def endorse_form(host: Host, ids: Sequence[str], effective: date | None, cause: str = "") -> Form:
    def settings(answers: Answers) -> dict[str, str]:
        return {answers["column"]: answers["value"]}

    def perform(answers: Answers, _: RunControl) -> str:
        endorsement.endorse(
            host.installation.book, ids, settings(answers), answers.day_or_none("effective"), answers.actor
        )
        return f"Endorsed {counted(len(ids), 'policy')}."

    return Form(
        f"Endorse {ids[0] if len(ids) == 1 else counted(len(ids), 'policy')}",
        "Endorse",
        lambda answers: [
            "policy",
            "endorse",
            *repeated("", ids),
            "--set",
            f"{answers['column'] or 'COLUMN'}={answers['value']}",
            *answers.option("effective"),
        ],
        perform,
        lambda _: [*filter(None, [cause]), "The change applies to anniversaries from the effective date on."],
        [
            Field("column", "column", placeholder="such as sum_assured, or one of your own"),
            Field("value", "value", required=False),
            Field("effective", "effective", str(effective or ""), "today", required=False),
        ],
    )


def payments_form(host: Host) -> Form:
    def perform(answers: Answers, _: RunControl) -> str:
        report = payments.load_payments(
            host.installation.book, typed_path(answers["file"]), answers.day("through"), answers.actor
        )
        problems = "".join(f" Row {each.row}: {each.problem}." for each in report.rejected[:3])
        return f"{report.advanced:,} advanced, {len(report.rejected):,} not loaded.{problems}"

    return Form(
        "Load the premium feed",
        "Load",
        lambda answers: ["policy", "payments", answers["file"], *answers.option("through")],
        perform,
        lambda _: ["Policies that wait for it are then tried again by the engine."],
        [
            Field("file", "file", placeholder="policy_id and paid_to"),
            Field("through", "through", placeholder="the last day that it covers"),
        ],
    )


def reinstate_form(host: Host, policy_id: str) -> Form:
    def perform(answers: Answers, _: RunControl) -> str:
        done = reinstatement.reinstate(
            host.installation.book, policy_id, answers.actor, answers.day_or_none("new_contract")
        )
        arrears = " Load its payment first, or it will lapse again." * done.still_in_arrears
        return f"In force again. Its next anniversary is {done.next_anniversary}.{arrears}"

    def explain(answers: Answers) -> list[str]:
        if answers["new_contract"]:
            return ["The lapse stands. Anniversaries count from the new date, with no bonuses."]
        return ["Cover counts as continuous: the lapse is reversed, and its anniversary is owed again."]

    return Form(
        f"Reinstate {policy_id}",
        "Reinstate",
        lambda answers: ["policy", "reinstate", policy_id, *answers.option("new_contract")],
        perform,
        explain,
        [Field("new_contract", "new contract", placeholder="its date; blank for continuous cover", required=False)],
    )


def terminate_form(host: Host, policy_id: str) -> Form:
    def perform(answers: Answers, _: RunControl) -> str:
        if answers["cause"] not in list(termination.TerminationCause):
            raise Refusal("The cause is death or surrender.")
        cause = termination.TerminationCause(answers["cause"])
        done = termination.terminate(host.installation.book, policy_id, answers.day("date"), cause, answers.actor)
        return f"Terminated. Released {done.reserve_released:,} {done.currency}."

    return Form(
        f"Terminate {policy_id}",
        "Terminate",
        lambda answers: ["policy", "terminate", policy_id, *answers.option("date"), *answers.option("cause")],
        perform,
        lambda _: ["Anniversaries after the date are reversed for good, and the reserve is released."],
        [Field("date", "date", placeholder="when it ended"), Field("cause", "cause", placeholder="death or surrender")],
        launches=lambda answers: answers["date"],
    )
