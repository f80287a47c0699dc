"""Adding up a run."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date

from engine.anniversary.event import EventKind, EventState
from engine.anniversary.ledger.postings import AccountTotal, AccountTotals
from engine.anniversary.runs.outcome import PolicyOutcome
from engine.command import fields_of
from engine.progress import Figures

CAUSES_SHOWN = 20


@dataclass(frozen=True, slots=True)
class FailureCause:
    effective_date: date
    state: str
    obstacle: str | None
    step: str | None
    error: str
    policies: int


@dataclass(frozen=True, slots=True)
class RunSummary:
    first_date: date
    last_date: date
    dry_run: bool
    due: int
    done: int
    already_done: int
    failed: int
    waiting: int
    held: int
    notices: int
    lapsed: int
    paid_up: int
    matured: int
    expired: int
    accounts: list[AccountTotal]
    causes: list[FailureCause]
    digest: str | None
    notes: list[str]
    stopped: str | None
    """Why the run ended early."""
    seconds: float
    launchable: bool = True
    """Whether these dates could be run now, which is false for a dry run of the future."""

    @property
    def needs_attention(self) -> bool:
        return bool(self.failed or self.waiting or self.held or self.stopped)


@dataclass(slots=True)
class Tally:
    states: Counter[str] = field(default_factory=Counter)
    endings: Counter[str | None] = field(default_factory=Counter)
    causes: Counter[tuple[date, str, str | None, str | None, str]] = field(default_factory=Counter)
    totals: AccountTotals = field(default_factory=AccountTotals)
    already_done: int = 0
    not_reached: int = 0

    def add(self, policy: PolicyOutcome) -> None:
        """Counts a policy once: under the state of its first event that is not done, or else as done."""
        state = str(EventState.DONE)
        for outcome in reversed(policy.outcomes):
            row = outcome.event
            if row.error is not None:
                state = row.state
                self.causes[row.effective_date, row.state, row.obstacle, row.step, row.error] += 1
                continue
            self.totals.add(outcome.entries)
            if row.arrears or row.kind == EventKind.PAID_UP:
                self.endings[row.arrears or row.kind] += 1
            if row.policy_status in ("matured", "expired"):
                self.endings[row.policy_status] += 1
        if policy.outcomes:
            self.states[state] += 1

    def merge(self, other: "Tally") -> None:
        self.states.update(other.states)
        self.endings.update(other.endings)
        self.causes.update(other.causes)
        self.totals.merge(other.totals)
        self.already_done += other.already_done
        self.not_reached += other.not_reached

    def figures(self, due: int | None = None) -> Figures:
        """What the history of runs keeps. While a date is being run, `due` is how many it found to do."""
        found = self.summary(date.min, date.min, [], 0.0, None)
        counts = {name: value for name, value in fields_of(found).items() if type(value) is int}
        return Figures(counts | ({} if due is None else {"due": due + self.already_done}), found.accounts)

    def summary(
        self, first: date, last: date, notes: list[str], seconds: float, digest: str | None, stopped: str | None = None
    ) -> RunSummary:
        return RunSummary(
            first_date=first,
            last_date=last,
            dry_run=digest is not None,
            due=self.states.total() + self.already_done + self.not_reached,
            done=self.states[EventState.DONE],
            already_done=self.already_done,
            failed=self.states[EventState.FAILED],
            waiting=self.states[EventState.WAITING],
            held=self.states[EventState.HELD],
            notices=self.endings["notice"],
            lapsed=self.endings["lapsed"],
            paid_up=self.endings["paid_up"],
            matured=self.endings["matured"],
            expired=self.endings["expired"],
            accounts=self.totals.by_account(),
            causes=[
                FailureCause(effective_date=day, state=state, obstacle=obstacle, step=step, error=error, policies=count)
                for (day, state, obstacle, step, error), count in self.causes.most_common(CAUSES_SHOWN)
            ],
            digest=digest,
            notes=notes,
            stopped=stopped,
            seconds=round(seconds, 3),
        )
