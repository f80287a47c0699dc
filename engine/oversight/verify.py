"""The guarantees, checked on the stored data."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection, select

from engine import archive, jsontext
from engine.audit import audit, audit_seals, seal_of
from engine.checksums import checksum
from engine.job import BaseInstallation
from engine.oversight.archiving import archivables
from engine.scheduler.attention import Finding
from engine.store import bulk, guards

SHOWN_PER_CHECK = 100


@dataclass(frozen=True, slots=True)
class Verification:
    ok: bool
    checks: list[str]
    finding_count: int
    findings: list[Finding]


def verify(installation: BaseInstallation) -> Verification:
    """Runs every job's checks in one snapshot, so that it can run beside an engine."""
    findings, count = [], 0
    with installation.db.reading() as connection:
        bulk.plan_for_whole_tables(connection)
        checks = {name: found for job in installation.jobs for name, found in job.checks(connection).items()}
        checks |= {check.__name__: check(connection) for check in (audit_is_whole, archive_is_whole, guards_in_place)}
        checks["archived_keys_kept"] = archived_keys_kept(connection, archivables(installation))
        for name, found in checks.items():
            for place, finding in enumerate(_as_far_as_it_gets(name, found)):
                count += 1
                findings += [finding] if place < SHOWN_PER_CHECK else []
    return Verification(not count, [name.replace("_", " ") for name in checks], count, findings)


def _as_far_as_it_gets(name: str, findings: Iterator[Finding]) -> Iterator[Finding]:
    """A check's findings. A record too damaged to read is one more, and the other checks go on."""
    try:
        yield from findings
    except (ValueError, LookupError, TypeError) as error:
        yield Finding(
            name.replace("_", " "), "a record", f"it cannot be read ({type(error).__name__}), so this check stopped"
        )


def audit_is_whole(connection: Connection) -> Iterator[Finding]:
    texts = audit.c["actor", "action", "subject", "reason", "detail", "host", "login", "approver"]
    query = select(audit.c.id, audit_seals.c.checksum, *texts).outerjoin(audit_seals, audit_seals.c.id == audit.c.id)
    for entry_id, seal, *entry in bulk.stream(connection, query):
        if seal != seal_of(entry):
            yield Finding("audit trail", f"entry {entry_id}", "it was changed, or was not written by Vade")
    kept = select(audit.c.id).where(audit.c.id == audit_seals.c.id)
    for (entry_id,) in bulk.stream(connection, select(audit_seals.c.id).where(~kept.exists())):
        yield Finding("audit trail", f"entry {entry_id}", "it has been deleted")


def archive_is_whole(connection: Connection) -> Iterator[Finding]:
    files = archive.files_of(connection)
    yield from (Finding("archive whole", each.name, fault) for each in files if (fault := each.fault()))
    recorded = {each.sha256 for each in files}
    for path, detail in connection.execute(select(audit.c.subject, audit.c.detail).where(audit.c.action == "archive")):
        if (digest := jsontext.loads(detail).get("sha256")) and digest not in recorded:
            yield Finding("archive whole", path, "it was written, and is no longer on record")


def archived_keys_kept(connection: Connection, tables: Sequence[archive.Archivable]) -> Iterator[Finding]:
    """What stops an archived row from being made again must be just what the files have."""
    for table in tables:
        files = archive.files_of(connection, table.kind)
        with suppress(archive.Unreadable):  # that has a finding of its own
            in_files = sum(checksum(table.kept_of(line)) for file in files for line in file.lines())
            if sum(map(checksum, table.kept(connection))) != in_files:
                problem = f"the keys that are kept are not those of the {sum(each.rows for each in files):,} archived"
                yield Finding("archive whole", table.kind, problem)


def guards_in_place(connection: Connection) -> Iterator[Finding]:
    for name in guards.missing_triggers(connection):
        yield Finding("guards in place", name, "this trigger has been dropped or disabled")
    for name in guards.missing_unique_keys(connection):
        yield Finding("guards in place", name, "this unique key has been dropped")
