"""When each campaign next fires in each of its zones.

The instant is stored, and moves only when the zone's law does.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sqlalchemy import Connection, select

from engine import audit
from engine.campaigns.context import MailContext, read_campaign
from engine.campaigns.records import AnyRow, Campaign
from engine.campaigns.tables import campaign_zones, campaigns
from engine.clock.recurrence import Once, Recurrence, schedule_of
from engine.clock.walltime import Firing, Fold, Gap, utc_text
from engine.clock.zones import RULES_VERSION, zone
from engine.errors import Refusal
from engine.scheduler.occurrences import Firings, Timetable
from engine.scheduler.zone_rules import is_older

_LOOK_AHEAD = timedelta(seconds=10)


@dataclass(frozen=True, slots=True)
class When:
    zone: str
    at: str | None = None
    cron: str | None = None
    gap: str = Gap.NEXT_VALID
    fold: str = Fold.FIRST

    def schedule(self, zone: str | None = None) -> Once | Recurrence:
        return schedule_of(zone or self.zone, self.at, self.cron, Gap(self.gap), Fold(self.fold))

    def at_once(self, instant: datetime) -> tuple["When", datetime]:
        """This schedule moved to the present second, and an instant just before that from which to plan it."""
        second = instant.replace(microsecond=0)
        local = second.astimezone(zone(self.zone))
        moved = replace(self, at=f"{local:%Y-%m-%d %H:%M:%S}", fold=Fold.SECOND if local.fold else Fold.FIRST)
        return moved, second - timedelta(microseconds=1)


@dataclass(frozen=True, slots=True)
class _FromStored:
    """A zone's firings, starting with the one that is stored.

    The stored firing stands, even for an engine whose zone rules would put it elsewhere.
    """

    stored: Firing
    schedule: Once | Recurrence

    @property
    def zone(self) -> str:
        return self.stored.zone

    def after(self, instant: datetime) -> Iterator[Firing]:
        if self.stored.instant > instant:
            yield self.stored
        yield from following(self.schedule, self.stored, instant)


def job_name(campaign_id: int) -> str:
    return f"campaign {campaign_id}"


def when_of(campaign: Campaign) -> When:
    return When(zone=campaign.zone, at=campaign.at, cron=campaign.cron, gap=campaign.gap, fold=campaign.fold)


def _zone_schedule(row: AnyRow) -> Once | Recurrence:
    """Returns a campaign's schedule in the zone of one row of `UPCOMING`."""
    return When(zone=row.zone, at=row.at, cron=row.cron, gap=row.gap, fold=row.fold).schedule()


def stored_firing(row: AnyRow) -> Firing:
    """Returns the next firing that is stored in a row with the columns of `campaign_zones`."""
    return Firing(
        wall=datetime.fromisoformat(row.next_wall), zone=row.zone, fold=row.next_fold, instant=row.next_due_at
    )


def following(schedule: Once | Recurrence, fired: Firing, instant: datetime | None = None) -> Iterator[Firing]:
    later = schedule.after(max(fired.instant, instant or fired.instant))
    return (firing for firing in later if (firing.wall, firing.fold) != (fired.wall, fired.fold))


def next_columns(firing: Firing | None) -> dict[str, object]:
    return {
        "next_wall": firing and firing.wall.isoformat(" "),
        "next_fold": firing and firing.fold,
        "next_due_at": firing and firing.instant,
        "zone_rules": RULES_VERSION,
    }


def first_firing(when: When, place: str, instant: datetime) -> Firing:
    schedule = when.schedule(place)
    if firing := next(schedule.after(instant), None):
        return firing
    if past := next(schedule.after(instant.replace(year=1900, day=1)), None):
        raise Refusal(
            "time_passed",
            f"{when.at} in {place} is {utc_text(past.instant)}, which has passed: it is {utc_text(instant)}.",
            zone=place,
        )
    raise Refusal(
        "time_skipped",
        f"The clocks skip {when.at} in {place}, so it would never go.",
        advice="Pick another time, or $gap next_valid.",
        zone=place,
    )


