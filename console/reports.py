"""The longer results, in words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import singledispatch
from typing import TYPE_CHECKING, Any

from console.output import facts, say, table
from engine.anniversary.attention import remedy
from engine.anniversary.commands.policies import Endorse, Terminate
from engine.anniversary.commands.runs import Reverse, Run, RunResult
from engine.anniversary.policies.columns import CONTRACT, OPENING
from engine.campaigns.commands.planning import CreateCampaign
from engine.clock.walltime import utc_text
from engine.command import Command
from engine.invoicing.commands.invoices import ParkedMessages
from engine.text import counted

if TYPE_CHECKING:
    from engine.anniversary.ledger.postings import AccountTotal
    from engine.anniversary.ledger.reversal import Reversed
    from engine.anniversary.policies.endorsement import Endorsed
    from engine.anniversary.policies.termination import Terminated
    from engine.anniversary.runs.previews.compare import Comparison
    from engine.anniversary.runs.tally import RunSummary
    from engine.campaigns.scheduling.planning import Planned
    from engine.invoicing.incoming.parked import Parked
    from engine.oversight.restored import Restored
    from engine.oversight.status import StatusReport

_DIFFERENCES_SHOWN = 20


@singledispatch
def describe(command: Command[Any], result: Any) -> None:
    """Prints a command's result: its own summary, unless a fuller report is registered below."""
    say(*command.summary(result).split("\n"))


def accounts(totals: Sequence[AccountTotal]) -> None:
    rows = ((each.account, each.currency, each.debit, each.credit) for each in totals)
    table(("account", "currency", "debit", "credit"), rows, "  ")


@describe.register(Run)
def _run(command: Run, result: RunResult) -> None:
    summary, comparison, request, out = result.summary, result.comparison, command.request, command.out
    for_real = replace(
        Run.between(request.first, request.last, command.policy),
        allow_lapses=command.allow_lapses,
        without_inputs=command.without_inputs,
    )
    dates = str(request.first) + (f" to {request.last}" if request.last != request.first else "")
    counts = f"{summary.due:,} due, {summary.done:,} {'would be done' if summary.dry_run else 'done'}"
    others = ("already_done", "failed", "waiting", "held")
    say(f"{'Dry run of ' if summary.dry_run else ''}{dates}: {', '.join([counts, *_nonzero(summary, others)])}")
    notices = [f"{summary.notices:,} given notice"] if summary.notices else []
    if endings := [*notices, *_nonzero(summary, ("lapsed", "paid_up", "matured", "expired"))]:
        say(f"Of those: {', '.join(endings)}")
    accounts(summary.accounts)
    for cause in summary.causes:
        where = f" at {cause.step}" if cause.step else ""
        say(f"{counted(cause.policies, 'policy')} {cause.state}{where} on {cause.effective_date}: {cause.error}")
    if not summary.dry_run:
        say(*dict.fromkeys(f"Next: {remedy(cause.effective_date, cause.obstacle)}" for cause in summary.causes))
    if request.policy_ids and not summary.due:
        say(f"`vade policy show {request.policy_ids[0]}` gives its next anniversary.")
    say(*summary.notes)
    if comparison:
        _describe_comparison(comparison)
    if out:
        say(f"Its rows are in {out}/.")
    if summary.stopped:
        say(f"Stopped early. {summary.stopped}", f"What is done stays done. To finish: {for_real}")
    elif summary.digest and summary.launchable and summary.done:
        say(f"Nothing was written. To run exactly this: {replace(for_real, expect=summary.digest)}")
    elif summary.digest:
        say(f"Nothing was written. Digest: {summary.digest}")


def _nonzero(summary: RunSummary, names: Sequence[str]) -> list[str]:
    return [f"{count:,} {name.replace('_', ' ')}" for name in names if (count := getattr(summary, name))]


def _describe_comparison(comparison: Comparison) -> None:
    from engine.anniversary.runs.previews.compare import FIGURES

    if not comparison.policies and not comparison.accounts:
        say("", "The other config changes no date, amount or outcome.")
        return
    changes = comparison.changed_date, comparison.changed_amount, comparison.changed_outcome
    say(
        "", "Under the other config, {:,} change date, {:,} amount and {:,} outcome. It less this one:".format(*changes)
    )
    table(("currency", *FIGURES), ((code, *sums.values()) for code, sums in comparison.totals.items()), "  ")
    accounts(comparison.accounts)
    rows = (
        (
            each.policy_id,
            each.kind,
            " -> ".join(dict.fromkeys(map(str, (each.date_before, each.date_after)))),
            " -> ".join(dict.fromkeys((each.outcome_before, each.outcome_after))),
            *(getattr(each, figure) for figure in FIGURES),
        )
        for each in comparison.policies[:_DIFFERENCES_SHOWN]
    )
    table(("policy", "event", "date", "outcome", *FIGURES), rows, "  ")
    if more := len(comparison.policies[_DIFFERENCES_SHOWN:]):
        say(f"  ... and {more:,} more; --out or --json lists them all.")


