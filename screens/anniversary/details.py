"""One event in full: its steps, its journal and its letter."""

from collections.abc import Sequence

from textual.content import Content

from engine.anniversary.ledger.postings import AccountTotal
from engine.anniversary.policies.lookup import EventDetail
from engine.anniversary.runs.queries.grid import Mark
from screens.literal import BAD, GOOD, MUTED, columns, fitted, heading, joined, labelled, lines, plain, state

MARKS = {
    Mark.DONE: plain("✓", GOOD),
    Mark.NOTHING_TO_DO: plain("–", MUTED),
    Mark.FAILED: plain("✗", f"bold {BAD}"),
    Mark.NOT_REACHED: plain("·", MUTED),
    Mark.ABSENT: Content(),
}


def kind_name(kind: str) -> str:
    """An event's kind, as it is written in a sentence."""
    return kind.replace("_", "-")


def accounts(totals: Sequence[AccountTotal]) -> list[Content]:
    return columns(
        [(each.account, each.currency, each.debit, each.credit) for each in totals], ("account", "", "debit", "credit")
    )


def event(view: EventDetail, *, letter_first: bool = False) -> Content:
    name = joined(kind_name(view.kind).capitalize(), view.number, between=" ")
    title = joined(
        plain(f"{name} on {view.effective_date}", "bold"),
        labelled("revision", view.revision),
        state(view.state),
        view.note,
        between="  ",
    )
    figures = [joined(fitted(MARKS[step.mark], 2), fitted(plain(step.name), 12), step.figures) for step in view.steps]
    steps = [heading("Steps"), *figures] if figures else []
    postings = [
        (
            line.key.split(":", line.key.count(":") - 1)[-1],
            line.posting_date,
            line.account,
            line.debit or None,
            line.credit or None,
        )
        for line in view.journal
    ]
    journal = (
        [heading("Journal"), *columns(postings, ("entry", "posted", "account", "debit", "credit"))] if postings else []
    )
    letter = []
    if view.letter:
        letter = [
            heading("Letter"),
            plain(view.letter["subject"], "bold"),
            *map(plain, view.letter["body"].rstrip().split("\n")),
        ]
    sections = (letter, journal, steps) if letter_first else (steps, journal, letter)
    return lines(
        [
            title,
            *([plain(view.why, MUTED)] if view.why else []),
            *(line for section in sections if section for line in ("", *section)),
        ]
    )
