"""How two revisions of one event differ: in what they were given, in their rules, and in what they came to."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

from engine.anniversary.book import Book
from engine.anniversary.event import RUN_KINDS
from engine.anniversary.ledger.postings import REVERSAL
from engine.anniversary.policies.lookup import EventDetail, PolicyHistory, in_words, policy_history
from engine.anniversary.rules.adoption import rule_changes
from engine.errors import Refusal

# These are shown in other ways, or differ without changing anything.
_NOT_COMPARED = "extra", "tables", "awaits", "revised", "paid_known_through"


class RevisionDifference(NamedTuple):
    what: str
    old: object
    new: object


class StepDifference(NamedTuple):
    step: str
    old: list[str]
    new: list[str]
    """Its working in each revision."""


@dataclass(frozen=True, slots=True)
class RevisionComparison:
    policy_id: str
    event: str
    effective_date: date
    old_revision: int
    new_revision: int
    inputs: list[RevisionDifference]
    rules: list[str]
    steps: list[StepDifference]
    journal: list[RevisionDifference]
    """What each posted to an account, with debits positive."""

    @property
    def title(self) -> str:
        return f"{self.event} on {self.effective_date}, revision {self.old_revision} and revision {self.new_revision}"


def revisions_of(history: PolicyHistory, event: EventDetail) -> list[EventDetail]:
    """Every revision of an event, oldest first. A new calendar may have moved an anniversary between them."""

    def identity(each: EventDetail) -> tuple[object, ...]:
        return each.kind, each.contract, each.number or each.effective_date

    same = (each for each in _of_runs(history) if identity(each) == identity(event))
    return sorted(same, key=lambda each: each.revision)


def compare_on(
    book: Book, policy_id: str, day: date, old: int | None = None, new: int | None = None
) -> RevisionComparison:
    """Compares revisions of a policy's event on a day. By default `new` is the latest, and `old` the one before it."""
    history = policy_history(book, policy_id)
    found = max(
        (revisions_of(history, each) for each in _of_runs(history) if each.effective_date == day), key=len, default=[]
    )
    by_number = {each.revision: each for each in found}
    new = new or max(by_number, default=0)
    old = old or max((number for number in by_number if number < new), default=0)
    if old not in by_number or new not in by_number:
        has = f"has only revision {', '.join(map(str, by_number))} of its event" if found else "has no event"
        raise Refusal("unknown_version", f"{policy_id} {has} on {day}. See `vade policy show`.", policy_id=policy_id)
    return compare(book, policy_id, by_number[old], by_number[new])


def compare(book: Book, policy_id: str, old: EventDetail, new: EventDetail) -> RevisionComparison:
    steps = [{step.name: step.lines for step in each.steps} for each in (old, new)]
    return RevisionComparison(
        policy_id=policy_id,
        event=f"{new.kind.replace('_', '-')} {new.number or ''}".strip(),
        effective_date=new.effective_date,
        old_revision=old.revision,
        new_revision=new.revision,
        inputs=list(_differences(_inputs(old), _inputs(new))),
        rules=rule_changes(book, old.rules, new.rules),
        steps=[StepDifference(name, was or [], now or []) for name, was, now in _differences(*steps)],
        journal=list(_differences(_posted(old), _posted(new))),
    )


def _of_runs(history: PolicyHistory) -> Iterator[EventDetail]:
    return (each for each in history.timeline if isinstance(each, EventDetail) and each.kind in RUN_KINDS)


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Any]:
    return (
        RevisionDifference(name, old.get(name), new.get(name))
        for name in {**old, **new}
        if old.get(name) != new.get(name)
    )


def _inputs(event: EventDetail) -> dict[str, object]:
    columns = {name: each for name, each in event.inputs.items() if name not in _NOT_COMPARED} | event.inputs["extra"]
    read = {str(each.key): each.value for each in event.values_read}
    written = {name: in_words(each) for name, each in columns.items() if each not in (None, "", [])}
    return {"effective_date": event.effective_date, **written, **read}


def _posted(event: EventDetail) -> dict[str, Decimal]:
    totals = defaultdict[str, Decimal](Decimal)
    for line in event.journal:
        if not line.key.rsplit(":", 2)[1].startswith(REVERSAL):
            totals[line.account] += line.debit - line.credit
    return totals