def add_zone(connection: Connection, campaign_id: int, place: str, count: int, firing: Firing) -> None:
    row = {"campaign_id": campaign_id, "zone": place, "recipients": count}
    connection.execute(campaign_zones.insert().values(row | next_columns(firing)))


def set_next(connection: Connection, campaign_id: int, zone: str, firing: Firing | None) -> None:
    same = campaign_zones.c.campaign_id == campaign_id, campaign_zones.c.zone == zone
    connection.execute(campaign_zones.update().where(*same).values(next_columns(firing)))


UPCOMING = (
    select(campaign_zones, *campaigns.c["name", "at", "cron", "gap", "fold", "paused"])
    .join(campaigns, campaigns.c.id == campaign_zones.c.campaign_id)
    .where(campaign_zones.c.next_due_at.is_not(None))
)


def timetables(connection: Connection, now: datetime) -> list[Timetable]:
    """Returns a timetable for each zone of a campaign that is due or about to be.

    The rest are left out, so that the sweep costs the same for one campaign and a thousand.
    """
    found = []
    for row in connection.execute(UPCOMING.where(campaign_zones.c.next_due_at <= now + _LOOK_AHEAD)):
        # One worked out under older rules waits for `follow_zone_rules`, or it could fire at the wrong hour.
        if not is_older(row.zone_rules, RULES_VERSION):
            firings = _FromStored(stored_firing(row), _zone_schedule(row))
            found.append(Timetable(job_name(row.campaign_id), firings, row.next_due_at - timedelta(microseconds=1)))
    return found


def firing_by(connection: Connection, until: datetime) -> Iterator[tuple[str, Firings]]:
    """Each zone of each campaign that is not paused and fires by then, under the campaign's name."""
    for row in connection.execute(UPCOMING.where(campaign_zones.c.next_due_at <= until, ~campaigns.c.paused)):
        yield row.name, _FromStored(stored_firing(row), _zone_schedule(row))


def follow_zone_rules(context: MailContext) -> bool:
    """Works pending instants out again if our rules are newer than theirs. Returns whether there were any."""
    with context.db.reading() as connection:
        others = connection.execute(UPCOMING.where(campaign_zones.c.zone_rules != RULES_VERSION)).all()
    names = {row.name for row in others if is_older(row.zone_rules, RULES_VERSION)}
    for name in names:
        with context.changing(name) as connection:
            follow_zone_rules_of(connection, read_campaign(connection, name))
    return bool(names)


def follow_zone_rules_of(connection: Connection, campaign: Campaign) -> None:
    """Works one campaign's pending instants out again if our rules are newer, inside a change to that campaign."""
    for row in connection.execute(UPCOMING.where(campaign_zones.c.campaign_id == campaign.id)).all():
        if is_older(row.zone_rules, RULES_VERSION):
            _move(connection, row)


def _move(connection: Connection, row: AnyRow) -> None:
    old, schedule = stored_firing(row), _zone_schedule(row)
    near = schedule.after(old.instant - timedelta(hours=26))
    new = next(
        (
            firing
            for firing in near
            if firing.wall > old.wall or (firing.wall == old.wall and _same_pass(schedule, firing, old))
        ),
        None,
    )
    if new is None and isinstance(schedule, Once):  # the new law skips it; it is still not dropped
        new = next(Once(schedule.wall, schedule.zone).after(old.instant - timedelta(hours=26)))
    set_next(connection, row.campaign_id, row.zone, new)
    if new and new.instant != old.instant:
        change = {"zone": row.zone, "wall": row.next_wall, "before": old.instant, "after": new.instant}
        actor = audit.engine_actor(f"zone rules {row.zone_rules} became {RULES_VERSION}")
        audit.record(connection, actor, "zone rules move", row.name, **change)


def _same_pass(schedule: Once | Recurrence, firing: Firing, old: Firing) -> bool:
    """Returns whether `firing` stands for the same pass through a repeated wall time as `old`.

    An hourly schedule has both passes of a fold, and its first may have fired already.
    """
    later = next(schedule.after(firing.instant), None)
    return firing.fold >= old.fold or later is None or later.wall > firing.wall
