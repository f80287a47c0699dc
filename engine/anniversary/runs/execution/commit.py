"""A chunk's outcomes go in as one short transaction, for just the policies that have not changed since they
were read.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date

from sqlalchemy import Connection, bindparam, select, text

from engine.anniversary.book import Book, BookState, read_state, write_policy_states
from engine.anniversary.ledger import postings
from engine.anniversary.policies.amendment import drop_unfinished
from engine.anniversary.rules.adoption import Superseded
from engine.anniversary.runs.outcome import AnniversaryRow, FlagRow, Outcome
from engine.anniversary.tables import NOT_DONE, AnniversaryState, anniversaries, flags, policies
from engine.calendars.todays import posting_date
from engine.errors import Interrupted
from engine.messaging import outbox
from engine.store import bulk
from engine.store.clock import now
from engine.store.failures import RowRefused


@dataclass(slots=True)
class Committed:
    written: list[Outcome] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    """The policies that changed meanwhile, and must be worked out again from the first step."""
    locked: list[str] = field(default_factory=list)


def commit(book: Book, day: date, basis: BookState, outcomes: Sequence[Outcome], *, lock: bool = True) -> Committed:
    """Writes a chunk's outcomes to the database.

    A row that the database refuses fails its own policy: the chunk is halved until that one stands alone.
    """
    try:
        return _commit(book, day, basis, outcomes, lock)
    except RowRefused as refusal:
        if len(outcomes) == 1:
            failed = outcomes[0].stopped(AnniversaryState.FAILED, str(refusal), step="commit")
            return _commit(
                book, day, basis, [failed._replace(anniversary=failed.anniversary._replace(results="{}"))], lock
            )
    middle = len(outcomes) // 2
    one, other = (commit(book, day, basis, half, lock=lock) for half in (outcomes[:middle], outcomes[middle:]))
    return Committed(one.written + other.written, one.changed + other.changed, one.locked + other.locked)


def _commit(book: Book, day: date, basis: BookState, outcomes: Sequence[Outcome], lock: bool) -> Committed:
    """Writes outcomes in one transaction.

    Without `lock` it only notes why policies are left, and goes alone so that no other chunk has them meanwhile.
    """
    result, ids = Committed(), [outcome.anniversary.policy_id for outcome in outcomes]
    if not outcomes:
        return result
    with book.changing(alone=not lock) as connection:
        state = read_state(connection)
        if state.rules != book.rules.fingerprint:
            raise Interrupted(str(Superseded(book.rules.fingerprint, state.rules)))
        if state.key_tag != basis.key_tag:
            return Committed(changed=ids)
        if posting_date(day, state.closed_through) != posting_date(day, basis.closed_through):
            return Committed(changed=ids)
        query = select(policies.c.policy_id, policies.c.version).where(
            bulk.among(connection, policies.c.policy_id, ids)
        )
        query = query.with_for_update(key_share=True, skip_locked=True) if lock else query
        versions = {policy_id: version for policy_id, version in connection.execute(query).all()}
        for policy_id, outcome in zip(ids, outcomes, strict=True):
            if policy_id not in versions:
                result.locked.append(policy_id)
            elif versions[policy_id] != outcome.version:
                result.changed.append(policy_id)
            else:
                result.written.append(outcome)
        _write(connection, result.written)
    return result


def _write(connection: Connection, outcomes: Sequence[Outcome]) -> None:
    instant = now(connection)
    _clear_attempts(connection, outcomes)
    rows = [(*outcome.anniversary, instant) for outcome in outcomes]
    bulk.insert(connection, anniversaries, (*AnniversaryRow._fields, "recorded_at"), rows)
    postings.post(connection, [line for outcome in outcomes for line in outcome.lines])
    outbox.add(connection, [message for outcome in outcomes for message in outcome.messages], instant)
    bulk.insert(connection, flags, FlagRow._fields, [flag for outcome in outcomes for flag in outcome.flags])
    write_policy_states(
        connection,
        [(each.anniversary.policy_id, each.version, each.policy_state) for each in outcomes if each.policy_state],
    )


def _clear_attempts(connection: Connection, outcomes: Sequence[Outcome]) -> None:
    """Clears any earlier attempts at these anniversaries, so that each outcome takes their place.

    The attempts are read here: noting one does not raise the version.
    """
    by_policy = {outcome.anniversary.policy_id: outcome for outcome in outcomes}
    query = select(*anniversaries.c["policy_id", "contract", "number", "revision", "state"])
    query = query.where(bulk.among(connection, anniversaries.c.policy_id, by_policy), text(NOT_DONE))
    replaced, redone, ended = list[dict[str, object]](), list[dict[str, object]](), set[str]()
    for policy_id, contract, number, revision, state in connection.execute(query).all():
        outcome = by_policy[policy_id]
        if outcome.policy_state and outcome.policy_state.next_date is None:
            ended.add(policy_id)
        elif (contract, number) == (outcome.anniversary.contract, outcome.anniversary.number):
            key = {"p": policy_id, "c": contract, "n": number, "r": revision}
            (redone if state == AnniversaryState.REVERSED else replaced).append(key)
    same = [column == bindparam(column.name[0]) for column in anniversaries.primary_key]
    if replaced:
        connection.execute(anniversaries.delete().where(*same), replaced)
    if redone:
        connection.execute(anniversaries.update().where(*same).values(outstanding=False), redone)
    drop_unfinished(connection, ended)
