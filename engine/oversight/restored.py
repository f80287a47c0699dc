"""The state that a database is put in when it has been restored, and no longer knows what was done since its backup."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import URL, ColumnElement, Connection, select, text

from engine import audit
from engine.anniversary import lost
from engine.calendars.todays import calendar_date
from engine.campaigns import restoring as mail
from engine.clock.walltime import utc_text
from engine.config import Config
from engine.errors import Refusal, VadeError
from engine.invoicing.series.catch_up import require_catch_up
from engine.invoicing.tables import invoice_series
from engine.messaging import outbox
from engine.messaging.restores import record_restore
from engine.scheduler import pauses
from engine.store import schema
from engine.store.clock import now
from engine.store.database import Database, reading_another

TOPIC = "vade.restored"

_ACTIONS_LISTED = 50
_DONE_AFTER_A_RESTORE = ("restore", "pause", "resume", "invoice resume", "clock accept")
_BEFORE_ANY_DATA = datetime(2000, 1, 1, tzinfo=UTC)
# A transaction that was open at the backup stamped its rows a little earlier.
_LONGEST_TRANSACTION = timedelta(hours=1)


@dataclass(slots=True)
class CarriedOver:
    """What could be learnt from the database that the backup replaced."""

    suppressions: int
    campaigns_paused: list[str]
    """Those that were changed, paused or cancelled after the backup."""
    lost_actions: list[str]
    """The first of the changes that operators made after the backup."""


@dataclass(frozen=True, slots=True)
class Restored:
    reconcile_from: datetime
    """The last moment that the backup knows of."""
    recipients_unknown: int
    campaigns_to_come: list[str]
    """The one-off campaigns that are not yet due. One may have been brought forward and sent after the backup."""
    series_to_catch_up: list[str]
    salvage: CarriedOver | None
    why_no_salvage: str | None


def enter_restored_state(
    db: Database, config: Config, actor: audit.Actor, source: str, replaced: URL | None, *, insist: bool = False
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
        pauses.apply_pause(connection, list(pauses.JobName), actor)
        today = max(calendar_date(instant, zone) for zone in config.zones)
        tag = record_restore(connection, instant, today)
        series = sorted(
            {
                *connection.scalars(select(invoice_series.c.series)),
                *(config.invoicing.series if config.invoicing else ()),
            }
        )
        require_catch_up(connection, series, calendar_date(since, config.business.zone))
        result = Restored(
            reconcile_from=since,
            recipients_unknown=mail.doubt_unsent_mail(connection),
            campaigns_to_come=mail.one_offs_to_come(connection),
            series_to_catch_up=series,
            salvage=salvage,
            why_no_salvage=None if salvage else why_not,
        )
        data = {
            "reconcile_from": utc_text(since),
            "restored_at": utc_text(instant),
            "keys_kept": salvage is not None,
            "reason": actor.reason,
        }
        outbox.add(connection, [outbox.message(message_key(tag), TOPIC, None, today, data)], instant)
        counts = {"recipients_unknown": result.recipients_unknown, "suppressions": salvage and salvage.suppressions}
        audit.record(connection, actor, "restore", source, reconcile_from=since, key_tag=tag, **counts)
    return result


def message_key(tag: str) -> str:
    return f"vade:restored:1{tag}"


def _last_known_moment(connection: Connection, instant: datetime) -> datetime:
    """Too early does no harm and too late does, so what is usually done just after a restore does not count.

    Nor does a stamp that is after `instant`, which came from a wrong clock.
    """
    entries, messages = audit.audit.c, outbox.outbox.c
    stamps = (
        _latest(connection, entries.at, entries.at <= instant, entries.action.not_in(_DONE_AFTER_A_RESTORE)),
        _latest(connection, messages.created_at, messages.created_at <= instant, messages.topic != TOPIC),
    )
    return max(stamps)


def _latest(connection: Connection, stamp: ColumnElement[datetime], *conditions: ColumnElement[bool]) -> datetime:
    return connection.scalar(select(stamp).where(*conditions).order_by(text("id DESC")).limit(1)) or _BEFORE_ANY_DATA


def _salvage(replaced: Connection, restored: Connection, since: datetime) -> CarriedOver:
    if schema.revision(replaced) is None:
        raise Refusal("The replaced database is not one of Vade's.")
    suppressions = mail.carry_over_suppressions(replaced, restored)
    lost.carry_over(replaced, restored, since - _LONGEST_TRANSACTION)
    entries = audit.audit.c
    later = select(*entries["at", "actor", "action", "subject"]).where(entries.at > since).order_by(entries.id)
    actions = [
        f"{utc_text(entry.at)} {entry.action} {entry.subject}, by {entry.actor}"
        for entry in replaced.execute(later.limit(_ACTIONS_LISTED))
    ]
    return CarriedOver(suppressions, mail.pause_changed_campaigns(replaced, restored), actions)
