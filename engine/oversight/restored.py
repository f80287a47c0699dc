"""The state that a database is put in when it has been restored, and no longer knows what was done since its backup."""

from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import URL, ColumnElement, Connection, select, text

from engine import archive, audit
from engine.calendars.todays import calendar_date
from engine.clock.walltime import utc_text
from engine.errors import Refusal, VadeError, option_flag
from engine.job import BaseInstallation
from engine.messaging import outbox
from engine.messaging.restores import message_key, record_restore
from engine.oversight.approvals import restoring as approvals
from engine.scheduler import pauses
from engine.store import schema
from engine.store.clock import now
from engine.store.database import reading_another

TOPIC = "vade.restored"

_DONE_AFTER_A_RESTORE = ("restore", "pause", "resume", "invoice resume", "clock accept")
_BEFORE_ANY_DATA = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Restored:
    reconcile_from: datetime
    """The last moment that the backup knows of."""
    why_not_carried_over: str | None
    """Why the database that the backup replaced was not read, if it was not."""
    notes: list[str]
    """What each job has done about the restore, and what it leaves to the operator."""
    lost_actions: list[str]
    """The changes that operators made after the backup."""


def enter_restored_state(
    installation: BaseInstallation, actor: audit.Actor, source: str, replaced: URL | None, *, insist: bool = False
) -> Restored:
    """Pauses every job and has each allow for the restore, in one transaction.

    With `insist`, a replaced database that cannot be read is a refusal.
    """
    db, jobs = installation.db, installation.jobs
    with db.writing(dated=False) as connection:
        instant = now(connection)
        if disagreement := db.clock.disagreement(instant):
            raise Refusal(
                "clocks_disagree",
                f"{disagreement} Put that right first: the time of a restore decides which mail is in doubt.",
            )
        since = _last_known_moment(connection, instant)
        notes, lost_actions = list[str](), list[str]()
        why_not = None if replaced else f"{option_flag('replaced')} was not given."
        try:
            if replaced:
                with reading_another(replaced) as theirs:  # if it fails half-way, what was read is still true
                    if not _has_the_backups_end(theirs, connection):
                        why_not = "It is of an earlier backup, and lacks part of this one's history."
                    lost_actions = _actions_since(theirs, since)
                    notes += approvals.carry_over_policy(theirs, connection, is_later=why_not is None)
                    approvals.carry_over_emergencies(theirs, connection)
                    for job in jobs:
                        try:
                            notes += job.carry_over(theirs, connection, since)
                        except archive.Unreadable as lacking:  # the other jobs need no file, and must not lose by it
                            why_not = f"Its archived file {lacking.facts['path']} is missing or changed."
        except VadeError as error:
            if insist:
                raise
            why_not = str(error)
        pauses.apply_pause(connection, installation.job_names(), actor)
        notes += approvals.expire_pending(connection)
        notes += approvals.leave_for_review(connection, actor, source, lost_actions)
        today = max(calendar_date(instant, zone) for zone in installation.config.zones)
        tag = record_restore(connection, instant, today)
        for job in jobs:
            notes += job.after_restore(connection, since, carried_over=why_not is None)
        data = {
            "reconcile_from": utc_text(since),
            "restored_at": utc_text(instant),
            "keys_kept": why_not is None,
            "reason": actor.reason,
        }
        outbox.add(connection, [outbox.message(message_key(tag), TOPIC, None, today, data)], instant)
        audit.record(connection, actor, "restore", source, reconcile_from=since, key_tag=tag, notes=notes)
    return Restored(reconcile_from=since, why_not_carried_over=why_not, notes=notes, lost_actions=lost_actions)


def _last_known_moment(connection: Connection, instant: datetime) -> datetime:
    """The latest stamp in the backup.

    Too early does no harm and too late does, so what is usually done just after a restore does not count. Nor does
    a stamp that is after `instant`, which came from a wrong clock.
    """
    entries, messages = audit.audit.c, outbox.outbox.c
    stamps = (
        _latest(connection, entries.at, entries.at <= instant, entries.action.not_in(_DONE_AFTER_A_RESTORE)),
        _latest(connection, messages.created_at, messages.created_at <= instant, messages.topic != TOPIC),
    )
    return max(stamps)


def _latest(connection: Connection, stamp: ColumnElement[datetime], *conditions: ColumnElement[bool]) -> datetime:
    return connection.scalar(select(stamp).where(*conditions).order_by(text("id DESC")).limit(1)) or _BEFORE_ANY_DATA


def _has_the_backups_end(replaced: Connection, restored: Connection) -> bool:
    """Whether the replaced database went on from the backup. It refuses one that does not even begin alike.

    An engine that restarts on a new disk makes an empty database, which knows nothing of what was lost.
    """
    if schema.revision(replaced) is None:
        raise Refusal("foreign_database", "The replaced database is not one of Vade's.")
    entries = audit.audit.c
    history = select(*entries["id", "at", "action"]).where(entries.action.not_in(_DONE_AFTER_A_RESTORE))

    def has(order: ColumnElement[int]) -> bool:
        ours = restored.execute(history.order_by(order).limit(1)).first()
        return ours is None or replaced.execute(history.where(entries.id == ours.id)).first() == ours

    if not has(entries.id.asc()):
        raise Refusal("foreign_database", "The replaced database does not have the history that the backup has.")
    return has(entries.id.desc())


def _actions_since(replaced: Connection, since: datetime) -> list[str]:
    entries = audit.audit.c
    later = select(*entries["at", "actor", "action", "subject"]).where(entries.at > since).order_by(entries.id)
    return [
        f"{utc_text(entry.at)} {entry.action} {entry.subject}, by {entry.actor}" for entry in replaced.execute(later)
    ]
