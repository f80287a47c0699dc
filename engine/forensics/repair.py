"""Converting another application's wall times to UTC: by zone and not by offset, on the record, and once."""

import socket
import uuid
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Column, DateTime, MetaData, String, Table, Text, bindparam, func, inspect, select, text

from engine import audit, identity, jsontext
from engine.clock.walltime import Fold, Gap, passes, resolve
from engine.clock.zones import zone
from engine.errors import Refusal, option_flag
from engine.forensics.target import Address, ColumnKind, Target, open_target, read_value
from engine.store.bulk import batches
from engine.text import counted

MAX_ROWS = 500_000
ROWS_SHOWN = 50


@dataclass(frozen=True, slots=True)
class Conversion:
    """The wall times to convert to UTC, and how to read them.

    The range is from `since` up to, and not including, `until`.
    """

    zone: str
    since: datetime
    until: datetime
    gap: Gap | None = None
    fold: Fold | None = None
    skip_repaired: bool = False


@dataclass(frozen=True, slots=True)
class RowChange:
    key: str
    old: str
    new: str


@dataclass(frozen=True, slots=True)
class Undecided:
    """A row in a gap or a fold, which cannot be converted until the operator chooses how."""

    key: str
    old: str
    problem: str
    choices: dict[str, str]


@dataclass(slots=True)
class Repair:
    applied: bool = False
    rows: int = 0
    already_repaired: int = 0
    left_alone: int = 0
    """The rows that are not converted: they have an offset already, hold no time, or are in a gap and skipped."""
    changes: list[RowChange] = field(default_factory=list)
    undecided: list[Undecided] = field(default_factory=list)


def repair(address: Address, conversion: Conversion, actor: audit.Actor | None) -> Repair:
    """Converts a column's wall times to UTC, and records each change. With no `actor`, it is only a preview."""
    zone(conversion.zone)
    if conversion.until <= conversion.since:
        raise Refusal("bad_value", advice="$until must be after $since.")
    with open_target(address, write=actor is not None) as target:
        _check_target(target)
        repairs, repaired = _record_tables(target)
        result, updates = _plan(target, conversion, repaired)
        if actor is None:
            return result
        _check_plan(result)
        # MySQL commits when it creates a table, so that comes before the transaction that counts.
        repairs.metadata.create_all(target.connection)
        target.connection.commit()
        if target.dialect == "sqlite":
            target.connection.exec_driver_sql("BEGIN IMMEDIATE")
        result, updates = _plan(target, conversion, repaired, lock=True)
        _check_plan(result)
        repair_id, where = uuid.uuid4().hex, _where(target)
        summary = {"from_zone": conversion.zone, "since": str(conversion.since), "until": str(conversion.until)}
        summary |= {
            "only_where": jsontext.dumps(address.only or {}),
            "actor": f"{identity.login()}@{socket.gethostname()}",
            "reason": actor.reason or "",
        }
        target.connection.execute(
            repairs.insert().values(id=repair_id, at_utc=target.utc_now().replace(tzinfo=None), **where, **summary)
        )
        update = target.table.update().where(target.key == bindparam("vade_key"))
        update = update.values(
            {
                target.column: bindparam(
                    "vade_new", type_=target.stored.type if target.holds is not ColumnKind.TEXT else String
                )
            }
        )
        for batch in batches(updates):
            record = [
                where | {"row_key": str(key), "repair_id": repair_id, "old_value": str(old), "new_value": str(new)}
                for key, old, new in batch
            ]
            target.connection.execute(
                repaired.insert(), record
            )  # its primary key stops a second repair that races this one
            target.connection.execute(update, [{"vade_key": key, "vade_new": new} for key, _, new in batch])
        target.connection.commit()
    result.applied = True
    return result


def _check_target(target: Target) -> None:
    if target.holds is ColumnKind.INSTANT:
        raise Refusal(
            "wrong_column_type",
            f"{target.column.name} holds instants, not wall times, so there is nothing to convert.",
            column=target.column.name,
        )
    if target.key is target.column:
        raise Refusal("conflicting_options", advice="$key must be another column than the one that is converted.")
    if target.dialect == "mysql" and str(target.table.kwargs.get("mysql_engine", "InnoDB")).lower() != "innodb":
        raise Refusal(
            "no_transactions",
            f"{target.table.name} has no transactions, so a repair could stop half-way. Convert it to InnoDB first.",
            table=target.table.name,
        )
    if list(target.table.primary_key) != [target.key]:
        total, distinct = target.connection.execute(
            select(func.count(text("1")), func.count(target.key.distinct()))
        ).one()
        if total != distinct:
            raise Refusal(
                "key_not_unique",
                f"{target.key.name} does not tell every row from the others.",
                advice="Give a unique column as $key.",
                key=target.key.name,
            )


def _check_plan(result: Repair) -> None:
    if result.undecided:
        listed = (f"\n  row {each.key}, {each.old}: {each.problem}" for each in result.undecided[:20])
        raise Refusal(
            "undecided_rows",
            f"Nothing was converted, because of these rows:{''.join(listed)}",
            advice="\nDecide these with $gap next_valid|skip and $fold first|second.",
            rows=len(result.undecided),
        )
    if result.already_repaired:
        raise Refusal(
            "already_repaired",
            f"{counted(result.already_repaired, 'row')} in this range converted before, as "
            "vade_clock_repair_rows shows. Nothing was converted.",
            advice="Narrow the range, or add $skip_repaired.",
            rows=result.already_repaired,
        )
    if not result.rows:
        raise Refusal(
            "nothing_to_convert",
            "No row in this range is left to convert. vade_clock_repairs lists any earlier repair.",
        )


