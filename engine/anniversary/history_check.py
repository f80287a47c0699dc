"""Checks each policy's records against each other: what was done, what was posted, and what was announced.

Every table is read once, in the order of the policies, so the cost is linear whatever a planner would have thought.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, Row, Table, func, literal, select

from engine import jsontext
from engine.anniversary.book import Book
from engine.anniversary.ledger import reversal
from engine.anniversary.ledger.postings import (
    OUTSIDE_ANNIVERSARY,
    JournalLine,
    entries_for_message,
    key_prefix,
    prefix_of,
)
from engine.anniversary.policy import LIVE, PolicyStatus
from engine.anniversary.runs.execution.chain import TOPIC as COMPLETED
from engine.anniversary.tables import (
    AnniversaryState,
    anniversaries,
    flags,
    holder_names,
    journal,
    policies,
    policy_events,
)
from engine.audit import audit
from engine.messaging.outbox import outbox
from engine.money import currency
from engine.scheduler.attention import Finding
from engine.store.bulk import stream

Records = Sequence[Row[*tuple[Any, ...]]]

_FIGURES = ("reserve", "bonus_added", "benefit", "withheld")
_TOPICS_WITH_ENTRIES = (COMPLETED, reversal.TOPIC, "policy.terminated")
_READ: dict[Table, tuple[str, ...]] = {
    policies: ("status", "contract", "reserve", "given_reserve"),
    anniversaries: (
        "contract", "number", "revision", "effective_date", "state", "policy_status", "currency", "messages", *_FIGURES,
    ),
    policy_events: ("effective_date", "kind"),
    outbox: ("key", "topic", "payload"),
    journal: tuple(name for name in JournalLine._fields if name != "policy_id"),
    flags: ("effective_date", "revision", "flag"),
}  # fmt: skip


def histories_agree(book: Book, connection: Connection) -> Iterator[Finding]:
    streams = (
        stream(
            connection,
            select(table.c.policy_id, literal(table.name).label("source"), *table.c[columns])
            .where(table.c.policy_id.is_not(None))
            .order_by(table.c.policy_id),
        )
        for table, columns in _READ.items()
    )
    for policy_id, rows in groupby(heapq.merge(*streams, key=lambda row: row[0]), lambda row: row[0]):
        records = defaultdict(list)
        for row in rows:
            records[row[1]].append(row)
        if not records["policies"]:
            yield Finding("policies kept", policy_id, "it has records, and is not in the book")
            continue
        yield from _status(records["policies"][0], records["anniversaries"], records["policy_events"])
        if records["anniversaries"] or records["outbox"] or records["journal"] or records["policy_events"]:
            yield from _announced(policy_id, records["anniversaries"], records["policy_events"], records["outbox"])
            said = {
                each.key: jsontext.loads(each.payload)["data"]
                for each in records["outbox"]
                if each.topic in _TOPICS_WITH_ENTRIES
            }
            yield from _posted_as_announced(records["journal"], said)
            yield from _stored_as_announced(records["anniversaries"], records["flags"], said)


def policies_are_kept(book: Book, connection: Connection) -> Iterator[Finding]:
    """Checks that the book holds as many policies as its imports added.

    Vade deletes no policy, so this covers even those that have no history.
    """
    details = connection.scalars(select(audit.c.detail).where(audit.c.action == "policy import"))
    imported = sum(jsontext.loads(detail)["new"] for detail in details)
    if (count := connection.execute(select(func.count()).select_from(policies)).scalar_one()) != imported:
        yield Finding("policies kept", "the book", f"it has {count:,} policies, and its imports added {imported:,}")
        kept = select(policies.c.policy_id).where(policies.c.policy_id == holder_names.c.policy_id)
        for (policy_id,) in stream(connection, select(holder_names.c.policy_id).where(~kept.exists()).distinct()):
            yield Finding("policies kept", policy_id, "it was imported, and is not in the book")


def _status(policy: Row[*tuple[Any, ...]], its_anniversaries: Records, events: Records) -> Iterator[Finding]:
    done = [
        each for each in its_anniversaries if each.state == AnniversaryState.DONE and each.contract == policy.contract
    ]
    expected = max(done, key=lambda each: each.number).policy_status if done else None
    if any(event.kind == "terminated" for event in events):
        expected = PolicyStatus.TERMINATED
    if expected and policy.status != expected:
        yield Finding("statuses tie", policy.policy_id, f"it is {policy.status}, and its history makes it {expected}")
    # The former system may have handed over an ended policy with a balance.
    if policy.status not in LIVE and policy.reserve and (expected or policy.given_reserve is None):
        yield Finding("reserves tie", policy.policy_id, f"it is {policy.status}, and still holds a reserve")


def _announced(policy_id: str, its_anniversaries: Records, events: Records, messages: Records) -> Iterator[Finding]:
    expected = Counter(key_prefix(policy_id, event.effective_date, OUTSIDE_ANNIVERSARY) for event in events)
    for each in its_anniversaries:
        expected[key_prefix(policy_id, each.effective_date, each.revision)] += each.messages + (
            each.state == AnniversaryState.REVERSED
        )
    found = Counter(prefix_of(message.key) for message in messages)
    for prefix in sorted(expected.keys() | found.keys()):
        if found[prefix] != expected[prefix]:
            problem = f"it has {found[prefix]} of its {expected[prefix]} messages in the outbox"
            yield Finding("outbox complete", prefix, problem)


def _posted_as_announced(lines: Records, said: dict[str, dict[str, Any]]) -> Iterator[Finding]:
    announced = {entry["key"]: entry for data in said.values() for entry in data["entries"]}
    for key, group in groupby(sorted(lines, key=lambda line: (line.key, line.line)), lambda line: line.key):
        entry = [JournalLine(**{name: getattr(line, name) for name in JournalLine._fields}) for line in group]
        posted = entries_for_message(entry, currency(entry[0].currency)) if len(entry) == 2 else [None]
        if (as_announced := announced.pop(key, None)) is None:
            yield Finding("entries match", key, "it is in the journal, and no message announced it")
        elif jsontext.dumps(posted[0]) != jsontext.dumps(as_announced):
            yield Finding("entries match", key, "it differs from the entry that was announced")
    for key in announced:
        yield Finding("entries match", str(key), "it was announced, and is not in the journal")


def _stored_as_announced(
    its_anniversaries: Records, its_flags: Records, said: dict[str, dict[str, Any]]
) -> Iterator[Finding]:
    completed = {prefix_of(key): data for key, data in said.items() if key.rsplit(":", 2)[1] == "completed"}
    raised = defaultdict(set)
    for each in its_flags:
        raised[each.effective_date, each.revision].add(each.flag)
    for each in its_anniversaries:
        prefix, amount = (
            key_prefix(each.policy_id, each.effective_date, each.revision),
            currency(each.currency).from_minor,
        )
        if data := completed.get(prefix):
            stored = {figure: f"{amount(getattr(each, figure) or 0):f}" for figure in _FIGURES}
            differing = [figure for figure in _FIGURES if data[figure] != stored[figure]]
            if set(data["flags"]) != raised[each.effective_date, each.revision]:
                differing.append("flags")
            if differing:
                yield Finding("figures match", prefix, f"not as announced: {', '.join(differing)}")
