"""A chunk goes in as one short transaction, for just the policies that have not changed since they were read."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection

from engine.anniversary.book import Book, BookState, read_state, read_versions, write_policy_states
from engine.anniversary.dated_tables.uses import note_uses
from engine.anniversary.history import unfinished
from engine.anniversary.history.records import EventRow, FlagRow
from engine.anniversary.history.unfinished import Unfinished
from engine.anniversary.ledger import postings
from engine.anniversary.policies.uncredited import note_receipts_left
from engine.anniversary.rules.adoption import Superseded
from engine.anniversary.runs.outcome import PolicyOutcome
from engine.anniversary.tables import events, flags, receipts
from engine.errors import Interrupted
from engine.messaging import outbox
from engine.store import bulk
from engine.store.clock import now
from engine.store.failures import RowRefused


@dataclass(slots=True)
class Committed:
    written: list[PolicyOutcome] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    """The policies that changed meanwhile, and must be worked out again from the first step."""
    locked: list[str] = field(default_factory=list)


def commit(book: Book, basis: BookState, chunk: Sequence[PolicyOutcome], *, lock: bool = True) -> Committed:
    """Writes a chunk's outcomes to the database.

    A row that the database refuses fails its own policy: the chunk is halved until that one stands alone.
    """
    try:
        return _commit(book, basis, chunk, lock)
    except RowRefused as refusal:
        if len(chunk) == 1:
            failed = chunk[0].stopped(str(refusal), step="commit")
            bare = [each._replace(event=each.event._replace(results="{}")) for each in failed.outcomes]
            return _commit(book, basis, [failed._replace(outcomes=bare)], lock)
    middle = len(chunk) // 2
    one, other = (commit(book, basis, half, lock=lock) for half in (chunk[:middle], chunk[middle:]))
    return Committed(one.written + other.written, one.changed + other.changed, one.locked + other.locked)


def _commit(book: Book, basis: BookState, chunk: Sequence[PolicyOutcome], lock: bool) -> Committed:
    """Writes outcomes in one transaction.

    Without `lock` it only notes why policies are left, and goes alone so that no other chunk has them meanwhile.
    """
    result, ids = Committed(), [each.policy_id for each in chunk]
    if not chunk:
        return result
    with book.changing(alone=not lock) as connection:
        state = read_state(connection)
        if state.rules != book.rules.fingerprint:
            raise Interrupted(str(Superseded(book.rules.fingerprint, state.rules)))
        if (state.key_tag, state.closed_through) != (basis.key_tag, basis.closed_through):
            return Committed(changed=ids)
        if state.table_load != basis.table_load and any(each.reads for one in chunk for each in one.outcomes):
            return Committed(changed=ids)  # the load could not name events that were not yet there
        versions = read_versions(connection, ids, lock=lock, skip_locked=True)
        for each in chunk:
            if each.policy_id not in versions:
                result.locked.append(each.policy_id)
            elif versions[each.policy_id] != each.version:
                result.changed.append(each.policy_id)
            else:
                result.written.append(each)
        write_outcomes(connection, result.written)
    return result


def write_outcomes(connection: Connection, chunk: Sequence[PolicyOutcome]) -> None:
    """Writes outcomes in a transaction that has their policies locked, at the versions that were read."""
    instant, by_policy = now(connection), {each.policy_id: each for each in chunk}
    # Earlier attempts are read here, since noting one does not raise the policy's version.
    earlier = unfinished.read_unfinished(connection, by_policy)
    unfinished.clear(connection, (each for key in earlier for each in earlier[key] if _gives_way(each, by_policy[key])))
    outcomes = [outcome for each in chunk for outcome in each.outcomes]
    bulk.insert(connection, events, (*EventRow._fields, "recorded_at"), [(*each.event, instant) for each in outcomes])
    postings.post(connection, [entry for each in outcomes for entry in each.entries])
    outbox.add(connection, [message for each in outcomes for message in each.messages], instant)
    bulk.insert(connection, flags, FlagRow._fields, [flag for each in outcomes for flag in each.flags])
    taken = [(receipt_id, each.event.effective_date) for each in outcomes for receipt_id in each.receipts]
    bulk.update(connection, receipts, ("receipt_id", "taken_on"), taken)
    note_uses(
        connection, {(table, day, each.event.effective_date) for each in outcomes for table, _, day in each.reads or ()}
    )
    for each in outcomes:
        if each.leaves_receipts:
            note_receipts_left(connection, each.event.policy_id, str(each.event.policy_status))
    write_policy_states(
        connection, [(each.policy_id, each.version, each.policy_state) for each in chunk if each.policy_state]
    )


def _gives_way(attempt: Unfinished, new: PolicyOutcome) -> bool:
    if new.policy_state and not attempt.is_owed_in(new.policy_state):
        return True
    rows = (each.event for each in new.outcomes)
    return any(attempt.is_attempt_at(row.kind, row.effective_date, row.contract, row.number) for row in rows)
