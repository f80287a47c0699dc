"""Undoing events with compensating entries. Nothing is deleted, and a redo is a new revision."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date
from operator import attrgetter

from sqlalchemy import Connection, bindparam, select

from engine import audit
from engine.anniversary.book import Book, BookState, read_policies, read_policy, read_state, write_policy_states
from engine.anniversary.event import RUN_KINDS, EventKind, EventState
from engine.anniversary.history import unfinished
from engine.anniversary.history.announcements import Announced, Announcements, read_announcements
from engine.anniversary.history.records import IS_DONE, IS_OF_A_RUN, EventRow, read_done_from
from engine.anniversary.ledger import postings, reportable
from engine.anniversary.ledger.postings import AccountTotal, AccountTotals, JournalEntry, Keys
from engine.anniversary.ledger.reopened import earliest_postings
from engine.anniversary.policies import contradictions
from engine.anniversary.policies.contradictions import ContradictionKind
from engine.anniversary.policy import LIVE, PolicyRow, PolicyState, PolicyStatus
from engine.anniversary.rules.adoption import use_rules
from engine.anniversary.tables import contradictions as stored_contradictions
from engine.anniversary.tables import events, receipts
from engine.calendars.todays import posting_date
from engine.errors import Refusal
from engine.messaging import outbox
from engine.messaging.restores import tag_of
from engine.money import currency
from engine.progress import Progress, Watcher, unwatched
from engine.store import bulk
from engine.store.clock import now

TOPIC = "anniversary.reversed"

_KEY = "policy_id", "effective_date", "kind", "revision"
_REVERSED = *_KEY, "state", "outstanding", "state_after", "reversed_on"


@dataclass(slots=True)
class Undo:
    """What reversing some policies' events will write."""

    events: list[EventRow] = field(default_factory=list)
    """As they will be stored."""
    policies: list[PolicyRow] = field(default_factory=list)
    """Each as it was before the first of its events."""
    entries: list[JournalEntry] = field(default_factory=list)
    messages: list[outbox.Message] = field(default_factory=list)
    letters_by_mail: list[int] = field(default_factory=list)
    """The outbox's ids for those that are to be withdrawn."""
    receipts_from: list[dict[str, object]] = field(default_factory=list)
    reason: str | None = None

    @property
    def anniversaries(self) -> int:
        return sum(each.kind == EventKind.ANNIVERSARY for each in self.events)


@dataclass(frozen=True, slots=True)
class Reversed:
    dry_run: bool
    policies: int
    events: int
    anniversaries: int
    """How many of the events are anniversaries."""
    first_date: date
    last_date: date
    accounts: list[AccountTotal]
    left: list[str]
    """Policies that were terminated or given a new contract since, which rests on these events."""


def reverse(
    book: Book,
    day: date,
    actor: audit.Actor,
    *,
    policy_ids: Sequence[str] = (),
    product: str | None = None,
    used_corrected: bool = False,
    dry_run: bool = False,
    watcher: Watcher = unwatched,
) -> Reversed:
    """Undoes the events of `day`, and those policies' later ones, in one transaction."""
    with book.db.reading() if dry_run else book.changing() as connection:
        if not dry_run:
            use_rules(book, connection, actor)
        targets = _targets(connection, day, policy_ids, product, used_corrected)
        totals, left, undone, count, anniversaries, last = AccountTotals(), list[str](), 0, 0, 0, day
        batches = (_reversible(connection, batch, left, lock=not dry_run) for batch in bulk.batches(targets))
        with closing(_planned_ahead(book, batches, day, read_state(connection), actor.reason)) as planned:
            for undo in planned:
                if not dry_run:
                    write_undo(connection, undo)
                totals.add(undo.entries)
                undone, count = undone + len(undo.policies), count + len(undo.events)
                anniversaries += undo.anniversaries
                last = max([last, *(each.effective_date for each in undo.events)])
                watcher(Progress("Reversing", undone + len(left), len(targets)))
        if left and (policy_ids or not undone):
            raise Refusal(
                "not_reversible",
                f"{left[0]} has since been terminated or given a new contract, so its events must stand. "
                "`vade policy reinstate` undoes a termination.",
                policy_id=left[0],
            )
        if not dry_run:
            subject = " ".join([str(day), *filter(None, [product]), *policy_ids])
            counts = {"policies": undone, "events": count, "anniversaries": anniversaries}
            audit.record(connection, actor, "reverse", subject, **counts, left=left)
    return Reversed(
        dry_run=dry_run,
        policies=undone,
        events=count,
        anniversaries=anniversaries,
        first_date=day,
        last_date=last,
        accounts=totals.by_account(),
        left=left,
    )


