"""What a restore means for mail: the database has forgotten who has had what, and who has refused."""

from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import Connection, select, text

from engine.campaigns.consent.bars import Word, add_words
from engine.campaigns.context import enter_campaign, read_campaign
from engine.campaigns.feedback.files import read_maildir_again
from engine.campaigns.records import read_mailings
from engine.campaigns.scheduling import mailings as mailing_life
from engine.campaigns.scheduling import timetable
from engine.campaigns.tables import (
    MAY_HAVE_GONE,
    OPEN,
    PENDING,
    SENDING,
    DeliveryState,
    MailingStage,
    campaigns,
    consents,
    deliveries,
    mailings,
    suppressions,
)
from engine.store import bulk
from engine.store.clock import NOW
from engine.text import counted


def doubt_unsent_mail(connection: Connection) -> int:
    """Marks as unknown all that is due by now and not known to have gone. Returns for how many recipients.

    That includes what was held or paused at the backup, since an operator may have let it go.
    """
    count = 0
    doubt = {"state": DeliveryState.UNKNOWN.value, "started": True, "claimed_by": None, "reply": MAY_HAVE_GONE}
    for name in connection.scalars(select(campaigns.c.name).where(~campaigns.c.cancelled)).all():
        enter_campaign(connection, name)
        campaign = read_campaign(connection, name)
        timetable.follow_zone_rules_of(connection, campaign)
        mailing_life.open_overdue(connection, campaign, late_after=timedelta.max)
        still_open = select(mailings).where(mailings.c.campaign_id == campaign.id, text(OPEN))
        for mailing in read_mailings(connection, still_open):
            if mailing.listed_through is not None:
                mailing_life.list_batch(connection, campaign, mailing, None)
            for unsent in (PENDING, SENDING):
                theirs = deliveries.update().where(deliveries.c.mailing_id == mailing.id, text(unsent))
                count += connection.execute(
                    theirs.values(changed_at=NOW, attempt=deliveries.c.attempt + 1, doubt=None, **doubt)
                ).rowcount
            mailing_life.set_stage(connection, mailing, MailingStage.FINISHED)
    return count


def recover_feedback(connection: Connection, maildir: Path, backup_ends: datetime) -> str:
    """Applies again the reports that the restore has lost, and says how that went.

    An IMAP mailbox needs none of this, since our place in it goes back with the database.
    """
    try:
        count = read_maildir_again(connection, maildir, backup_ends)
    except OSError as error:
        return (
            f"{error.filename} cannot be read here ({error.strerror}), and may hold unsubscribes since the backup. "
            "Run `vade campaign feedback` on that Maildir before you resume campaigns."
        )
    return f"Read again from the feedback Maildir: {counted(count, 'mail')}."


def carry_over_suppressions(replaced: Connection, restored: Connection) -> int:
    """Copies suppressions from the replaced database to the restored one, and returns how many it lacked.

    Consents come too. A bounce or an operator's entry that was lifted after the backup stands again.
    """
    count, columns = 0, ("address", "bar", "since", "detail")
    for batch in bulk.batches(bulk.stream(replaced, select(*suppressions.c[columns]))):
        listed = bulk.among(restored, suppressions.c.address, [row.address for row in batch])
        known = {tuple(row) for row in restored.execute(select(*suppressions.c["address", "bar"]).where(listed))}
        new = [tuple(row) for row in batch if (row.address, row.bar) not in known]
        bulk.insert(restored, suppressions, columns, new)
        count += len(new)
    said = bulk.stream(replaced, select(*consents.c[Word._fields]).order_by(consents.c.address))
    for words in bulk.batches(map(Word._make, said)):
        add_words(restored, words)
    return count


def pause_changed_campaigns(replaced: Connection, restored: Connection) -> list[str]:
    """Pauses the campaigns that were changed after the backup, and returns their names.

    What the backup has of these is out of date: one may have been withdrawn, or brought forward and sent.
    """
    state = select(*campaigns.c["name", "version", "paused", "cancelled"])
    theirs = {row.name: row for row in replaced.execute(state)}
    names = [
        ours.name
        for ours in restored.execute(
            state.where(~campaigns.c.paused, ~campaigns.c.cancelled).order_by(campaigns.c.name)
        ).all()
        if theirs.get(ours.name, ours) != ours
    ]
    restored.execute(campaigns.update().where(campaigns.c.name.in_(names)).values(paused=True))
    return names


def one_offs_to_come(connection: Connection) -> list[str]:
    return sorted({row.name for row in connection.execute(timetable.UPCOMING.where(campaigns.c.cron.is_(None)))})