def _where(target: Target) -> dict[str, str]:
    return {"table_name": target.table.name, "column_name": target.column.name}


def _plan(
    target: Target, conversion: Conversion, repaired: Table, *, lock: bool = False
) -> tuple[Repair, list[tuple[Any, Any, Any]]]:
    connection, result, updates = target.connection, Repair(), []
    query = select(target.key, target.stored.label("vade_stored")).where(
        *target.around(conversion.since, conversion.until)
    )
    query = query.order_by(target.key).limit(MAX_ROWS + 1)
    rows = connection.execute(query.with_for_update() if lock else query).all()
    if len(rows) > MAX_ROWS:
        raise Refusal(
            "limit_passed",
            f"The range has more than the limit of {MAX_ROWS:,} rows.",
            advice="Narrow it with $only.",
            limit=MAX_ROWS,
        )
    done = _repaired_keys(target, repaired, [str(key) for key, _ in rows])
    for key, stored in rows:
        wall = read_value(stored)
        if wall and not conversion.since <= wall.replace(tzinfo=None) < conversion.until:
            continue
        if str(key) in done:
            result.already_repaired += not conversion.skip_repaired
        elif wall is None or wall.tzinfo:
            result.left_alone += 1
        elif problem := _undecided(str(key), wall, conversion):
            result.undecided.append(problem)
        elif firing := resolve(wall, conversion.zone, conversion.gap or Gap.NEXT_VALID, conversion.fold or Fold.FIRST):
            new = _spelt_like(stored, firing.instant.replace(tzinfo=None))
            updates.append((key, stored, new))
            result.changes += [RowChange(str(key), str(stored), str(new))] if len(updates) <= ROWS_SHOWN else []
        else:
            result.left_alone += 1
    result.rows = len(updates)
    return result, updates


def _repaired_keys(target: Target, repaired: Table, keys: list[str]) -> set[str]:
    if not inspect(target.connection).has_table(repaired.name, repaired.schema):
        return set()
    same = [repaired.c[column] == value for column, value in _where(target).items()]
    earlier = select(repaired.c.key_name).where(*same).limit(1)
    if (name := target.connection.scalar(earlier)) not in (None, target.key.name):
        raise Refusal(
            "key_changed",
            f"Earlier repairs of this column went by {name}.",
            advice="Use the same $key, so that no row is converted twice.",
            key=name,
        )
    query = select(repaired.c.row_key).where(*same)
    return {
        key for batch in batches(keys) for key in target.connection.scalars(query.where(repaired.c.row_key.in_(batch)))
    }


def _undecided(key: str, wall: datetime, conversion: Conversion) -> Undecided | None:
    found = passes(wall, conversion.zone)
    if not found and conversion.gap is None:
        later = resolve(wall, conversion.zone)
        choices = {
            f"{option_flag('gap')} next_valid": f"{later.instant:%Y-%m-%d %H:%M:%S}" if later else "",
            f"{option_flag('gap')} skip": "left as it is",
        }
        return Undecided(key, str(wall), f"in a gap: the clocks skipped it in {conversion.zone}", choices)
    if len(found) > 1 and conversion.fold is None:
        choices = {
            f"{option_flag('fold')} {fold}": f"{firing.instant:%Y-%m-%d %H:%M:%S}"
            for fold, firing in zip(Fold, found, strict=True)
        }
        return Undecided(key, str(wall), f"in a fold: the clocks showed it twice in {conversion.zone}", choices)
    return None


def _spelt_like(stored: object, moment: datetime) -> datetime | str:
    """Returns `moment` in the same form as the stored value.

    Text keeps its separator and its precision, or it would no longer sort with its neighbours.
    """
    if not isinstance(stored, str):
        return moment
    stored = stored.strip()
    return moment.isoformat("T" if "T" in stored else " ", "microseconds")[: len(stored)] + stored[26:]


def _record_tables(target: Target) -> tuple[Table, Table]:
    metadata = MetaData(schema=target.table.schema)
    # MySQL would otherwise take two keys that differ only in case for one.
    key_type = String(400, collation="utf8mb4_bin" if target.dialect == "mysql" else None)
    details = (
        Column(name, Text, nullable=False) for name in ("from_zone", "since", "until", "only_where", "actor", "reason")
    )
    repairs = Table(
        "vade_clock_repairs",
        metadata,
        Column("id", String(32), primary_key=True),
        Column("at_utc", DateTime, nullable=False),
        Column("table_name", String(128), nullable=False),
        Column("column_name", String(128), nullable=False),
        *details,
    )
    rows = Table(
        "vade_clock_repair_rows",
        metadata,
        Column("table_name", String(128), primary_key=True),
        Column("column_name", String(128), primary_key=True),
        Column("row_key", key_type, primary_key=True),
        Column("key_name", String(128), nullable=False, default=target.key.name),
        Column("repair_id", String(32), nullable=False),
        Column("old_value", Text, nullable=False),
        Column("new_value", Text, nullable=False),
    )
    return repairs, rows
