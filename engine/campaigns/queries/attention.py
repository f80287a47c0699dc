"""The campaign job's part of `vade status` and `vade verify`."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from sqlalchemy import Connection, func, select, text

from engine.campaigns.commands import CancelCampaign, ReleaseCampaign, ResumeCampaign, RetryCampaign
from engine.campaigns.context import JOB, MailContext
from engine.campaigns.queries import lookup
from engine.campaigns.records import HEADINGS, heading_from
from engine.campaigns.scheduling import timetable
from engine.campaigns.scheduling.mailings import IS_SENDING
from engine.campaigns.tables import (
    OPEN,
    PENDING,
    TROUBLED,
    DeliveryState,
    MailingStage,
    SuppressionReason,
    campaign_zones,
    campaigns,
    deliveries,
    mail_state,
    mailings,
    suppressions,
)
from engine.command import Remedy
from engine.scheduler.attention import OVERDUE_AFTER, Attention, Finding, JobStatus, Severity
from engine.store.bulk import stream
from engine.store.database import Database
from engine.text import counted, duration

_TROUBLE_SHOWN_FOR = timedelta(days=7)
_OF_CAMPAIGN = campaigns.c.id == mailings.c.campaign_id


def attention(
    context: MailContext, connection: Connection, now: datetime, *, engine_alive: bool
) -> Iterator[Attention]:
    def item(name: str, kind: str, severity: Severity, summary: str, remedy: str, count: int = 1) -> Attention:
        return Attention(
            f"{JOB}:{name}:{kind}",
            severity,
            JOB,
            kind,
            f'Campaign "{name}" {summary}',
            remedy,
            subject=name,
            count=count,
        )

    def since(instant: datetime) -> str:
        return duration((now - instant).total_seconds())

    held = select(campaigns.c.name, func.count(), func.min(mailings.c.due_at)).where(
        _OF_CAMPAIGN, text(OPEN), mailings.c.stage == MailingStage.HELD.value
    )
    for name, count, due_at in connection.execute(held.group_by(campaigns.c.name)):
        why = f"is {since(due_at)} late" if due_at <= now else "was begun early, by a wrong clock,"
        summary = f"{why} and held" + (f", with {count} occurrences" if count > 1 else "")
        yield item(
            name,
            "held",
            Severity.HELD,
            summary,
            Remedy("{}, or {}", ReleaseCampaign(name=name), CancelCampaign(name=name, held=True)),
            count,
        )
    overdue = timetable.UPCOMING.with_only_columns(campaigns.c.name, func.min(campaign_zones.c.next_due_at)).group_by(
        campaigns.c.name
    )
    for name, due_at in connection.execute(
        overdue.where(campaign_zones.c.next_due_at < now - OVERDUE_AFTER, ~campaigns.c.paused)
    ):
        yield item(
            name,
            "overdue",
            Severity.LATE,
            f"is {since(due_at)} late, and no engine has taken it up",
            "start vade serve, or resume campaigns",
        )
    relay = connection.scalar(select(mail_state.c.relay_trouble))
    for name in connection.scalars(
        select(campaigns.c.name).where(_OF_CAMPAIGN, *IS_SENDING, ~campaigns.c.paused).distinct()
    ):
        if not engine_alive:
            yield item(name, "stalled", Severity.LATE, "is part sent, and no engine is running", "start vade serve")
        elif relay:
            yield item(
                name,
                "relay",
                Severity.FAILED,
                f"is waiting. {relay}",
                "mend the relay or [mail]; sending resumes by itself",
            )
    for name in connection.scalars(select(campaigns.c.name).where(campaigns.c.paused, ~campaigns.c.cancelled)):
        yield item(name, "suspended", Severity.NOTICE, "is paused", Remedy("{}", ResumeCampaign(name=name)))
    troubled = select(campaigns.c.name, deliveries.c.state, func.count()).where(
        text(TROUBLED), campaigns.c.id == deliveries.c.campaign_id
    )
    troubled = troubled.where(deliveries.c.changed_at > now - _TROUBLE_SHOWN_FOR, ~campaigns.c.cancelled)
    # An address that does not exist is the list's ordinary wear, and is suppressed already.
    # It is looked up row by row, since on stale statistics a join could be quadratic.
    dead = select(suppressions.c.address).where(
        suppressions.c.address == deliveries.c.address, suppressions.c.bar == SuppressionReason.REFUSED.value
    )
    for name, state, count in connection.execute(
        troubled.where(dead.scalar_subquery().is_(None)).group_by(campaigns.c.name, deliveries.c.state)
    ):
        unknown = state == DeliveryState.UNKNOWN
        what = "who may or may not have had it" if unknown else "who failed"
        remedy = Remedy("see vade export deliveries; to send again, {}", RetryCampaign(name=name, unknown=unknown))
        yield item(name, state, Severity.HELD, f"has {counted(count, 'recipient')} {what}", remedy, count)


def schedules(connection: Connection, now: datetime, paused: bool) -> Iterator[JobStatus]:
    """A line of the table of jobs for each campaign that is not over."""
    to_come = select(campaign_zones.c.campaign_id).where(campaign_zones.c.next_due_at.is_not(None))
    live = campaigns.c.id.in_(to_come.union(select(mailings.c.campaign_id).where(text(OPEN))))
    for row in connection.execute(HEADINGS.where(live).order_by(campaigns.c.id)).all():
        campaign = heading_from(row)
        found, last, progress = lookup.summary(connection, campaign, now), "", None
        latest = select(mailings).where(mailings.c.campaign_id == campaign.id).order_by(mailings.c.due_at.desc())
        if mailing := connection.execute(latest.limit(1)).first():
            last = f"{mailing.stage} {mailing.total:,}"
            if mailing.stage == MailingStage.SENDING and mailing.total:
                states, _ = lookup.state_counts(connection, [mailing.id], campaign.id)
                progress = (
                    states.total() - states[DeliveryState.PENDING] - states[DeliveryState.SENDING]
                ) / mailing.total
        yield JobStatus(
            job=found.name,
            zone=found.zone,
            next_utc=found.send_at_utc,
            next_local=found.send_at_local,
            seconds_until_due=found.seconds_until_due,
            paused=paused or campaign.paused,
            last=last,
            progress=progress,
        )


def pending_zones(connection: Connection, now: datetime) -> Iterator[JobStatus]:
    for row in connection.execute(timetable.UPCOMING.order_by(campaign_zones.c.next_due_at, campaigns.c.id)):
        firing = timetable.stored_firing(row)
        yield JobStatus(
            job=row.name,
            zone=row.zone,
            next_utc=firing.instant,
            next_local=firing.local,
            seconds_until_due=round((firing.instant - now).total_seconds()),
            paused=row.paused,
        )


def mailings_are_complete(db: Database, connection: Connection) -> Iterator[Finding]:
    theirs = select(func.count()).select_from(deliveries).where(deliveries.c.mailing_id == mailings.c.id)
    made, unsent = theirs.scalar_subquery(), theirs.where(text(PENDING)).scalar_subquery()
    query = select(campaigns.c.name, mailings.c.wall, mailings.c.total, made, unsent).where(
        _OF_CAMPAIGN, mailings.c.stage == MailingStage.FINISHED.value
    )
    for name, wall, total, count, pending in stream(connection, query.where((made != mailings.c.total) | (unsent > 0))):
        yield Finding(
            "nobody forgotten",
            f"{name} {wall}",
            f"it is finished, with {count - pending:,} of {total:,} recipients dealt with",
        )


def nobody_has_two(db: Database, connection: Connection) -> Iterator[Finding]:
    query = select(campaigns.c.name, deliveries.c.item).where(
        campaigns.c.id == deliveries.c.campaign_id, campaigns.c.cron.is_(None)
    )
    recurring = select(campaigns.c.name, deliveries.c.item).where(
        _OF_CAMPAIGN, mailings.c.id == deliveries.c.mailing_id, campaigns.c.cron.is_not(None)
    )
    for twice in (
        query.having(func.count() > 1),
        recurring.group_by(mailings.c.wall).having(func.count(mailings.c.zone.distinct()) > 1),
    ):
        for name, item in stream(connection, twice.group_by(campaigns.c.name, deliveries.c.item)):
            yield Finding("never twice", f"{name} {item}", "it has two deliveries")


CHECKS = (mailings_are_complete, nobody_has_two)
