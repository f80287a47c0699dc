"""A policy's timeline in words: its events, payments, receipts, services and endorsements, a line for each."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from textual.content import Content

from engine.anniversary.policies.lookup import EventDetail, PolicyHistory, TimelineNote
from screens.anniversary import details
from screens.literal import MUTED, joined, labelled, lines, plain, state

_ENTRY_NAMES = {"paid": "payment", "confirmed": "correction", "served": "service", "endorsed": "endorsement"}


@dataclass(frozen=True, slots=True)
class Moment:
    """One line of a timeline."""

    key: Hashable
    happening: EventDetail | TimelineNote

    @property
    def day(self) -> date:
        return self.happening.effective_date

    @property
    def event(self) -> EventDetail | None:
        return self.happening if isinstance(self.happening, EventDetail) else None

    @property
    def what(self) -> str:
        return self.event.title if self.event else _ENTRY_NAMES.get(self.happening.kind, self.happening.kind)

    @property
    def how(self) -> Content:
        return _of_event(self.happening) if isinstance(self.happening, EventDetail) else _of_entry(self.happening)

    def in_full(self) -> Content:
        if self.event:
            return details.event(self.event)
        figures = (labelled(name.replace("_", " "), value) for name, value in self.happening.detail.items())
        title = plain(f"{self.what.capitalize()} on {self.day}", "bold")
        return lines([title, "", *(line for line in figures if line.plain)])


def moments_of(history: PolicyHistory) -> list[Moment]:
    """Newest first. Each has a key of its own, even if a day has two that are alike."""
    moments, seen = [], Counter[Hashable]()
    for each in history.timeline:
        alike = each.effective_date, each.kind
        seen[alike] += 1
        moments.append(Moment((alike, seen[alike]), each))
    return moments[::-1]


def _of_event(event: EventDetail) -> Content:
    match event.detail:
        case {"cause": cause, "released": released}:
            return joined(state(event.state), f"cause {cause}", labelled("released", Decimal(released)), between="  ")
        case {"continuous": continuous}:
            how = "with continuous cover" if continuous else "under a new contract"
            return joined(state(event.state), how, between="  ")
    ends_of_grace = (step.result.get("grace_ended") for step in event.steps if isinstance(step.result, dict))
    grace = labelled("grace ended", next(filter(None, ends_of_grace), None))
    return joined(state(event.state), event.note, grace, plain(event.why, MUTED), between="  ")


def _of_entry(entry: TimelineNote) -> Content:
    match entry.kind, entry.detail:
        case "paid", {"paid_to": paid_to, "was": was, "source": source}:
            paid = f"paid to {paid_to}" if paid_to else "all is paid"
            return joined(paid, labelled("was", was), plain(source, MUTED), between="  ")
        case "served", {"notice_of": notice}:
            return plain(f"of the notice of {notice}")
        case "receipt", {"id": receipt_id, "taken_on": taken_on, **amounts}:
            ((kind, amount),) = amounts.items()
            taken = f"taken on {taken_on}" if taken_on else "not yet taken"
            return joined(joined(kind, amount, between=" "), taken, plain(receipt_id, MUTED), between="  ")
    changes = entry.detail.items()
    return joined(
        *(labelled(name.replace("_", " "), "blank" if value in (None, "") else value) for name, value in changes),
        between="  ",
    )
