"""Recording that a notice was served, from which the days until its lapse are counted."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from sqlalchemy import Connection, select

from engine import audit, jsontext
from engine.anniversary.arrears import standing_notice
from engine.anniversary.book import Book, read_policy, write_policies
from engine.anniversary.loading.inputs import RejectedRow
from engine.anniversary.policies.columns import policy_id as parse_id
from engine.anniversary.policies.paid_to import add_notes
from engine.anniversary.policy import PolicyStatus
from engine.anniversary.rules.adoption import use_rules
from engine.anniversary.tables import policy_notes
from engine.errors import Refusal
from engine.store.clock import now
from engine.tabular.options import ReadOptions
from engine.tabular.table import Layout, Table

MAX_ROWS = 50_000  # they are recorded one by one, in one transaction

_DATE_COLUMNS = "served_on", "notice_served_on", "date", "on"
_LAYOUT = Layout(("policy_id", *_DATE_COLUMNS), dates=_DATE_COLUMNS)


@dataclass(frozen=True, slots=True)
class Served:
    policy_id: str
    served_on: date
    lapses_on: date | None


@dataclass(slots=True)
class ServiceReport:
    served: list[Served] = field(default_factory=list)
    overtaken: list[RejectedRow] = field(default_factory=list)
    """A file's rows whose notices no longer stand, as after a payment. There is nothing to record."""


def record_service(book: Book, policy_id: str, day: date, actor: audit.Actor) -> ServiceReport:
    with book.changing() as connection:
        use_rules(book, connection, actor)
        return ServiceReport([_record(book, connection, policy_id, day, actor)])


def record_service_file(book: Book, path: Path, actor: audit.Actor, options: ReadOptions) -> ServiceReport:
    """Records every row of a file, or none if one is refused."""
    table, report = Table(path, _LAYOUT, options), ServiceReport()
    column = _date_column(table.columns)
    table.require(["policy_id", column])
    rows = table.all_parsed({"policy_id": parse_id, column: table.cell_parser.day}, at_most=MAX_ROWS)
    with book.changing() as connection:
        use_rules(book, connection, actor)
        seen: dict[str, date] = {}
        for number, values in rows:
            key, day = values["policy_id"], values[column]
            try:
                if seen.setdefault(key, day) != day:
                    raise Refusal("bad_value", f"an earlier row has {seen[key]} for it")
                report.served.append(_record(book, connection, key, day, actor))
            except Refusal as refusal:
                if refusal.code == "notice_overtaken":
                    report.overtaken.append(RejectedRow(number, key, str(refusal)))
                    continue
                table.faults.add(number, str(refusal), "policy_id", key)
                table.faults.refuse_if_full()
        table.faults.refuse_if_any()
    return report


def _date_column(columns: Sequence[str]) -> str:
    return next((name for name in _DATE_COLUMNS if name in columns), _DATE_COLUMNS[0])


def _record(book: Book, connection: Connection, policy_id: str, day: date, actor: audit.Actor) -> Served:
    row = read_policy(connection, policy_id, lock=True)
    if row.notice_on is None:
        raise Refusal(
            "no_notice",
            f"{policy_id} has had no notice. `vade policy arrears` lists those who have.",
            policy_id=policy_id,
        )
    if row.status != PolicyStatus.IN_FORCE or not standing_notice(row):
        why = f"it is {row.status}" if row.status != PolicyStatus.IN_FORCE else "a payment has voided it"
        raise Refusal("notice_overtaken", f"The notice of {policy_id} no longer stands: {why}.", policy_id=policy_id)
    if day > (today := book.today(now(connection), row.jurisdiction)):
        raise Refusal(
            "future_date", f"{day} is in the future; today is {today}. Record a service once it is made.", today=today
        )
    if day < row.notice_on:
        raise Refusal(
            "notice_overtaken" if day <= (row.advanced_on or date.min) else "date_too_early",
            f"{day} is before the notice of {policy_id}, which is dated {row.notice_on}.",
            earliest=row.notice_on,
        )
    if day != row.served_on:
        same_day = policy_notes.c.policy_id == policy_id, policy_notes.c.kind == "served", policy_notes.c.day == day
        recorded_for = {
            jsontext.loads(each)["notice_of"]
            for each in connection.scalars(select(policy_notes.c.detail).where(*same_day))
        }
        if recorded_for - {str(row.notice_on)} and day <= (row.advanced_on or date.min):
            message = f"What was served on {day} was an earlier notice of {policy_id}, which a payment has voided."
            raise Refusal("notice_overtaken", message, policy_id=policy_id)
        audit.record(
            connection, actor, "policy served", policy_id, on=day, notice=row.notice_on, previously=row.served_on
        )
        add_notes(connection, "served", [(policy_id, day, {"notice_of": row.notice_on})])
        (row,) = write_policies(book, connection, [row._replace(served_on=day)])
    return Served(policy_id, day, row.arrears_date)
