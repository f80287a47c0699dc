"""The unit of work: read some hundreds of policies, run their chains with no transaction open, then commit."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import date
from enum import Enum, auto

from engine.anniversary.book import Book, BookState, read_state
from engine.anniversary.policy import PolicyState
from engine.anniversary.runs.execution.cases import Case, read_cases
from engine.anniversary.runs.execution.chain import run_chain
from engine.anniversary.runs.execution.commit import commit
from engine.anniversary.runs.execution.custom_steps import Breakdown, StepWatch
from engine.anniversary.runs.execution.due import within_term
from engine.anniversary.runs.outcome import Outcome, OutcomeSummary
from engine.anniversary.runs.tally import Tally
from engine.anniversary.tables import AnniversaryState, Obstacle
from engine.calendars.months import add_months
from engine.store.locks import holding

CHUNK_POLICIES = 500
_RESTARTS = 5


@dataclass(frozen=True, slots=True)
class DryRun:
    """The settings that make a task a dry run: its range of dates, today's dates, and what to keep."""

    first: date
    last: date
    todays: Mapping[str, date]
    keep_outcomes: bool
    keep_briefs: bool


class Lapses(Enum):
    """What a task does with an anniversary that would lapse its policy or make it paid-up."""

    NOT_JUDGED = auto()
    """It is put off until all of the date's lapses have been counted."""
    JUDGED = auto()
    """It is held if its jurisdiction is in the task's `lapse_holds`, and goes through otherwise."""
    ALLOWED = auto()
    """It goes through however many there are, because an operator has said so."""


@dataclass(frozen=True, slots=True)
class ChunkTask:
    """The policies that a worker is to run on one date, and how it is to treat them."""

    day: date
    policy_ids: Sequence[str] = ()
    automatic: bool = False
    """Whether this is the engine's own run, which leaves what is failed, held or reversed to an operator."""
    lapses: Lapses = Lapses.NOT_JUDGED
    lapse_holds: Mapping[str, str] = field(default_factory=dict)
    """Why lapses are held, by jurisdiction, once they have been judged."""
    must_match_preview: bool = False
    """Whether to hold an anniversary that would be done, unless `previewed` has the same checksum for its policy."""
    previewed: Mapping[str, int] = field(default_factory=dict)
    dry_run: DryRun | None = None
    carried: Mapping[str, PolicyState] = field(default_factory=dict)
    """The states in which a dry run's earlier dates left these policies, which take the place of the stored ones."""
    claim: str | None = None
    """The lock that tells other engines and runs to leave this chunk alone.

    It saves work; the versions keep it right.
    """
    give_up: bool = False
    """Whether to note these policies as waiting, because another job has kept them locked."""
    breakdowns: Mapping[str, Breakdown] = field(default_factory=dict)
    """The custom step that has already hung or crashed for a policy, by policy id."""


@dataclass(slots=True)
class ChunkReport:
    tally: Tally = field(default_factory=Tally)
    put_off: list[str] = field(default_factory=list)
    locked: list[str] = field(default_factory=list)
    taken: list[str] = field(default_factory=list)
    """The policies that another engine or run is working on."""
    checksums: dict[str, int] = field(default_factory=dict)
    carried: dict[str, PolicyState] = field(default_factory=dict)
    outcomes: list[Outcome] = field(default_factory=list)
    briefs: list[OutcomeSummary] = field(default_factory=list)


def process(book: Book, task: ChunkTask, watch: StepWatch) -> ChunkReport:
    with holding(book.db.locks, task.claim) if task.claim else nullcontext(True) as mine:
        return _process(book, task, watch) if mine else ChunkReport(taken=list(task.policy_ids))


