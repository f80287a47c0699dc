"""The state that a database is put in when it has been restored, and no longer knows what was done since its backup."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sqlalchemy import URL, Connection, func, select

from engine import audit
from engine.anniversary import lost
from engine.calendars.todays import calendar_date
from engine.campaigns import restoring as mail
from engine.clock.walltime import utc_text
from engine.config import Config
from engine.errors import Refusal, VadeError
from engine.invoicing.catch_up import require_catch_up
from engine.invoicing.tables import invoice_series
from engine.messaging import outbox
from engine.messaging.restores import record_restore
from engine.scheduler import brake
from engine.scheduler.clock_watch import read_clock_state
from engine.store import schema
from engine.store.clock import now
from engine.store.database import Database, reading_another

TOPIC = "vade.restored"

_ACTIONS_LISTED = 50
# A transaction that was open at the backup stamped its rows a little earlier.
_LONGEST_TRANSACTION = timedelta(hours=1)


@dataclass(slots=True)
class Salvage:
    """What could be learnt from the database that the backup replaced."""

    suppressions: int = 0
    lost_actions: list[str] = field(default_factory=list)
    """The first of the changes that operators made after the backup."""


@dataclass(frozen=True, slots=True)
class Restored:
    reconcile_from: datetime
    """The last moment that the backup knows of."""
    recipients_unknown: int
    series_to_catch_up: list[str]
    salvage: Salvage | None
    why_no_salvage: str | None


def enter_restored_state(
    db: Database, config: Config, warrant: audit.Warrant, source: str, replaced: URL | None, *, insist: bool = False
) -> Restored:
    """In one transaction. With `insist`, a replaced database that cannot be read is a refusal."""
    with db.writing(dated=False) as connection:
        instant = now(connection)
        if disagreement := db.clock.disagreement(instant):
            raise Refusal(f"{disagreement} Put that right first: the time of a restore decides which mail is in doubt.")
        since = _last_known_moment(connection, instant)
        salvage, why_not = None, "--replaced was not given."
        try:
            if replaced:
                with reading_another(replaced) as theirs:  # if it fails half-way, what was read is still true
                    salvage = _salvage(theirs, connection, since)
        except VadeError as error:
            if insist:
                raise
            why_not = str(error)
        brake.apply_pause(connection, list(brake.Work), warrant)
        today = max(calendar_date(instant, zone) for zone in config.zones)
        tag = record_restore(connection, instant, today)
        series = sorted(
            {
                *connection.scalars(select(invoice_series.c.series)),
                *(config.invoicing.series if config.invoicing else ()),
            }
        )
        require_catch_up(connection, series, calendar_date(since, config.business.zone))
        result = Restored(since, mail.doubt_unsent_mail(connection), series, salvage, None if salvage else why_not)
        data = {
            "reconcile_from": utc_text(since),
            "restored_at": utc_text(instant),
            "keys_kept": salvage is not None,
            "reason": warrant.reason,
        }
        outbox.add(connection, [outbox.message(message_key(tag), TOPIC, None, today, data)], instant)
        counts = {"recipients_unknown": result.recipients_unknown, "suppressions": salvage and salvage.suppressions}
        audit.record(connection, warrant, "restore", source, reconcile_from=since, key_tag=tag, **counts)
    return result


def message_key(tag: str) -> str:
    return f"vade:restored:1{tag}"


def _last_known_moment(connection: Connection, instant: datetime) -> datetime:
    """A stamp that is after `instant` came from a wrong clock, and says nothing."""
    stamps = [read_clock_state(connection).latest]
    for stamp in (audit.audit.c.at, outbox.outbox.c.created_at):
        latest = select(stamp).where(stamp <= instant).order_by(stamp.table.c.id.desc()).limit(1)
        stamps.append(connection.scalar(latest))
    return max((stamp for stamp in stamps if stamp and stamp <= instant), default=instant)


def _salvage(replaced: Connection, restored: Connection, since: datetime) -> Salvage:
    if schema.revision(replaced) is None:
        raise Refusal("The replaced database is not one of Vade's.")
    suppressions = mail.carry_over_suppressions(replaced, restored)
    lost.carry_over(replaced, restored, since - _LONGEST_TRANSACTION)
    entries = audit.audit.c
    known = restored.scalar(select(func.max(entries.id))) or 0
    later = select(*entries["at", "actor", "action", "subject"]).where(entries.id > known).order_by(entries.id)
    actions = [
        f"{utc_text(entry.at)} {entry.action} {entry.subject}, by {entry.actor}"
        for entry in replaced.execute(later.limit(_ACTIONS_LISTED))
    ]
    return Salvage(suppressions, actions)
