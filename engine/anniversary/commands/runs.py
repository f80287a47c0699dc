"""Running, previewing and reversing effective dates, and adopting the rules that they run under."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from engine.anniversary.commands import book_in_force, book_of
from engine.command import Command, Effect, fields_of
from engine.errors import Refusal
from engine.guarded import Guarded
from engine.parameters import About, Day, DryRunField
from engine.progress import PREVIEW, Doing, Figures, HistoryHeading, RunControl, WorkKind
from engine.text import counted

if TYPE_CHECKING:
    from engine.anniversary.ledger.reversal import Reversed
    from engine.anniversary.rules.forecast import Forecast
    from engine.anniversary.runs.previews.compare import Comparison
    from engine.anniversary.runs.request import RunRequest
    from engine.anniversary.runs.tally import RunSummary
    from engine.audit import Actor
    from engine.job import BaseInstallation

Policies = Annotated[tuple[str, ...], About("Just this policy; repeatable.", "ID")]


class RunResult(NamedTuple):
    summary: RunSummary
    comparison: Comparison | None = None


@dataclass(frozen=True, kw_only=True)
class Run(Command[RunResult]):
    """Run a date's anniversaries, notices and lapses. What is done is never repeated."""

    words = "run"
    guarded_as = (Guarded.ALLOW_LAPSES,)
    shows_progress = can_stop_early = commits_in_parts = True

    date: Annotated[Day, About("The effective date.")]
    to: Annotated[Day | None, About("Run each date up to this one.")] = None
    policy: Policies = ()
    workers: Annotated[int | None, About("Processes; by default, the cores.", "N", at_most=64)] = None
    allow_lapses: Annotated[bool, About("Let a held mass lapse through.")] = False
    without_inputs: Annotated[bool, About("Although what wait_for names has not come.")] = False
    dry_run: DryRunField = False
    out: Annotated[Path | None, About("For a dry run: write its rows here.", "DIR")] = None
    compare: Annotated[Path | None, About("For a dry run: what would this config change?", "OTHER.toml")] = None
    expect: Annotated[str | None, About("Refuse unless it is as previewed.", "DIGEST")] = None

    @property
    def actions(self) -> tuple[Guarded, ...]:
        return self.guarded_as if self.allow_lapses else ()

    @classmethod
    def between(cls, first: Day, last: Day, policy: tuple[str, ...] = ()) -> Run:
        """The run of a range of dates, which may be one day long."""
        return cls(date=first, to=None if last == first else last, policy=policy)

    @property
    def needs_reason(self) -> bool:
        return self.writes and (self.allow_lapses or self.without_inputs)

    @property
    def doing(self) -> Doing:
        return Doing(WorkKind.RUN if self.writes else PREVIEW, self.date, self.to)

    @property
    def request(self) -> RunRequest:
        from engine.anniversary.runs.request import RunRequest

        return RunRequest(self.date, self.to or self.date, self.policy, self.allow_lapses, self.without_inputs)

    def check_values(self) -> None:
        if (self.out or self.compare) and not self.dry_run:
            raise Refusal(
                "conflicting_options", advice="$out and $compare go with $dry_run. After a real run, use `vade export`."
            )
        if self.dry_run and self.expect is not None:
            raise Refusal("conflicting_options", advice="$expect is for the real run. Leave out $dry_run.")
        _ = self.request

    def preview(self, installation: BaseInstallation) -> list[str]:
        from engine.anniversary.runs.queries import grid

        days = grid.days(book_of(installation), self.request.first, self.request.last).values()
        done, pending = sum(each.done for each in days), sum(each.pending for each in days)
        to_do = f"{sum(each.left for each in days) - pending:,} to retry; {pending:,} not yet tried"
        if self.policy:
            to_do = f"just {counted(len(self.policy), 'policy')} to run"
        said = [f"{done:,} already done, which will not repeat; {to_do}."]
        if self.allow_lapses:
            said.append("The held policies will get notice, lapse or go paid-up, and their holders get letters.")
        if self.expect:
            said.append("If anything has changed since the preview, nothing runs.")
        return said

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> RunResult:
        from engine.anniversary.runs.launch import launch

        control = replace(control, worker_options=replace(control.worker_options, workers=self.workers))
        if self.dry_run:
            return self._dry_run(installation, control)
        return RunResult(launch(book_of(installation), self.request, actor, control, expect=self.expect))

    def forecast_effect(self, installation: BaseInstallation, control: RunControl) -> Effect:
        from engine.anniversary.runs.launch import check_launch, previewed_as

        book = book_of(installation)
        check_launch(book, self.request)
        found, _ = previewed_as(book, self.request, control, self.expect)
        endings = f"{found.notices:,} given notice, {found.lapsed:,} lapsed, {found.paid_up:,} paid-up"
        lines = [f"result: {self.summary(RunResult(found))} Of those, {endings}."]
        lines += (
            f"journal: {each.account} {each.currency}, debit {each.debit:,}, credit {each.credit:,}"
            for each in found.accounts
        )
        return Effect(lines, str(found.digest))

    def held_to(self, digest: str) -> Run:
        return replace(self, expect=digest)

    def summary(self, result: RunResult) -> str:
        run = result.summary
        if self.out:
            return f"Wrote {self.out}."
        counts = {"failed": run.failed, "waiting": run.waiting, "held": run.held}
        text = ", ".join([f"{run.done:,} done", *(f"{count:,} {name}" for name, count in counts.items() if count)])
        dates = f"{run.first_date} to {run.last_date}" if run.last_date != run.first_date else run.first_date
        return "\n".join([f"{dates}: {text}. {run.stopped or ''}".strip(), *([] if run.dry_run else run.notes)])

    def document(self, result: RunResult) -> object:
        return fields_of(result.summary) | ({"compare": result.comparison} if result.comparison else {})

    def needs_attention(self, result: RunResult) -> bool:
        return result.summary.needs_attention

    def has_failures(self, result: RunResult) -> bool:
        return bool(result.summary.failed)

    def _dry_run(self, installation: BaseInstallation, control: RunControl) -> RunResult:
        from engine.anniversary.rules.rulebook import RuleBook, RuleSources
        from engine.anniversary.runs.previews.compare import Recorder, compare
        from engine.anniversary.runs.previews.files import PreviewFiles
        from engine.anniversary.runs.previews.preview import preview

        book = book_of(installation)
        other_rules = RuleBook(RuleSources.read(book.config.read(self.compare))) if self.compare else None
        with ExitStack() as stack:
            files = stack.enter_context(PreviewFiles(self.out)) if self.out else None
            recorder = Recorder() if other_rules else None
            summary = preview(book, self.request, control, readers=[reader for reader in (files, recorder) if reader])
            comparison = None
            if other_rules and recorder and not summary.stopped:
                comparison = compare(book, summary, recorder, other_rules, self.request, control)
            if (files or recorder) and not control.goes_on():
                raise Refusal("stopped", "The dry run was stopped before its end, so nothing was written or compared.")
            if files and comparison:
                files.write_differences(comparison.policies)
            return RunResult(summary, comparison)


