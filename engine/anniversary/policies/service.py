"""Recording that a notice was served, from which the days until its lapse are counted."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from sqlalchemy import Connection, select

from engine import audit, jsontext
from engine.anniversary.arrears import days_of_notice, standing_notice
from engine.anniversary.book import Book, read_policies, read_policy, write_policies
from engine.anniversary.loading.inputs import RejectedRow
from engine.anniversary.policies.columns import policy_id as parse_id
from engine.anniversary.policies.paid_to import add_notes
from engine.anniversary.policy import PolicyRow, PolicyStatus
from engine.anniversary.rules.adoption import use_rules
from engine.anniversary.tables import policy_notes
from engine.errors import Refusal
from engine.store import bulk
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
    """A file's rows whose notices no longer stand, or have a later service. There is nothing to record."""


def record_service(book: Book, policy_id: str, day: date, actor: audit.Actor) -> ServiceReport:
    with book.changing() as connection:
        use_rules(book, connection, actor)
        services = _Services(book, connection, [policy_id], actor)
        services.add(policy_id, day)
        return ServiceReport(services.write())


def withdraw_service(book: Book, policy_id: str, actor: audit.Actor) -> ServiceReport:
    """Takes back a service that was recorded in error. The policy cannot lapse until there is another."""
    with book.changing() as connection:
        use_rules(book, connection, actor)
        row = read_policy(connection, policy_id, lock=True)
        if row.status != PolicyStatus.IN_FORCE:
            message = f"{policy_id} is {row.status}. Reinstate it first, and then withdraw the service."
            raise Refusal("not_in_force", message, policy_id=policy_id, status=row.status)
        if row.served_on is None:
            raise Refusal("no_notice", f"{policy_id} has no service on record.", policy_id=policy_id)
        write_policies(book, connection, [row._replace(served_on=None)])
        today = book.today(now(connection), row.jurisdiction)
        add_notes(connection, "withdrawn", [(policy_id, today, {"service_of": row.served_on})])
        audit.record(connection, actor, "policy served", policy_id, withdrawn=row.served_on)
    return ServiceReport()


def record_service_file(book: Book, path: Path, actor: audit.Actor, options: ReadOptions) -> ServiceReport:
    """Records every row of a file, or none if one is refused."""
    table, report = Table(path, _LAYOUT, options), ServiceReport()
    column = _date_column(table.columns)
    table.require(["policy_id", column])
    rows = table.all_parsed({"policy_id": parse_id, column: table.cell_parser.day}, at_most=MAX_ROWS)
    with book.changing() as connection:
        use_rules(book, connection, actor)
        seen: dict[str, date] = {}
        for batch in bulk.batches(rows):
            services = _Services(book, connection, [values["policy_id"] for _, values in batch], actor)
            for number, values in batch:
                key, day = values["policy_id"], values[column]
                try:
                    if seen.setdefault(key, day) != day:
                        raise Refusal("bad_value", f"an earlier row has {seen[key]} for it")
                    services.add(key, day, may_go_back=False)
                except Refusal as refusal:
                    if refusal.code == "notice_overtaken":
                        report.overtaken.append(RejectedRow(number, key, str(refusal)))
                        continue
                    table.faults.add(number, str(refusal), "policy_id", key)
                    table.faults.refuse_if_full()
            report.served += services.write()
        table.faults.refuse_if_any()
    return report


def _date_column(columns: Sequence[str]) -> str:
    return next((name for name in _DATE_COLUMNS if name in columns), _DATE_COLUMNS[0])


class _Services:
    """Up to a batch of services, which are checked one by one and written together."""

    def __init__(self, book: Book, connection: Connection, ids: Sequence[str], actor: audit.Actor) -> None:
        self._book, self._connection, self._actor = book, connection, actor
        self._rows, self._instant = read_policies(connection, ids, lock=True), now(connection)
        self._added: list[tuple[str, date]] = []
        self._changed: dict[str, PolicyRow] = {}
        self._recorded_for = defaultdict[tuple[str, date], set[str]](set)
        """The dates of the notices that earlier services were for, by policy and day."""
        theirs = bulk.among(connection, policy_notes.c.policy_id, ids), policy_notes.c.kind == "served"
        for key, day, detail in connection.execute(
            select(*policy_notes.c["policy_id", "day", "detail"]).where(*theirs)
        ):
            self._recorded_for[key, day].add(jsontext.loads(detail)["notice_of"])

    def add(self, policy_id: str, day: date, *, may_go_back: bool = True) -> None:
        row = self._rows.get(policy_id) or read_policy(self._connection, policy_id)  # which refuses an unknown one
        _check(row, day, self._book.today(self._instant, row.jurisdiction))
        if row.served_on and day < row.served_on and not may_go_back:  # that would shorten the holder's notice
            message = f"{policy_id} has a later service, {row.served_on}. To move it back, record this one by itself."
            raise Refusal("notice_overtaken", message, policy_id=policy_id)
        if day != row.served_on:
            if self._recorded_for[policy_id, day] - {str(row.notice_on)} and day <= (row.advanced_on or date.min):
                message = f"What was served on {day} was an earlier notice of {policy_id}, which a payment has voided."
                raise Refusal("notice_overtaken", message, policy_id=policy_id)
            detail = {"on": day, "notice": row.notice_on, "previously": row.served_on}
            audit.record(self._connection, self._actor, "policy served", policy_id, **detail)
            days = days_of_notice(self._book.rules.terms(row.product, row.jurisdiction), row._replace(served_on=None))
            self._rows[policy_id] = self._changed[policy_id] = row._replace(served_on=day, served_days=days)
        self._added.append((policy_id, day))

    def write(self) -> list[Served]:
        changed = self._changed
        notes = [
            (key, day, {"notice_of": changed[key].notice_on})
            for key, day in dict(self._added).items()
            if key in changed
        ]
        add_notes(self._connection, "served", notes)
        written = write_policies(self._book, self._connection, list(changed.values()))
        rows = self._rows | {row.policy_id: row for row in written}
        return [Served(key, day, rows[key].arrears_date) for key, day in self._added]


def _check(row: PolicyRow, day: date, today: date) -> None:
    policy_id = row.policy_id
    if row.notice_on is None:
        raise Refusal(
            "no_notice",
            f"{policy_id} has had no notice. `vade policy arrears` lists those who have.",
            policy_id=policy_id,
        )
    if row.status != PolicyStatus.IN_FORCE or not standing_notice(row):
        why = f"it is {row.status}" if row.status != PolicyStatus.IN_FORCE else "a payment has voided it"
        raise Refusal("notice_overtaken", f"The notice of {policy_id} no longer stands: {why}.", policy_id=policy_id)
    if day > today:
        raise Refusal(
            "future_date", f"{day} is in the future; today is {today}. Record a service once it is made.", today=today
        )
    if day < row.notice_on:
        raise Refusal(
            "notice_overtaken" if day <= (row.advanced_on or date.min) else "date_too_early",
            f"{day} is before the notice of {policy_id}, which is dated {row.notice_on}.",
            earliest=row.notice_on,
        )
