"""Anniversary letters that also go by e-mail. They come from the outbox, and leave through the campaigns' sender."""

from datetime import date

from sqlalchemy import Connection, case, select

from engine.calendars.todays import calendar_date
from engine.campaigns.composing import addresses
from engine.campaigns.context import MailContext
from engine.campaigns.tables import LETTERS, MAY_HAVE_GONE, DeliveryState, MailingStage, campaigns, deliveries, mailings
from engine.clock.walltime import Fold, Gap
from engine.messaging.outbox import WANTED_BY_MAIL, LetterStage, outbox
from engine.messaging.payloads import data_in
from engine.messaging.restores import last_restored_on
from engine.store import bulk
from engine.store.clock import NOW, now

_WANTED = WANTED_BY_MAIL.add_columns(*outbox.c["id", "key", "effective_date", "payload"])
_COLUMNS = (
    "mailing_id",
    "campaign_id",
    "item",
    "address",
    "email",
    "fields",
    "state",
    "started",
    "attempt",
    "due_at",
    "changed_at",
    "reply",
)


def take_some(context: MailContext) -> bool:
    """Makes deliveries of one batch of the letters that wait in the outbox. Returns whether there were any."""
    with context.db.reading(dated=True) as connection:
        # A wrong clock may have made a letter ahead of its date. That one waits.
        today = max(calendar_date(now(connection), zone) for zone in context.config.zones)
        wanted = _WANTED.where(outbox.c.effective_date <= today)
        bulk.plan_by_index_order(connection)
        if connection.execute(wanted.limit(1)).first() is None:
            return False
    with context.changing(LETTERS, wake=False) as connection:
        bulk.plan_by_index_order(connection)
        batch = connection.execute(wanted.limit(bulk.BATCH_ROWS).with_for_update(skip_locked=True)).all()
        campaign_id, instant = _campaign(context, connection), now(connection)
        restored_on = last_restored_on(connection) or date.min
        for day in {letter.effective_date for letter in batch}:
            theirs = [letter for letter in batch if letter.effective_date == day]
            mailing_id = _mailing(context, connection, campaign_id, day, len(theirs))
            addressed = (
                (letter.key, *_addressed(data_in(letter.key, letter.payload)["email"], in_doubt=day <= restored_on))
                for letter in theirs
            )
            rows = [
                (
                    mailing_id,
                    campaign_id,
                    key,
                    email.lower(),
                    email,
                    "{}",
                    state.value,
                    state is DeliveryState.UNKNOWN,
                    0,
                    instant,
                    instant,
                    fault,
                )
                for key, email, state, fault in addressed
            ]
            bulk.insert(connection, deliveries, _COLUMNS, rows)
        taken = outbox.c.id.in_([letter.id for letter in batch])
        connection.execute(outbox.update().where(taken).values(mail=LetterStage.TAKEN.value))
    return bool(batch)


def _addressed(email: str, *, in_doubt: bool) -> tuple[str, DeliveryState, str | None]:
    """Returns the address, first state and reply for a letter's delivery.

    A letter is `in_doubt` if its anniversary may have been run, and its letter sent, before a restore.
    """
    try:
        address = addresses.checked(email)
    except ValueError as error:
        return email[:254], DeliveryState.FAILED, f"not an e-mail address: {error}"
    return (address, DeliveryState.UNKNOWN, MAY_HAVE_GONE) if in_doubt else (address, DeliveryState.PENDING, None)


def _campaign(context: MailContext, connection: Connection) -> int:
    settings = {
        "version": 1,
        "subject": "Anniversary letters",
        "zone": context.config.business.zone,
        "gap": Gap.NEXT_VALID,
        "fold": Fold.FIRST,
    }
    known = connection.scalar(select(campaigns.c.id).where(campaigns.c.name == LETTERS))
    return int(
        known
        or bulk.insert_if_new(
            connection, campaigns, name=LETTERS, recipient_local=False, paused=False, cancelled=False, **settings
        )
    )


def _mailing(context: MailContext, connection: Connection, campaign_id: int, day: date, more: int) -> int:
    """Returns the id of the one mailing for an effective date, which is made or opened again for `more` letters."""
    same = mailings.c.campaign_id == campaign_id, mailings.c.wall == str(day)
    is_sending = mailings.c.stage == MailingStage.SENDING.value
    progress = {"total": mailings.c.total + more, "progress_at": case((is_sending, mailings.c.progress_at), else_=NOW)}
    reopened = mailings.update().where(*same).values(stage=MailingStage.SENDING.value, **progress)
    if known := connection.scalar(reopened.returning(mailings.c.id)):
        return int(known)
    instant = now(connection)
    row = {
        "campaign_id": campaign_id,
        "zone": context.config.business.zone,
        "wall": str(day),
        "due_at": instant,
        "active_at": instant,
        "progress_at": instant,
    }
    return int(bulk.insert_if_new(connection, mailings, **row, stage=MailingStage.SENDING.value, total=more))
