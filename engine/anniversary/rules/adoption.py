"""One set of rules is in force at a time, and each change of it is audited."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import Connection, select, text

from engine import audit, jsontext
from engine.anniversary.book import Book, read_state
from engine.anniversary.event import EventState
from engine.anniversary.history.records import IS_ANNIVERSARY
from engine.anniversary.history.unfinished import clear_if_not_owed
from engine.anniversary.policy import PolicyRow
from engine.anniversary.tables import OUTSTANDING, book_state, events, policies, rule_sets
from engine.approval_policy import approvals_are_on
from engine.errors import Refusal
from engine.guarded import Guarded
from engine.store import bulk
from engine.store.clock import now
from engine.tabular.spool import Spool

# Changing one of these would change the meaning of what is stored about a product's policies.
# Each has the value that stands where a product lacks the key.
_FIXED_ONCE_SOLD = {"plan": None, "currency": None, "cycle": None, "premiums": "due"}
_CHANGES_NOTED = 5
# These decide the dates of `RuleBook.with_dates`.
_DATING_KEYS = {
    "products": ("grace_days", "on_arrears", "steps", "level_premiums"),
    "jurisdictions": ("notice_days", "tax_bands"),
}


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


def may_adopt_in_passing(book: Book, connection: Connection) -> bool:
    """Whether a run or an import may put this process's rules in force. Otherwise only `vade rules adopt` does."""
    state = read_state(connection)
    if state.rules is None:
        return True
    is_guarded = book.config.business.production or state.rules_are_live or approvals_are_on(connection)
    return not is_guarded and read_document(connection, book.rules.fingerprint) is None


def not_in_force(book: Book, connection: Connection) -> Refusal:
    """The refusal for a process whose rules are not those in force."""
    ours, in_force = book.rules.fingerprint, read_state(connection).rules
    if read_document(connection, ours) is not None:
        return Superseded(ours, in_force)
    first, *others = _changes(book, connection) or ["they were stored by another version of Vade"]
    return Refusal(
        "rules_not_adopted",
        f"This config's rules are not those in force ({first[:200]}{f', and {len(others)} more' if others else ''}). "
        "Use the config that is in force, or put this one in force with `vade rules adopt`.",
        in_force=in_force,
    )


def ensure_in_force(book: Book, actor: audit.Actor) -> str | None:
    """As `adopt_or_refuse`, in a transaction of its own if one is needed."""
    with book.db.reading() as connection:
        state = read_state(connection)
        if state.rules == book.rules.fingerprint and state.rules_are_live >= book.config.business.production:
            return None
    book.rules.check()
    with book.changing() as connection:
        return adopt_or_refuse(book, connection, actor)


def adopt_or_refuse(book: Book, connection: Connection, actor: audit.Actor) -> str | None:
    """For a run or an import: adopts new rules where it may, and returns a note for the operator if it has.

    It is part of the caller's transaction, so if the change is refused, nothing is adopted either.
    """
    in_force = read_state(connection).rules
    if in_force in (None, book.rules.fingerprint) or not may_adopt_in_passing(book, connection):
        use_rules(book, connection, actor)
        return None
    book.rules.check()
    changes = _adopt(book, connection, actor)
    more = f"; and {len(changes) - _CHANGES_NOTED} more" if changes[_CHANGES_NOTED:] else ""
    return f"Adopted this config's new rules, {book.rules.fingerprint}: {'; '.join(changes[:_CHANGES_NOTED])}{more}"


def use_rules(book: Book, connection: Connection, actor: audit.Actor) -> None:
    """For any other change to the book: refuses rules that are not in force. It adopts only a database's first."""
    state = read_state(connection)
    if state.rules is None:
        book.rules.check()
        _adopt(book, connection, actor)
    elif state.rules != book.rules.fingerprint:
        raise not_in_force(book, connection)
    elif book.config.business.production and not state.rules_are_live:
        connection.execute(book_state.update().values(rules_are_live=True))


def adopt(book: Book, actor: audit.Actor) -> list[str] | None:
    """Puts these rules in force even if they were superseded. Returns the differences, or None if they already were."""
    book.rules.check()
    with book.changing() as connection:
        if read_state(connection).rules == book.rules.fingerprint:
            return None
        actor.require(Guarded.ADOPT_RULES)
        return _adopt(book, connection, actor)


def rules_status(book: Book) -> RulesStatus:
    with book.db.reading() as connection:
        ours, in_force = book.rules.fingerprint, read_state(connection).rules
        state = "in force" if ours == in_force else "superseded" if read_document(connection, ours) else "new"
        return RulesStatus(ours, state, in_force, _changes(book, connection))


def _changes(book: Book, connection: Connection) -> list[str]:
    """Lists the differences from the rules in force to this process's rules."""
    in_force = read_document(connection, read_state(connection).rules)
    return list(_differences("", in_force, book.rules.document)) if in_force else []


def rule_changes(book: Book, old: str, new: str) -> list[str]:
    """Lists the differences between two sets of rules that have been in force, given their fingerprints."""
    with book.db.reading() as connection:
        return list(_differences("", read_document(connection, old) or {}, read_document(connection, new) or {}))


def check_fit(book: Book, connection: Connection) -> bool:
    """Refuses rules that do not fit the book's policies. Returns whether they move any policy's next anniversary."""
    in_force = read_state(connection).rules
    if in_force == book.rules.fingerprint:
        return False
    before, after = (read_document(connection, in_force) or {}).get("products", {}), book.rules.document["products"]
    for name in before.keys() & after.keys():
        changed = [
            key
            for key, usual in _FIXED_ONCE_SOLD.items()
            if before[name].get(key, usual) != after[name].get(key, usual)
        ]
        changed += ["state_fund"] if before[name].get("state_fund") not in (None, after[name].get("state_fund")) else []
        if changed and connection.scalar(select(policies.c.policy_id).where(policies.c.product == name).limit(1)):
            raise Refusal(
                "bad_config",
                f"products.{name}.{changed[0]} cannot change once it has policies. Add a new product.",
                product=name,
            )
    cohorts = select(*policies.c[_Dating._fields]).where(policies.c.next_date.is_not(None)).distinct()
    found = map(_Dating._make, bulk.stream(connection, cohorts))
    return sum(each.date_of(book, each.next_number) != each.next_date for each in found) > 0