def _reversible(
    connection: Connection, batch: Sequence[tuple[str, int]], left: list[str], *, lock: bool
) -> dict[str, PolicyRow]:
    """Reads some targets' policies. Those whose events must stand are added to `left` instead."""
    rows = read_policies(connection, [policy_id for policy_id, _ in batch], lock=lock)
    for key, contract in batch:
        if rows[key].status == PolicyStatus.TERMINATED or rows[key].contract != contract:
            left.append(rows.pop(key).policy_id)
    return rows


def _planned_ahead(
    book: Book, batches: Iterator[dict[str, PolicyRow]], day: date, state: BookState, reason: str | None
) -> Generator[Undo, None, None]:
    """Reads and works out each batch in a thread, while the caller waits for the database to write the one before.

    The thread has a connection of its own. The caller holds the book, so no event can change meanwhile.
    """

    def plan(rows: dict[str, PolicyRow]) -> Undo:
        with book.db.reading() as connection:
            return _plan(book, connection, rows, read_done_from(connection, rows, day), state, reason)

    with ThreadPoolExecutor(1, "vade-reversal") as thread:
        earlier = None
        for batch in batches:
            planning = thread.submit(plan, batch)
            if earlier:
                yield earlier.result()
            earlier = planning
        if earlier:
            yield earlier.result()


def _targets(
    connection: Connection, day: date, policy_ids: Sequence[str], product: str | None, used_corrected: bool
) -> list[tuple[str, int]]:
    """The policies with an event done on that day, each with the contract that it had."""
    query = select(events.c.policy_id, events.c.contract).where(events.c.effective_date == day, IS_DONE, IS_OF_A_RUN)
    if policy_ids:
        query = query.where(bulk.among(connection, events.c.policy_id, policy_ids))
    if product:
        query = query.where(events.c.product == product)
    targets = {policy_id: contract for policy_id, contract in connection.execute(query)}
    what = f"anniversary, notice or lapse{f' of product {product}' if product else ''}"
    if used_corrected:
        stored = stored_contradictions.c
        stale = select(stored.policy_id).where(stored.kind == ContradictionKind.TABLE_VALUE.value, stored.as_of == day)
        targets = {key: targets[key] for key in connection.scalars(stale) if key in targets}
        what = "event that used a corrected value"
    for policy_id in sorted(set(policy_ids) - targets.keys()):
        read_policy(connection, policy_id)
        raise Refusal(
            "nothing_to_reverse",
            f"{policy_id} has no {what} done on {day}. See `vade policy show {policy_id}`.",
            policy_id=policy_id,
            date=day,
        )
    if not targets:
        raise Refusal(
            "nothing_to_reverse",
            f"No {what} is done on {day}, so there is nothing to reverse. Check the date.",
            date=day,
        )
    return sorted(targets.items())


def undo_events(
    book: Book, connection: Connection, row: PolicyRow, done: Sequence[EventRow], reason: str | None
) -> Undo:
    """Reverses one locked policy's last events, which are given in order."""
    theirs = {row.policy_id: done} if done else {}
    undo = _plan(book, connection, {row.policy_id: row}, theirs, read_state(connection), reason)
    write_undo(connection, undo)
    return undo


def _plan(
    book: Book,
    connection: Connection,
    rows: Mapping[str, PolicyRow],
    done: Mapping[str, Sequence[EventRow]],
    state: BookState,
    reason: str | None,
) -> Undo:
    """Works out what it takes to undo the last events of up to a batch of policies. Each policy's are in order."""
    undo, every = Undo(reason=reason), [each for theirs in done.values() for each in theirs]
    entries = postings.read_entries(connection, every)
    announced = read_announcements(
        connection, [Announced(each.effective_date, each.policy_id, each.key_prefix) for each in every]
    )
    posts_from = earliest_postings(connection, state, done, to_reverse=True)
    for policy_id, theirs in done.items():
        row = rows[policy_id]
        after = row.state.to_json()
        for event in reversed(theirs):
            assert event.posting_date
            # Never before the entries that it cancels, even if an earlier month has been reopened since.
            posted = posting_date(max(event.posting_date, posts_from.get(policy_id, date.min)), state.closed_through)
            _cancel(undo, event, after, entries, announced, posted, state.key_tag)
            after = event.state_before or after
        undo.policies.append(_restored(book, row, PolicyState.from_json(after), state))
        if book.rules.plans[row.product].takes_receipts and undo.policies[-1].next_number < row.next_number:
            first = next(each for each in theirs if each.kind == EventKind.ANNIVERSARY)
            undo.receipts_from.append({"its_policy_id": policy_id, "since": first.effective_date})
    return undo


