"""The dated tables' part of `vade status` and `vade verify`."""

from collections.abc import Iterator
from datetime import date

from sqlalchemy import Connection, func, select

from engine.anniversary.book import JOB, Book
from engine.anniversary.commands.runs import Reverse, Run
from engine.anniversary.commands.tables import DismissCorrections, LoadTable
from engine.anniversary.dated_tables.queries import loaded_among
from engine.anniversary.dated_tables.uses import awaited
from engine.anniversary.policies.contradictions import ContradictionKind
from engine.anniversary.steps.table_reads import lacking
from engine.anniversary.tables import contradictions, table_loads, table_values
from engine.command import Remedy
from engine.parameters import BLANK
from engine.scheduler.attention import Attention, Finding, Severity
from engine.store import bulk
from engine.text import counted

_NAMED_AT_MOST = 10


def causes_of_waiting(connection: Connection) -> dict[date, tuple[str, Remedy]]:
    """For each date whose events wait for values: which ones, and what to do."""
    by_date, found = awaited(connection), {}
    loaded = loaded_among(connection, {key for keys in by_date.values() for key in keys})
    for day, keys in by_date.items():
        if missing := keys - loaded:
            found[day] = lacking(missing), load_remedy(day, min(missing).table)
        else:
            found[day] = "the values that were missing have come", Remedy("the engine retries, or {}", Run(date=day))
    return found


def load_remedy(day: date, table: str = BLANK) -> Remedy:
    return Remedy("{}; the engine then retries, or {}", LoadTable(name=table, file=BLANK), Run(date=day))


def corrected_values(connection: Connection) -> Iterator[Attention]:
    """One item for each table and date whose events used a value that has since been corrected."""
    stored, kind = contradictions.c, ContradictionKind.TABLE_VALUE.value
    groups: bulk.Query = select(
        stored.source,
        stored.as_of,
        func.count(stored.policy_id.distinct()),
        func.min(stored.said),
        func.max(stored.said),
    )
    groups = (
        groups.where(stored.kind == kind).group_by(stored.source, stored.as_of).order_by(stored.as_of, stored.source)
    )
    for table, day, count, said, other in connection.execute(groups).all():
        theirs = select(stored.policy_id).where(stored.kind == kind, stored.source == table, stored.as_of == day)
        ids = connection.scalars(theirs.distinct().order_by(stored.policy_id).limit(_NAMED_AT_MOST)).all()
        named = ", ".join(ids) + (f" and {count - len(ids):,} more" if count > len(ids) else "")
        summary = f"{counted(count, 'event')} of {day} used {said}{', and others' if other != said else ''}: {named}"
        remedy = Remedy(
            "{}, and run them again; or to let them stand, {}",
            Reverse(date=day, used_corrected=True),
            DismissCorrections(name=table, date=day),
        )
        yield Attention(f"{JOB}:{day}:{kind}:{table}", Severity.HELD, JOB, kind, summary, remedy, day, table, count)


def tables_are_kept(book: Book, connection: Connection) -> Iterator[Finding]:
    """Checks that each version of a dated table has as many values as were loaded."""
    counts = select(table_values.c.load, func.count()).group_by(table_values.c.load)
    stored = {load: count for load, count in connection.execute(counts)}
    for each in connection.execute(select(table_loads)):
        if (count := stored.pop(each.load, 0)) != each.added + each.corrected:
            problem = f"version {each.version} has {count:,} of its {each.added + each.corrected:,} values"
            yield Finding("tables kept", each.table_name, problem)
    if stored:
        yield Finding("tables kept", "the tables", f"no load accounts for {counted(sum(stored.values()), 'value')}")
