"""Loading a dated table. Each load that changes one is a new version, and the values that it replaces are kept."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from pathlib import Path

from sqlalchemy import Connection, func, select

from engine import audit
from engine.anniversary.book import Book
from engine.anniversary.dated_tables.queries import Change, Version, current_values, still_awaited
from engine.anniversary.dated_tables.uses import Use, uses_of
from engine.anniversary.dated_tables.values import table_name
from engine.anniversary.loading.feeds import next_version
from engine.anniversary.plans.unit_account import PRICES
from engine.anniversary.policies import contradictions
from engine.anniversary.policies.columns import policy_id as short_text
from engine.anniversary.policies.contradictions import Contradiction, ContradictionKind
from engine.anniversary.steps.table_reads import ValueKey
from engine.anniversary.tables import book_state, table_loads, table_values
from engine.anniversary.tables import contradictions as stored_contradictions
from engine.errors import Refusal
from engine.guarded import Guarded
from engine.money import LARGEST_AMOUNT
from engine.store import bulk
from engine.store.clock import now
from engine.tabular.cells import Cell
from engine.tabular.options import ReadOptions
from engine.tabular.table import Layout, Table

MAX_ROWS = 500_000
LISTED_AT_MOST = 100

_LAYOUT = Layout(("date", "name", "value"), dates=("date",), numbers=("value",))
_MOST_DECIMALS = 18


@dataclass(slots=True)
class TableReport:
    table: str
    file: str
    dry_run: bool
    version: int = 0
    """The table's version afterwards. A load that changes nothing makes no new one."""
    added: int = 0
    corrected: int = 0
    unchanged: int = 0
    corrections: list[Change] = field(default_factory=list)
    """The first few."""
    contradicted: dict[date, int] = field(default_factory=dict)
    """How many done events used a value that is now another, by their date."""
    still_awaited: list[ValueKey] = field(default_factory=list)


def load_table(
    book: Book, name: str, path: Path, actor: audit.Actor, options: ReadOptions | None = None, *, dry_run: bool = False
) -> TableReport:
    report = TableReport(name := table_name(name), path.name, dry_run)
    given = _read(name, Table(path, _LAYOUT, options or ReadOptions()))
    with book.db.reading() if dry_run else book.changing() as connection:
        days = table_values.c.day.between(min(key.day for key in given), max(key.day for key in given))
        known = {ValueKey(name, each.name, each.date): each.value for each in current_values(connection, name, days)}
        changed = {key: value for key, value in given.items() if known.get(key) != value}
        corrections = sorted(Change(key.day, key.name, known[key], changed[key]) for key in changed.keys() & known)
        report.added, report.corrected = len(changed) - len(corrections), len(corrections)
        report.unchanged, report.corrections = len(given) - len(changed), corrections[:LISTED_AT_MOST]
        last = select(func.max(table_loads.c.version)).where(table_loads.c.table_name == name)
        report.version = (connection.scalar(last) or 0) + bool(changed)
        uses = list(uses_of(connection, name, changed.keys() & known))
        stale = {(use.effective_date, use.policy_id) for use in uses if use.value != changed[use.key]}
        report.contradicted = dict(sorted(Counter(day for day, _ in stale).items()))
        report.still_awaited = [key for key in still_awaited(connection) if key.table == name and key not in given]
        if not dry_run:
            if corrections:
                actor.require(Guarded.CORRECTION)
            _store(connection, report, changed, actor)
            _name_contradicted_work(connection, uses, changed)
    return report


def dismiss_corrections(book: Book, name: str, day: date | None, actor: audit.Actor) -> int:
    """Records an operator's word that events may stand on the values that they used. Returns how many do."""
    name, stored = table_name(name), stored_contradictions.c
    theirs = [stored.kind == ContradictionKind.TABLE_VALUE.value, stored.source == name]
    theirs += [stored.as_of == day] if day else []
    with book.changing() as connection:
        events = connection.execute(select(stored.as_of, stored.policy_id).where(*theirs).distinct()).all()
        if not events:
            raise Refusal(
                "no_contradiction",
                f"No event{f' of {day}' if day else ''} stands on a corrected value of {name}.",
                table=name,
            )
        connection.execute(stored_contradictions.delete().where(*theirs))
        audit.record(connection, actor, "table dismiss", name, events=Counter(on for on, _ in events))
    return len(events)


def _read(name: str, table: Table) -> dict[ValueKey, Decimal]:
    def a_name(cell: Cell) -> str:
        if cell == "":
            raise ValueError("it is blank")
        return short_text(cell)

    def a_value(cell: Cell) -> Decimal:
        value = table.cell_parser.measure(cell)
        if abs(value) >= LARGEST_AMOUNT or -int(value.normalize().as_tuple().exponent) > _MOST_DECIMALS:
            raise ValueError(f"a value is below {LARGEST_AMOUNT:,f}, with at most {_MOST_DECIMALS} decimals")
        if name == PRICES and value <= 0:
            raise ValueError("a price must be more than zero")
        return value

    table.require(_LAYOUT.columns)
    found: dict[ValueKey, tuple[int, Decimal]] = {}
    for number, row in table.all_parsed(
        {"date": table.cell_parser.day, "name": a_name, "value": a_value}, at_most=MAX_ROWS
    ):
        earlier, value = found.setdefault(ValueKey(name, row["name"], row["date"]), (number, row["value"]))
        if value != row["value"]:
            table.faults.add(number, f"row {earlier} gives {value:f} for the same name and date", "value", row["value"])
            table.faults.refuse_if_full()
    table.faults.refuse_if_any()
    if not found:
        raise Refusal("empty_file", f"{table.name} has a header and no values.")
    return {key: value for key, (_, value) in found.items()}


def _store(
    connection: Connection, report: TableReport, changed: Mapping[ValueKey, Decimal], actor: audit.Actor
) -> None:
    if changed:
        next_version(connection)  # so that the engine tries waiting events again
        raised = book_state.update().values(table_load=book_state.c.table_load + 1).returning(book_state.c.table_load)
        version = Version(
            load=connection.execute(raised).scalar_one(),
            table_name=report.table,
            version=report.version,
            loaded_at=now(connection),
            loaded_by=actor.name_on(connection),
            file=report.file,
            added=report.added,
            corrected=report.corrected,
            first_day=min(key.day for key in changed),
            last_day=max(key.day for key in changed),
        )
        connection.execute(table_loads.insert().values(version._asdict()))
        rows = [(*key, version.load, f"{value:f}") for key, value in changed.items()]
        bulk.insert(connection, table_values, table_values.c.keys(), rows)
    counts = {"added": report.added, "corrected": report.corrected, "unchanged": report.unchanged}
    detail = {"file": report.file, "version": report.version, **counts, "corrections": report.corrections}
    audit.record(connection, actor, "table load", report.table, **detail)


def _name_contradicted_work(connection: Connection, uses: list[Use], values: Mapping[ValueKey, Decimal]) -> None:
    """Raises an item for each use of a value that is now another, and ends it if the value has been put back."""
    for batch in bulk.batches(uses):
        raised, resolved = list[Contradiction](), list[Contradiction]()
        for use in batch:
            (resolved if use.value == values[use.key] else raised).append(
                Contradiction(
                    policy_id=use.policy_id,
                    kind=ContradictionKind.TABLE_VALUE.value,
                    said=f"{use.key} at {use.value:f}, since corrected to {values[use.key]:f}",
                    source=use.key.table,
                    as_of=use.effective_date,
                    subject=f"{use.effective_date} {use.key}",
                )
            )
        contradictions.resolve(connection, resolved)
        contradictions.add(connection, raised)