@dataclass(frozen=True, kw_only=True)
class Reverse(Command["Reversed"]):
    """Undo a date's events, and those policies' later ones, with compensating entries."""

    words = "reverse"
    guarded_as = actions = (Guarded.REVERSE,)
    shows_progress = True

    date: Annotated[Day, About("The effective date to undo.")]
    policy: Policies = ()
    product: Annotated[str | None, About("Just this product's policies.")] = None
    used_corrected: Annotated[bool, About("Just those that used a table's value, since corrected.")] = False
    dry_run: DryRunField = False

    def preview(self, installation: BaseInstallation) -> list[str]:
        from engine.audit import Actor

        return [self.forecast(replace(self, dry_run=True).apply(installation, Actor(), RunControl()))]

    def forecast(self, found: Reversed) -> str:
        """Says what a dry run has found."""
        return f"Compensating entries undo {_undone(found)}."

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Reversed:
        from engine.anniversary.ledger.reversal import reverse

        return reverse(
            book_in_force(installation),
            self.date,
            actor,
            policy_ids=self.policy,
            product=self.product,
            used_corrected=self.used_corrected,
            dry_run=self.dry_run,
            watcher=control.watcher,
        )

    @property
    def work(self) -> HistoryHeading:
        return HistoryHeading(
            kind=WorkKind.REVERSAL,
            day=self.date,
            subject=" ".join(
                filter(None, [self.product, *self.policy, "corrected values" if self.used_corrected else ""])
            )
            or None,
        )

    def figures(self, result: Reversed) -> Figures:
        return Figures({"done": result.policies, "events": result.events}, result.accounts)

    def summary(self, result: Reversed) -> str:
        verb = "Would reverse" if self.dry_run else "Reversed"
        return f"{verb} {_undone(result)}."

    def needs_attention(self, result: Reversed) -> bool:
        return bool(result.left)


def _undone(found: Reversed) -> str:
    noun = "anniversary" if found.events == found.anniversaries else "event"
    return f"{counted(found.events, noun)} of {counted(found.policies, 'policy')}"


class Adopted(NamedTuple):
    fingerprint: str
    changes: list[str] | None
    """None if these rules were in force already."""
    forecast: Forecast | None = None

    def preview(self) -> list[str]:
        return [*(self.changes or ["No rule changes."]), *(self.forecast.lines() if self.forecast else ())]

    def outlook(self) -> list[str]:
        return self.forecast.differences() if self.forecast else []


@dataclass(frozen=True, kw_only=True)
class AdoptRules(Command[Adopted]):
    """Put this config's rules in force, and show what that does to the next 30 days."""

    words = "rules adopt"
    guarded_as = (Guarded.ADOPT_RULES,)
    reason_is_optional = shows_progress = True

    dry_run: DryRunField = False

    def preview(self, installation: BaseInstallation) -> list[str]:
        return self._trial(installation, RunControl()).preview()

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Adopted:
        from engine.anniversary.rules.adoption import adopt

        book = book_of(installation)
        # A request for approval has the forecast in its preview.
        if not self.dry_run and (Guarded.ADOPT_RULES in actor.held or installation.db.footprint):
            return Adopted(book.rules.fingerprint, adopt(book, actor))
        trial = self._trial(installation, control)
        return trial if self.dry_run else trial._replace(changes=adopt(book, actor))

    def outlook(self, installation: BaseInstallation, control: RunControl) -> list[str]:
        return self._trial(installation, control).outlook()

    def for_an_approver(self, installation: BaseInstallation, control: RunControl) -> tuple[list[str], list[str]]:
        trial = self._trial(installation, control)
        return trial.preview(), trial.outlook()

    def summary(self, result: Adopted) -> str:
        state = "are already" if result.changes is None else "would be" if self.dry_run else "are now"
        said = "\n  ".join([f"Rules {result.fingerprint} {state} in force.", *(result.changes or ())])
        return "\n".join([said, *(result.forecast.lines() if result.forecast else ())])

    def _trial(self, installation: BaseInstallation, control: RunControl) -> Adopted:
        from engine.anniversary.rules.adoption import rules_status
        from engine.anniversary.rules.forecast import forecast

        book = book_of(installation)
        found = rules_status(book)
        changes = None if found.fingerprint == found.in_force else found.differences
        return Adopted(found.fingerprint, changes, forecast(book, control))
