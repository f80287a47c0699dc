"""Checks each policy's records against each other: what was done, what was posted, and what was announced.

Every table is read once, in the order of the policies, so the cost is linear whatever a planner would have thought.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from engine import archive, jsontext
from engine.anniversary.book import Book
from engine.anniversary.event import EventKind, EventState
from engine.anniversary.history.records import EventRow, FlagRow, select_events
from engine.anniversary.ledger import reversal
from engine.anniversary.ledger.postings import JournalEntry, entries_for_message, prefix_of
from engine.anniversary.policy import LIVE, PolicyState
from engine.anniversary.runs.execution.outputs import COMPLETED
from engine.anniversary.tables import events, flags, holder_names, journal, policies, receipts
from engine.archive import ArchiveFile
from engine.audit import audit
from engine.messaging import archived
from engine.messaging.outbox import MESSAGE_COLUMNS, Message, outbox
from engine.money import currency
from engine.scheduler.attention import Finding
from engine.store.bulk import Query, stream
from engine.tabular.spool import Spool

_FIGURES = ("reserve", "bonus_added", "benefit", "withheld")
_FIGURE_OF_ENTRY = {"bonus": "bonus_cost", "release": "released", "benefit": "benefit", "withholding": "withheld"}


class _Policy(NamedTuple):
    policy_id: str
    status: str
    contract: int
    currency: str
    reserve: int | None
    given_reserve: int | None


class _Receipt(NamedTuple):
    policy_id: str
    receipt_id: str
    received_on: date
    taken_on: date | None


@dataclass(slots=True)
class _Records:
    """All that is stored about one policy."""

    policies: list[_Policy] = field(default_factory=list)
    events: list[EventRow] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    entries: list[JournalEntry] = field(default_factory=list)
    flags: list[FlagRow] = field(default_factory=list)
    receipts: list[_Receipt] = field(default_factory=list)


def histories_agree(book: Book, connection: Connection) -> Iterator[Finding]:
    """An archive file that cannot be read has a finding of its own, and its dates' messages go unchecked."""
    unreadable = []
    with closing(Spool[Message]()) as moved:
        for file in archive.files_of(connection, archived.KIND):
            try:
                messages = map(archived.message_in, file.lines())
            except archive.Unreadable:
                unreadable.append(file)
                continue
            for message in messages:
                if message.policy_id is not None:
                    moved.add(f"{message.policy_id}\x01{message.key}", 0, message)
        yield from _compared(connection, iter(moved), unreadable)


def _compared(connection: Connection, moved: Iterator[Message], unreadable: Sequence[ArchiveFile]) -> Iterator[Finding]:
    def read(name: str, make: Callable[[Any], Any], query: Query, key: ColumnElement[str]) -> Iterator[tuple[str, Any]]:
        return ((name, make(row)) for row in stream(connection, query.where(key.is_not(None)).order_by(key)))

    streams = (
        read("policies", _Policy._make, select(*policies.c[_Policy._fields]), policies.c.policy_id),
        read("events", EventRow._make, select_events(), events.c.policy_id),
        read("messages", Message._make, select(*outbox.c[MESSAGE_COLUMNS]), outbox.c.policy_id),
        (("messages", each) for each in moved),
        read("entries", JournalEntry._make, select(journal), journal.c.policy_id),
        read("flags", FlagRow._make, select(flags), flags.c.policy_id),
        read("receipts", _Receipt._make, select(*receipts.c[_Receipt._fields]), receipts.c.policy_id),
    )
    merged = heapq.merge(*streams, key=lambda each: str(each[1].policy_id))
    for policy_id, theirs in groupby(merged, lambda each: each[1].policy_id):
        records = _Records()
        for name, record in theirs:
            getattr(records, name).append(record)
        if not records.policies:
            yield Finding("policies kept", policy_id, "it has records, and is not in the book")
            continue
        yield from _states(records.policies[0], records.events)
        if records.events or records.messages or records.entries or records.receipts:
            known = _outside(records, unreadable) if unreadable else records
            said = {each.key: each.data for each in known.messages if _has_entries(each.topic)}
            yield from _announced(known)
            yield from _posted_as_announced(known.entries, said)
            yield from _stored_as_announced(known, said)
            yield from _posted_as_stored(records)
            yield from _receipts_taken(records)


def _outside(records: _Records, files: Sequence[ArchiveFile]) -> _Records:
    """The records whose dates none of these files covers."""

    def kept(rows: list[Any]) -> list[Any]:
        return [row for row in rows if not any(each.first_day <= row.effective_date <= each.last_day for each in files)]

    return _Records(
        events=kept(records.events), messages=kept(records.messages), entries=kept(records.entries), flags=records.flags
    )


def policies_are_kept(book: Book, connection: Connection) -> Iterator[Finding]:
    """Checks that the book holds as many policies and receipts as its loads added.

    Vade deletes neither, so this covers even those that have no history.
    """
    for action, table in (("policy import", policies), ("policy receipts", receipts)):
        details = connection.scalars(select(audit.c.detail).where(audit.c.action == action))
        loaded = sum(jsontext.loads(detail)["new"] for detail in details)
        if (count := connection.execute(select(func.count()).select_from(table)).scalar_one()) != loaded:
            yield Finding(
                f"{table.name} kept", "the book", f"it has {count:,} {table.name}, and its imports added {loaded:,}"
            )
            kept = select(policies.c.policy_id).where(policies.c.policy_id == holder_names.c.policy_id)
            gone = select(holder_names.c.policy_id).where(~kept.exists()).distinct()
            for (policy_id,) in stream(connection, gone) if table is policies else ():
                yield Finding("policies kept", policy_id, "it was imported, and is not in the book")


