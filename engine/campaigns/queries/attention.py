"""The campaign job's part of `vade status` and `vade verify`."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from sqlalchemy import Connection, case, func, select, text

from engine.campaigns.commands.controls import (
    AcceptRefusals,
    CancelCampaign,
    ReleaseCampaign,
    ResumeCampaign,
    RetryCampaign,
)
from engine.campaigns.context import JOB, MailContext
from engine.campaigns.delivery.retries import MAY_HAVE_HAD_IT
from engine.campaigns.delivery.undelivered_letters import AT_DEAD_ADDRESSES, BOUNCED_IN_THE_ARCHIVE
from engine.campaigns.queries import lookup
from engine.campaigns.records import HEADINGS, heading_from
from engine.campaigns.scheduling import timetable
from engine.campaigns.scheduling.mailings import IS_SENDING, count_made
from engine.campaigns.tables import (
    LETTERS,
    OPEN,
    PENDING,
    TROUBLED,
    UNMATCHED,
    DeliveryState,
    MailingStage,
    SuppressionReason,
    campaign_zones,
    campaigns,
    deliveries,
    every_delivery,
    feedback_read,
    mail_state,
    mailings,
    suppressions,
)
from engine.clock.zones import zone
from engine.command import Remedy
from engine.messaging.mail import MARK_HEADER
from engine.scheduler.attention import OVERDUE_AFTER, Attention, Finding, JobStatus, Severity
from engine.store.bulk import stream
from engine.store.database import Database
from engine.text import counted, duration, quoted

_TROUBLE_SHOWN_FOR = timedelta(days=7)
_STALLED_AFTER = timedelta(minutes=5)
_IN_DOUBT = func.count(case((MAY_HAVE_HAD_IT, 1)))
_RETRY_LOST = ", unless a restore has lost a retry"
_MANY_UNMATCHED, _UNMATCHED_WITHIN = 10, timedelta(days=3)
_OF_CAMPAIGN = campaigns.c.id == mailings.c.campaign_id
_TO_COME = select(campaign_zones.c.campaign_id).where(campaign_zones.c.next_due_at.is_not(None))
_IS_LIVE = campaigns.c.id.in_(_TO_COME.union(select(mailings.c.campaign_id).where(text(OPEN))))


def attention(
    context: MailContext, connection: Connection, now: datetime, *, paused: bool, engine_alive: bool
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

    held = select(campaigns.c.name, func.count(), func.min(mailings.c.due_at), func.max(mailings.c.trouble)).where(
        _OF_CAMPAIGN, text(OPEN), mailings.c.stage == MailingStage.HELD.value
    )
    for name, count, due_at, trouble in connection.execute(held.group_by(campaigns.c.name)):
        why = f"is {since(due_at)} late" if due_at <= now else "was begun early, by a wrong clock,"
        summary = f"{why} and held" + (f", with {count} occurrences" if count > 1 else "")
        summary += f". {trouble}" if trouble else ""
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
    sending = select(
        campaigns.c.name,
        func.max(mailings.c.progress_at),
        func.min(mailings.c.outage_since),
        func.max(mailings.c.trouble),
    ).where(_OF_CAMPAIGN, *IS_SENDING, ~campaigns.c.paused)
    for name, progress_at, outage_since, reply in connection.execute(sending.group_by(campaigns.c.name)).all():
        if not engine_alive:
            yield item(name, "stalled", Severity.LATE, "is part sent, and no engine is running", "start vade serve")
        elif relay:
            remedy = "mend the relay or [mail]; sending resumes by itself"
            yield item(name, "relay", Severity.FAILED, f"is waiting. {relay}", remedy)
        elif outage_since:
            remedy = Remedy(
                "mend the relay, and sending resumes by itself; if the refusals are real, {}", AcceptRefusals(name=name)
            )
            yield item(name, "refusing", Severity.FAILED, f"is waiting, since the relay refuses it: {reply}", remedy)
        elif not paused and progress_at and now - progress_at > _STALLED_AFTER:
            summary = f"has made no progress for {since(progress_at)}{_last_reply(connection, name)}"
            yield item(name, "no_progress", Severity.LATE, summary, "see vade export deliveries, and the relay's log")
    yield from _feedback_attention(context, connection, now)
    for name in connection.scalars(select(campaigns.c.name).where(campaigns.c.paused, ~campaigns.c.cancelled)):
        yield item(name, "suspended", Severity.NOTICE, "is paused", Remedy("{}", ResumeCampaign(name=name)))
    troubled = select(campaigns.c.name, deliveries.c.state, func.count(), _IN_DOUBT).where(
        text(TROUBLED), campaigns.c.id == deliveries.c.campaign_id
    )
    is_letter = campaigns.c.name == LETTERS  # which is owed, however old
    troubled = troubled.group_by(campaigns.c.name, deliveries.c.state).where(~campaigns.c.cancelled)
    # An address that does not exist is the list's ordinary wear, and is suppressed already.
    # It is looked up row by row, since on stale statistics a join could be quadratic.
    dead = select(suppressions.c.address).where(
        suppressions.c.address == deliveries.c.address, suppressions.c.bar == SuppressionReason.REFUSED.value
    )
    lately = ~is_letter, deliveries.c.changed_at > now - _TROUBLE_SHOWN_FOR, dead.scalar_subquery().is_(None)
    for name, state, count, in_doubt in (
        row for which in (lately, (is_letter,)) for row in connection.execute(troubled.where(*which)).all()
    ):
        unknown = state == DeliveryState.UNKNOWN
        what = "who may or may not have had it" if unknown else "who failed"
        what += _RETRY_LOST if in_doubt and not unknown else ""
        remedy = Remedy(
            "see vade export deliveries; to send again, {}", RetryCampaign(name=name, unknown=bool(in_doubt))
        )
        yield item(name, state, Severity.HELD, f"has {counted(count, 'recipient')} {what}", remedy, count)
    count, in_doubt = connection.execute(select(func.count(), _IN_DOUBT).where(*AT_DEAD_ADDRESSES)).one()
    if count:
        retry = RetryCampaign(name=LETTERS, unknown=bool(in_doubt))
        remedy = Remedy("see vade export deliveries, correct each policy's email, and {}", retry)
        summary = f"has {counted(count, 'letter')} for a dead address{_RETRY_LOST if in_doubt else ''}"
        yield item(LETTERS, "undelivered", Severity.HELD, summary, remedy, count)
    if count := connection.execute(select(func.count()).where(*BOUNCED_IN_THE_ARCHIVE)).scalar_one():
        summary = f"has {counted(count, 'letter')} that bounced after being archived"
        by_hand = "vade export deliveries says which, and vade export outbox has the text; send it another way"
        yield item(LETTERS, "bounced_late", Severity.HELD, summary, by_hand, count)


def _last_reply(connection: Connection, name: str) -> str:
    """What the relay said to the next recipient who is waiting, as the end of a sentence."""
    next_due = select(deliveries.c.reply).where(deliveries.c.mailing_id == mailings.c.id, text(PENDING))
    reply = next_due.order_by(deliveries.c.due_at, deliveries.c.id).limit(1).scalar_subquery()
    said = connection.scalar(select(func.max(reply)).where(_OF_CAMPAIGN, *IS_SENDING, campaigns.c.name == name))
    return f": {said}" if said else ""


def _feedback_attention(context: MailContext, connection: Connection, now: datetime) -> Iterator[Attention]:
    """The ways in which a bounce or a reader's refusal could be going unheard."""
    lately = text(UNMATCHED), feedback_read.c.read_at > now - _UNMATCHED_WITHIN
    count, example = connection.execute(select(func.count(), func.max(feedback_read.c.unmatched)).where(*lately)).one()
    if count >= _MANY_UNMATCHED:
        summary = (
            f"{count:,} reports in {_UNMATCHED_WITHIN.days} days name no message of ours, such as {quoted(example)}"
        )
        remedy = f"see that the relay keeps the {MARK_HEADER} header, and that no other sender shares the mailbox"
        yield Attention(f"{JOB}:unmatched", Severity.HELD, JOB, "unmatched", summary, remedy, count=count)
    fault = context.config.business.production and context.unsubscribing_fault
    if fault and connection.scalar(select(campaigns.c.id).where(_IS_LIVE, campaigns.c.name != LETTERS).limit(1)):
        summary = f"Readers of campaigns cannot unsubscribe: {fault}"
        yield Attention(f"{JOB}:no_unsubscribing", Severity.FAILED, JOB, "no_unsubscribing", summary, "mend the config")


