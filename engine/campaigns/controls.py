"""Pausing, cancelling, releasing and retrying a campaign."""

from sqlalchemy import Connection, and_, select, text

from engine import audit
from engine.campaigns.commands.controls import (
    AcceptRefusals,
    CancelCampaign,
    PauseCampaign,
    ReleaseCampaign,
    ResumeCampaign,
)
from engine.campaigns.context import MailContext, read_campaign
from engine.campaigns.delivery import outages, retries, undelivered_letters
from engine.campaigns.queries import reach
from engine.campaigns.queries.lookup import stage_of
from engine.campaigns.queries.reach import Reach
from engine.campaigns.records import Campaign, Mailing, read_mailings
from engine.campaigns.scheduling import timetable
from engine.campaigns.scheduling.mailings import set_stage
from engine.campaigns.tables import (
    LETTERS,
    OPEN,
    TROUBLED,
    DeliveryState,
    MailingStage,
    SuppressionReason,
    campaign_zones,
    campaigns,
    deliveries,
    mailings,
    suppressions,
)
from engine.errors import Refusal
from engine.guarded import Guarded
from engine.messaging.replies import is_dead_address
from engine.scheduler import occurrences
from engine.store import bulk
from engine.store.clock import NOW, now
from engine.text import counted


def pause(context: MailContext, name: str, actor: audit.Actor) -> None:
    with context.changing(name, dated=False) as connection:
        campaign = _allowed(connection, PauseCampaign(name=name), "paused")
        connection.execute(campaigns.update().where(campaigns.c.id == campaign.id).values(paused=True))
        audit.record(connection, actor, "campaign pause", name)


def resume(context: MailContext, name: str, actor: audit.Actor) -> None:
    """Ends a campaign's pause, so that what was being sent goes on.

    What fell due meanwhile is held if it is now too late.
    """
    with context.changing(name) as connection:
        campaign = _allowed(connection, ResumeCampaign(name=name), "resumed")
        connection.execute(campaigns.update().where(campaigns.c.id == campaign.id).values(paused=False))
        sending = mailings.c.campaign_id == campaign.id, mailings.c.stage == MailingStage.SENDING.value
        connection.execute(mailings.update().where(*sending).values(active_at=NOW, progress_at=NOW))
        audit.record(connection, actor, "campaign resume", name)


def cancel(
    context: MailContext, name: str, actor: audit.Actor, *, held_only: bool = False, zone: str | None = None
) -> None:
    with context.changing(name, dated=False) as connection:
        campaign = read_campaign(connection, name)
        stage, dropped = stage_of(connection, campaign), _held(connection, campaign, zone, None) if held_only else []
        if CancelCampaign(name=name, held=held_only).why_not(stage, any_held=bool(dropped)):
            if name == LETTERS:
                raise Refusal(
                    "letters_owed", "Letters are owed to their holders. Pause them, or turn mail.send_letters off."
                )
            raise _none_held(name) if held_only else _wrong_stage(name, stage, "cancelled")
        if not held_only:
            dropped = read_mailings(
                connection, select(mailings).where(mailings.c.campaign_id == campaign.id, text(OPEN))
            )
            connection.execute(campaigns.update().where(campaigns.c.id == campaign.id).values(cancelled=True))
            connection.execute(
                campaign_zones.update()
                .where(campaign_zones.c.campaign_id == campaign.id)
                .values(timetable.next_columns(None))
            )
            owed = occurrences.owed(connection, timetable.job_name(campaign.id))
            occurrences.drop(connection, [each.id for each in owed], "it was cancelled")
        for mailing in dropped:
            set_stage(connection, mailing, MailingStage.CANCELLED)
        audit.record(connection, actor, "campaign cancel", name, held_only=held_only, occurrences=_named(dropped))


