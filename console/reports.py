"""The longer results, in words."""

from collections.abc import Sequence
from pathlib import Path

from console.output import facts, say, table
from engine.anniversary.attention import remedy
from engine.anniversary.ledger.postings import AccountTotal
from engine.anniversary.policies.importing import ImportReport
from engine.anniversary.policies.lookup import PolicyHistory, in_words
from engine.anniversary.runs.previews.compare import FIGURES, Comparison
from engine.anniversary.runs.request import RunRequest
from engine.anniversary.runs.tally import RunSummary
from engine.clock.walltime import utc_text
from engine.oversight.restored import Restored
from engine.oversight.status import StatusReport
from engine.text import counted

_DIFFERENCES_SHOWN = 20


def accounts(totals: Sequence[AccountTotal]) -> None:
    rows = ((each.account, each.currency, each.debit, each.credit) for each in totals)
    table(("account", "currency", "debit", "credit"), rows, "  ")


def describe_run(summary: RunSummary, request: RunRequest, comparison: Comparison | None, out: Path | None) -> None:
    dates = str(request.first) + (f" to {request.last}" if request.last != request.first else "")
    counts = f"{summary.due:,} due, {summary.done:,} {'would be done' if summary.dry_run else 'done'}"
    others = ("already_done", "failed", "waiting", "held")
    say(f"{'Dry run of ' * summary.dry_run}{dates}: {', '.join([counts, *_nonzero(summary, others)])}")
    if endings := _nonzero(summary, ("lapsed", "paid_up", "matured", "expired")):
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
        say(f"Stopped early. {summary.stopped}", f"What is done stays done. To finish: {request.command()}")
    elif summary.digest and summary.launchable and summary.done:
        say(f"Nothing was written. To run exactly this: {request.command('--expect', summary.digest)}")
    elif summary.digest:
        say(f"Nothing was written. Digest: {summary.digest}")


def _nonzero(summary: RunSummary, names: Sequence[str]) -> list[str]:
    return [f"{count:,} {name.replace('_', ' ')}" for name in names if (count := getattr(summary, name))]


def _describe_comparison(comparison: Comparison) -> None:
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
            " -> ".join(dict.fromkeys(map(str, (each.date_before, each.date_after)))),
            " -> ".join(dict.fromkeys((each.outcome_before, each.outcome_after))),
            *(getattr(each, figure) for figure in FIGURES),
        )
        for each in comparison.policies[:_DIFFERENCES_SHOWN]
    )
    table(("policy", "date", "outcome", *FIGURES), rows, "  ")
    if more := len(comparison.policies[_DIFFERENCES_SHOWN:]):
        say(f"  ... and {more:,} more; --out or --json lists them all.")


def describe_import(report: ImportReport) -> None:
    verb = "would load" if report.dry_run else "loaded"
    known = f", {report.changed:,} changed, {report.unchanged:,} unchanged" if report.new < report.rows else ""
    say(f"{report.file} as of {report.as_of}: {counted(report.rows, 'policy')} {verb} ({report.new:,} new{known})")
    headings = "product", "currency", "policies", "sum_assured", "premium", "bonus", "opening_reserve"
    table(headings, ([getattr(total, name) for name in headings] for total in report.totals), "  ")
    notes = (
        (report.without_paid_to, "with no paid_to, which will never lapse"),
        (report.already_ended, "past the end of the term, taken as matured or expired"),
        (report.savings_without_balance, "of a savings plan with no opening_reserve, starting from a balance of zero"),
        (report.savings_with_balance, "of a savings plan, whose opening_reserve is taken as at its last anniversary"),
        (
            report.whole_life_with_term,
            "of whole life with a term_years, which is not used; premium_years limits premiums",
        ),
        *((count, f"where Vade's own {column} stands against the file's") for column, count in report.kept.items()),
    )
    say(*(f"{counted(count, 'policy')} {note}." for count, note in notes if count))
    if report.other_columns:
        say(f"Other columns, kept for custom steps and letters: {', '.join(report.other_columns)}")
    if report.conflicts:
        say(
            f"Needs attention, and not changed ({report.conflict_count:,}):",
            *(f"  {line}" for line in report.conflicts),
        )


def describe_history(history: PolicyHistory) -> None:
    policy, following = history.policy._asdict(), history.next_anniversary
    del policy["premium_months"], policy["given_months"]
    extra = policy.pop("extra")
    facts([*policy.items(), *extra.items(), ("cut_over", history.cut_over)])
    timeline = [(event.effective_date, [f"{event.kind}: {in_words(event.detail)}"]) for event in history.events]
    for each in history.anniversaries:
        lines = [f"anniversary {each.number}, revision {each.revision}: {each.state} {each.note}".rstrip()]
        lines += [f"  {step.name:<11} {step.mark:<13} {step.figures}".rstrip() for step in each.steps]
        timeline.append((each.effective_date, lines))
    for day, (first, *rest) in sorted(timeline, key=lambda item: item[0]):
        say("", f"{day}  {first}", *rest)
    if following:
        say("", f"Next: anniversary {following.number} on {following.effective_date}, by {following.rule}.")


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
        say(f"{counted(past_grace, 'policy')} in force past the days of grace, to be judged at the next anniversary.")


def describe_restore(restored: Restored) -> None:
    say(f"The backup ends at {utc_text(restored.reconcile_from)}. The message vade.restored says so.")
    if restored.why_not_carried_over:
        say(f"The replaced database was not read: {restored.why_not_carried_over}")
    say(*restored.notes)
    if restored.lost_actions:
        say("These were done after the backup. Do again those that still apply:")
        say(*(f"  {action}" for action in restored.lost_actions))
    say("Every job is paused. Check `vade status`, then: vade resume all --reason R")