def write_undo(connection: Connection, undo: Undo) -> None:
    if not undo.events:
        return
    bulk.update(connection, events, _REVERSED, list(map(attrgetter(*_REVERSED), undo.events)), key_columns=len(_KEY))
    postings.post(connection, undo.entries)
    reportable.note_reversed(connection, undo.events, undo.reason)
    outbox.add(connection, undo.messages, now(connection))
    outbox.withdraw_mail(connection, undo.letters_by_mail)
    if undo.receipts_from:
        theirs = receipts.c.policy_id == bindparam("its_policy_id"), receipts.c.taken_on >= bindparam("since")
        connection.execute(receipts.update().where(*theirs).values(taken_on=None), undo.receipts_from)
    write_policy_states(connection, [(row.policy_id, row.version, row.state) for row in undo.policies])
    unfinished.clear_if_not_owed(connection, {row.policy_id: row.state for row in undo.policies})
    contradictions.resolve_for_reversed(
        connection, {(each.policy_id, each.effective_date) for each in undo.events if each.kind in RUN_KINDS}
    )
    unlapsed = {each.policy_id for each in undo.events if each.stopped_premiums}
    contradictions.revive(connection, unlapsed, contradictions.OF_A_LAPSE)
    contradictions.revive(connection, {each.policy_id for each in undo.events if each.policy_status not in LIVE})


def _cancel(
    undo: Undo,
    event: EventRow,
    state_after: str,
    entries: Mapping[str, Sequence[JournalEntry]],
    announced: Announcements,
    posted: date,
    key_tag: str,
) -> None:
    prefix = event.key_prefix
    compensating = [_compensating(each, prefix, posted, key_tag) for each in entries[prefix]]
    # Vade 0.1.0 gave a termination and a reinstatement on one day the same prefix.
    message_keys = [key for key in announced.keys[prefix] if not key.startswith(prefix + EventKind.REINSTATED)]
    data = {
        "kind": event.kind,
        "number": event.number if event.kind == EventKind.ANNIVERSARY else None,
        "revision": event.revision,
        "reason": undo.reason,
        "cancels": [*(each.key for each in entries[prefix]), *message_keys],
        "currency": event.currency,
        "entries": postings.entries_for_message(compensating, currency(event.currency)),
    }
    key = Keys(event, key_tag).next("reversal")
    undo.messages.append(outbox.message(key, TOPIC, event.policy_id, event.effective_date, data))
    undo.entries += compensating
    undo.letters_by_mail += (announced.by_mail[key] for key in message_keys if key in announced.by_mail)
    undo.events.append(
        event._replace(
            state=str(EventState.REVERSED),
            outstanding=event.kind != EventKind.TERMINATED,
            state_after=state_after,
            reversed_on=posted,
        )
    )


def _compensating(entry: JournalEntry, prefix: str, posted: date, key_tag: str) -> JournalEntry:
    day, policy_id, key, _, account, other_account, amount, to_reserve, code = entry
    key = prefix + postings.REVERSAL + key.removeprefix(prefix).removesuffix(tag_of(key)) + key_tag
    return JournalEntry(day, policy_id, key, posted, account, other_account, -amount, -to_reserve, code)


def _restored(book: Book, row: PolicyRow, before: PolicyState, state: BookState) -> PolicyRow:
    """A policy in an earlier state, dated by the present rules and payments."""
    if before.opening_reserve is None and state.has_closed(row.entered_on):  # a closed month has reported this one
        before = before._replace(opening_reserve=row.opening_reserve, reserve=row.opening_reserve)
    if (next_date := book.rules.schedule(row).effective_date(before.next_number)) != before.next_date:
        before = before._replace(next_date=next_date)
    return book.rules.with_dates(row.with_state(before))
