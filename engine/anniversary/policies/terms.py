"""A policy's terms through time. The row holds the latest, and endorsements say what went before."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import date
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from engine import jsontext
from engine.anniversary.policies.columns import EXTRA, TERMS
from engine.anniversary.policy import PolicyRow
from engine.anniversary.tables import endorsements
from engine.store import bulk
from engine.text import folded


class Endorsement(NamedTuple):
    """A dated change to a policy's terms, with the values that it replaced. Amounts are in minor units."""

    policy_id: str
    effective_date: date
    true_from: date
    changes: dict[str, Any]
    previous: dict[str, Any]
    correction: bool = False
    """Whether it says that these values were always so."""


def read_endorsements(connection: Connection, ids: Collection[str]) -> defaultdict[str, list[Endorsement]]:
    """Reads each policy's endorsements as corrections have left them, in the order in which they were recorded."""
    found = defaultdict[str, list[Endorsement]](list)
    for each in recorded_endorsements(connection, ids):
        found[each.policy_id] = with_endorsement(found[each.policy_id], each)
    return found


def recorded_endorsements(connection: Connection, ids: Collection[str]) -> Iterator[Endorsement]:
    for batch in bulk.batches(ids):
        query = select(endorsements).where(bulk.among(connection, endorsements.c.policy_id, batch))
        for row in connection.execute(query.order_by(endorsements.c.id)):
            yield Endorsement(
                policy_id=row.policy_id,
                effective_date=row.effective_date,
                true_from=row.true_from,
                changes=jsontext.loads(row.changes),
                previous=jsontext.loads(row.previous),
                correction=row.correction,
            )


def with_endorsement(history: Sequence[Endorsement], new: Endorsement) -> list[Endorsement]:
    """Adds to a policy's history. A correction takes its columns out of what went before, and is not kept itself."""
    if not new.correction:
        return [*history, new]
    corrected = []
    for each in history:
        changes = {
            column: value
            for column, value in each.changes.items()
            if column not in new.changes or each.true_from > new.true_from
        }
        previous = {column: new.changes.get(column, each.previous[column]) for column in changes}
        corrected.append(each._replace(changes=changes, previous=previous))
    return corrected


def add_endorsements(connection: Connection, new: Sequence[Endorsement]) -> None:
    rows = [
        (
            each.policy_id,
            each.effective_date,
            each.true_from,
            jsontext.dumps(each.changes),
            jsontext.dumps(each.previous),
            each.correction,
        )
        for each in new
    ]
    bulk.insert(connection, endorsements, Endorsement._fields, rows)


def terms_of(row: PolicyRow) -> dict[str, Any]:
    extra = jsontext.loads(row.extra) if row.extra else {}
    return {column: getattr(row, column) for column in TERMS} | {EXTRA + name: text for name, text in extra.items()}


def with_terms(row: PolicyRow, changes: dict[str, Any]) -> PolicyRow:
    terms = terms_of(row) | changes
    ours = {column: terms[column] for column in TERMS}
    return row._replace(**ours, extra=extra_of(terms), search_name=folded(terms["holder_name"] or ""))


def extra_of(terms: dict[str, Any]) -> str | None:
    extra = {name.removeprefix(EXTRA): text or "" for name, text in terms.items() if name.startswith(EXTRA)}
    return jsontext.canonical(extra) if extra else None


def effective_on(row: PolicyRow, history: Sequence[Endorsement], day: date) -> PolicyRow:
    """Returns the policy's row with the terms that an event on `day` sees."""
    return _without(row, history, lambda each: each.effective_date > day)


def true_on(row: PolicyRow, history: Sequence[Endorsement], day: date) -> PolicyRow:
    """Returns the policy's row with the terms that a file made at the end of `day` would list."""
    return _without(row, history, lambda each: each.true_from > day)


def _without(row: PolicyRow, history: Sequence[Endorsement], too_late: Callable[[Endorsement], bool]) -> PolicyRow:
    columns = {column for each in history if too_late(each) for column in each.changes}
    if not columns:
        return row
    values: dict[str, Any] = {}
    for each in reversed(history):
        values |= each.previous  # ends as it was before any endorsement
    for each in sorted(history, key=lambda each: each.true_from):
        values |= {} if too_late(each) else each.changes
    return with_terms(row, {column: values[column] for column in columns})


def endorsed(row: PolicyRow, history: Sequence[Endorsement], new: Endorsement) -> PolicyRow:
    """Applies the endorsement `new` to a policy's row. It may be dated before endorsements that still override it."""
    overridden = {column for each in history if each.true_from > new.true_from for column in each.changes}
    row = with_terms(row, {column: value for column, value in new.changes.items() if column not in overridden})
    return row._replace(endorsed_from=max(row.endorsed_from or date.min, new.effective_date))