def release(
    context: MailContext,
    name: str,
    actor: audit.Actor,
    *,
    zone: str | None = None,
    occurrence: str | None = None,
    everything: bool = False,
) -> tuple[int, int]:
    """Sends a campaign's held mailings, and returns how many go and how many stay.

    By default only each zone's latest goes, so that nobody gets a week of digests at once.
    """
    with context.changing(name) as connection:
        held = _held(connection, read_campaign(connection, name), zone, occurrence)
        if ReleaseCampaign(name=name).why_not(any_held=bool(held)):
            raise _none_held(name)
        going = held if everything else _latest_of_each_zone(held)
        for mailing in going:
            set_stage(connection, mailing, MailingStage.SENDING, active_at=NOW)
        audit.record(connection, actor, "campaign release", name, occurrences=_named(going))
    return len(going), len(held) - len(going)


def release_reach(
    context: MailContext, name: str, *, zone: str | None, occurrence: str | None, everything: bool
) -> Reach:
    with context.db.reading() as connection:
        campaign = read_campaign(connection, name)
        held = _held(connection, campaign, zone, occurrence)
        going = held if everything else _latest_of_each_zone(held)
        return reach.of_unsent(context, connection, campaign, going)


def retry_reach(context: MailContext, name: str, *, unknown_too: bool) -> Reach:
    with context.db.reading() as connection:
        campaign = read_campaign(connection, name)
        found = [] if campaign.cancelled else _retriable(connection, campaign)
        allowed = retries.allowed(unknown_too=unknown_too)
        letters = undelivered_letters.present_addresses(context, connection, allowed) if name == LETTERS else {}
        return reach.of_retry(connection, campaign, found, allowed, {key: each.email for key, each in letters.items()})


def retry(context: MailContext, name: str, actor: audit.Actor, *, unknown_too: bool = False) -> int:
    """Queues a campaign's failed deliveries again, and returns how many will be sent again.

    For a recurring campaign, it covers only each zone's latest occurrence.
    """
    allowed = retries.allowed(unknown_too=unknown_too)
    if unknown_too:
        actor.require(Guarded.RESEND_UNKNOWN)
    with context.changing(name) as connection:
        bulk.plan_for_whole_tables(connection)
        campaign = read_campaign(connection, name)
        if campaign.cancelled:
            raise Refusal(
                "wrong_campaign_state",
                f"{name} is cancelled, so nothing more is sent. Create a new campaign.",
                campaign=name,
                state=MailingStage.CANCELLED,
            )
        if name == LETTERS:
            undelivered_letters.readdress(context, connection, allowed)
        count = unsuppressed = 0
        pending = {"state": DeliveryState.PENDING.value, "due_at": now(connection), "reply": None}
        for mailing in _retriable(connection, campaign):
            theirs = and_(deliveries.c.mailing_id == mailing.id, text(TROUBLED), *allowed)
            # The operator overrules the relay's refusal. A bounce or an unsubscribe still stands.
            refused = (
                suppressions.c.bar == SuppressionReason.REFUSED.value,
                suppressions.c.address.in_(select(deliveries.c.address).where(theirs)),
            )
            if lifted := connection.execute(suppressions.delete().where(*refused)).rowcount:
                actor.require(Guarded.UNSUPPRESS)
                unsuppressed += lifted
            again = deliveries.update().where(theirs).values(**pending, attempt=deliveries.c.attempt + 1)
            if retried := connection.execute(again).rowcount:
                count += retried
                connection.execute(mailings.update().where(mailings.c.id == mailing.id).values(real_refusal=None))
                if mailing.stage != MailingStage.HELD:
                    set_stage(connection, mailing, MailingStage.SENDING, active_at=NOW)
        if not count:
            raise Refusal(
                "nothing_to_retry",
                f"Nobody in {name} has failed{' or is unknown' if unknown_too else ''}.",
                advice="" if unknown_too else "Add $unknown for those who may have had it, or failed before a restore.",
                campaign=name,
            )
        audit.record(
            connection,
            actor,
            "campaign retry",
            name,
            recipients=count,
            unknown_too=unknown_too,
            unsuppressed=unsuppressed,
        )
    return count