def redated_policies(book: Book, connection: Connection, *, through: date = date.max) -> Iterator[PolicyRow]:
    """Yields each policy that these rules would find on other dates than the rules in force do, with its new ones.

    With `through`, it yields just those whose notice or lapse is by then under either.
    """
    in_force = read_state(connection).rules
    before = read_document(connection, in_force) if in_force != book.rules.fingerprint else None
    if before is None or _dating_keys(before) == _dating_keys(book.rules.document):
        return
    for row in map(PolicyRow._make, bulk.stream(connection, select(policies).where(policies.c.next_date.is_not(None)))):
        if (dated := book.rules.with_dates(row)) != row and min(
            row.arrears_date or date.max, dated.arrears_date or date.max
        ) <= through:
            yield dated


def redate(book: Book, connection: Connection) -> None:
    """Stores the dates of notices and lapses as these rules have them."""
    columns = "policy_id", "arrears_date", "unserved_since", "basis_needed_on"
    with closing(Spool[PolicyRow]()) as changed:  # on SQLite a table must not change while it is being read
        for row in redated_policies(book, connection):
            changed.add(row.policy_id, 0, row)
        for batch in bulk.batches(changed):
            bulk.update(connection, policies, columns, [attrgetter(*columns)(row) for row in batch])
            clear_if_not_owed(connection, {row.policy_id: row.state for row in batch})


def rules_predate_events(connection: Connection) -> bool:
    """Whether the rules in force are Vade 0.1.0's. Whatever rules are adopted next then date every policy again."""
    in_force = read_document(connection, read_state(connection).rules)
    return in_force is not None and any("level_premiums" not in product for product in in_force["products"].values())


def _dating_keys(document: dict[str, Any]) -> dict[tuple[str, str], list[object]]:
    return {
        (section, name): [settings.get(key, "unknown") for key in keys]
        for section, keys in _DATING_KEYS.items()
        for name, settings in document[section].items()
    }


class _Dating(NamedTuple):
    """The columns that date a policy's anniversaries."""

    product: str
    jurisdiction: str
    issue_date: date
    own_calendar: str | None
    next_number: int
    next_date: date

    def date_of(self, book: Book, number: int) -> date:
        try:
            schedule = book.rules.calendar.schedule(self.product, self.jurisdiction, self.issue_date, self.own_calendar)
        except Refusal as refusal:
            raise Refusal("bad_config", f"The config does not fit the book's live policies: {refusal}.") from None
        return schedule.effective_date(number)


def _adopt(book: Book, connection: Connection, actor: audit.Actor) -> list[str]:
    fingerprint, previous, changes = book.rules.fingerprint, read_state(connection).rules, _changes(book, connection)
    moved = _move_next_dates(book, connection) if check_fit(book, connection) else 0
    _move_unfinished(book, connection)
    redate(book, connection)
    connection.execute(rule_sets.delete().where(rule_sets.c.fingerprint == fingerprint))
    connection.execute(rule_sets.insert().values((fingerprint, now(connection), jsontext.dumps(book.rules.document))))
    connection.execute(
        book_state.update().values(
            rules=fingerprint, version=book_state.c.version + 1, rules_are_live=book.config.business.production
        )
    )
    audit.record(connection, actor, "rules adopt", fingerprint, previous=previous, changes=changes, dates_moved=moved)
    return changes


def _move_next_dates(book: Book, connection: Connection) -> int:
    query = select(policies.c.policy_id, *policies.c[_Dating._fields]).where(policies.c.next_date.is_not(None))
    live = ((policy_id, _Dating._make(rest)) for policy_id, *rest in bulk.stream(connection, query))
    moved = [(key, new) for key, each in live if (new := each.date_of(book, each.next_number)) != each.next_date]
    for batch in bulk.batches(moved):
        bulk.update(connection, policies, ("policy_id", "next_date"), batch)
    return len(moved)


def _move_unfinished(book: Book, connection: Connection) -> None:
    """Moves each failed, waiting or held anniversary to its date under the new rules.

    Otherwise the rerun that `status` names would not find it.
    """
    unfinished = text(OUTSTANDING), IS_ANNIVERSARY, events.c.state != EventState.REVERSED.value
    query = select(events.c.policy_id, events.c.number, events.c.effective_date, *policies.c[_Dating._fields])
    joined = query.join(policies, policies.c.policy_id == events.c.policy_id).where(*unfinished)
    for policy_id, number, day, *dating in connection.execute(joined).all():
        if (new := _Dating._make(dating).date_of(book, number)) != day:
            same = events.c.policy_id == policy_id, events.c.number == number
            connection.execute(events.update().where(*same, *unfinished).values(effective_date=new))


def read_document(connection: Connection, fingerprint: str | None) -> dict[str, Any] | None:
    """The stored form of rules that have been in force, or None if these never were."""
    stored = connection.scalar(select(rule_sets.c.document).where(rule_sets.c.fingerprint == fingerprint))
    return jsontext.loads(stored) if stored else None


def _differences(key: str, before: Any, after: Any) -> Iterator[str]:
    if before == after:
        return
    if key == "anniversary":  # it is stored only where it differs from the default
        before, after = before or {}, after or {}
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
