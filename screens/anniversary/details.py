"""One event in full: its steps, its journal and its letter."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from textual.content import Content

from engine.anniversary.history.revisions import RevisionComparison
from engine.anniversary.ledger.postings import AccountTotal
from engine.anniversary.policies.lookup import EventDetail, StepView
from engine.anniversary.runs.queries.grid import DaySummary, Mark
from screens.literal import BAD, GOOD, MUTED, WARN, columns, fitted, heading, joined, labelled, lines, plain, state

MARKS = {
    Mark.DONE: plain("✓", GOOD),
    Mark.NOTHING_TO_DO: plain("–", MUTED),
    Mark.NOT_COMMITTED: plain("○", WARN),
    Mark.FAILED: plain("✗", f"bold {BAD}"),
    Mark.NOT_REACHED: plain("·", MUTED),
    Mark.ABSENT: Content(),
}


def kind_name(kind: str) -> str:
    """An event's kind, as it is written in a sentence."""
    return kind.replace("_", "-")


def counts(day: DaySummary) -> list[Content]:
    names = "done", "failed", "held", "waiting", "reversed", "pending"
    return [state(name, f"{count:,} {name}") for name in names if (count := getattr(day, name))]


def accounts(totals: Sequence[AccountTotal]) -> list[Content]:
    return columns(
        [(each.account, each.currency, each.debit, each.credit) for each in totals], ("account", "", "debit", "credit")
    )


def event(view: EventDetail, *, is_preview: bool = False) -> Content:
    """A preview has its letter first, and says of nothing that it has been done."""
    name = joined(kind_name(view.kind).capitalize(), view.number, between=" ")
    title = joined(
        plain(f"{name} on {view.effective_date}", "bold"),
        labelled("revision", view.revision),
        plain(f"○ would be {view.state}".replace("be failed", "fail"), WARN) if is_preview else state(view.state),
        view.note,
        between="  ",
    )
    steps = (
        [heading("Steps"), *(line for step in view.steps for line in _working(step, is_preview))] if view.steps else []
    )
    read = [(each.key.table, each.key.name, each.key.day, each.value) for each in view.values_read]
    values = [heading("Values read"), *columns(read)] if read else []
    journal = []
    for day, theirs in groupby(view.journal, lambda line: line.posting_date):
        postings = [
            (line.key.split(":", line.key.count(":") - 1)[-1], line.account, line.debit or None, line.credit or None)
            for line in theirs
        ]
        journal += [
            heading(f"Journal, {'to post' if is_preview else 'posted'} on {day}"),
            *columns(postings, ("entry", "account", "debit", "credit")),
        ]
    letter = []
    if view.letter_is_archived:
        letter = [heading("Letter"), plain("It has been archived. vade export outbox still has it.", MUTED)]
    if view.letter:
        letter = [
            heading("Letter"),
            plain(view.letter["subject"], "bold"),
            *map(plain, view.letter["body"].rstrip().split("\n")),
        ]
    sections = (letter, journal, steps, values) if is_preview else (steps, values, journal, letter)
    return lines(
        [
            title,
            *([plain(view.why, MUTED)] if view.why else []),
            *(line for section in sections if section for line in ("", *section)),
        ]
    )


def comparison(found: RevisionComparison) -> Content:
    """How two revisions of an event differ, from cause to effect."""
    old, new = f"r{found.old_revision}", f"r{found.new_revision}"
    steps = []
    for each in found.steps:
        steps.append(plain(each.step, "bold"))
        steps += [plain(f"  {old}  {line}", MUTED) for line in each.old if line not in each.new]
        steps += [plain(f"  {new}  {line}") for line in each.new if line not in each.old]
    sections: dict[str, Sequence[object]] = {
        "What it was given": columns(found.inputs, ("", old, new)),
        "Rules": found.rules,
        "Steps": steps,
        "Posted, with debits positive": columns(found.journal, ("account", old, new)),
    }
    shown = [line for title, section in sections.items() if section for line in ("", heading(title), *section)]
    same = [] if found.steps or found.journal else ["", "They come to the same figures."]
    return lines([plain(found.title.capitalize(), "bold"), *shown, *same])


def _working(step: StepView, is_preview: bool) -> Iterator[Content]:
    first, *rest = step.lines
    mark = Mark.NOT_COMMITTED if is_preview and step.mark is Mark.DONE else step.mark
    yield joined(fitted(MARKS[mark], 2), plain(step.name, "bold"), f" {first}")
    yield from (plain(f"    {line}", MUTED) for line in rest)