def refusals_to_accept(context: MailContext, name: str) -> list[str]:
    """Says what `accept_refusals` would do."""
    said = []
    with context.db.reading() as connection:
        for mailing in _in_outage(connection, name):
            reply = mailing.trouble or ""
            fate = "fail and are suppressed" if reply.startswith("5") and is_dead_address(reply) else "fail"
            refused = counted(outages.count_refused(connection, mailing), "recipient")
            said += [reply, f"The {refused} with that reply {fate}, as will any more who get it."]
    return said


def accept_refusals(context: MailContext, name: str, actor: audit.Actor) -> int:
    """Ends a campaign's outages on the operator's word, and returns how many recipients fail at once."""
    with context.changing(name) as connection:
        waiting = _in_outage(connection, name)
        failed = sum(outages.believe_refusals(connection, mailing) for mailing in waiting)
        replies = [mailing.trouble for mailing in waiting]
        audit.record(connection, actor, "campaign accept-refusals", name, failed=failed, replies=replies)
    return failed


def _in_outage(connection: Connection, name: str) -> list[Mailing]:
    theirs = mailings.c.campaign_id == read_campaign(connection, name).id, text(OPEN)
    found = read_mailings(connection, select(mailings).where(*theirs, mailings.c.outage_since.is_not(None)))
    if why_not := AcceptRefusals(name=name).why_not(in_outage=bool(found)):
        raise Refusal("no_outage", f"Nothing is to accept for {name}: {why_not}.", campaign=name)
    return found


def _retriable(connection: Connection, campaign: Campaign) -> list[Mailing]:
    begun = select(mailings).where(
        mailings.c.campaign_id == campaign.id, mailings.c.listed_through.is_distinct_from("")
    )
    found = read_mailings(connection, begun.order_by(mailings.c.due_at))
    covered = _latest_of_each_zone(found) if campaign.cron else found
    return [mailing for mailing in covered if mailing.stage != MailingStage.CANCELLED]


def _latest_of_each_zone(oldest_first: list[Mailing]) -> list[Mailing]:
    return list({mailing.zone: mailing for mailing in oldest_first}.values())


def _allowed(connection: Connection, command: PauseCampaign | ResumeCampaign, verb: str) -> Campaign:
    """Returns the command's campaign, and refuses if its stage rules the command out."""
    campaign = read_campaign(connection, command.name)
    if command.why_not(stage := stage_of(connection, campaign)):
        raise _wrong_stage(command.name, stage, verb)
    return campaign


def _wrong_stage(name: str, stage: MailingStage, verb: str) -> Refusal:
    hint = " Use `vade campaign release`." if stage is MailingStage.HELD else ""
    return Refusal(
        "wrong_campaign_state", f"{name} is {stage}, so it cannot be {verb}.{hint}", campaign=name, state=stage
    )


def _none_held(name: str) -> Refusal:
    return Refusal(
        "nothing_held",
        f"{name} has no such occurrence on hold. A running engine holds one that is late; see `vade campaign show`.",
        campaign=name,
    )


def _held(connection: Connection, campaign: Campaign, zone: str | None, occurrence: str | None) -> list[Mailing]:
    """Returns the campaign's held mailings that match, oldest first."""
    query = select(mailings).where(
        mailings.c.campaign_id == campaign.id, text(OPEN), mailings.c.stage == MailingStage.HELD.value
    )
    return [
        mailing
        for mailing in read_mailings(connection, query.order_by(mailings.c.due_at))
        if (zone or mailing.zone).lower() == mailing.zone.lower()
        and mailing.wall.startswith((occurrence or "").replace("T", " "))
    ]


def _named(found: list[Mailing]) -> list[str]:
    return [f"{mailing.wall} {mailing.zone}" for mailing in found[:100]]
