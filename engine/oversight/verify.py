"""The guarantees, checked on the stored data."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import Connection

from engine.anniversary import checks as anniversary
from engine.campaigns import attention as campaigns
from engine.invoicing import series_audit as invoicing
from engine.oversight.office import Office
from engine.scheduler.attention import Finding
from engine.store import schema

SHOWN_PER_CHECK = 100

_GUARDS = {
    "sqlite": ("{}_no_update", "{}_no_delete", "{}_no_replace"),
    "postgresql": ("{}_append_only",),
}


@dataclass(frozen=True, slots=True)
class Verdict:
    ok: bool
    checks: list[str]
    finding_count: int
    findings: list[Finding]


def verify(office: Office) -> Verdict:
    """In one snapshot, so it can run beside an engine."""
    findings, count = [], 0
    with office.db.reading() as connection:
        checks = {check.__name__: check(office.book, connection) for check in anniversary.CHECKS}
        checks |= {check.__name__: check(office.db, connection) for check in (*invoicing.CHECKS, *campaigns.CHECKS)}
        checks["guards_in_place"] = _guards_in_place(connection)
        for found in checks.values():
            for place, finding in enumerate(found):
                count += 1
                findings += [finding] if place < SHOWN_PER_CHECK else []
    return Verdict(not count, [name.replace("_", " ") for name in checks], count, findings)


def _guards_in_place(connection: Connection) -> Iterator[Finding]:
    wanted = {name.format(table) for table in ("journal", "audit") for name in _GUARDS[connection.dialect.name]}
    for name in sorted((wanted | {"journal_open_period", "policies_version"}) - schema.triggers(connection)):
        yield Finding("guards in place", name, "this trigger has been dropped or disabled")
