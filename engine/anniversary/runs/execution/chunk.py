"""The unit of work: read some hundreds of policies, run their chains with no transaction open, then commit."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import date
from enum import Enum, auto

from engine.anniversary.book import Book, BookState, read_state
from engine.anniversary.event import ARREARS_KINDS, EventKind, Obstacle
from engine.anniversary.policies.contradictions import ContradictionKind
from engine.anniversary.policy import PolicyRow, PolicyState
from engine.anniversary.runs.execution.cases import Case, read_cases
from engine.anniversary.runs.execution.chain import next_occasion, run_chains, waiting_for
from engine.anniversary.runs.execution.commit import commit
from engine.anniversary.runs.execution.custom_steps import Breakdown, StepWatch
from engine.anniversary.runs.execution.due import occasion_on
from engine.anniversary.runs.execution.projection import projected
from engine.anniversary.runs.outcome import Outcome, OutcomeSummary, PolicyOutcome
from engine.anniversary.runs.tally import Tally
from engine.anniversary.steps.table_reads import ValueKey
from engine.anniversary.steps.work import Occasion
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
    """What a task does with an event that would give notice, lapse its policy or make it paid-up."""

    NOT_JUDGED = auto()
    """It is put off until all of its date's lapses have been counted."""
    JUDGED = auto()
    """It is held if its date and jurisdiction are in the task's `lapse_holds`, and goes through otherwise."""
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
    lapse_holds: Mapping[tuple[date, str], str] = field(default_factory=dict)
    """Why lapses are held, by date and jurisdiction, once they have been judged."""
    status_is_settled: bool = False
    """Whether an operator has said when these policies end, so that a file's word on that holds nothing."""
    must_match_preview: bool = False
    """Whether to hold events that would be done, unless `previewed` has the same checksum for their policy."""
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
    dates_to_judge: set[date] = field(default_factory=set)
    """The dates of the notices and lapses for which policies were put off."""
    locked: list[str] = field(default_factory=list)
    taken: list[str] = field(default_factory=list)
    """The policies that another engine or run is working on."""
    checksums: dict[str, int] = field(default_factory=dict)
    carried: dict[str, PolicyState] = field(default_factory=dict)
    outcomes: list[Outcome] = field(default_factory=list)
    briefs: list[OutcomeSummary] = field(default_factory=list)
    stand_ins: set[ValueKey] = field(default_factory=set)
    """The values that a dry run of the future took for those of later days."""


def process(book: Book, task: ChunkTask, watch: StepWatch) -> ChunkReport:
    with holding(book.db.locks, task.claim) if task.claim else nullcontext(True) as mine:
        return _process(book, task, watch) if mine else ChunkReport(taken=list(task.policy_ids))


def _process(book: Book, task: ChunkTask, watch: StepWatch) -> ChunkReport:
    report, ids = ChunkReport(), task.policy_ids
    for _ in range(_RESTARTS):
        with book.db.reading() as connection:
            tables = book.tables(state := read_state(connection))
            cases = read_cases(book.rules, connection, state, ids, task.carried, tables.exact)
        found = work_out(book, state, cases, task, report, watch)
        tables.raise_any_outage()
        if task.dry_run:
            return _dry_run_report(task.day, task.dry_run, found, report)
        committed = commit(book, state, found, lock=not task.give_up)
        for each in committed.written:
            report.tally.add(each)
        report.locked += committed.locked
        if not (ids := committed.changed):
            break
    report.locked += ids  # they keep changing under us, which is as good as locked
    return report


def work_out(
    book: Book, state: BookState, cases: Sequence[Case], task: ChunkTask, report: ChunkReport, watch: StepWatch
) -> list[PolicyOutcome]:
    """Runs what each policy is due on the task's date, in rounds: nearly all have one event, and a few have more."""
    cases = [_for_task(book, state, case, task, watch) for case in cases]
    outcomes: list[list[Outcome]] = [[] for _ in cases]
    courses = (_course(book, state, case, task, theirs) for case, theirs in zip(cases, outcomes, strict=True))
    waiting = [(course, wanted) for course in courses if (wanted := next(course))]
    while waiting:
        ran = run_chains(book.rules, state, [wanted for _, wanted in waiting], watch)
        waiting = [
            (course, wanted) for (course, _), each in zip(waiting, ran, strict=True) if (wanted := course.send(each))
        ]
    found = (
        _policy_outcome(book, case.row, theirs, task, report) for case, theirs in zip(cases, outcomes, strict=True)
    )
    return [each for each in found if each]


