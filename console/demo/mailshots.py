"""The demo's campaigns: one that is three hours late, one due in two minutes, and a weekly one."""

import csv
import random
from datetime import timedelta
from pathlib import Path

from console.demo.book import FAMILY_NAMES, GIVEN_NAMES
from engine.audit import Actor
from engine.campaigns.composing.files import Bodies
from engine.campaigns.composing.lists import ListFile
from engine.campaigns.consent.loading import load_consents
from engine.campaigns.context import MailContext, read_campaign
from engine.campaigns.scheduling import mailings, planning, timetable
from engine.campaigns.scheduling.timetable import When
from engine.clock.zones import zone
from engine.scheduler import occurrences
from engine.text import folded

LATE, SOON = "günaydın", "premium-reminder"

_LATE_BY = timedelta(hours=3, minutes=2)


def seed_campaigns(mail: MailContext, recipients: int, actor: Actor) -> None:
    now, home = mail.db.now(), mail.config.business.zone
    late, soon = (now - _LATE_BY).astimezone(zone(home)), (now + timedelta(minutes=2)).astimezone(zone(home))
    daily = When(home, cron=f"{late.minute} {late.hour} * * *")
    plans = {
        "weekly-digest": (When("Europe/Berlin", cron="0 9 * * 1"), "Your week at Örnek Hayat", recipients // 4),
        SOON: (When(home, at=f"{soon:%Y-%m-%d %H:%M:%S}"), "{{ name }}, prim ödemeniz yaklaşıyor", recipients // 3),
        LATE: (daily, "Günaydın {{ name }}", recipients),
    }
    for name, (when, subject, size) in plans.items():
        body = "Sayın {{ name }},\n\nİyi günler dileriz.\n\nAyrılmak için: {{ unsubscribe_url }}\n"
        file = ListFile(_write_list(mail.config.folder / f"list-{size}.csv", size))
        planning.create(mail, name, planning.Draft(subject=subject, bodies=Bodies(text=body)), file, when, actor)
    _seed_consents(mail, mail.config.folder / f"list-{recipients}.csv", actor)
    # As if the daily one had been set up yesterday, and no engine had been up at its time today.
    with mail.changing(LATE) as connection:
        missed = next(daily.schedule().after(now - _LATE_BY - timedelta(minutes=1)))
        timetable.set_next(connection, read_campaign(connection, LATE).id, home, missed)
        for each in timetable.timetables(connection, now):
            occurrences.create_due(connection, each, now)
    mailings.open_due(mail)


def _seed_consents(mail: MailContext, listed: Path, actor: Actor) -> None:
    """A registry's file in which some readers of the longest list have refused, and one of them has come back."""
    with listed.open(encoding="utf-8", newline="") as file:
        leavers = [row["email"] for row in csv.DictReader(file)][3::40]
    today, path = mail.db.now().date(), listed.with_name("iys.csv")
    rows = [(email, "ONAY", today - timedelta(days=400)) for email in leavers]
    rows += [(email, "RET", today - timedelta(days=30 + place % 300)) for place, email in enumerate(leavers)]
    rows += [(email, "ONAY", today - timedelta(days=2)) for email in leavers[:1]]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("email", "status", "date"), *rows])
    if leavers:
        load_consents(mail, ListFile(path), actor, dry_run=False)


def _write_list(path: Path, size: int) -> Path:
    chance = random.Random(size)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("email", "name"))
        for number in range(size):
            given, family = chance.choice(GIVEN_NAMES), chance.choice(FAMILY_NAMES)
            outcome = {7: "bounce.", 11: "refuse."}.get(number % 150, "")  # the sink acts on these
            writer.writerow((f"{outcome}{folded(given)}.{folded(family)}{number}@example.com", given))
    return path