def schedules(connection: Connection, now: datetime, paused: bool) -> Iterator[JobStatus]:
    """A line of the table of jobs for each campaign that is not over."""
    for row in connection.execute(HEADINGS.where(_IS_LIVE).order_by(campaigns.c.id)).all():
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


def held_for_lateness(connection: Connection, now: datetime) -> Iterator[JobStatus]:
    """What has not gone although it was due, which a recurring campaign's next firing would hide."""
    held = select(campaigns.c.name, mailings.c.zone, func.min(mailings.c.due_at)).where(
        _OF_CAMPAIGN, text(OPEN), mailings.c.stage == MailingStage.HELD.value
    )
    for name, place, due_at in connection.execute(held.group_by(campaigns.c.name, mailings.c.zone)):
        seconds = round((due_at - now).total_seconds())
        local = due_at.astimezone(zone(place))
        yield JobStatus(
            job=name, zone=place, next_utc=due_at, next_local=local, seconds_until_due=seconds, paused=False
        )


def mailings_are_complete(db: Database, connection: Connection) -> Iterator[Finding]:
    theirs = select(func.count()).select_from(deliveries).where(deliveries.c.mailing_id == mailings.c.id)
    made, unsent = count_made(mailings.c.id), theirs.where(text(PENDING)).scalar_subquery()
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
    made = every_delivery("mailing_id", "item")
    query = select(campaigns.c.name, made.c.item).where(_OF_CAMPAIGN, mailings.c.id == made.c.mailing_id)
    in_two_zones = func.count(mailings.c.zone.distinct()) > 1
    for twice in (
        query.where(campaigns.c.cron.is_(None)).having(func.count() > 1),
        query.where(campaigns.c.cron.is_not(None)).group_by(mailings.c.wall).having(in_two_zones),
    ):
        for name, item in stream(connection, twice.group_by(campaigns.c.name, made.c.item)):
            yield Finding("never twice", f"{name} {item}", "it has two deliveries")


CHECKS = (mailings_are_complete, nobody_has_two)