def _for_task(book: Book, state: BookState, case: Case, task: ChunkTask, watch: StepWatch) -> Case:
    if task.status_is_settled:
        case = case._replace(holds=[each for each in case.holds if each.kind != ContradictionKind.STATUS])
    if task.breakdowns:
        case = case._replace(breakdown=task.breakdowns.get(case.row.policy_id))
    if task.dry_run and task.day > (today := task.dry_run.todays[case.row.jurisdiction]):
        case = case._replace(tables=book.tables(state).latest)
        case = projected(book.rules, state, case, task.day, today, task.dry_run.first, watch)
    return case


def _policy_outcome(
    book: Book, row: PolicyRow, outcomes: list[Outcome], task: ChunkTask, report: ChunkReport
) -> PolicyOutcome | None:
    after, arrears_dates = None, []
    for each in outcomes:
        after = each.policy_state or after
        if each.event.arrears:
            arrears_dates.append(each.event.effective_date)
    found = PolicyOutcome(row.policy_id, row.version, outcomes, after)
    if task.give_up:
        return found.stopped("locked by another job", Obstacle.LOCK) if outcomes else None
    if arrears_dates and task.lapses is Lapses.NOT_JUDGED:
        report.put_off.append(row.policy_id)
        report.dates_to_judge.update(arrears_dates)
        return None
    if after and task.must_match_preview and task.previewed.get(row.policy_id) != found.checksum():
        return found.stopped("it changed after the preview", Obstacle.CHANGED)
    if not after and not task.dry_run and (dated := book.rules.with_dates(row).state) != row.state:
        return found._replace(policy_state=dated)  # another application has changed its `paid_to`
    return found if outcomes else None


def _course(
    book: Book, state: BookState, case: Case, task: ChunkTask, outcomes: list[Outcome]
) -> Generator[tuple[Case, Occasion] | None, Outcome, None]:
    """Yields each event that a policy is due, is sent its outcome, and adds that to `outcomes`. It ends with None.

    An anniversary first does any notice or lapse that is owed.
    """
    rules = book.rules
    while due := occasion_on(rules, case.row, case.history, task.day):
        first = next_occasion(rules, case.row)
        assert first
        in_turn = first.day == task.day or (due.kind is EventKind.ANNIVERSARY and first.kind in ARREARS_KINDS)
        if in_turn and not _is_left_to_operator(case, first, task):
            outcomes.append(outcome := _judged((yield case, first), task))
            if after := outcome.policy_state:
                if first.kind is EventKind.ANNIVERSARY and after.arrears_date != task.day:
                    break
                case = case.in_state(after)
                continue
        if (first.kind, first.day) != (due.kind, due.day) and not _is_left_to_operator(case, due, task):
            outcomes.append(waiting_for(rules, state, case, due, first))
        break
    yield None


def _is_left_to_operator(case: Case, occasion: Occasion, task: ChunkTask) -> bool:
    return task.automatic and case.awaits_operator(occasion)


def _judged(outcome: Outcome, task: ChunkTask) -> Outcome:
    event = outcome.event
    if task.lapse_holds and event.arrears and (why := task.lapse_holds.get((event.effective_date, event.jurisdiction))):
        return outcome.stopped(why, Obstacle.MASS_LAPSE)
    return outcome


def _dry_run_report(day: date, dry_run: DryRun, found: list[PolicyOutcome], report: ChunkReport) -> ChunkReport:
    for each in found:
        report.tally.add(each)
        report.checksums[each.policy_id] = each.checksum()
        # Only what a later day of the range could ask about, so that memory follows one day's work.
        if (state := each.policy_state) and day < dry_run.last:
            in_arrears = any(outcome.event.arrears for outcome in each.outcomes)
            if in_arrears or min(state.next_date or dry_run.last, state.arrears_date or date.max) <= dry_run.last:
                report.carried[each.policy_id] = state
    outcomes = [outcome for each in found for outcome in each.outcomes]
    report.stand_ins = {
        ValueKey(table, name, found.day)
        for outcome in outcomes
        for (table, name, wanted), found in (outcome.reads or {}).items()
        if found.day != wanted
    }
    report.outcomes = outcomes if dry_run.keep_outcomes else []
    report.briefs = [outcome.brief() for outcome in outcomes] if dry_run.keep_briefs else []
    return report
