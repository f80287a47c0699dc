"""What `vade status` says about a clock that cannot be trusted, and an operator's word that it can."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from engine import audit
from engine.clock.walltime import utc_text
from engine.command import Remedy
from engine.errors import Refusal
from engine.job import BaseInstallation
from engine.oversight.commands import AcceptClock
from engine.scheduler import occurrences
from engine.scheduler.attention import Attention, Severity
from engine.scheduler.clock_watch import has_gone_back, mark_accepted, read_clock_state
from engine.store.clock import now
from engine.store.database import Database

JOB = "clock"
DISAGREES, LEAPT, WENT_BACK = "disagrees", "leapt", "went_back"
_ACCEPT = Remedy("put the clock right; once it is, {}", AcceptClock())


@dataclass(frozen=True, slots=True)
class Accepted:
    now: datetime
    was_in_doubt: bool
    notes: list[str]


def attention(db: Database, connection: Connection, instant: datetime) -> Iterator[Attention]:
    def item(kind: str, summary: str, remedy: str) -> Attention:
        return Attention(f"{JOB}:{kind}", Severity.FAILED, JOB, kind, summary, remedy)

    state, disagreement = read_clock_state(connection), db.clock.disagreement(now(connection))
    if disagreement:
        remedy = "put the wrong one right (vade doctor shows both); work then goes on by itself"
        yield item(DISAGREES, f"{disagreement} Nothing is dated meanwhile", remedy)
    if state.leap_from and state.leap_to:
        summary = f"The clock leapt from {utc_text(state.leap_from)} to {utc_text(state.leap_to)}, so nothing is dated"
        yield item(LEAPT, summary, _ACCEPT)
    elif state.latest and has_gone_back(state.latest, instant) and not disagreement:
        summary = f"The clock has gone back from {utc_text(state.latest)}, so no invoice takes a number"
        yield item(WENT_BACK, summary, _ACCEPT)


def accept(installation: BaseInstallation, actor: audit.Actor) -> Accepted:
    """Takes the clock to be right as it now reads, and brings back whatever was scheduled by a later one."""
    db = installation.db
    with db.writing(wake=True, dated=False) as connection:
        instant, before = now(connection), read_clock_state(connection)
        if disagreement := db.clock.disagreement(instant):
            raise Refusal("clocks_disagree", f"{disagreement} Put the wrong one right; work then goes on by itself.")
        notes = [note for job in installation.jobs for note in job.after_clock_accepted(connection, instant)]
        occurrences.forget_after(connection, instant)
        mark_accepted(connection, instant)
        audit.record(connection, actor, "clock accept", utc_text(instant), before=before, notes=notes)
    return Accepted(instant, before.leap_to is not None or has_gone_back(before.latest, instant), notes)
