"""One set of rules is in force at a time, and each change of it is audited."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

from sqlalchemy import Connection, Row, select, text

from engine import audit, jsontext
from engine.anniversary.book import Book, read_state
from engine.anniversary.tables import OUTSTANDING, AnniversaryState, anniversaries, book_state, policies, rule_sets
from engine.errors import Refusal
from engine.store import bulk
from engine.store.clock import now

# Changing one of these would change the meaning of what is stored about a product's policies.
_FIXED_ONCE_SOLD = ("plan", "currency", "cycle")


@dataclass(frozen=True, slots=True)
class RulesStatus:
    fingerprint: str
    state: str
    in_force: str | None
    differences: list[str]


class Superseded(Refusal):
    def __init__(self, ours: str, in_force: str | None) -> None:
        super().__init__(
            "rules_superseded",
            f"These rules ({ours}) have been superseded by {in_force}. Start again with the current config, "
            "or go back to these on purpose with `vade rules adopt`.",
            in_force=in_force,
        )


def ensure_in_force(book: Book, actor: audit.Actor) -> None:
    """Adopts new rules on their first use, and refuses superseded ones."""
    with book.db.reading() as connection:
        if read_state(connection).rules == book.rules.fingerprint:
            return
    book.rules.check()
    with book.changing() as connection:
        use_rules(book, connection, actor)


def use_rules(book: Book, connection: Connection, actor: audit.Actor) -> None:
    """Adopts new rules, or refuses superseded ones, inside a change to the book.

    Unlike with `ensure_in_force`, if the change is refused, nothing is adopted either.
    """
    in_force = read_state(connection).rules
    if in_force != book.rules.fingerprint:
        if _document(connection, book.rules.fingerprint) is not None:
            raise Superseded(book.rules.fingerprint, in_force)
        book.rules.check()
        _adopt(book, connection, actor)


def adopt(book: Book, actor: audit.Actor) -> list[str] | None:
    """Puts these rules in force even if they were superseded. Returns the differences, or None if they already were."""
    book.rules.check()
    with book.changing() as connection:
        return None if read_state(connection).rules == book.rules.fingerprint else _adopt(book, connection, actor)


def rules_status(book: Book) -> RulesStatus:
    with book.db.reading() as connection:
        ours, in_force = book.rules.fingerprint, read_state(connection).rules
        state = "in force" if ours == in_force else "superseded" if _document(connection, ours) else "new"
        return RulesStatus(ours, state, in_force, _changes(book, connection))


def _changes(book: Book, connection: Connection) -> list[str]:
    """Lists the differences from the rules in force to this process's rules."""
    in_force = _document(connection, read_state(connection).rules)
    return list(_differences("", in_force, book.rules.document)) if in_force else []


def check_fit(book: Book, connection: Connection) -> bool:
    """Refuses rules that do not fit the book's policies. Returns whether they move any policy's next anniversary."""
    in_force = read_state(connection).rules
    if in_force == book.rules.fingerprint:
        return False
    before, after = (_document(connection, in_force) or {}).get("products", {}), book.rules.document["products"]
    for name in before.keys() & after.keys():
        changed = [key for key in _FIXED_ONCE_SOLD if before[name][key] != after[name][key]]
        if changed and connection.scalar(select(policies.c.policy_id).where(policies.c.product == name).limit(1)):
            raise Refusal(
                "bad_config",
                f"products.{name}.{changed[0]} cannot change once it has policies. Add a new product.",
                product=name,
            )
    cohorts = select(*_DATING).where(policies.c.next_date.is_not(None)).distinct()
    return (
        sum(
            _next_date(book, cohort, cohort.next_number) != cohort.next_date
            for cohort in bulk.stream(connection, cohorts)
        )
        > 0
    )


_DATING = policies.c["product", "jurisdiction", "issue_date", "next_number", "next_date"]


def _next_date(book: Book, policy: Row[*tuple[Any, ...]], number: int) -> date:
    try:
        return book.rules.calendar.schedule(policy.product, policy.jurisdiction, policy.issue_date).effective_date(
            number
        )
    except Refusal as refusal:
        raise Refusal("bad_config", f"The config does not fit the book's live policies: {refusal}.") from None


def _adopt(book: Book, connection: Connection, actor: audit.Actor) -> list[str]:
    fingerprint, previous, changes = book.rules.fingerprint, read_state(connection).rules, _changes(book, connection)
    moved = _move_next_dates(book, connection) if check_fit(book, connection) else 0
    _move_unfinished(book, connection)
    connection.execute(rule_sets.delete().where(rule_sets.c.fingerprint == fingerprint))
    connection.execute(rule_sets.insert().values((fingerprint, now(connection), jsontext.dumps(book.rules.document))))
    connection.execute(book_state.update().values(rules=fingerprint, version=book_state.c.version + 1))
    audit.record(connection, actor, "rules adopt", fingerprint, previous=previous, changes=changes, dates_moved=moved)
    return changes


def _move_next_dates(book: Book, connection: Connection) -> int:
    live = select(policies.c.policy_id, *_DATING).where(policies.c.next_date.is_not(None))
    dates = (
        (row.policy_id, row.next_date, _next_date(book, row, row.next_number)) for row in bulk.stream(connection, live)
    )
    moved = [(policy_id, new) for policy_id, old, new in dates if new != old]
    for batch in bulk.batches(moved):
        bulk.update(connection, policies, ("policy_id", "next_date"), batch)
    return len(moved)


def _move_unfinished(book: Book, connection: Connection) -> None:
    """Moves each failed, waiting or held anniversary to its date under the new rules.

    Otherwise the rerun that `status` names would not find it.
    """
    unfinished = text(OUTSTANDING), anniversaries.c.state != AnniversaryState.REVERSED.value
    schedule = policies.c["product", "jurisdiction", "issue_date"]
    query = select(anniversaries.c.policy_id, *schedule, anniversaries.c.number, anniversaries.c.effective_date)
    joined = query.join(policies, policies.c.policy_id == anniversaries.c.policy_id).where(*unfinished)
    for row in connection.execute(joined).all():
        if (new := _next_date(book, row, row.number)) != row.effective_date:
            same = anniversaries.c.policy_id == row.policy_id, anniversaries.c.number == row.number
            connection.execute(anniversaries.update().where(*same, *unfinished).values(effective_date=new))


def _document(connection: Connection, fingerprint: str | None) -> dict[str, Any] | None:
    stored = connection.scalar(select(rule_sets.c.document).where(rule_sets.c.fingerprint == fingerprint))
    return jsontext.loads(stored) if stored else None


def _differences(key: str, before: Any, after: Any) -> Iterator[str]:
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            yield from _differences(f"{key}.{name}" if key else name, before.get(name), after.get(name))
    elif key.startswith("holidays."):
        old, new = set(before or ()), set(after or ())
        for verb, days in (("added", sorted(new - old)), ("removed", sorted(old - new))):
            if days:
                yield f"{key}: {verb} {', '.join(days[:12])}" + (f" and {len(days) - 12} more" if days[12:] else "")
    else:
        yield f"{key}: {_shown(before)} -> {_shown(after)}"


def _shown(value: Any) -> str:
    if (
        isinstance(value, list)
        and len(value) == 1
        and isinstance(value[0], dict)
        and value[0].get("from") == str(date.min)
    ):
        value = value[0]["rate"]
    return value if isinstance(value, str) else "none" if value is None else jsontext.dumps(value)