def _has_entries(topic: str) -> bool:
    return topic in (COMPLETED, reversal.TOPIC) or topic.startswith("policy.")


def _states(policy: _Policy, history: list[EventRow]) -> Iterator[Finding]:
    """Checks that each done event starts from what the one before it left, and that the last one left the policy."""
    of_contract = (each for each in history if each.state == EventState.DONE and each.contract == policy.contract)
    done = sorted((each for each in of_contract if each.is_reversible), key=lambda each: each.order)
    for earlier, later in pairwise(done):
        start = PolicyState.from_json(later.state_before or "{}")
        if start.status != earlier.policy_status or _reserve_left(earlier) not in (None, start.reserve):
            yield Finding("histories follow", later.key_prefix, "it does not start from what the event before it left")
    if done and policy.status != done[-1].policy_status:
        problem = f"it is {policy.status}, and its history makes it {done[-1].policy_status}"
        yield Finding("statuses tie", policy.policy_id, problem)
    if done and (left := _reserve_left(done[-1])) not in (None, policy.reserve):
        held, wanted = map(currency(policy.currency).from_minor_or_none, (policy.reserve, left))
        yield Finding(
            "reserves tie", policy.policy_id, f"the policy holds {held}, its last event left {wanted} {policy.currency}"
        )
    # The former system may have handed over an ended policy with a balance.
    if policy.status not in LIVE and policy.reserve and (done or policy.given_reserve is None):
        yield Finding("reserves tie", policy.policy_id, f"it is {policy.status}, and still holds a reserve")


def _reserve_left(event: EventRow) -> int | None:
    if event.reserve is None:
        return None if event.kind == EventKind.TERMINATED else PolicyState.from_json(event.state_before or "{}").reserve
    return event.reserve + (event.bonus_cost or 0) - (event.released or 0)


def _announced(records: _Records) -> Iterator[Finding]:
    expected = Counter[str]()
    for each in records.events:
        expected[each.key_prefix] += each.messages + (each.state == EventState.REVERSED)
    found = Counter(prefix_of(message.key) for message in records.messages)
    for prefix in sorted(expected.keys() | found.keys()):
        if found[prefix] != expected[prefix]:
            problem = f"it has {found[prefix]} of its {expected[prefix]} messages in the outbox"
            yield Finding("outbox complete", prefix, problem)


def _posted_as_announced(entries: list[JournalEntry], said: dict[str, dict[str, Any]]) -> Iterator[Finding]:
    announced = {entry["key"]: entry for data in said.values() for entry in data.get("entries", ())}
    for entry in sorted(entries):
        key, posted = entry.key, entries_for_message([entry], currency(entry.currency))
        if (as_announced := announced.pop(key, None)) is None:
            yield Finding("entries match", key, "it is in the journal, and no message announced it")
        elif jsontext.dumps(posted[0]) != jsontext.dumps(as_announced):
            yield Finding("entries match", key, "it differs from the entry that was announced")
    for key in announced:
        yield Finding("entries match", str(key), "it was announced, and is not in the journal")


def _stored_as_announced(records: _Records, said: dict[str, dict[str, Any]]) -> Iterator[Finding]:
    completed = {prefix_of(key): data for key, data in said.items() if key.rsplit(":", 2)[1] == "completed"}
    raised = defaultdict(set)
    for flag in records.flags:
        raised[flag.effective_date, flag.kind, flag.revision].add(flag.flag)
    for each in records.events:
        if each.reserve is not None and (data := completed.get(each.key_prefix)):
            amount = currency(each.currency).from_minor
            differing = [name for name in _FIGURES if data[name] != f"{amount(getattr(each, name) or 0):f}"]
            if set(data["flags"]) != raised[each.effective_date, each.kind, each.revision]:
                differing.append("flags")
            if differing:
                yield Finding("figures match", each.key_prefix, f"not as announced: {', '.join(differing)}")


def _posted_as_stored(records: _Records) -> Iterator[Finding]:
    """Checks that a done event posted its bonus, release and benefit once, and that any other nets to nothing."""
    debits, net = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for entry in records.entries:
        debits[prefix_of(entry.key), entry.kind] += abs(entry.amount)
        net[prefix_of(entry.key), entry.account] += entry.amount
        net[prefix_of(entry.key), entry.other_account] -= entry.amount
    done = [each for each in records.events if each.state == EventState.DONE and each.kind != EventKind.REINSTATED]
    for each in done:
        if any(
            debits[each.key_prefix, kind] != abs(getattr(each, name) or 0) for kind, name in _FIGURE_OF_ENTRY.items()
        ):
            yield Finding("entries match", each.key_prefix, "its entries differ from its stored figures")
    prefixes = {each.key_prefix for each in done}
    for (prefix, account), amount in net.items():
        if amount and prefix not in prefixes:
            yield Finding("none doubled", prefix, f"{account} has postings that no done event accounts for")


def _receipts_taken(records: _Records) -> Iterator[Finding]:
    days = {
        each.effective_date
        for each in records.events
        if (each.kind, each.state) == (EventKind.ANNIVERSARY, EventState.DONE)
    }
    for each in records.receipts:
        if each.taken_on and (each.taken_on not in days or each.taken_on <= each.received_on):
            yield Finding("receipts taken", each.receipt_id, f"no anniversary of {each.taken_on} can have taken it")
