"""The clocks of the host and of our database, side by side, with what is wrong and its remedy."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from engine.clock.zones import RULES_VERSION, release
from engine.scheduler import presence
from engine.scheduler.attention import OVERDUE_AFTER, JobStatus
from engine.scheduler.zone_rules import is_older, newest_seen
from engine.store.clock import now
from engine.store.database import Database, server_zone, session_zone
from engine.text import duration

MOST_SKEW_SECONDS = 2.0
# There are several releases in most years, so rules half a year past the end of their own have probably missed one.
_STALE_AFTER_MONTHS = 6


@dataclass(frozen=True, slots=True)
class Diagnosis:
    kind: str
    summary: str
    remedy: str


@dataclass(frozen=True, slots=True)
class ClockReport:
    host_utc_now: datetime
    host_local_now: datetime
    host_zone: str
    db_utc_now: datetime
    session_zone: str
    server_zone: str
    client_zone: str | None
    skew_seconds: float
    """The host's clock less the database's."""
    zone_rules: str
    zone_rules_age: str
    pending: list[JobStatus]
    findings: list[Diagnosis]


def checkup(db: Database, pending: list[JobStatus]) -> ClockReport:
    """Compares the host's clock with the database's, and looks for old zone rules and overdue jobs."""
    with db.reading() as connection:
        session, newest, engines = session_zone(connection), newest_seen(connection), presence.alive(db, connection)
        db_now, host_now = side_by_side(lambda: now(connection))
    skew, stale_months = (
        (host_now - db_now).total_seconds(),
        (db_now.year - release(RULES_VERSION)[0] - 1) * 12 + db_now.month - 1,
    )
    behind = {"this host": RULES_VERSION} | {f"the engine on {engine.host}": engine.zone_rules for engine in engines}
    findings = [*skewed(skew), *_zone_rules(stale_months, behind, newest), *_overdue(pending)]
    age = f"from {release(RULES_VERSION)[0]}"
    zones = session, server_zone(db.url), os.environ.get("PGTZ")
    return ClockReport(
        host_now,
        host_now.astimezone(),
        host_zone(),
        db_now,
        *zones,
        round(skew, 3),
        RULES_VERSION,
        age,
        pending,
        findings,
    )


def side_by_side(read_clock: Callable[[], datetime]) -> tuple[datetime, datetime]:
    """Reads a database's clock, and returns that with the host's time at the middle of the round trip."""
    before, started = datetime.now(UTC), time.monotonic()
    theirs = read_clock()
    return theirs, before + timedelta(seconds=(time.monotonic() - started) / 2)


def host_zone() -> str:
    linked = str(Path("/etc/localtime").resolve()).partition("zoneinfo/")[2]
    return os.environ.get("TZ") or linked or time.strftime("%Z")


def skewed(seconds: float) -> Iterator[Diagnosis]:
    if abs(seconds) > MOST_SKEW_SECONDS:
        summary = (
            f"This host's clock is {duration(abs(seconds))} {'ahead of' if seconds > 0 else 'behind'} the database's."
        )
        yield Diagnosis(
            "skew", summary, "Run NTP on both. What is due goes by the database's clock, so check that one first."
        )


def _zone_rules(stale_months: int, versions: dict[str, str], newest: str | None) -> Iterator[Diagnosis]:
    remedy = "Run `pip install -U tzdata` there and restart the engine. Pending instants then move by themselves."
    if stale_months >= _STALE_AFTER_MONTHS:
        summary = (
            f"The zone rules, {RULES_VERSION}, are at least {stale_months} months old. A zone's law may have changed."
        )
        yield Diagnosis("stale_zone_rules", summary, remedy)
    for where, version in versions.items():
        if is_older(version, newest):
            yield Diagnosis(
                "older_zone_rules",
                f"The zone rules of {where}, {version}, are older than the {newest} seen here.",
                remedy,
            )


def _overdue(pending: list[JobStatus]) -> Iterator[Diagnosis]:
    for job in pending:
        if not job.paused and (late := -(job.seconds_until_due or 0)) > OVERDUE_AFTER.total_seconds():
            yield Diagnosis(
                "overdue",
                f"{job.job} was due {duration(late)} ago and has not gone.",
                "The Overview, or `vade status`, says what holds it up.",
            )
