"""The demo's campaigns: one that is three hours late, one due in two minutes, and a weekly one."""

import csv
import random
from datetime import timedelta
from pathlib import Path

from console.demo.book import FAMILY_NAMES, GIVEN_NAMES
from engine.audit import Warrant
from engine.campaigns import mailings, planning, timetable
from engine.campaigns.post import Post, read_campaign
from engine.campaigns.timetable import When
from engine.campaigns.wording import Wording
from engine.clock.zones import zone
from engine.scheduler import occurrences
from engine.tabular.options import ReadOptions
from engine.text import folded

LATE, SOON = "günaydın", "premium-reminder"

_LATE_BY = timedelta(hours=3, minutes=2)


def seed_campaigns(post: Post, recipients: int, warrant: Warrant) -> None:
    now, home = post.db.now(), post.config.business.zone
    late, soon = (now - _LATE_BY).astimezone(zone(home)), (now + timedelta(minutes=2)).astimezone(zone(home))
    daily = When(home, cron=f"{late.minute} {late.hour} * * *")
    plans = {
        "weekly-digest": (When("Europe/Berlin", cron="0 9 * * 1"), "Your week at Örnek Hayat", recipients // 4),
        SOON: (When(home, at=f"{soon:%Y-%m-%d %H:%M:%S}"), "{{ name }}, prim ödemeniz yaklaşıyor", recipients // 3),
        LATE: (daily, "Günaydın {{ name }}", recipients),
    }
    for name, (when, subject, size) in plans.items():
        wording = Wording(
            subject, "Sayın {{ name }},\n\nİyi günler dileriz.\n\nAyrılmak için: {{ unsubscribe_url }}\n", None
        )
        file = planning.ListFile(_write_list(post.config.folder / f"list-{size}.csv", size), ReadOptions())
        planning.create(post, name, wording, file, when, warrant)
    # As if the daily one had been set up yesterday, and no engine had been up at its time today.
    with post.changing(LATE) as connection:
        missed = next(daily.schedule().after(now - _LATE_BY - timedelta(minutes=1)))
        timetable.set_next(connection, read_campaign(connection, LATE).id, home, missed)
        for each in timetable.timetables(connection, now):
            occurrences.create_due(connection, each, now)
    mailings.open_due(post)


def _write_list(path: Path, size: int) -> Path:
    chance = random.Random(size)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("email", "name"))
        for number in range(size):
            given, family = chance.choice(GIVEN_NAMES), chance.choice(FAMILY_NAMES)
            fate = {7: "bounce.", 11: "refuse."}.get(number % 150, "")  # the sink acts on these
            writer.writerow((f"{fate}{folded(given)}.{folded(family)}{number}@example.com", given))
    return path