@describe.register(Reverse)
def _reversal(command: Reverse, result: Reversed) -> None:
    say(command.summary(result))
    accounts(result.accounts)
    if result.left:
        say(f"Left as they are, being terminated or renewed since: {', '.join(result.left)}")
    say(f"To run them again: {Run.between(command.date, result.last_date, command.policy)}")


@describe.register(Endorse)
def _endorsements(command: Endorse, results: list[Endorsed]) -> None:
    rows = (
        (
            result.policy_id,
            "always" if command.correction or change.column in (*CONTRACT, *OPENING) else result.effective_date,
            change.column,
            change.before,
            change.after,
        )
        for result in results
        for change in result.changes
    )
    table(("endorsed", "from", "column", "before", "after"), rows)


@describe.register(Terminate)
def _terminations(command: Terminate, ended: list[Terminated]) -> None:
    say(command.summary(ended))
    headings = "policy_id", "date", "cause", "anniversaries_reversed", "reserve_released", "uncredited", "currency"
    table(headings, ([getattr(each, name) for name in headings] for each in ended), "  ")


@describe.register(ParkedMessages)
def _parked(command: ParkedMessages, found: list[Parked]) -> None:
    table(
        ("n", "received", "request_id", "reason"),
        ((each.id, each.received_at, each.request_id, each.reason) for each in found),
    )
    say(command.summary(found))


@describe.register(CreateCampaign)
def _new_campaign(command: CreateCampaign, plan: Planned) -> None:
    say(*command.summary(plan).split("\n"))
    rows = ((each.instant, each.local, each.zone, plan.zones[each.zone]) for each in plan.firings)
    table(("utc", "local", "zone", "recipients"), rows, "  ")
    say(f"{plan.alignment}.", *([f"It carries {', '.join(plan.enclosures)}."] if plan.enclosures else []))
    if command.dry_run and plan.sample:
        say("", f"To: {plan.sample_to}", f"Subject: {plan.sample.subject}", "", *plan.sample.text.split("\n"))


def describe_status(status: StatusReport, past_grace: int) -> None:
    todays = status.todays
    dates = f"calendar {todays.calendar}, accounting {todays.accounting}"
    say(f"{status.business}: {status.now:%Y-%m-%d %H:%M:%S} UTC, {dates}", "")
    say(f"Needs attention ({len(status.attention)}):" if status.attention else "Nothing needs attention.")
    for item in status.attention:
        say(f"  {item.summary}", f"    -> {item.remedy}", f"    id {item.id}")
    say(*(f"  Acknowledged: {item.summary}" for item in status.acknowledged))
    say("")
    rows = (
        (
            job.job,
            job.next_local and f"{job.next_local:%Y-%m-%d %H:%M} {job.zone}",
            job.next_utc and f"{job.next_utc:%Y-%m-%d %H:%M}",
            job.due_text,
            job.last + (f" {job.progress:.0%}" if job.progress is not None else ""),
        )
        for job in status.jobs
    )
    table(("job", "local", "UTC", "due", "last"), rows)
    say(
        "",
        *(
            f"Engine {engine.pid} on {engine.host}, up since {engine.started_at:%Y-%m-%d %H:%M} UTC."
            for engine in status.engines
        ),
    )
    if not status.engines:
        say("No engine is running. Start one with `vade serve`, or open the console with `vade`.")
    if past_grace:
        say(f"{counted(past_grace, 'policy')} in force past the days of grace; `vade policy arrears` lists them.")


def describe_restore(restored: Restored) -> None:
    say(f"The backup ends at {utc_text(restored.reconcile_from)}. The message vade.restored says so.")
    if restored.why_not_carried_over:
        say(f"The replaced database was not read: {restored.why_not_carried_over}")
    say(*restored.notes)
    if restored.lost_actions:
        say("These were done after the backup. Do again those that still apply:")
        say(*(f"  {action}" for action in restored.lost_actions))
    say("Every job is paused. Check `vade status`, then: vade resume all --reason R")


def describe_request(heading: str, request: Any) -> None:
    """Prints a request for approval, with all that an approver is to read."""
    say(heading)
    names = "command", "asker", "reason", "asked_at", "expires_at", "decided_by", "decided_at", "decision_reason"
    shown = (name for name in names if name != "expires_at" or request.state in ("pending", "expired"))
    facts((name.replace("_", " "), getattr(request, name)) for name in shown)
    say("", *(f"  {line}" for line in request.effect), *(["", *request.outcome.split("\n")] if request.outcome else []))