def _process(book: Book, task: ChunkTask, watch: StepWatch) -> ChunkReport:
    report, ids = ChunkReport(), task.policy_ids
    for _ in range(_RESTARTS):
        since = min([task.day, *task.dry_run.todays.values()]) if task.dry_run else task.day
        with book.db.reading() as connection:
            state, cases = read_state(connection), read_cases(connection, ids, since, task.carried)
        if task.breakdowns:
            cases = [case._replace(breakdown=task.breakdowns.get(case.row.policy_id)) for case in cases]
        outcomes = [outcome for case in cases if (outcome := _outcome(book, state, case, task, report, watch))]
        if task.dry_run:
            return _dry_run_report(task.dry_run, outcomes, report)
        committed = commit(book, task.day, state, outcomes, lock=not task.give_up)
        for outcome in committed.written:
            report.tally.add(outcome)
        report.locked += committed.locked
        if not (ids := committed.changed):
            break
    report.locked += ids  # they keep changing under us, which is as good as locked
    return report


def _outcome(
    book: Book, state: BookState, case: Case, task: ChunkTask, report: ChunkReport, watch: StepWatch
) -> Outcome | None:
    number = book.rules.schedule(case.row).number_on(task.day)
    if task.dry_run and number:
        case = _projected(book, state, case, number, task.dry_run, watch)
    row = case.row
    if number is None or number < row.next_number or row.next_date is None:
        return None  # someone else has done it, or ended the policy
    if number > row.next_number and not within_term(book, row.product, number, case.policy_on(task.day).term_years):
        return None
    if task.automatic and case.awaits_operator(number):
        return None
    outcome = run_chain(book.rules, state, case, number, task.day, watch)
    if task.give_up:
        return outcome.stopped(AnniversaryState.WAITING, "locked by another job", Obstacle.LOCK)
    if outcome.anniversary.arrears:
        if task.lapses is Lapses.NOT_JUDGED:
            report.put_off.append(row.policy_id)
            return None
        if task.lapses is Lapses.JUDGED and (why := task.lapse_holds.get(row.jurisdiction)):
            return outcome.stopped(AnniversaryState.HELD, why, Obstacle.MASS_LAPSE)
    if task.must_match_preview and outcome.policy_state and task.previewed.get(row.policy_id) != outcome.checksum():
        return outcome.stopped(AnniversaryState.HELD, "it changed after the preview", Obstacle.CHANGED)
    return outcome


def _projected(book: Book, state: BookState, case: Case, number: int, dry_run: DryRun, watch: StepWatch) -> Case:
    """Projects a policy forward to a future anniversary, for a dry run.

    It finds its premiums paid, and the anniversaries between today and the range done.
    """
    today, schedule = dry_run.todays[case.row.jurisdiction], book.rules.schedule(case.row)

    def paid_for(case: Case, number: int) -> Case:
        day, paid_to = schedule.effective_date(number), case.row.paid_to
        if paid_to is None or day <= today:
            return case
        nominal = add_months(schedule.issued, number * schedule.cycle_months)
        return case._replace(row=case.row._replace(paid_to=max(paid_to, nominal, day)))

    while case.row.next_date and case.row.next_number < number:
        earlier, day = case.row.next_number, schedule.effective_date(case.row.next_number)
        if not today < day < dry_run.first:
            break
        if not (
            policy_state := run_chain(book.rules, state, paid_for(case, earlier), earlier, day, watch).policy_state
        ):
            break
        case = case._replace(row=case.row.with_state(policy_state))
    return paid_for(case, number)


def _dry_run_report(dry_run: DryRun, outcomes: list[Outcome], report: ChunkReport) -> ChunkReport:
    for outcome in outcomes:
        policy_id, policy_state = outcome.anniversary.policy_id, outcome.policy_state
        report.tally.add(outcome)
        report.checksums[policy_id] = outcome.checksum()
        # Only what a later day of the range could ask about, so that memory follows one day's work.
        more_days = outcome.anniversary.effective_date < dry_run.last
        if policy_state and more_days and (policy_state.next_date or dry_run.last) <= dry_run.last:
            report.carried[policy_id] = policy_state
    report.outcomes = outcomes if dry_run.keep_outcomes else []
    report.briefs = [outcome.brief() for outcome in outcomes] if dry_run.keep_briefs else []
    return report
